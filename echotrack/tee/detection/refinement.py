"""Moves roughly placed landmarks to where they belong, all together and below a voxel.

Each stage is a linear regression from the local contrast around the current points to their correction (supervised
descent: Xiong and De la Torre, CVPR 2013). It sees the whole root, so a hinge in a shadow is placed by the rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from echotrack.tee.detection.shapes import Shape
from echotrack.tee.image.kernels import inlined, kernel
from echotrack.tee.image.sampling import lattice, transform
from echotrack.tee.image.scans import Frame


@dataclass(frozen=True, eq=False)
class Stage:
    extent: np.ndarray  # (axis, first or last or count) of the lattice that it looks at, in the pose's frame
    weights: np.ndarray  # (lattice points + 1, 3 N)

    @cached_property
    def _offsets(self) -> np.ndarray:
        return lattice(*(np.linspace(first, last, int(count)) for first, last, count in self.extent))

    def is_sound(self, landmark_count: int) -> bool:
        counts = self.extent[:, 2].astype(int)
        fits = self.weights.shape == (counts.prod() + 1, 3 * landmark_count)
        return self.extent.shape == (3, 3) and counts.min() >= 3 and fits

    def features(self, frame: Frame, poses: np.ndarray) -> np.ndarray:
        _, rows, columns = self.extent[:, 2].astype(int)
        return _local_contrast(frame.sample(1, poses, self._offsets), rows * columns, columns)

    def apply(self, frames: Sequence[Frame], shape: Shape, points: np.ndarray, sides: np.ndarray) -> np.ndarray:
        """Better points (frames, M, N, 3), for M guesses on each frame."""
        poses = shape.pose(points, sides)
        features = np.array([self.features(frame, own) for frame, own in zip(frames, poses, strict=True)])
        # einsum's sums, unlike those of BLAS, do not depend on the number of threads.
        correction = np.einsum("fmp,cp->fmc", features, self._by_output)
        return transform(poses, shape.mean + correction.reshape(points.shape))

    @cached_property
    def _by_output(self) -> np.ndarray:
        return np.ascontiguousarray(self.weights.T, np.float32)


def untrained_stage(shape: Shape, margin_mm: float, step_mm: float) -> Stage:
    reach = np.linalg.norm(shape.mean[:, :2], axis=1).max() + margin_mm
    bottom, top = shape.mean[:, 2].min() - 1.25 * margin_mm, shape.mean[:, 2].max() + 2.2 * margin_mm
    ends = np.array([[-reach, reach], [-reach, reach], [bottom, top]])
    counts = np.minimum(np.rint(np.ptp(ends, axis=1) / step_mm) + 1, [16, 16, 13])
    return Stage(np.column_stack([ends, counts]), np.zeros((int(counts.prod()) + 1, shape.mean.size), np.float32))


@kernel
def _local_contrast(greys: np.ndarray, plane: int, row: int) -> np.ndarray:
    """Each grey less its neighbours' mean, over their spread, so that gain cancels. A constant 1 comes last."""
    count = greys.shape[1]
    contrast = np.ones((len(greys), count + 1), np.float32)
    detail, blurred, spare = np.empty(count, np.float32), np.empty(count, np.float32), np.empty(count, np.float32)
    for n in range(len(greys)):
        for p in range(count):
            blurred[p] = greys[n, p]
        _blur(blurred, spare, plane, row)
        for p in range(count):
            detail[p] = greys[n, p] - blurred[p]
            blurred[p] = abs(detail[p])
        _blur(blurred, spare, plane, row)
        for p in range(count):
            contrast[n, p] = detail[p] / (blurred[p] + np.float32(8))
    return contrast


@inlined
def _blur(values: np.ndarray, spare: np.ndarray, plane: int, row: int) -> None:
    """The mean of 3 x 3 x 3 neighbours in a flattened box, in place. Rows run on into the next, which costs nothing:
    the regression learns whatever its features are."""
    for stride in (plane, row, 1):
        for p in range(len(values)):
            spare[p] = values[p]
        middle, before, after = values[stride:-stride], spare[: -2 * stride], spare[2 * stride :]
        for p in range(len(middle)):
            middle[p] = (before[p] + middle[p] + after[p]) * np.float32(1 / 3)
