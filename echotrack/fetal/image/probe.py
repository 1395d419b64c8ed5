"""How the probe moved the whole scene, from frame to frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median  # NumPy's is ten times slower on so few values
from typing import Any

import cv2
import numpy as np

from echotrack.progress import Progress, reporting
from echotrack.threads import thread_map

GRID = 9  # points along each side
WINDOW = 15  # pixels of a halved frame
LUCAS_KANADE: dict[str, Any] = {"winSize": (WINDOW, WINDOW), "maxLevel": 2, "criteria": (3, 8, 0.03)}  # steps, pixels


@dataclass(frozen=True, eq=False)
class ProbeMotion:
    """A point z = x + iy of the first frame lies at turns[t] * z + shifts[t] in frame t."""

    turns: np.ndarray
    shifts: np.ndarray

    @classmethod
    def of(
        cls, frames: Sequence[np.ndarray], mask: np.ndarray, threads: int | None, progress: Progress
    ) -> "ProbeMotion":
        """A robust rigid fit to Lucas-Kanade tracks, in which the beating heart is outvoted."""
        # The fan's edge stays put while the scene moves, so no window may touch it.
        inside = cv2.erode(cv2.pyrDown(mask), np.ones((WINDOW, WINDOW), np.uint8), borderValue=0) == 255
        rows, cols = np.meshgrid(*(np.linspace(0, length - 1, GRID + 2)[1:-1].astype(int) for length in inside.shape))
        points = np.column_stack([cols.ravel(), rows.ravel()])[inside[rows, cols].ravel()].astype(np.float32)
        steps = thread_map(lambda pair: _step(*pair, points), pairwise(frames), threads, together=16)
        turns, shifts = [1 + 0j], [0j]
        for turn, shift in reporting(steps, len(frames) - 1, "Following the probe", progress):
            turns.append(turn * turns[-1])
            shifts.append(turn * shifts[-1] + 2 * shift)
        return cls(np.array(turns), np.array(shifts))

    def scaled(self, scale: float) -> "ProbeMotion":
        return ProbeMotion(self.turns, self.shifts * scale)

    def moved(self, points: Any, source: np.ndarray | int, target: np.ndarray | int) -> np.ndarray:
        """Points x + iy of frame `source`, where the probe alone would put them in frame `target`."""
        return (points - self.shifts[source]) * (self.turns[target] / self.turns[source]) + self.shifts[target]

    def carried(self, poses: np.ndarray, source: np.ndarray | int, target: np.ndarray | int) -> np.ndarray:
        """The same for poses, (..., 4) of x, y, radians anticlockwise and radius. The arguments broadcast."""
        turn = self.turns[target] / self.turns[source]
        centres = self.moved(poses[..., 0] + 1j * poses[..., 1], source, target)
        angles = poses[..., 2] - np.angle(turn)
        return np.stack(np.broadcast_arrays(centres.real, centres.imag, angles, poses[..., 3]), axis=-1)


def _step(previous: np.ndarray, current: np.ndarray, points: np.ndarray) -> tuple[complex, complex]:
    if len(points) < 4:
        return 1, 0
    ends, found, _ = cv2.calcOpticalFlowPyrLK(cv2.pyrDown(previous), cv2.pyrDown(current), points, None, **LUCAS_KANADE)
    starts, ends = (xy[found[:, 0] > 0].view(np.complex64)[:, 0].astype(complex) for xy in (points, ends))
    return _rigid_fit(starts, ends) if len(starts) >= 4 else (1, 0)


def _rigid_fit(starts: np.ndarray, ends: np.ndarray) -> tuple[complex, complex]:
    steps = ends - starts
    turn, shift = 1 + 0j, complex(median(steps.real.tolist()), median(steps.imag.tolist()))
    for _ in range(4):
        misses = np.abs(turn * starts + shift - ends)
        weights = 1 / (1 + (misses / (median(misses.tolist()) + 1e-3)) ** 2) ** 2
        start, end = weights @ starts / weights.sum(), weights @ ends / weights.sum()
        turn = np.exp(1j * np.angle(weights @ ((ends - end) * np.conj(starts - start))))
        shift = end - turn * start
    return turn, shift
