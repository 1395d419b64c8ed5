"""Robust affine Lucas-Kanade of a template against a frame. A warp (3, 4) takes its offsets into the scan."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from echotrack.tee.image.contrast import FLAT
from echotrack.tee.image.kernels import inlined, kernel
from echotrack.tee.image.sampling import by_axis, lattice, sample_in_sector
from echotrack.tee.image.scans import STEPS_MM, Frame

_MOST_POINTS = 2000  # of a template: those with the steepest gradients
_SAMPLES_PER_SPECKLE = 6.0  # neighbouring residuals are not independent


@dataclass(frozen=True)
class GaussianWindow:
    """A Gaussian window on one level of the pyramid, and how far a warp found in it may stray from its prior."""

    level: int
    step_mm: float
    sigma_mm: float
    shift_mm: float
    strain: float

    @cached_property
    def side(self) -> int:
        return 2 * round(1.9 * self.sigma_mm / self.step_mm) + 1

    @cached_property
    def offsets(self) -> np.ndarray:
        return by_axis(lattice(*[(np.arange(self.side) - self.side // 2) * self.step_mm] * 3))

    @cached_property
    def weights(self) -> np.ndarray:
        return np.exp(-(self.offsets**2).sum(axis=0) / (2 * self.sigma_mm**2))

    def view(self, frame: Frame, warp: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The greys under a warp, and which of them lie in the sector."""
        in_voxels = warp / STEPS_MM[self.level]
        return sample_in_sector(frame.contrast[self.level], frame.inside[self.level], in_voxels, self.offsets, FLAT)


@dataclass(frozen=True, eq=False)
class Fit:
    warp: np.ndarray
    match: float  # the correlation with the template, less in proportion where that has left the sector
    information: np.ndarray  # (3, 3): the inverse covariance of the shift, from the image alone


class Template:
    """What a window looks like in one view, or in the median of several."""

    def __init__(
        self, window: GaussianWindow, frames: Sequence[Frame], warps: Sequence[np.ndarray] | np.ndarray
    ) -> None:
        views = [window.view(frame, warp) for frame, warp in zip(frames, warps, strict=True)]
        greys, inside = np.array([grey for grey, _ in views]), np.array([inside for _, inside in views])
        seen = inside.sum(axis=0)
        middle = _median(greys, inside)
        weights = window.weights * (seen / len(views)) ** 2
        if len(views) > 2 and weights.any():
            # What changes from view to view, such as a leaflet, says little about the motion of the rest.
            variability = (np.minimum(np.abs(greys - middle), 60) * inside).sum(axis=0) / np.maximum(seen, 1)
            weights /= 1 + np.square(np.square(variability / (1.5 * np.average(variability, weights=weights) + 1)))
        self._window = window
        weights = weights.astype(np.float32)
        gradient, worth = _gradient(middle, weights, window.side, float(window.step_mm))
        rank = max(len(worth) - _MOST_POINTS, 0)
        kept = np.flatnonzero(worth > max(np.sort(worth)[rank], 0.03 * worth.max()))
        self._offsets, self._greys, self._weights = window.offsets.take(kept, axis=1), middle[kept], weights[kept]
        # How each kept point's grey changes with each of a warp's 12 numbers.
        homogeneous = np.vstack([self._offsets, np.ones(len(kept), np.float32)])
        self._jacobian = (gradient.take(kept, axis=1)[:, None] * homogeneous).reshape(12, -1)
        self._stiffness = np.array(([window.strain**-2] * 3 + [window.shift_mm**-2]) * 3)

    def align(self, frame: Frame, start: np.ndarray, prior: np.ndarray | None = None) -> Fit:
        """The warp (3, 4) that best lays the template on `frame`, found from `start` and held near `prior`."""
        level, warp = self._window.level, start.copy()
        template = self._offsets, self._greys, self._weights, self._jacobian
        prior = np.ascontiguousarray(start if prior is None else prior)
        image = frame.contrast[level], frame.inside[level], float(STEPS_MM[level])
        match, normal = _align(*image, *template, warp, prior, self._stiffness)
        return Fit(warp, match, normal[3::4, 3::4])


@kernel
def _median(greys: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Of each column's greys that are inside. The sort swaps whole rows' elements at once, without branches."""
    views, count = greys.shape
    ranked, seen = np.empty((views, count), np.float32), np.zeros(count, np.int32)
    for view in range(views):
        for p in range(count):
            ranked[view, p] = greys[view, p] if inside[view, p] else 999
            seen[p] += inside[view, p]
        for row in range(view, 0, -1):
            lower, upper = ranked[row - 1], ranked[row]
            for p in range(count):
                lower[p], upper[p] = min(lower[p], upper[p]), max(lower[p], upper[p])
    middle = np.empty(count, np.float32)
    for p in range(count):
        middle[p] = (ranked[(seen[p] - 1) // 2, p] + ranked[seen[p] // 2, p]) / 2 if seen[p] else FLAT
    return middle


@kernel
def _gradient(greys: np.ndarray, weights: np.ndarray, side: int, step_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """Central differences in a flattened cube, and each point's worth: 0 where a neighbour is missing."""
    gradient, worth = np.zeros((3, len(greys)), np.float32), np.zeros(len(greys), np.float32)
    for k in range(1, side - 1):
        for j in range(1, side - 1):
            for p in range((k * side + j) * side + 1, (k * side + j + 1) * side - 1):
                squared, whole = 0.0, True
                for axis, stride in enumerate((side * side, side, 1)):
                    gradient[axis, p] = (greys[p + stride] - greys[p - stride]) / (2 * step_mm)
                    squared += gradient[axis, p] ** 2
                    whole &= weights[p + stride] > 0 and weights[p - stride] > 0
                worth[p] = whole * weights[p] * (np.sqrt(squared) + 3)
    return gradient, worth


@kernel
def _align(
    volume: np.ndarray,
    inside: np.ndarray,
    voxel_mm: float,
    offsets: np.ndarray,
    greys: np.ndarray,
    weights: np.ndarray,
    jacobian: np.ndarray,
    warp: np.ndarray,
    prior: np.ndarray,
    stiffness: np.ndarray,
) -> tuple[float, np.ndarray]:
    """Gauss-Newton on `warp`, in place, with Cauchy weights and a free gain and offset."""
    count = len(greys)
    present, trust = np.empty(count, np.float32), np.ones(count, np.float32)
    residual, weighted = np.empty(count, np.float32), np.empty(count, np.float32)
    normal, system, step = np.zeros((12, 12)), np.empty((12, 12)), np.empty(12)
    match = 0.0
    for iteration in range(14):
        covered = whole = 1e-6
        seen, within = sample_in_sector(volume, inside, warp / voxel_mm, offsets, FLAT)
        for p in range(count):
            present[p] = weights[p] if within[p] else 0
            covered, whole = covered + present[p], whole + weights[p]
        if covered < 0.15 * whole or covered < 1:
            normal[:] = 0
            return 0.0, normal
        match = moments(greys, seen, present)[3] * min(1.0, 1.6 * covered / whole)
        for p in range(count):
            weighted[p] = present[p] * trust[p]
        old, new, gain, _ = moments(greys, seen, weighted)
        typical = total = 1e-6
        for p in range(count):
            residual[p] = greys[p] - old - (seen[p] - new) / gain
            typical, total = typical + weighted[p] * abs(residual[p]), total + weighted[p]
        noise = 1.5 * typical / total + 1.5
        for p in range(count):
            trust[p] = 1 / (1 + (residual[p] / np.float32(2 * noise)) ** 2)
            present[p] *= trust[p] / np.float32(_SAMPLES_PER_SPECKLE * noise**2)
        for a in range(12):
            pull = np.float32(0)
            for p in range(count):
                weighted[p] = present[p] * jacobian[a, p]
                pull += weighted[p] * residual[p]
            step[a] = pull + stiffness[a] * (prior[a // 4, a % 4] - warp[a // 4, a % 4])
            for b in range(a + 1):
                product = np.float32(0)
                for p in range(count):
                    product += weighted[p] * jacobian[b, p]
                normal[a, b] = normal[b, a] = system[a, b] = system[b, a] = product
            system[a, a] += stiffness[a]
        solve(system, step)
        for a in range(12):
            # Noise in the template's gradient makes Gauss-Newton steps too short.
            warp[a // 4, a % 4] += 1.3 * step[a]
        if iteration and step[3] ** 2 + step[7] ** 2 + step[11] ** 2 < (0.015 * voxel_mm) ** 2:
            break
    return match, normal


@inlined
def moments(old: np.ndarray, new: np.ndarray, weights: np.ndarray) -> tuple[float, float, float, float]:
    """Both means, the ratio of the spreads, and the correlation."""
    total = a = b = aa = bb = ab = 0.0
    for p in range(len(old)):
        w, x, y = np.float64(weights[p]), old[p], new[p]
        total, a, b, aa, bb, ab = total + w, a + w * x, b + w * y, aa + w * x * x, bb + w * y * y, ab + w * x * y
    a, b = a / total, b / total
    aa, bb = aa / total - a * a + 1, bb / total - b * b + 1
    return a, b, np.sqrt(bb / aa), (ab / total - a * b) / np.sqrt(aa * bb)


@kernel
def solve(matrix: np.ndarray, vector: np.ndarray) -> None:
    """Solves a small positive definite system in place. numba's `np.linalg.solve` takes seconds to compile."""
    for pivot in range(len(vector)):
        for row in range(len(vector)):
            if row != pivot:
                factor = matrix[row, pivot] / matrix[pivot, pivot]
                vector[row] -= factor * vector[pivot]
                for column in range(pivot, len(vector)):
                    matrix[row, column] -= factor * matrix[pivot, column]
    for row in range(len(vector)):
        vector[row] /= matrix[row, row]
