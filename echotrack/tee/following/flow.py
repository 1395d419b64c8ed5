"""Pyramidal 3D Lucas-Kanade for points, and the paper's loop that fuses it with the detector."""

from functools import cache

import numpy as np

from echotrack.progress import Progress, reporting, silent
from echotrack.tee.following.registration import moments, solve
from echotrack.tee.image.contrast import FLAT
from echotrack.tee.image.kernels import inlined, kernel
from echotrack.tee.image.sampling import by_axis, interpolate, lattice, place
from echotrack.tee.image.scans import STEPS_MM, Frame

_WINDOW_RADII = (9, 6, 4)  # in voxels of each level
_GOOD_MATCH = 0.75  # a correlation from which a window gets its full weight in the fusion
_OUTLIER_GREYS = 30.0  # a residual that gets half of the weight
# In voxels. Descent finds its way from about one voxel off, and a root can move two between frames.
_COARSEST_STARTS = lattice(*[np.arange(-1, 2)] * 3)


def lucas_kanade(before: Frame, after: Frame, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where `points` (..., 3) went, and the correlation of each one's window before and after."""
    start = points.reshape(-1, 3)
    moved = start
    for level in reversed(range(len(STEPS_MM))):
        step, volumes = STEPS_MM[level], (before.contrast[level], after.contrast[level], before.inside[level])
        starts = _COARSEST_STARTS if step == STEPS_MM[-1] else _COARSEST_STARTS[:0]
        moved, match = _follow(*volumes, start / step, moved / step, starts, *_window(_WINDOW_RADII[level]))
        moved *= step
    return moved.reshape(points.shape), match.reshape(points.shape[:-1])


def follow(
    frames: list[Frame],
    start: int,
    points: np.ndarray,
    detections: tuple[np.ndarray, np.ndarray] | None,
    weight: float,
    progress: Progress = silent,
) -> tuple[np.ndarray, np.ndarray]:
    """Tracks `points` from frame `start` to both ends. Gives each frame's points and their windows' correlation.

    With `detections`, points (T, ..., 3) and their probabilities, each frame's result is `weight` of the tracker's
    and the rest the detector's, and it is from there that the tracker goes on. A bad match or an unlikely detection
    has less weight.
    """
    track, match = np.empty((len(frames), *points.shape)), np.ones((len(frames), *points.shape[:-1]))
    track[start] = points
    for before, after in reporting(outwards(start, len(frames)), len(frames) - 1, "Following the flow", progress):
        track[after], match[after] = lucas_kanade(frames[before], frames[after], track[before])
        if detections is not None:
            found, probability = detections[0][after], detections[1][after]
            tracked = weight * np.clip(match[after] / _GOOD_MATCH, 0.05, 1) ** 2
            share = (tracked / (tracked + (1 - weight) * np.maximum(probability, 0.02) ** 2))[..., None]
            track[after] = share * track[after] + (1 - share) * found
    return track, match


def outwards(start: int, count: int) -> list[tuple[int, int]]:
    """The steps (from, to) from frame `start` to the last frame, then from `start` to the first."""
    return [(t - 1, t) for t in range(start + 1, count)] + [(t + 1, t) for t in reversed(range(start))]


@cache
def _window(radius: int) -> tuple[np.ndarray, np.ndarray]:
    """A window is every other voxel of a ball. Gives the offsets to read, its own first, and (axis, side, voxel)
    where each of its voxels' neighbours lies among them."""
    cube = lattice(*[np.arange(-radius, radius + 1)] * 3)
    ball = cube[((cube + radius).sum(axis=1) % 2 == 0) & ((cube**2).sum(axis=1) <= radius * (radius + 1))]
    steps = np.stack([-np.eye(3), np.eye(3)], axis=1)
    neighbours, places = np.unique((ball + steps[:, :, None]).reshape(-1, 3), axis=0, return_inverse=True)
    return by_axis(np.vstack([ball, neighbours])), (len(ball) + places).reshape(3, 2, -1).astype(np.uint32)


@kernel
def _follow(
    before: np.ndarray,
    after: np.ndarray,
    inside: np.ndarray,
    start: np.ndarray,
    moved: np.ndarray,
    starts: np.ndarray,
    offsets: np.ndarray,
    neighbours: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    count, match = neighbours.shape[2], np.zeros(len(start))
    ball, gradient = offsets[:, :count].copy(), np.empty((3, count), np.float32)
    trust, residual = np.empty(count, np.float32), np.empty(count, np.float32)
    normal, step = np.empty((3, 3)), np.empty(3)
    for n in range(len(start)):
        window = interpolate(before, place(_shift(start[n]), offsets), FLAT)
        present = (interpolate(inside, place(_shift(start[n]), ball), 0.0) > 250).astype(np.float32)
        covered = int(present.sum())
        for axis in range(3):
            for p in range(count):
                gradient[axis, p] = (window[neighbours[axis, 1, p]] - window[neighbours[axis, 0, p]]) / 2
        best = -np.inf
        for shift in starts[: len(starts) if covered else 0]:
            seen = interpolate(after, place(_shift(start[n] + shift), ball), FLAT)
            correlation = moments(window[:count], seen, present)[3]
            if correlation > best:
                best = correlation
                for a in range(3):
                    moved[n, a] = start[n, a] + shift[a]
        for _ in range(10 if covered else 0):
            seen = interpolate(after, place(_shift(moved[n]), ball), -1.0)
            for p in range(count):
                seen[p] = seen[p] if seen[p] >= 0 else window[p]
                residual[p] = window[p] - seen[p]
                outlying = residual[p] / np.float32(_OUTLIER_GREYS)
                trust[p] = present[p] / (np.float32(1) + outlying * outlying)  # against passing leaflets
            match[n] = moments(window[:count], seen, present)[3]
            for a in range(3):
                step[a] = _weighted_product(trust, gradient[a], residual)
                for b in range(a + 1):
                    normal[a, b] = normal[b, a] = _weighted_product(trust, gradient[a], gradient[b])
                normal[a, a] += 1.5 * covered  # keeps a featureless window still
            solve(normal, step)
            for a in range(3):
                moved[n, a] += min(max(step[a], -1.0), 1.0)
            if step[0] ** 2 + step[1] ** 2 + step[2] ** 2 < 0.02**2:
                break
    return moved, match


@inlined
def _shift(point: np.ndarray) -> np.ndarray:
    pose = np.zeros((3, 4))
    for axis in range(3):
        pose[axis, axis], pose[axis, 3] = 1, point[axis]
    return pose


@inlined
def _weighted_product(weights: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.float32:
    total = np.float32(0)
    for p in range(len(weights)):
        total += weights[p] * first[p] * second[p]
    return total
