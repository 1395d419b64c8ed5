"""How the probe moved the whole scene, from frame to frame."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

import cv2
import numpy as np

from echotrack.progress import Progress, reporting
from echotrack.threads import thread_map

GRID = 9  # points along each side
WINDOW = 15  # pixels of a halved frame
LUCAS_KANADE: dict[str, Any] = {"winSize": (WINDOW, WINDOW), "maxLevel": 2, "criteria": (3, 8, 0.03)}  # steps, pixels
FEWEST_TRACKS = 4
TOGETHER = 24  # steps from frame to frame, which are fitted at once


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
        starts = range(0, len(frames) - 1, TOGETHER)
        batches = thread_map(lambda start: _steps(frames[start : start + TOGETHER + 1], points), starts, threads)
        turns, shifts = [1 + 0j], [0j]
        for turn, shift in reporting(chain.from_iterable(batches), len(frames) - 1, "Following the probe", progress):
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


def _steps(frames: Sequence[np.ndarray], points: np.ndarray) -> Iterable[tuple[complex, complex]]:
    """The turn and the shift from each frame to the next, in halved pixels."""
    turns, shifts = np.ones(len(frames) - 1, complex), np.zeros(len(frames) - 1, complex)
    if len(points) >= FEWEST_TRACKS:
        pairs = pairwise(map(cv2.pyrDown, frames))
        ends, found, _ = zip(
            *(cv2.calcOpticalFlowPyrLK(*pair, points, None, **LUCAS_KANADE) for pair in pairs), strict=True
        )
        tracked = np.array(found)[..., 0] > 0
        enough = tracked.sum(axis=1) >= FEWEST_TRACKS
        turns[enough], shifts[enough] = _rigid_fits(points @ (1, 1j), np.array(ends)[enough] @ (1, 1j), tracked[enough])
    return zip(turns.tolist(), shifts.tolist(), strict=True)


def _rigid_fits(starts: np.ndarray, ends: np.ndarray, tracked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From `starts`, (points,), to each row of `ends`, by reweighted least squares on the tracked points."""
    middle = (tracked.sum(axis=1, keepdims=True) - (1, 0)) // 2

    def median(values: np.ndarray) -> np.ndarray:
        return np.take_along_axis(np.sort(np.where(tracked, values, np.inf)), middle, 1).mean(axis=1, keepdims=True)

    def total(values: np.ndarray) -> np.ndarray:
        return values.sum(axis=1, keepdims=True)

    ends = np.where(tracked, ends, starts)
    shifts = median((ends - starts).real) + 1j * median((ends - starts).imag)
    turns = np.ones_like(shifts)
    for _ in range(4):
        misses = np.abs(turns * starts + shifts - ends)
        weights = tracked / (1 + (misses / (median(misses) + 1e-3)) ** 2) ** 2
        start, end = total(weights * starts) / total(weights), total(weights * ends) / total(weights)
        turns = np.exp(1j * np.angle(total(weights * (ends - end) * np.conj(starts - start))))
        shifts = end - turns * start
    return turns[:, 0], shifts[:, 0]
