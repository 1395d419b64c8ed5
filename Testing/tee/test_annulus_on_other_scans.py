"""What went wrong in the first release, on scans that the project's own simulator did not make."""

import numpy as np
import pytest
from tee.annulus_checks import (
    CT_SIMULATIONS,
    GREY_MAPS,
    cropped,
    ct_simulation,
    hinge_errors,
    regreyed,
    size_errors,
    to_inner_edge,
)
from tee.real_checks import RealRoot, anchors_at, joined, positions

from echotrack import tee
from echotrack.measure.tee import per_frame, summarise
from echotrack.methods import KEY_FRAMES
from echotrack.tracks import HINGES

DIAMETER, AREA = "mid_systole_hinge_circle_diameter_mm", "mid_systole_annulus_area_mm2"


def missed(value, figure):
    return pytest.param(value, marks=pytest.mark.xfail(reason=f"not met yet: {figure}"))


@pytest.fixture(scope="module")
def root(real_data):
    root = RealRoot(real_data)
    root.tracker = tee.Tracker(root.volumes)
    root.track = root.tracker.track()
    root.hinges, root.summary = positions(root.track), summarise(root.track)
    return root


def key_frames(summary):
    return [summary[f"{key}_frame"] for key in KEY_FRAMES]


def doubted(summary):
    return {(doubt["landmark"], doubt["frame"]) for doubt in summary.get("doubtful_anchors", [])}


def test_the_annulus_follows_the_inner_edge_of_the_walls_label(root):
    assert np.nanmean(np.abs(to_inner_edge(root, root.track))) <= 1.5


@pytest.mark.parametrize("clicked", [False, True])
def test_a_close_crop_gives_the_same_key_frames_with_the_valve_open_at_mid_systole(root, clicked):
    volumes = cropped(root.volumes, root.hinges.mean(axis=(0, 1)), 40)
    summary = summarise(tee.track(volumes, anchors=anchors_at(4, root.hinges[4], HINGES) if clicked else None))
    assert key_frames(summary) == key_frames(root.summary)
    assert summary["mid_systole_frame"] in (3, 4)  # model-labelled: the only frames with an open valve


@pytest.mark.parametrize(
    "grey_map", ["gamma 0.5", "gamma 2", "gain 1.8", missed("reject 55", "the area is 8.6% larger")]
)
def test_the_grey_map_does_not_change_the_size(root, grey_map):
    summary = summarise(tee.track(regreyed(root.volumes, GREY_MAPS[grey_map])))
    assert summary[DIAMETER] == pytest.approx(root.summary[DIAMETER], abs=1.5)
    assert summary[AREA] == pytest.approx(root.summary[AREA], rel=0.08)


@pytest.mark.parametrize("frame", [0, 1, missed(2, "2.7 SDs, with the shut leaflets in the plane"), *range(3, 7)])
def test_a_single_frame_agrees_with_the_sequence_within_two_stated_sds(root, frame):
    alone, within = per_frame(tee.track(root.volumes, frames=(frame, frame))), per_frame(root.track)
    for stem, unit in (("hinge_circle_diameter", "_mm"), ("annulus_area", "_mm2")):
        assert abs(alone[stem + unit][0] - within[stem + unit][frame]) <= 2 * alone[f"{stem}_sd{unit}"][0]


def test_clicks_in_the_blood_pool_are_flagged_and_not_measured(root):
    centre = root.hinges[4].mean(axis=0)
    in_sinuses = centre + 0.4 * (root.hinges[4] - centre) - 18 * np.array(root.summary["towards_ventricle_ras"])
    summary = summarise(root.tracker.track(anchors_at(4, in_sinuses, HINGES)))
    assert doubted(summary) == {(name, 4) for name in HINGES}
    assert "in blood" in summary["advice"]
    assert summary["mean_confidence"] < 0.4
    assert summary[AREA] is None


@pytest.mark.parametrize("hinge", range(3))
def test_one_click_4_mm_off_is_flagged_and_widens_the_uncertainty(root, hinge):
    clicks = root.hinges[4].copy()
    good = summarise(root.tracker.track(anchors_at(4, clicks, HINGES)))
    inwards = clicks.mean(axis=0) - clicks[hinge]
    clicks[hinge] += 4 * inwards / np.linalg.norm(inwards)
    bad = summarise(root.tracker.track(anchors_at(4, clicks, HINGES)))
    assert (doubted(good), doubted(bad)) == (set(), {(HINGES[hinge], 4)})
    assert bad["mean_hinge_circle_diameter_sd_mm"] > 1.4 * good["mean_hinge_circle_diameter_sd_mm"]


def test_names_exchanged_between_two_frames_are_flagged_and_the_hinges_do_not_merge(root):
    anchors = joined(anchors_at(1, root.hinges[1], HINGES), anchors_at(5, root.hinges[5, [1, 0, 2]], HINGES))
    track = root.tracker.track(anchors)
    assert doubted(summarise(track)) >= {("left", 5), ("right", 5)}
    assert "exchanged" in summarise(track)["advice"]
    assert np.nanmin(per_frame(track)["hinge_circle_diameter_mm"]) > root.summary[DIAMETER] - 2.5


def test_a_coronary_ostium_changes_neither_circle_nor_plane(root):
    ostium = root.hinges[4, 0] - 13 * np.array(root.summary["mid_systole_normal_ras"])
    summary = summarise(root.tracker.track(joined(root.track, anchors_at(4, [ostium], ["ostium"]))))
    for name in (DIAMETER, AREA, "mid_systole_normal_ras"):
        assert summary[name] == pytest.approx(root.summary[name], abs=0.01)
    assert summary["mid_systole_ostium_height_mm"] == pytest.approx(13, abs=1)


@pytest.mark.parametrize("name", CT_SIMULATIONS)
def test_simulations_from_a_real_ct_heart_are_found_and_measured(real_data, name):
    volumes, _, truth = ct_simulation(real_data, name)
    track = tee.track(volumes)
    columns, summary = per_frame(track), summarise(track)
    assert np.abs(size_errors(columns, truth)["area"][0] / truth["area_mm2"]).max() <= 0.15
    assert 1 / columns["annulus_ellipticity"] == pytest.approx(
        truth["min_diameter_mm"] / truth["max_diameter_mm"], abs=0.08
    )
    assert summary["beat_count"] == (2 if name == "drifting" else 1)
    assert all(0.1 <= truth["phase"][beat["mid_systole_frame"]] <= 0.3 for beat in [summary, *summary["beats"]])


@pytest.mark.parametrize(
    ("part", "most_mm"), [(0, 2), pytest.param(1, 1, marks=pytest.mark.xfail(reason="not met yet: 1.04 mm"))]
)
def test_the_hinges_of_the_ct_heart_lie_near_the_true_ones_and_nearer_across_the_ring(real_data, part, most_mm):
    cases = (ct_simulation(real_data, name) for name in CT_SIMULATIONS)
    assert (
        np.concatenate([hinge_errors(tee.track(volumes), hinges)[part] for volumes, hinges, _ in cases]).mean()
        <= most_mm
    )
