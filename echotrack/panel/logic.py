"""What both modules can do. Each action of the panel is one call here; docs/console.md describes them.

A call that takes `wait` returns its result when the work is done, or with `wait=False` returns at once.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from slicer.i18n import tr as _

from echotrack.atomic import PathLike
from echotrack.cases import Table
from echotrack.comparison import ModelComparison
from echotrack.corrections import without
from echotrack.errors import InputError
from echotrack.io.models import read_model
from echotrack.io.track_files import read_track
from echotrack.jobs.worker.client import Steps
from echotrack.panel.session import STATE, AnyReading, Session
from echotrack.panel.worklist import Worklist
from echotrack.scene import export, filing, sequences
from echotrack.scene.nodes import Node
from echotrack.scene.state import BY_HAND, TRACKER

UNCHANGED: Any = object()


@dataclass
class Training:
    model: Path
    subjects: int
    comparison: ModelComparison | None = None  # with the bundled model; none with a single subject

    @property
    def errors(self) -> list[Table]:
        return [self.comparison.table] if self.comparison else []


class TrackerLogic(Session[AnyReading]):
    # The settings that go to the tracker. None leaves the choice to it.
    tracker_options: ClassVar[tuple[str, ...]] = ("method", "seed", "threads")
    defaults: ClassVar[dict[str, Any]] = {"model": None, "dataset": None, "retrack": True}

    def __init__(self, sample_name: str) -> None:
        super().__init__()
        self._sample_name = sample_name
        self.training: Training | None = None  # the latest
        self.worklist = Worklist(self)

    @property
    def settings(self) -> dict[str, Any]:
        return {**dict.fromkeys(self.tracker_options), **self.defaults, **self.scene.settings}

    @property
    def options(self) -> dict[str, Any]:
        return {name: self.settings[name] for name in self.tracker_options if self.settings[name] is not None}

    def configure(self, **settings: Any) -> None:
        """Change settings that hold for every recording. `model` is a file, or None for the bundled one."""
        if unknown := settings.keys() - self.settings.keys():
            problem = _("There is no setting {unknown}; choose from {known}.")
            raise InputError(problem.format(unknown=", ".join(unknown), known=", ".join(self.settings)))
        for name in settings.keys() & {"model", "dataset"}:
            settings[name] = settings[name] and str(Path(settings[name]).absolute())
        if settings.get("model"):
            read_model(self.kind.name, settings["model"])
        self.scene.settings.update(settings)
        self.scene.store()
        self.tell(STATE)

    def open(self, source: PathLike | list[Any], *, wait: bool = True) -> Node:
        """Load a file, or several that are the frames of one recording. Gives its sequence browser."""
        paths = [Path(path).absolute() for path in (source if isinstance(source, list) else [source])]
        name = paths[0].name if len(paths) == 1 else paths[0].parent.name
        steps = self.opening(name, "read", source=paths[0] if len(paths) == 1 else paths)
        return self.tasks.run("input", steps, wait=wait)

    def sample(self, *, wait: bool = True, **options: Any) -> Node:
        """Load a simulated recording. `options` are those of the library's `phantom`."""
        return self.tasks.run("input", self.opening(self._sample_name, "sample", **options), wait=wait)

    def remove(self) -> None:
        """Take the selected recording and its track out of the scene."""
        self._follow_scene()
        self.scene.remove(self.scene.selected or self.reading.images)

    def calibrate(self, *, spacing: Any = UNCHANGED, fps: Any = UNCHANGED, frames: Any = UNCHANGED, **own: Any) -> None:
        """Give the recording's spacing in mm, frame rate, or (first, last) frames. None goes back to its own."""
        given = {"spacing": spacing, "fps": fps, "frames": frames, **own}
        self.reading.calibrate(
            **{name: np.array(value).tolist() for name, value in given.items() if value is not UNCHANGED}
        )
        self.bring_up_to_date()

    def track(self, node: Node = None, *, wait: bool = True) -> Any:
        """Track the selected recording, or `node`'s, keeping every anchor. Gives the track."""
        if node is not None:
            self.select(node)
        self.scene.store()
        return self.tasks.run("track", self._tracking(self.reading, undoable=True), wait=wait, subject=self.reading)

    def fill(self) -> Any:
        """Make a track from the anchors alone, with no model."""
        reading = self.reading
        self._stop_tracking()
        reading.edit(result=reading.filled_in(), source=BY_HAND, provenance={}, stale=False)
        return reading.track

    def anchor(self, anchors: Any) -> None:
        """Add the anchored values of a track, as dragging a marker does."""
        self.reading.anchor(anchors)
        self.bring_up_to_date()

    def unanchor(self, frame: int | None = None) -> None:
        """Remove the anchors of a frame, by default the current one."""
        reading = self.reading
        frame = reading.frame if frame is None else frame
        reading.edit(anchors=without(reading.state.anchors, frame))
        self.bring_up_to_date()

    def undo(self) -> None:
        self._stop_tracking()
        self.reading.undo()
        self.bring_up_to_date()

    def doubtful(self) -> int | None:
        """Go to the next stretch that is worth a second look, at its least confident frame. Gives that frame."""
        frames = self.reading.doubtful_frames()
        frame = next((frame for frame in frames if frame > self.reading.frame), frames[0] if frames else None)
        if frame is not None:
            self.go(frame)
        return frame

    def export(self, folder: PathLike, *, overwrite: bool = False) -> list[Path]:
        """Write `track.csv`, `summary.json` and `.mrk.json` point lists."""
        self.tasks.wait("track")
        return export.export(self.reading, Path(folder), overwrite=overwrite)

    def load(self, path: PathLike) -> None:
        """Import a track or anchors. Points that do not say which frame they are on go on the current one."""
        reading = self.reading
        name = reading.images.GetAttribute(filing.SOURCE_NAME)
        track = read_track(path, default_frame=reading.frame, recording=reading.recording, name=name)
        self._stop_tracking()
        self.reading.take(track)
        self.bring_up_to_date()

    def add(self, subject: str, *, wait: bool = True) -> Path:
        """Add the selected recording and its track to the dataset, under a pseudonym. Gives the new file."""
        steps = self._adding(self.reading, self._dataset(), subject.strip())
        return self.tasks.run("train", steps, wait=wait, subject=self.reading)

    def train(self, *, wait: bool = True) -> Training:
        """Train a model on the dataset, save it there, and cross-validate by subject."""
        return self.tasks.run("train", self.training_on(self._dataset()), wait=wait)

    def dragged(self, anchor: Any) -> None:
        self.anchor(anchor)

    def opening(self, name: str, job: str, **arguments: Any) -> Steps[Node]:
        images = yield from self.work.open(name, job, **arguments)
        self.select(images)
        return sequences.browser_of(images)

    def training_on(self, folder: Path) -> Steps[Training]:
        options = {name: value for name, value in self.options.items() if name in ("seed", "threads")}
        training = self.training = Training(*(yield from self.work.call("train", folder=folder, **options)))
        self.tell(STATE)
        if training.subjects > 1:
            training.comparison = yield from self.work.call("cross_validate", folder=folder, **options)
            self.tell(STATE)
        return training

    def _dataset(self) -> Path:
        if not self.settings["dataset"]:
            raise InputError(_("Choose a dataset folder first."))
        return Path(self.settings["dataset"])

    def _adding(self, reading: AnyReading, dataset: Path, subject: str) -> Steps[Path]:
        if not reading.layers and not reading.summary:
            raise InputError(_("There is no track to add; press Track, or place markers by hand."))
        key = yield from self.work.hand_over(reading)
        case = {"subject": subject, "track": reading.track, "frames": reading.state.options.get("frames")}
        return (yield from self.work.call("add_case", key=key, dataset=dataset, **case))

    def _tracking(self, reading: AnyReading, *, undoable: bool) -> Steps[Any]:
        if undoable or reading.state.stale:
            changes = yield from self.work.track(reading, self.settings["model"], self.options)
            before = reading.summary
            reading.apply(replace(reading.state, **changes), remember=reading.state if undoable else None)
            self.tracked(reading, before)
            self.bring_up_to_date(reading)
        return reading.track

    def tracked(self, reading: AnyReading, before: Any) -> None:
        """Called with each new result, and the summary that it replaces."""

    def bring_up_to_date(self, reading: AnyReading | None = None) -> None:
        """Make the result again, the way that it was made, as part of the correction that outdated it."""
        reading = reading or self.reading
        state = reading.state
        if not (state.stale and self.settings["retrack"]):
            return
        if state.source == TRACKER:
            self.tasks.run("track", self._tracking(reading, undoable=False), wait=False, subject=reading)
        elif state.source == BY_HAND:
            try:
                reading.apply(replace(state, result=reading.filled_in(), stale=False))
            except InputError:  # too few anchors are left
                reading.apply(replace(state, result=None, source=None))

    def _stop_tracking(self) -> None:
        reading = self.reading
        self.tasks.cancel(lambda task: task.section == "track" and task.subject is reading)
