"""Inference along a chain of frames."""

import cv2
import numpy as np
from numba import njit


def blurred_in_time(values: np.ndarray, spread: float, border: int = cv2.BORDER_REFLECT) -> np.ndarray:
    """A Gaussian blur of (frames, columns) along the frames. SciPy's is several times slower at these widths."""
    kernel = cv2.getGaussianKernel(2 * round(3 * spread) + 1, spread)
    return cv2.sepFilter2D(values.astype(np.float32), -1, np.ones(1), kernel, borderType=border)


@njit(cache=True, nogil=True)
def best_path(scores: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Viterbi's algorithm: the states that maximise scores[t, state] less costs[t - 1, previous, state].

    A single matrix in `costs` serves every step.
    """
    frames, states = scores.shape
    came_from = np.zeros((frames, states), np.int32)
    totals = scores[0].copy()
    for frame in range(1, frames):
        step, reached = costs[min(frame - 1, len(costs) - 1)], np.full(states, -np.inf)
        for previous in range(states):
            for state in range(states):
                if totals[previous] - step[previous, state] > reached[state]:
                    reached[state], came_from[frame, state] = totals[previous] - step[previous, state], previous
        totals = reached + scores[frame]
    path = np.full(frames, totals.argmax())
    for frame in range(frames - 1, 0, -1):
        path[frame - 1] = came_from[frame, path[frame]]
    return path


@njit(cache=True, nogil=True, fastmath=True)
def circular_posteriors(likelihoods: np.ndarray, advances: np.ndarray) -> np.ndarray:
    """Forward-backward on a circle of bins. advances[t, n] is the chance of moving n bins into frame t."""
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
