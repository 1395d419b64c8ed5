"""Inference along a chain of frames."""

import cv2
import numpy as np

from echotrack.fetal.image.series import smoothed


def blurred_in_time(values: np.ndarray, spread: float, border: int = cv2.BORDER_REFLECT) -> np.ndarray:
    """In single precision, which is twice as quick for patches."""
    return smoothed(values, spread, border, np.float32)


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
