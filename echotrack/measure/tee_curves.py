"""The size of a closed curve on every frame, with its uncertainty."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from echotrack.measure.tee_landmarks import CLICK_ERROR_MM, LOST_CONFIDENCE, error_of, stated_confidence
from echotrack.tracks import Contours

DRAWN_ERROR_MM = CLICK_ERROR_MM / np.sqrt(3)  # the part of a click's error that lies across the curve
_STEPS = 8  # of the spline between two control points
_DIRECTIONS = np.radians(np.arange(0, 180, 2))
_ONE_WAY = 0.85  # the least share of the area swept from its middle that a curve keeps, if it does not cross itself
# Errors across a curve are partly shared by all of its points, as when echoes spread. Set on phantoms.
_SHARED = 0.3
# Of a point's: a width has two ends, but each rests on several points; the longest, on the fewest.
_WIDTH_SD = np.array([[1.2], [1.45]])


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
        radius_sd = point_sd * np.sqrt(_SHARED)
        shortest_sd, longest_sd = np.where(np.isnan(point_sd), np.nan, _WIDTH_SD * self._error_at_calipers())
        relative = np.hypot(shortest_sd / sizes["min_diameter_mm"], longest_sd / sizes["max_diameter_mm"])
        relative *= np.sqrt(1 - _SHARED)  # what is shared hardly changes a ratio
        return sizes | {
            "area_sd_mm2": sizes["perimeter_mm"] * radius_sd,
            "perimeter_sd_mm": 2 * np.pi * radius_sd,
            "min_diameter_sd_mm": shortest_sd,
            "max_diameter_sd_mm": longest_sd,
            "area_derived_diameter_sd_mm": 2 * radius_sd,
            "perimeter_derived_diameter_sd_mm": 2 * radius_sd,
            "ellipticity_sd": sizes["ellipticity"] * relative,
        }

    def _error_at_calipers(self) -> np.ndarray:
        """(2, T): of the points at the ends of the shortest and of the longest diameter. A wall that lies along the
        beam is far less sure than one that faces it."""
        along = np.nan_to_num(_along_directions(*_in_own_plane(self.points)))
        widths = np.ptp(along, axis=1)
        ends = along[np.arange(len(along)), :, [widths.argmin(axis=1), widths.argmax(axis=1)]]
        weights = ends**2 + 1e-9
        return np.sqrt((weights * self.error_mm**2).sum(axis=-1) / weights.sum(axis=-1))


def spline(points: np.ndarray) -> np.ndarray:
    """A closed cardinal (Catmull-Rom) spline through control points (..., P, 3), as (..., 8 P, 3)."""
    t = np.arange(_STEPS) / _STEPS
    weights = np.array([-t * (1 - t) ** 2, 2 - 5 * t**2 + 3 * t**3, t + 4 * t**2 - 3 * t**3, t**3 - t**2]) / 2
    neighbours = np.stack([np.roll(points, shift, axis=-2) for shift in (1, 0, -1, -2)], axis=-2)
    return (weights.T @ neighbours).reshape(*points.shape[:-2], points.shape[-2] * _STEPS, 3)


def closed_curve_sizes(points: np.ndarray) -> dict[str, np.ndarray]:
    """Of the spline through control points (T, P, 3) in mm, each (T,). NaN where a point is, where all lie in a line,
    or where they are out of order, so that the curve crosses itself.

    The perimeter follows the curve in space. The area and the diameters are those of its shadow on the plane that
    fits it best, and a diameter is a width between parallel lines, as callipers give.
    """
    line = spline(points)
    x, y = _in_own_plane(line)
    widths = np.ptp(_along_directions(x, y), axis=1)
    swept = (x * np.roll(y, -1, axis=1) - y * np.roll(x, -1, axis=1)) / 2
    goes_round = np.abs(swept.sum(axis=1)) > _ONE_WAY * np.abs(swept).sum(axis=1)
    known = np.where(goes_round & (widths.min(axis=1) > 0.02 * widths.max(axis=1)), 1, np.nan)
    area = known * np.abs(swept.sum(axis=1))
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


def _in_own_plane(points: np.ndarray) -> np.ndarray:
    """Both coordinates (2, T, P) of points (T, P, 3), from their mean, in the plane that fits them best."""
    centred = points - points.mean(axis=1, keepdims=True)
    plane = np.linalg.eigh(np.nan_to_num(centred.swapaxes(1, 2) @ centred))[1][..., 1:]
    return np.moveaxis(centred @ plane, -1, 0)


def _along_directions(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return x[..., None] * np.cos(_DIRECTIONS) + y[..., None] * np.sin(_DIRECTIONS)
