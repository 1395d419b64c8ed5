"""The beats along a route through a clip, as the pictures alone show them."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from echotrack.fetal.beat import patches as heart
from echotrack.fetal.beat.alignment import CYCLE, Pictures, align, bins_of, first_guess, unwrapped
from echotrack.fetal.beat.atria import atrial_period
from echotrack.fetal.beat.landmarks import USUAL_SHARE, find_landmarks, paper_cycles
from echotrack.fetal.beat.period import local_periods
from echotrack.fetal.beat.phase_evidence import PhaseEvidence
from echotrack.fetal.beat.playback import Playback
from echotrack.measure.runs import stretches

CHAMBER_VIEWS = ("4C", "LVOT")
# A beat is sought in frames, since a video's stated rate may be wrong; with many frames a second, down to 36 bpm.
PERIOD_LIMITS, LONGEST_BEAT_S = (3, 90), 60 / 36
BEATING_SCORE = 0.07  # a motionless heart under a moving probe scores about 0.02
BEATS_UNSEEN = 3  # a beat is followed for this long after it was last clear
SCENE_BEATS = 30  # a longer sight of one view is taken in parts, since its picture drifts
FOREST_WEIGHT = 0.7
JUMP = 0.17  # cycles gained or lost at once, and never made good: frames are missing
JUMP_STEP = 0.7  # of the step that nine pictures in ten keep within: a jump also shows in the picture
LONGEST_GAP = 10  # ticks that lost frames are taken to last: nothing is compared across them


@dataclass(frozen=True, eq=False)
class Beats:
    """For each fresh picture of a beating heart."""

    frames: np.ndarray
    scenes: np.ndarray
    cuts: np.ndarray  # the count starts again here
    cycles: np.ndarray  # the paper's phase over 2 pi, unwrapped
    spread: np.ndarray
    match: np.ndarray
    periods: np.ndarray  # in ticks
    shares: np.ndarray  # of the beat that systole takes
    aligned: np.ndarray  # whole cycles are end-diastoles; elsewhere they are some other moment
    atrial_period: float | None  # in ticks


def find_beats(
    evidence: PhaseEvidence,
    playback: Playback,
    poses: np.ndarray,
    views: np.ndarray,
    oriented: np.ndarray,
) -> Beats | None:
    """`poses` is (frames, 4); `views` is "" where the heart is hidden."""
    visible = views != ""
    frames = np.flatnonzero(visible & playback.fresh)
    if len(frames) <= PERIOD_LIMITS[0]:
        return None
    patches = heart.heart_patches(evidence.clip, frames, poses)
    chambers = (np.isin(views, CHAMBER_VIEWS) & oriented)[frames]
    moving = heart.within(patches, np.where(chambers[:, None], heart.VENTRICLES, heart.WHOLE_HEART))
    pieces = np.cumsum(playback.cuts | ~visible)[frames]
    labels = 2 * np.unique(views[frames].astype(str), return_inverse=True)[1] + chambers
    slots = _slots(playback.ticks)[frames]
    groups = _on_slots(slots, pieces * (labels.max() + 1) + labels, -1)
    # Where pictures are shown twice, a beat needs as many fresh ones: the cadence of the repeats is no beat.
    slots_a_picture = np.minimum(np.diff(slots), 2).mean().clip(1)
    limits = PERIOD_LIMITS[0] * slots_a_picture, max(PERIOD_LIMITS[1], LONGEST_BEAT_S * evidence.clip.fps)
    periods, scores = (values[slots] for values in local_periods(_on_slots(slots, moving, 0), groups, limits))
    beating = _beating(scores, periods, np.cumsum(~visible)[frames])
    if beating.sum() <= PERIOD_LIMITS[0]:
        return None

    pieces = pieces + np.cumsum(~beating)
    frames, patches, chambers, moving, pieces, labels, slots, periods = (
        values[beating] for values in (frames, patches, chambers, moving, pieces, labels, slots, periods)
    )
    periods = ndimage.gaussian_filter1d(periods, 3, mode="nearest")
    cuts = np.diff(pieces, prepend=-1) != 0
    intervals = np.where(cuts, 1, np.diff(playback.ticks[frames], prepend=0))
    pictures = Pictures(moving, _scenes(labels, frames, periods), intervals / periods, cuts)
    at_frames = np.interp(np.arange(len(views)), frames, periods)
    forests = evidence.along(poses, np.where(np.isin(np.arange(len(views)), frames), views, ""), at_frames)[frames]

    # Each scene is first aligned within itself, then all are turned to start at end-diastole and aligned together.
    cycles = align(pictures, first_guess(pictures)).cycles
    cycles, shares, _ = _from_end_diastole(pictures, cycles, forests, patches, chambers)
    prior = np.take_along_axis(forests, bins_of(paper_cycles(CYCLE, shares[:, None])), axis=1)
    alignment = align(pictures, cycles, FOREST_WEIGHT * prior)
    cycles, shares, aligned = _from_end_diastole(pictures, alignment.cycles, forests, patches, chambers)

    cuts = cuts | (_jumps(pictures, alignment.cycles) & (playback.steps[frames] > JUMP_STEP))
    atrial = atrial_period(
        _on_slots(slots, heart.within(patches, heart.ATRIA), 0),
        _on_slots(slots, np.where(chambers, np.cumsum(cuts) * len(frames) + pictures.scenes, -1), -1),
        float(np.median(periods)),
    )
    phases = paper_cycles(cycles, shares)
    return Beats(
        frames, pictures.scenes, cuts, phases, alignment.spread, alignment.match, periods, shares, aligned, atrial
    )


def _slots(ticks: np.ndarray) -> np.ndarray:
    """Each frame's place in an evenly timed clip."""
    return np.round(np.cumsum(np.minimum(np.diff(ticks, prepend=ticks[0]), LONGEST_GAP))).astype(int)


def _on_slots(slots: np.ndarray, values: np.ndarray, empty: int) -> np.ndarray:
    spread_out = np.full((slots[-1] + 1, *values.shape[1:]), empty, values.dtype)
    spread_out[slots] = values
    return spread_out


def _beating(scores: np.ndarray, periods: np.ndarray, sightings: np.ndarray) -> np.ndarray:
    beating = np.zeros(len(scores), bool)
    for first, last in stretches(sightings):
        run = slice(first, last + 1)
        window = 2 * BEATS_UNSEEN * int(np.median(periods[run]))
        beating[run] = ndimage.maximum_filter1d(scores[run], window) > BEATING_SCORE
    return beating


def _scenes(labels: np.ndarray, frames: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """A number for each sight of one view. It lasts through a freeze or a flicker, but not a longer absence."""
    scenes = np.zeros(len(labels), int)
    for label in np.unique(labels):
        own = np.flatnonzero(labels == label)
        for sight in np.split(own, np.flatnonzero(np.diff(frames[own]) > BEATS_UNSEEN * periods[own[1:]]) + 1):
            beats = (np.ptp(frames[sight]) + 1) / np.median(periods[sight])
            for part in np.array_split(sight, int(np.ceil(beats / SCENE_BEATS))):
                scenes[part] = scenes.max() + 1
    return scenes


def _from_end_diastole(
    pictures: Pictures, cycles: np.ndarray, forests: np.ndarray, patches: np.ndarray, chambers: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`cycles` turned to start at end-diastole, systole's share of the beat, and where the start is known.

    A scene that does not show the start carries on from its neighbour.
    """
    cycles, shares, known = cycles.copy(), np.full(len(cycles), USUAL_SHARE), np.zeros(len(cycles), bool)
    for scene in np.unique(pictures.scenes):
        own = pictures.scenes == scene
        walls = patches[own] if chambers[own].all() else None
        if forests[own].any() or walls is not None:
            start, shares[own] = find_landmarks(cycles[own], pictures.step, forests[own], walls)
            cycles[own] -= start
            known[own] = True
    borders = np.flatnonzero((np.diff(pictures.scenes) != 0) & ~pictures.cuts[1:]) + 1
    settled = known.copy()
    for border in [*borders, *borders[::-1], *borders]:
        if settled[border] != settled[border - 1] or not settled.any():
            behind = cycles[border - 1] + pictures.advances[border] - cycles[border]
            unsettled, turn = (border - 1, -behind) if settled[border] else (border, behind)
            own = pictures.scenes == pictures.scenes[unsettled]
            cycles[own] += turn
            known[own], settled[own] = known[border] | known[border - 1], True
    return unwrapped(cycles, pictures), shares, known


def _jumps(pictures: Pictures, cycles: np.ndarray) -> np.ndarray:
    """Where frames are missing and the times do not say so. An early beat is followed by a pause; a cut is not."""
    lead = cycles - np.cumsum(pictures.advances)
    pieces, reach = np.cumsum(pictures.cuts), round(2 / pictures.step)
    jumps = np.zeros(len(cycles), bool)
    for index in np.flatnonzero(np.abs(np.diff(lead)) > JUMP) + 1:
        nearby = np.flatnonzero((pieces == pieces[index]) & (np.abs(np.arange(len(lead)) - index + 0.5) < reach))
        if nearby[0] < index:
            kept = np.median(lead[nearby[nearby >= index]]) - np.median(lead[nearby[nearby < index]])
            jumps[index] = kept * np.sign(lead[index] - lead[index - 1]) > JUMP
    return jumps
