"""Local contrast: grey less its neighbourhood's mean, over that neighbourhood's spread.

Motion is measured on this, so a shadow or a change of gain weakens the evidence without looking like an edge.
"""

import numpy as np

from echotrack.tee.image.kernels import inlined, kernel
from echotrack.tee.image.sampling import shrink

FLAT = 128.0
_GAIN, _LEAST_SPREAD = 50, 8


def contrast_pyramid(fine: np.ndarray, coarse: np.ndarray, inside: np.ndarray) -> tuple[np.ndarray, ...]:
    """The 1, 2 and 4 mm levels. Neighbourhoods are 10 mm cubes, measured on `coarse` where it is `inside`."""
    _, rows, columns = coarse.shape
    mean, scale, middle = (
        part.reshape(coarse.shape) for part in _fields(coarse.ravel(), inside.ravel(), rows * columns, columns)
    )
    return _apply_to_fine(fine, mean, scale), middle, shrink(middle, np.full(3, 2.0))


@kernel
def _fields(greys: np.ndarray, inside: np.ndarray, plane: int, row: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    count = len(greys)
    share, mean, scale = np.empty(count, np.float32), np.empty(count, np.float32), np.empty(count, np.float32)
    spare, contrast = np.zeros((2, count + 4 * plane), np.float32), np.empty(count, np.uint8)
    values = spare[0, 2 * plane : -2 * plane]
    for p in range(count):
        values[p] = inside[p] > 0
    _box_sum(spare, plane, row, share)
    for p in range(count):
        values[p] = np.float32(greys[p]) * np.float32(inside[p] > 0)
    _box_sum(spare, plane, row, mean)
    for p in range(count):
        share[p] += np.float32(1e-3)
        mean[p] /= share[p]
        values[p] = abs(np.float32(greys[p]) - mean[p]) * np.float32(inside[p] > 0)
    _box_sum(spare, plane, row, scale)
    for p in range(count):
        scale[p] = np.float32(_GAIN) / (scale[p] / share[p] + np.float32(_LEAST_SPREAD))
        contrast[p] = _grey(greys[p], mean[p], scale[p] * np.float32(inside[p] > 0))
    return mean, scale, contrast


@inlined
def _box_sum(spare: np.ndarray, plane: int, row: int, sums: np.ndarray) -> None:
    """Over 5 x 5 x 5 in the flattened volume that `spare[0]` holds between two planes of zeros on either side.

    Rows may run on, as the volume's rim is outside the sector.
    """
    for axis, stride in enumerate((plane, row, 1)):
        source = spare[axis % 2, 2 * (plane - stride) :]
        target = sums if axis == 2 else spare[1 - axis, 2 * plane : -2 * plane]
        step = np.uint64(stride)
        for p in range(len(sums)):
            total = np.float32(0)
            for tap in range(5):
                total += source[np.uint64(p) + np.uint64(tap) * step]
            target[p] = total


@kernel
def _apply_to_fine(fine: np.ndarray, mean: np.ndarray, scale: np.ndarray) -> np.ndarray:
    depth, rows, columns = mean.shape
    contrast = np.empty(fine.shape, np.uint8)
    wide = np.empty((2, 2, rows, 2 * columns), np.float32)  # both fields, on two planes, stretched along the rows
    for k in range(len(fine)):
        near, far = k // 2, min((k + 1) // 2, depth - 1)
        for j in range(rows if k == 0 or far > near else 0):
            _stretch(mean[far, j], wide[0, far & 1, j])
            _stretch(scale[far, j], wide[1, far & 1, j])
        a, b = near & 1, far & 1
        for j in range(fine.shape[1]):
            c, d = j // 2, min((j + 1) // 2, rows - 1)
            for i in range(fine.shape[2]):
                local = wide[0, a, c, i] + wide[0, a, d, i] + wide[0, b, c, i] + wide[0, b, d, i]
                gain = wide[1, a, c, i] + wide[1, a, d, i] + wide[1, b, c, i] + wide[1, b, d, i]
                contrast[k, j, i] = _grey(fine[k, j, i], local * np.float32(0.25), gain * np.float32(0.25))
    return contrast


@inlined
def _stretch(line: np.ndarray, wide: np.ndarray) -> None:
    for i in range(len(line) - 1):
        wide[2 * i], wide[2 * i + 1] = line[i], (line[i] + line[i + 1]) * np.float32(0.5)
    wide[-2] = wide[-1] = line[-1]


@inlined
def _grey(grey: int, mean: np.float32, scale: np.float32) -> np.int32:
    return np.int32(min(max(np.float32(FLAT) + (np.float32(grey) - mean) * scale, np.float32(0)), np.float32(255)))
