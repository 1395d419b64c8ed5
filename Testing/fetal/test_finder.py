from dataclasses import replace

import cv2
import numpy as np
import pytest

from echotrack import fetal
from echotrack.fetal.finder.pulse import beating_regions
from echotrack.fetal.image.clip import Clip
from echotrack.fetal.image.working_frames import Reduction, Square
from echotrack.measure.fetal import summarise
from echotrack.progress import silent
from echotrack.recordings import Cine
from echotrack.tracks import HIDDEN, FetalTrack


def drawn(seed, plane, count, size=(320, 240), **options):
    cine, truth = fetal.phantom(seed, size=size, planes=[plane], frame_count=count, **options)
    return replace(cine, frames=np.asarray(cine.frames)), truth


@pytest.fixture(scope="module")
def steady():
    return drawn(fetal.TEST_SEEDS[1], "4C", 60, radius=32)


@pytest.fixture(scope="module")
def twins(steady):
    """Two fetuses in one scan, and the x of each heart."""
    (cine, truth), (other, other_truth) = steady, drawn(fetal.TEST_SEEDS[2], "4C", 60, radius=30)
    starts = [round(np.mean(one.x_px)) - 80 for one in (truth, other_truth)]
    halves = [one.frames[:, :, start : start + 160] for one, start in zip((cine, other), starts, strict=True)]
    both = replace(cine, frames=np.concatenate(halves, axis=2))
    centres = [(truth.x_px - starts[0], truth.y_px), (other_truth.x_px - starts[1] + 160, other_truth.y_px)]
    return fetal.Tracker(both, structures=False), centres


def follows(track, centre):
    return np.mean(np.hypot(track.x_px - centre[0], track.y_px - centre[1]) < 15)


def test_a_square_keeps_poses_on_their_pixels():
    frame, pose = np.zeros((40, 60), np.uint8), np.array([52, 7, 0.3, 5])
    frame[6:9, 51:54] = 255
    square = Square.around(pose, 31, 64)
    cut, (x, y, _, radius) = square.cut(frame), square.from_frame(pose)
    rows, cols = np.indices(cut.shape)
    assert (np.average(cols, weights=cut), np.average(rows, weights=cut)) == pytest.approx((x, y), abs=0.05)
    assert radius == pytest.approx(5 * 64 / 31)
    assert square.to_frame(square.from_frame(pose)) == pytest.approx(pose)


def swelling_hollow(period, fps=30, drift=0):
    """140 frames of still tissue, in which a hollow at (70, 50) swells, and drifts this far to and fro."""
    rng = np.random.default_rng(0)
    tissue = 120 + 250 * cv2.GaussianBlur(rng.standard_normal((120, 120)), (0, 0), 2)
    (down, right), frames = np.indices(tissue.shape), []
    for frame in range(140):
        distance = np.hypot(right - 70 - drift * np.sin(frame / 7), down - 50)
        swell = (0.6 if drift else 2) * np.sin(2 * np.pi * frame / period)
        frames.append(tissue * np.clip(distance - 8 - swell, 0.2, 1) + rng.normal(0, 4, tissue.shape))
    cine = Cine(frames=np.clip(frames, 0, 255).astype(np.uint8)).with_fps(fps)
    return Clip.of(cine, Reduction.of(cine, cine.frames[:1]), 1, silent)


def test_a_faint_beat_is_steady_though_its_fetus_drifts_and_drift_alone_is_not():
    def steady_frames(period):
        regions = beating_regions(swelling_hollow(period, drift=2.2), 1)
        return {frame for one in regions if one.steadiness > 0 and one.period < 20 for frame in one.frames}

    assert len(steady_frames(13)) == 140
    assert not steady_frames(np.inf)


@pytest.mark.parametrize(("period", "fps"), [(5, 30), (14, 5), (45, 30)])
def test_a_beat_is_found_in_frames_whatever_rate_the_video_states(period, fps):
    clip = swelling_hollow(period, fps)
    region = max(beating_regions(clip, 1), key=lambda region: region.trait("prominence"))
    assert clip.reduction.to_recording(region.place[:2]) == pytest.approx((70, 50), abs=2)
    assert 8 < region.place[3] < 16
    assert region.period == pytest.approx(period, rel=0.1)


def test_the_radius_follows_a_zoom(steady):
    cine, truth = steady
    frames, centre = cine.frames.copy(), (truth.x_px[30], truth.y_px[30])
    frames[30:] = [cv2.warpAffine(frame, cv2.getRotationMatrix2D(centre, 0, 1.7), (320, 240)) for frame in frames[30:]]
    track = fetal.track(replace(cine, frames=frames), structures=False)
    assert track.radius_px[:27] == pytest.approx(32, rel=0.15)
    assert track.radius_px[33:] == pytest.approx(32 * 1.7, rel=0.15)
    assert set(track.view) == {"4C"}


def test_of_two_hearts_one_is_followed_and_a_placed_centre_chooses_which(twins, steady):
    tracker, centres = twins
    plain = tracker.track()
    assert "Two hearts" in summarise(plain)["advice"]
    assert sorted(follows(plain, centre) for centre in centres) == [0, 1]
    x, y = min(centres, key=lambda centre: follows(plain, centre))
    assert follows(tracker.track(FetalTrack.from_columns(9, x_px=x[9], y_px=y[9]).all_anchored()), (x, y)) == 1
    assert "two_hearts" not in fetal.track(steady[0], frames=(0, 5)).findings


@pytest.mark.parametrize("live", [0, 1])
@pytest.mark.parametrize("same_scan", [True, False])
def test_of_a_live_and_a_frozen_heart_the_live_one_is_followed(twins, live, same_scan):
    cine = twins[0].recording.excerpt((0, 23))
    panes = np.split(np.asarray(cine.frames), 2, axis=2)
    panes[1 - live] = panes[live if same_scan else 1 - live][[0] * 24]
    track = fetal.track(replace(cine, frames=np.concatenate(panes, axis=2)), structures=False)
    assert set(track.x_px // 160) == {live}


def test_not_a_heart_rules_that_thing_out_everywhere_and_nothing_else(twins):
    tracker, centres = twins
    plain = tracker.track()
    wrong = FetalTrack.from_columns(20, visible=HIDDEN, x_px=plain.x_px[20], y_px=plain.y_px[20]).all_anchored()
    track = tracker.track(wrong)
    assert list(np.flatnonzero(track.visible == HIDDEN)) == [20]
    assert follows(track, min(centres, key=lambda centre: follows(plain, centre))) == 59 / 60


@pytest.mark.parametrize("method", ["filter", "frame"])
def test_the_papers_methods_see_no_heart_in_an_abdomen_unless_a_person_does(method):
    tracker = fetal.Tracker(drawn(fetal.TEST_SEEDS[1], "abdomen", 12)[0], method=method, radius=40)
    plain = tracker.track()
    assert not plain.visible.any()
    assert plain.confidence.min() > 0.6
    placed = tracker.track(FetalTrack.from_columns(3, x_px=150, y_px=120).all_anchored())
    assert placed.visible[3]


@pytest.mark.parametrize("method", ["filter", "frame"])
def test_the_papers_methods_give_no_rate_on_a_frozen_picture(steady, method):
    cine, _ = steady
    flicker = np.random.default_rng(0).random((40, 240, 320)) < 0.1
    frozen = Cine(frames=cine.frames[0] | flicker.astype(np.uint8)).with_fps(30)
    track = fetal.track(frozen, method=method, radius=32)
    assert track.visible.mean() > 0.5
    assert np.isnan([track.phase_rad, track.heart_rate_bpm]).all()
    assert summarise(track)["heart_rate_bpm"] is None


def test_the_filter_gives_no_rate_before_it_has_seen_a_beat(steady):
    track = fetal.track(steady[0], method="filter", radius=32)
    assert np.isnan(track.heart_rate_bpm[track.time_s < 0.5]).all()
    assert np.isfinite(track.heart_rate_bpm[track.time_s > 0.7]).mean() > 0.8
