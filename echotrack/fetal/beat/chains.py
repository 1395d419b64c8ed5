"""Inference along a chain of frames."""

import cv2
import numpy as np
from numba import njit


def blurred_in_time(values: np.ndarray, spread: float, border: int = cv2.BORDER_REFLECT) -> np.ndarray:
    """A Gaussian blur of (frames, columns) along the frames. SciPy's is several times slower at these widths."""
    kernel = cv2.getGaussianKernel(2 * round(3 * spread) + 1, spread)
    return cv2.sepFilter2D(values.astype(np.float32), -1, np.ones(1), kernel, borderType=border)


@njit(cache=True, nogil=True, fastmath=True)
def circular_posteriors(likelihoods: np.ndarray, advances: np.ndarray) -> np.ndarray:
    """Forward-backward on a circle of bins. All three arrays are (frames, bins).

    advances[t, n] is the chance of moving n bins into frame t.
    """
    frames, bins = likelihoods.shape
    posteriors = np.zeros((frames, bins))
    posteriors[0] = likelihoods[0]
    for frame in range(1, frames):
        before = posteriors[frame - 1] / posteriors[frame - 1].sum()
        for state in range(bins):
            for advance in range(bins):
                posteriors[frame, state] += (
                    before[state - advance] * advances[frame, advance] * likelihoods[frame, state]
                )
    later = np.ones(bins)
    for frame in range(frames - 1, -1, -1):
        weighted, earlier = later * likelihoods[frame], np.zeros(bins)
        posteriors[frame] *= later / (posteriors[frame] * later).sum()
        for state in range(bins):
            for advance in range(bins):
                earlier[state - advance] += weighted[state] * advances[frame, advance]
        later = earlier / earlier.sum()
    return posteriors
