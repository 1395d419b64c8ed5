"""Trains a model from labelled recordings (section 7.3)."""

from collections.abc import Sequence

import numpy as np

from echotrack.cases import Case
from echotrack.errors import InputError
from echotrack.fetal.libraries import single_threaded_libraries
from echotrack.fetal.model.dynamics import Dynamics
from echotrack.fetal.model.features import Features, features_for
from echotrack.fetal.model.forest import Forest
from echotrack.fetal.model.model import Model, without_motion
from echotrack.fetal.model.pose_network import Network
from echotrack.fetal.parameters import TrainingParameters
from echotrack.fetal.training.forests import Grower
from echotrack.fetal.training.pose_training import FINE_TUNING_RATE, LEARNING_RATE, PoseTrainer, adapted, new_network
from echotrack.fetal.training.samples import Samples, Windows, draw_samples
from echotrack.io.models import ModelFile, read_model
from echotrack.progress import Progress, reporting, silent
from echotrack.recordings import Cine
from echotrack.threads import thread_map
from echotrack.tracks import OTHER_VIEW, FetalTrack

FetalCase = Case[Cine, FetalTrack]
MOST_DRAWS = 150  # from one case
SWEEP_ORDER = ("4C", "LVOT", "3V")


def train(
    cases: Sequence[FetalCase],
    *,
    parameters: TrainingParameters = TrainingParameters(),  # noqa: B008
    from_bundled: bool = True,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress = silent,
) -> ModelFile:
    """A model of the views that the cases' tracks name.

    With `from_bundled`, the search for a heart starts from what the bundled model knows, so a few cases are enough.
    """
    rng = np.random.default_rng(seed)
    with single_threaded_libraries():
        samples = gather_samples(cases, parameters, rng, threads, progress)
        model = fit(samples, parameters, from_bundled, rng, threads, progress)
    subjects = len({case.subject for case in cases})
    return model.to_file(
        parameters,
        name="user-trained fetal model",
        trained_on=f"{len(cases)} recordings of {subjects} subjects"
        + (", starting from the bundled model." if from_bundled and model.network else "."),
        unchecked="No output has been checked beyond the cross-validation on those recordings.",
    )


def gather_samples(
    cases: Sequence[FetalCase],
    parameters: TrainingParameters,
    rng: np.random.Generator,
    threads: int | None,
    progress: Progress,
) -> list[Samples]:
    draws = int(np.clip(parameters.frames // max(len(cases), 1), 1, MOST_DRAWS))

    def draw(job: tuple[FetalCase, np.random.Generator]) -> Samples:
        return draw_samples(*job[0].load(), draws, parameters, job[1])

    drawn = thread_map(draw, zip(cases, rng.spawn(len(cases)), strict=True), threads)
    return list(reporting(drawn, len(cases), "Reading the cases", progress))


def fit(
    samples: Sequence[Samples],
    parameters: TrainingParameters,
    from_bundled: bool,
    rng: np.random.Generator,
    threads: int | None,
    progress: Progress,
) -> Model:
    groups: dict[str, list[Windows]] = {}
    for windows in (windows for case in samples for windows in case.windows):
        groups.setdefault(windows.view, []).append(windows)
    named = set(groups) - {"", OTHER_VIEW}
    views = (*(view for view in SWEEP_ORDER if view in named), *sorted(named - set(SWEEP_ORDER)))
    if not views:
        raise InputError(
            "No row of these tracks shows a heart with its view, centre and radius; accept some tracks first."
        )
    grower = Grower(parameters.forests, rng, threads, progress)
    features = features_for(parameters.features)
    moving = {view: np.concatenate([windows.moving for windows in group]) for view, group in groups.items()}
    view_forest = _classifier(grower, features, moving[""], [moving[view] for view in views])
    phase_forests = [_regressor(grower, features, moving[view], groups[view]) for view in views]
    dynamics = Dynamics.fit([(case.track, case.pixel_aspect) for case in samples], views)
    still_forest = network = None
    if parameters.pose_network:
        start = Model.from_file(read_model("fetal")) if from_bundled else None
        still = {view: np.concatenate([windows.still for windows in group]) for view, group in groups.items()}
        background, still_features = still.pop(""), features_for(without_motion(parameters.features))
        still_forest = _classifier(
            grower, still_features, background, [np.concatenate(list(still.values()))], len(views)
        )
        if start and start.still_forest and start.still_features is still_features:
            still_forest = Forest.joined([start.still_forest, still_forest])
        network = _network(samples, views, parameters, start, rng, threads, progress)
    return Model(views, parameters.features, view_forest, phase_forests, dynamics, still_forest, network)


def _classifier(
    grower: Grower, features: Features, background: np.ndarray, classes: list[np.ndarray], weight: int = 1
) -> Forest:
    """As many background samples as positive ones. With mining, half the trees learn from the others' mistakes."""
    parameters, rng = grower.parameters, grower.rng
    positives = [raw[rng.permutation(len(raw))[: weight * parameters.samples_per_view]] for raw in classes]
    count = min(sum(map(len, positives)), len(background))
    labels = np.repeat(np.arange(1 + len(classes)), [count, *map(len, positives)])

    def grow(chosen: np.ndarray, trees: int) -> Forest:
        return grower.classifier(features, np.concatenate([background[chosen[:count]], *positives]), labels, trees)

    if not parameters.mining:
        return grow(rng.permutation(len(background)), parameters.trees)
    first = grow(rng.permutation(len(background)), parameters.trees // 3)
    mistaken = 1.02 - first.mean(background)[:, 0].astype(float)
    hard = np.argsort(rng.exponential(size=len(background)) / mistaken)
    return Forest.joined([first, grow(hard, parameters.trees - len(first.roots))])


def _regressor(grower: Grower, features: Features, raw: np.ndarray, group: list[Windows]) -> Forest:
    labels = np.repeat(
        [(windows.phase, windows.orientation) for windows in group], [len(w.moving) for w in group], axis=0
    )
    chosen = grower.rng.permutation(len(raw))[: grower.parameters.samples_per_view]
    return grower.regressor(features, raw[chosen], *labels[chosen].T)


def _network(
    samples: Sequence[Samples],
    views: Sequence[str],
    parameters: TrainingParameters,
    start: Model | None,
    rng: np.random.Generator,
    threads: int | None,
    progress: Progress,
) -> Network:
    classes = (*views, OTHER_VIEW)
    trainer = PoseTrainer(
        [crop for case in samples for crop in case.crops], classes, parameters.features.radius_px, rng
    )
    if start and start.network:
        return trainer.fit(
            adapted(start.network, (*start.views, OTHER_VIEW), classes, rng), FINE_TUNING_RATE, threads, progress
        )
    return trainer.fit(new_network(len(classes), rng), LEARNING_RATE, threads, progress)
