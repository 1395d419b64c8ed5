import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from echotrack.errors import InputError
from echotrack.measure.tee import annulus, per_frame, summarise
from echotrack.measure.tee_landmarks import confidence_of
from echotrack.tracks import HINGES, LandmarkTrack

ANGLES = np.radians([0, 100, 230])
RING = 12 * np.column_stack([np.cos(ANGLES), np.sin(ANGLES), np.zeros(3)])
BEAT = np.array([0, 2, 6, 9, 10, 7, 4, 3, 2.5, 2, 1])


def track_of(points, interval_s=None, **columns):
    count, landmarks, _ = points.shape
    frames = np.repeat(np.arange(count), landmarks)
    r, a, s = points.reshape(-1, 3).T
    times_s = interval_s and frames * interval_s
    names = HINGES[:landmarks] * count
    return LandmarkTrack.from_columns(
        frames, time_s=times_s, landmark=names, ras_r_mm=r, ras_a_mm=a, ras_s_mm=s, **columns
    )


def beating(descent=BEAT, direction=-1):
    return RING + descent[:, None, None] * [0, 0, direction]


def test_the_annulus_is_the_circle_through_three_points():
    turn = Rotation.from_rotvec([0.3, 1, -0.5]).as_matrix()
    centre, normal, diameter = annulus(RING @ turn.T + [5, 6, 7])
    assert centre == pytest.approx([5, 6, 7])
    assert normal == pytest.approx(turn[:, 2])
    assert diameter == pytest.approx(24)
    assert np.isnan(annulus(np.outer([0, 1, 3], [1, 2, 3]))[2])


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("first", range(len(BEAT)))
def test_the_key_frames_are_proposed_wherever_the_recording_starts(first, direction):
    summary = summarise(track_of(beating(np.roll(BEAT, -first), direction)))
    frames = [(summary[f"{key}_frame"] + first) % len(BEAT) for key in ("end_diastole", "mid_systole", "end_systole")]
    assert frames == [0, 2, 4]
    assert summary["excursion_mm"] == pytest.approx(10)
    assert summary["mid_systole_hinge_circle_diameter_mm"] == pytest.approx(24)
    assert summary["end_diastole_normal_ras"] == pytest.approx([0, 0, direction])


def test_the_key_frames_of_two_beats_lie_in_one_systole():
    summary = summarise(track_of(beating(np.concatenate([BEAT[6:], BEAT, 1.05 * BEAT - 0.2]))))
    assert [summary[f"{key}_frame"] for key in ("end_diastole", "mid_systole", "end_systole")] == [5, 7, 9]


def test_the_user_overrules_a_key_frame():
    summary = summarise(track_of(beating()), key_frames={"end_diastole": 1, "mid_systole": 3})
    assert (summary["mid_systole_frame"], summary["mid_systole_excursion_mm"]) == (3, 7)
    with pytest.raises(InputError, match="frame 99"):
        summarise(track_of(beating()), key_frames={"mid_systole": 99})


def test_tilt_is_measured_from_the_end_diastolic_plane():
    points = beating()
    points[4] = Rotation.from_euler("x", 9, degrees=True).apply(RING) - 10 * np.eye(3)[2]
    assert per_frame(track_of(points))["tilt_deg"][[0, 3, 4]] == pytest.approx([0, 0, 9], abs=1e-6)


def test_velocity_needs_dense_real_times():
    assert summarise(track_of(beating(), 0.05))["peak_velocity_mm_s"] == pytest.approx(70)
    assert summarise(track_of(beating(), 0.14))["peak_velocity_mm_s"] is None
    assert summarise(track_of(beating()))["peak_velocity_mm_s"] is None


def test_uncertainty_matches_the_scatter_that_such_errors_cause():
    rng, confidence = np.random.default_rng(0), confidence_of(np.array(1.0))
    scatter = annulus(RING + rng.normal(0, 1 / np.sqrt(3), (4000, 3, 3)))[2].std()
    stated = per_frame(track_of(beating(), confidence=confidence))["hinge_circle_diameter_sd_mm"]
    assert stated == pytest.approx(scatter, rel=0.06)


def test_a_lost_landmark_stays_out_of_the_measurements_and_is_pointed_out():
    points, confidence = beating(), np.ones((len(BEAT), 3))
    points[6:8, 0] += 30
    confidence[6:8, 0] = 0.1
    track = track_of(points, confidence=confidence.ravel())
    summary = summarise(track)
    assert summary["mean_hinge_circle_diameter_mm"] == pytest.approx(24)
    assert summary["doubtful_stretches"] == [[6, 7]]
    assert np.isfinite(per_frame(track)["right_noncoronary_distance_mm"]).all()


def test_two_landmarks_give_a_distance_and_an_excursion_but_no_circle():
    summary = summarise(track_of(beating()[:, :2]))
    assert summary["mean_left_right_distance_mm"] == pytest.approx(24 * np.sin(np.radians(50)), abs=1e-3)
    assert summary["excursion_mm"] == pytest.approx(10)
    assert summary["mean_hinge_circle_diameter_mm"] is None
    assert summary["mid_systole_normal_ras"] is None


def test_a_still_root_has_no_phases():
    summary = summarise(track_of(beating(0 * BEAT)))
    assert summary["mid_systole_frame"] is None
    assert summary["excursion_mm"] is None


@pytest.mark.parametrize("rows", [slice(0), slice(1), slice(3), slice(None, None, 2)])
def test_any_part_of_a_track_gives_strict_json(rows):
    track = track_of(beating(), 0.05).rows(rows)
    for one in (track, replace(track, ras_r_mm=track.ras_r_mm * np.nan)):
        assert json.loads(json.dumps(summarise(one), allow_nan=False))["found"] == (one is track and len(track) > 0)
