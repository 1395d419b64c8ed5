"""The size of a closed curve on every frame, with its uncertainty."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from echotrack.measure.tee_landmarks import CLICK_ERROR_MM, LOST_CONFIDENCE, error_of, stated_confidence
from echotrack.tracks import Contours

DRAWN_ERROR_MM = CLICK_ERROR_MM / np.sqrt(3)  # the part of a click's error that lies across the curve
_STEPS = 8  # of the spline between two control points
_DIRECTIONS = np.radians(np.arange(0, 180, 2))
# Errors across a curve are partly shared by all of its points, as when echoes spread. Set on phantoms.
_SHARED = 0.4
_WIDTH_SD = 1.2  # of a point's: a width has two ends, but each rests on several points


@dataclass(frozen=True, eq=False)
class Curve:
    points: np.ndarray  # (T, P, 3) RAS; NaN on a frame where the curve is missing, incomplete or lost
    error_mm: np.ndarray  # (T, P): the standard deviation of each point's place across the curve
    confidence: np.ndarray  # (T,): the mean of its points'

    @classmethod
    def of(cls, contours: Contours, name: str, frames: np.ndarray) -> Self:
        own, count = contours.rows(contours.contour == name), contours.point_count(name)
        own = own.rows((own.point >= 0) & (own.point < count))
        cells = np.searchsorted(frames, own.frame), own.point.astype(int)
        points = np.full((len(frames), count, 3), np.nan)
        confidence, drawn = np.zeros(points.shape[:2]), np.zeros(points.shape[:2], bool)
        points[cells], confidence[cells] = own.ras_mm, stated_confidence(own)[0]
        drawn[cells] = own.is_anchored("position")
        lost = (confidence.mean(axis=1) < LOST_CONFIDENCE) & ~drawn.all(axis=1)
        points[lost | np.isnan(points).any(axis=(1, 2)) | (count < 3)] = np.nan
        error_mm = np.maximum(error_of(confidence), DRAWN_ERROR_MM * (drawn | (confidence == 1)))
        return cls(points, error_mm, confidence.mean(axis=1))

    def sizes(self) -> dict[str, np.ndarray]:
        """The columns of `closed_curve_sizes`, each with its standard uncertainty."""
        sizes = closed_curve_sizes(self.points)
        point_sd = np.where(np.isnan(sizes["area_mm2"]), np.nan, np.sqrt((self.error_mm**2).mean(axis=1)))
        radius_sd, across_sd = point_sd * np.sqrt(_SHARED), point_sd * _WIDTH_SD
        own_sd = across_sd * np.sqrt(1 - _SHARED)  # what is shared hardly changes a ratio
        relative = np.hypot(own_sd / sizes["min_diameter_mm"], own_sd / sizes["max_diameter_mm"])
        return sizes | {
            "area_sd_mm2": sizes["perimeter_mm"] * radius_sd,
            "perimeter_sd_mm": 2 * np.pi * radius_sd,
            "min_diameter_sd_mm": across_sd,
            "max_diameter_sd_mm": across_sd,
            "area_derived_diameter_sd_mm": 2 * radius_sd,
            "perimeter_derived_diameter_sd_mm": 2 * radius_sd,
            "ellipticity_sd": sizes["ellipticity"] * relative,
        }


def spline(points: np.ndarray) -> np.ndarray:
    """A closed cardinal (Catmull-Rom) spline through control points (..., P, 3), as (..., 8 P, 3)."""
    t = np.arange(_STEPS) / _STEPS
    weights = np.array([-t * (1 - t) ** 2, 2 - 5 * t**2 + 3 * t**3, t + 4 * t**2 - 3 * t**3, t**3 - t**2]) / 2
    neighbours = np.stack([np.roll(points, shift, axis=-2) for shift in (1, 0, -1, -2)], axis=-2)
    return (weights.T @ neighbours).reshape(*points.shape[:-2], points.shape[-2] * _STEPS, 3)


def closed_curve_sizes(points: np.ndarray) -> dict[str, np.ndarray]:
    """Of the spline through control points (T, P, 3) in mm, each (T,). NaN where a point is, or all lie in a line.

    The perimeter follows the curve in space. The area and the diameters are those of its shadow on the plane that
    fits it best, and a diameter is a width between parallel lines, as callipers give.
    """
    line = spline(points)
    line = line - line.mean(axis=1, keepdims=True)
    plane = np.linalg.eigh(np.nan_to_num(line.swapaxes(1, 2) @ line))[1][..., 1:]
    x, y = np.moveaxis(line @ plane, -1, 0)
    widths = np.ptp(x[..., None] * np.cos(_DIRECTIONS) + y[..., None] * np.sin(_DIRECTIONS), axis=1)
    known = np.where(widths.min(axis=1) > 0.02 * widths.max(axis=1), 1, np.nan)
    area = known * np.abs((x * np.roll(y, -1, axis=1) - y * np.roll(x, -1, axis=1)).sum(axis=1)) / 2
    perimeter = known * np.linalg.norm(np.roll(line, -1, axis=1) - line, axis=-1).sum(axis=1)
    shortest, longest = known * widths.min(axis=1), known * widths.max(axis=1)
    return {
        "area_mm2": area,
        "perimeter_mm": perimeter,
        "min_diameter_mm": shortest,
        "max_diameter_mm": longest,
        "area_derived_diameter_mm": 2 * np.sqrt(area / np.pi),
        "perimeter_derived_diameter_mm": perimeter / np.pi,
        "ellipticity": longest / shortest,
    }
