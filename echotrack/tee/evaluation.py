"""The paper's accuracy table, for every method, and the agreement of two sets of annotations."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from echotrack.atomic import PathLike
from echotrack.cases import Case, Mapper, Table
from echotrack.errors import InputError
from echotrack.io.models import ModelFile
from echotrack.measure.tee import summarise
from echotrack.measure.tee_landmarks import Landmarks
from echotrack.progress import Progress, reporting, silent
from echotrack.recordings import Volumes
from echotrack.tee.detection.model import model_file
from echotrack.tee.tracker import METHODS, Tracker
from echotrack.tee.training.training import train
from echotrack.tracks import LandmarkTrack

FOLDS = 5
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
    subjects = sorted({case.subject for case in cases})
    if len(subjects) < (2 if model is None else 1):
        raise InputError("Cross-validation needs at least two subjects, and testing a model one; add cases.")
    if model is None:
        order = np.random.default_rng(seed).permutation(subjects).tolist()
        held_out = [order[fold::FOLDS] for fold in range(min(FOLDS, len(order)))]
        splits = [
            ([c for c in cases if c.subject not in out], [c for c in cases if c.subject in out]) for out in held_out
        ]
    else:
        splits = [([], [case]) for case in cases]
    # A callback cannot follow the work to another process; here, it lets a fold be cancelled.
    done = 0.0
    within = (lambda stage, fraction: progress("Evaluating", done)) if mapper is map else silent
    work = partial(_test, None if model is None else model_file(model), methods, seed, threads, within)
    results: list[dict[str, Agreement]] = []
    for number, fold in enumerate(reporting(mapper(work, splits), len(splits), "Evaluating", progress), start=1):
        results += fold
        done = number / len(splits)
    how = f"cross-validated in {len(splits)} folds" if model is None else "the given model"
    return _tables(
        {method: [result[method] for result in results] for method in methods}, "method", f"{len(cases)} cases, {how}"
    )


def compare(pairs: Sequence[tuple[LandmarkTrack, LandmarkTrack]]) -> list[Table]:
    """How far the second track of each pair lies from the first."""
    return _tables({"second": [agreement(*pair) for pair in pairs]}, "annotations", f"{len(pairs)} pairs")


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
    track = replace(track, confidence=np.ones(len(track)))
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
    true = summarise(shared[0])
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
    spread = ["mean_mm", "sd_mm", "90th_percentile_mm"]
    measures = [
        "found_percent",
        "falsely_found_percent",
        "names_right_percent",
        "diameter_error_mm",
        "excursion_error_percent",
    ]
    return [
        Table(f"Landmark error ({source})", [what, *spread, "ms_per_volume"], distances, chart="bar"),
        Table("Error of each landmark", [what, "landmark", *spread], by_landmark),
        Table("Cases found, and mean absolute error of their measurements", [what, *measures], outcomes),
    ]


def _spread(errors: list[float]) -> list[float | None]:
    return [float(np.mean(errors)), float(np.std(errors)), float(np.percentile(errors, 90))] if errors else [None] * 3


def _mean(values: list[float]) -> float | None:
    known = [value for value in values if np.isfinite(value)]
    return float(np.mean(known)) if known else None
