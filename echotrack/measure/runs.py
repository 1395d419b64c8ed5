"""Runs of frames."""

from typing import Any

import numpy as np


def stretches(values: np.ndarray, only: Any = None) -> list[tuple[int, int]]:
    """The first and last index of each run of equal values, or of each run of the value `only`."""
    if len(values) == 0:
        return []
    firsts = np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1]]))
    runs = zip(firsts.tolist(), [*(firsts[1:] - 1).tolist(), len(values) - 1], strict=True)
    return [(first, last) for first, last in runs if only is None or values[first] == only]


def consecutive(frames: np.ndarray) -> list[list[int]]:
    """The first and last of each unbroken run among rising frame numbers."""
    return [frames[[*run]].tolist() for run in stretches(frames - np.arange(len(frames)))]
