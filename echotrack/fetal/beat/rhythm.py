"""The ventricles' rhythm along a route through a clip, and the atria's where it differs."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from echotrack.fetal.beat.period import local_periods, period_scores
from echotrack.fetal.beat.phase import unwrapped_phases
from echotrack.fetal.beat.phase_evidence import PhaseEvidence
from echotrack.fetal.image.clip import Clip
from echotrack.measure.runs import stretches

PATCH_SIZE, PATCH_REACH = 24, 1.2  # pixels across, and radii from the centre
BEATING_SCORE, ATRIAL_SCORE = 0.07, 0.15  # a motionless heart under a moving probe scores about 0.02
LONGEST_SYSTOLE_S = 0.33  # a slow heart lengthens its diastole, not its systole
CHAMBER_VIEWS = ("4C", "LVOT")


class Rhythm(NamedTuple):
    """`cycles` counts beats from an end-diastole where `aligned`, and from an unknown moment elsewhere."""

    cycles: np.ndarray  # NaN where nothing beats
    aligned: np.ndarray
    atrial_period: float | None  # in frames, where the atria keep another rate


def find_rhythm(
    evidence: PhaseEvidence, poses: np.ndarray, views: np.ndarray, oriented: np.ndarray, anchored_phases: np.ndarray
) -> Rhythm:
    """`poses` is (frames, 4) in working pixels and radians; the rest are (frames,).

    `views` is "" where the heart is hidden, and `anchored_phases` NaN where a person set none.
    """
    clip, visible = evidence.clip, views != ""
    groups = np.where(visible & ~clip.repeats, np.unique(views.astype(str), return_inverse=True)[1], -1)
    patches = np.zeros((len(clip), PATCH_SIZE**2), np.float32)
    for frame in np.flatnonzero(visible).tolist():
        patches[frame] = _detail(clip.patch(frame, poses[frame], PATCH_REACH, PATCH_SIZE)).ravel()
    chambers = np.isin(views, CHAMBER_VIEWS) & oriented
    ventricles = _weighted(patches, np.where(chambers[:, None], _region(0.7, 0.45), _region(0, 0.9)))
    periods, scores = local_periods(ventricles, groups, clip.period_limits, clip.fps)
    beating = _beating(visible, scores, periods, clip.repeats)
    if not beating.any():
        return Rhythm(np.full(len(clip), np.nan), beating, None)

    groups = np.where(beating, groups, -1)
    forests = evidence.along(poses, np.where(beating, views, ""), periods)
    times = np.arange(len(clip)) if clip.times_s is None else clip.times_s * clip.fps
    advances = 2 * np.pi * np.diff(times, prepend=times[0] - 1) / ndimage.gaussian_filter1d(periods, 3, mode="nearest")
    usual_systole = 0.5 if clip.times_s is None else min(0.5, LONGEST_SYSTOLE_S * clip.fps / np.median(periods))
    phases = unwrapped_phases(ventricles, groups, advances, forests, usual_systole)
    pinned = np.isfinite(anchored_phases)
    if pinned.any():
        phases += np.interp(np.arange(len(clip)), np.flatnonzero(pinned), np.unwrap((anchored_phases - phases)[pinned]))
    phases = np.maximum.accumulate(phases)
    aligned = np.zeros(len(clip), bool)
    for first, last in stretches(beating, only=True):
        aligned[first : last + 1] = forests[first : last + 1].any() or pinned[first : last + 1].any()
    atrial = _atrial_period(patches, np.where(chambers, groups, -1), phases, periods, clip)
    return Rhythm(np.where(beating, phases / (2 * np.pi), np.nan), aligned, atrial)


def _beating(visible: np.ndarray, scores: np.ndarray, periods: np.ndarray, repeats: np.ndarray) -> np.ndarray:
    """Where a beat is seen. None is made up while the picture is frozen, or long after it was last seen."""
    running = visible.copy()
    for first, last in stretches(repeats, only=True):
        running[first : last + 1] &= last - first < 1.6 * periods[first]  # a missed beat is a shorter pause
    beating = np.zeros(len(visible), bool)
    for first, last in stretches(running, only=True):
        run = slice(first, last + 1)
        beating[run] = ndimage.maximum_filter1d(scores[run], 6 * int(np.median(periods[run]))) > BEATING_SCORE
    return beating


def _detail(patch: np.ndarray) -> np.ndarray:
    """Walls and valves, without speckle, and without shadows, which come and go slowly enough to pass for a beat."""
    return 100 * cv2.GaussianBlur(patch, (5, 5), 0.7) / (cv2.GaussianBlur(patch, (15, 15), 3) + 20)


def _region(along: float, half_length: float) -> np.ndarray:
    """A soft band across the heart, as weights on a patch."""
    steps = (np.arange(PATCH_SIZE) + 0.5 - PATCH_SIZE / 2) * 2 * PATCH_REACH / PATCH_SIZE
    return np.exp(-(((steps - along) / half_length) ** 4) - (steps[:, None] / 0.9) ** 4).ravel().astype(np.float32)


def _weighted(patches: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Free of each frame's overall level, which gain and shadows change."""
    return (patches - (patches * weights).sum(axis=1, keepdims=True) / weights.sum(axis=-1, keepdims=True)) * weights


def _atrial_period(
    patches: np.ndarray, groups: np.ndarray, phases: np.ndarray, periods: np.ndarray, clip: Clip
) -> float | None:
    """A faster rhythm in the atria: their own, as in complete block, or a multiple, as in flutter."""
    frames = np.flatnonzero(groups >= 0)
    if len(frames) == 0 or np.ptp(phases[frames]) < 2 * 2 * np.pi:
        return None
    ventricular = float(np.mean(periods[frames]))
    limits = (max(clip.period_limits[0] / 1.5, 3), 0.9 * ventricular)
    if limits[1] < 1.1 * limits[0]:
        return None
    atria = _weighted(patches, _region(-0.55, 0.3))
    waves = np.column_stack([wave(order * phases) for order in range(4) for wave in (np.cos, np.sin)])
    own = atria.copy()
    for group in np.unique(groups[frames]):
        rows = groups == group
        own[rows] -= waves[rows] @ np.linalg.lstsq(waves[rows], atria[rows])[0]
    for motion, only_multiples in ((own, False), (atria, True)):
        tried, (scores,) = period_scores(motion, groups, limits, None)
        ratios = ventricular / tried
        best = np.argmax(
            np.where((np.abs(ratios - ratios.round()) < 0.12) & (ratios > 1.5), scores, 0) if only_multiples else scores
        )
        if scores[best] > ATRIAL_SCORE and 0 < best < len(tried) - 1:
            return float(tried[best])
    return None
