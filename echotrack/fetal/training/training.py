"""Trains a model from labelled recordings: by adding them to the bundled model, or from nothing (section 7.3)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from echotrack.cases import Case
from echotrack.errors import InputError
from echotrack.fetal.libraries import single_threaded_libraries
from echotrack.fetal.model.dynamics import Dynamics
from echotrack.fetal.model.features import Features, features_for
from echotrack.fetal.model.forest import Forest
from echotrack.fetal.model.model import Model, stored_part
from echotrack.fetal.parameters import TrainingParameters
from echotrack.fetal.structures.learning import learn_points
from echotrack.fetal.training.forests import Grower
from echotrack.fetal.training.leaf_updates import updated_classifier, updated_regressor
from echotrack.fetal.training.pose_training import PoseTrainer
from echotrack.fetal.training.replay import DescriptorMixture
from echotrack.fetal.training.samples import Samples, Windows, draw_samples
from echotrack.io.models import ModelFile, read_model
from echotrack.progress import Progress, reporting, silent
from echotrack.recordings import Cine
from echotrack.threads import thread_map
from echotrack.tracks import OTHER_VIEW, FetalTrack

FetalCase = Case[Cine, FetalTrack]
MOST_DRAWS = 80  # from one case, whose frames repeat each other
DRAW_BYTES = 400_000  # one frame's samples, with the copies that fitting makes
SWEEP_ORDER = ("4C", "LVOT", "3V")
SYNONYM_SUBJECTS, SYNONYM_SHARE = 3, 0.7


def train(
    cases: Sequence[FetalCase],
    *,
    parameters: TrainingParameters = TrainingParameters(),  # noqa: B008
    from_bundled: bool = True,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress = silent,
) -> ModelFile:
    """A model that knows what the bundled one does, and the views, poses, phases and points of the cases' tracks.

    Without `from_bundled`, or with other features than the bundled model's, it knows only what the cases teach.
    """
    rng = np.random.default_rng(seed)
    with single_threaded_libraries():
        samples = gather_samples(cases, parameters, rng, threads, progress)
        model = fit(samples, parameters, from_bundled, rng, threads, progress)
        points = learn_points(reporting(cases, len(cases), "Learning the points", progress), model.points)
    subjects = len({case.subject for case in cases})
    data = f"{len(cases)} recording{'s' * (len(cases) != 1)} of {subjects} subject{'s' * (subjects != 1)}"
    how = "added to the bundled model" if _adds_to_bundled(parameters, from_bundled) else "and nothing else"
    return replace(model, points=points).to_file(
        parameters,
        name="user-trained fetal model",
        trained_on=f"{data}, {how}.",
        unchecked="No output has been checked beyond the cross-validation on those recordings.",
    )


def gather_samples(
    cases: Sequence[FetalCase],
    parameters: TrainingParameters,
    rng: np.random.Generator,
    threads: int | None,
    progress: Progress,
) -> list[Samples]:
    """Each case's samples. All cases give the same number of frames, which falls once memory would run out."""
    frames = parameters.frames or parameters.memory_gb * 1e9 // DRAW_BYTES
    draws = int(np.clip(frames // max(len(cases), 1), 1, MOST_DRAWS))

    def draw(job: tuple[FetalCase, np.random.Generator]) -> Samples:
        case, own_rng = job
        return draw_samples(case.subject, *case.load(), draws, parameters, own_rng)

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
    if not any(view for case in samples for windows in case.windows for view in windows.views):
        raise InputError(
            "No row of these tracks shows a heart with its view, centre and radius; accept some tracks first."
        )
    learner = Learner(samples, parameters, rng, threads, progress)
    return learner.added_to(read_model("fetal")) if _adds_to_bundled(parameters, from_bundled) else learner.afresh()


def _adds_to_bundled(parameters: TrainingParameters, from_bundled: bool) -> bool:
    return from_bundled and parameters.pose_network and parameters.features == TrainingParameters().features


class Learner:
    """Fits each part of a model to the same samples."""

    def __init__(
        self,
        samples: Sequence[Samples],
        parameters: TrainingParameters,
        rng: np.random.Generator,
        threads: int | None,
        progress: Progress,
    ) -> None:
        self.samples, self.parameters, self.threads, self.progress = samples, parameters, threads, progress
        self.rng, self.pose_rng = rng.spawn(2)
        self.features: Features = features_for(parameters.features)
        self.grower = Grower(parameters.forests, self.rng, threads, progress)
        self.tracks = [(case.track, case.pixel_aspect) for case in samples]
        by_subject: dict[str, list[Windows]] = {}
        for case in samples:
            by_subject.setdefault(case.subject, []).extend(case.windows)
        self.subjects = [Windows.joined(parts) for parts in by_subject.values() if parts]
        named = {view for windows in self.subjects for view in windows.views} - {"", OTHER_VIEW}
        self.views = (*(view for view in SWEEP_ORDER if view in named), *sorted(named - set(SWEEP_ORDER)))

    def afresh(self) -> Model:
        if not self.views:
            raise InputError(f"These tracks name no view but '{OTHER_VIEW}'; a model from nothing needs at least one.")
        view_forest, phase_forests = self._classifier(), [self._regressor(view) for view in self.views]
        network = self.pose_trainer(self.views).fit() if self.parameters.pose_network else None
        dynamics = Dynamics.fit(self.tracks, self.views)
        return Model(self.views, self.parameters.features, view_forest, phase_forests, dynamics, network)

    def added_to(self, file: ModelFile) -> Model:
        start = Model.from_file(file)
        assert start.network is not None
        known = self._in_the_users_words(start)
        views = (*known, *(view for view in self.views if view not in known))
        phase_forests = [
            updated_regressor(forest, self.features.orders, self._on_view(view))
            for view, forest in zip(known, start.phase_forests, strict=True)
        ]
        replay = stored_part(file, DescriptorMixture, "replay")
        return replace(
            start,
            views=views,
            view_forest=updated_classifier(start.view_forest, views, self.subjects),
            phase_forests=phase_forests + [self._regressor(view) for view in views[len(known) :]],
            dynamics=Dynamics.fit(self.tracks, views, start.dynamics),
            network=self.pose_trainer(views).fine_tune(start.network, replay, len(self.subjects)),
        )

    def pose_trainer(self, views: Sequence[str]) -> PoseTrainer:
        crops = [crop for case in self.samples for crop in case.crops]
        radius_px = self.parameters.features.radius_px
        return PoseTrainer(crops, views, radius_px, self.pose_rng, self.threads, self.progress)

    def _in_the_users_words(self, start: Model) -> list[str]:
        """`start`'s views. One that the tracks never name takes the name that they give it in several subjects:
        two names for one picture, such as 3V and 3VT, could only take turns."""
        assert start.network is not None
        names = list(start.views)
        for view in (view for view in self.views if view not in start.views):
            crops = [crop for case in self.samples for crop in case.crops if crop.view == view]
            maps, poses = np.array([crop.maps for crop in crops]), np.nan_to_num([crop.pose for crop in crops])
            logits = start.network.predict(maps, np.arange(len(crops)), poses).logits[:, :-1]
            shares = np.mean((logits > 0) & (logits == logits.max(axis=1, keepdims=True)), axis=0)
            alike = shares.argmax()
            enough = len(self._on_view(view)) >= SYNONYM_SUBJECTS and shares[alike] >= SYNONYM_SHARE
            if enough and names[alike] not in self.views:
                names[alike] = view
        return names

    def _on_view(self, view: str) -> list[Windows]:
        """The windows on `view` of each subject that has some."""
        return [windows.taken(windows.views == view) for windows in self.subjects if view in windows.views]

    def _drawn(self, view: str) -> Windows:
        windows = Windows.joined(self._on_view(view))
        return windows.taken(self.rng.permutation(len(windows.raw))[: self.parameters.forests.samples_per_view])

    def _classifier(self) -> Forest:
        """As many background samples as positive ones. With mining, most trees learn from the others' mistakes."""
        parameters, rng = self.parameters.forests, self.rng
        positives = [self._drawn(view).raw for view in self.views]
        background = Windows.joined(self._on_view("")).raw
        count = min(sum(map(len, positives)), len(background))
        labels = np.repeat(np.arange(1 + len(positives)), [count, *map(len, positives)])

        def grow(chosen: np.ndarray, trees: int) -> Forest:
            raw = np.concatenate([background[chosen[:count]], *positives])
            return self.grower.classifier(self.features, raw, labels, trees)

        if not parameters.mining:
            return grow(rng.permutation(len(background)), parameters.trees)
        first = grow(rng.permutation(len(background)), parameters.trees // 3)
        mistaken = 1.02 - first.mean(background)[:, 0].astype(float)
        hard = np.argsort(rng.exponential(size=len(background)) / mistaken)
        return Forest.joined([first, grow(hard, parameters.trees - len(first.roots))])

    def _regressor(self, view: str) -> Forest:
        windows = self._drawn(view)
        return self.grower.regressor(self.features, windows.raw, windows.phases, windows.orientations)
