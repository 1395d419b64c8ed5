"""Describes the image around a pose, in the pose's own frame.

A pose is a row of x, y (working pixels), orientation (radians anticlockwise) and radius (working pixels).
"""

import cv2
import numpy as np
from numba import njit

from echotrack.fetal.model.dynamics import wrapped
from echotrack.fetal.model.features import field_channels, gradient, pooled

MAP_POOLING = 2
LEVEL_FLOOR, EDGE_FLOOR = 6, 5  # grey levels added to a descriptor's contrast, so that noise in a flat one stays small


def _layout() -> np.ndarray:
    """Rows of along and across, in radii: a fine grid over the heart, and rings over the chest around it."""
    along, across = np.mgrid[-6:8, -6:7].reshape(2, -1) * 0.16
    grid = (along + 1j * across)[np.hypot((along - 0.1) / 1.1, across) < 1]
    rings = [radius * np.exp(2j * np.pi * np.arange(24) / 24) for radius in (1.25, 1.6, 2.05)]
    points = np.concatenate([grid, *rings])
    return np.array([points.real, points.imag], dtype=np.float32)


POINTS = _layout()
DESCRIPTOR_SIZE = 4 * POINTS.shape[1]


def edge_maps(frame: np.ndarray) -> np.ndarray:
    """(rows, cols, 4) uint8 at half size: intensity, edge strength, and the edges' axis as a doubled angle."""
    image = frame.astype(np.float32)
    strength, _, _, axis_real, axis_imaginary = field_channels(*gradient(image), 2)
    level, edges, real, imaginary = (pooled(full, MAP_POOLING) for full in (image, strength, axis_real, axis_imaginary))
    halved = cv2.merge([level, edges * 0.6, real * 0.4 + 128, imaginary * 0.4 + 128])
    return cv2.convertScaleAbs(cv2.GaussianBlur(halved, (3, 3), 0.7))


def stepped(poses: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Poses (n, 4) after steps (n, 4) in their own frames: along and across in radii, radians, and log of growth."""
    shift = (steps[:, 0] + 1j * steps[:, 1]) * poses[:, 3] * np.exp(1j * poses[:, 2])
    x, y, orientation, radius = poses.T
    return np.column_stack([x + shift.real, y - shift.imag, orientation + steps[:, 2], radius * np.exp(steps[:, 3])])


def steps_between(poses: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The inverse of `stepped`. The arguments broadcast."""
    change = targets - poses
    shift = (change[..., 0] - 1j * change[..., 1]) * np.exp(-1j * poses[..., 2]) / poses[..., 3]
    return np.stack([shift.real, shift.imag, wrapped(change[..., 2]), np.log(targets[..., 3] / poses[..., 3])], axis=-1)


def describe(maps: np.ndarray, which: np.ndarray, poses: np.ndarray, sides: np.ndarray | None = None) -> np.ndarray:
    """(poses, DESCRIPTOR_SIZE), each on its `maps[which]` and free of gain and offset. A side of -1 mirrors it.

    `maps` is a stack of `edge_maps`, (images, rows, cols, 4).
    """
    sides = np.ones(len(poses)) if sides is None else sides
    packed = maps.view("<u4").reshape(maps.shape[:3])
    return _describe(packed, which.astype(np.int64), poses.astype(np.float32), sides.astype(np.float32), POINTS)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _describe(
    maps: np.ndarray, which: np.ndarray, poses: np.ndarray, sides: np.ndarray, points: np.ndarray
) -> np.ndarray:
    """`maps` holds a pixel's four channels in one word. Each loop over the points does one thing, so it vectorises."""
    count, (_, rows, cols) = points.shape[1], maps.shape
    descriptors = np.empty((len(poses), 4, count), np.float32)
    starts = np.empty(count, np.uint32)
    corners, shares = np.empty((4, count), np.int32), np.empty((4, count), np.float32)
    zero, one, middle = np.float32(0), np.float32(1), np.float32(128)
    for index in range(len(poses)):
        image, out, side = maps[which[index]], descriptors[index], sides[index]
        x, y, angle, radius = poses[index]
        shrink = np.float32(1 / MAP_POOLING)
        x, y = (x - np.float32(0.5)) * shrink, (y - np.float32(0.5)) * shrink
        cos, sin = np.cos(angle) * radius * shrink, np.sin(angle) * radius * shrink
        for point in range(count):
            along, across = points[0, point], points[1, point] * side
            at_x, at_y = x + cos * along - sin * across, y - sin * along - cos * across
            inside = (at_x >= 0) & (at_x < np.float32(cols - 1)) & (at_y >= 0) & (at_y < np.float32(rows - 1))
            col, row = np.int32(at_x if inside else zero), np.int32(at_y if inside else zero)
            right, down, weight = at_x - np.float32(col), at_y - np.float32(row), one if inside else zero
            starts[point] = row * np.int32(cols) + col
            shares[0, point], shares[1, point] = weight * (one - down) * (one - right), weight * (one - down) * right
            shares[2, point], shares[3, point] = weight * down * (one - right), weight * down * right
        _read_corners(image.reshape(-1), starts, cols, corners)
        for channel in range(4):
            offset = middle if channel >= 2 else zero
            for point in range(count):
                total = zero
                for corner in range(4):
                    level = np.float32(np.int32((corners[corner, point] >> 8 * channel) & 255))
                    total += shares[corner, point] * (level - offset)
                out[channel, point] = total
        _normalise(out, np.cos(angle + angle), np.sin(angle + angle), side)
    return descriptors.reshape(len(poses), 4 * count)


@njit(cache=True, nogil=True, inline="always")
def _read_corners(pixels: np.ndarray, starts: np.ndarray, cols: int, corners: np.ndarray) -> None:
    for corner, step in enumerate((0, 1, cols, cols + 1)):
        shifted = pixels[step:]
        for point in range(len(starts)):
            corners[corner, point] = shifted[starts[point]]


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _normalise(samples: np.ndarray, cos_double: np.float32, sin_double: np.float32, side: np.float32) -> None:
    """Frees a descriptor of gain and offset, and turns its edges' axes into the pose's frame."""
    count = np.float32(samples.shape[1])
    level = edges = spread = np.float32(0)
    for point in range(samples.shape[1]):
        level, edges = level + samples[0, point] / count, edges + samples[1, point] / count
    for point in range(samples.shape[1]):
        samples[0, point] -= level
        spread += samples[0, point] * samples[0, point] / count
    level_gain, edge_gain = np.float32(1 / (np.sqrt(spread) + LEVEL_FLOOR)), np.float32(2 / (edges + EDGE_FLOOR))
    for point in range(samples.shape[1]):
        real, imaginary = samples[2, point] * edge_gain, samples[3, point] * edge_gain
        samples[0, point] *= level_gain
        samples[1, point] = (samples[1, point] - edges) * edge_gain
        samples[2, point] = real * cos_double - imaginary * sin_double
        samples[3, point] = (real * sin_double + imaginary * cos_double) * side
