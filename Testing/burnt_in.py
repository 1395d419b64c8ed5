"""Prints a made-up name and date on pictures, as scanners do, and reads pictures back with Tesseract."""

import base64
import io
import re
import subprocess
from difflib import SequenceMatcher
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

NAME, DATE = "Zzyzx Testname", "14.03.1987"
FONTS = [
    "liberation/LiberationSans-Regular.ttf",
    "liberation/LiberationSans-Bold.ttf",
    "liberation/LiberationSerif-Regular.ttf",
    "liberation/LiberationMono-Regular.ttf",
    "liberation/LiberationSans-Italic.ttf",
]
COLOURS = [(255, 255, 255), (255, 255, 0), (190, 190, 190), (0, 255, 255), (80, 255, 80), (255, 150, 0), (255, 60, 60)]


def lettering(shape, corners, rng):
    """The ink's coverage from 0 to 1, and its colour: the name and the date at each (x, y) of `corners`."""
    size = round(rng.uniform(11, 26) * max(max(shape) / 800, 1))
    font = ImageFont.truetype(str(Path("/usr/share/fonts/truetype", rng.choice(FONTS))), size)
    text = rng.choice([NAME, NAME.upper()]) + rng.choice(["  ", "\n"]) + DATE
    ink = Image.new("L", shape[::-1])
    for corner in corners:
        ImageDraw.Draw(ink).text(corner, str(text), fill=255, font=font)
    return np.asarray(ink) / 255, np.array(COLOURS[rng.integers(len(COLOURS))])


def printed(frames, ink, colour):
    """(T, rows, cols) grey as (T, rows, cols, 3) with the lettering on it."""
    alpha = ink[..., None].astype(np.float32)
    return np.stack([(frame[..., None] * (1 - alpha) + alpha * colour).round().astype(np.uint8) for frame in frames])


def is_legible(picture, folder):
    """Whether Tesseract finds five characters in a row of the name or the date."""
    image = Image.fromarray(picture)
    image.resize((2 * image.width, 2 * image.height), Image.Resampling.BICUBIC).save(folder / "read.bmp")
    command = ["tesseract", folder / "read.bmp", "-", "--psm", "11"]
    found = _letters(subprocess.run(command, capture_output=True, text=True, check=True).stdout)
    return any(
        SequenceMatcher(None, found, _letters(secret), False).find_longest_match().size >= 5 for secret in (NAME, DATE)
    )


def _letters(text):
    return re.sub(r"\W", "", text.lower())


def filmed(page):
    """The pictures of a report's player."""
    content = base64.b64decode(re.search(rb'data:video/webm;base64,([^"]+)', page)[1])
    with av.open(io.BytesIO(content)) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
