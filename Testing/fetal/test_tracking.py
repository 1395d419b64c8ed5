from dataclasses import replace

import cv2
import numpy as np
import pytest

from echotrack import fetal
from echotrack.errors import Cancelled, InputError
from echotrack.fetal.scoring import score
from echotrack.io.models import read_model
from echotrack.measure.fetal import summarise
from echotrack.recordings import Cine
from echotrack.tracks import FetalTrack


def drawn(seed, **options):
    cine, truth = fetal.phantom(seed, size=(320, 240), **options)
    return replace(cine, frames=np.asarray(cine.frames)), truth


def assert_same(first, second):
    for name in FetalTrack.columns():
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name), err_msg=name)


@pytest.fixture(scope="module")
def sweep():
    cine, truth = drawn(fetal.TEST_SEEDS[0], planes=["abdomen", "4C", "LVOT", "3V"], frame_count=200)
    return cine, truth, fetal.Tracker(cine, threads=2)


@pytest.fixture(scope="module")
def steady():
    return drawn(fetal.TEST_SEEDS[1], planes=["4C"], frame_count=90)


def test_a_sweep_is_followed_with_nothing_given(sweep):
    _, truth, tracker = sweep
    track = tracker.track()
    error, orientation, phase, diastole_ms, systole_ms = score(truth, track).errors
    assert error < 0.05
    assert max(orientation, phase) < 0.05
    assert max(diastole_ms, systole_ms) < 20
    assert np.mean(track.visible[truth.visible == 0]) < 0.1
    assert [run["view"] for run in summarise(track)["view_stretches"]][-3:] == ["4C", "LVOT", "3V"]
    assert np.nanmedian(track.radius_px) == pytest.approx(np.nanmedian(truth.radius_px), rel=0.15)
    assert np.nanmean(track.mirrored) == np.nanmean(truth.mirrored)
    assert np.isnan(track.x_px + track.phase_rad)[track.visible == 0].all()


def test_anchors_are_kept_exactly_move_their_neighbours_and_give_what_a_cold_run_gives(sweep):
    cine, truth, tracker = sweep
    plain, frame = tracker.track(), int(np.median(np.flatnonzero(truth.view == "4C")))
    given = {
        "x_px": plain.x_px[frame] + 9.125,
        "y_px": plain.y_px[frame],
        "orientation_deg": plain.orientation_deg[frame] + 20,
        "phase_rad": 1.2345678,
        "mirrored": 1 - plain.mirrored[frame],
    }
    anchors = FetalTrack.from_columns(frame, **given).all_anchored()
    track = tracker.track(anchors)
    assert {name: getattr(track, name)[frame] for name in given} == given
    assert list(np.flatnonzero(track.anchored != "")) == [frame]
    assert track.x_px[frame + 5] - plain.x_px[frame + 5] == pytest.approx(9, abs=3)
    assert track.mirrored[frame + 5] == given["mirrored"]
    assert 0 < track.phase_rad[frame + 1] - given["phase_rad"] < 1
    assert_same(track, fetal.track(cine, anchors=anchors, threads=1))
    assert_same(plain, tracker.track())


def test_one_anchor_renames_a_view_and_one_removes_it(sweep):
    _, truth, tracker = sweep
    frames = [int(np.median(np.flatnonzero(truth.view == view))) for view in ("3V", "LVOT")]
    wrong = {"x_px": [np.nan, truth.x_px[frames[1]]], "y_px": [np.nan, truth.y_px[frames[1]]], "visible": [np.nan, 0]}
    track = tracker.track(FetalTrack.from_columns(frames, view=["my view", ""], **wrong).all_anchored())
    assert np.mean(track.view[truth.view == "3V"] == "my view") > 0.9
    assert np.mean(track.visible[truth.view == "LVOT"]) < 0.2
    assert np.mean(track.view[truth.view == "4C"] == "4C") > 0.8


def test_one_anchor_tracks_a_heart_that_the_model_cannot_see(steady):
    cine, truth = steady
    negative = replace(cine, frames=np.where(cine.frames > 0, 255 - cine.frames, 0).astype(np.uint8))
    tracker = fetal.Tracker(negative, structures=False)
    assert score(truth, tracker.track()).errors[0] > 0.5
    track = tracker.track(replace(truth.rows([40]), phase_rad=np.array([np.nan])).all_anchored())
    assert score(truth, track).errors[0] < 0.05
    assert summarise(track)["heart_rate_bpm"] == pytest.approx(summarise(truth)["heart_rate_bpm"], rel=0.03)


@pytest.mark.parametrize("method", ["filter", "frame"])
def test_the_papers_variants_find_the_heart_on_any_thread_count(steady, method):
    cine, truth = steady
    tracks = [
        fetal.track(cine, method=method, radius=truth.radius_px[0], frames=(10, 49), threads=threads)
        for threads in (1, 2)
    ]
    assert_same(*tracks)
    assert list(tracks[0].frame) == list(range(10, 50))
    assert score(truth, tracks[0]).errors[0] < 0.25


@pytest.mark.parametrize("method", fetal.METHODS)
def test_corrections_in_any_order_and_after_a_cancel_give_what_a_cold_run_gives(steady, method, monkeypatch):
    monkeypatch.setattr("echotrack.fetal.online.online_run.BYTES_KEPT", 4 * 2**20)  # about half of these frames
    cine, truth = steady
    options = {"method": method, "radius": truth.radius_px[0], "frames": (0, 39)}
    tracker = fetal.Tracker(cine, **options)

    def dragged(*frames):
        return FetalTrack.from_columns(
            frames, x_px=truth.x_px[[*frames]] + 8, y_px=truth.y_px[[*frames]]
        ).all_anchored()

    def cancel(stage, fraction):
        if stage == "Timing the beats" or (stage == "Tracking" and fraction > 0.6):
            raise Cancelled

    with pytest.raises(Cancelled):
        tracker.track(dragged(5), progress=cancel)
    for anchors in (dragged(5, 35), dragged(5, 20, 35), dragged(20), None):
        assert_same(tracker.track(anchors), fetal.track(cine, anchors=anchors, **options))


def test_another_model_shares_the_search_and_gives_what_a_cold_run_gives(steady):
    bundled, stages = read_model("fetal"), set()
    renamed = replace(bundled, metadata={**bundled.metadata, "views": ["mine", "LVOT", "3V"]})
    options = {"frames": (0, 19), "structures": False}
    tracker = fetal.Tracker(steady[0], **options)
    plain = tracker.track()
    other = tracker.with_model(renamed).track(progress=lambda stage, fraction: stages.add(stage))
    assert (set(plain.view), set(other.view)) == ({"4C"}, {"mine"})
    assert not stages & {"Reading frames", "Searching", "Finding the structures"}
    assert_same(other, fetal.track(steady[0], model=renamed, **options))
    assert_same(plain, tracker.track())


def test_the_filter_can_be_fed_one_frame_at_a_time(steady):
    cine, truth = steady
    cine = cine.excerpt((0, 29))
    live = fetal.LiveFilter(cine, radius=truth.radius_px[0])
    rows = [live.feed(frame, time_s) for frame, time_s in zip(cine.frames, cine.times_s, strict=True)]
    np.testing.assert_array_equal(
        [row.x_px[0] for row in rows], fetal.track(cine, method="filter", radius=truth.radius_px[0]).x_px
    )
    with pytest.raises(InputError, match="later"):
        live.feed(cine.frames[0], 0.0)


def test_pixels_that_are_not_square_give_the_same_heart(steady):
    cine, truth = steady
    tall = Cine(frames=np.array([cv2.resize(frame, (320, 360)) for frame in cine.frames[:20]]), mm_per_pixel=(0.3, 0.2))
    errors = score(replace(truth, y_px=truth.y_px * 1.5), fetal.track(tall), tall.pixel_aspect).errors
    assert errors[0] == 0
    assert errors[1] < 0.02


@pytest.mark.parametrize("method", fetal.METHODS)
def test_a_still_has_no_phase_and_a_clip_without_times_no_rate(steady, method):
    cine, truth = steady
    still = fetal.track(Cine(frames=cine.frames[:1]), method=method)
    assert np.isnan([still.phase_rad, still.heart_rate_bpm]).all()
    summary = summarise(fetal.track(Cine(frames=cine.frames[:60]), method=method, structures=False))
    assert summary["heart_rate_bpm"] is None
    if method != "frame":
        assert summary["frames_per_beat"] == pytest.approx(summarise(truth)["frames_per_beat"], rel=0.1)


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 5, 900), (20, 120, 160)])
@pytest.mark.parametrize("noise", [False, True])
def test_blank_tiny_and_noisy_pictures_hold_no_heart(shape, noise):
    frames = np.random.default_rng(0).integers(255 * noise + 1, size=shape, dtype=np.uint8)
    assert not summarise(fetal.track(Cine(frames=frames)))["found"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"radius": 0.5}, "radius"), ({"radius": np.nan}, "radius"), ({"method": "best"}, "no method best")],
)
def test_bad_options_name_their_cause(steady, options, cause):
    with pytest.raises(InputError, match=cause):
        fetal.track(steady[0], **options)


def test_a_cancelled_tracker_can_start_again(steady):
    def cancel(stage, fraction):
        if stage == "Following":
            raise Cancelled

    tracker = fetal.Tracker(steady[0], frames=(0, 9))
    with pytest.raises(Cancelled):
        tracker.track(progress=cancel)
    assert tracker.track().visible.all()
