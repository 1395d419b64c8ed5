"""The paper's accuracy table, for every method, and the agreement of two sets of annotations."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from echotrack.atomic import PathLike
from echotrack.cases import Case, Mapper, Table
from echotrack.comparison import Criterion, ModelComparison, compare_models, subject_folds
from echotrack.errors import InputError
from echotrack.io.models import ModelFile
from echotrack.measure.tee import summarise
from echotrack.measure.tee_landmarks import Landmarks
from echotrack.methods import TEE_METHODS
from echotrack.progress import Progress, reporting, silent
from echotrack.recordings import Volumes
from echotrack.tee.detection.model import model_file
from echotrack.tee.tracker import METHODS, Tracker
from echotrack.tee.training.training import train
from echotrack.tracks import LandmarkTrack

_CRITERIA = (
    Criterion("Distance from your landmarks", "mm", 0.2),
    Criterion("Recordings missed or misnamed", "%", 5),
    Criterion("Error of the hinge-circle diameter", "mm", 0.3),
    Criterion("Error of the excursion", "%", 3),
)
Cases = Sequence[Case[Volumes, LandmarkTrack]]


@dataclass(frozen=True, eq=False)
class Agreement:
    """One track against its reference."""

    errors_mm: dict[str, np.ndarray]  # for each landmark, on the frames where both have it
    expected: bool  # whether the reference has any position
    found: bool
    names_right: bool
    diameter_error_mm: float
    excursion_error_percent: float
    ms_per_volume: float = np.nan


def evaluate(
    cases: Cases,
    *,
    model: ModelFile | PathLike | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress = silent,
    mapper: Mapper = map,
    methods: Sequence[str] = METHODS,
) -> list[Table]:
    """Tests `model` on the cases with no anchors; without one, cross-validates by subject in up to five folds."""
    if not cases:
        raise InputError("There are no cases to test; give a dataset with at least one accepted track.")
    splits = _folds(cases) if model is None else [([], [case]) for case in cases]
    # A callback cannot follow the work to another process; here, it lets a fold be cancelled.
    done = 0.0
    within = (lambda stage, fraction: progress("Evaluating", done)) if mapper is map else silent
    work = partial(_test, None if model is None else model_file(model), methods, seed, threads, within)
    results: list[dict[str, Agreement]] = []
    for number, fold in enumerate(reporting(mapper(work, splits), len(splits), "Evaluating", progress), start=1):
        results += fold
        done = number / len(splits)
    how = f"cross-validated in {len(splits)} folds" if model is None else "the given model"
    by_method = {TEE_METHODS[method]: [result[method] for result in results] for method in methods}
    return _tables(by_method, "Method", f"{len(cases)} cases, {how}")


def cross_validate(
    cases: Cases, *, seed: int = 0, threads: int | None = None, progress: Progress = silent, from_scratch: bool = False
) -> ModelComparison:
    """The bundled model and one trained on the other subjects, side by side on each subject, in up to five folds."""
    errors, folds = {}, _folds(cases)
    for number, (training, tested) in enumerate(folds):

        def within(stage: str, fraction: float, done: float = number / len(folds)) -> None:
            progress("Comparing with the bundled model", done)

        models = (
            model_file(None),
            train(training, seed=seed, threads=threads, progress=within, from_scratch=from_scratch),
        )
        for subject in dict.fromkeys(case.subject for case in tested):
            own = [case for case in tested if case.subject == subject]
            results = (_test(model, METHODS[:1], seed, threads, within, ([], own)) for model in models)
            errors[subject] = np.array(
                [_errors([result[METHODS[0]] for result in one]) for one in results], dtype=float
            )
    return compare_models(_CRITERIA, errors)


def compare(pairs: Sequence[tuple[LandmarkTrack, LandmarkTrack]]) -> list[Table]:
    """How far the second track of each pair lies from the first."""
    return _tables({"Second against first": [agreement(*pair) for pair in pairs]}, "Annotations", f"{len(pairs)} pairs")


def _folds(cases: Cases) -> list[tuple[Cases, Cases]]:
    """The cases to train on, and those to test."""
    return [
        ([case for case in cases if case.subject not in out], [case for case in cases if case.subject in out])
        for out in subject_folds(cases)
    ]


def _errors(agreements: list[Agreement]) -> list[float | None]:
    """One for each of `_CRITERIA`."""
    shown = [one for one in agreements if one.expected]
    return [
        _mean([error for one in shown for own in one.errors_mm.values() for error in own]),
        _mean([100.0 * (not one.names_right) for one in shown]),
        _mean([one.diameter_error_mm for one in shown]),
        _mean([one.excursion_error_percent for one in shown]),
    ]


def _test(
    model: ModelFile | None,
    methods: Sequence[str],
    seed: int,
    threads: int | None,
    progress: Progress,
    split: tuple[Cases, Cases],
) -> list[dict[str, Agreement]]:
    model = model or train(split[0], seed=seed, threads=threads, progress=progress)
    results = []
    for case in split[1]:
        volumes, truth = case.load()
        volumes = replace(volumes, frames=np.asarray(volumes.frames))
        result = {}
        for method in methods:
            began = time.perf_counter()
            track = Tracker(volumes, model=model, method=method, seed=seed, threads=threads).track(progress=progress)
            taken_ms = 1000 * (time.perf_counter() - began) / len(volumes.frames)
            result[method] = replace(agreement(truth, track), ms_per_volume=taken_ms)
        results.append(result)
    return results


def agreement(reference: LandmarkTrack, track: LandmarkTrack) -> Agreement:
    """Every position of `track` counts, however low its confidence."""
    reference, track = replace(reference, companions={}), replace(track, confidence=np.ones(len(track)), companions={})
    frames, names = (
        np.intersect1d(reference.frame, track.frame),
        [name for name in reference.names if name in track.names],
    )
    shared = [t.rows(np.isin(t.frame, frames) & np.isin(t.landmark, names)) for t in (reference, track)]
    first, second = (_positions(t, frames, names) for t in shared)
    apart = np.linalg.norm(first[:, :, None] - second[:, None], axis=-1)
    errors = {name: apart[:, n, n][np.isfinite(apart[:, n, n])] for n, name in enumerate(names)}
    whole = apart[np.isfinite(apart).all(axis=(1, 2))]
    names_right = whole.size > 0 and bool(np.all(whole.mean(axis=0).argmin(axis=0) == np.arange(len(names))))
    # A reference read from a file may not tell on which side the ventricle lies.
    true = summarise(replace(shared[0], findings={**track.findings, **reference.findings}))
    keys = {name: true[f"{name}_frame"] for name in ("end_diastole", "end_systole")}
    found = summarise(shared[1], key_frames=keys if len(shared[1]) and np.isin(frames, shared[1].frame).all() else None)

    def both(name: str) -> np.ndarray:
        return np.array([true.get(name), found.get(name)], dtype=float)

    diameters, excursions = both("mean_hinge_circle_diameter_mm"), both("excursion_mm")
    return Agreement(
        errors,
        bool(np.isfinite(reference.ras_mm).any()),
        bool(np.isfinite(track.ras_mm).any()),
        names_right,
        abs(diameters[1] - diameters[0]),
        100 * abs(excursions[1] / excursions[0] - 1) if excursions[0] > 0 else np.nan,
    )


def _positions(track: LandmarkTrack, frames: np.ndarray, names: list[str]) -> np.ndarray:
    own, points = Landmarks.of(track), np.full((len(frames), len(names), 3), np.nan)
    for column, name in enumerate(own.names):
        points[np.searchsorted(frames, own.frames), names.index(name)] = own.points[:, column]
    return points


def _tables(results: dict[str, list[Agreement]], what: str, source: str) -> list[Table]:
    distances: list[list[str | float | None]] = []
    by_landmark: list[list[str | float | None]] = []
    outcomes: list[list[str | float | None]] = []
    for label, agreements in results.items():
        names = dict.fromkeys(name for one in agreements for name in one.errors_mm)
        errors = {name: [error for one in agreements for error in one.errors_mm.get(name, [])] for name in names}
        pooled = [error for own in errors.values() for error in own]
        distances.append([label, *_spread(pooled), _mean([one.ms_per_volume for one in agreements])])
        by_landmark += [[label, name, *_spread(own)] for name, own in errors.items()]
        shown = [one for one in agreements if one.expected]
        outcomes.append(
            [
                label,
                _mean([100.0 * one.found for one in shown]),
                _mean([100.0 * one.found for one in agreements if not one.expected]),
                _mean([100.0 * one.names_right for one in shown if one.found]),
                _mean([one.diameter_error_mm for one in shown]),
                _mean([one.excursion_error_percent for one in shown]),
            ]
        )
    spread = ["Mean (mm)", "SD (mm)", "90th percentile (mm)"]
    measures = [
        "Found (%)",
        "Found where there is none (%)",
        "Named rightly (%)",
        "Error of the hinge-circle diameter (mm)",
        "Error of the excursion (%)",
    ]
    return [
        Table(f"Landmark error ({source})", [what, *spread, "Time for a volume (ms)"], distances, chart="bar"),
        Table("Error of each landmark", [what, "Landmark", *spread], by_landmark),
        Table("Cases found, and mean absolute error of their measurements", [what, *measures], outcomes),
    ]


def _spread(errors: list[float]) -> list[float | None]:
    return [float(np.mean(errors)), float(np.std(errors)), float(np.percentile(errors, 90))] if errors else [None] * 3


def _mean(values: list[float]) -> float | None:
    known = [value for value in values if np.isfinite(value)]
    return float(np.mean(known)) if known else None
