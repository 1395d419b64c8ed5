"""Takes the slow drift of tissue out of a stack of small pictures. At their size, blurs are matrix products."""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

from echotrack.fetal.image.series import smoothed

DRIFT_SPREADS = (5.0, 2.5, 2.5)  # in samples, rows and columns, over which a slow shift of tissue is fitted
FLAT_GRADIENT = 5.0  # squared grey levels a pixel, below which no shift can be told


def without_drift(changes: np.ndarray, pictures: np.ndarray) -> np.ndarray:
    """`changes` less what a slow, local shift explains, by Lucas and Kanade's fit: a fetus moves on its own.

    Both are (samples, rows, cols) float32, and a change leads up to its picture. A picture is NaN outside the scan.
    """
    pooling, spreading = zip(*map(_coarse_grid, changes.shape, DRIFT_SPREADS), strict=True)
    down, right = (np.where(np.isnan(slope), 0, slope) for slope in np.gradient(pictures, axis=(1, 2)))
    for slope in (down, right):  # a change lies between two pictures
        slope[1:] = (slope[1:] + slope[:-1]) / 2
    pairs = (right, right), (right, down), (down, down), (right, changes), (down, changes)
    xx, xy, yy, xt, yt = (_along_each_axis(pooling, one * other) for one, other in pairs)
    xx, yy = xx + FLAT_GRADIENT, yy + FLAT_GRADIENT
    x_speed, y_speed = np.array([yy * xt - xy * yt, xx * yt - xy * xt]) / (xx * yy - xy * xy)
    return changes - right * _along_each_axis(spreading, x_speed) - down * _along_each_axis(spreading, y_speed)


@lru_cache(maxsize=32)
def _coarse_grid(length: int, spread: float) -> tuple[np.ndarray, np.ndarray]:
    """The matrices that blur values onto points about a spread apart, and that interpolate them back."""
    points = np.linspace(0, length - 1, int(length / spread) + 1).round().astype(int)
    back = [np.interp(np.arange(length), points, one) for one in np.eye(len(points))]
    return _blur_matrix(length, spread)[points], np.array(back, np.float32).T


def _along_each_axis(matrices: Sequence[np.ndarray], values: np.ndarray) -> np.ndarray:
    return matrices[1] @ np.tensordot(matrices[0], values, 1) @ matrices[2].T


def blurred(planes: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian blur of each plane, as two matrix products."""
    return _blur_matrix(planes.shape[1], sigma) @ planes @ _blur_matrix(planes.shape[2], sigma).T


@lru_cache(maxsize=32)
def _blur_matrix(side: int, sigma: float) -> np.ndarray:
    return smoothed(np.eye(side), sigma, cv2.BORDER_REFLECT).astype(np.float32)
