"""Clips that show the same pictures again: round and round, or to and fro."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from echotrack.fetal.beat.patches import WHOLE_HEART, close_ups, heart_patches, within
from echotrack.fetal.beat.playback import COPY_SHARE, Playback, step_into, usual_step
from echotrack.fetal.image.clip import Clip
from echotrack.fetal.image.probe import ProbeMotion
from echotrack.fetal.image.working_frames import resized
from echotrack.measure.beats import SHORTEST_LOOP

THUMBNAIL_SIZE = (48, 48)
# Of a usual step between pictures: compression leaves no more between two showings, and a live heart strays further.
USUAL_REPEAT, WORST_REPEAT = 0.8, 1.3
MOST_SLIP = 0.12  # frames, between two passes: a steady heart whose beat is nearly a whole number of frames slips more
TURN_FRAMES = 10  # on either side of a turn: more than a heart mirrors about end-systole
CLEAR_MIRROR = 1.5  # times as alike in reverse as forwards
SMOOTH_SEAM = 0.86  # of the greatest difference within a loop: two frames of twelve in a real beat differ by less
SEAM_OVER_STEP = 1.45  # times the longest step within it: a beat later, the speckle has changed too
BETTER_JOIN = 0.8  # of the seam's difference: an end this like another picture belongs beside that one
SEAM_OVER_OTHERS = 1.25  # times the next longest step in a loop, which must have a seam somewhere
FEWEST_PICTURES = 4


class FirstPass(NamedTuple):
    length: int  # the whole clip's, if it shows nothing again
    turns_back: bool = False


def first_pass(clip: Clip) -> FirstPass:
    """The frames before the clip starts again, or starts to play backwards."""
    if len(clip) < 2 * SHORTEST_LOOP:
        return FirstPass(len(clip))
    inside = resized(clip.reduction.mask, THUMBNAIL_SIZE) > 0
    pictures = np.array([resized(frame, THUMBNAIL_SIZE)[inside] for frame in clip.frames], np.float32)
    step = usual_step(_distances(pictures[1:], pictures[:-1]))
    turn = _first_turn(pictures, step)
    return FirstPass(_loop_length(pictures, step)) if turn is None else FirstPass(turn + 1, turns_back=True)


def _distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(first - second).sum(axis=1) / max(first.shape[1], 1))


def _shown_again(pictures: np.ndarray, later: np.ndarray, step: float) -> bool:
    """Whether `pictures` show some motion, and `later` are the same ones."""
    if np.count_nonzero(_distances(pictures[1:], pictures[:-1]) > COPY_SHARE * step) < SHORTEST_LOOP - 1:
        return False
    usual, worst = np.quantile(_distances(pictures, later), [0.5, 0.98])
    if usual >= USUAL_REPEAT * step or worst >= WORST_REPEAT * step:
        return False
    motion = np.gradient(pictures + later, axis=0) / 2
    return bool(abs(np.vdot(later - pictures, motion)) < MOST_SLIP * np.vdot(motion, motion))


def _loop_length(pictures: np.ndarray, step: float) -> int:
    count = len(pictures)
    like_the_first = np.flatnonzero(_distances(pictures, pictures[0]) < WORST_REPEAT * step)
    for length in like_the_first[like_the_first >= SHORTEST_LOOP].tolist():
        if _shown_again(pictures[np.arange(length, count) % length], pictures[length:], step):
            return int(length)
    return count


def _first_turn(pictures: np.ndarray, step: float) -> int | None:
    """The last frame before the pictures come in reverse. It may be shown twice."""
    turns = []
    for twice in (0, 1):
        span = 2 * TURN_FRAMES + twice
        for first in np.flatnonzero(_distances(pictures[span:], pictures[:-span]) < WORST_REPEAT * step).tolist():
            around = pictures[first : first + span + 1]
            before, after = around[:TURN_FRAMES], around[: -TURN_FRAMES - 1 : -1]
            if _shown_again(before, after, step) and not _repeats_forwards(around, _distances(before, after)):
                turns.append(first + TURN_FRAMES)
    return min(turns, default=None)


def _repeats_forwards(pictures: np.ndarray, mirrored: np.ndarray) -> bool:
    """A beat of few frames is nearly its own mirror image, but is then at least as like the next beat."""
    forwards = (_distances(pictures[lag:], pictures[:-lag]) for lag in range(SHORTEST_LOOP, 2 * TURN_FRAMES - 2))
    return bool(min(map(np.median, forwards)) < CLEAR_MIRROR * np.median(mirrored))


def with_seam(playback: Playback, clip: Clip, poses: np.ndarray) -> Playback:
    """A loop's first pass, cut at the seam if the clip starts part-way through the loop."""
    steps = np.array([step_into(clip, frame, poses[frame]) for frame in range(1, len(playback.cuts) + 1)])
    is_seam = steps > SEAM_OVER_OTHERS * np.sort(steps)[-2]
    return replace(playback, cuts=playback.cuts | np.append(False, is_seam[:-1]))


def replayed(clip: Clip, frames: np.ndarray) -> Clip:
    """These frames of a loop, each as long after the one before as the loop's own frames are."""
    times_s = None if clip.times_s is None else np.cumsum(np.diff(clip.times_s)[np.roll(frames, 1)])
    probe = ProbeMotion(clip.probe.turns[frames], clip.probe.shifts[frames])
    pictures = [clip.frames[frame] for frame in frames]
    return replace(clip, frames=pictures, repeats=clip.repeats[frames], probe=probe, times_s=times_s)


def runs_round(clip: Clip, playback: Playback, poses: np.ndarray) -> bool:
    """Whether the last picture of a loop's first pass leads on to the first, as any of them does to the next."""
    frames = np.flatnonzero(playback.fresh)
    if len(frames) < FEWEST_PICTURES:
        return False
    patches = within(heart_patches(close_ups(clip, frames, poses)), WHOLE_HEART)
    distances, half = np.array([np.linalg.norm(patches - patch, axis=1) for patch in patches]), len(frames) // 2
    as_near_in_time = np.abs(frames - frames[:, None]) <= len(playback.fresh) - frames[-1]
    seam, longest_step = distances[-1, 0], max(np.diagonal(distances, 1).max(), distances[as_near_in_time].max())
    other_joins = np.r_[distances[-1, 1:half], distances[0, half:-1]]
    is_small = seam < min(SMOOTH_SEAM * distances.max(), SEAM_OVER_STEP * longest_step)
    return bool(is_small and other_joins.min() > BETTER_JOIN * seam)
