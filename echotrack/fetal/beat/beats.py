"""The beats along a route through a clip, as the pictures alone show them."""

from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import numpy as np

from echotrack.fetal.beat import patches as heart
from echotrack.fetal.beat.alignment import CYCLE, Pictures, align, bins_of, first_guess, unwrapped
from echotrack.fetal.beat.atria import atrial_period
from echotrack.fetal.beat.landmarks import USUAL_SHARE, Landmarks, find_landmarks, paper_cycles, unoriented_landmarks
from echotrack.fetal.beat.pace import beats_over_periods, motionless
from echotrack.fetal.beat.period import is_undersampled, local_periods
from echotrack.fetal.beat.phase_evidence import PhaseEvidence
from echotrack.fetal.beat.playback import Playback
from echotrack.fetal.beat.ventricles import areas
from echotrack.fetal.image.series import frames_from, smoothed
from echotrack.measure.runs import stretches

CHAMBER_VIEWS = ("4C", "LVOT")
# A beat is sought in frames, since a video's stated rate may be wrong; with many frames a second, down to 36 bpm.
PERIOD_LIMITS, LONGEST_BEAT_S = (3, 90), 60 / 36
BEATING_SCORE = 0.07  # a motionless heart under a moving probe scores about 0.02
BEATS_UNSEEN = 3  # a beat is followed for this long after it was last clear
SCENE_BEATS = 30  # a longer sight of one view is taken in parts, since its picture drifts
FOREST_WEIGHT = 0.7
FEW_BEATS = 2.5  # a briefer scene is too poor a template for itself, and leans on the forests
FOREST_PICTURES = 32  # of a longer one, that they are asked about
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
    _: KW_ONLY
    atrial_period: float | None  # in ticks
    undersampled: bool  # so the period may be an alias, and the rest means nothing


class Witnesses(NamedTuple):
    """What each picture shows of its moment in the beat."""

    forests: np.ndarray  # log densities (pictures, BINS)
    close_ups: np.ndarray
    chambers: np.ndarray  # the ventricles lie to the right in its close-up
    named: np.ndarray  # its view has a phase forest

    def landmarks(self, cycles: np.ndarray, step: float) -> Landmarks | None:
        """Of one scene, if it shows them."""
        whole_beat = np.ptp(cycles) + step > 0.9
        if whole_beat and self.chambers.all():
            return find_landmarks(cycles, self.forests, areas(self.close_ups, cycles, step)[0])
        if not self.forests.any():
            return None
        if self.named.all():
            return find_landmarks(cycles, self.forests)
        return unoriented_landmarks(cycles, self.forests, areas(self.close_ups, cycles, step)) if whole_beat else None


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
    close_ups = heart.close_ups(evidence.clip, frames, poses)
    patches = heart.heart_patches(close_ups)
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
    frames, close_ups, patches, chambers, moving, pieces, labels, slots, periods = (
        values[beating] for values in (frames, close_ups, patches, chambers, moving, pieces, labels, slots, periods)
    )
    periods = smoothed(periods, 3)
    cuts = np.diff(pieces, prepend=-1) != 0
    intervals = np.where(cuts, 1, np.diff(playback.ticks[frames], prepend=0))
    pictures = Pictures(moving, _scenes(labels, frames, periods), intervals / periods, cuts)

    # Each scene is first aligned within itself, then all are turned to start at end-diastole and aligned together.
    brief = np.bincount(pictures.scenes, pictures.advances)[pictures.scenes] < FEW_BEATS
    guess = first_guess(pictures)
    cycles = align(pictures, guess).cycles
    longer = beats_over_periods(pictures, cycles)
    periods, pictures = periods * longer, pictures._replace(advances=pictures.advances / longer)
    cycles = np.where(brief, first_guess(pictures) if brief.any() else guess, cycles)
    named = np.isin(views[frames], evidence.views)
    # An unnamed view beside a named one takes its phase from that. One that stands alone may show the chambers.
    nameless = ~np.isin(pieces, pieces[named])
    asked = brief | _round_the_beat(pictures.scenes, cycles)
    asked_as = np.where(asked, np.where(nameless, CHAMBER_VIEWS[0], views[frames]), "")
    witnesses = Witnesses(evidence.at(frames, poses, asked_as, periods), close_ups, chambers, named)
    cycles, shares, _ = _from_end_diastole(pictures, cycles, witnesses)
    prior = np.take_along_axis(witnesses.forests, bins_of(paper_cycles(CYCLE, shares[:, None])), axis=1)
    alignment = align(pictures, cycles, FOREST_WEIGHT * prior * (brief & named)[:, None])
    cycles, shares, aligned = _from_end_diastole(pictures, alignment.cycles, witnesses)

    cuts = cuts | (_jumps(pictures, alignment.cycles) & (playback.steps[frames] > JUMP_STEP))
    atrial = atrial_period(
        _on_slots(slots, heart.within(patches, heart.ATRIA), 0),
        _on_slots(slots, np.where(chambers, np.cumsum(cuts) * len(frames) + pictures.scenes, -1), -1),
        float(np.median(periods)),
    )
    phases = paper_cycles(cycles, shares)
    undersampled = is_undersampled(moving, pictures.pieces, 1 / pictures.advances.mean())
    still = motionless(pictures, alignment.cycles)
    cuts[1:] |= still[:-1]
    columns = frames, pictures.scenes, cuts, phases, alignment.spread, alignment.match, periods, shares, aligned
    return Beats(*(values[~still] for values in columns), atrial_period=atrial, undersampled=undersampled)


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
        beating[run] = frames_from(scores[run] > BEATING_SCORE) <= BEATS_UNSEEN * np.median(periods[run])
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


def _round_the_beat(scenes: np.ndarray, cycles: np.ndarray) -> np.ndarray:
    """A choice of each scene's pictures, from all round its beat."""
    chosen = np.zeros(len(scenes), bool)
    for scene in np.unique(scenes):
        own = np.flatnonzero(scenes == scene)
        in_turn = own[np.argsort(cycles[own] % 1)]
        chosen[in_turn[np.arange(FOREST_PICTURES) * len(own) // FOREST_PICTURES]] = True
    return chosen


def _from_end_diastole(
    pictures: Pictures, cycles: np.ndarray, witnesses: Witnesses
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`cycles` turned to start at end-diastole, systole's share of the beat, and where the start is known.

    A scene that does not show the start carries on from its neighbour.
    """
    cycles, shares, known = cycles.copy(), np.full(len(cycles), USUAL_SHARE), np.zeros(len(cycles), bool)
    for scene in np.unique(pictures.scenes):
        own = pictures.scenes == scene
        if landmarks := Witnesses(*(values[own] for values in witnesses)).landmarks(cycles[own], pictures.step):
            start, shares[own] = landmarks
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
