"""The paper's protocol: leave one subject out, weigh each clip equally, and average five runs of the filter."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from echotrack.atomic import PathLike
from echotrack.cases import Mapper, Table
from echotrack.errors import InputError, Remedy
from echotrack.fetal.image.working_frames import Reduction
from echotrack.fetal.libraries import single_threaded_libraries
from echotrack.fetal.model.model import Model
from echotrack.fetal.online.particles import Estimate
from echotrack.fetal.online.per_frame import OnlineSetup, detect, thresholded
from echotrack.fetal.parameters import FilterParameters, TrainingParameters
from echotrack.fetal.scoring import ERROR_COLUMNS, RATE_COLUMNS, Score, averaged, confusion_table, score
from echotrack.fetal.tracker import finished, track
from echotrack.fetal.training.samples import Samples
from echotrack.fetal.training.training import FetalCase, fit, gather_samples
from echotrack.io.models import ModelFile, read_model
from echotrack.methods import FETAL_METHODS
from echotrack.progress import Progress, reporting, silent
from echotrack.recordings import Cine, sample_frames
from echotrack.tracks import FetalTrack

RUNS = 5
THRESHOLDS = (0.0, 0.4, 0.5, 0.6, 0.65, 0.7, 0.8)
HIDDEN_WEIGHTS = (0.0, 0.3, 0.4, 0.5, 0.6)

Scores = dict[tuple[str, float], list[Score]]  # by method and its setting for visibility


def evaluate(
    cases: Sequence[FetalCase],
    *,
    model: ModelFile | PathLike | None = None,
    parameters: TrainingParameters = TrainingParameters(),  # noqa: B008
    from_bundled: bool = True,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress = silent,
    mapper: Mapper = map,
) -> list[Table]:
    """Tests `model` on the cases or, without one, a model trained on all other subjects on each subject."""
    subjects = list(dict.fromkeys(case.subject for case in cases))
    if len(subjects) < (1 if model else 2):
        raise InputError(
            "Cross-validation needs cases of at least two subjects", Remedy("add one, or test a model", "model")
        )
    file = model if model is None or isinstance(model, ModelFile) else read_model("fetal", model)
    results = mapper(_Folds(cases, file, parameters, from_bundled, seed, threads).test, subjects)
    scores: Scores = {}
    for clips in reporting(results, len(subjects), "Evaluating", progress):
        for key, runs in (item for clip in clips for item in clip.items()):
            scores.setdefault(key, []).extend(runs)
    if not scores:
        raise InputError("No track gives a heart's radius, so there is nothing to evaluate; accept some tracks first.")
    return _tables(scores)


def _tables(scores: Scores) -> list[Table]:
    # As in the paper, errors are for the most sensitive setting, in which the heart is never called hidden.
    headline = {title: scores[method, 0] for method, title in FETAL_METHODS.items() if (method, 0) in scores}
    errors = [[title, *averaged([run.error_row for run in runs])] for title, runs in headline.items()]
    curves = [
        [FETAL_METHODS[method], *averaged([run.rate_row for run in runs]), None if method == "smooth" else setting]
        for (method, setting), runs in scores.items()
    ]
    return [
        Table("Errors", ["Method", *ERROR_COLUMNS], errors, chart="bar"),
        *(confusion_table(f"Views given (% of frames): {title}", runs) for title, runs in headline.items()),
        Table("Seeing a heart", ["Method", *RATE_COLUMNS, "Threshold or hidden weight"], curves, chart="line"),
    ]


def compare(pairs: Sequence[tuple[FetalTrack, FetalTrack]]) -> list[Table]:
    """How a second set of annotations agrees with a first, by the same measures (section 7.5)."""
    scores = [score(first, second) for first, second in pairs]
    row = averaged([np.concatenate([one.error_row, one.rate_row]) for one in scores])
    views = confusion_table("Views given by the second set (% of frames)", scores)
    return [Table("Agreement", ERROR_COLUMNS + RATE_COLUMNS, [row]), views]


@dataclass(eq=False)
class _Folds:
    """Tests one subject at a time. Folds in one process share the samples, since no case affects another's."""

    cases: Sequence[FetalCase]
    file: ModelFile | None
    parameters: TrainingParameters
    from_bundled: bool
    seed: int
    threads: int | None

    def test(self, subject: str) -> list[Scores]:
        with single_threaded_libraries():
            file = self.file or self._model_without(subject)
            own = (case for case in self.cases if case.subject == subject)
            return [_test_clip(*case.load(), file, self.seed, self.threads) for case in own]

    @cached_property
    def _samples(self) -> list[Samples]:
        return gather_samples(self.cases, self.parameters, np.random.default_rng(self.seed), self.threads, silent)

    def _model_without(self, subject: str) -> ModelFile:
        others = [samples for case, samples in zip(self.cases, self._samples, strict=True) if case.subject != subject]
        rng = np.random.default_rng([self.seed, 1])
        return fit(others, self.parameters, self.from_bundled, rng, self.threads, silent).to_file(self.parameters)


def _test_clip(cine: Cine, truth: FetalTrack, file: ModelFile, seed: int, threads: int | None) -> Scores:
    """`frame` and `filter` are given the labelled radius, as in the paper. `smooth` is given nothing."""
    model = Model.from_file(file)
    scores: Scores = {}
    if np.isfinite(truth.radius_px).any():
        radius = float(np.nanmedian(truth.radius_px))
        setup = OnlineSetup(cine, Reduction.of(cine, sample_frames(cine)), model, radius, threads)
        blank = FetalTrack.from_columns(cine.frame_numbers, time_s=cine.times_s)
        for (method, setting, _), estimates in _paper_runs(setup, seed).items():
            result = finished(setup.columns(estimates), blank, {})
            scores.setdefault((method, setting), []).append(score(truth, result, cine.pixel_aspect))
    if model.network is not None:
        result = track(cine, model=file, structures=False, threads=threads)
        scores["smooth", 0.0] = [score(truth, result, cine.pixel_aspect)]
    return scores


def _paper_runs(setup: OnlineSetup, seed: int) -> dict[tuple[str, float, int], list[Estimate]]:
    """All runs advance together, so that each frame's flow and features are computed once."""
    filters = {
        ("filter", weight, run): setup.new_filter(FilterParameters(hidden_weight=weight), [seed, run])
        for weight in HIDDEN_WEIGHTS
        for run in range(RUNS if weight == 0 else 1)
    }
    runs: dict[tuple[str, float, int], list[Estimate]] = {}
    for (observation, flow), interval_s in zip(setup.observations(), setup.intervals_s, strict=True):
        likeliest = detect(observation, setup.reduction.mask)
        for threshold in THRESHOLDS:
            runs.setdefault(("frame", threshold, 0), []).append(thresholded(likeliest, threshold))
        for key, engine in filters.items():
            runs.setdefault(key, []).append(engine.step(observation, flow, interval_s))
    return runs
