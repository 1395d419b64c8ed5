"""How many frames a beat takes, from how the heart's picture repeats."""

import cv2
import numpy as np

from echotrack.fetal.beat.chains import blurred_in_time
from echotrack.viterbi import most_probable_path

LOG_PERIOD_STEP = 0.015  # between the periods tried
WINDOW_FRAMES = 20  # the spread, at least, of the frames pooled for one moment's period
WINDOW_BEATS = 1.6  # that spread, where a beat takes many frames
NOISE_FLOOR = 0.2  # squared grey levels a pixel: a frozen picture has no distances to speak of
CHANCE_RECURRENCES, CHANCE_PAIRS = (
    0.7,
    8,
)  # a period seen this often, in this many pairs of frames, keeps half its score
POOLED_SPREADS = 2.5  # the area of a Gaussian window whose height and spread are 1
# A period is a group of two or three beats if its parts reach this share of its score, or of its likeness.
PART_SCORE, EARLY_LIKENESS = 0.4, 0.65  # one beat's halves reach 0 and 0.35; bigeminy's, 0.9
CLEAR_LIKENESS = 0.5  # a period less alike than this says too little of its parts
SHORTEST_GROUP = 9  # frames
# Of the distances' range: how much more than in a sine wave two neighbours may differ, and bounds on the total.
ROUGHNESS, UNLIKE_NEIGHBOURS = 0.15, (0.3, 0.7)
RATE_CHANGE_COST = 25.0  # for each unit of log period, against scores summed over frames


def lagged_distances(patches: np.ndarray, groups: np.ndarray, longest_period: float) -> np.ndarray:
    """Mean squared differences (frames, lags), filed under each pair's middle frame.

    NaN unless both are of one group >= 0.
    """
    lags = int(1.5 * longest_period) + 2
    distances = np.full((len(patches), lags), np.nan, np.float32)
    for lag in range(1, min(lags, len(patches))):
        change = patches[lag:] - patches[:-lag]
        comparable = (groups[lag:] == groups[:-lag]) & (groups[lag:] >= 0)
        distances[lag // 2 :][: len(change), lag] = np.where(comparable, np.einsum("ij,ij->i", change, change), np.nan)
    return distances / patches.shape[1]


def period_scores(
    distances: np.ndarray, limits: tuple[float, float], spread: float | None
) -> tuple[np.ndarray, np.ndarray]:
    """The periods tried, and (frames, periods) scores: about 1 for a picture that repeats exactly, 0 for noise.
    Each pools the frames within about `spread`; without one, a single row pools the whole clip.

    Half the score is the dip in distance at the period itself, which half a period lacks. The other half is the
    fundamental's share of the distances around it, which twice the period lacks. Steady drift cancels in both.
    """
    periods = np.exp(np.arange(np.log(limits[0]), np.log(limits[1]), LOG_PERIOD_STEP))
    lags = np.arange(distances.shape[1])[:, None]
    pairs = np.isfinite(distances), np.nan_to_num(distances)
    if spread is None:
        pooled = POOLED_SPREADS * len(distances)
        counts, sums = (values.sum(axis=0, dtype=float, keepdims=True) / pooled for values in pairs)
    else:
        pooled = POOLED_SPREADS * spread
        counts, sums = (blurred_in_time(values, spread, cv2.BORDER_CONSTANT).astype(float) for values in pairs)
    means = sums / (counts + 1e-9)
    trust = counts / (counts + 0.05)
    around = np.clip(periods / 2 + 0.5 - np.abs(lags - periods), 0, 1) / periods
    kernel = around * np.cos(2 * np.pi * lags / periods) + np.maximum(1 - np.abs(lags - periods), 0) / 2
    level = (trust * means) @ around / (trust @ around + 1e-9)
    scores = (level * (trust @ kernel) - (trust * means) @ kernel) / (level + NOISE_FLOOR)
    # One recurrence can be chance, and a long period has fewer to show.
    pair_counts = counts[:, periods.round().astype(int)] * pooled
    return periods, scores * pair_counts / (pair_counts + np.maximum(CHANCE_RECURRENCES * periods, CHANCE_PAIRS))


def local_periods(
    patches: np.ndarray, groups: np.ndarray, limits: tuple[float, float]
) -> tuple[np.ndarray, np.ndarray]:
    """The period in frames and its score, each (frames,), from `patches` (frames, pixels). `limits` are in frames."""
    distances = lagged_distances(patches, groups, limits[1])
    periods, (overall,) = period_scores(distances, limits, None)
    period = periods[overall.argmax()]
    least_score = -np.inf
    is_part = (np.abs(period / periods - 2) < 0.3) | (np.abs(period / periods - 3) < 0.3)
    may_be_group = period > SHORTEST_GROUP and overall.max() > 0
    if may_be_group and (
        overall[is_part].max(initial=0) > PART_SCORE * overall.max() or _holds_two_beats(distances, period)
    ):
        period, limits, least_score = period / 2, (limits[0], 0.7 * period), overall.max()
    periods, scores = period_scores(distances, limits, max(WINDOW_FRAMES, WINDOW_BEATS * period))
    costs = RATE_CHANGE_COST * np.abs(np.log(periods[:, None] / periods))
    path = most_probable_path(scores * (groups >= 0)[:, None], [-costs] * (len(scores) - 1))
    return periods[path], np.maximum(scores[np.arange(len(path)), path], least_score)


def is_undersampled(patches: np.ndarray, groups: np.ndarray, period: float) -> bool:
    """Whether neighbouring pictures differ by more than a `period` of so many pictures allows.

    It is then an alias or a multiple of the true one, which takes about three pictures or fewer.
    """
    distances = lagged_distances(patches, groups, period)
    means = np.nanmean(distances[:, np.isfinite(distances).any(axis=0)], axis=0)
    expected = np.clip(np.sin(np.pi / period) ** 2 + ROUGHNESS, *UNLIKE_NEIGHBOURS)
    return len(means) > 1 and bool(means[0] - means.min() > expected * np.ptp(means))


def _holds_two_beats(distances: np.ndarray, period: float) -> bool:
    """Whether the motion comes twice in a period, however unequally it is spaced. Bigeminy repeats only after two."""
    counts, sums = (
        blurred_in_time(values, max(period / 20, 1)) for values in (np.isfinite(distances), np.nan_to_num(distances))
    )
    pooled = np.where(counts > 0.2, sums / (counts + 1e-6), np.nan)

    def likeness(shortest: float, longest: float) -> float:
        """Of each moment to its best match within these shares of the period: 1 if exact, 0 if no better than any."""
        window = pooled[:, round(shortest * period) : round(longest * period) + 1]
        window = window[np.isfinite(window).mean(axis=1) > 0.5]
        if len(window) == 0:
            return np.nan
        return float(1 - np.nanmin(window, axis=1).mean() / (np.nanmean(pooled[:, : round(1.2 * period) + 1]) + 1e-6))

    return likeness(0.32, 0.68) > EARLY_LIKENESS * max(likeness(0.8, 1.2), CLEAR_LIKENESS)
