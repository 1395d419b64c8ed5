"""The one conversion between a recording's pixels and the square, evenly lit pixels that the method works on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from echotrack.fetal.image.scan_area import find_scan_area
from echotrack.recordings import Cine

SMALLEST_SIDE = 24  # working pixels
BLACK_AND_WHITE = (1, 99.5)  # percentiles of the scan's grey levels


@dataclass(frozen=True, eq=False)
class Reduction:
    """Crops to the scan area, blanks the rest, scales, and maps grey levels to the square root of a 0 to 1 range."""

    area: np.ndarray
    pixel_aspect: float  # a pixel's height over its width
    grey_levels: np.ndarray
    scale: float = 1.0  # working pixels for each x pixel of the recording

    @classmethod
    def of(cls, cine: Cine, samples: Sequence[np.ndarray]) -> "Reduction":
        return cls.within(find_scan_area(samples, cine.colour_samples), cine, samples)

    @classmethod
    def within(cls, area: np.ndarray, cine: Cine, samples: Sequence[np.ndarray]) -> "Reduction":
        inside = cv2.fillConvexPoly(np.zeros_like(samples[0]), area.round().astype(np.int32), 1)[::4, ::4] > 0
        levels = np.concatenate([frame[::4, ::4][inside] for frame in samples] + [samples[0][0, :1]])
        black, white = np.percentile(levels, BLACK_AND_WHITE)
        share = np.clip((np.arange(256) - black) / max(white - black, 8), 0, 1)
        grey_levels = np.interp(np.sqrt(share + 0.01), np.sqrt((0.01, 1.01)), (0, 255)).round().astype(np.uint8)
        return cls(area, cine.pixel_aspect, grey_levels)

    def scaled(self, scale: float) -> "Reduction":
        return replace(self, scale=scale)

    @cached_property
    def _box(self) -> tuple[np.ndarray, np.ndarray]:
        return self.area.min(axis=0).round().astype(int).clip(0), self.area.max(axis=0).round().astype(int) + 1

    @property
    def extent_px(self) -> float:
        """The side of a square as large as the scan's bounding box, in x pixels of the recording."""
        return float(np.sqrt(np.prod(self._box[1] - self._box[0]) * self.pixel_aspect))

    @cached_property
    def size(self) -> tuple[int, int]:
        """Width and height of a working frame."""
        width, height = (self._box[1] - self._box[0]) * self.scale * (1, self.pixel_aspect)
        return max(round(width), SMALLEST_SIDE), max(round(height), SMALLEST_SIDE)

    @cached_property
    def mask(self) -> np.ndarray:
        corners = self.to_working(self.area).round().astype(np.int32)
        return cv2.fillConvexPoly(np.zeros(self.size[::-1], np.uint8), corners, 255)

    def apply(self, frame: np.ndarray) -> np.ndarray:
        """The uint8 working frame of a (rows, cols) uint8 frame."""
        (left, top), (right, bottom) = self._box
        return cv2.LUT(resized(frame[top:bottom, left:right], self.size), self.grey_levels) & self.mask

    def holds(self, xy: np.ndarray) -> np.ndarray:
        """Whether each of these working pixels lies in the scan."""
        pixels = xy.round().astype(int)
        cols, rows = nearest = pixels.T.clip(0, np.subtract(self.size, 1)[:, None])
        return (self.mask[rows, cols] > 0) & (nearest == pixels.T).all(axis=0)

    def to_working(self, xy: np.ndarray) -> np.ndarray:
        first, last = self._box
        return (xy - first + 0.5) * self.size / (last - first) - 0.5

    def to_recording(self, xy: np.ndarray) -> np.ndarray:
        first, last = self._box
        return (xy + 0.5) * (last - first) / self.size - 0.5 + first


def resized(image: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """Shrinks through exact halvings, which average as OpenCV's INTER_AREA does and are several times faster."""
    ratio = max(image.shape[1] / size[0], image.shape[0] / size[1])
    halvings = max(round(math.log2(ratio)) - 1, 1) if ratio > 1 else 0
    for remaining in reversed(range(halvings + 1)):
        image = cv2.resize(image, (size[0] << remaining, size[1] << remaining))
    return image


class Square(NamedTuple):
    """A part of a working frame, in whole pixels, that is looked at `size` pixels square. It may overhang the frame."""

    left: int
    top: int
    side: int
    size: int

    @classmethod
    def around(cls, centre: np.ndarray, side: float, size: int) -> "Square":
        side = max(round(side), 2)
        return cls(round(centre[0] - (side - 1) / 2), round(centre[1] - (side - 1) / 2), side, size)

    def cut(self, frame: np.ndarray) -> np.ndarray:
        """(size, size) uint8, black beyond the frame."""
        shift = np.array([[1.0, 0, -self.left], [0, 1, -self.top]])
        return resized(cv2.warpAffine(frame, shift, (self.side,) * 2, flags=cv2.INTER_NEAREST), (self.size,) * 2)

    def from_frame(self, poses: np.ndarray) -> np.ndarray:
        """Poses, (..., 4) of x, y, angle and radius, in the pixels of the cut."""
        zoom = self.size / self.side
        return (poses - (self.left - 0.5, self.top - 0.5, 0, 0)) * (zoom, zoom, 1, zoom) - (0.5, 0.5, 0, 0)

    def to_frame(self, poses: np.ndarray) -> np.ndarray:
        zoom = self.size / self.side
        return np.add(poses, (0.5, 0.5, 0, 0)) / (zoom, zoom, 1, zoom) + (self.left - 0.5, self.top - 0.5, 0, 0)
