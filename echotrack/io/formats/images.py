"""Stills, animated PNG and WebP, and multi-page TIFFs, through Pillow."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, ImageSequence

from echotrack.errors import FileError
from echotrack.io import calibration, limits
from echotrack.io.formats.base import Format
from echotrack.io.lazy import LazyFrames
from echotrack.io.pixels import cine_pixels
from echotrack.recordings import Cine

PILLOW_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP")
SIGNATURE = rb"\x89PNG|\xff\xd8\xff|II[*+]\x00|MM\x00[*+]|RIFF....WEBP|BM....\x00{4}"


def read_cine(path: Path, slices_are_frames: bool) -> Cine:
    limits.check_memory(path, [path.stat().st_size], 1)
    try:
        image = Image.open(io.BytesIO(path.read_bytes()), formats=PILLOW_FORMATS)
    except Image.DecompressionBombError as error:
        raise FileError(path, f"is over the limit of {limits.MAX_FRAME_SIDE} a side; crop or shrink it.") from error
    count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)  # a camera's JPEG can hold previews
    limits.check_shape(path, count, image.size[::-1])
    is_grey = image.mode in ("L", "F") or image.mode.startswith("I")

    def read(number: int) -> np.ndarray:
        image.seek(number)
        limits.check_shape(path, count, image.size[::-1])
        upright = ImageOps.exif_transpose(image)
        return np.array(upright if is_grey else upright.convert("RGB"))

    timing = calibration.no_timing()
    if count > 1 and image.format != "TIFF":
        delays_ms = [_delay_ms(frame) for frame in ImageSequence.Iterator(image)]
        timing = calibration.timing(np.cumsum([0, *delays_ms[:-1]]) / 1000, "the animation's frame delays")
    pixels = cine_pixels(path, LazyFrames(path, read, count, keep=False), timing["times_s"])
    return Cine(**pixels, **timing, times_trusted=timing["times_s"] is None, **calibration.no_pixel_spacing())


def _delay_ms(frame: Image.Image) -> float:
    frame.load()  # WebP tells only then
    return frame.info.get("duration", 0)


FORMAT = Format("images", (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".bmp"), SIGNATURE, read_cine)
