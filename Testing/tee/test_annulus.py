"""The traced curves, a person's corrections of them, and the doubts about anchors, on phantoms."""

from dataclasses import replace

import numpy as np
import pytest
from tee.annulus_checks import simulated, size_errors, true_sizes
from tee.real_checks import anchors_at, joined, positions

from echotrack import tee
from echotrack.errors import InputError
from echotrack.measure.tee import per_frame, summarise
from echotrack.tee.contours import rings
from echotrack.tee.image.sampling import affine
from echotrack.tee.image.scans import Frame
from echotrack.tee.phantoms.scan import WALL_HEIGHTS
from echotrack.tee.tracker import MOST_POINTS
from echotrack.tracks import HINGES, Contours, LandmarkTrack

ANNULUS = "aortic_annulus"


def subject(number=0):
    return simulated(tee.TEST_SEEDS[number], None, 10)


@pytest.fixture(scope="module")
def tracker():
    return tee.Tracker(subject().volumes)


def curve_anchors(contours):
    return replace(LandmarkTrack.from_columns([]), companions={"contours": contours.all_anchored()})


def true_annulus():
    return subject().wall[:, WALL_HEIGHTS == 0][:, 0]


def test_a_ring_reads_the_same_under_any_rising_grey_map():
    greys = (
        np.random.default_rng(0).integers(0, 16, (4, 4, 4), dtype=np.uint8).repeat(15, 0).repeat(15, 1).repeat(15, 2)
    )
    inside, pose = (np.full(greys.shape, 255, np.uint8),), affine(np.eye(3), np.full(3, 29.0))
    plain, bent = (rings.read_ring(Frame((own,), inside), pose).astype(int) for own in (greys * 16, greys**2))
    assert np.median(np.abs(plain - bent)) <= 2
    assert plain.std() > 50


@pytest.mark.parametrize("clicked", [False, True])
def test_the_annulus_is_traced_from_automatic_hinges_and_from_clicks(clicked):
    areas, diameters, covered = [], [], []
    for simulation in map(subject, range(3)):
        track = tee.track(simulation.volumes, anchors=anchors_at(4, simulation.hinges[4], HINGES) if clicked else None)
        errors = size_errors(per_frame(track), true_sizes(simulation))
        areas.append(np.nanmean(np.abs(errors["area"][0] / errors["area"][1])))
        diameters += [np.nanmean(np.abs(errors[size][0])) for size in ("min_diameter", "max_diameter")]
        covered += [np.abs(miss) <= 2 * sd for miss, _, sd in errors.values()]
        assert np.dot(track.findings["towards_ventricle_ras"], simulation.towards_ventricle) > 0.9
        assert "doubtful_anchors" not in track.findings
    assert np.mean(areas) < 0.05
    assert np.mean(diameters) < 1.2
    assert np.mean(covered) >= 0.85


@pytest.mark.parametrize("level", ["outflow_tract", "sinuses"])
def test_the_other_levels_are_traced(level, tracker):
    misses = per_frame(tracker.track())[f"{level}_area_derived_diameter_mm"]
    assert np.nanmean(np.abs(misses - true_sizes(subject(), level)["area_derived_diameter_mm"])) < 1.5


def test_dragging_the_annulus_is_kept_exactly_and_holds_on_the_other_frames(tracker):
    before = tracker.track()
    curve = before.contours.curves_on(3)[ANNULUS]
    target = curve[5] + 3 * (curve[5] - curve.mean(axis=0)) / np.linalg.norm(curve[5] - curve.mean(axis=0))
    after = tracker.track(curve_anchors(Contours.at(3, target, contour=ANNULUS, point=5)))
    assert np.array_equal(after.anchors().contours.ras_mm, [target])
    assert np.array_equal(after.ras_mm, before.ras_mm)
    moved = np.linalg.norm(after.contours.curves_on(9)[ANNULUS] - before.contours.curves_on(9)[ANNULUS], axis=1)
    assert moved[5] == pytest.approx(3, abs=0.2)
    assert 1 < moved[4] < 2.5
    assert moved[9:].max() < 0.1


def test_a_drawn_curve_is_followed_and_measured_under_its_own_name(tracker):
    true = true_annulus()[:, ::2]
    track = tracker.track(curve_anchors(Contours.of_curve(2, "mitral", true[2])))
    followed = np.array([track.contours.curves_on(frame)["mitral"] for frame in range(len(true))])
    assert np.array_equal(followed[2], true[2])
    assert np.linalg.norm(followed - true, axis=-1).mean() < 0.8
    assert per_frame(track)["curve_mitral_area_mm2"] == pytest.approx(true_sizes(subject())["area_mm2"], rel=0.06)


@pytest.mark.parametrize(
    ("contours", "message"),
    [
        (Contours.at([0, 0], [[30, 30, 30], [35, 30, 30]], contour="mine", point=[0, 1]), "three or more"),
        (Contours.at([0] * 3, np.eye(3) + 30, contour="mine", point=[0, 1, 10**9]), "numbered from 0"),
        (Contours.at(0, [30, 30, 30], contour=ANNULUS, point=16), "0 to 15"),
        (Contours.of_curve(0, "mine", np.full((MOST_POINTS + 1, 3), 30)), f"At most {MOST_POINTS}"),
    ],
)
def test_a_curve_that_cannot_be_tracked_is_refused(contours, message, tracker):
    with pytest.raises(InputError, match=message):
        tracker.track(curve_anchors(contours))


def test_many_landmarks_are_followed_without_measuring_every_pair(tracker):
    true = true_annulus()
    track = tracker.track(anchors_at(0, true[0], [f"p{n}" for n in range(true.shape[1])]))
    assert np.linalg.norm(positions(track) - true, axis=-1).mean() < 1
    assert not [name for name in summarise(track) if name.endswith("distance_mm")]


def test_a_wrong_anchor_on_a_later_frame_is_named_and_no_hinge_is_left_between_the_two(tracker):
    true = subject().hinges
    track = tracker.track(joined(anchors_at(0, true[0], HINGES), anchors_at(6, true[6, 1:2], ["left"])))
    assert {(doubt["landmark"], doubt["frame"]) for doubt in track.findings["doubtful_anchors"]} >= {("left", 6)}
    assert np.linalg.norm(positions(track)[:, :1] - true, axis=-1).min(axis=1).max() < 3
