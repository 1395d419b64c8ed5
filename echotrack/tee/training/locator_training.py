"""Trains the steps of the pose search in turn, each on the mistakes that the steps before it let through."""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice

import numpy as np
from scipy import linalg
from scipy.spatial.transform import Rotation

from echotrack.tee.detection import boosting
from echotrack.tee.detection.boosting import FeatureReader
from echotrack.tee.detection.features import haar_pool, steerable_pool
from echotrack.tee.detection.landmarks import stacked
from echotrack.tee.detection.localisation import POSITION_REACH_MM, Locator, Positions, with_orientations, with_scales
from echotrack.tee.detection.refinement import Stage, untrained_stage
from echotrack.tee.detection.shapes import Shape, handedness, rigid
from echotrack.tee.image.sampling import affine, transform, untransform
from echotrack.tee.image.scans import STEPS_MM, Frame
from echotrack.tee.training.labelled import TrainingSet

Examples = tuple[np.ndarray, np.ndarray]
Sampler = Callable[[Frame, np.ndarray, np.ndarray, np.random.Generator], Examples]

_MOST_EXAMPLES = 62  # that a sampler draws from one volume
_TRAINED_STIFFNESS = 6000  # the ridge that holds a trained regression: a few dozen volumes begin to move it
_ANGLE_STEP = np.radians(24)
# Margin and step of each refinement stage's lattice, and the size of the errors that it learns to undo.
_STAGES_MM = ((15, 4.0, 3.0), (8, 2.6, 1.3), (8, 2.6, 0.7))


def learn_locator(training: TrainingSet, shape: Shape) -> Locator:
    """A search and a refinement for the landmarks of `shape`, from nothing."""
    rng = np.random.default_rng(training.seed)
    pools = haar_pool(rng, 1200, POSITION_REACH_MM, STEPS_MM[1]), steerable_pool(rng, 1500, shape.mean)
    stages = [untrained_stage(shape, *sizes[:2]) for sizes in _STAGES_MM]
    known = np.empty((0, 3, 3)) if len(shape.mean) > 1 else np.eye(3)[None]
    return learn_search(training, learn_refinement(training, Locator(shape, known, *pools, {}, stages)), rng)


def learn_refinement(training: TrainingSet, locator: Locator) -> Locator:
    """`locator` with its regressions fitted to the cases. Trained ones keep what the cases do not overrule."""
    stages = [_learn_stage(training, locator.shape, stage, n) for n, stage in enumerate(locator.stages)]
    return replace(locator, stages=stages)


def learn_search(training: TrainingSet, base: Locator, rng: np.random.Generator, rate: float = 1.0) -> Locator:
    """`base` with new trees or, if it has some, with those boosted further at `rate`, from 0 to 1."""
    seen = rigid(training.poses[np.isfinite(training.poses[:, 0, 0])])
    orientations = _orientations(seen, base.orientations) if len(base.shape.mean) > 1 else base.orientations
    locator = replace(base, trees=dict(base.trees), orientations=orientations)

    def fit_tree(name: str, tables: tuple[int, ...], cascade: int, *rounds: Sampler) -> None:
        """After the first round of examples, each is drawn with the tree of those before it."""
        batches: list[Examples] = []
        for number, sampler in enumerate(rounds, start=1):
            stage, size = f"Learning the {name}, round {number}", _MOST_EXAMPLES * len(base.steerable_pool)
            batches += training.each(stage, sampler, least=12, bytes_each=size, empty_too=True)
            if not base.trees:
                sizes = tables if number == len(rounds) else (*tables[:1], 40)
                locator.trees[name] = boosting.grow(*stacked(batches), training.rounds(sizes), rng, cascade)
        if base.trees:
            locator.trees[name] = boosting.adapt(base.trees[name], *stacked(batches), rate, rng)

    samplers = _Samplers(locator)
    fit_tree("position", (12, 120, 80), 1, samplers.any_positions, samplers.false_positions)
    fit_tree("orientation", (6, 24, 160, 80), 2, samplers.any_orientations, samplers.false_orientations)
    fit_tree("scale", (160,), 0, samplers.scales)
    fit_tree("verifier", (400,), 0, samplers.refined)
    return locator


class _Samplers:
    """Each gives one volume's feature values and labels: true poses, off by a step of the search, and wrong ones."""

    def __init__(self, locator: Locator) -> None:
        self._locator = locator

    def any_positions(self, frame: Frame, _: np.ndarray, pose: np.ndarray, rng: np.random.Generator) -> Examples:
        return self._positions(frame, pose, rng, None)

    def false_positions(self, frame: Frame, _: np.ndarray, pose: np.ndarray, rng: np.random.Generator) -> Examples:
        return self._positions(frame, pose, rng, self._locator.positions(frame))

    def _positions(
        self, frame: Frame, pose: np.ndarray, rng: np.random.Generator, wrong: np.ndarray | None
    ) -> Examples:
        search = Positions(frame, self._locator.haar_pool)
        wrong = search.grid if wrong is None else wrong
        wrong = rng.permutation(wrong[~(np.linalg.norm(wrong - pose[:, 3], axis=1) < 7)])[:24]
        right = pose[:, 3] + rng.uniform(-2.5, 2.5, (6 * np.isfinite(pose).all(), 3))
        return _examples(
            search.features(np.vstack([right, wrong])), len(self._locator.haar_pool), len(right), len(wrong)
        )

    def any_orientations(self, frame: Frame, _: np.ndarray, pose: np.ndarray, rng: np.random.Generator) -> Examples:
        wrong = with_orientations(self._locator.positions(frame), self._locator.orientations)
        return self._poses(frame, pose, self._jitter(pose, rng, 10, 2.0, 0.14, None), rng.permutation(wrong)[:24])

    def false_orientations(self, frame: Frame, _: np.ndarray, pose: np.ndarray, rng: np.random.Generator) -> Examples:
        wrong = rng.permutation(self._locator.oriented(frame))[:50]
        return self._poses(frame, pose, self._jitter(pose, rng, 10, 2.0, 0.14, None), wrong)

    def scales(self, frame: Frame, _: np.ndarray, pose: np.ndarray, rng: np.random.Generator) -> Examples:
        right = self._jitter(pose, rng, 16, 1.7, 0.12, 0.04)
        missized = affine(
            right[:6, :, :3] * rng.choice([0.7, 0.78, 1.28, 1.4], (len(right[:6]), 1, 1)), right[:6, :, 3]
        )
        wrong = rng.permutation(with_scales(self._locator.oriented(frame)))[:40]
        return self._poses(frame, pose, right, wrong, missized)

    def refined(self, frame: Frame, points: np.ndarray, pose: np.ndarray, rng: np.random.Generator) -> Examples:
        locator = self._locator
        wrong = locator.distinct(locator.shape.pose(*locator.refined(frame)), 2.0)
        right = self._jitter(pose, rng, 8, 0.9, 0.07, 0.04)
        # The right place with the wrong names or facing the wrong way, refined as the search would leave it.
        if len(right) and len(points) > 1:
            orders = [rng.permutation(len(points)) for _ in range(6)]
            sides = rng.choice([-1.0, 1], len(orders))
            wrong = np.concatenate([wrong, locator.shape.pose(locator.refine(frame, points[orders], sides), sides)])
        return self._poses(frame, pose, right, wrong)

    def _jitter(
        self, pose: np.ndarray, rng: np.random.Generator, count: int, shift_mm: float, turn: float, scale: float | None
    ) -> np.ndarray:
        """Disturbed copies of `pose`; at unit size if `scale` is None."""
        if np.isnan(pose).any():
            return np.empty((0, 3, 4))
        linear = rigid(pose) if scale is None else pose[:, :3] * np.exp(rng.normal(0, scale, (count, 1, 1)))
        turns = Rotation.from_rotvec(rng.normal(0, turn, (count, 3))).as_matrix()
        return affine(linear @ turns, pose[:, 3] + rng.normal(0, shift_mm, (count, 3)))

    def _poses(
        self, frame: Frame, truth: np.ndarray, right: np.ndarray, others: np.ndarray, *wrong: np.ndarray
    ) -> Examples:
        locator = self._locator
        poses = np.concatenate([right, others[~(locator.shape.error(others, truth) < 10)], *wrong])
        return _examples(
            locator.features(frame, poses), len(locator.steerable_pool), len(right), len(poses) - len(right)
        )


def _examples(read: FeatureReader, features: int, right: int, wrong: int) -> Examples:
    rows = np.arange(right + wrong)
    return read(np.arange(features), rows), rows < right


def _orientations(seen: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The orientations to search: each way that the beam met the anatomy in training, at every rotation of the
    probe about its beam, mirrored and not."""
    spins = Rotation.from_rotvec(np.arange(0, 2 * np.pi - 0.01, _ANGLE_STEP)[:, None] * [1, 0, 0]).as_matrix()
    spins = np.concatenate([spins, spins * [1, 1, -1]])
    seen = seen[:: -(-len(seen) // 2000)]
    beams = seen[:, 0]
    near = beams @ beams.T > np.cos(0.7 * _ANGLE_STEP)
    open_ = (beams @ known[:, 0].T).max(axis=1, initial=-1) < np.cos(0.7 * _ANGLE_STEP)
    found = [known]
    while open_.mean() > 0.02:
        chosen = (near & open_).sum(axis=1).argmax()
        found.append(spins @ seen[chosen])
        open_ &= ~near[chosen]
    return np.concatenate(found)


def _learn_stage(training: TrainingSet, shape: Shape, stage: Stage, number: int) -> Stage:
    """Ridge regression, pulled towards the weights that `stage` already has."""
    error_mm, count = _STAGES_MM[number][2], 16

    def work(frame: Frame, points: np.ndarray, pose: np.ndarray, rng: np.random.Generator) -> Examples:
        size = error_mm * rng.uniform(0.4, 1.4, (count, 1, 1))
        turns = Rotation.from_rotvec(rng.normal(0, 0.07, (count, 3)) * size[:, 0]).as_matrix()
        moved = affine(
            turns * np.exp(rng.normal(0, 0.035, (count, 1, 1)) * size), rng.normal(0, 1, (count, 3)) * size[:, 0]
        )
        start = transform(moved, points - pose[:, 3]) + pose[:, 3] + rng.normal(0, 0.4, (count, *points.shape)) * size
        poses = shape.pose(start, np.full(count, handedness(pose)))
        return stage.features(frame, poses), (untransform(poses, points) - shape.mean).reshape(count, -1)

    gram, pull = np.zeros((len(stage.weights),) * 2, np.float32), np.zeros(stage.weights.shape)
    batches = training.each(f"Learning the refinement, stage {number + 1}", work, least=24)
    while chunk := list(islice(batches, 128)):
        features, wanted = (np.concatenate(part) for part in zip(*chunk, strict=True))
        gram += features.T @ features
        pull += features.T @ (wanted - features @ stage.weights).astype(np.float32)
    gram[np.diag_indices_from(gram)] += (
        _TRAINED_STIFFNESS if stage.weights.any() else 500 + 0.4 * gram.diagonal().mean()
    )
    change = linalg.cho_solve(linalg.cho_factor(gram, overwrite_a=True), pull.astype(np.float32))
    return Stage(stage.extent, stage.weights + change)
