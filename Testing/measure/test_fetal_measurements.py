import json

import numpy as np
import pytest
from scipy import ndimage

from echotrack.measure.fetal import grey_between, m_mode, summarise
from echotrack.recordings import Cine
from echotrack.tracks import FetalTrack

HEART = {"visible": 1, "view": "4C", "x_px": 30, "y_px": 30, "radius_px": 20, "orientation_deg": 55}


def beating(diastoles, **columns):
    frames = np.arange(diastoles[-1] + 1)
    phases = np.interp(frames, diastoles, np.arange(len(diastoles))) % 1 * 2 * np.pi
    return FetalTrack.from_columns(frames, **{"time_s": frames / 30, "phase_rad": phases, **HEART, **columns})


def test_beats_and_rate_come_from_the_phase_and_an_early_beat_is_marked():
    summary = summarise(beating([0, 12, 24, 32, 48, 60, 72]), mm_per_pixel=(0.5, 0.25))
    assert summary["heart_rate_bpm"] == 150
    assert summary["end_diastole_frames"] == [0, 12, 24, 32, 48, 60, 72]
    assert summary["end_systole_frames"] == [6, 18, 28, 40, 54, 66]
    assert [beat["irregular"] for beat in summary["beats"]] == [False, False, True, True, False, False]
    assert summary["tracking_radius_mm"] == 10


def test_there_is_no_rate_without_time_and_no_millimetres_without_spacing():
    summary = summarise(beating([0, 12, 24], time_s=None))
    assert (summary["heart_rate_bpm"], summary["tracking_radius_mm"], summary["frames_per_beat"]) == (None, None, 12)


def test_no_beat_spans_a_stretch_without_a_heart():
    summary = summarise(beating([0, 10, 20, 30, 40], visible=[1] * 14 + [0] * 12 + [1] * 15))
    assert [beat["end_diastole_frame"] for beat in summary["beats"]] == [0, 30]
    assert [(run["first_frame"], run["last_frame"]) for run in summary["view_stretches"]] == [(0, 13), (26, 40)]


def test_phases_that_jump_about_give_no_rate():
    track = beating(list(range(0, 121, 12)))
    track.phase_rad[:] = (track.phase_rad + np.random.default_rng(0).normal(0, 1, len(track))) % (2 * np.pi)
    assert summarise(track)["heart_rate_bpm"] is None


def test_a_persons_sparse_marks_give_beats():
    marks = FetalTrack.from_columns([3, 9, 15, 27], time_s=[0.1, 0.3, 0.5, 0.9], phase_rad=[0, np.pi, 0, 0])
    assert [beat["length_s"] for beat in summarise(marks)["beats"]] == [0.4, 0.4]


def test_best_frames_and_doubtful_stretches_follow_the_confidence():
    track = FetalTrack.from_columns(
        range(10, 16), **{**HEART, "view": ["4C"] * 3 + ["3V"] * 3}, confidence=[0.7, 0.9, 0.3, 0.4, 0.6, 0.8]
    )
    summary = summarise(track)
    assert (summary["best_frames"], summary["doubtful_stretches"]) == ({"4C": 11, "3V": 15}, [[12, 13]])


@pytest.mark.parametrize("frames", [[], [0, 1]])
def test_a_track_without_a_heart_is_not_found(frames):
    summary = json.loads(json.dumps(summarise(FetalTrack.from_columns(frames, visible=0)), allow_nan=False))
    assert (summary["found"], summary["heart_rate_bpm"], summary["beats"]) == (False, None, [])


def test_the_m_mode_moves_with_the_heart():
    frames = np.zeros((3, 60, 60), np.uint8)
    frames[0, 10, 30] = frames[1, 15, 40] = frames[2, 10, 30] = 255
    track = FetalTrack.from_columns(
        range(3), **{**HEART, "x_px": [30, 40, 30], "y_px": [30, 35, 30], "visible": [1, 1, 0]}
    )
    image = m_mode(Cine(frames=frames), track)
    assert 0 < image[:, 0].argmax() == image[:, 1].argmax() < len(image) / 4
    assert not image[:, 2].any()


def test_the_m_mode_samples_between_pixels_and_is_black_beyond_the_picture():
    frames = np.random.default_rng(0).integers(256, size=(2, 30, 40), dtype=np.uint8)
    ends = np.array([[3.2 + 4.7j, 35.5 + 20.1j], [-8 + 3j, 50 + 37j]])
    for frame, points, drawn in zip(
        frames, np.linspace(*ends.T, 256).T, grey_between(ends, frames, (30, 40)).T, strict=True
    ):
        expected = ndimage.map_coordinates(frame, [points.imag, points.real], float, order=1, mode="grid-constant")
        np.testing.assert_allclose(drawn, expected, atol=0.51)


@pytest.mark.parametrize(
    ("diastoles", "irregular"),
    [([0, 12, 21, 33, 42, 54], [True] * 5), ([0, 12, 36, 48], [False, True, False]), ([0, 12, 25, 37], [False] * 3)],
)
def test_bigeminy_and_a_dropped_beat_are_irregular(diastoles, irregular):
    assert [beat["irregular"] for beat in summarise(beating(diastoles))["beats"]] == irregular


def test_an_odd_beat_on_doubtful_frames_is_neither_irregular_nor_counted_in_the_rate():
    track = beating([0, 12, 25, 49, 61, 74, 86], confidence=0.9)
    track.confidence[30:40] = 0.4
    summary = summarise(track)
    assert [beat["irregular"] for beat in summary["beats"]] == [False, False, None, False, False, False]
    assert (summary["irregular_beat_count"], summary["frames_per_beat"]) == (0, 12.4)
    assert "M-mode" in summary["advice"]


def test_a_misplaced_end_diastole_on_doubtful_frames_leaves_the_rate_as_it_was():
    track = beating([0, 20, 41, 57, 80, 100], confidence=0.9)
    track.confidence[45:50] = 0.4
    summary = summarise(track)
    assert (summary["beats"][2]["irregular"], summary["frames_per_beat"]) == (None, 20)


def test_a_clip_that_starts_just_after_end_diastole_lists_its_first_frame():
    track = beating([0, 40, 80])
    assert summarise(track.rows(slice(1, 80)))["end_diastole_frames"] == [1, 40, 79]
    assert summarise(track.rows(slice(3, 78)))["end_diastole_frames"] == [40]


def test_no_beat_spans_lost_frames():
    frames = np.arange(61)
    summary = summarise(beating([0, 12, 24, 36, 48, 60], time_s=frames / 30 + (frames >= 30)))
    assert (summary["heart_rate_bpm"], summary["beat_count"]) == (150, 4)


@pytest.mark.parametrize(
    ("track", "reason"),
    [
        (FetalTrack.from_columns(0, **HEART), "single frame"),
        (FetalTrack.from_columns(range(9), **HEART), "no steady beat"),
        (beating([0, 12]).rows(slice(8)), "no whole beat"),
        (beating([0, 12], time_s=None), "frame rate is unknown"),
    ],
)
def test_whenever_there_is_no_rate_it_says_why(track, reason):
    summary = summarise(track)
    assert summary["heart_rate_bpm"] is summary["irregular_beat_count"] is None
    assert reason in summary["advice"]
    assert reason in summary["unknown"]["heart_rate_bpm"]


def test_too_few_frames_a_second_give_no_rate():
    summary = summarise(beating([0, 7, 14, 21], time_s=np.arange(22) / 6, confidence=0.9))
    assert (summary["heart_rate_bpm"], summary["irregular_beat_count"]) == (None, None)
    assert "frames a second" in summary["unknown"]["heart_rate_bpm"]
