import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from scipy.special import ellipe

from echotrack.errors import InputError
from echotrack.kinds import TEE
from echotrack.measure.tee import per_frame, summarise
from echotrack.measure.tee_curves import closed_curve_sizes
from echotrack.measure.tee_landmarks import confidence_of
from echotrack.measure.tee_root import annulus
from echotrack.tracks import HINGES, Contours, LandmarkTrack

ANGLES = np.radians([0, 100, 230])
RING = 12 * np.column_stack([np.cos(ANGLES), np.sin(ANGLES), np.zeros(3)])
BEAT = np.array([0, 2, 6, 9, 10, 7, 4, 3, 2.5, 2, 1])
OPENING = np.array([0, 0.9, 1, 0.8, 0, 0, 0, 0, 0, 0, 0])


def track_of(points, interval_s=None, ventricle=-1, names=HINGES, opening=None, **columns):
    count, landmarks, _ = points.shape
    frames = np.repeat(np.arange(count), landmarks)
    findings = {} if ventricle is None else {"towards_ventricle_ras": [0, 0, ventricle]}
    findings |= {} if opening is None else {"valve_opening": list(enumerate(opening))}
    times_s = interval_s and frames * interval_s
    return LandmarkTrack.at(
        frames, points, time_s=times_s, landmark=names[:landmarks] * count, findings=findings, **columns
    )


def oval(long=14.5, short=10.5, count=16):
    angles = np.arange(count) * 2 * np.pi / count
    return np.column_stack([long * np.cos(angles), short * np.sin(angles), np.zeros(count)])


def with_curve(track, name, points):
    frames, numbers = np.indices(points.shape[:2]).reshape(2, -1)
    return replace(track, companions={"contours": Contours.at(frames, points, contour=name, point=numbers)})


def key_frames(summary):
    return [summary[f"{key}_frame"] for key in ("end_diastole", "mid_systole", "end_systole")]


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
    summary = summarise(track_of(beating(np.roll(BEAT, -first), direction), ventricle=direction))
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


def test_a_turning_point_beside_a_lost_frame_is_unknown():
    confidence = np.ones((len(BEAT), 3))
    confidence[4] = 0.1
    assert key_frames(summarise(track_of(beating(), confidence=confidence.ravel()))) == [0, 2, None]


def test_each_diameter_is_as_unsure_as_the_wall_at_its_own_ends():
    track = with_curve(track_of(beating()), "aortic_annulus", np.tile(oval(), (len(BEAT), 1, 1)))
    error_mm = np.where(np.abs(oval()[:, 0]) > 10, 3, 0.5)
    contours = replace(track.contours, confidence=np.tile(confidence_of(error_mm), len(BEAT)))
    columns = per_frame(replace(track, companions={"contours": contours}))
    assert np.all(columns["annulus_max_diameter_sd_mm"] > 1.5 * columns["annulus_min_diameter_sd_mm"])


def test_a_curve_whose_points_are_out_of_order_has_no_size():
    assert np.isnan(closed_curve_sizes(oval(count=8)[None, [0, 1, 2, 4, 5, 6, 7, 3]])["area_mm2"][0])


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


def test_an_ovals_sizes_are_an_ellipses_in_any_plane():
    turn = Rotation.from_rotvec([0.3, 1, -0.5]).as_matrix()
    sizes = {name: own[0] for name, own in closed_curve_sizes((oval() @ turn.T + 50)[None]).items()}
    perimeter = 4 * 14.5 * ellipe(1 - (10.5 / 14.5) ** 2)
    expected = [np.pi * 14.5 * 10.5, perimeter, 21, 29, 2 * np.sqrt(14.5 * 10.5), perimeter / np.pi, 29 / 21]
    assert list(sizes.values()) == pytest.approx(expected, rel=2e-3)
    assert np.isnan(closed_curve_sizes(oval(short=0)[None])["area_mm2"]).all()


def test_the_annulus_is_measured_at_the_key_frames_and_through_the_beat():
    swelling = 1 + 0.05 * OPENING[:, None, None]
    summary = summarise(with_curve(track_of(beating()), "aortic_annulus", oval() * swelling))
    assert summary["mid_systole_annulus_max_diameter_mm"] == pytest.approx(29 * 1.05, abs=0.05)
    assert summary["end_diastole_annulus_min_diameter_mm"] == pytest.approx(21, abs=0.05)
    assert summary["annulus_area_change_percent"] == pytest.approx(10.25, abs=0.1)
    assert 10 < summary["mid_systole_annulus_area_sd_mm2"] < 50
    assert "not in view" in summary["unknown"]["mid_systole_sinuses_area_mm2"]


def test_a_users_curve_is_never_called_the_annulus():
    track = with_curve(LandmarkTrack.from_columns([]), "annulus", oval(count=24) + beating()[:, :1])
    summary = summarise(track)
    assert summary["found"]
    assert summary["mean_curve_annulus_max_diameter_mm"] == pytest.approx(29, abs=0.05)
    assert summary["mean_annulus_area_mm2"] is None


@pytest.mark.parametrize("names", [("ostium", *HINGES), ("ostium", "LCC", "RCC", "Non-coronary")])
def test_a_fourth_landmark_gets_a_height_and_leaves_the_circle_alone(names):
    points = np.concatenate([beating()[:, :1] + [4, 0, 13], beating()], axis=1)
    summary = summarise(track_of(points, names=names))
    assert summary["mid_systole_hinge_circle_diameter_mm"] == pytest.approx(24)
    assert summary["mid_systole_normal_ras"] == pytest.approx([0, 0, -1])
    assert summary["mid_systole_ostium_height_mm"] == pytest.approx(13)


@pytest.mark.parametrize("names", [("a", "b", "c", "d"), ("left", "right", "ostium")])
def test_landmarks_that_are_not_the_hinges_give_no_circle(names):
    points = np.concatenate([beating(), beating()[:, :1] + 5], axis=1)[:, : len(names)]
    assert summarise(track_of(points, names=names))["mean_hinge_circle_diameter_mm"] is None


def test_with_no_sign_of_the_ventricle_there_are_no_key_frames_until_a_person_marks_them():
    track = track_of(beating(), ventricle=None)
    assert key_frames(summarise(track)) == [None] * 3
    assert "Mark end-diastole and end-systole" in summarise(track)["advice"]
    assert key_frames(summarise(track, key_frames={"end_diastole": 0, "end_systole": 4})) == [0, 2, 4]


@pytest.mark.parametrize("direction", [1, -1])
def test_the_leaflets_or_the_traced_levels_tell_the_ventricles_side(direction):
    points = beating(direction=direction)
    assert key_frames(summarise(track_of(points, ventricle=None, opening=OPENING))) == [0, 2, 4]
    outflow = oval() + points.mean(axis=1, keepdims=True) + [0, 0, 4 * direction]
    assert key_frames(summarise(with_curve(track_of(points, ventricle=None), "outflow_tract", outflow))) == [0, 2, 4]


def test_a_descent_with_the_valve_shut_is_no_systole():
    assert key_frames(summarise(track_of(beating(BEAT[4:])))) == [None] * 3
    assert key_frames(summarise(track_of(beating(BEAT[5:7]), opening=[0.02, 0]))) == [None] * 3
    assert key_frames(summarise(track_of(beating(), opening=np.roll(OPENING, 5)))) == [None] * 3


@pytest.mark.parametrize("drift", [-0.35, 0, 0.45])
def test_each_beat_is_reported_without_the_probes_drift(drift):
    descent = np.concatenate([BEAT[6:], BEAT, BEAT, BEAT[:7]])
    summary = summarise(track_of(beating(descent + drift * np.arange(len(descent))), 0.08))
    assert [key_frames(beat) for beat in summary["beats"]] == [[5, 7, 9], [16, 18, 20], [27, 29, 31]]
    assert [beat["excursion_mm"] for beat in summary["beats"]] == pytest.approx([10] * 3)
    assert summary["excursion_mm"] == pytest.approx(10)
    assert summary["probe_drift_mm"] == pytest.approx(28 * abs(drift))


def test_too_low_a_volume_rate_is_pointed_out():
    assert "advice" not in summarise(track_of(beating()))
    assert "volume rate is too low" in summarise(track_of(beating(BEAT[::2])))["advice"]
    assert summarise(track_of(beating(BEAT[::4])))["mid_systole_frame"] is None


def test_a_studys_curves_are_laid_out_as_slicerhearts_shape_analysis_reads_them():
    track = with_curve(
        track_of(beating()), "aortic_annulus", oval(12, 12) + beating().mean(axis=1, keepdims=True) * [0, 0, 1]
    )
    table = "AnnulusContourCurvePoints.csv"
    rows = [
        dict(zip(TEE.details[table], row, strict=True))
        for row in TEE.detail_rows(table, "a", "", lambda: track, summarise(track))
    ]
    assert {(row["Filename"], row["Phase"], row["Valve"]) for row in rows} == {
        ("a", phase, "aortic") for phase in ("ED", "MS", "ES")
    }
    labelled = {row["AnnulusContourLabel"]: row for row in rows if row["Phase"] == "MS"}
    for label, hinge in zip("LRN", beating()[2], strict=True):
        assert [labelled[label][f"AnnulusContour{axis}"] for axis in "XYZ"] == pytest.approx(hinge, abs=0.4)
