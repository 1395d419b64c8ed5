"""The ventricles' area through a mean beat.

Blood shows no motion, but the area changes by what flows across the ventricles' outline: walls, apex and valve ring
alike. A soft outline serves, since the tissue around a wall moves with it.
"""

import numpy as np

from echotrack.fetal.beat.alignment import BINS, mean_beat
from echotrack.fetal.beat.patches import CLOSE_UP_AXIS, CLOSE_UP_SIZE, blurred

MOMENTS = BINS // 2  # between two, a wall moves by less than its own thickness
SPECKLE, SHADING, WINDOW, LEAFLET = 0.045, 0.25, 0.125, 0.06  # spreads, in radii
DAMPING = 0.02  # of the mean contrast: it holds still what shows no texture
MIDDLE, HALF_LENGTH, HALF_WIDTH = 0.75, 0.65, 0.8  # of the two ventricles, in radii from the crux
DIRECTIONS = np.arange(16) * 2 * np.pi / 16


def _outline(direction: float) -> np.ndarray:
    """How much area (2, rows, columns) each pixel adds by a step along x and along y, with the apex at `direction`."""
    place = (CLOSE_UP_AXIS + 1j * CLOSE_UP_AXIS[:, None]) * np.exp(-1j * direction)
    inside = np.exp(-(((place.real - MIDDLE) / HALF_LENGTH) ** 4) - (place.imag / HALF_WIDTH) ** 4)
    return -np.array(np.gradient(inside)[::-1]) / inside.sum()


OUTLINES = np.array([_outline(direction).ravel() for direction in DIRECTIONS], np.float32)


def areas(pictures: np.ndarray, cycles: np.ndarray, step: float) -> np.ndarray:
    """(DIRECTIONS, BINS): the area's change from its mean, as a share of it, if the apex points in each direction.

    The first is the close-ups' own. `pictures` are close-ups at `cycles`, which lie `step` apart and cover a beat.
    """
    beat = mean_beat(pictures.reshape(len(pictures), -1), cycles, step)[:: BINS // MOMENTS]
    growth = OUTLINES @ _motion(beat.reshape(MOMENTS, CLOSE_UP_SIZE, CLOSE_UP_SIZE)).reshape(MOMENTS, -1).T
    growth -= growth.mean(axis=1, keepdims=True)  # a beat ends as it began
    area = np.cumsum(growth, axis=1) - growth
    return np.fft.irfft(np.fft.rfft(area - area.mean(axis=1, keepdims=True)), BINS) * BINS / MOMENTS


def _motion(beat: np.ndarray) -> np.ndarray:
    """(moments, 2, rows, columns): pixels along x and y from each picture to the next, by Lucas-Kanade.

    Opening leaflets swing towards the apex, and would pass for more contraction. They show as places whose changes no
    smooth motion explains, and the second fit all but leaves them out.
    """
    beat = blurred(beat, SPECKLE) - blurred(beat, SHADING)
    change = np.roll(beat, -1, axis=0) - beat
    down, right = np.gradient(beat + change / 2, axis=(1, 2))
    products = np.array([right * right, right * down, down * down, right * change, down * change])
    x, y = _least_squares(products)
    misses = blurred(np.square(change + x * right + y * down).mean(axis=0), LEAFLET)
    trust = 1 / (1 + misses / (np.median(misses) + 1e-9)) ** 3
    return np.stack(_least_squares(products * trust), axis=1)


def _least_squares(products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    xx, xy, yy, xt, yt = blurred(products, WINDOW)
    hold = DAMPING * np.mean(xx + yy) + 1e-6
    xx, yy = xx + hold, yy + hold
    determinant = xx * yy - xy * xy
    return (xy * yt - yy * xt) / determinant, (xy * xt - xx * yt) / determinant
