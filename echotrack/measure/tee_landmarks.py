"""A landmark track as arrays over frames and landmarks, and what its confidence means in millimetres."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from echotrack.tracks import HINGES, LandmarkTrack

LOST_CONFIDENCE = 0.25  # below this, a landmark stays out of the measurements
_HALF_CONFIDENT_MM = 2.5
_SMALLEST_ERROR_MM = 0.8  # a point placed by hand is no better than the image


def confidence_of(error_mm: np.ndarray) -> np.ndarray:
    """Confidence from the expected distance to the true point: 0.86 at 1 mm, 0.5 at 2.5 mm, 0.2 at 5 mm."""
    return 1 / (1 + (error_mm / _HALF_CONFIDENT_MM) ** 2)


@dataclass(frozen=True, eq=False)
class Landmarks:
    names: list[str]
    frames: np.ndarray  # (T,)
    times_s: np.ndarray
    points: np.ndarray  # (T, N, 3) RAS; NaN where unknown or lost
    confidence: np.ndarray  # (T, N)

    @classmethod
    def of(cls, track: LandmarkTrack) -> Self:
        names = in_usual_order(track.names)
        frames, row = np.unique(track.frame, return_inverse=True)
        column = np.array([names.index(name) for name in track.landmark], dtype=int)
        times_s = np.full(len(frames), np.nan)
        times_s[row] = track.time_s
        points = np.full((len(frames), max(len(names), 1), 3), np.nan)
        confidence = np.zeros(points.shape[:2])
        stated = np.where(track.is_anchored("position"), 1, np.nan_to_num(track.confidence, nan=1))
        confidence[row, column] = stated * track.is_filled("position")
        points[row, column] = track.ras_mm
        points[confidence < LOST_CONFIDENCE] = np.nan
        return cls(names, frames, times_s, points, confidence)

    @property
    def error_mm(self) -> np.ndarray:
        odds = 1 / np.clip(self.confidence, LOST_CONFIDENCE, 1) - 1
        return np.maximum(_HALF_CONFIDENT_MM * np.sqrt(odds), _SMALLEST_ERROR_MM)


def in_usual_order(names: list[str]) -> list[str]:
    """The hinges as left, right, noncoronary, then other names as given, so that columns match across a cohort."""
    return [name for name in HINGES if name in names] + [name for name in names if name not in HINGES]
