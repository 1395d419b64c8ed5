"""Inference along a chain of frames."""

import cv2
import numpy as np


def blurred_in_time(values: np.ndarray, spread: float, border: int = cv2.BORDER_REFLECT) -> np.ndarray:
    """A Gaussian blur of (frames, columns) along the frames. SciPy's is several times slower at these widths."""
    kernel = cv2.getGaussianKernel(2 * round(3 * spread) + 1, spread)
    return cv2.sepFilter2D(values.astype(np.float32), -1, np.ones(1), kernel, borderType=border)


def circular_posteriors(likelihoods: np.ndarray, advances: np.ndarray) -> np.ndarray:
    """Forward-backward on a circle of bins. All three arrays are (frames, bins).

    advances[t, n] is the chance of moving n bins into frame t.
    """
    earlier, later = likelihoods.copy(), np.ones_like(likelihoods)
    twice_round = np.hstack([advances[:, 1:], advances])
    for frame in range(1, len(likelihoods)):
        before = earlier[frame - 1]
        earlier[frame] *= np.convolve(twice_round[frame], before / before.sum(), "valid")
    for frame in range(len(likelihoods) - 1, 0, -1):
        after = later[frame] * likelihoods[frame]
        later[frame - 1, ::-1] = np.correlate(twice_round[frame], after / after.sum(), "valid")
    posteriors = earlier * later
    return posteriors / posteriors.sum(axis=1, keepdims=True)
