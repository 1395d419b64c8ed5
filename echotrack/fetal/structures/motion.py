"""How tissue moves from one picture to another. Positions are complex, x + iy with y down."""

from typing import NamedTuple

import cv2
import numpy as np

WINDOW_PX = 17  # 0.45 radii. On phantoms, a wider one takes in the still lung and a narrower one slips on leaflets
SHADING_PX = 41  # wider than a wall: with the contrast of walls taken out, a valve is lost to the still pericardium
NEUTRAL_GREY = 128
ITERATIONS = 3
FLAT_CONTRAST = 0.05  # squared grey levels for each pixel; it keeps a point still where there is nothing to see
_STEPS = np.arange(-(WINDOW_PX // 2) - 1, WINDOW_PX // 2 + 2)
_OFFSETS = _STEPS + 1j * _STEPS[:, None]
_ROUND_WINDOW = np.exp(-0.5 * (4 * np.abs(_OFFSETS) / WINDOW_PX) ** 2).astype(np.float32)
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
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.02),
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    return np.where(found[:, 0] > 0, ends.view(np.complex64)[:, 0], np.nan).astype(complex)


def weighted_shifts(
    source: np.ndarray, target: np.ndarray, points: np.ndarray, weights: np.ndarray, damping: float
) -> np.ndarray:
    """How far points move between two float32 pictures, by Lucas-Kanade in a round window with a weight for each pixel.

    `damping` is how strongly a point is held in place, as a share of the contrast in its window.
    """
    window = points[:, None, None] + _OFFSETS
    before = _sampled(source, window)
    weights = (_ROUND_WINDOW * _sampled(weights, window))[:, 1:-1, 1:-1]
    weights /= weights.sum(axis=(1, 2), keepdims=True)
    shifts = np.zeros(len(points), complex)
    for _ in range(ITERATIONS):
        after = _sampled(target, window + shifts[:, None, None])
        both = (before + after) / 4
        terms = np.stack(
            [
                both[:, 1:-1, 2:] - both[:, 1:-1, :-2],
                both[:, 2:, 1:-1] - both[:, :-2, 1:-1],
                (before - after)[:, 1:-1, 1:-1],
            ],
            axis=1,
        )
        terms = terms.reshape(len(points), 3, -1)
        (xx, xy, xe), (_, yy, ye) = (
            terms[:, :2] * weights.reshape(len(points), 1, -1) @ terms.swapaxes(1, 2)
        ).transpose(1, 2, 0)
        hold = damping * (xx + yy) + FLAT_CONTRAST
        xx, yy, xe, ye = xx + hold, yy + hold, xe - hold * shifts.real, ye - hold * shifts.imag
        shifts += (yy * xe - xy * ye + 1j * (xx * ye - xy * xe)) / (xx * yy - xy * xy)
    return shifts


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
