"""How tissue moves from one picture to another. Positions are complex, x + iy with y down."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

WINDOW_PX = 17  # 0.45 radii. On phantoms, a wider one takes in the still lung and a narrower one slips on leaflets
SHADING_PX = 41  # wider than a wall: with the contrast of walls taken out, a valve is lost to the still pericardium
NEUTRAL_GREY = 128
ITERATIONS = 3
FLAT_CONTRAST = 0.05  # squared grey levels for each pixel; it keeps a point still where there is nothing to see
_STEPS = np.arange(WINDOW_PX) - WINDOW_PX // 2
_SQUARE = (_STEPS + 1j * _STEPS[:, None]).astype(np.complex64)
_OFFSETS = _SQUARE[np.abs(_SQUARE) <= WINDOW_PX / 2]
_ROUND_WINDOW = np.exp(-0.5 * (4 * np.abs(_OFFSETS) / WINDOW_PX) ** 2)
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


def shifts_to(
    source: np.ndarray, targets: Sequence[np.ndarray], points: np.ndarray, weights: np.ndarray, damping: float
) -> np.ndarray:
    """(targets, points): how far points move from one float32 picture to each of some others.

    It is Lucas-Kanade in a round window, with a weight for each pixel of the source.
    `damping` is how strongly a point is held in place, as a share of the contrast in its window.
    """
    windows = points.astype(np.complex64)[:, None] + _OFFSETS
    before, *around = _sampled(source, np.concatenate([windows + step for step in (0, 1, -1, 1j, -1j)])).reshape(
        5, len(points), -1
    )
    slopes = np.stack([around[0] - around[1], around[2] - around[3]], axis=1) / 2
    weights = _ROUND_WINDOW * _sampled(weights, windows)
    weighted = slopes * (weights / weights.sum(axis=1, keepdims=True))[:, None]
    contrast = weighted @ slopes.swapaxes(1, 2)
    hold = (damping * np.trace(contrast, axis1=1, axis2=2) + FLAT_CONTRAST)[:, None]
    inverse = np.linalg.inv(contrast + hold[..., None] * np.eye(2, dtype=np.float32))
    shifts = np.zeros((len(targets), len(points), 2), np.float32)
    for _ in range(ITERATIONS):
        moved = windows + shifts.view(np.complex64)
        misses = before - np.array([_sampled(target, where) for target, where in zip(targets, moved, strict=True)])
        pull = (weighted @ misses[..., None])[..., 0] - hold * shifts
        shifts += (inverse @ pull[..., None])[..., 0]
    return shifts.view(np.complex64)[..., 0].astype(complex)


def _sampled(picture: np.ndarray, points: np.ndarray) -> np.ndarray:
    where = _pairs(points).reshape(len(points), -1, 2)
    return cv2.remap(picture, where, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE).reshape(points.shape)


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
