"""The paper's position detector: a boosting tree for each landmark, over Haar features in a box around them all."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.spatial.transform import Rotation

from echotrack.tee.detection import boosting
from echotrack.tee.detection.boosting import FeatureReader, Node
from echotrack.tee.detection.features import Haar, haar_pool
from echotrack.tee.image.sampling import affine, lattice, resample, transform, untransform
from echotrack.tee.image.scans import NEUTRAL, Frame

FEATURE_REACH_MM = 11
SEARCH_MM = 18  # from a landmark's mean place: the largest excursion, and the error of that place
_POSITIVE_MM, _NEGATIVE_MM = 1.5, 3.0
_NEIGHBOURS = lattice(*[np.arange(-1, 2)] * 3).astype(int)


@dataclass(frozen=True, eq=False)
class Candidates:
    """The best places for each landmark on one frame, best first."""

    points: np.ndarray  # (landmarks, candidates, 3)
    probability: np.ndarray  # (landmarks, candidates)

    @property
    def mean(self) -> np.ndarray:
        return self.points.mean(axis=1)


class Box:
    """The part of a frame within `reach` of some points, at 1 mm, along the axes of `turn`."""

    def __init__(self, frame: Frame, points: np.ndarray, turn: np.ndarray, reach: int, pool: np.ndarray) -> None:
        margin = reach + FEATURE_REACH_MM + 2
        turned = points @ np.linalg.inv(turn).T
        self.pose = affine(turn, turn @ (turned.min(axis=0) - margin))
        depth, rows, columns = np.ceil(np.ptp(turned, axis=0)).astype(int) + 2 * margin + 1
        self._haar = Haar(resample(frame.levels[0], self.pose, depth, rows, columns, NEUTRAL), pool, 1)
        self.centres = untransform(self.pose, points)
        self._reach = reach

    def features(self, voxels: np.ndarray) -> FeatureReader:
        return self._haar.at(voxels)

    def around(self, landmark: int, step: int) -> np.ndarray:
        """The voxels (M, 3) within reach of a landmark, every `step` along each axis."""
        offsets = _ball(self._reach, step)
        return np.rint(self.centres[landmark]).astype(int) + offsets

    def search(self, landmark: int, tree: Node, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The best `count` voxels and their probabilities: every other voxel first, then all around the best."""
        voxels = self.around(landmark, 2)
        probability = tree.posterior(self.features(voxels), np.arange(len(voxels)))
        best = voxels[np.argsort(-probability, kind="stable")[: count // 4 + 4]]
        near = (best[:, None] + _NEIGHBOURS).reshape(-1, 3)
        voxels = near[np.unique(near @ [1 << 20, 1 << 10, 1], return_index=True)[1]]
        probability = tree.posterior(self.features(voxels), np.arange(len(voxels)))
        order = np.resize(np.argsort(-probability, kind="stable"), count)
        return voxels[order], probability[order]


@cache
def _ball(radius: int, step: int) -> np.ndarray:
    offsets = lattice(*[np.arange(-(radius // step), radius // step + 1) * step] * 3).astype(int)
    return offsets[(offsets**2).sum(axis=1) <= radius**2]


@dataclass(frozen=True, eq=False)
class Detector:
    pool: np.ndarray
    trees: Sequence[Node]

    def detect(self, frame: Frame, expected: np.ndarray, turn: np.ndarray, reach: int, count: int) -> Candidates:
        """The best `count` places of each landmark within `reach` mm of `expected` (N, 3), along the axes `turn`."""
        box = Box(frame, expected, turn, reach, self.pool)
        voxels, probability = zip(*(box.search(n, tree, count) for n, tree in enumerate(self.trees)), strict=True)
        return Candidates(transform(box.pose, np.array(voxels)), np.array(probability))


def examples(
    frame: Frame,
    points: np.ndarray,
    turn: np.ndarray,
    pool: np.ndarray,
    negatives: int,
    rng: np.random.Generator,
    trees: Sequence[Node] | None = None,
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each landmark, feature values and labels from a randomly turned and scaled view of one labelled frame.

    With `trees`, the negatives are the hard ones: the wrong places that those trees like best.
    """
    turn = turn @ Rotation.from_rotvec(rng.normal(0, 0.09, 3)).as_matrix() * rng.uniform(0.94, 1.06)
    box = Box(frame, points + rng.uniform(-0.5, 0.5, 3), turn, SEARCH_MM, pool)
    found = []
    for landmark, centre in enumerate(untransform(box.pose, points)):
        near = np.rint(centre).astype(int) + _ball(2, 1)
        right = rng.permutation(near[np.linalg.norm(near - centre, axis=1) <= _POSITIVE_MM])[: max(negatives // 3, 2)]
        wrong = box.around(landmark, 2)
        distance = np.linalg.norm(wrong - centre, axis=1)
        wrong, distance = wrong[distance >= _NEGATIVE_MM], distance[distance >= _NEGATIVE_MM]
        if trees:
            priority = trees[landmark].posterior(box.features(wrong), np.arange(len(wrong))) * rng.random(len(wrong))
        else:
            priority = rng.random(len(wrong)) * np.sqrt(1 / distance) ** (8 * negatives / len(wrong))
        voxels = np.concatenate([right, wrong[np.argsort(-priority)[:negatives]]])
        rows = np.arange(len(voxels))
        found.append((box.features(voxels)(np.arange(len(pool)), rows), rows < len(right)))
    return found


def stacked(batches: Sequence[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Batches of feature values (F, n) and labels (n,), joined along their samples."""
    return np.concatenate([values for values, _ in batches], axis=1), np.concatenate([labels for _, labels in batches])


def learn_from_one_frame(frame: Frame, points: np.ndarray, rng: np.random.Generator) -> Detector:
    """A small detector from one labelled frame, augmented by turning, scaling and disturbing its features."""
    pool = haar_pool(rng, 200, FEATURE_REACH_MM, 1)
    views = [examples(frame, points, np.eye(3), pool, 200, rng) for _ in range(5)]
    trees = []
    for batches in zip(*views, strict=True):
        values, positive = stacked(batches)
        repeated = np.concatenate([np.arange(len(positive)), *[np.flatnonzero(positive)] * 5])
        gain = rng.uniform(0.6, 1.25, len(repeated)).astype(np.float32)
        noise = rng.standard_normal((len(pool), len(repeated)), np.float32) * 2
        disturbed = (values.take(repeated, axis=1) - np.float32(31.5)) * gain + noise + boosting.BINS / 2
        values = np.clip(disturbed, 0, boosting.BINS - 1).astype(np.uint8)
        trees.append(boosting.grow(values, positive[repeated], (6, 14), rng))
    return Detector(pool, trees)
