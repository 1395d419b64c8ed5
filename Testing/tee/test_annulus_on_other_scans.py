"""What went wrong in the first release, on scans that the project's own simulator did not make."""

import numpy as np
import pytest
from tee.annulus_checks import (
    CT_SIMULATIONS,
    GREY_MAPS,
    SIZES,
    cropped,
    ct_simulation,
    hinge_errors,
    named_rightly,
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


@pytest.mark.parametrize("grey_map", GREY_MAPS)
def test_the_grey_map_changes_neither_size_names_nor_key_frames(root, grey_map):
    track = tee.track(regreyed(root.volumes, GREY_MAPS[grey_map]))
    summary = summarise(track)
    assert named_rightly(track, root.hinges)
    assert key_frames(summary) == key_frames(root.summary)
    assert summary[DIAMETER] == pytest.approx(root.summary[DIAMETER], abs=1.5)
    assert summary[AREA] == pytest.approx(root.summary[AREA], rel=0.08)


@pytest.mark.parametrize("frame", range(7))
def test_a_single_frame_agrees_with_the_sequence_within_two_stated_sds(root, frame):
    alone, within = per_frame(tee.track(root.volumes, frames=(frame, frame))), per_frame(root.track)
    for stem, unit in [("hinge_circle_diameter", "_mm"), *((f"annulus_{size}", unit) for size, unit in SIZES.items())]:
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
    left, upwards = root.hinges[4, 0], -np.array(root.summary["mid_systole_normal_ras"])
    ostium = min(root.walls[4], key=lambda point: np.linalg.norm(point - left - 13 * upwards))
    summary = summarise(root.tracker.track(joined(root.track, anchors_at(4, [ostium], ["ostium"]))))
    for name in (DIAMETER, AREA, "mid_systole_normal_ras"):
        assert summary[name] == pytest.approx(root.summary[name], abs=0.01)
    assert summary["mid_systole_ostium_height_mm"] == pytest.approx((ostium - left) @ upwards, abs=1)


@pytest.fixture(scope="module")
def ct_tracks(real_data):
    return {name: tee.track(ct_simulation(real_data, name)[0]) for name in CT_SIMULATIONS}


@pytest.mark.parametrize("name", CT_SIMULATIONS)
def test_simulations_from_a_real_ct_heart_are_found_and_measured(real_data, ct_tracks, name):
    track, truth = ct_tracks[name], ct_simulation(real_data, name)[2]
    columns, summary = per_frame(track), summarise(track)
    assert np.abs(size_errors(columns, truth)["area"][0] / truth["area_mm2"]).max() <= 0.15
    assert 1 / columns["annulus_ellipticity"] == pytest.approx(
        truth["min_diameter_mm"] / truth["max_diameter_mm"], abs=0.08
    )
    assert summary["beat_count"] == (2 if name == "drifting" else 1)
    assert all(0.1 <= truth["phase"][beat["mid_systole_frame"]] <= 0.3 for beat in [summary, *summary["beats"]])


def test_the_hinges_of_the_ct_heart_lie_near_the_true_ones_and_nearer_across_the_ring(real_data, ct_tracks):
    errors = [hinge_errors(track, ct_simulation(real_data, name)[1]) for name, track in ct_tracks.items()]
    distances, across = np.concatenate(errors, axis=1)
    assert distances.mean() <= 2
    assert across.mean() <= 1


@pytest.mark.parametrize(("name", "grey_map"), list(zip(CT_SIMULATIONS, GREY_MAPS, strict=False)))
def test_the_ct_hearts_cusps_keep_their_names_under_another_grey_map(real_data, name, grey_map):
    volumes, hinges, _ = ct_simulation(real_data, name)
    assert named_rightly(tee.track(regreyed(volumes, GREY_MAPS[grey_map])), hinges)


@pytest.mark.parametrize(("name", "scale"), [("plain", 0.75), ("calcified", 1.2)])
def test_a_small_or_large_root_is_not_pulled_towards_a_usual_size(real_data, name, scale):
    volumes, _, truth = ct_simulation(real_data, name)
    areas = per_frame(tee.track(volumes, spacing=volumes.spacing_mm * scale))["annulus_area_mm2"]
    assert areas == pytest.approx(truth["area_mm2"] * scale**2, rel=0.15)


def test_part_of_a_systole_is_not_taken_for_a_loop(real_data):
    summary = summarise(tee.track(ct_simulation(real_data, "plain")[0], frames=(2, 5)))
    assert key_frames(summary) == [None] * 3


def test_clicks_well_below_the_hinges_are_pointed_out(real_data, ct_tracks):
    volumes, hinges, _ = ct_simulation(real_data, "plain")
    clicks = hinges[2] + 6 * np.array(ct_tracks["plain"].findings["towards_ventricle_ras"])
    assert "annulus" in summarise(tee.track(volumes, anchors=anchors_at(2, clicks, HINGES)))["advice"]
