"""The statistics of agreement: the intraclass correlation, and Bland and Altman's bias and limits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy  # it loads `special` only when asked, which spares every command a fifth of a second

from echotrack.measure.measurement import Measurement

UPPER_TAIL = 0.975  # of a 95% interval
LIMIT_SDS = 1.96  # 95% of normally distributed differences lie within this many standard deviations
FEWEST_FOR_ICC = 3  # two subjects leave one degree of freedom, and an interval over nearly the whole range
ALL, CORRECTED = "all", "corrected"


class Agreement(NamedTuple):
    """NaN is unknown. Differences are the second reader's less the first's, in the measurement's unit."""

    icc: float
    icc_low: float
    icc_high: float
    bias: float
    bias_low: float
    bias_high: float
    sd: float
    lower_limit: float
    upper_limit: float


class Pair(NamedTuple):
    label: str
    subject: str
    first: float
    second: float
    is_corrected: bool  # by either reader


@dataclass(frozen=True)
class Comparison:
    """One measurement by two readers."""

    measurement: Measurement[Any]
    first: str
    second: str
    pairs: Sequence[Pair]
    shares_a_tracker: bool  # so a pair that neither reader corrected agrees by construction

    @cached_property
    def analyses(self) -> list[tuple[str, Sequence[Pair], Agreement]]:
        """Of all pairs and, where only some were corrected, of those alone."""
        corrected = [pair for pair in self.pairs if pair.is_corrected]
        taken = {ALL: self.pairs}
        if self.shares_a_tracker and 0 < len(corrected) < len(self.pairs):
            taken[CORRECTED] = corrected
        return [(name, pairs, agreement([(one.first, one.second) for one in pairs])) for name, pairs in taken.items()]


def agreement(pairs: Any) -> Agreement:
    """Of (subjects, 2) values, with 95% intervals."""
    values = np.asarray(pairs, dtype=float)
    differences, count = values[:, 1] - values[:, 0], len(values)
    bias, sd = float(differences.mean()), float(differences.std(ddof=1)) if count > 1 else math.nan
    margin = float(scipy.special.stdtrit(count - 1, UPPER_TAIL)) * sd / math.sqrt(count)
    limits = bias - LIMIT_SDS * sd, bias + LIMIT_SDS * sd
    return Agreement(*intraclass_correlation(values), bias, bias - margin, bias + margin, sd, *limits)


def intraclass_correlation(values: np.ndarray) -> tuple[float, float, float]:
    """ICC(2,1) of (subjects, raters) values, and the ends of its 95% interval.

    That is Shrout and Fleiss's (1979) two-way random model, for the absolute agreement of single measurements.
    """
    n, k = values.shape
    if n < FEWEST_FOR_ICC or np.ptp(values, axis=0).max() == 0:
        return math.nan, math.nan, math.nan
    centred = values - values.mean()
    subject_effects, rater_effects = centred.mean(axis=1, keepdims=True), centred.mean(axis=0, keepdims=True)
    subjects = k * np.sum(subject_effects**2) / (n - 1)  # the three mean squares
    raters = n * np.sum(rater_effects**2) / (k - 1)
    error = np.sum((centred - subject_effects - rater_effects) ** 2) / ((n - 1) * (k - 1))
    icc = float((subjects - error) / (subjects + (k - 1) * error + k * (raters - error) / n))
    if np.ptp(values, axis=1).max() == 0:
        return icc, math.nan, math.nan  # with no disagreement at all there is nothing to size an interval by

    # Satterthwaite's degrees of freedom, for the mix of the raters' and the error's mean squares.
    of_raters, of_error = k * icc * raters, (n * (1 + (k - 1) * icc) - k * icc) * error
    freedom = (of_raters + of_error) ** 2 / (of_raters**2 / (k - 1) + of_error**2 / ((n - 1) * (k - 1)))
    f_low, f_high = scipy.special.fdtri(n - 1, freedom, UPPER_TAIL), scipy.special.fdtri(freedom, n - 1, UPPER_TAIL)
    noise = k * raters + (k * n - k - n) * error
    low = n * (subjects - f_low * error) / (f_low * noise + n * subjects)
    high = n * (f_high * subjects - error) / (noise + n * f_high * subjects)
    return icc, float(low), float(high)
