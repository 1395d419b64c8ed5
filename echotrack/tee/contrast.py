"""Local contrast: grey less its neighbourhood's mean, over that neighbourhood's spread.

Motion is measured on this, so a shadow or a change of gain weakens the evidence without looking like an edge.
"""

import numpy as np
from numba import njit

from echotrack.tee.sampling import shrink

FLAT = 128.0
_GAIN, _LEAST_SPREAD = 50, 8


def contrast_pyramid(fine: np.ndarray, coarse: np.ndarray, inside: np.ndarray) -> tuple[np.ndarray, ...]:
    """The 1, 2 and 4 mm levels. Neighbourhoods are 10 mm cubes, measured on `coarse` where it is `inside`."""
    _, rows, columns = coarse.shape
    mean, scale, middle = (
        part.reshape(coarse.shape) for part in _fields(coarse.ravel(), inside.ravel(), rows * columns, columns)
    )
    return _apply_to_fine(fine, mean, scale), middle, shrink(middle, np.full(3, 2.0))


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _fields(greys: np.ndarray, inside: np.ndarray, plane: int, row: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    count = len(greys)
    share, mean, scale = np.empty(count, np.float32), np.empty(count, np.float32), np.empty(count, np.float32)
    spare, contrast = np.empty(count, np.float32), np.empty(count, np.uint8)
    for p in range(count):
        share[p], mean[p] = inside[p] > 0, greys[p] if inside[p] else 0
    _box_sum(share, spare, plane, row)
    _box_sum(mean, spare, plane, row)
    for p in range(count):
        share[p] += np.float32(1e-3)
        mean[p] /= share[p]
        scale[p] = abs(np.float32(greys[p]) - mean[p]) if inside[p] else np.float32(0)
    _box_sum(scale, spare, plane, row)
    for p in range(count):
        scale[p] = np.float32(_GAIN) / (scale[p] / share[p] + np.float32(_LEAST_SPREAD))
        contrast[p] = _grey(greys[p], mean[p], scale[p] if inside[p] else np.float32(0))
    return mean, scale, contrast


@njit(cache=True, nogil=True, fastmath=True)
def _box_sum(values: np.ndarray, spare: np.ndarray, plane: int, row: int) -> None:
    """Over 5 x 5 x 5 in a flattened volume, in place. Rows may run on, as the volume's rim is outside the sector."""
    for stride in (plane, row, 1):
        for p in range(len(values)):
            spare[p] = values[p]
        for shift in (stride, 2 * stride):
            later, earlier, from_later, from_earlier = values[shift:], values[:-shift], spare[shift:], spare[:-shift]
            for p in range(len(later)):
                later[p] += from_earlier[p]
            for p in range(len(later)):
                earlier[p] += from_later[p]


@njit(cache=True, nogil=True, fastmath=True)
def _apply_to_fine(fine: np.ndarray, mean: np.ndarray, scale: np.ndarray) -> np.ndarray:
    depth, rows, columns = mean.shape
    contrast = np.empty(fine.shape, np.uint8)
    wide = np.empty((2, 2, rows, 2 * columns), np.float32)  # both fields, on two planes, stretched along the rows
    for k in range(len(fine)):
        near, far = k // 2, min((k + 1) // 2, depth - 1)
        for j in range(rows if k == 0 or far > near else 0):
            for i in range(columns):
                following = min(i + 1, columns - 1)
                wide[0, far & 1, j, 2 * i], wide[1, far & 1, j, 2 * i] = mean[far, j, i], scale[far, j, i]
                wide[0, far & 1, j, 2 * i + 1] = (mean[far, j, i] + mean[far, j, following]) / 2
                wide[1, far & 1, j, 2 * i + 1] = (scale[far, j, i] + scale[far, j, following]) / 2
        a, b = near & 1, far & 1
        for j in range(fine.shape[1]):
            c, d = j // 2, min((j + 1) // 2, rows - 1)
            for i in range(fine.shape[2]):
                local = wide[0, a, c, i] + wide[0, a, d, i] + wide[0, b, c, i] + wide[0, b, d, i]
                gain = wide[1, a, c, i] + wide[1, a, d, i] + wide[1, b, c, i] + wide[1, b, d, i]
                contrast[k, j, i] = _grey(fine[k, j, i], local * np.float32(0.25), gain * np.float32(0.25))
    return contrast


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _grey(grey: int, mean: np.float32, scale: np.float32) -> np.int32:
    return np.int32(min(max(np.float32(FLAT) + (np.float32(grey) - mean) * scale, np.float32(0)), np.float32(255)))
