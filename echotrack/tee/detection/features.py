"""What the boosting trees ask of a volume: 3D Haar features, and steerable ones that turn with a pose."""

import numpy as np

from echotrack.tee.detection.boosting import BINS, FeatureReader
from echotrack.tee.image.kernels import kernel
from echotrack.tee.image.scans import STEPS_MM, Frame

_GREYS_PER_BIN = 256 // BINS


def haar_pool(rng: np.random.Generator, count: int, reach_mm: int, step_mm: int) -> np.ndarray:
    """Pairs of boxes within `reach_mm` of a point, as (count, box, low or high corner, axis) in millimetres.

    A feature is the first box's mean less the second's. The second lies beside the first (an edge), around it
    (a line, sheet or spot), or anywhere (context).
    """
    reach = reach_mm // step_mm
    sides = np.rint(np.exp(rng.uniform(np.log(1.5), np.log(reach), (count, 3))))
    centres = rng.normal(0, reach / 2.6, (count, 2, 3))
    kind = rng.integers(4, size=(count, 1))
    along = np.eye(3)[rng.integers(3, size=count)]
    centres[:, 1] = np.select([kind == 0, kind == 1], [centres[:, 0] + along * sides, centres[:, 0]], centres[:, 1])
    around = np.maximum(along, rng.integers(2, size=(count, 3))) * (kind == 1)
    both_sides = np.stack([sides, sides * (1 + 2 * around)], axis=1)
    low = np.clip(np.rint(centres - (both_sides - 1) / 2), -reach, reach)
    high = np.clip(np.rint(centres - (both_sides - 1) / 2) + both_sides, low + 1, reach + 1)
    return (np.stack([low, high], axis=2) * step_mm).astype(np.int16)


def is_haar_pool(pool: np.ndarray, reach_mm: int, step_mm: int) -> bool:
    """Whether `haar_pool` could have made it."""
    if pool.dtype != np.int16 or pool.shape[1:] != (2, 2, 3):
        return False
    low, high = pool[:, :, 0] // step_mm, pool[:, :, 1] // step_mm
    return bool(np.all((-(reach_mm // step_mm) <= low) & (low < high) & (high <= reach_mm // step_mm + 1)))


class Haar:
    """Haar features of one volume, at voxels that lie at least the pool's reach from its faces."""

    def __init__(self, volume: np.ndarray, pool: np.ndarray, step_mm: int) -> None:
        self._integral = integral_volume(volume)
        self._boxes = pool // step_mm
        self._strides = np.array(self._integral.strides) // self._integral.itemsize

    def at(self, voxels: np.ndarray) -> FeatureReader:
        """Reads the features of `voxels` (N, 3), in array order."""
        origins = (voxels @ self._strides).astype(np.uint32)
        sums = self._integral.ravel()
        return lambda features, samples: _haar(sums, self._strides, self._boxes[features], origins[samples])


@kernel
def integral_volume(volume: np.ndarray) -> np.ndarray:
    """Element (k, j, i) is the sum of `volume[:k, :j, :i]`. It may wrap; differences of it stay exact."""
    depth, rows, columns = volume.shape
    sums = np.zeros((depth + 1, rows + 1, columns + 1), np.int32)
    plane = np.empty(columns, np.int32)
    for k in range(depth):
        plane[:] = 0
        for j in range(rows):
            running = 0
            for i in range(columns):
                running += volume[k, j, i]
                plane[i] += running
            for i in range(columns):
                sums[k + 1, j + 1, i + 1] = sums[k, j + 1, i + 1] + plane[i]
    return sums


@kernel
def _haar(sums: np.ndarray, strides: np.ndarray, boxes: np.ndarray, origins: np.ndarray) -> np.ndarray:
    values = np.empty((len(boxes), len(origins)), np.uint8)
    difference = np.empty(len(origins), np.float32)
    for feature in range(len(boxes)):
        difference[:] = BINS / 2
        for box in range(2):
            k0, j0, i0 = boxes[feature, box, 0, 0], boxes[feature, box, 0, 1], boxes[feature, box, 0, 2]
            k1, j1, i1 = boxes[feature, box, 1, 0], boxes[feature, box, 1, 1], boxes[feature, box, 1, 2]
            scale = np.float32((1 - 2 * box) / (_GREYS_PER_BIN * (k1 - k0) * (j1 - j0) * (i1 - i0)))
            start, width = k0 * strides[0] + j0 * strides[1] + i0, np.uint64(i1 - i0)
            deep, tall = np.uint64((k1 - k0) * strides[0]), np.uint64((j1 - j0) * strides[1])
            for n in range(len(origins)):
                near = np.uint64(origins[n] + start)
                far = near + deep
                total = sums[far + tall + width] - sums[far + tall] - sums[far + width] + sums[far]
                total -= sums[near + tall + width] - sums[near + tall] - sums[near + width] + sums[near]
                difference[n] += scale * np.float32(np.int32(total))
        for n in range(len(origins)):
            values[feature, n] = min(max(int(difference[n]), 0), BINS - 1)
    return values


def steerable_pool(rng: np.random.Generator, count: int, shape: np.ndarray) -> np.ndarray:
    """Pairs of points (count, 2, 3) around the landmarks `shape`. A feature is the difference of their greys."""
    first = shape[rng.integers(len(shape), size=count)] * rng.random((count, 1)) + rng.normal(0, 11, (count, 3))
    second = first + rng.normal(0, 1, (count, 3)) * rng.choice([3, 6, 12], (count, 1))
    return np.stack([first, second], axis=1).astype(np.float32)


def steerable(frame: Frame, pool: np.ndarray, poses: np.ndarray) -> FeatureReader:
    """Read from the nearest voxel of the 2 mm level: the search needs speed more than precision."""
    in_voxels = np.ascontiguousarray(poses.reshape(-1, 12).T / STEPS_MM[1], np.float32)
    return lambda features, samples: _steerable(frame.levels[1], pool[features], in_voxels.take(samples, axis=1))


@kernel
def _steerable(volume: np.ndarray, pairs: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """`poses` is (12, N), so that the arithmetic runs along rows. Beyond the volume lies its neutral rim."""
    count, greys = poses.shape[1], volume.reshape(-1)
    values, voxels = np.empty((len(pairs), count), np.uint8), np.empty((2, count), np.int32)
    for feature in range(len(pairs)):
        voxels[:] = 0
        for point in range(2):
            a, b, c = pairs[feature, point, 0], pairs[feature, point, 1], pairs[feature, point, 2]
            for axis in range(3):
                row, length = 4 * axis, np.int32(volume.shape[axis])
                last = np.float32(length - 1)
                for n in range(count):
                    at = poses[row, n] * a + poses[row + 1, n] * b + poses[row + 2, n] * c + poses[row + 3, n]
                    nearest = np.int32(min(max(at + np.float32(0.5), np.float32(0)), last))
                    voxels[point, n] = voxels[point, n] * length + nearest
        for n in range(count):
            difference = int(np.int32(greys[np.uint32(voxels[0, n])]) - np.int32(greys[np.uint32(voxels[1, n])]))
            values[feature, n] = min(max(difference // _GREYS_PER_BIN + BINS // 2, 0), BINS - 1)
    return values
