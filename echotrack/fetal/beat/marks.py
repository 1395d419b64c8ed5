"""A person's phase marks laid into the timing, so that each changes what it is about and nothing else."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from echotrack.fetal.beat.beats import Beats
from echotrack.fetal.beat.playback import Playback
from echotrack.fetal.beat.stretches import Stretch, timed_stretches
from echotrack.fetal.beat.timing import Timing

# In cycles. A mark is on a whole frame, so a small difference says nothing of other beats. A large one says that
# the wrong moment was taken for end-diastole.
OWN_BEAT, ANOTHER_MOMENT = 0.05, 0.27
NEAR_LANDMARK = 0.06  # a mark this near a landmark's phase moves it


class Marks(NamedTuple):
    """In order of frame."""

    frames: np.ndarray
    ticks: np.ndarray
    cycles: np.ndarray  # the phase over 2 pi

    def within(self, stretch: Stretch) -> "Marks":
        return Marks(*(values[np.isin(self.frames, stretch.frames)] for values in self))

    def ahead_of(self, timing: Timing) -> np.ndarray:
        """By how many cycles each is."""
        return (self.cycles - np.interp(self.ticks, timing.ticks, timing.cycles) + 0.5) % 1 - 0.5


def turned(beats: Beats, playback: Playback, visible: np.ndarray, marks: Marks) -> Beats:
    """With each marked scene turned as a whole, if it had no phase or the wrong moment was taken for end-diastole."""
    if len(marks.frames) == 0:
        return beats
    ahead, scenes = _by_scene(beats, timed_stretches(beats, playback, visible), marks)
    cycles, aligned, pieces = beats.cycles.copy(), beats.aligned.copy(), np.cumsum(beats.cuts)
    for scene in np.unique(scenes[scenes >= 0]):
        own = beats.scenes == scene
        turn = np.angle(np.exp(2j * np.pi * ahead[scenes == scene]).sum()) / (2 * np.pi)
        if not beats.aligned[own].all():
            # Scenes without a phase carried on from one another, and turn together.
            own = ~aligned & np.isin(pieces, pieces[own])
        elif abs(turn) < ANOTHER_MOMENT:
            continue
        cycles[own] += turn
        aligned[own] = True
    # Where a turned scene meets another, the phase jumps: no beat is counted across that.
    jumps = np.abs(np.diff(cycles - beats.cycles, prepend=0)) > 1e-9
    return replace(beats, cycles=cycles, aligned=aligned, cuts=beats.cuts | jumps)


def shifted(beats: Beats, stretches: list[Stretch], ticks: np.ndarray, marks: Marks) -> list[Stretch]:
    """With all of a scene's end-diastoles, or all its end-systoles, moved towards its marks.

    The pictures show how long each beat is, so one end-diastole takes the others with it rather than make two beats
    uneven. It takes two marks to move the other end-systoles.
    """
    ahead, scenes = _by_scene(beats, stretches, marks)
    shifts = np.zeros((beats.scenes.max() + 1, 2))
    for scene in np.unique(scenes[scenes >= 0]):
        for half, fewest in enumerate((1, 2)):
            own = (scenes == scene) & (np.abs((marks.cycles - half / 2 + 0.5) % 1 - 0.5) < NEAR_LANDMARK)
            usual = np.median(ahead[own]) if own.sum() >= fewest else 0
            shifts[scene, half] = usual - np.clip(usual, -OWN_BEAT, OWN_BEAT)
    moved = []
    for frames, pictures, timing in stretches:
        nearest = np.interp(timing.ticks, ticks[beats.frames[pictures]], pictures).round().astype(int)
        earlier = shifts[beats.scenes[nearest], (timing.cycles % 1 > 0).astype(int)] * beats.periods[nearest]
        moved.append(Stretch(frames, pictures, timing._replace(ticks=np.maximum.accumulate(timing.ticks - earlier))))
    return moved


def _by_scene(beats: Beats, stretches: list[Stretch], marks: Marks) -> tuple[np.ndarray, np.ndarray]:
    """For each mark, the share of a beat by which it is early, and its scene: -1 where no beat was seen."""
    ahead, scenes = np.zeros(len(marks.frames)), np.full(len(marks.frames), -1)
    for stretch in stretches:
        own, inside, timing = marks.within(stretch), np.isin(marks.frames, stretch.frames), stretch.timing
        pictures = np.searchsorted(beats.frames, own.frames, side="right") - 1
        counted = np.interp(own.ticks, timing.ticks, timing.cycles) + own.ahead_of(timing)
        ahead[inside] = (np.interp(counted, timing.cycles, timing.ticks) - own.ticks) / beats.periods[pictures]
        scenes[inside] = beats.scenes[pictures]
    return ahead, scenes


def through_marks(timing: Timing, marks: Marks) -> tuple[np.ndarray, np.ndarray]:
    """The ticks and cycles of a rising broken line through every mark, and the landmarks that agree with them."""
    ticks, knot_ticks, knots = marks.ticks, timing.ticks.copy(), timing.cycles.copy()
    counted = np.round(np.interp(ticks, knot_ticks, knots) - marks.cycles) + marks.cycles
    beat = 2 * np.diff(knot_ticks).mean()
    for index in range(1, len(ticks)):
        # A second mark, well after the first and no further on: a beat was missed between them.
        if counted[index] <= counted[index - 1] and ticks[index] - ticks[index - 1] > ANOTHER_MOMENT * beat:
            counted[index:] += 1
            knots[knot_ticks > (ticks[index] + ticks[index - 1]) / 2] += 1
    delays = ticks - np.interp(counted, knots, knot_ticks)
    for count, delay in zip(counted, delays, strict=True):
        knot_ticks[np.abs(knots - count) < NEAR_LANDMARK] += delay
    agreeing = np.all((knots[:, None] - counted) * (knot_ticks[:, None] - ticks) > 1e-9, axis=1)
    all_ticks = np.concatenate([knot_ticks[agreeing], ticks])
    order = np.argsort(all_ticks, kind="stable")
    return all_ticks[order], np.maximum.accumulate(np.concatenate([knots[agreeing], counted])[order])
