"""Which moments of a scene's beat are end-diastole and end-systole."""

from functools import cache
from typing import NamedTuple

import numpy as np

from echotrack.fetal.beat.alignment import BINS, CYCLE, bins_of

SHARES = np.arange(12, 42) / BINS  # of a beat that systole may take
USUAL_SHARE, SHARE_SPREAD = 0.47, 0.15
FOREST_FRAMES = 12.0  # the most that the forests' frames are worth: they err in the same way on every beat
AREA_SAMPLES = 12.0  # the independent moments that the ventricles' area is worth
AREA_MISFIT = 0.002  # the share of its variance that the best waveform leaves unexplained in a clear phantom
AREA_NOISE = 1 / 60  # of the stroke: an area this much less is e times less likely to be the largest
RELAXATIONS = (0.0, 0.1)  # of diastole, before the valves open
FILLING_WAVE = 0.6  # of the rest, for each of its two waves
EARLY_FILLING = (0.3, 0.5, 0.7, 0.9)  # the first wave's share
SAME_MOMENT = 0.1  # cycles
AGREEMENT = 0.12  # cycles, between two witnesses of end-diastole in a heart of unknown orientation
FROM_EACH_START = (np.arange(BINS) + np.arange(BINS)[:, None]) % BINS


class Landmarks(NamedTuple):
    end_diastole: float  # in cycles
    systolic_share: float


def find_landmarks(cycles: np.ndarray, forests: np.ndarray, area: np.ndarray | None = None) -> Landmarks:
    """From the phase forests' log densities (pictures, BINS), zero where they were not asked, and the ventricles'
    `area` (BINS,) if it is known."""
    fit = _forests_fit(cycles, forests) - ((SHARES[:, None] - USUAL_SHARE) / SHARE_SPREAD) ** 2 / 2
    if area is not None:
        fit -= AREA_SAMPLES / 2 * np.log(_misfits(area) + AREA_MISFIT)
    start = CYCLE[fit.max(axis=0).argmax()]
    shifts = _apart(CYCLE, start)
    if area is not None:
        # The whole wave says roughly when, but no waveform is quite a real heart's. The area's own peak says exactly.
        fit += area / (AREA_NOISE * np.ptp(area) + 1e-9)
    fit = np.where(np.abs(shifts) < SAME_MOMENT, fit, -np.inf)
    weights = np.exp(fit - fit.max())
    shift = np.average(shifts, weights=weights.sum(axis=0))
    return Landmarks(float(start + shift), float(np.average(SHARES, weights=weights.sum(axis=1))))


def unoriented_landmarks(cycles: np.ndarray, forests: np.ndarray, areas: np.ndarray) -> Landmarks | None:
    """From `areas` (directions, BINS), one for each way that the apex may point.

    The ventricles are taken to lie where the area changes most. But the atria change nearly as much, and the other
    way round, so that is believed only if the forests find the same end-diastole by themselves.
    """
    by_area = find_landmarks(cycles, np.zeros_like(forests), areas[areas.std(axis=1).argmax()])
    by_forests = find_landmarks(cycles, forests)
    return by_area if forests.any() and abs(_apart(by_area.end_diastole, by_forests.end_diastole)) < AGREEMENT else None


def paper_cycles(cycles: np.ndarray, share: np.ndarray | float) -> np.ndarray:
    """The paper's phase over 2 pi, which is a half at end-systole, from even `cycles` that start at end-diastole."""
    beats, part = np.divmod(cycles, 1)
    return beats + np.where(part < share, part / share, 1 + (part - share) / (1 - share)) / 2


def _apart(cycles: np.ndarray | float, origin: float) -> np.ndarray:
    return np.mod(cycles - origin + 0.5, 1) - 0.5


def _forests_fit(cycles: np.ndarray, forests: np.ndarray) -> np.ndarray:
    """The log likelihood (SHARES, BINS) of each share of systole and each end-diastole."""
    pooled = (bins_of(cycles) == np.arange(BINS)[:, None]) @ forests
    phases = bins_of(paper_cycles(CYCLE, SHARES[:, None, None]))
    asked = np.count_nonzero(forests.any(axis=1))
    return pooled[FROM_EACH_START, phases].sum(axis=-1) * FOREST_FRAMES / max(asked, FOREST_FRAMES)


def _misfits(area: np.ndarray) -> np.ndarray:
    """The share (SHARES, BINS) of the area's variance that each timing leaves unexplained by its best waveform."""
    agreement = (_waveforms() @ area[FROM_EACH_START]).max(axis=0) / (area.std() * np.sqrt(BINS) + 1e-9)
    return 1 - np.maximum(agreement, 0) ** 2


@cache
def _waveforms() -> np.ndarray:
    """(kinds, SHARES, BINS): areas from end-diastole on, of zero mean and unit length."""
    phases = paper_cycles(CYCLE, SHARES[:, None])
    shares, rests = np.reshape(EARLY_FILLING, (-1, 1, 1)), np.reshape(RELAXATIONS, (-1, 1, 1, 1))
    filling = (2 * phases - 1 - rests) / (1 - rests)
    early, late = (np.cos(np.pi * np.clip((filling - start) / FILLING_WAVE, 0, 1)) for start in (0, 1 - FILLING_WAVE))
    waves = np.where(phases < 0.5, np.cos(2 * np.pi * phases), -shares * early - (1 - shares) * late)
    waves = waves.reshape(-1, *phases.shape)
    waves -= waves.mean(axis=-1, keepdims=True)
    return waves / np.linalg.norm(waves, axis=-1, keepdims=True)
