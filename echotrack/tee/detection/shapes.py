"""The pose that a set of landmarks defines: a position, an orientation that may be mirrored, and a scale."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from echotrack.tee.image.sampling import affine, transform

_ALTERNATING = -np.cross(np.eye(3)[:, None], np.eye(3)).transpose(2, 1, 0)
_BEAM = np.array([1.0, 0, 0])


@dataclass(frozen=True, eq=False)
class Shape:
    basis: np.ndarray  # the one, two or three landmarks that fix the orientation
    mean: np.ndarray  # (N, 3): the landmarks under the identity pose

    @cached_property
    def _radius(self) -> np.ndarray:
        return radius(self.mean)

    def pose(self, points: np.ndarray, side: np.ndarray | float) -> np.ndarray:
        """Poses (..., 3, 4) for points (..., N, 3). Three points look the same in a mirror; `side`, +1 or -1, says
        on which side of their plane the pose's third axis lies."""
        scale = radius(points) / self._radius if len(self.mean) > 1 else np.ones(points.shape[:-2])
        return affine(axes(points[..., self.basis, :], side) * scale[..., None, None], points.mean(axis=-2))

    def error(self, poses: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """The farthest that each pose puts a landmark, or a point above them, from where the pose `truth` does."""
        probes = np.vstack([self.mean, [0, 0, 10]])
        return np.linalg.norm(transform(poses - truth, probes), axis=-1).max(axis=-1)


def radius(points: np.ndarray) -> np.ndarray:
    """The root-mean-square distance of points (..., N, 3) from their mean."""
    return np.sqrt(((points - points.mean(axis=-2, keepdims=True)) ** 2).sum(axis=-1).mean(axis=-1)) + 1e-6


def choose_basis(examples: np.ndarray) -> np.ndarray:
    """Of labelled points (M, N, 3), the largest triangle; if they lie in a line, its ends."""
    count = examples.shape[1]
    if count == 1:
        return np.array([0])

    def length(pair: tuple[int, ...]) -> float:
        return np.linalg.norm(examples[:, pair[0]] - examples[:, pair[1]], axis=-1).mean()

    def area(corners: tuple[int, ...]) -> float:
        a, b, c = (examples[:, corner] for corner in corners)
        return np.linalg.norm(np.cross(b - a, c - a), axis=-1).mean()

    ends = max(combinations(range(count), 2), key=length)
    triangle = max(combinations(range(count), 3), key=area, default=None)
    return np.array(triangle if triangle and area(triangle) > 0.25 * length(ends) ** 2 else ends)


def axes(basis: np.ndarray, side: np.ndarray | float) -> np.ndarray:
    """Unit axes as columns. What the basis leaves open is taken from the beam's direction."""
    if basis.shape[-2] == 1:
        return np.broadcast_to(np.eye(3), (*basis.shape[:-2], 3, 3))
    if basis.shape[-2] == 2:
        x = _unit(basis[..., 0, :] - basis[..., 1, :])
        z = _unit(_cross(x, _BEAM + 1e-3))
    else:
        a, b, c = basis[..., 0, :], basis[..., 1, :], basis[..., 2, :]
        first, second = _unit(2 * a - b - c), _unit(b - c)
        z = _unit(_cross(first, second))
        x = _unit(first + _cross(second, z))
    return np.stack([x, _cross(z, x), z * np.asarray(side)[..., None]], axis=-1)


def rigid(pose: np.ndarray) -> np.ndarray:
    """A pose's axes without its scale."""
    return pose[..., :3] / np.linalg.norm(pose[..., :3], axis=-2, keepdims=True)


def handedness(poses: np.ndarray) -> np.ndarray:
    """+1, or -1 for a mirrored pose (..., 3, 4)."""
    return np.sign(np.linalg.det(poses[..., :3]))


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`np.cross`, without its overhead on small arrays."""
    return np.einsum("ijk,...j,...k->...i", _ALTERNATING, a, b)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.sqrt((vectors**2).sum(axis=-1, keepdims=True)) + 1e-12)
