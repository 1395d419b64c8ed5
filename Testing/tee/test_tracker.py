from dataclasses import replace

import numpy as np
import pytest
from tee.annulus_checks import jolted, named_rightly, simulated
from tee.real_checks import anchors_at, joined, positions

from echotrack import tee
from echotrack.errors import Cancelled, InputError
from echotrack.measure.tee import per_frame, summarise
from echotrack.measure.tee_landmarks import DOUBTFUL_CONFIDENCE
from echotrack.tee.phantoms.scan import true_track
from echotrack.tracks import HINGES


def subject(number=0):
    simulation = simulated(tee.TEST_SEEDS[number], None, 10)
    return simulation.volumes, true_track(simulation), simulation.hinges


def errors(track, true):
    return np.linalg.norm(positions(track) - true, axis=-1)


def assert_same(first, second):
    assert np.array_equal(first.ras_mm, second.ras_mm)
    assert np.array_equal(first.confidence, second.confidence)
    assert first.contours.to_csv() == second.contours.to_csv()


def test_a_phantom_is_the_same_every_time_and_has_a_plausible_root():
    volumes, truth = tee.phantom(3, size=(30, 28, 26), frame_count=2)
    assert volumes.frames.shape == (2, 30, 28, 26)
    assert np.array_equal(volumes.frames, tee.phantom(3, size=(30, 28, 26), frame_count=2)[0].frames)
    assert not volumes.frames[:, :5, 0, 0].any()
    assert 16 < summarise(truth)["mean_hinge_circle_diameter_mm"] < 34


@pytest.mark.parametrize("number", range(3))
def test_with_no_anchors_the_hinges_are_found_named_and_measured(number):
    volumes, truth, true = subject(number)
    track = tee.track(volumes)
    assert track.names == list(HINGES)
    assert errors(track, true).mean() < 1.6
    found, expected = summarise(track), summarise(truth)
    assert found["mean_hinge_circle_diameter_mm"] == pytest.approx(expected["mean_hinge_circle_diameter_mm"], abs=1.5)
    assert np.dot(found["towards_ventricle_ras"], expected["towards_ventricle_ras"]) > 0.95


def test_on_coarse_scans_of_two_frames_names_are_mostly_right_and_never_wrong_without_a_warning():
    right = 0
    for seed in range(200, 208):
        simulation = simulated(seed, 72, 2)
        track = tee.track(simulation.volumes)
        named = named_rightly(track, simulation.hinges)
        assert named or "advice" in track.findings
        right += named
    assert right >= 6


def test_after_the_probe_slips_the_hinges_are_found_again_or_doubted():
    recovered = 0
    for number in range(3):
        volumes, true = jolted(*subject(number)[::2])
        track = tee.track(volumes)
        astray = errors(track, true) > 6
        assert np.all(track.confidence[astray.ravel()] < DOUBTFUL_CONFIDENCE)
        recovered += not astray.any()
    assert recovered >= 2


@pytest.mark.parametrize("method", tee.METHODS[1:])
def test_each_of_the_papers_methods_follows_the_hinges(method):
    volumes, _, true = subject()
    assert np.median(errors(tee.track(volumes, method=method), true)) < 2.5


@pytest.mark.parametrize(
    "method",
    [
        "bp",
        "flow",
        "composite",
        pytest.param("detector", marks=pytest.mark.xfail(reason="2.7 mm from one frame's tree")),
    ],
)
def test_each_of_the_papers_methods_follows_anchors(method):
    volumes, _, true = subject()
    assert np.median(errors(tee.track(volumes, method=method, anchors=anchors_at(4, true[4])), true)) < 2.5


def test_axis_order_and_mirroring_change_neither_places_nor_names():
    volumes, _, true = subject()
    frames = volumes.frames.transpose(0, 3, 2, 1)[:, :, ::-1, ::-1]
    changed = replace(volumes, frames=frames, ijk_to_ras=np.diag([*volumes.spacing_mm[::-1], 1]))
    k, j, i = np.moveaxis(changed.to_ijk(positions(tee.track(changed))), -1, 0)
    back = volumes.to_ras(np.stack([i, frames.shape[2] - 1 - j, frames.shape[3] - 1 - k], axis=-1))
    assert np.linalg.norm(back - true, axis=-1).mean() < 1.6


@pytest.mark.parametrize("scene", ["noise", "speckle in a sector", "black", "flat sector", "heart with no root"])
def test_where_there_is_no_root_nothing_is_found_and_the_advice_is_to_place_points(scene):
    volumes = simulated(tee.TEST_SEEDS[1], None, 4, False).volumes
    noise = np.random.default_rng(0).integers(1, 256, volumes.frames.shape, dtype=np.uint8)
    sector = volumes.frames.max(axis=0) > 0
    frames = {
        "noise": noise,
        "speckle in a sector": noise * sector,
        "black": 0 * noise,
        "flat sector": np.full_like(noise, 30) * sector,
    }
    track = tee.track(replace(volumes, frames=frames.get(scene, volumes.frames)))
    summary = summarise(track)
    assert not summary["found"]
    assert "three points" in summary["advice"]
    assert len(track) == 12
    assert np.isnan(track.ras_mm).all()


@pytest.mark.parametrize("count", [1, 2, 3])
def test_any_number_of_points_with_any_names_is_tracked_both_ways(count):
    volumes, _, true = subject()
    names = ("=über", "my point", "3")
    track = tee.track(volumes, anchors=anchors_at(5, true[5, :count], names))
    assert track.names == list(names[:count])
    assert errors(track, true[:, :count]).mean() < 0.8


def test_a_further_anchor_is_kept_exactly_and_bends_only_its_landmark_smoothly():
    volumes, _, true = subject()
    tracker, first = tee.Tracker(volumes), anchors_at(0, true[0])
    before = positions(tracker.track(first))
    dragged = before[6, :1] + [0, 3, 0]
    track = tracker.track(joined(first, anchors_at(6, dragged)))
    bend = np.linalg.norm(positions(track) - before, axis=-1)
    assert np.array_equal(track.ras_mm[track.is_anchored("position")], np.vstack([true[0], dragged]))
    assert bend[:, 1:].max() == 0
    assert np.abs(np.diff(bend[:, 0])).max() < 1.6
    assert bend[5, 0] > 2 > 0.5 > bend[1, 0]


def test_correcting_one_hinge_keeps_the_models_other_two():
    volumes, _, true = subject()
    tracker = tee.Tracker(volumes)
    automatic = tracker.track()
    misses = []
    for n, name in enumerate(HINGES):
        corrected = tracker.track(anchors_at(3, true[3, n, None], [name]))
        assert corrected.names == list(HINGES)
        assert np.array_equal(np.delete(positions(corrected), n, axis=1), np.delete(positions(automatic), n, axis=1))
        misses.append(errors(corrected, true)[:, n])
    assert np.mean(misses) < 0.8


def test_two_hinges_placed_together_are_a_bicuspid_valve():
    volumes, _, true = subject()
    summary = summarise(tee.track(volumes, anchors=anchors_at(0, true[0, :2], HINGES)))
    assert summary["landmarks"] == ["left", "right"]
    assert summary["mean_hinge_circle_diameter_mm"] is None


def test_neither_threads_nor_earlier_runs_change_the_track():
    volumes, _, true = subject()
    first = anchors_at(2, true[2])
    both = joined(first, anchors_at(7, true[7, :1]))
    warm = tee.Tracker(volumes, threads=3)
    assert_same(warm.track(), tee.track(volumes, threads=1))
    warm.track(first)
    assert_same(warm.track(both), tee.track(volumes, anchors=both, threads=1))


def test_a_hinge_that_leaves_the_image_has_low_confidence_and_is_not_measured():
    volumes, _, true = subject()
    ijk = volumes.to_ijk(true)
    axis = np.ptp(ijk.mean(axis=1) * volumes.spacing_mm, axis=0).argmax()
    leader = ijk[..., axis].mean(axis=0).argmax()
    along = ijk[:, leader, axis]
    start, gone = along.argmin(), along.argmax()
    cropped = volumes.frames.take(np.arange(int(along[start] + 3 / volumes.spacing_mm[axis])), axis=3 - axis)
    track = tee.track(replace(volumes, frames=cropped), anchors=anchors_at(start, true[start]))
    assert track.confidence.reshape(-1, 3)[gone, leader] < 0.25
    assert np.isnan(per_frame(track)["hinge_circle_diameter_mm"][gone])


def test_frames_of_noise_are_doubted_and_the_track_resumes_after_them():
    volumes, _, true = subject()
    frames = volumes.frames.copy()
    frames[4:6] = np.random.default_rng(0).integers(1, 200, frames[4:6].shape) * (frames[0] > 0)
    track = tee.track(replace(volumes, frames=frames), anchors=anchors_at(0, true[0]))
    assert track.confidence.reshape(-1, 3)[4:6].max() < 0.25
    assert errors(track, true)[6:].max() < 2


def test_an_excerpt_keeps_its_frame_numbers_and_one_volume_is_enough():
    volumes, _, true = subject()
    track = tee.track(volumes, frames=(4, 4), fps=10)
    assert track.frame.tolist() == [4, 4, 4]
    assert track.time_s == pytest.approx(0.4)
    assert errors(track, true[4:5]).mean() < 2.5


def test_tracking_can_be_cancelled_and_then_run_again():
    volumes, _, _ = subject()
    tracker = tee.Tracker(volumes)

    def cancel(stage, fraction):
        if stage == "Following the root" and fraction > 0.3:
            raise Cancelled

    with pytest.raises(Cancelled):
        tracker.track(progress=cancel)
    assert_same(tracker.track(), tee.track(volumes))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "best"}, "no method best"),
        ({"candidates": 0}, "candidates"),
        ({"fusion_weight": 1.5}, "fusion weight"),
        ({"spacing": (0.05, 0.05, 0.05)}, "spacing"),
        ({"spacing": (50, 50, 50)}, "spacing cannot be"),
        ({"anchors": joined(anchors_at(0, [[30, 30, 30]]), anchors_at(0, [[31, 30, 30]]))}, "two different anchors"),
    ],
)
def test_bad_input_is_refused_with_its_cause(options, message):
    with pytest.raises(InputError, match=message):
        tee.track(subject()[0], **options)


def test_a_volume_without_spacing_is_refused():
    with pytest.raises(InputError, match="true spacing"):
        tee.Tracker(replace(subject()[0], spacing_known=False))
