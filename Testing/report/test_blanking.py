import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from burnt_in import DATE, NAME, is_legible, lettering, printed
from PIL import Image, ImageDraw, ImageFont

from echotrack import InputError, read_cine
from echotrack.blanking.mask import Blanking
from echotrack.fetal import phantom, scan_area
from echotrack.io.datasets import add_case
from echotrack.io.pixels import cine_pixels
from echotrack.kinds import FETAL
from echotrack.recordings import Cine
from echotrack.tracks import FetalTrack


@pytest.fixture(scope="module")
def scan():
    return np.asarray(phantom(3, size=(480, 360), frame_count=12)[0].frames)


def shown(cine):
    blanking = Blanking(cine, scan_area(cine))
    return np.array([blanking.shown(frame) for frame in cine.frames], dtype=bool)


def in_colour(frames):
    return Cine(**cine_pixels(Path("printed"), frames))


def form(background, quality):
    """A scanner's screen of patient data, as a JPEG keeps it."""
    screen = Image.fromarray(np.broadcast_to(np.linspace(*background, 360)[:, None], (360, 480)).astype(np.uint8))
    pen, file = ImageDraw.Draw(screen), io.BytesIO()
    for row, words in enumerate([NAME, DATE, "F", "G2 P1", "21w 3d", ""]):
        pen.rectangle((150, 30 + 52 * row, 440, 60 + 52 * row), fill=235, outline=0)
        pen.text((160, 36 + 52 * row), words, fill=0, font=ImageFont.load_default(16))
    screen.save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file))


@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize("seed", range(4))
def test_text_over_the_scan_and_against_its_edge_is_blanked_and_little_else(scan, count, seed):
    ink, colour = lettering(scan.shape[1:], [(60, 90), (130, 270)], np.random.default_rng(seed))
    clean, kept = shown(Cine(frames=scan[:count])), shown(in_colour(printed(scan[:count], ink, colour)))
    assert not kept[:, ink > 0.5].any()
    assert np.array_equal(kept[:, 175:245, 160:320], clean[:, 175:245, 160:320])
    assert clean[:, 90:300, 190:290].all()


@pytest.mark.parametrize(("words", "size"), [("WU", 18), ("Ava", 14), ("Anna Cox", 72)])
def test_short_and_large_names_are_blanked(scan, words, size):
    ink = Image.new("L", scan.shape[:0:-1])
    ImageDraw.Draw(ink).text((300, 225), words, 255, ImageFont.load_default(size), anchor="mm")
    ink = np.asarray(ink) / 255
    kept = shown(Cine(frames=printed(scan[:1], ink, 255)[..., 0]))[0]
    assert not kept[ink > 0.5].any()
    assert kept[90:160, 190:290].all()


def test_crisp_speckle_between_upright_borders_is_no_large_text(real_data):
    cine = read_cine(real_data / "dicom" / "medistim_jpeg_lossless_rgb.dcm")
    blanking = Blanking(cine, scan_area(cine))
    assert blanking.shown(cine.frames[0])[blanking.area].mean() > 0.99


def test_a_noisy_capture_of_a_form_is_not_shown_and_makes_no_case(tmp_path):
    screen = form((50, 140), 95) + np.random.default_rng(0).normal(0, 7, (360, 480))
    cine = Cine(frames=screen.clip(0, 255).astype(np.uint8)[None])
    assert not shown(cine).any()
    with pytest.raises(InputError, match="all black"):
        add_case(tmp_path, "S", cine, FetalTrack.from_columns(0, visible=1), scan_area=scan_area(cine))
    assert not list(tmp_path.iterdir())


def test_text_that_shows_on_one_frame_is_blanked_there(scan):
    ink, frames = lettering(scan.shape[1:], [(130, 200)], np.random.default_rng(0))[0], scan.copy()
    frames[5] = printed(scan[5:6], ink, 255)[0, ..., 0]
    assert not shown(Cine(frames=frames))[5, ink > 0.5].any()


@pytest.mark.parametrize(("background", "quality"), [((0, 0), 95), ((60, 60), 40), ((30, 160), 70)])
def test_nothing_is_shown_of_a_form_alone_or_within_a_clip(scan, background, quality):
    screen = form(background, quality)
    assert not shown(Cine(frames=screen[None])).any()
    assert shown(Cine(frames=np.array([screen, *scan[:3]]))).any(axis=(1, 2)).tolist() == [False, True, True, True]


def test_tesseract_reads_no_name_in_a_report_or_a_dataset(real_data, tmp_path):
    still = np.asarray(read_cine(real_data / "fetal" / "view_stills" / "4CH.png").frames)
    marked = printed(still, *lettering(still.shape[1:], [(300, 4), (300, 330)], np.random.default_rng(1)))
    cine = in_colour(marked)
    track = replace(FetalTrack.from_columns(0, visible=0), findings={"scan_area_px": scan_area(cine)})
    pictures = (
        marked[0],
        FETAL.overlay(cine, track, {"settings": {}}).picture(0),
        read_cine(add_case(tmp_path, "S", cine, track)).frames[0],
    )
    assert [is_legible(picture, tmp_path) for picture in pictures] == [True, False, False]
