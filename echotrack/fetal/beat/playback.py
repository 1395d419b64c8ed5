"""What the export did to a clip: pictures shown twice, freezes, lost frames, cuts and loops."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from echotrack.fetal.beat.patches import WHOLE_HEART, close_ups, heart_patches, within
from echotrack.fetal.image.clip import Clip
from echotrack.fetal.image.working_frames import resized
from echotrack.measure.beats import SHORTEST_LOOP, after_gaps

SURROUNDINGS_REACH, SURROUNDINGS_SIZE = 1.8, 40  # radii and pixels: short of any trace that scrolls beside the scan
THUMBNAIL_SIZE = (48, 48)
COPY_SHARE = 0.25  # of a usual step between pictures: compression leaves less between two copies, and a live scan more
TOUCH_UP_SHARE = 0.5  # of it, and of the step before: an encoder goes on sharpening a picture that is shown again
# Of a usual step: compression leaves no more between a loop's passes. A live heart strays further within a beat or two.
USUAL_REPEAT, WORST_REPEAT = 0.8, 1.3
LEAST_STEP = 0.3  # grey levels, as a root mean square: pictures that all differ by less are one picture
SHORTEST_FREEZE = 2.5  # frame intervals; screen capture often shows a picture twice
FREEZE_OVER_USUAL = 1.5  # times the hold that nine pictures in ten keep within
CUT_OVER_USUAL = 2.0  # times the step that nine nearby ones in ten keep within
NEARBY_STEPS = 41
SMOOTH_SEAM = 0.86  # of the greatest difference within a loop: two frames of twelve in a real beat differ by less
SEAM_OVER_STEP = 1.45  # times the longest step within it: a beat later, the speckle has changed too
BETTER_JOIN = 0.8  # of the seam's difference: an end this like another picture belongs beside that one
SEAM_OVER_OTHERS = 1.25  # times the next longest step in a loop, which must have a seam somewhere
FEWEST_PICTURES = 4


@dataclass(frozen=True, eq=False)
class Playback:
    """Arrays are (frames,), over a loop's first pass or else the whole clip."""

    ticks: np.ndarray  # each frame's time, in usual frame intervals
    steps: np.ndarray  # how much the heart's surroundings changed since the frame before, over what is usual
    fresh: np.ndarray  # shows a new picture
    frozen: np.ndarray
    gaps: np.ndarray  # the times show that frames were lost before this one
    cuts: np.ndarray  # the frame follows a freeze, lost frames or another scene

    @classmethod
    def of(cls, clip: Clip, poses: np.ndarray) -> "Playback":
        """Of the clip's first frames, as many as there are `poses` (frames, 4)."""
        count = len(poses)
        ticks = np.arange(count, dtype=float)
        if clip.times_s is not None and count > 1:
            ticks = (clip.times_s[:count] - clip.times_s[0]) / np.median(np.diff(clip.times_s))
        steps = np.array([0.0, *(_step(clip, frame, poses[frame]) for frame in range(1, count))])
        usual = _usual(steps)
        touched_up = steps < TOUCH_UP_SHARE * np.minimum(np.roll(steps, 1), usual)
        fresh = (steps > max(COPY_SHARE * usual, LEAST_STEP)) & ~touched_up
        fresh[0] = True

        shown = np.flatnonzero(fresh)
        holds = np.diff(shown, append=count)
        longest_hold = max(SHORTEST_FREEZE, FREEZE_OVER_USUAL * np.quantile(holds, 0.9, method="lower"))
        frozen = np.repeat((holds > longest_hold) | (len(shown) == 1), holds) & ~fresh
        nearby = sliding_window_view(np.pad(steps[shown], NEARBY_STEPS // 2, mode="reflect"), NEARBY_STEPS)
        steps[shown] /= np.quantile(nearby, 0.9, axis=1) + LEAST_STEP
        gaps = after_gaps(ticks)
        cuts = gaps | (fresh & (steps > CUT_OVER_USUAL))
        cuts[1:] |= frozen[:-1] & fresh[1:]
        return cls(ticks, np.where(fresh, steps, 0), fresh, frozen, gaps, cuts)

    def with_seam(self, clip: Clip, poses: np.ndarray) -> "Playback":
        """Of a loop's first pass, cut at the seam if the clip starts part-way through the loop."""
        steps = np.array([_step(clip, frame, poses[frame]) for frame in range(1, len(self.cuts) + 1)])
        is_seam = steps > SEAM_OVER_OTHERS * np.sort(steps)[-2]
        return replace(self, cuts=self.cuts | np.append(False, is_seam[:-1]))


def _step(clip: Clip, frame: int, pose: np.ndarray) -> float:
    side, centre = round(2 * SURROUNDINGS_REACH * pose[3]), (round(pose[0]), round(pose[1]))
    before, after = (cv2.getRectSubPix(clip.frames[at], (side | 1,) * 2, centre) for at in (frame - 1, frame))
    change = resized(cv2.subtract(after, before, dtype=cv2.CV_32F), (SURROUNDINGS_SIZE,) * 2)
    return float(cv2.meanStdDev(change)[1][0, 0])


def _usual(steps: np.ndarray) -> float:
    """The step between two live pictures, however many frames are copies: half of all change comes in longer ones."""
    live = np.sort(steps[steps > LEAST_STEP])
    if len(live) == 0:
        return 0.0
    change = np.cumsum(np.minimum(live, np.quantile(live, 0.9)))  # a cut counts as no more than a long step
    return float(live[np.searchsorted(change, change[-1] / 2)])


def loop_length(clip: Clip) -> int:
    """After how many frames the whole clip shows the same pictures again; its own length if it never does."""
    count = len(clip)
    if count < 2 * SHORTEST_LOOP:
        return count
    inside = resized(clip.reduction.mask, THUMBNAIL_SIZE) > 0
    pictures = np.array([resized(frame, THUMBNAIL_SIZE)[inside] for frame in clip.frames], np.float32)

    def distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.sqrt(np.square(first - second).sum(axis=1) / max(inside.sum(), 1))

    steps = distances(pictures[1:], pictures[:-1])
    step = _usual(steps)

    def from_first_pass(length: int) -> np.ndarray:
        return distances(pictures[length:], pictures[np.arange(length, count) % length])

    for length in np.flatnonzero(distances(pictures, pictures[0]) < WORST_REPEAT * step).tolist():
        if np.count_nonzero(steps[: min(length, count - length)] > COPY_SHARE * step) >= SHORTEST_LOOP:
            usual, worst = np.quantile(from_first_pass(length), [0.5, 0.98])
            is_best = length + 1 == count or usual <= np.median(from_first_pass(length + 1))
            if is_best and usual < USUAL_REPEAT * step and worst < WORST_REPEAT * step:
                return int(length)
    return count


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
