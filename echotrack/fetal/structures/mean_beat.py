"""A few beats averaged phase by phase, in which tissue is far easier to follow than in any one of them.

A valve may cross a fifth of a radius between two frames, and speckle hides it. The frames of several beats fall at
different phases, so their mean moves in small steps and has little speckle. Points are followed once round that mean
beat. Each frame is then matched with the mean at its own phase, which gives that beat's own motion and no drift.
"""

from itertools import pairwise

import cv2
import numpy as np

from echotrack.fetal.structures.motion import NEUTRAL_GREY, Similarity, shifts_to
from echotrack.fetal.structures.tissue import LONGEST_CORRECTION, PATCH_PX, RADIUS_PX, Tissue

SIZE_PX = 136  # 1.8 radii each way from the crux
STEPS = 16
PHASES = np.arange(STEPS) * 2 * np.pi / STEPS
SHARPNESS = 30  # of the von Mises kernel that shares a frame among the steps: about half a step either way
MISPHASED_STEPS = 2  # a repeated or late frame may look like the mean so far from its own phase
MEAN_DAMPING, FRAME_DAMPING = 0.01, 0.5  # one frame's speckle deserves far less trust than the mean
SOFTENING_PX = 0.8  # a wall that fades from one step's place into the next then looks as if it moved
DIASTOLE_DRIFT = 5  # times that of systole: leaflets swing open, and the ventricles fill in a frame or two


class MeanBeat:
    """Of `frames`, whose `phases` cover a whole beat. The mean lies as the heart does on the frame `key`."""

    def __init__(self, tissue: Tissue, frames: range, key: int, phases: np.ndarray) -> None:
        self.frames = frames
        to_mean = tissue.patch(key).to_patch.then(Similarity(1, (SIZE_PX - PATCH_PX) * (0.5 + 0.5j)))
        self._to_mean = {
            frame: motion.inverse.then(to_mean) for frame, motion in tissue.probe_motion(key, frames).items()
        }
        self._aligned = np.array([self._align(tissue, frame) for frame in frames])
        pixels = self._aligned.reshape(len(frames), -1).astype(np.float32) - NEUTRAL_GREY
        # Once by the tracked phases, and again by the phase that each frame turned out to look like.
        self._steps = _likest_steps(pixels, _by_phase(pixels, phases), phases)
        self._means = _by_phase(pixels, PHASES[self._steps]).reshape(STEPS, SIZE_PX, SIZE_PX) + NEUTRAL_GREY
        # Tissue that changes through the beat must outweigh the bright, still pericardium beside it.
        self._liveliness = cv2.blur(self._means.std(axis=0), (5, 5)) + 1
        self._soft = [cv2.GaussianBlur(mean, (0, 0), SOFTENING_PX) for mean in self._means]

    def follow(
        self, sources: dict[int, np.ndarray], anchors: np.ndarray, with_chest: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Points on every frame, and by how many radii each failed to return after one mean beat.

        `sources` has the points on key frames. `anchors`, (frames, points) or NaN, bend their whole path.
        """
        usual_phase = np.angle(np.exp(1j * PHASES[list(map(self._step_of, sources))]).sum())
        first = round(usual_phase / PHASES[1]) % STEPS
        placed = np.array([self._in_mean(frame, points, with_chest, first) for frame, points in sources.items()])
        start = np.nanmedian(placed.real, axis=0) + 1j * np.nanmedian(placed.imag, axis=0)
        loop, drift = self._loop(first, start, with_chest)
        self._bend(loop, first, anchors, with_chest)
        return self._on_frames(loop, np.array(self.frames), with_chest), drift

    def carry(self, source: int, target: int, points: np.ndarray, with_chest: np.ndarray) -> np.ndarray:
        """Points of one frame, on another."""
        loop, _ = self._loop(self._step_of(source), self._in_mean(source, points, with_chest), with_chest)
        return self._on_frames(loop, np.array([target]), with_chest)[0]

    def _loop(self, first: int, points: np.ndarray, with_chest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(STEPS, points): the mean of the paths forwards and backwards round the beat, each closed."""
        loop, drift = np.zeros((STEPS, len(points)), complex), np.zeros(len(points))
        for direction in (1, -1):
            steps = (first + direction * np.arange(STEPS + 1)) % STEPS
            chain = [points]
            for source, target in pairwise(steps):
                chain.extend(self._moved(self._soft[source], [self._soft[target]], chain[-1], with_chest, MEAN_DAMPING))
            in_diastole = np.sin(PHASES[steps[:-1]] + direction * PHASES[1] / 2) < 0
            weights = np.where(in_diastole, DIASTOLE_DRIFT, 1)
            elapsed = (np.cumsum(weights) - weights) / weights.sum()
            loop[steps[:-1]] += (chain[:-1] - elapsed[:, None] * (chain[-1] - points)) / 2
            drift += np.abs(chain[-1] - points) / (2 * RADIUS_PX)
        return loop, drift

    def _bend(self, loop: np.ndarray, first: int, anchors: np.ndarray, with_chest: np.ndarray) -> None:
        """A correction at one phase holds for that phase of every beat."""
        rows = np.flatnonzero(np.isfinite(anchors).any(axis=1))
        placed = np.array([self._in_mean(self.frames[row], anchors[row], with_chest) for row in rows])
        for column in np.flatnonzero(np.isfinite(anchors).any(axis=0)):
            own = np.isfinite(placed[:, column])
            steps, misses = self._steps[rows[own]], placed[own, column] - loop[self._steps[rows[own]], column]
            at_steps = {first: 0j} | {step: misses[steps == step].mean() for step in steps}
            loop[:, column] += np.interp(np.arange(STEPS), list(at_steps), list(at_steps.values()), period=STEPS)

    def _step_of(self, frame: int) -> int:
        return int(self._steps[frame - self.frames.start])

    def _in_mean(self, frame: int, points: np.ndarray, with_chest: np.ndarray, step: int | None = None) -> np.ndarray:
        mean = self._means[self._step_of(frame) if step is None else step]
        return self._moved(self._picture(frame), [mean], self._to_mean[frame](points), with_chest, FRAME_DAMPING)[0]

    def _on_frames(self, loop: np.ndarray, frames: np.ndarray, with_chest: np.ndarray) -> np.ndarray:
        steps, moved = self._steps[frames - self.frames.start], np.zeros((len(frames), loop.shape[1]), complex)
        for step in np.unique(steps):
            pictures = list(map(self._picture, frames[steps == step]))
            moved[steps == step] = self._moved(self._means[step], pictures, loop[step], with_chest, FRAME_DAMPING)
        return np.array([self._to_mean[frame].inverse(points) for frame, points in zip(frames, moved, strict=True)])

    def _picture(self, frame: int) -> np.ndarray:
        return self._aligned[frame - self.frames.start].astype(np.float32)

    def _moved(
        self, source: np.ndarray, targets: list[np.ndarray], points: np.ndarray, with_chest: np.ndarray, damping: float
    ) -> np.ndarray:
        """(targets, points). One stays put if it goes with the chest, is outside the pictures, or has no match."""
        from_middle = points - SIZE_PX * (0.5 + 0.5j)
        own = (np.maximum(np.abs(from_middle.real), np.abs(from_middle.imag)) < SIZE_PX / 2) & ~with_chest
        moved = np.tile(points, (len(targets), 1))
        if own.any():
            shifts = shifts_to(source, targets, points[own], self._liveliness, damping)
            moved[:, own] += np.where(np.abs(shifts) < LONGEST_CORRECTION * RADIUS_PX, shifts, 0)
        return moved

    def _align(self, tissue: Tissue, frame: int) -> np.ndarray:
        patch = tissue.patch(frame)
        matrix = patch.to_patch.inverse.then(self._to_mean[frame]).matrix
        return cv2.warpAffine(patch.texture, matrix, (SIZE_PX, SIZE_PX), borderValue=NEUTRAL_GREY)


def _by_phase(pixels: np.ndarray, phases: np.ndarray) -> np.ndarray:
    """(STEPS, pixels) from (frames, pixels)."""
    weights = np.exp(SHARPNESS * (np.cos(PHASES[:, None] - phases) - 1))
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32) @ pixels


def _likest_steps(pixels: np.ndarray, means: np.ndarray, phases: np.ndarray) -> np.ndarray:
    distances = (means**2).sum(axis=1) - 2 * pixels @ means.T
    is_near = np.cos(phases[:, None] - PHASES) > np.cos((MISPHASED_STEPS + 0.5) * PHASES[1])
    return np.where(is_near, distances, np.inf).argmin(axis=1)
