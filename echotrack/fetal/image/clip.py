"""A whole clip, reduced once and kept, for the method that uses later frames as well as earlier ones."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import cv2
import numpy as np

from echotrack.fetal.image.flow import RepeatDetector
from echotrack.fetal.image.probe import ProbeMotion
from echotrack.fetal.image.working_frames import Reduction, resized
from echotrack.fetal.parameters import NOMINAL_FPS
from echotrack.progress import Progress, reporting
from echotrack.recordings import Cine
from echotrack.threads import thread_map


@dataclass(frozen=True, eq=False)
class Clip:
    reduction: Reduction
    frames: list[np.ndarray]
    repeats: np.ndarray
    probe: ProbeMotion
    times_s: np.ndarray | None

    @classmethod
    def of(cls, cine: Cine, reduction: Reduction, threads: int | None, progress: Progress) -> "Clip":
        reduced = thread_map(reduction.apply, cine.frames, threads, together=8)
        frames = list(reporting(reduced, len(cine.frames), "Reading frames", progress))
        repeats = np.array(list(map(RepeatDetector().is_repeat, frames)))
        return cls(reduction, frames, repeats, ProbeMotion.of(frames, reduction.mask, threads, progress), cine.times_s)

    def scaled(self, scale: float, threads: int | None = 1) -> "Clip":
        """The same clip at `scale` working pixels for each pixel of the recording."""
        reduction = self.reduction.scaled(scale)
        frames = list(thread_map(partial(resized, size=reduction.size), self.frames, threads, together=16))
        return replace(self, reduction=reduction, frames=frames, probe=self.probe.scaled(scale / self.reduction.scale))

    def __len__(self) -> int:
        return len(self.frames)

    @cached_property
    def fps(self) -> float:
        """For sizing windows in time. It never reaches a result."""
        return NOMINAL_FPS if self.times_s is None or len(self) < 2 else float(1 / np.diff(self.times_s).mean())

    def patch(self, frame: int, pose: np.ndarray, half_width: float, size: int) -> np.ndarray:
        """(size, size) float32, reaching `half_width` radii from the pose, whose orientation points along +x."""
        step = pose[3] * 2 * half_width / (2 * size) * np.exp(-1j * pose[2])
        origin = complex(*pose[:2]) - step * (size - 0.5) * (1 + 1j)
        matrix = np.array([[step.real, -step.imag, origin.real], [step.imag, step.real, origin.imag]])
        fine = cv2.warpAffine(
            self.frames[frame], matrix, (2 * size, 2 * size), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        )
        return resized(fine.astype(np.float32), (size, size))
