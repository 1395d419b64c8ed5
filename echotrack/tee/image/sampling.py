"""Reads volumes between their voxels. Points are in the order of the array's axes."""

from functools import lru_cache

import cv2
import numpy as np

from echotrack.tee.image.kernels import inlined, kernel, nan_aware_kernel

_TAPS_AT_ONCE = 4


@nan_aware_kernel  # a NaN must still count as outside
def interpolate(volume: np.ndarray, points: np.ndarray, beyond: float) -> np.ndarray:
    """Trilinear interpolation at `by_axis` points; `beyond` outside. Each loop does one thing, to vectorise."""
    count, (_, rows, columns), zero = points.shape[1], volume.shape, np.float32(0)
    starts, within = np.zeros(count, np.uint32), np.ones(count, np.bool_)
    shares, lines = np.empty((3, count), np.float32), np.empty((4, count), np.float32)
    for axis in range(3):
        length, last = np.uint32(volume.shape[axis]), np.float32(volume.shape[axis] - 1)
        for p in range(count):
            at = points[axis, p]
            fits = (at >= zero) & (at < last)
            whole = np.int32(at if fits else zero)
            shares[axis, p], starts[p] = at - np.float32(whole), starts[p] * length + np.uint32(whole)
            within[p] &= fits
    greys = volume.reshape(-1)
    for line, step in enumerate((0, columns, rows * columns, (rows + 1) * columns)):
        firsts, seconds = greys[step:], greys[step + 1 :]
        for p in range(count):
            lines[line, p] = _between(np.float32(firsts[starts[p]]), np.float32(seconds[starts[p]]), shares[2, p])
    values = np.empty(count, np.float32)
    for p in range(count):
        near, far = _between(lines[0, p], lines[1, p], shares[1, p]), _between(lines[2, p], lines[3, p], shares[1, p])
        values[p] = _between(near, far, shares[0, p]) if within[p] else np.float32(beyond)
    return values


@inlined
def _between(first: np.float32, second: np.float32, share: np.float32) -> np.float32:
    return first + (second - first) * share


@kernel
def place(pose: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """`transform` for the kernels, whose points are `by_axis`."""
    points = np.empty(offsets.shape, np.float32)
    for axis in range(3):
        a, b, c = np.float32(pose[axis, 0]), np.float32(pose[axis, 1]), np.float32(pose[axis, 2])
        shift = np.float32(pose[axis, 3])
        for p in range(offsets.shape[1]):
            points[axis, p] = a * offsets[0, p] + b * offsets[1, p] + c * offsets[2, p] + shift
    return points


@kernel
def sample(volume: np.ndarray, poses: np.ndarray, offsets: np.ndarray, beyond: float) -> np.ndarray:
    """The volume at all P `by_axis` offsets under every affine pose (N, 3, 4), as (N, P)."""
    values = np.empty((len(poses), offsets.shape[1]), np.float32)
    for n in range(len(poses)):
        own = interpolate(volume, place(poses[n], offsets), beyond)
        for p in range(len(own)):
            values[n, p] = own[p]
    return values


@kernel
def sample_in_sector(
    volume: np.ndarray, inside: np.ndarray, pose: np.ndarray, offsets: np.ndarray, beyond: float
) -> tuple[np.ndarray, np.ndarray]:
    """The greys (P,) at `by_axis` offsets under one pose, and which of them lie where `inside` is set."""
    points = place(pose, offsets)
    greys, within = interpolate(volume, points, -1.0), np.empty(points.shape[1], np.bool_)
    nearest, sector = np.zeros(len(greys), np.uint32), inside.reshape(-1)
    for axis in range(3):
        length = np.uint32(volume.shape[axis])
        for p in range(len(greys)):
            at = points[axis, p] + np.float32(0.5) if greys[p] >= 0 else np.float32(0)
            nearest[p] = nearest[p] * length + np.uint32(np.int32(at))
    for p in range(len(greys)):
        within[p] = (greys[p] >= 0) & (sector[nearest[p]] > 0)
    for p in range(len(greys)):
        greys[p] = greys[p] if within[p] else np.float32(beyond)
    return greys, within


def resample(volume: np.ndarray, pose: np.ndarray, depth: int, rows: int, columns: int, beyond: float) -> np.ndarray:
    """A box whose voxel (k, j, i) is the volume at `pose` of (k, j, i)."""
    planes = affine(pose[:, :3], pose[:, 3] + np.arange(depth)[:, None] * pose[:, 0])
    greys = sample(volume, planes, np.indices((1, rows, columns), np.float32).reshape(3, -1), beyond)
    return cv2.convertScaleAbs(greys).reshape(depth, rows, columns)


def by_axis(points: np.ndarray) -> np.ndarray:
    """Points (P, 3) as the kernels take them: (3, P) float32."""
    return np.ascontiguousarray(points.T, np.float32)


def lattice(*axes: np.ndarray) -> np.ndarray:
    """Every combination of the three axes' values, as (P, 3) in array order."""
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 3).astype(float)


def transform(poses: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Points (..., P, 3) under affine poses (..., 3, 4)."""
    return points @ poses[..., :3].swapaxes(-1, -2) + poses[..., None, :, 3]


def untransform(poses: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The inverse of `transform`."""
    return (points - poses[..., None, :, 3]) @ np.linalg.inv(poses[..., :3]).swapaxes(-1, -2)


def affine(linear: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Poses (..., 3, 4) from linear parts and shifts, broadcast together."""
    poses = np.empty((*np.broadcast_shapes(linear.shape[:-2], shift.shape[:-1]), 3, 4))
    poses[..., :3], poses[..., 3] = linear, shift
    return poses


def shrink(volume: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Every `steps`-th voxel along each axis, fractions allowed, smoothed against aliasing. Voxel 0 stays in place."""
    along_k, along_j, along_i = (_tent(length, float(step)) for length, step in zip(volume.shape, steps, strict=True))
    depth, rows, columns = volume.shape
    volume = _blend_rows(np.require(volume, np.uint8, ["C", "W"]).reshape(1, depth, -1), *along_k)
    volume = _blend_rows(volume.reshape(-1, rows, columns), *along_j)
    # The last axis is turned to the front and back, so that its sums too run along rows.
    turned = _blend_rows(cv2.transpose(volume.reshape(-1, columns))[None], *along_i)
    return cv2.transpose(turned[0]).reshape(*volume.shape[:2], -1)


@lru_cache(maxsize=64)
def _tent(length: int, step: float) -> tuple[np.ndarray, np.ndarray]:
    """For each output sample, its first input sample and the weights from there on, which add up to 256."""
    width = max(step, 1.0)
    count = min(int(np.ceil(2 * width - 1e-6)), length)
    centres = np.arange(int((length - 1) / step) + 1) * step
    first = np.clip(np.floor(centres - width) + 1, 0, length - count)
    totals = np.maximum(width - np.abs(first[:, None] + np.arange(count) - centres[:, None]), 0).cumsum(axis=1)
    weights = np.diff(np.rint(256 * totals / totals[:, -1:]), prepend=0).astype(np.uint16)
    return first.astype(np.uint32), np.pad(weights, ((0, 0), (0, -count % _TAPS_AT_ONCE)))


@kernel
def _blend_rows(planes: np.ndarray, first: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """In 16-bit integers, of which a vector holds twice as many as of floats, and four rows in each pass."""
    out = np.empty((len(planes), len(first), planes.shape[2]), np.uint8)
    sums, last = np.empty(planes.shape[2], np.uint16), planes.shape[1] - 1
    for plane in range(len(planes)):
        for row in range(len(first)):
            for tap in range(0, weights.shape[1], _TAPS_AT_ONCE):
                source, is_first, is_last = first[row] + tap, tap == 0, tap + _TAPS_AT_ONCE == weights.shape[1]
                own = (weights[row, tap], weights[row, tap + 1], weights[row, tap + 2], weights[row, tap + 3])
                for n in range(len(sums)):
                    total = np.uint16(128) if is_first else sums[n]
                    for more in range(_TAPS_AT_ONCE):
                        total = np.uint16(total + own[more] * planes[plane, np.uint32(min(source + more, last)), n])
                    if is_last:
                        out[plane, row, n] = total >> 8
                    else:
                        sums[n] = total
    return out
