"""An anchor changes what it is about, and makes nothing else worse."""

from dataclasses import replace

import numpy as np
import pytest

from echotrack import fetal
from echotrack.fetal.scoring import TOLERANCE
from echotrack.tracks import HIDDEN, OBSCURED, VISIBLE, FetalTrack

SWEEPS = [(fetal.TEST_SEEDS[3], ["abdomen", "4C", "LVOT"]), (fetal.TEST_SEEDS[4], ["LVOT", "3V", "neck"])]
SORTS = {  # the columns that are anchored, and the visibility of the frames that they are tried on
    "place": (("x_px", "y_px"), VISIBLE),
    "size": (("radius_px",), VISIBLE),
    "orientation": (("orientation_deg",), VISIBLE),
    "view": (("view",), VISIBLE),
    "visible": (("visible",), VISIBLE),
    "obscured": (("visible",), OBSCURED),
    "hidden": (("visible",), HIDDEN),
}
# What counts as no worse: none more frames wrong, and means that move by less than anyone could mark.
MARGINS = {"frames wrong": 0, "distance in radii": 0.01, "log of the size": 0.01, "turn in radians": 0.02}


@pytest.fixture(scope="module", params=SWEEPS, ids=lambda sweep: "-".join(sweep[1]))
def sweep(request):
    seed, planes = request.param
    cine, truth = fetal.phantom(seed, size=(320, 240), planes=planes, frame_count=96)
    tracker = fetal.Tracker(replace(cine, frames=np.asarray(cine.frames)), structures=False)
    return seed, truth, tracker, tracker.track()


def errors(truth, track, judged, placed):
    distance = np.hypot(track.x_px - truth.x_px, track.y_px - truth.y_px) / truth.radius_px
    right = (track.view == truth.view) & ((distance <= TOLERANCE) | (truth.visible == HIDDEN))
    turn = np.abs(np.angle(np.exp(1j * np.radians(track.orientation_deg - truth.orientation_deg))))
    size = np.abs(np.log(track.radius_px / truth.radius_px))
    means = [np.nanmean(values[placed]) for values in (distance, size, turn)]
    return dict(zip(MARGINS, [np.sum(judged & ~right), *means], strict=True))


@pytest.mark.parametrize("sort", SORTS)
def test_one_true_anchor_makes_no_other_frame_worse(sweep, sort):
    seed, truth, tracker, plain = sweep
    columns, visibility = SORTS[sort]
    for frame in np.random.default_rng(seed).choice(np.flatnonzero(truth.visible == visibility), 2, replace=False):
        given = {name: getattr(truth, name)[frame] for name in columns}
        track = tracker.track(FetalTrack.from_columns(frame, **given).all_anchored())
        judged = (truth.frame != frame) & (truth.visible != OBSCURED)
        placed = judged & (truth.visible == VISIBLE) & (plain.view == truth.view)
        before, after = errors(truth, plain, judged, placed), errors(truth, track, judged, placed)
        assert {name: getattr(track, name)[frame] for name in columns} == given
        assert [name for name, margin in MARGINS.items() if after[name] > before[name] + margin] == [], (before, after)


@pytest.mark.parametrize("visibility", [HIDDEN, OBSCURED])
def test_hidden_here_and_obscured_change_their_own_frame_alone(sweep, visibility):
    _, truth, tracker, plain = sweep
    frame = int(np.median(np.flatnonzero(truth.view == "LVOT")))
    track = tracker.track(FetalTrack.from_columns(frame, visible=visibility).all_anchored())
    assert track.visible[frame] == visibility
    for name in ("visible", "view", "x_px", "radius_px", "phase_rad", "confidence"):
        np.testing.assert_array_equal(np.delete(getattr(track, name), frame), np.delete(getattr(plain, name), frame))


def test_a_new_name_for_one_view_spares_its_neighbours(sweep):
    _, truth, tracker, _ = sweep
    named, others = ((truth.visible == VISIBLE) & same for same in (truth.view == "LVOT", truth.view != "LVOT"))
    track = tracker.track(FetalTrack.from_columns(int(np.median(truth.frame[named])), view="mine").all_anchored())
    assert np.mean(track.view[named] == "mine") > 0.9
    assert np.mean(track.view[others] == "mine") < 0.2


def test_a_small_drag_leaves_the_beats_as_they_were(sweep):
    _, truth, tracker, plain = sweep
    frame = int(np.median(np.flatnonzero(truth.view == "LVOT")))
    dragged = {"x_px": plain.x_px[frame] + 0.2 * plain.radius_px[frame], "y_px": plain.y_px[frame]}
    track = tracker.track(FetalTrack.from_columns(frame, **dragged).all_anchored())
    assert track.x_px[frame + 3] > plain.x_px[frame + 3] + 0.15 * plain.radius_px[frame]
    assert np.isfinite(plain.phase_rad).any()
    np.testing.assert_array_equal(track.phase_rad, plain.phase_rad)


def test_one_true_phase_makes_no_other_frame_worse(sweep):
    seed, truth, tracker, plain = sweep
    timed = np.isfinite(plain.phase_rad + truth.phase_rad)
    for frame in np.random.default_rng(seed).choice(np.flatnonzero(timed), 3, replace=False):
        track = tracker.track(FetalTrack.from_columns(frame, phase_rad=truth.phase_rad[frame]).all_anchored())
        others = timed & (truth.frame != frame)
        before, after = (np.abs(np.angle(np.exp(1j * (one.phase_rad - truth.phase_rad)))) for one in (plain, track))
        assert after[others].mean() < before[others].mean() + 0.01
