"""Describes the image around a pose, in the pose's own frame.

A pose is a row of x, y (working pixels), orientation (radians anticlockwise) and radius (working pixels).
"""

import cv2
import numpy as np
from numba import njit

from echotrack.fetal.features import field_channels, gradient, pooled

MAP_POOLING = 2


def _layout() -> np.ndarray:
    """(along, across) in radii: a fine grid over the heart, and rings over the chest around it."""
    along, across = np.mgrid[-6:8, -6:7].reshape(2, -1) * 0.16
    grid = (along + 1j * across)[np.hypot((along - 0.1) / 1.1, across) < 1]
    rings = [radius * np.exp(2j * np.pi * np.arange(24) / 24) for radius in (1.25, 1.6, 2.05)]
    points = np.concatenate([grid, *rings])
    return np.column_stack([points.real, points.imag]).astype(np.float32)


POINTS = _layout()
DESCRIPTOR_SIZE = 4 * len(POINTS)


def edge_maps(frame: np.ndarray) -> np.ndarray:
    """(rows, cols, 4) uint8 at half size: intensity, edge strength, and the edges' axis as a doubled angle."""
    image = frame.astype(np.float32)
    strength, _, _, axis_real, axis_imaginary = field_channels(*gradient(image), 2)
    channels = (image, strength * 0.6, axis_real * 0.4 + 128, axis_imaginary * 0.4 + 128)
    halved = cv2.merge([pooled(channel, MAP_POOLING) for channel in channels])
    return cv2.convertScaleAbs(cv2.GaussianBlur(halved, (3, 3), 0.7))


def stepped(poses: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Poses after steps of (along, across, turn, log of growth), each in its pose's own frame."""
    shift = (steps[:, 0] + 1j * steps[:, 1]) * poses[:, 3] * np.exp(1j * poses[:, 2])
    return np.column_stack(
        [
            poses[:, 0] + shift.real,
            poses[:, 1] - shift.imag,
            poses[:, 2] + steps[:, 2],
            poses[:, 3] * np.exp(steps[:, 3]),
        ]
    )


def steps_between(poses: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The inverse of `stepped`. The arguments broadcast."""
    change = targets - poses
    shift = (change[..., 0] - 1j * change[..., 1]) * np.exp(-1j * poses[..., 2]) / poses[..., 3]
    turn = (change[..., 2] + np.pi) % (2 * np.pi) - np.pi
    return np.stack([shift.real, shift.imag, turn, np.log(targets[..., 3] / poses[..., 3])], axis=-1)


def describe(maps: np.ndarray, which: np.ndarray, poses: np.ndarray, sides: np.ndarray | None = None) -> np.ndarray:
    """A descriptor for each pose on `maps[which]`, free of gain and offset. A side of -1 mirrors it."""
    sides = np.ones(len(poses)) if sides is None else sides
    return _describe(maps, which.astype(np.int64), poses.astype(np.float32), sides.astype(np.float32), POINTS)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _describe(
    maps: np.ndarray, which: np.ndarray, poses: np.ndarray, sides: np.ndarray, points: np.ndarray
) -> np.ndarray:
    descriptors = np.zeros((len(poses), 4, len(points)), np.float32)
    one, middle = np.float32(1), np.float32(128)
    for index in range(len(poses)):
        image, out, side = maps[which[index]], descriptors[index], sides[index]
        x, y, angle, radius = poses[index]
        x, y = (x - np.float32(0.5)) / MAP_POOLING, (y - np.float32(0.5)) / MAP_POOLING
        cos, sin = np.cos(angle) * radius / MAP_POOLING, np.sin(angle) * radius / MAP_POOLING
        cos_double, sin_double = np.cos(2 * angle), np.sin(2 * angle)
        for point in range(len(points)):
            along, across = points[point, 0], points[point, 1] * side
            at_x, at_y = x + cos * along - sin * across, y - sin * along - cos * across
            if not (0 <= at_x < image.shape[1] - 1 and 0 <= at_y < image.shape[0] - 1):
                continue
            col, row = np.uint32(at_x), np.uint32(at_y)
            right, down = np.float32(at_x - col), np.float32(at_y - row)
            for channel in range(4):
                top = image[row, col, channel] * (one - right) + image[row, col + 1, channel] * right
                bottom = image[row + 1, col, channel] * (one - right) + image[row + 1, col + 1, channel] * right
                out[channel, point] = top * (one - down) + bottom * down
            real, imaginary = out[2, point] - middle, out[3, point] - middle
            out[2, point] = real * cos_double - imaginary * sin_double
            out[3, point] = (real * sin_double + imaginary * cos_double) * side
        level, edges = out[0].mean(), out[1].mean()
        level_gain, edge_gain = one / (np.float32(out[0].std()) + np.float32(6)), np.float32(2 / (edges + 5))
        for point in range(len(points)):
            out[0, point] = (out[0, point] - level) * level_gain
            out[1, point] = (out[1, point] - edges) * edge_gain
            out[2, point] *= edge_gain
            out[3, point] *= edge_gain
    return descriptors.reshape(len(poses), 4 * len(points))
