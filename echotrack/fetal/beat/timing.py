"""When each end-diastole and end-systole fell, to a fraction of a frame, in a stretch with no break."""

from typing import NamedTuple

import numpy as np

KNOTS = 6  # in a beat: two parts of systole, and four of diastole, in which a pause or an early beat falls
KNOT_CYCLES = np.array([0, 0.25, 0.5, 0.625, 0.75, 0.875])
# How far a part's length may stray from the usual one, as a share of it. Diastole's is wide enough to even nothing out.
STRAY = np.array([0.18, 0.25, 1.5, 1.5, 1.5, 1.5])
LEAST_JITTER = 0.15  # frame intervals, between a picture's moment and its time stamp
UNSEEN = 0.15  # cycles
ROUNDS = 3


class Timing(NamedTuple):
    cycles: np.ndarray  # whole at each end-diastole, and a half at each end-systole
    ticks: np.ndarray  # when each was reached
    spread: np.ndarray  # the standard deviation of that


def time_landmarks(
    ticks: np.ndarray, cycles: np.ndarray, spread: np.ndarray, periods: np.ndarray, share: float
) -> Timing:
    """A robust fit of time as a broken line of the paper's phase. It reaches a little beyond the pictures.

    Picture i was shown at ticks[i], and is at cycles[i] +- spread[i]. A usual beat then takes periods[i] ticks,
    of which systole takes `share`.
    """
    beats = np.arange(np.floor(cycles.min()) - 1, np.floor(cycles.max()) + 2)
    knots = (beats[:, None] + KNOT_CYCLES).ravel()
    knot_periods = np.interp(knots[:-1] + np.diff(knots) / 2, np.maximum.accumulate(cycles), periods)
    usual = 2 * knot_periods * np.diff(knots) * np.where(knots[:-1] % 1 < 0.5, share, 1 - share)
    stiffness = (usual * np.resize(STRAY, len(usual))) ** -2.0
    before = np.searchsorted(knots, cycles, side="right") - 1
    part = (cycles - knots[before]) / np.diff(knots)[before]

    def on_knots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.bincount(before, first, len(knots)) + np.bincount(before + 1, second, len(knots))

    jitter, misses = max(LEAST_JITTER, 0.04 * float(np.median(periods))), np.zeros(len(ticks))
    slopes = periods
    for _ in range(ROUNDS):
        # In a pause the picture hardly changes, and says little about the time.
        variances = jitter**2 + (slopes * spread) ** 2
        weights = 1 / (variances + misses**2 / 4)
        diagonal = on_knots(weights * (1 - part) ** 2, weights * part**2) + np.convolve(stiffness, [1, 1])
        coupling = on_knots(0 * part, weights * part * (1 - part)) - np.append(0, stiffness)
        pulls = on_knots(weights * ticks * (1 - part), weights * ticks * part) + np.convolve(stiffness * usual, [-1, 1])
        fitted, fit_variances = _solved(diagonal, coupling, pulls)
        slopes = np.maximum((np.diff(fitted) / np.diff(knots))[before], periods)
        misses = ticks - np.interp(cycles, knots, fitted)
        jitter = max(LEAST_JITTER, 1.3 * float(np.sqrt(np.mean(np.minimum(misses**2, 9 * jitter**2)))))
    # However long the first or last pictures linger, a moment that none of them comes near was not reached.
    fitted = np.where(knots > cycles.max() + UNSEEN, np.maximum(fitted, ticks[-1] + 1), fitted)
    fitted = np.where(knots < cycles.min() - UNSEEN, np.minimum(fitted, ticks[0] - 1), fitted)
    landmarks = knots % 0.5 == 0
    return Timing(knots[landmarks], np.maximum.accumulate(fitted[landmarks]), np.sqrt(fit_variances[landmarks]))


def _solved(diagonal: np.ndarray, coupling: np.ndarray, pulls: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The solution of a symmetric tridiagonal system, and the diagonal of its inverse. coupling[i] joins i - 1 to i.

    Each unknown stands alone once those on both sides of it are eliminated.
    """
    downwards = _eliminated(diagonal, coupling, pulls)
    upwards = _eliminated(diagonal[::-1], np.roll(coupling[::-1], 1), pulls[::-1])[:, ::-1]
    precisions, own_pulls = downwards + upwards - [diagonal, pulls]
    return own_pulls / precisions, 1 / precisions


def _eliminated(diagonal: np.ndarray, coupling: np.ndarray, pulls: np.ndarray) -> np.ndarray:
    """(2, unknowns): each one's pivot and pull, with those before it eliminated."""
    rows = [(np.inf, 0.0)]
    for own, link, pull in zip(diagonal.tolist(), coupling.tolist(), pulls.tolist(), strict=True):
        pivot, pull_before = rows[-1]
        rows.append((own - link * link / pivot, pull - link * pull_before / pivot))
    return np.transpose(rows[1:])
