"""The measurements, on a heart whose geometry is set by formula."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.interpolate import CubicSpline

from echotrack.fetal.structures.columns import Columns, Paths
from echotrack.fetal.structures.ellipses import Ellipse
from echotrack.kinds import FETAL
from echotrack.measure.fetal_structures import MEASUREMENTS, closed_curve
from echotrack.tracks import OBSCURED, FetalTrack

BEAT = 12  # frames
# The apex lies along x. The line from the spine through the chest's centre is 40 degrees off it.
CHEST = Ellipse(-10 + 20j, 100, 90, 1)
AT_REST = [0, 60, -40, 25j, -30j, CHEST.centre - 70 * np.exp(-1j * np.radians(40)), -50 + 50j]


def formula_track(frame_count=4 * BEAT + 1, turn=0.7, pixel_aspect=1.0, tricuspid=10.0, change=lambda points: None):
    frames = np.arange(frame_count)
    points = np.tile([*AT_REST, *Ellipse(10, 50, 40, 1).rim(8), *CHEST.rim(8)], (frame_count, 1))
    phases = 2 * np.pi * frames / BEAT  # not wrapped: phases that repeat exactly mean a loop
    points[:, 3] += 6 * (1 - np.cos(phases)) / 2
    points[:, 4] += tricuspid * (1 - np.cos(phases)) / 2
    change(points)
    probe = np.exp(1j * (turn + 0.01 * frames))[:, None], 200 + 200j + 2 * frames[:, None]
    track = FetalTrack.from_columns(frames, time_s=frames / 30, visible=1, view="4C", phase_rad=phases, confidence=1)
    paths = Paths(points * probe[0] + probe[1], np.ones(points.shape))
    return replace(track, companions=Columns(pixel_aspect=pixel_aspect).companions(track, paths))


def summary_of(track, spacing=(0.2, 0.2), **recording):
    return FETAL.summarise(track, {"recording": {"spacing_mm": spacing, **recording}})


@pytest.mark.parametrize(("turn", "aspect"), [(0.7, 1.0), (4.0, 1.5)])
def test_each_measurement_is_its_definition_however_the_probe_moves(turn, aspect):
    summary = summary_of(formula_track(turn=turn, pixel_aspect=aspect), (0.2, 0.2 * aspect))
    expected = {
        "cardiac_axis_deg": 40,
        "cardiothoracic_area_ratio": 50 * 40 / (100 * 90),
        "cardiothoracic_circumference_ratio": 283.62 / 597.32,
        "heart_length_mm": 20,
        "heart_width_mm": 16,
        "heart_area_mm2": np.pi * 10 * 8,
        "sphericity_index": 1.25,
        "mitral_width_mm": 5,
        "tricuspid_width_mm": 6,
        "tricuspid_mitral_ratio": 1.2,
        "tapse_mm": 2,
        "mapse_mm": 1.2,
        "tapse_share": 10 / abs(60 + 15j),
        "mapse_share": 6 / abs(60 - 12.5j),
    }
    assert {name: summary[name] for name in expected} == pytest.approx(expected, rel=0.006)
    assert summary["tapse_beat_count"] == summary["cardiac_axis_beat_count"] == 4
    assert summary["tapse_sd_mm"] < 0.01
    assert not summary["unknown"].keys() & expected.keys()


def test_without_spacing_there_are_ratios_and_angles_but_no_millimetres():
    track = formula_track(pixel_aspect=1.5)
    summary = summary_of(track, None, pixel_aspect=1.5)
    assert (summary["cardiac_axis_deg"], summary["sphericity_index"]) == pytest.approx((40, 1.25), rel=0.005)
    assert summary["tapse_mm"] is summary["heart_area_mm2"] is None
    assert "spacing" in summary["unknown"]["tapse_mm"]
    provenance = {"recording": {"spacing_mm": None, "pixel_aspect": 1.5}}
    columns = FETAL.per_frame(track, provenance | FETAL.summarise(track, provenance))
    assert np.isnan(columns["tricuspid_excursion_mm"]).all()
    assert columns["tricuspid_excursion_share"][[0, 6]] == pytest.approx([0, summary["tapse_share"]], abs=0.002)


def test_a_still_gives_what_one_frame_can():
    summary = summary_of(replace(formula_track(1), phase_rad=np.array([np.nan])))
    assert summary["cardiac_axis_deg"] == pytest.approx(40, abs=0.1)
    assert (summary["cardiac_axis_sd_deg"], summary["cardiac_axis_beat_count"], summary["measured_frame"]) == (
        None,
        0,
        0,
    )
    assert summary["tapse_mm"] is summary["tapse_beat_count"] is None


def test_the_spread_is_between_beats_and_an_obscured_beat_is_left_out():
    track = formula_track(tricuspid=np.repeat([8, 10, 12, 40, 0], BEAT)[:49])
    track.visible[3 * BEAT + 2] = OBSCURED
    summary = summary_of(track)
    assert [summary[f"tapse_{part}"] for part in ("mm", "sd_mm", "beat_count")] == pytest.approx([2, 0.4, 3], abs=0.01)


def test_the_spread_between_beats_is_never_shown_as_a_precision():
    tapse, length = (next(one for one in MEASUREMENTS if one.stem == stem) for stem in ("tapse", "heart_length"))
    summary = summary_of(formula_track(tricuspid=np.repeat([8, 10, 12, 10, 0], BEAT)[:49]))
    assert (tapse.shown(summary), tapse.spread_in_words(summary)) == ("2.0 mm", "4 beats, SD 0.33")
    assert (length.shown(summary), length.spread_in_words(summary)) == ("20.0 mm", "4 beats, all alike")
    still = summary_of(formula_track(1))
    assert (length.spread_in_words(still), tapse.spread_in_words(still)) == ("one frame", "")


def test_what_rests_on_an_unknown_chest_or_on_points_dragged_together_is_unknown():
    def spoil(points):
        points[:, -8:] = np.nan
        points[:, 3] = points[:, 0]

    summary = summary_of(formula_track(change=spoil))
    assert summary["cardiothoracic_area_ratio"] is summary["cardiac_axis_deg"] is None
    assert "chest" in summary["unknown"]["cardiothoracic_area_ratio"]
    assert summary["tricuspid_mitral_ratio"] is None
    assert summary["sphericity_index"] == pytest.approx(1.25, rel=0.005)


def test_structures_outside_the_four_chamber_view_measure_nothing():
    track = formula_track()
    track.view[:] = "LVOT"
    summary = summary_of(track)
    assert summary["heart_length_mm"] is summary["tapse_mm"] is summary["measured_frame"] is None


def test_an_outline_is_the_periodic_cubic_spline_through_its_points():
    points = np.random.default_rng(0).normal(size=(8, 2)) @ (1, 1j)
    spline = CubicSpline(range(9), [*points, points[0]], bc_type="periodic")
    assert closed_curve(points) == pytest.approx(spline(np.arange(64) / 8))


def test_too_few_frames_a_beat_give_sizes_but_no_excursion():
    track = formula_track(12 * BEAT)
    sparse = formula_track(4 * BEAT)
    paths = Columns().positions(track, track.frame)[::3]
    sparse = replace(sparse, phase_rad=track.phase_rad[::3])
    summary = summary_of(replace(sparse, companions=Columns().companions(sparse, Paths(paths, np.ones(paths.shape)))))
    assert summary["heart_length_mm"] == pytest.approx(20, rel=0.01)
    assert summary["tapse_mm"] is summary["mapse_share"] is None
    assert "frames a beat" in summary["unknown"]["tapse_mm"]


def test_a_slight_zoom_counts_only_if_the_heart_and_the_chest_both_show_it():
    def length_with_larger(columns):
        def enlarge(points):
            points[2 * BEAT :, columns] *= 1.12

        return summary_of(formula_track(change=enlarge))["heart_length_mm"]

    assert length_with_larger(np.s_[:]) is None
    assert length_with_larger(np.s_[-8:]) == pytest.approx(20, rel=0.01)


def test_a_zoom_within_the_clip_leaves_ratios_but_no_millimetres():
    track = formula_track()
    summary = summary_of(replace(track, radius_px=np.where(track.frame < 2 * BEAT, 50.0, 75.0)))
    assert (summary["heart_length_mm"], summary["tapse_mm"]) == (None, None)
    assert "zoom" in summary["unknown"]["heart_length_mm"]
    assert summary["cardiac_axis_deg"] == pytest.approx(40, abs=0.1)
