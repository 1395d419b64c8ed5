from dataclasses import replace

import numpy as np
import pytest

from echotrack.fetal import compare
from echotrack.fetal.scoring import score
from echotrack.tracks import FetalTrack

SHARED = {"y_px": 50, "radius_px": 40}


def test_scores_follow_the_papers_definitions():
    truth = FetalTrack.from_columns(
        range(8), visible=[1, 1, 1, 1, 2, 2, 0, 0], view="4C", x_px=50, orientation_deg=0, phase_rad=0, **SHARED
    )
    result = FetalTrack.from_columns(
        range(8),
        visible=[1, 1, 1, 1, 1, 1, 1, 0],
        view=["4C", "4C", "LVOT", "4C", "4C", "3V", "3V", ""],
        x_px=[59, 50, 50, 61, 50, 50, 50, np.nan],
        orientation_deg=[90, 0, 180, 180, 0, 0, 0, 0],
        phase_rad=[np.pi, np.pi, 0, 0, 0, 0, 0, 0],
        **SHARED,
    )
    found = score(truth, result)
    np.testing.assert_allclose(found.errors[:3], (0.5, 0.25, 1))
    assert found.wrong_share == pytest.approx(3 / 6)
    np.testing.assert_allclose(found.rates, (0.75, 0.5, 0.5))
    assert {view: share for view, share in found.confusion["4C"].items() if share} == {
        "4C": 0.5,
        "LVOT": 0.25,
        "missed": 0.25,
    }


def test_each_clip_weighs_the_same_whatever_its_length():
    def track(length, x):
        return FetalTrack.from_columns(range(length), visible=1, view="4C", x_px=x, **SHARED)

    agreement = compare([(track(100, 50), track(100, 50)), (track(2, 50), track(2, 90))])[0]
    assert agreement.rows[0][0] == pytest.approx(50)


def test_errors_are_also_given_in_degrees_and_milliseconds_and_what_is_not_measured_is_none():
    times_s = np.arange(50) / 50
    truth = FetalTrack.from_columns(
        range(50), time_s=times_s, visible=1, view="4C", x_px=50, orientation_deg=350, **SHARED
    )
    beating = replace(truth, phase_rad=2 * np.pi * (2.5 * times_s % 1))
    late = replace(truth, orientation_deg=np.full(50, 20.0), phase_rad=2 * np.pi * (2.5 * (times_s - 0.04) % 1))
    measured, without_phase = (compare([(first, late)])[0] for first in (beating, truth))
    row = dict(zip(measured.columns, measured.rows[0], strict=True))
    assert row["Orientation error (degrees)"] == pytest.approx(30)
    assert row["Phase error (ms)"] == row["End-systole error (ms)"] == pytest.approx(40)
    assert without_phase.rows[0][measured.columns.index("Phase error (ms)")] is None
