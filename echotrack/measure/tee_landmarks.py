"""A landmark track as arrays over frames and landmarks, and what its confidence means in millimetres."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from echotrack.tracks import HINGES, Contours, LandmarkTrack

LOST_CONFIDENCE = 0.25  # below this, a landmark stays out of the measurements
DOUBTFUL_CONFIDENCE = 0.6
CLICK_ERROR_MM = 1.2  # observers disagree by about 2 mm on CT, which is 1.4 mm each; along the ring matters less
_HALF_CONFIDENT_MM = 2.5
_SMALLEST_ERROR_MM, _LARGEST_ERROR_MM = 0.8, 10.0
# What else people call the hinges, in lower case and without spaces or punctuation.
_HINGE_NAMES = (
    {"left", "lcc", "lc", "leftcoronary", "lefthinge"},
    {"right", "rcc", "rc", "rightcoronary", "righthinge"},
    {"noncoronary", "ncc", "nc", "non", "noncoronaryhinge"},
)


def confidence_of(error_mm: np.ndarray) -> np.ndarray:
    """Confidence from the expected distance to the true point: 0.86 at 1 mm, 0.5 at 2.5 mm, 0.2 at 5 mm."""
    return 1 / (1 + (error_mm / _HALF_CONFIDENT_MM) ** 2)


def error_of(confidence: np.ndarray) -> np.ndarray:
    """The inverse of `confidence_of`, in mm."""
    return np.minimum(_HALF_CONFIDENT_MM * np.sqrt(1 / np.clip(confidence, 1e-3, 1) - 1), _LARGEST_ERROR_MM)


def stated_confidence(table: LandmarkTrack | Contours) -> tuple[np.ndarray, np.ndarray]:
    """Each row's confidence, and whether it may be measured. An anchor always may, though the tracker can doubt it."""
    anchored, filled = table.is_anchored("position"), table.is_filled("position")
    confidence = np.where(anchored & (table.confidence == 0), 1, np.nan_to_num(table.confidence, nan=1)) * filled
    return confidence, filled & (anchored | (confidence >= LOST_CONFIDENCE))


def named_hinges(names: Sequence[str]) -> list[int] | None:
    """Which of `names` are the left, right and noncoronary hinges, if all three are there."""
    plain = ["".join(filter(str.isalpha, name.lower())) for name in names]
    found = [[n for n, name in enumerate(plain) if name in known] for known in _HINGE_NAMES]
    exact = [names.index(hinge) if hinge in names else None for hinge in HINGES]
    return [own[0] if n is None else n for n, own in zip(exact, found, strict=True)] if all(found) else None


def plane_landmarks(names: Sequence[str]) -> list[int] | None:
    """The three landmarks that span the plane: the hinges by name, or else the only three."""
    return named_hinges(names) or ([0, 1, 2] if len(names) == 3 and not set(names) & set(HINGES) else None)


@dataclass(frozen=True, eq=False)
class Landmarks:
    names: list[str]
    frames: np.ndarray  # (T,)
    times_s: np.ndarray
    points: np.ndarray  # (T, N, 3) RAS; NaN where unknown or lost
    confidence: np.ndarray  # (T, N)
    error_mm: np.ndarray  # (T, N): the expected distance to the true point

    @classmethod
    def of(cls, track: LandmarkTrack) -> Self:
        names = in_usual_order(track.names)
        frames = np.union1d(track.frame, track.contours.frame)
        row, column_of = np.searchsorted(frames, track.frame), {name: n for n, name in enumerate(names)}
        column = np.array([column_of[name] for name in track.landmark], dtype=int)
        times_s = np.full(len(frames), np.nan)
        for table in (track.contours, track):
            times_s[np.searchsorted(frames, table.frame)] = table.time_s
        points = np.full((len(frames), max(len(names), 1), 3), np.nan)
        confidence, least_mm = np.zeros(points.shape[:2]), np.zeros(points.shape[:2])
        confidence[row, column], usable = stated_confidence(track)
        points[row[usable], column[usable]] = track.ras_mm[usable]
        least_mm[row, column] = np.where(track.is_anchored("position"), CLICK_ERROR_MM, _SMALLEST_ERROR_MM)
        return cls(names, frames, times_s, points, confidence, np.maximum(error_of(confidence), least_mm))


def in_usual_order(names: list[str]) -> list[str]:
    """The hinges as left, right, noncoronary, then other names as given, so that columns match across a cohort."""
    return [name for name in HINGES if name in names] + [name for name in names if name not in HINGES]
