"""Cardiac phase over a whole clip. The clip's own repetition times the beats; the phase forests say where they start."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from echotrack.fetal.chains import circular_posteriors
from echotrack.fetal.clip import Clip
from echotrack.fetal.features import cells_of
from echotrack.fetal.model import Model
from echotrack.fetal.motion import bulk_flow, dense_flow
from echotrack.fetal.parameters import POOLING
from echotrack.fetal.period import local_periods, period_scores
from echotrack.fetal.potentials import angle_mixtures
from echotrack.measure.fetal import stretches
from echotrack.threads import thread_map

BINS = 48
PHASES = np.arange(BINS) * 2 * np.pi / BINS
PATCH_SIZE, PATCH_REACH = 24, 1.2
FLOW_REACH = 13 * POOLING
TRAINING_BEATS_PER_S = 2.4  # motion is rescaled to this rate, so that the forests serve any other
BEATING_SCORE = 0.2
CHAMBER_VIEWS = ("4C", "LVOT")
LIKENESS_WEIGHT, FOREST_WEIGHT = 3.0, 1.0


class Rhythm(NamedTuple):
    """`cycles` counts beats from an end-diastole where `aligned`, and from an unknown moment elsewhere."""

    cycles: np.ndarray  # NaN where nothing beats
    aligned: np.ndarray
    atrial_period: float | None  # in frames, where the atria keep another rate


class PhaseFinder:
    def __init__(self, model: Model, clip: Clip, threads: int | None) -> None:
        self.model, self.clip, self.threads = model, clip, threads
        self._raw: dict[tuple[int, int, int], np.ndarray] = {}
        self._distinct = np.flatnonzero(~clip.repeats)

    def rhythm(self, poses: np.ndarray, views: np.ndarray, oriented: np.ndarray, anchored_phases: np.ndarray) -> Rhythm:
        """`views` is "" where the heart is hidden."""
        clip, visible = self.clip, views != ""
        groups = np.where(visible & ~clip.repeats, np.unique(views.astype(str), return_inverse=True)[1], -1)
        patches = np.zeros((len(clip), PATCH_SIZE**2), np.float32)
        for frame in np.flatnonzero(visible):
            patches[frame] = clip.patch(frame, poses[frame], PATCH_REACH, PATCH_SIZE).ravel()
        chambers = np.isin(views, CHAMBER_VIEWS) & oriented
        ventricles = _weighted(patches, np.where(chambers[:, None], _region(0.7, 0.45), _region(0, 0.9)))
        periods, scores = local_periods(ventricles, groups, clip.period_limits, clip.fps)
        beating = np.zeros(len(clip), bool)
        for first, last in stretches(visible, only=True):
            beating[first : last + 1] = np.percentile(scores[first : last + 1], 75) > BEATING_SCORE
        if not beating.any():
            return Rhythm(np.full(len(clip), np.nan), beating, None)

        known = self._forest_evidence(poses, np.where(beating, views, ""), periods)
        pinned = np.isfinite(anchored_phases)
        phases = self._phases(ventricles, np.where(beating, groups, -1), periods, known, anchored_phases)
        aligned = np.zeros(len(clip), bool)
        for first, last in stretches(beating, only=True):
            aligned[first : last + 1] = known[first : last + 1].any() or pinned[first : last + 1].any()
        atrial = _atrial_period(patches, np.where(chambers & beating, groups, -1), phases, periods, clip)
        return Rhythm(np.where(beating, phases / (2 * np.pi), np.nan), aligned, atrial)

    def _phases(
        self, patches: np.ndarray, groups: np.ndarray, periods: np.ndarray, forests: np.ndarray, anchored: np.ndarray
    ) -> np.ndarray:
        times = np.arange(len(periods)) if self.clip.times_s is None else self.clip.times_s * self.clip.fps
        advances = (
            2 * np.pi * np.diff(times, prepend=times[0] - 1) / ndimage.gaussian_filter1d(periods, 3, mode="nearest")
        )
        likeness, transitions = _likeness(patches, groups, float(np.median(periods))), _transitions(advances)
        reach = 4 * float(np.median(periods))
        phases = np.cumsum(advances)
        # Each round sharpens the clip's own picture of every phase, then turns the result to agree with the forests.
        for forest_weight in (0, 0, FOREST_WEIGHT, FOREST_WEIGHT):
            evidence = LIKENESS_WEIGHT * _expected_likeness(likeness, phases) + forest_weight * forests
            phases = _posterior_phases(evidence, transitions, advances)
            disagreement = (np.exp(forests) @ np.exp(1j * PHASES)) * np.exp(-1j * phases)
            phases += np.unwrap(
                np.angle(ndimage.gaussian_filter1d(disagreement, reach) + 1e-3 * disagreement.mean() + 1e-9)
            )
        frames = np.flatnonzero(np.isfinite(anchored))
        if len(frames):
            phases += np.interp(np.arange(len(phases)), frames, np.unwrap(anchored[frames] - phases[frames]))
        return np.maximum.accumulate(phases)

    def _forest_evidence(self, poses: np.ndarray, views: np.ndarray, periods: np.ndarray) -> np.ndarray:
        """Log densities (frames, BINS); zero where the model has no forest for the view, or the frame no motion."""
        evidence, features = np.zeros((len(views), BINS)), self.model.features
        for view, forest in zip(self.model.views, self.model.phase_forests, strict=True):
            frames = np.intersect1d(np.flatnonzero(views == view), self._distinct[1:])
            if len(frames) == 0 or not forest.values[:, 1].any():
                continue
            keys = [(frame, *(POOLING * np.round(poses[frame, :2] / POOLING)).astype(int)) for frame in frames]
            raw = np.array(list(thread_map(self._raw_around, keys, self.threads)))
            speed = (periods[frames] * TRAINING_BEATS_PER_S)[:, None, None]
            raw = (raw * np.where(features.is_motion, speed, 1)).astype(np.complex64).reshape(-1, raw.shape[2])
            mixtures, cells = angle_mixtures(forest, raw, features.orders)[0], np.arange(len(raw))
            density = mixtures.density(np.repeat(cells, BINS), np.tile(PHASES, len(cells)))
            evidence[frames] = np.log(density.reshape(len(frames), -1, BINS).mean(axis=1) + 1e-3)
        return evidence

    def _raw_around(self, key: tuple[int, int, int]) -> np.ndarray:
        """Features at a few cells, with motion in pixels a frame, from flow computed only around them."""
        if key not in self._raw:
            frame, x, y = key
            earlier = self._distinct[np.searchsorted(self._distinct, frame) - 1]
            was_at = self.clip.probe.carried(np.array([x, y, 0, 0]), frame, earlier)[:2].round()
            size = (2 * FLOW_REACH + POOLING,) * 2
            previous, current = (
                cv2.getRectSubPix(self.clip.frames[at], size, tuple(map(float, centre)))
                for at, centre in ((earlier, was_at), (frame, (x, y)))
            )
            flow = dense_flow(previous, current)
            planes = self.model.features.planes(current, (flow - bulk_flow(flow)) / np.float32(frame - earlier))
            points = FLOW_REACH + 1 + POOLING * np.array([(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1)])
            self._raw[key] = self.model.features.at(planes, *cells_of(points, current.shape))
        return self._raw[key]


def _region(along: float, half_length: float) -> np.ndarray:
    """A soft band across the heart, as weights on a patch."""
    steps = (np.arange(PATCH_SIZE) + 0.5 - PATCH_SIZE / 2) * 2 * PATCH_REACH / PATCH_SIZE
    return np.exp(-(((steps - along) / half_length) ** 4) - (steps[:, None] / 0.9) ** 4).ravel().astype(np.float32)


def _weighted(patches: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Free of each frame's overall level, which gain and shadows change."""
    return (patches - (patches * weights).sum(axis=1, keepdims=True) / weights.sum(axis=-1, keepdims=True)) * weights


def _likeness(patches: np.ndarray, groups: np.ndarray, period: float) -> np.ndarray:
    """Correlations (frames, offsets) of what moves in each frame with frames up to six beats away, its own beat apart."""
    moving = np.zeros_like(patches)
    for group in np.unique(groups[groups >= 0]):
        members = (groups == group).astype(np.float32)[:, None]
        sums, counts = (
            ndimage.gaussian_filter1d(values, 0.6 * period, axis=0, truncate=2.5)
            for values in (patches * members, members)
        )
        moving += members * (patches - sums / (counts + 1e-6))
    moving /= np.linalg.norm(moving, axis=1, keepdims=True) + 1e-6
    reach = min(int(6 * period), len(patches) - 1)
    likeness = np.full((len(patches), 2 * reach + 1), np.nan, np.float32)
    for lag in range(int(period / 2) + 1, reach + 1):
        comparable = (groups[lag:] == groups[:-lag]) & (groups[lag:] >= 0)
        likeness[:-lag, reach + lag] = likeness[lag:, reach - lag] = np.where(
            comparable, np.einsum("ij,ij->i", moving[lag:], moving[:-lag]), np.nan
        )
    return likeness


def _expected_likeness(likeness: np.ndarray, phases: np.ndarray) -> np.ndarray:
    """How like each frame is to the other frames at each phase, as (frames, BINS) of unit spread."""
    frames, offsets = np.nonzero(np.isfinite(likeness))
    slots = (
        frames * BINS
        + np.round(phases / (2 * np.pi) * BINS).astype(int)[frames + offsets - likeness.shape[1] // 2] % BINS
    )
    sums, counts = (
        ndimage.gaussian_filter1d(
            np.bincount(slots, weights, len(phases) * BINS).reshape(-1, BINS).astype(float), BINS / 24, mode="wrap"
        )
        for weights in (likeness[frames, offsets], None)
    )
    expected = sums / (counts + 0.1)
    return expected / (expected[np.any(counts, axis=1)].std() + 0.05 if len(frames) else 1)


def _transitions(advances: np.ndarray) -> np.ndarray:
    """The chance of each step in bins. A broad part lets a beat come early or late."""
    fine = (np.arange(-4 * BINS, 4 * BINS) * 2 * np.pi / (8 * BINS) - advances[:, None] + np.pi) % (2 * np.pi) - np.pi
    spread = 0.2 * advances[:, None]
    density = np.exp(-0.5 * (fine / (spread + 0.01)) ** 2) + 0.02 * np.exp(-0.5 * (fine / (5 * spread + 0.05)) ** 2)
    # Sharing each fine step between its two bins keeps the mean advance true, even when it is below one bin.
    shared = ndimage.convolve1d(np.roll(density, -4 * BINS, axis=1), np.bartlett(17), mode="wrap")[:, ::8]
    return shared / shared.sum(axis=1, keepdims=True) + 1e-9


def _posterior_phases(evidence: np.ndarray, transitions: np.ndarray, advances: np.ndarray) -> np.ndarray:
    posteriors = circular_posteriors(np.exp(evidence - evidence.max(axis=1, keepdims=True)) + 1e-6, transitions)
    expected = np.cumsum(advances)
    return expected + np.unwrap(np.angle(posteriors @ np.exp(1j * PHASES) * np.exp(-1j * expected) + 1e-6))


def _atrial_period(
    patches: np.ndarray, groups: np.ndarray, phases: np.ndarray, periods: np.ndarray, clip: Clip
) -> float | None:
    """A faster rhythm in the atria, once what follows the ventricles' fundamental is taken out."""
    frames = np.flatnonzero(groups >= 0)
    if len(frames) < 3 * np.median(periods):
        return None
    ventricular = float(np.median(periods[frames]))
    fewest = max(clip.period_limits[0] / 1.5, 3)
    if 0.85 * ventricular <= fewest * 1.05:
        return None
    atria = _weighted(patches, _region(-0.55, 0.3))
    tried, scores = period_scores(atria, groups, (fewest, 1.1 * ventricular), len(clip))
    scores = scores[frames].mean(axis=0)
    faster = np.flatnonzero(tried < 0.85 * ventricular)
    best = faster[scores[faster].argmax()]
    return float(tried[best]) if scores[best] > BEATING_SCORE and best != faster[-1] else None
