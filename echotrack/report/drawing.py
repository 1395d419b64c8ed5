"""What the two overlays share: smooth shapes on an RGB picture, and the files that pictures become."""

import io
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any

import av
import cv2
import numpy as np
from PIL import Image

from echotrack.report.colours import Colour

FRACTION_BITS = 4
UNTIMED_FPS = 15
# A key picture in every 30 keeps stepping quick. One thread gives the same bytes on any machine.
VIDEO_OPTIONS = {"deadline": "realtime", "cpu-used": "8", "crf": "36", "b": "0", "g": "30", "threads": "1"}


def circle(picture: np.ndarray, centre: np.ndarray, radius: float, colour: Colour, thickness: int = 2) -> None:
    """A negative `thickness` fills it."""
    cv2.circle(picture, _fixed(centre), _fixed(radius), _levels(colour), thickness, cv2.LINE_AA, FRACTION_BITS)


def polyline(
    picture: np.ndarray, points: Sequence[np.ndarray] | np.ndarray, colour: Colour, thickness: int = 2
) -> None:
    corners = np.array(_fixed(points), np.int32)
    cv2.polylines(picture, [corners], False, _levels(colour), thickness, cv2.LINE_AA, FRACTION_BITS)


def label(picture: np.ndarray, corner: tuple[float, float], text: str, colour: Colour = (1, 1, 1)) -> None:
    x, y = map(round, corner)
    outline = [((x + right, y + down), (0, 0, 0)) for right in (-1, 1) for down in (-1, 1)]
    for place, ink in [*outline, ((x, y), _levels(colour))]:
        cv2.putText(picture, text, place, cv2.FONT_HERSHEY_SIMPLEX, 0.45, ink, 1, cv2.LINE_AA)


def jpeg(picture: np.ndarray) -> bytes:
    file = io.BytesIO()
    Image.fromarray(picture).save(file, "JPEG", quality=80)
    return file.getvalue()


def video(pictures: Iterable[np.ndarray], step_ms: int) -> bytes:
    """RGB pictures of one size as WebM, which every browser plays, and weighs a fifth of as many JPEGs.

    They are evenly spaced, because browsers stop on the wrong picture among uneven ones.
    """
    file = io.BytesIO()
    with av.open(file, "w", "webm", options={"fflags": "+bitexact"}) as container:
        stream = container.add_stream("libvpx-vp9", Fraction(1000, step_ms), VIDEO_OPTIONS)
        for number, picture in enumerate(pictures):
            if number == 0:
                stream.codec_context.height, stream.codec_context.width = picture.shape[:2]
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame.pts = number
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return file.getvalue()


def _fixed(value: Any) -> Any:
    return np.rint(np.clip(value, -1e5, 1e5) * 2**FRACTION_BITS).astype(int).tolist()


def _levels(colour: Colour) -> tuple[int, ...]:
    return tuple(round(255 * part) for part in colour)
