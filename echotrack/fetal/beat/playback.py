"""What the export did to a clip: pictures shown twice, freezes, lost frames, cuts and loops."""

from dataclasses import dataclass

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
LEAST_STEP = 0.3  # grey levels, as a root mean square: pictures that all differ by less are one picture
SHORTEST_FREEZE = 2.5  # frame intervals; screen capture often shows a picture twice
FREEZE_OVER_USUAL = 1.5  # times the hold that nine pictures in ten keep within
CUT_OVER_USUAL = 2.0  # times the step that nine nearby ones in ten keep within
NEARBY_STEPS = 41
SMOOTH_SEAM = 0.8  # of the greatest difference within a loop: two frames of twelve in a real beat differ by less
SEAM_OVER_STEP = 1.45  # times the longest step within it: a beat later, the speckle has changed too
BETTER_JOIN = 0.8  # of the seam's difference: an end this like another picture belongs beside that one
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
        fresh = steps > max(COPY_SHARE * _usual(steps), LEAST_STEP)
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


def _step(clip: Clip, frame: int, pose: np.ndarray) -> float:
    side, centre = round(2 * SURROUNDINGS_REACH * pose[3]), (round(pose[0]), round(pose[1]))
    before, after = (cv2.getRectSubPix(clip.frames[at], (side | 1,) * 2, centre) for at in (frame - 1, frame))
    change = resized(cv2.subtract(after, before, dtype=cv2.CV_32F), (SURROUNDINGS_SIZE,) * 2)
    return float(cv2.meanStdDev(change)[1][0, 0])


def _usual(steps: np.ndarray) -> float:
    """The step between two live pictures, however much of the clip is frozen."""
    live = steps[steps > max(np.quantile(steps, 0.95) / 8, LEAST_STEP)]
    return float(np.median(live)) if len(live) else 0.0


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
    same = COPY_SHARE * _usual(steps)
    for length in np.flatnonzero(distances(pictures, pictures[0]) < same).tolist():
        moves = np.count_nonzero(steps[: min(length, count - length)] > same) >= SHORTEST_LOOP
        if moves and np.quantile(distances(pictures[length:], pictures[:-length]), 0.98) < same:
            return int(length)
    return count


def runs_round(clip: Clip, frames: np.ndarray, poses: np.ndarray) -> bool:
    """Whether the last of a loop's fresh `frames` leads on to the first, as any of them does to the next."""
    if len(frames) < FEWEST_PICTURES:
        return False
    patches = within(heart_patches(close_ups(clip, frames, poses)), WHOLE_HEART)
    distances, half = np.array([np.linalg.norm(patches - patch, axis=1) for patch in patches]), len(frames) // 2
    seam, longest_step = distances[-1, 0], np.diagonal(distances, 1).max()
    other_joins = np.r_[distances[-1, 1:half], distances[0, half:-1]]
    is_small = seam < min(SMOOTH_SEAM * distances.max(), SEAM_OVER_STEP * longest_step)
    return bool(is_small and other_joins.min() > BETTER_JOIN * seam)
