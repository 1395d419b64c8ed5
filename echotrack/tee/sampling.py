"""Reads volumes between their voxels. Points are in the order of the array's axes."""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def interpolate(volume: np.ndarray, z: float, y: float, x: float, beyond: float) -> float:
    """Trilinear interpolation; `beyond` outside the array."""
    depth, rows, columns = volume.shape
    if not (0 <= z < depth - 1 and 0 <= y < rows - 1 and 0 <= x < columns - 1):
        return beyond
    # Unsigned indices spare numba's test for negative ones.
    k, j, i, one = np.uint32(z), np.uint32(y), np.uint32(x), np.uint32(1)
    z, y, x = z - k, y - j, x - i
    near = (volume[k, j, i] * (1 - x) + volume[k, j, i + one] * x) * (1 - y)
    near += (volume[k, j + one, i] * (1 - x) + volume[k, j + one, i + one] * x) * y
    far = (volume[k + one, j, i] * (1 - x) + volume[k + one, j, i + one] * x) * (1 - y)
    far += (volume[k + one, j + one, i] * (1 - x) + volume[k + one, j + one, i + one] * x) * y
    return near + (far - near) * z
