"""Motion between working frames: dense flow, and frames that only repeat the one before."""

from typing import NamedTuple

import cv2
import numpy as np

from echotrack.fetal.image.working_frames import resized
from echotrack.fetal.parameters import POOLING, REACH

FLOW_PER_CELL = 2  # vectors along a cell's side: more cost more and add nothing, and fewer blur the phase
REPEAT_SHARE = 0.3  # a frame that changes less than this share of what recent frames do is a repeat


class Flow(NamedTuple):
    """For each cell, (rows, cols, 2) in working pixels, x then y."""

    own: np.ndarray
    bulk: np.ndarray  # what a whole window shares: the probe's motion, not the heart's

    @classmethod
    def between(cls, previous: np.ndarray, current: np.ndarray) -> "Flow":
        """By Farneback's method, with a window of about 10 working pixels."""
        rows, cols = (side // POOLING for side in current.shape)
        size = cols * FLOW_PER_CELL, rows * FLOW_PER_CELL
        before, after = (resized(frame[: rows * POOLING, : cols * POOLING], size) for frame in (previous, current))
        flow = cv2.calcOpticalFlowFarneback(before, after, None, 0.5, 1, 7, 1, 1, 0.55, 0)
        flow = resized(flow, (cols, rows)) * np.float32(POOLING / FLOW_PER_CELL)
        bulk = cv2.blur(flow, (2 * REACH + 1,) * 2)
        return cls(flow - bulk, bulk)


class RepeatDetector:
    """Screen capture repeats frames. Such a frame shows no motion, though the heart moved."""

    def __init__(self) -> None:
        self._previous: np.ndarray | None = None
        self._usual_change = 0.0

    def is_repeat(self, frame: np.ndarray) -> bool:
        previous, self._previous = self._previous, frame
        if previous is None:
            return False
        change = cv2.norm(previous, frame, cv2.NORM_L2)
        repeat = change <= REPEAT_SHARE * self._usual_change
        # One cut or jolt must not make the ordinary frames after it look like repeats.
        capped = min(change, 2 * self._usual_change) if self._usual_change else change
        self._usual_change += (capped - self._usual_change) * (0.2 if self._usual_change else 1)
        return repeat
