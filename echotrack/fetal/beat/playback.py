"""What the export did to a clip: pictures shown twice, freezes, lost frames and cuts."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from echotrack.fetal.image.clip import Clip
from echotrack.fetal.image.working_frames import resized
from echotrack.measure.beats import after_gaps

SURROUNDINGS_REACH, SURROUNDINGS_SIZE = 1.8, 40  # radii and pixels: short of any trace that scrolls beside the scan
COPY_SHARE = 0.25  # of a usual step between pictures: compression leaves less between two copies, and a live scan more
TOUCH_UP_SHARE = 0.5  # of it, and of the step before: an encoder goes on sharpening a picture that is shown again
LEAST_STEP = 0.3  # grey levels, as a root mean square: pictures that all differ by less are one picture
SHORTEST_FREEZE = 2.5  # frame intervals; screen capture often shows a picture twice
FREEZE_OVER_USUAL = 1.5  # times the hold that nine pictures in ten keep within
CUT_OVER_USUAL = 2.0  # times the step that nine nearby ones in ten keep within
NEARBY_STEPS = 41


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
        steps = np.array([0.0, *(step_into(clip, frame, poses[frame]) for frame in range(1, count))])
        usual = usual_step(steps)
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


def step_into(clip: Clip, frame: int, pose: np.ndarray) -> float:
    """How much the heart's surroundings changed since the frame before, in grey levels."""
    side, centre = round(2 * SURROUNDINGS_REACH * pose[3]), (round(pose[0]), round(pose[1]))
    before, after = (cv2.getRectSubPix(clip.frames[at], (side | 1,) * 2, centre) for at in (frame - 1, frame))
    change = resized(cv2.subtract(after, before, dtype=cv2.CV_32F), (SURROUNDINGS_SIZE,) * 2)
    return float(cv2.meanStdDev(change)[1][0, 0])


def usual_step(steps: np.ndarray) -> float:
    """The step between two live pictures, however many frames are copies: half of all change comes in longer ones."""
    live = np.sort(steps[steps > LEAST_STEP])
    if len(live) == 0:
        return 0.0
    change = np.cumsum(np.minimum(live, np.quantile(live, 0.9)))  # a cut counts as no more than a long step
    return float(live[np.searchsorted(change, change[-1] / 2)])
