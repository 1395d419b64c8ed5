"""Which moments of a scene's beat are end-diastole and end-systole."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from echotrack.fetal.beat.alignment import BINS, CYCLE, bins_of, mean_beat
from echotrack.fetal.beat.patches import ACROSS, ALONG, SIZE

SHARES = np.arange(12, 42) / BINS  # of a beat that systole may take
USUAL_SHARE, SHARE_SPREAD = 0.47, 0.15
FOREST_FRAMES = 12.0  # the most that the forests' frames are worth: they err in the same way on every beat
WALL_SAMPLES = 12.0  # the independent moments that the walls' mean motion is worth
WALL_MISFIT = 0.01  # the share of that motion that the best waveform leaves unexplained in a clear phantom
ROBUST_ROUNDS = 3
FILLING_WAVE = 0.6  # of diastole, for each of its two waves
EARLY_FILLING = (0.3, 0.5, 0.7, 0.9)  # the first wave's share
# The ventricles' free walls closing on the septum, in radii across the heart.
NARROWING = -ACROSS * np.exp(-(((ALONG - 0.6) / 0.4) ** 2) - ACROSS**4)
# The valve plane moving towards the apex.
DESCENT = np.exp(-(((ALONG - 0.1) / 0.4) ** 2) - (ACROSS / 0.95) ** 4)


class Landmarks(NamedTuple):
    end_diastole: float  # in cycles
    systolic_share: float


def find_landmarks(cycles: np.ndarray, step: float, forests: np.ndarray, patches: np.ndarray | None) -> Landmarks:
    """From the phase forests' log densities (pictures, BINS) and, given patches of the chambers, from the walls."""
    since = (CYCLE - CYCLE[:, None]) % 1  # (end-diastole, moment)
    phases = paper_cycles(since, SHARES[:, None, None])
    pooled = np.zeros((BINS, BINS))
    np.add.at(pooled, bins_of(cycles), forests)
    fit = pooled[np.arange(BINS), bins_of(phases)].sum(axis=-1) * min(1, FOREST_FRAMES / len(cycles))
    fit -= ((SHARES[:, None] - USUAL_SHARE) / SHARE_SPREAD) ** 2 / 2
    if patches is not None and np.ptp(cycles) + step > 0.9:
        contracted = contraction(mean_beat(patches, cycles, step))
        fit -= WALL_SAMPLES / 2 * np.log(_misfits(contracted, phases) + WALL_MISFIT)
    start = fit.max(axis=0).argmax()
    weights = np.exp(fit - fit.max()) * (np.abs((since[start] + 0.5) % 1 - 0.5) < 0.1)
    shift = np.average((since[start] + 0.5) % 1 - 0.5, weights=weights.sum(axis=0))
    return Landmarks(float(CYCLE[start] + shift), float(np.average(SHARES, weights=weights.sum(axis=1))))


def paper_cycles(cycles: np.ndarray, share: np.ndarray | float) -> np.ndarray:
    """The paper's phase over 2 pi, which is a half at end-systole, from even `cycles` that start at end-diastole."""
    beats, part = np.divmod(cycles, 1)
    return beats + np.where(part < share, part / share, 1 + (part - share) / (1 - share)) / 2


def contraction(beat: np.ndarray) -> np.ndarray:
    """How far (BINS,) the ventricles have narrowed and shortened through a mean beat (BINS, pixels)."""
    pictures = ndimage.gaussian_filter(beat.reshape(BINS, SIZE, SIZE), (0, 0.5, 0.5))
    changes = np.roll(pictures, -1, axis=0) - np.roll(pictures, 1, axis=0)
    narrowed, shortened = (
        _travel(changes, -np.gradient(pictures, axis=axis) * motion) for axis, motion in ((1, NARROWING), (2, DESCENT))
    )
    return narrowed + shortened


def _travel(changes: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Lucas-Kanade for one motion that would make the `predicted` changes, summed round the beat. Of unit spread.

    Pixels that change in some other way, as where a valve opens, count for little.
    """
    weights = np.ones_like(changes)
    for _ in range(ROBUST_ROUNDS):
        speeds = (weights * predicted * changes).sum(axis=(1, 2)) / ((weights * predicted**2).sum(axis=(1, 2)) + 1e-6)
        misses = ndimage.gaussian_filter((changes - speeds[:, None, None] * predicted) ** 2, (1, 1, 1), mode="wrap")
        weights = 1 / (1 + misses / (np.median(misses) + 1e-9)) ** 2
    speeds -= speeds.mean()
    travel = np.cumsum(speeds) - speeds / 2
    return travel / (travel.std() + 1e-9)


def _misfits(narrowed: np.ndarray, phases: np.ndarray) -> np.ndarray:
    """The share of the contraction that each timing leaves unexplained, however its two waves share the filling."""
    filling = np.clip(2 * phases - 1, 0, 1)
    misfits = []
    early, late = (np.clip((filling - start) / FILLING_WAVE, 0, 1) for start in (0, 1 - FILLING_WAVE))
    for share in EARLY_FILLING:
        refilled = share * np.cos(np.pi * early) + (1 - share) * np.cos(np.pi * late)
        wave = np.where(filling > 0, refilled, -np.cos(2 * np.pi * phases))
        wave -= wave.mean(axis=-1, keepdims=True)
        agreement = wave @ narrowed / (np.linalg.norm(wave, axis=-1) * narrowed.std() * np.sqrt(BINS) + 1e-9)
        misfits.append(1 - np.maximum(agreement, 0) ** 2)
    return np.min(misfits, axis=0)
