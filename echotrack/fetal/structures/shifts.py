"""Lucas-Kanade in a round window, with a weight for each pixel, which OpenCV's lacks. Positions are x + iy, y down."""

import numpy as np
from numba import njit

from echotrack.fetal.structures.motion import WINDOW_PX

MARGIN_PX = WINDOW_PX // 2 + 2  # of a picture, in which a window and its slopes do not fit
ITERATIONS, SETTLED_PX = 5, 0.05  # at most so many, or until a point moves by less
FLAT_CONTRAST = 0.05  # squared grey levels for each pixel; it keeps a point still where there is nothing to see
_STEPS = np.arange(WINDOW_PX) - WINDOW_PX // 2
_REACH = np.hypot(_STEPS, _STEPS[:, None]) / (WINDOW_PX / 2)
ROUND_WINDOW = (np.exp(-2 * _REACH**2) * (_REACH <= 1)).astype(np.float32)


def shifts(
    sources: np.ndarray,
    targets: np.ndarray,
    pairs: np.ndarray,
    points: np.ndarray,
    weights: np.ndarray,
    damping: float,
    guesses: np.ndarray | complex = 0j,
) -> np.ndarray:
    """How far each row of `points` moves between the pictures in that row of `pairs`, (rows, 2) indices.

    `sources` and `targets` are stacks of float32 pictures, and `weights` is one. `damping` is how strongly a point
    is held in place, as a share of the contrast in its window. One that is unknown or in the margin does not move.
    The search starts from `guesses`.
    """
    height, width = weights.shape
    x, y = points.real, points.imag
    fits = (x >= MARGIN_PX) & (x < width - MARGIN_PX) & (y >= MARGIN_PX) & (y < height - MARGIN_PX)
    jobs = np.ascontiguousarray(pairs[np.nonzero(fits)[0]], np.int64)
    starts = np.broadcast_to(guesses, points.shape)[fits]
    steps = np.column_stack([starts.real, starts.imag])
    scratch = np.empty((WINDOW_PX + 2,) * 2, np.float32), np.empty((3, WINDOW_PX, WINDOW_PX), np.float32)
    _solve(sources, targets, jobs, x[fits], y[fits], weights, ROUND_WINDOW, float(damping), *scratch, steps)
    moved = np.zeros(points.shape, complex)
    moved[fits] = steps[:, 0] + 1j * steps[:, 1]
    return moved


@njit(cache=True, nogil=True, fastmath=True)
def _sample(picture: np.ndarray, x: float, y: float, window: np.ndarray) -> None:
    """Fills a square window around (x, y), or the nearest one that fits. All its pixels share one interpolation."""
    side = window.shape[0]
    x = min(max(x - side // 2, 0.0), picture.shape[1] - side - 1.0)
    y = min(max(y - side // 2, 0.0), picture.shape[0] - side - 1.0)
    left, top = int(x), int(y)
    right_share, lower_share = np.float32(x - left), np.float32(y - top)
    for row in range(side):
        for col in range(side):
            upper, lower = np.uint64(top + row), np.uint64(top + row + 1)  # unsigned, so not checked for wrapping
            near, far = np.uint64(left + col), np.uint64(left + col + 1)
            above = picture[upper, near] + right_share * (picture[upper, far] - picture[upper, near])
            below = picture[lower, near] + right_share * (picture[lower, far] - picture[lower, near])
            window[row, col] = above + lower_share * (below - above)


@njit(cache=True, nogil=True, fastmath=True)
def _solve(
    sources: np.ndarray,
    targets: np.ndarray,
    jobs: np.ndarray,
    xs: np.ndarray,
    ys: np.ndarray,
    weights: np.ndarray,
    round_window: np.ndarray,
    damping: float,
    before: np.ndarray,
    scratch: np.ndarray,
    steps: np.ndarray,
) -> None:
    window, weighted_x, weighted_y = scratch[0], scratch[1], scratch[2]
    zero, half = np.float32(0), np.float32(0.5)
    for job in range(len(jobs)):
        _sample(sources[jobs[job, 0]], xs[job], ys[job], before)
        _sample(weights, xs[job], ys[job], window)
        total = xx = xy = yy = zero
        for row in range(WINDOW_PX):
            for col in range(WINDOW_PX):
                weight = window[row, col] * round_window[row, col]
                slope_x = half * (before[row + 1, col + 2] - before[row + 1, col])
                slope_y = half * (before[row + 2, col + 1] - before[row, col + 1])
                weighted_x[row, col], weighted_y[row, col] = weight * slope_x, weight * slope_y
                total += weight
                xx += weight * slope_x * slope_x
                xy += weight * slope_x * slope_y
                yy += weight * slope_y * slope_y
        hold = damping * (xx + yy) + FLAT_CONTRAST * total
        determinant = (xx + hold) * (yy + hold) - xy * xy
        step_x, step_y = steps[job, 0], steps[job, 1]
        for _ in range(ITERATIONS):
            _sample(targets[jobs[job, 1]], xs[job] + step_x, ys[job] + step_y, window)
            miss_x = miss_y = zero
            for row in range(WINDOW_PX):
                for col in range(WINDOW_PX):
                    miss = before[row + 1, col + 1] - window[row, col]
                    miss_x += weighted_x[row, col] * miss
                    miss_y += weighted_y[row, col] * miss
            pull_x, pull_y = miss_x - hold * step_x, miss_y - hold * step_y
            further_x = ((yy + hold) * pull_x - xy * pull_y) / determinant
            further_y = ((xx + hold) * pull_y - xy * pull_x) / determinant
            step_x, step_y = step_x + further_x, step_y + further_y
            if abs(further_x) + abs(further_y) < SETTLED_PX:
                break
        steps[job, 0], steps[job, 1] = step_x, step_y
