"""From any pixel type, range and colour to the grey uint8 that the trackers take."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from echotrack.errors import FileError
from echotrack.io.lazy import LazyFrames
from echotrack.recordings import Frames

COLOUR_SAMPLES = 12
COLOUR_SPAN_S = 1.5  # a whole beat even in heart block, so that some sample catches the flow
COLOUR_SPAN_FRAMES = 60
CHROMA_NOISE = 8


class Window(NamedTuple):
    """The stored values that show as black and as white."""

    black: float = 0.0
    white: float = 255.0

    @classmethod
    def of(cls, path: Path, frames: Frames) -> "Window":
        """Grey levels stay as they are, whatever type holds them. Any other range is stretched."""
        first = np.asarray(frames[0])
        if first.dtype == np.uint8:
            return cls()
        if first.dtype.kind not in "biuf":
            raise FileError(path, "does not hold grey levels; export the B-mode image.")
        extremes = np.array([(float(frame.min()), float(frame.max())) for frame in frames])
        if not np.isfinite(extremes).all():
            raise FileError(path, "holds NaN or infinite values; replace them with 0 and save it again.")
        black, white = extremes.min(), extremes.max()
        # Resampling undershoots, so the background outside the sector need not be the lowest value.
        values, counts = np.unique(first.ravel()[:: first.size // 20_000 + 1], return_counts=True)
        commonest = float(values[counts.argmax()])
        if counts.max() > 0.1 * counts.sum() and commonest < black + 0.25 * (white - black):
            black = commonest
        if black >= 0 and white <= 1:
            return cls(0.0, 1.0)
        if 0 <= black < 32 and 64 <= white <= 255:
            return cls()
        return cls(black, white if white > black else black + 1)

    @classmethod
    def spanning(cls, ranges: Sequence[tuple[float, float]]) -> "Window":
        return cls(min(black for black, _ in ranges), max(white for _, white in ranges))

    def reapply(self, frame: np.ndarray, earlier: tuple[float, float]) -> np.ndarray:
        """A frame that was mapped on its own, through `earlier`, at the brightness of the rest of its sequence."""
        return frame if earlier == self else self.apply(np.linspace(*earlier, 256)).take(frame)

    def apply(self, frame: np.ndarray) -> np.ndarray:
        if frame.dtype == np.uint8 and self == Window():
            return frame
        level = (frame - np.float64(self.black)) * (255 / (self.white - self.black))
        return np.rint(np.clip(level, 0, 255, out=level), out=level).astype(np.uint8)


def luminance(colour: np.ndarray) -> np.ndarray:
    """(..., channels) uint8 as grey. Alpha is ignored."""
    if colour.shape[-1] < 3:
        return colour[..., 0]
    rows = colour[..., :3].reshape(-1, colour.shape[-2], 3)
    return np.array(Image.fromarray(rows).convert("L")).reshape(colour.shape[:-1])


def colour_of(
    path: Path, read_rgb: Callable[[int], np.ndarray], count: int, times_s: np.ndarray | None
) -> dict[str, Any]:
    """A `Cine`'s `colour_samples`, from its start, and its `colour_frames`. Each is None where there is only grey."""
    frames = LazyFrames(path, read_rgb, count, keep=False)
    span = COLOUR_SPAN_FRAMES if times_s is None else np.searchsorted(times_s, times_s[0] + COLOUR_SPAN_S)
    samples = frames[np.unique(np.linspace(0, min(span, count - 1), COLOUR_SAMPLES).astype(int))]
    if _has_colour(samples):
        return {"colour_samples": samples, "colour_frames": frames}
    is_switched_on_later = count - 1 > span and _has_colour(frames[[count // 2, count - 1]])
    return {"colour_samples": None, "colour_frames": frames if is_switched_on_later else None}


def _has_colour(frames: np.ndarray) -> bool:
    sparse = frames[:, ::3, ::3].astype(np.int16)
    return max(np.abs(sparse[..., channel] - sparse[..., 1]).max() for channel in (0, 2)) > CHROMA_NOISE


def cine_pixels(path: Path, stored: Frames, times_s: np.ndarray | None = None) -> dict[str, Any]:
    """A `Cine`'s `frames` and colour, from (T, rows, cols) or (T, rows, cols, channels) of any type."""
    window = Window.of(path, stored)
    has_channels = len(stored.shape) == 4

    def grey(number: int) -> np.ndarray:
        frame = window.apply(stored[number])
        return luminance(frame) if has_channels else frame

    colour: dict[str, Any] = {"colour_samples": None, "colour_frames": None}
    if has_channels and stored.shape[3] >= 3:
        colour = colour_of(path, lambda number: window.apply(stored[number])[..., :3], len(stored), times_s)
    return {"frames": LazyFrames(path, grey, len(stored)), **colour, "stored_range": window}


def volume_pixels(path: Path, stored: Frames, window: Window | None = None) -> Frames:
    """A `Volumes`' `frames`, from (T, K, J, I) or (T, K, J, I, channels) of any type."""
    if isinstance(stored, np.ndarray) and stored.dtype == np.uint8 and stored.ndim == 4 and stored.flags.c_contiguous:
        return stored
    window = window or Window.of(path, stored)
    volumes = np.empty(stored.shape[:4], np.uint8)
    for number, volume in enumerate(map(window.apply, stored)):
        volumes[number] = luminance(volume) if volume.ndim == 4 else volume
    return volumes
