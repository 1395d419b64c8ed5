"""Learns a model from labelled cases: the pose search, the refinement, and a detector for each landmark."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from echotrack.cases import Case
from echotrack.errors import InputError
from echotrack.io.models import ModelFile, read_model
from echotrack.progress import Progress, silent
from echotrack.recordings import Volumes
from echotrack.tee.contours.hinges import aorta_side, onto_edge, shifted
from echotrack.tee.contours.outlines import ring_poses
from echotrack.tee.detection import boosting, landmarks
from echotrack.tee.detection.features import haar_pool
from echotrack.tee.detection.landmarks import Detector
from echotrack.tee.detection.model import Model
from echotrack.tee.detection.shapes import Shape, axes, choose_basis, handedness, rigid
from echotrack.tee.following.finding import find_root
from echotrack.tee.image.sampling import affine, lattice, untransform
from echotrack.tee.image.scans import Frame
from echotrack.tee.training.labelled import LabelledVolume, TrainingSet, cache_volumes, landmark_names
from echotrack.tee.training.locator_training import learn_locator, learn_refinement, learn_search
from echotrack.threads import thread_map
from echotrack.tracks import HINGES, LandmarkTrack

_MEDIAN_DEVIATION = 0.6745  # of a normal distribution, in standard deviations
_SINGLE_FRAME_ERROR_MM = 0.9  # of the bundled hinges along one axis, on phantoms
_CASES_TO_REFINE = 20  # with fewer, the regressions learn those hearts' own shapes
_MISPLACED_MM, _MISPLACED_CASES = 10.0, 3


def train(
    cases: Sequence[Case[Volumes, LandmarkTrack]],
    *,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress = silent,
    from_scratch: bool = False,
) -> ModelFile:
    """A model for whichever landmarks the cases name. One labelled frame in a case is enough.

    For the three hinges it goes on from the bundled model, unless `from_scratch`, so that a few cases already help.
    """
    if not cases:
        raise InputError("There are no cases to train on; give a dataset with at least one accepted track.")
    with tempfile.TemporaryDirectory(prefix="echotrack-") as folder:
        return learn(cache_volumes(cases, Path(folder), threads, progress), seed, threads, progress, from_scratch)


def learn(
    volumes: Sequence[LabelledVolume], seed: int, threads: int | None, progress: Progress, from_scratch: bool = False
) -> ModelFile:
    names = landmark_names(volumes)
    volumes = [volume for volume in volumes if len(volume.points) in (0, len(names))]
    base = Model.from_file(read_model("tee")) if tuple(names) == HINGES and not from_scratch else None
    points = np.array([[volume.points.get(name, np.full(3, np.nan)) for name in names] for volume in volumes])
    shown = np.isfinite(points[:, 0, 0])
    labelled = [volume for volume in volumes if volume.points]
    basis = base.locator.shape.basis if base else choose_basis(points[shown])
    sides = np.ones(len(volumes))
    sides[shown], knows_ventricle = _sides(labelled, points[shown], basis, base)
    unscaled = affine(axes(points[:, basis], sides), points.mean(axis=1))
    shape = base.locator.shape if base else Shape(basis, untransform(unscaled[shown], points[shown]).mean(axis=0))
    training = TrainingSet(volumes, points, shape.pose(points, sides), seed, threads, progress)
    case_count = len({volume.case for volume in volumes})
    if base:
        model = _go_on_from(base, training, case_count)
    else:
        locator, detector = learn_locator(training, shape), _learn_detector(training, None, 1.0)
        model = Model(names, locator, detector, knows_ventricle, False, np.zeros((len(names), 3)))
    trained_on = f"{len(volumes)} labelled volumes of {case_count} cases"
    metadata = {
        "name": f"TEE model from {case_count} cases",
        "trained_on": f"the bundled model's simulated volumes, then {trained_on}." if base else f"{trained_on}.",
        "unchecked": "It has not been checked on scanners, views or anatomy that its cases do not show.",
    }
    return model.to_file(metadata)


def _go_on_from(base: Model, training: TrainingSet, case_count: int) -> Model:
    """What the labels share is learnt as a convention, on top of the bundled hinges. Only the rest retrains anything.

    A few cases cannot improve a search that already finds them, but they can upset it. So it learns only where it
    fails on some of them, and the bundled search stays the first to be asked unless it misplaces several.
    """

    def examine(frame: Frame, points: np.ndarray, pose: np.ndarray, _: np.random.Generator) -> tuple[np.ndarray, float]:
        """Where the labels lie from the bundled hinges, and how far from them the bundled search ends, if anywhere."""
        side, root = float(handedness(pose)), find_root(base, [frame], 1)
        hinges = base.locator.refine(frame, points[None], np.array([side]), (0, 0, 1, 1, 2, 2))
        hinges = shifted(hinges, side, onto_edge([frame], hinges, side)[0])
        offsets = (points - hinges[0]) @ ring_poses(hinges, side)[0, :, :3]
        return offsets, np.linalg.norm(root.points[0] - points, axis=1).mean() if root else np.nan

    some = training.one_of_each_case()
    offsets, misses_mm = map(np.array, zip(*some.each("Trying the bundled model", examine), strict=True))
    middle = np.median(offsets, axis=0)
    scatter = np.median(np.abs(offsets - middle), axis=0) / _MEDIAN_DEVIATION
    # As much of the offset as is more than chance. A single case's is partly the bundled model's own error there.
    chance = np.maximum(scatter, _SINGLE_FRAME_ERROR_MM) ** 2 / len(offsets)
    convention = middle * middle**2 / (middle**2 + 2 * chance)

    sides = handedness(np.nan_to_num(training.poses))
    points = training.points - convention @ rigid(training.poses).swapaxes(1, 2)
    training = replace(training, points=points, poses=base.locator.shape.pose(points, sides))
    rate = case_count / (case_count + 10)  # how far the cases may overrule the base
    locator = learn_refinement(training, base.locator) if case_count >= _CASES_TO_REFINE else base.locator
    searches, misplaced = [locator], misses_mm > _MISPLACED_MM
    if (misplaced | np.isnan(misses_mm)).any():
        searches.append(learn_search(training, locator, np.random.default_rng(training.seed), rate))
    first, *others = searches[::-1] if misplaced.sum() >= max(_MISPLACED_CASES, misplaced.size / 10) else searches
    return replace(
        base,
        locator=first,
        fallbacks=others,
        detector=_learn_detector(training, base.detector, rate),
        convention=convention,
    )


def _sides(
    volumes: Sequence[LabelledVolume], points: np.ndarray, basis: np.ndarray, base: Model | None
) -> tuple[np.ndarray, bool]:
    """Which way each pose faces, since any export may be mirrored; and whether that is away from the ventricle."""
    if len(basis) == 1:
        return np.ones(len(volumes)), False
    turns = axes(points[:, basis], 1.0)
    if len(basis) == 3 and all(volume.towards_ventricle is not None for volume in volumes):
        towards = np.array([volume.towards_ventricle for volume in volumes])
        return np.where((turns[..., 2] * towards).sum(axis=1) > 0, -1, 1), True
    if base:
        found = (aorta_side([volume.frame()], own[None]) for volume, own in zip(volumes, points, strict=True))
        evidence = np.array([side * probability for side, probability in found])
    else:
        # What differs between the two sides of the landmarks' plane looks alike in all cases, but for its sign.
        above = lattice(np.arange(-20, 21, 4), np.arange(-20, 21, 4), np.arange(2, 23, 4))
        poses = affine(turns, points.mean(axis=1))
        pairs = (
            v.frame().sample(1, pose, np.vstack([above, above * [1, 1, -1]]))
            for v, pose in zip(volumes, poses, strict=True)
        )
        odd = np.array([np.subtract(*pair.reshape(2, -1)) for pair in pairs])
        odd /= np.linalg.norm(odd, axis=1, keepdims=True) + 1e-6
        evidence = odd @ np.linalg.eigh(odd.T @ odd)[1][:, -1]
    cases = np.array([volume.case for volume in volumes])
    return np.where(np.bincount(cases, evidence)[cases] < 0, -1, 1), base is not None


def _learn_detector(training: TrainingSet, base: Detector | None, rate: float) -> Detector:
    rng = np.random.default_rng(training.seed)
    pool = base.pool if base else haar_pool(rng, 1000, landmarks.FEATURE_REACH_MM, 1)
    batches: list[list[tuple[np.ndarray, np.ndarray]]] = []

    def gather(stage: str, negatives: int, trees: Sequence[boosting.Node] | None) -> None:
        def work(frame: Frame, points: np.ndarray, pose: np.ndarray, rng: np.random.Generator) -> list:
            return landmarks.examples(frame, points, rigid(pose), pool, negatives, rng, trees)

        size = 2 * negatives * len(pool) * training.points.shape[1]
        batches.extend(training.each(stage, work, least=12, bytes_each=size))

    def fit(tables: tuple[int, ...]) -> list[boosting.Node]:
        def one(landmark: int) -> boosting.Node:
            examples = landmarks.stacked([batch[landmark] for batch in batches])
            rng = np.random.default_rng([training.seed, landmark])
            return (
                boosting.adapt(base.trees[landmark], *examples, rate, rng)
                if base
                else boosting.grow(*examples, training.rounds(tables), rng)
            )

        return list(thread_map(one, range(training.points.shape[1]), min(training.threads or 2, 2)))

    gather("Sampling landmarks", 24, None)
    gather("Mining false landmarks", 16, base.trees if base else fit((10, 30)))
    return Detector(pool, fit((10, 60, 50)))
