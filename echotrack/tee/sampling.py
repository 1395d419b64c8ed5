"""Reads volumes between their voxels. Points are in the order of the array's axes."""

from functools import lru_cache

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


@njit(cache=True, nogil=True, fastmath=True)
def sample(volume: np.ndarray, poses: np.ndarray, offsets: np.ndarray, beyond: float) -> np.ndarray:
    """The volume at every offset (P, 3) under every affine pose (N, 3, 4), as (N, P)."""
    values = np.empty((len(poses), len(offsets)), np.float32)
    for n in range(len(poses)):
        pose = poses[n]
        for p in range(len(offsets)):
            z, y, x = place(pose, offsets[p, 0], offsets[p, 1], offsets[p, 2])
            values[n, p] = interpolate(volume, z, y, x, beyond)
    return values


@njit(cache=True, nogil=True, fastmath=True)
def resample(volume: np.ndarray, pose: np.ndarray, depth: int, rows: int, columns: int, beyond: float) -> np.ndarray:
    """A box whose voxel (k, j, i) is the volume at `pose` of (k, j, i)."""
    box = np.empty((depth, rows, columns), np.uint8)
    for k in range(depth):
        for j in range(rows):
            for i in range(columns):
                z, y, x = place(pose, k, j, i)
                box[k, j, i] = int(interpolate(volume, z, y, x, beyond) + 0.5)
    return box


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def place(pose: np.ndarray, a: float, b: float, c: float) -> tuple[float, float, float]:
    return (
        pose[0, 0] * a + pose[0, 1] * b + pose[0, 2] * c + pose[0, 3],
        pose[1, 0] * a + pose[1, 1] * b + pose[1, 2] * c + pose[1, 3],
        pose[2, 0] * a + pose[2, 1] * b + pose[2, 2] * c + pose[2, 3],
    )


def lattice(*axes: np.ndarray) -> np.ndarray:
    """Every combination of the three axes' values, as (P, 3) in array order."""
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 3).astype(float)


def transform(poses: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Points (..., P, 3) under affine poses (..., 3, 4)."""
    return points @ poses[..., :3].swapaxes(-1, -2) + poses[..., None, :, 3]


def untransform(poses: np.ndarray, points: np.ndarray) -> np.ndarray:
    return (points - poses[..., None, :, 3]) @ np.linalg.inv(poses[..., :3]).swapaxes(-1, -2)


def affine(linear: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Poses (..., 3, 4) from linear parts and shifts, broadcast together."""
    poses = np.empty((*np.broadcast_shapes(linear.shape[:-2], shift.shape[:-1]), 3, 4))
    poses[..., :3], poses[..., 3] = linear, shift
    return poses


def shrink(volume: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Every `steps`-th voxel along each axis, fractions allowed, smoothed against aliasing. Voxel 0 stays in place."""
    taps = [_tent(length, float(step)) for length, step in zip(volume.shape, steps, strict=True)]
    return _filter(np.require(volume, np.uint8, ["C", "W"]), *taps[0], *taps[1], *taps[2])


@lru_cache(maxsize=64)
def _tent(length: int, step: float) -> tuple[np.ndarray, np.ndarray]:
    """For each output sample, its first input sample and the weights from there on."""
    width = max(step, 1.0)
    count = min(int(np.ceil(2 * width - 1e-6)), length)
    centres = np.arange(int((length - 1) / step) + 1) * step
    first = np.clip(np.floor(centres - width) + 1, 0, length - count)
    weights = np.maximum(width - np.abs(first[:, None] + np.arange(count) - centres[:, None]), 0)
    return first.astype(np.uint32), (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


@njit(cache=True, nogil=True, fastmath=True)
def _filter(
    volume: np.ndarray,
    first_k: np.ndarray,
    weights_k: np.ndarray,
    first_j: np.ndarray,
    weights_j: np.ndarray,
    first_i: np.ndarray,
    weights_i: np.ndarray,
) -> np.ndarray:
    """One pass over the volume. Each plane is turned before its last axis is filtered, so all sums run along rows."""
    _, rows, columns = volume.shape
    out = np.empty((len(first_k), len(first_j), len(first_i)), np.uint8)
    plane, line = np.empty((rows, columns), np.float32), np.empty(columns, np.float32)
    turned, across = np.empty((columns, len(first_j)), np.float32), np.empty(len(first_j), np.float32)
    planes, flat = volume.reshape(len(volume), -1), plane.reshape(-1)
    for k in range(len(first_k)):
        _blend_rows(planes, first_k[k], weights_k[k], flat)
        for j in range(len(first_j)):
            _blend_rows(plane, first_j[j], weights_j[j], line)
            for i in range(columns):
                turned[i, j] = line[i]
        for i in range(len(first_i)):
            _blend_rows(turned, first_i[i], weights_i[i], across)
            for j in range(len(first_j)):
                out[k, j, i] = np.int32(across[j] + np.float32(0.5))
    return out


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _blend_rows(rows: np.ndarray, first: int, weights: np.ndarray, out: np.ndarray) -> None:
    for n in range(len(out)):
        out[n] = 0
    for tap in range(len(weights)):
        row, weight = np.uint32(first + tap), weights[tap]
        for n in range(len(out)):
            out[n] += weight * np.float32(rows[row, n])
