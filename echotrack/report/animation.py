"""An overlay as a looping GIF, with its measurements beneath."""

import io
from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from echotrack.report.drawing import UNTIMED_FPS, label
from echotrack.report.parts import Overlay

FONT = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")  # OpenCV's lacks the signs of units
TEXT_PX, LINE_PX, MARGIN_PX = 13, 18, 8
TITLE_GREY, BACKGROUND_GREY = 190, 24


def animation(overlay: Overlay, count: int, fps: float | None, measurements: Sequence[tuple[str, str]]) -> bytes:
    """Of the first `count` frames. A measurement is a title and its value."""
    table = _table(measurements, overlay.picture(0).shape[1])
    pictures = []
    for index in range(count):
        picture = overlay.picture(index)
        label(picture, (MARGIN_PX, len(picture) - MARGIN_PX), overlay.caption(index))
        pictures.append(Image.fromarray(np.vstack([picture, table])))
    palette = _palette(pictures[:: count // 8 + 1])
    first, *rest = (picture.quantize(palette=palette, dither=Image.Dither.NONE) for picture in pictures)
    file = io.BytesIO()
    delay_ms = max(20, round(1000 / (fps or UNTIMED_FPS), -1))
    first.save(file, "GIF", save_all=True, append_images=rest, duration=delay_ms, loop=0, optimize=False)
    return file.getvalue()


def _table(measurements: Sequence[tuple[str, str]], width: int) -> np.ndarray:
    table = Image.new("L", (width, LINE_PX * len(measurements) + 2 * MARGIN_PX), BACKGROUND_GREY)
    draw, font = ImageDraw.Draw(table), ImageFont.truetype(FONT, TEXT_PX)
    values_from = 3 * MARGIN_PX + max(font.getlength(title) for title, _ in measurements)
    for line, (title, value) in enumerate(measurements):
        draw.text((MARGIN_PX, MARGIN_PX + line * LINE_PX), title, TITLE_GREY, font)
        draw.text((values_from, MARGIN_PX + line * LINE_PX), value, 255, font)
    return np.array(table.convert("RGB"))


def _palette(pictures: list[Image.Image]) -> Image.Image:
    """Even greys, and the overlay's colours: left to itself, a quantiser gives thin lines none."""
    pixels = np.concatenate([np.asarray(picture).reshape(-1, 3) for picture in pictures])
    coloured = np.vstack([pixels[np.ptp(pixels, axis=1) > 24], np.zeros((1, 3), np.uint8)])
    inks = Image.fromarray(coloured[None]).quantize(128, Image.Quantize.FASTOCTREE).getpalette() or []
    palette = Image.new("P", (1, 1))
    palette.putpalette([*np.repeat(np.linspace(0, 255, 128).astype(int), 3).tolist(), *inks])
    return palette
