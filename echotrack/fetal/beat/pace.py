"""How fast the aligned pictures go round the beat, against what the period led one to expect."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from echotrack.fetal.beat.alignment import Pictures
from echotrack.measure.runs import stretches

PERIOD_ERROR = 0.15  # a beat further from the period than this is an odd beat
NEW_RATE, LASTING_BEATS = 1.3, 4  # unless most of so many beats are off by this factor
PLACES = 8  # in a beat, from which its length is taken
STILL_CYCLES, STILL_BEATS = 0.12, 1.5  # so little progress for so long is no pause: a dropped beat is shorter


def beats_over_periods(pictures: Pictures, cycles: np.ndarray) -> np.ndarray:
    """For each picture. From few beats the period comes out a little short, and it can miss a sudden change of rate."""
    expected, lasting, returns = np.cumsum(pictures.advances), np.ones(len(cycles)), []
    for first, last in stretches(pictures.pieces):
        piece = slice(first, last + 1)
        found, times = np.maximum.accumulate(cycles[piece]), expected[piece]
        starts = np.arange(found[0], found[-1] - 1, 1 / PLACES)
        lengths = np.interp(starts + 1, found, times) - np.interp(starts, found, times)
        usual = np.ones(len(starts))
        if len(starts) > LASTING_BEATS * PLACES:
            around = np.pad(lengths, LASTING_BEATS * PLACES // 2, mode="reflect")
            usual = np.median(sliding_window_view(around, LASTING_BEATS * PLACES + 1), axis=1)
            lasting[piece] = np.interp(found, starts + 0.5, usual)
        returns += lengths[~_is_new_rate(usual)].tolist()
    overall = np.clip(returns, 1 - PERIOD_ERROR, 1 + PERIOD_ERROR).mean() if returns else 1.0
    return np.where(_is_new_rate(lasting), lasting, overall)


def _is_new_rate(lengths: np.ndarray) -> np.ndarray:
    return (lengths > NEW_RATE) | (lengths < 1 / NEW_RATE)


def motionless(pictures: Pictures, cycles: np.ndarray) -> np.ndarray:
    """Pictures of a heart that has stopped, or of a freeze to which the recorder added noise."""
    expected, still = np.cumsum(pictures.advances), np.zeros(len(cycles), bool)
    for first, end in enumerate(np.searchsorted(expected, expected + STILL_BEATS).tolist()):
        if end < len(cycles) and np.ptp(cycles[first : end + 1]) < STILL_CYCLES:
            still[first + 1 : end + 1] = True
    return still
