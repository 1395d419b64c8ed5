"""Whether the atria beat faster than the ventricles, as in heart block and flutter."""

import numpy as np

from echotrack.fetal.beat.period import lagged_distances, period_scores

SHORTEST_PERIOD = 2.6  # frames: flutter at a low frame rate
FASTER = 1.35  # times the ventricles' rate, at least: the early beats of bigeminy are not so fast
FEWEST_BEATS = 4.0  # of the atria
ATRIAL_SCORE = 0.15  # healthy hearts, real and simulated, score under 0.1


def atrial_period(atria: np.ndarray, groups: np.ndarray, period: float) -> float | None:
    """In frames, from patches (frames, pixels) of the atria, if their picture repeats sooner than the ventricles'.

    Healthy atria also empty twice in a beat, but look most alike a whole beat apart. So the faster period must
    explain them better than the ventricles' `period` does.
    """
    if period < FASTER * 1.1 * SHORTEST_PERIOD or not np.any(groups >= 0):
        return None
    limits = SHORTEST_PERIOD, 1.1 * period
    distances = lagged_distances(atria, groups, 2 * period)
    periods, (scores,) = period_scores(distances, limits, None)
    best = int(scores.argmax())
    seen = np.ptp(np.flatnonzero(groups >= 0)) / periods[best]
    clear = scores[best] > ATRIAL_SCORE and seen > FEWEST_BEATS
    return _refined(distances, periods[best]) if clear and best > 0 and FASTER * periods[best] < period else None


def _refined(distances: np.ndarray, period: float) -> float:
    """The nearby period at whose every multiple the pictures are most alike: one alone is blurred by the ventricles'."""
    lags = np.flatnonzero(np.isfinite(distances).any(axis=0))
    means = np.nanmean(distances[:, lags], axis=0)
    means -= np.polyval(np.polyfit(lags, means, 1), lags)
    tried = period * np.linspace(0.9, 1.1, 81)
    return float(tried[(np.cos(2 * np.pi * lags / tried[:, None]) @ means).argmin()])
