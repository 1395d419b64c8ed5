"""Filters along a clip's frames. SciPy has them too, but takes longer to import than a clip takes to search."""

import cv2
import numpy as np

GAUSSIAN_REACH = 4  # spreads


def smoothed(values: np.ndarray, spread: float, border: int = cv2.BORDER_REPLICATE, dtype: type = float) -> np.ndarray:
    """A Gaussian blur along the first axis, as `dtype`. `spread` is in frames, and `border` one of OpenCV's."""
    kernel = cv2.getGaussianKernel(2 * round(GAUSSIAN_REACH * spread) + 1, spread)
    return cv2.sepFilter2D(_columns(values, dtype), -1, np.ones(1), kernel, borderType=border).reshape(values.shape)


def moving_mean(values: np.ndarray, length: int) -> np.ndarray:
    """Along the first axis, mirrored at the ends."""
    return cv2.blur(_columns(values), (1, length), borderType=cv2.BORDER_REFLECT).reshape(values.shape)


def closed(values: np.ndarray, length: int) -> np.ndarray:
    """With every dip along the first axis filled that is shorter than `length`, an odd number of frames."""
    return cv2.morphologyEx(_columns(values), cv2.MORPH_CLOSE, np.ones((length, 1), np.uint8)).reshape(values.shape)


def moving_extreme(values: np.ndarray, reach: int, *, highest: bool) -> np.ndarray:
    """The highest or the lowest within so many frames, along the first axis."""
    window = np.ones((2 * reach + 1, 1), np.uint8)
    return (cv2.dilate if highest else cv2.erode)(_columns(values), window).reshape(values.shape)


def nearest_of(marked: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """For each of `frames`, the index of the nearest among the rising frame numbers `marked`."""
    return np.interp(frames, marked, np.arange(len(marked))).round().astype(int)


def frames_from(mask: np.ndarray) -> np.ndarray:
    """Each frame's distance from the nearest that is true; infinite if none is."""
    frames, marked = np.arange(len(mask)), np.flatnonzero(mask)
    return np.abs(frames - marked[nearest_of(marked, frames)]) if len(marked) else np.full(len(mask), np.inf)


def chance_of(log_odds: np.ndarray | float) -> np.ndarray:
    """The logistic function."""
    return np.exp(-np.logaddexp(0, -log_odds))


def _columns(values: np.ndarray, dtype: type = float) -> np.ndarray:
    return np.ascontiguousarray(values, dtype).reshape(len(values), -1)
