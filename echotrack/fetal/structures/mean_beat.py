"""A few beats averaged phase by phase, in which tissue is far easier to follow than in any one of them.

A valve may cross a fifth of a radius between two frames, and speckle hides it. The frames of several beats fall at
different phases, so their mean moves in small steps and has little speckle. Points are followed once round that mean
beat. Each frame is then matched with the mean at its own phase, which gives that beat's own motion and no drift.
"""

import cv2
import numpy as np

from echotrack.fetal.structures.motion import NEUTRAL_GREY, Similarity
from echotrack.fetal.structures.shifts import MARGIN_PX, shifts
from echotrack.fetal.structures.tissue import PATCH_PX, RADIUS_PX, Patch, Tissue

SIZE_PX = 136 + 2 * MARGIN_PX  # 1.8 radii each way from the crux
STEPS = 16
PHASES = np.arange(STEPS) * 2 * np.pi / STEPS
SHARPNESS = 20  # of the von Mises kernel that shares a frame among the steps: about half a step either way
MISPHASED_STEPS = 2  # a repeated or late frame may look like the mean so far from its own phase
MEAN_DAMPINGS, FRAME_DAMPING = (0.03, 0.01), 0.5  # one frame's speckle deserves far less trust than the mean
# Each step is sought in pictures blurred by the first, to catch a valve's jump, and then by the second, with which
# a wall that fades from one step's place into the next still looks as if it moved.
SOFTENINGS_PX = (2.5, 0.8)
DIASTOLE_DRIFT = 5  # times that of systole: leaflets swing open, and the ventricles fill in a frame or two
USUAL_RETURN_PX = 0.3  # by which a point misses its start after one step there and back
LONGEST_SHIFT_PX = 0.2 * RADIUS_PX
# In pixels from a point: the neighbours that are followed with it. Any one of them may slip along a wall.
NEIGHBOURS = np.append(0, 4 * np.exp(2j * np.pi * np.arange(6) / 6))
USUAL_DRIFT = 0.07  # radii in one mean beat; a neighbour that drifts so far counts half


class MeanBeat:
    """Of `frames`, whose `phases` cover a whole beat. The mean lies as the heart does on the frame `key`."""

    def __init__(self, tissue: Tissue, frames: range, key: int, phases: np.ndarray) -> None:
        self.frames = frames
        to_mean = tissue.patch(key).to_patch.then(Similarity(1, (SIZE_PX - PATCH_PX) * (0.5 + 0.5j)))
        motions = tissue.probe_motion(key, frames)
        alignments = [motions[frame].inverse.then(to_mean) for frame in frames]
        self._to_mean = np.array(alignments, complex)
        self._aligned = np.array(list(map(_aligned, map(tissue.patch, frames), alignments)))
        pixels = self._aligned.reshape(len(frames), -1).astype(np.float32) - NEUTRAL_GREY
        # Once by the tracked phases, and again by the phase that each frame turned out to look like.
        self._steps = _likest_steps(pixels, _by_phase(pixels, phases), phases)
        self._means = _by_phase(pixels, PHASES[self._steps]).reshape(STEPS, SIZE_PX, SIZE_PX) + NEUTRAL_GREY
        # Tissue that changes through the beat must outweigh the bright, still pericardium beside it.
        self._liveliness = cv2.blur(self._means.std(axis=0), (5, 5)) + 1
        self._soft = [np.array([cv2.GaussianBlur(mean, (0, 0), by) for mean in self._means]) for by in SOFTENINGS_PX]

    def follow(
        self, sources: dict[int, np.ndarray], anchors: np.ndarray, with_chest: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Points on every frame, and by how many radii each failed to return after one mean beat.

        `sources` has the points on key frames. `anchors`, (frames, points) or NaN, bend their whole path.
        """
        rows = np.subtract(list(sources), self.frames.start)
        usual_phase = np.angle(np.exp(1j * PHASES[self._steps[rows]]).sum())
        first = round(usual_phase / PHASES[1]) % STEPS
        placed = self._in_mean(rows, np.array(list(sources.values())), with_chest, np.full(len(rows), first))
        start = np.nanmedian(placed.real, axis=0) + 1j * np.nanmedian(placed.imag, axis=0)
        loop, drift = self._loop(first, start, with_chest)
        self._bend(loop, first, anchors, with_chest)
        return self._on_frames(loop, np.arange(len(self.frames)), with_chest), drift

    def carry(self, source: int, target: int, points: np.ndarray, with_chest: np.ndarray) -> np.ndarray:
        """Points of one frame, on another."""
        row = np.array([source - self.frames.start])
        placed = self._in_mean(row, points[None], with_chest, self._steps[row])[0]
        loop, _ = self._loop(self._steps[row[0]], placed, with_chest)
        return self._on_frames(loop, np.array([target - self.frames.start]), with_chest)[0]

    def _loop(self, first: int, points: np.ndarray, with_chest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(STEPS, points): the paths round the beat, and their drifts. Each is the mean of its neighbours'."""
        crowd = (points[:, None] + NEIGHBOURS).ravel()
        loops, drifts = self._lone_loops(first, crowd, np.repeat(with_chest, len(NEIGHBOURS)))
        loops, drifts = loops.reshape(STEPS, len(points), -1) - NEIGHBOURS, drifts.reshape(len(points), -1)
        trust = 1 / (drifts**2 + USUAL_DRIFT**2)
        trust /= trust.sum(axis=1, keepdims=True)
        return (trust * loops).sum(axis=2), (trust * drifts).sum(axis=1)

    def _lone_loops(self, first: int, points: np.ndarray, with_chest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same for each point alone: the mean of its paths forwards and backwards round the beat, each closed."""
        directions = np.array([1, -1])
        steps = (first + np.outer(np.arange(STEPS + 1), directions)) % STEPS
        chains = np.tile(points, (STEPS + 1, len(directions), 1))
        for at in range(STEPS):
            pairs = steps[at : at + 2].T
            chains[at + 1] = self._stepped(pairs, chains[at], with_chest)
        # What a path fails to close by is taken out of its doubtful steps: those that cannot be retraced.
        pairs = np.column_stack([steps[1:].ravel(), steps[:-1].ravel()])
        ends = chains[1:].reshape(len(pairs), -1)
        returns = self._stepped(pairs, ends, with_chest).reshape(chains[1:].shape)
        in_diastole = np.sin(PHASES[steps[:-1]] + directions * PHASES[1] / 2) < 0
        doubts = np.abs(returns - chains[:-1]) ** 2 + USUAL_RETURN_PX**2
        doubts[in_diastole] *= DIASTOLE_DRIFT
        misses = chains[-1] - points
        closed = chains[:-1] - (np.cumsum(doubts, axis=0) - doubts) / doubts.sum(axis=0) * misses
        forwards, backwards = (closed[np.argsort(steps[:-1, way]), way] for way in range(len(directions)))
        return (forwards + backwards) / 2, np.abs(misses).mean(axis=0) / RADIUS_PX

    def _bend(self, loop: np.ndarray, first: int, anchors: np.ndarray, with_chest: np.ndarray) -> None:
        """A correction at one phase holds for that phase of every beat, or for all if the beat does not move it."""
        rows = np.flatnonzero(np.isfinite(anchors).any(axis=1))
        placed = self._in_mean(rows, anchors[rows], with_chest, self._steps[rows])
        for column in np.flatnonzero(np.isfinite(anchors).any(axis=0)):
            own = np.isfinite(placed[:, column])
            steps, misses = self._steps[rows[own]], placed[own, column] - loop[self._steps[rows[own]], column]
            at_steps = {step: misses[steps == step].mean() for step in steps}
            if not with_chest[column]:
                at_steps.setdefault(first, 0j)
            loop[:, column] += np.interp(np.arange(STEPS), list(at_steps), list(at_steps.values()), period=STEPS)

    def _in_mean(self, rows: np.ndarray, points: np.ndarray, with_chest: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """(rows, points): those of the frames in these `rows`, each on one of the mean's `steps`."""
        pictures, pairs = self._aligned[rows].astype(np.float32), np.column_stack([np.arange(len(rows)), steps])
        return self._moved(pictures, self._means, pairs, self._to_mean_of(rows)(points), with_chest)

    def _on_frames(self, loop: np.ndarray, rows: np.ndarray, with_chest: np.ndarray) -> np.ndarray:
        steps = self._steps[rows]
        pictures, pairs = self._aligned[rows].astype(np.float32), np.column_stack([steps, np.arange(len(rows))])
        moved = self._moved(self._means, pictures, pairs, loop[steps], with_chest)
        return self._to_mean_of(rows).inverse(moved)

    def _to_mean_of(self, rows: np.ndarray) -> Similarity:
        """One for each of the rows, as columns."""
        return Similarity(*self._to_mean[rows].T[..., None])

    def _stepped(self, pairs: np.ndarray, points: np.ndarray, with_chest: np.ndarray) -> np.ndarray:
        """Each row of points, from one step of the mean to another. Those that go with the chest stay put."""
        own, moves = np.where(with_chest, np.nan, points), np.zeros_like(points)
        for pictures, damping in zip(self._soft, MEAN_DAMPINGS, strict=True):
            moves = _limited(shifts(pictures, pictures, pairs, own, self._liveliness, damping, moves))
        return points + moves

    def _moved(
        self, sources: np.ndarray, targets: np.ndarray, pairs: np.ndarray, points: np.ndarray, with_chest: np.ndarray
    ) -> np.ndarray:
        """The same between frames and the mean."""
        own = np.where(with_chest, np.nan, points)
        return points + _limited(shifts(sources, targets, pairs, own, self._liveliness, FRAME_DAMPING))


def _limited(moves: np.ndarray) -> np.ndarray:
    return moves * LONGEST_SHIFT_PX / np.maximum(np.abs(moves), LONGEST_SHIFT_PX)


def _aligned(patch: Patch, to_mean: Similarity) -> np.ndarray:
    matrix = patch.to_patch.inverse.then(to_mean).matrix
    return cv2.warpAffine(patch.texture, matrix, (SIZE_PX, SIZE_PX), borderValue=NEUTRAL_GREY)


def _by_phase(pixels: np.ndarray, phases: np.ndarray) -> np.ndarray:
    """(STEPS, pixels) from (frames, pixels)."""
    weights = np.exp(SHARPNESS * (np.cos(PHASES[:, None] - phases) - 1))
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32) @ pixels


def _likest_steps(pixels: np.ndarray, means: np.ndarray, phases: np.ndarray) -> np.ndarray:
    distances = (means**2).sum(axis=1) - 2 * pixels @ means.T
    is_near = np.cos(phases[:, None] - PHASES) > np.cos((MISPHASED_STEPS + 0.5) * PHASES[1])
    return np.where(is_near, distances, np.inf).argmin(axis=1)
