from functools import partial

import numpy as np
import pytest
from benchmarks import fetal_scans as scans

import echotrack
from echotrack import fetal
from echotrack.measure.fetal import summarise

heart_in = partial(fetal.track, structures=False)


@pytest.fixture(scope="module")
def variants(real_data):
    return scans.doppler_variants(real_data)


@pytest.mark.parametrize(
    ("form", "bpm", "tolerance"),
    [("as it is", 150.4, 3), ("mirrored", 150.4, 3), ("shaken", 150.4, 3), ("at 12 fps", 60.2, 1.8)],
)
def test_the_doppler_clip_is_tracked_with_no_options(variants, form, bpm, tolerance):
    figures = scans.doppler_figures(variants[form], heart_in(variants[form].cine))
    assert min(figures["within 0.5 r"], figures["within 25 degrees"]) >= 0.95
    assert figures["bpm"] == pytest.approx(bpm, abs=tolerance)
    assert np.pi < figures["phase at inflow"] < 2 * np.pi
    assert figures["resultant"] >= 0.85


def test_the_filter_follows_the_grey_pane(variants):
    pane = variants["grey pane"]
    figures = scans.doppler_figures(pane, heart_in(pane.cine, method="filter", radius=scans.RADIUS))
    assert figures["within 0.5 r"] >= 0.9
    assert figures["bpm"] == pytest.approx(scans.DOPPLER_BPM, abs=3)


def test_unseen_four_chamber_stills_are_found(real_data):
    checks = [scans.still_checks(still, heart_in(still.cine)) for still in scans.four_chamber_stills(real_data)]
    assert np.all(np.mean(checks, axis=0) >= (0.95, 0.85, 0.8))


def test_stills_without_a_heart_show_none(real_data):
    assert np.mean([heart_in(echotrack.read_cine(path)).visible for path in scans.no_heart_stills(real_data)]) <= 0.01


@pytest.mark.parametrize("motion", ["breathing", "with_cord"])
def test_periodic_motion_alone_is_not_a_heart(real_data, motion):
    clip = scans.clip_from_still(scans.no_heart_stills(real_data)[0], 0, **{motion: True})
    assert not heart_in(clip).visible.any()


def test_only_the_four_chamber_view_is_called_4c(real_data):
    stills = (real_data / "fetal" / "view_stills").glob("*.png")
    assert [path.stem for path in stills if heart_in(echotrack.read_cine(path)).view[0] == "4C"] == ["4CH"]


@pytest.mark.parametrize(
    ("name", "share"),
    [("turning_freehand.mp4", 0.9), ("sweep_without_beat.mp4", 0.8), *((f"loop_{loop}.mp4", 0.9) for loop in "abcd")],
)
def test_freehand_clips_and_dark_loops_are_followed(real_data, name, share):
    clip = scans.real_clip(real_data, name)
    assert clip.on_heart(heart_in(clip.cine)).mean() >= share


@pytest.mark.parametrize("loop", "bd")
def test_one_beat_of_a_dark_loop_is_never_surely_without_a_heart(real_data, loop):
    track = heart_in(scans.real_clip(real_data, f"loop_{loop}.mp4").cine, frames=(0, 44))
    assert np.mean((track.visible == 0) & (track.confidence >= 0.6)) < 0.25


def test_limbs_show_no_heart(real_data):
    assert not heart_in(scans.real_clip(real_data, "limbs_no_heart.mp4").cine).visible.any()


def test_a_small_blurred_heart_is_found_by_its_beat(real_data):
    clip = scans.small_and_blurred(*scans.doppler_clip(real_data, 100), scans.no_heart_stills(real_data)[0])
    track = heart_in(clip.cine)
    assert clip.on_heart(track).mean() >= 0.9
    assert summarise(track)["heart_rate_bpm"] == pytest.approx(scans.DOPPLER_BPM, abs=4)


def test_routine_chest_stills_show_a_heart_in_four_chambers(real_data):
    views = np.array([heart_in(echotrack.read_cine(path)).view[0] for path in scans.chest_stills(real_data)])
    assert np.mean(views != "") >= 0.98
    assert np.mean(views == "4C") >= 0.92


def test_colour_flow_hides_no_four_chamber_view_and_makes_no_flicker(real_data):
    pane = scans.colour_pane(*scans.doppler_clip(real_data, 180)).cine
    assert np.all(heart_in(pane, frames=(120, 179)).view == "4C")
