"""Pyramidal 3D Lucas-Kanade for points, and the paper's loop that fuses it with the detector."""

import numpy as np
from numba import njit

from echotrack.progress import Progress, reporting, silent
from echotrack.tee.contrast import FLAT
from echotrack.tee.registration import solve
from echotrack.tee.sampling import interpolate
from echotrack.tee.scans import STEPS_MM, Frame

_WINDOW_RADII = (9, 6, 4)  # in voxels of each level
_GOOD_MATCH = 0.75
_OUTLIER_GREYS = 30.0


def lucas_kanade(before: Frame, after: Frame, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where `points` (..., 3) went, and the correlation of each one's window before and after."""
    start = points.reshape(-1, 3)
    moved = start
    for level in reversed(range(len(STEPS_MM))):
        step, volumes = STEPS_MM[level], (before.contrast[level], after.contrast[level], before.inside[level])
        moved, match = _follow(*volumes, start / step, moved / step, _WINDOW_RADII[level])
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


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _follow(
    before: np.ndarray, after: np.ndarray, inside: np.ndarray, start: np.ndarray, moved: np.ndarray, radius: int
) -> tuple[np.ndarray, np.ndarray]:
    side = 2 * radius + 3
    window, match = np.empty((side, side, side)), np.zeros(len(start))
    kept = np.empty((side**3, 7))  # offset, gradient and grey of the window's voxels within the sector
    normal, step = np.empty((3, 3)), np.empty(3)
    for n in range(len(start)):
        z, y, x = start[n, 0] - radius - 1, start[n, 1] - radius - 1, start[n, 2] - radius - 1
        for k, j, i in np.ndindex(side, side, side):
            window[k, j, i] = interpolate(before, z + k, y + j, x + i, FLAT)
        count = 0
        for k, j, i in np.ndindex(side - 2, side - 2, side - 2):
            a, b, c = k - radius, j - radius, i - radius
            wanted = (k + j + i) % 2 == 0 and a * a + b * b + c * c <= radius * (radius + 1)  # half of a ball
            if wanted and interpolate(inside, z + k + 1, y + j + 1, x + i + 1, 0.0) > 250:
                kept[count, 0], kept[count, 1], kept[count, 2], kept[count, 6] = a, b, c, window[k + 1, j + 1, i + 1]
                kept[count, 3] = (window[k + 2, j + 1, i + 1] - window[k, j + 1, i + 1]) / 2
                kept[count, 4] = (window[k + 1, j + 2, i + 1] - window[k + 1, j, i + 1]) / 2
                kept[count, 5] = (window[k + 1, j + 1, i + 2] - window[k + 1, j + 1, i]) / 2
                count += 1
        for _ in range(10 if count else 0):
            normal[:], step[:] = 0, 0
            old = new = old_old = new_new = old_new = 0.0
            for p in range(count):
                grey = kept[p, 6]
                seen = interpolate(
                    after, moved[n, 0] + kept[p, 0], moved[n, 1] + kept[p, 1], moved[n, 2] + kept[p, 2], grey
                )
                trust = 1 / (1 + ((grey - seen) / _OUTLIER_GREYS) ** 2)  # against passing leaflets
                for a in range(3):
                    step[a] += trust * kept[p, 3 + a] * (grey - seen)
                    for b in range(3):
                        normal[a, b] += trust * kept[p, 3 + a] * kept[p, 3 + b]
                old, new = old + grey, new + seen
                old_old, new_new, old_new = old_old + grey * grey, new_new + seen * seen, old_new + grey * seen
            spread = (old_old - old * old / count + 1) * (new_new - new * new / count + 1)
            match[n] = (old_new - old * new / count) / np.sqrt(spread)
            for a in range(3):
                normal[a, a] += 1.5 * count  # keeps a featureless window still
            solve(normal, step)
            for a in range(3):
                moved[n, a] += min(max(step[a], -1.0), 1.0)
            if step[0] ** 2 + step[1] ** 2 + step[2] ** 2 < 0.02**2:
                break
    return moved, match
