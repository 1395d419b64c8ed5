"""How many frames a beat takes, from how the heart's picture repeats."""

import cv2
import numpy as np

from echotrack.fetal.beat.chains import blurred_in_time
from echotrack.viterbi import most_probable_path

LOG_PERIOD_STEP = 0.015  # between the periods tried
WINDOW_FRAMES = 20  # the spread, at least, of the frames pooled for one moment's period
WINDOW_S = 0.6  # that spread at a high frame rate: a beat and a half
NOISE_FLOOR = 0.2  # squared grey levels a pixel: a frozen picture has no distances to speak of
CHANCE_RECURRENCES = 0.7  # a period that recurs this often keeps half its score
POOLED_SPREADS = 2.5  # the area of a Gaussian window whose height and spread are 1
RATE_CHANGE_COST = 25.0  # for each unit of log period, against scores summed over frames


def lagged_distances(patches: np.ndarray, groups: np.ndarray, lags: int) -> np.ndarray:
    """Squared distances (frames, lags), filed under each pair's middle frame. NaN unless both are of one group >= 0."""
    distances = np.full((len(patches), lags), np.nan, np.float32)
    for lag in range(1, min(lags, len(patches))):
        change = patches[lag:] - patches[:-lag]
        comparable = (groups[lag:] == groups[:-lag]) & (groups[lag:] >= 0)
        distances[lag // 2 :][: len(change), lag] = np.where(comparable, np.einsum("ij,ij->i", change, change), np.nan)
    return distances


def period_scores(
    patches: np.ndarray, groups: np.ndarray, limits: tuple[float, float], spread: float | None
) -> tuple[np.ndarray, np.ndarray]:
    """The periods tried, and (frames, periods) scores: about 1 for a picture that repeats exactly, 0 for noise.
    Each pools the frames within about `spread`; without one, a single row pools the whole clip.

    Half the score is the dip in distance at the period itself, which half a period lacks. The other half is the
    fundamental's share of the distances around it, which twice the period lacks. Steady drift cancels in both.
    """
    periods = np.exp(np.arange(np.log(limits[0]), np.log(limits[1]), LOG_PERIOD_STEP))
    lags = np.arange(int(1.5 * periods[-1]) + 2)[:, None]
    distances = lagged_distances(patches, groups, len(lags))
    pairs = np.isfinite(distances), np.nan_to_num(distances)
    if spread is None:
        pooled = POOLED_SPREADS * len(patches)
        counts, sums = (values.sum(axis=0, dtype=float, keepdims=True) / pooled for values in pairs)
    else:
        pooled = POOLED_SPREADS * spread
        counts, sums = (blurred_in_time(values, spread, cv2.BORDER_CONSTANT).astype(float) for values in pairs)
    means = sums / (counts + 1e-9)
    trust = counts / (counts + 0.05)
    around = np.clip(periods / 2 + 0.5 - np.abs(lags - periods), 0, 1) / periods
    kernel = around * np.cos(2 * np.pi * lags / periods) + np.maximum(1 - np.abs(lags - periods), 0) / 2
    level = (trust * means) @ around / (trust @ around + 1e-9)
    scores = (level * (trust @ kernel) - (trust * means) @ kernel) / (level + NOISE_FLOOR * patches.shape[1])
    # One recurrence can be chance, and a long period has fewer to show.
    recurrences = counts[:, periods.round().astype(int)] * pooled / periods
    return periods, scores * recurrences / (recurrences + CHANCE_RECURRENCES)


def local_periods(
    patches: np.ndarray, groups: np.ndarray, limits: tuple[float, float], fps: float
) -> tuple[np.ndarray, np.ndarray]:
    """The period in frames and its score, each (frames,), from `patches` (frames, pixels). `limits` are in frames."""
    periods, scores = period_scores(patches, groups, limits, max(WINDOW_FRAMES, WINDOW_S * fps))
    costs = RATE_CHANGE_COST * np.abs(np.log(periods[:, None] / periods))
    path = most_probable_path(scores * (groups >= 0)[:, None], [-costs.astype(np.float32)] * (len(scores) - 1))
    return periods[path], scores[np.arange(len(path)), path]
