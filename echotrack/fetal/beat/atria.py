"""Whether the atria beat faster than the ventricles, as in heart block and flutter."""

import numpy as np

from echotrack.fetal.beat.period import lagged_distances, period_scores

SHORTEST_PERIOD = 2.6  # frames: flutter at a low frame rate
FASTER = 1.35  # times the ventricles' rate, at least: the early beats of bigeminy are not so fast
FEWEST_BEATS = 4.0  # of the atria
ATRIAL_SCORE = 0.15  # healthy hearts, real and simulated, score under 0.1
SHARE_OF_BEST = 0.6  # and a fifth of what their whole beat does


def atrial_period(atria: np.ndarray, groups: np.ndarray, period: float) -> float | None:
    """In frames, from patches (frames, pixels) of the atria, if their picture repeats sooner than the ventricles'.

    Healthy atria also empty twice in a beat, but look most alike a whole beat apart. So the faster period must
    explain them nearly as well as the ventricles' `period`.
    """
    if period < FASTER * 1.1 * SHORTEST_PERIOD or not np.any(groups >= 0):
        return None
    limits = SHORTEST_PERIOD, 1.1 * period
    distances = lagged_distances(atria, groups, 2 * period)
    periods, (scores,) = period_scores(distances, limits, None)
    best = int(np.where(FASTER * periods < period, scores, -np.inf).argmax())
    is_peak = best > 0 and scores[best] > scores[best + 1]
    seen = np.ptp(np.flatnonzero(groups >= 0)) / periods[best]
    clear = scores[best] > max(ATRIAL_SCORE, SHARE_OF_BEST * scores.max()) and seen > FEWEST_BEATS
    return _refined(distances, periods[best]) if is_peak and clear else None


def _refined(distances: np.ndarray, period: float) -> float:
    """The nearby period at all of whose multiples the pictures are most alike. The ventricles' motion biases one."""
    lags = np.flatnonzero(np.isfinite(distances).any(axis=0))
    means = np.nanmean(distances[:, lags], axis=0)
    means -= np.polyval(np.polyfit(lags, means, 1), lags)
    tried = period * np.linspace(0.9, 1.1, 81)
    return float(tried[(np.cos(2 * np.pi * lags / tried[:, None]) @ means).argmin()])
