"""How tissue moves from one picture to another. Positions are complex, x + iy with y down."""

from typing import NamedTuple

import cv2
import numpy as np

WINDOW_PX = 17  # 0.45 radii. On phantoms, a wider one takes in the still lung and a narrower one slips on leaflets
SHADING_PX = 41  # wider than a wall: with the contrast of walls taken out, a valve is lost to the still pericardium
NEUTRAL_GREY = 128
AGREEMENT_PX = 2.0
FEWEST_MATCHES = 5


class Similarity(NamedTuple):
    """z -> factor * z + shift."""

    factor: complex = 1
    shift: complex = 0

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self.factor * points + self.shift

    def then(self, other: "Similarity") -> "Similarity":
        return Similarity(other.factor * self.factor, other.factor * self.shift + other.shift)

    @property
    def inverse(self) -> "Similarity":
        return Similarity(1 / self.factor, -self.shift / self.factor)

    @property
    def matrix(self) -> np.ndarray:
        """(2, 3), as OpenCV takes it."""
        factor, shift = complex(self.factor), complex(self.shift)
        return np.array([[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag]])


def texture(picture: np.ndarray) -> np.ndarray:
    """The picture less its finest speckle and its broad shading, which changes with gain and shadows."""
    shading = cv2.blur(picture, (SHADING_PX, SHADING_PX))
    return cv2.addWeighted(cv2.GaussianBlur(picture, (3, 3), 0), 1, shading, -1, NEUTRAL_GREY)


def matched(source: np.ndarray, target: np.ndarray, points: np.ndarray, guesses: np.ndarray, levels: int) -> np.ndarray:
    """Where points of one texture lie in another, by Lucas-Kanade from `guesses`. NaN where it shows nothing."""
    ends, found, _ = cv2.calcOpticalFlowPyrLK(
        source,
        target,
        _pairs(points),
        _pairs(guesses),
        winSize=(WINDOW_PX, WINDOW_PX),
        maxLevel=levels - 1,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 6, 0.05),
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    return np.where(found[:, 0] > 0, ends.view(np.complex64)[:, 0], np.nan).astype(complex)


def common_motion(starts: np.ndarray, ends: np.ndarray) -> tuple[Similarity | None, float]:
    """The motion that most of the matches share, and the share of them that agree with it."""
    found = np.isfinite(ends)
    if found.sum() < FEWEST_MATCHES:
        return None, 0.0
    matrix, agreeing = cv2.estimateAffinePartial2D(
        _pairs(starts[found]), _pairs(ends[found]), ransacReprojThreshold=AGREEMENT_PX, maxIters=100
    )
    if matrix is None or agreeing.sum() < FEWEST_MATCHES:
        return None, 0.0
    return Similarity(complex(*matrix[:, 0]), complex(*matrix[:, 2])), float(agreeing.mean())


def _pairs(points: np.ndarray) -> np.ndarray:
    return points.astype(np.complex64).view(np.float32).reshape(-1, 2)
