"""Whether a user's cases improve on the bundled model, when both track as they do for users."""

from collections.abc import Sequence

import numpy as np

from echotrack.comparison import Criterion, ModelComparison, compare_models, subject_folds
from echotrack.fetal.libraries import single_threaded_libraries
from echotrack.fetal.parameters import TrainingParameters
from echotrack.fetal.scoring import Score, mean, score
from echotrack.fetal.tracker import Tracker
from echotrack.fetal.training.training import FetalCase, fit, gather_samples
from echotrack.io.models import ModelFile
from echotrack.progress import Progress, reporting, silent
from echotrack.threads import thread_count, thread_map

# The margins in time are about a third of a frame.
CRITERIA = (
    Criterion("Frames with a wrong view or place", "%", 2),
    Criterion("Position error", "% of the heart's radius", 2),
    Criterion("Orientation error", "degrees", 2),
    Criterion("End-diastole error", "ms", 10),
    Criterion("End-systole error", "ms", 10),
)
FOLDS_AT_ONCE = 2  # each copies its samples, within the memory that training is given


def cross_validate(
    cases: Sequence[FetalCase],
    *,
    parameters: TrainingParameters = TrainingParameters(),  # noqa: B008
    from_bundled: bool = True,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress = silent,
) -> ModelComparison:
    """The bundled model beside what `train` makes of these cases, each subject being left out of one training."""
    folds, at_once = subject_folds(cases), min(FOLDS_AT_ONCE, thread_count(threads))
    share = thread_count(threads) // at_once

    def trained_without(held_out: list[str]) -> ModelFile:
        others = [drawn for case, drawn in zip(cases, samples, strict=True) if case.subject not in held_out]
        return fit(others, parameters, from_bundled, np.random.default_rng([seed, 1]), share, silent).to_file(
            parameters
        )

    def errors_of(case: FetalCase) -> list[list[float]]:
        cine, truth = case.load()
        bundled = Tracker(cine, structures=False, seed=seed, threads=share)
        tracks = bundled.track(), bundled.with_model(models[case.subject]).track()
        return [_errors(score(truth, result, cine.pixel_aspect)) for result in tracks]

    with single_threaded_libraries():
        samples = gather_samples(cases, parameters, np.random.default_rng(seed), threads, progress)
        trained = reporting(thread_map(trained_without, folds, at_once), len(folds), "Training for the test", progress)
        models = {subject: model for model, fold in zip(trained, folds, strict=True) for subject in fold}
        tested = reporting(thread_map(errors_of, cases, at_once), len(cases), "Testing both models", progress)
        errors, subjects = np.array(list(tested)), np.array([case.subject for case in cases])
    by_subject = {subject: np.apply_along_axis(mean, 0, errors[subjects == subject]) for subject in models}
    return compare_models(CRITERIA, by_subject)


def _errors(one: Score) -> list[float]:
    return [100 * one.wrong_share, 100 * one.distance_radii, one.orientation_deg, *one.errors[3:]]
