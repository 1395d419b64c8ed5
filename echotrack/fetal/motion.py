"""Motion between working frames: dense flow, and frames that only repeat the one before."""

import cv2
import numpy as np

from echotrack.fetal.parameters import WINDOW_PX

REPEAT_SHARE = 0.3  # a frame that changes less than this share of what recent frames do is a repeat


def dense_flow(previous: np.ndarray, current: np.ndarray) -> np.ndarray:
    """Farneback's flow, (rows, cols, 2) in pixels, x then y."""
    return cv2.calcOpticalFlowFarneback(previous, current, None, 0.5, 1, 10, 1, 7, 1.5, 0)


def bulk_flow(flow: np.ndarray) -> np.ndarray:
    """The part of `flow` that a whole window shares: the probe's motion, not the heart's."""
    return cv2.blur(flow, (2 * WINDOW_PX + 1,) * 2)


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
