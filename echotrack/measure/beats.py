"""Beats, from the cardiac phase."""

import numpy as np


def rate_over_beat(at: np.ndarray, cycles: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Beats for each unit of `times`, over the one beat around each count in `at`.

    `cycles` (N,) is a rising count of beats, at least one from end to end, and `times` (N,) says when each was reached.
    """
    starts = np.clip(at - 0.5, cycles[0], cycles[-1] - 1)
    return 1 / (np.interp(starts + 1, cycles, times) - np.interp(starts, cycles, times))
