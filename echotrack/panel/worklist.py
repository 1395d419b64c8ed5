"""Reviewing a whole study, case by case. Every change to the open case is saved to the study at once."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from echotrack.atomic import PathLike
from echotrack.errors import InputError
from echotrack.jobs.study.register import REGISTER
from echotrack.jobs.study.review import ACCEPTED, EXCLUDED, IN_PROGRESS, UNREVIEWED, StudyCase
from echotrack.jobs.study.study import Study
from echotrack.jobs.study.tables import formatted
from echotrack.jobs.worker.client import Steps
from echotrack.panel import dialogs
from echotrack.panel.session import STATE
from echotrack.panel.tasks import paced
from echotrack.scene import export
from echotrack.scene.reading import Reading


class Worklist:
    def __init__(self, logic: Any) -> None:
        self._logic = logic
        self.recordings: Path | None = None  # the folder that Track all searches
        self.study: Study | None = None
        self.cases: list[StudyCase] = []  # the most doubtful first
        self.observer, self.blind = "", False
        self.name: str | None = None  # of the open case
        self._reading: Reading[Any] | None = None
        self._saved: object = None
        logic.listeners.insert(0, self._save_changes)

    @property
    def has_recording(self) -> bool:
        """Whether the open case is the recording on screen."""
        return self._reading is not None and self._reading is self._logic.current

    def choose(self, folder: PathLike, *, wait: bool = True) -> None:
        """Take up a folder of recordings, where it was left; or the results folder of a command-line run."""
        folder = Path(folder).absolute()
        is_results = (folder / REGISTER).exists()
        kind = self._logic.kind.name
        study = Study(folder if is_results else folder / f"echotrack-{kind}-results", create=kind)
        self._close_case()
        self.recordings, self.study, self.cases = None if is_results else folder, study, []
        self._run(self._listing(), wait)

    def observe(self, observer: str, *, blind: bool = False) -> None:
        """Say who is reading. A blind reading starts with no track, and is stored apart from the others."""
        if (observer.strip(), blind) != (self.observer, self.blind):
            self._close_case()
            self.observer, self.blind = observer.strip(), blind
            self._logic.tell(STATE)

    def track(self, *, wait: bool = True) -> list[str]:
        """Track every recording that has no result yet. Gives a message for each one that failed."""
        if self.recordings is None:
            raise InputError("Choose a folder of recordings first.")
        return self._run(self._tracking(), wait)

    def status(self, case: StudyCase) -> str:
        """A blind observer learns nothing of what the others decided."""
        if not self.blind:
            return case.status
        own = [one for one in case.readings if one.blind and one.observer.casefold() == self.observer.casefold()]
        return own[0].status if own else UNREVIEWED

    def open(self, name: str, *, wait: bool = True) -> None:
        if not self.observer:
            raise InputError("Give the observer's name first: every reading carries one.")
        self._run(self._opening(name), wait)

    def next(self, *, wait: bool = True) -> str | None:
        """Open the next case that is neither accepted nor excluded. Gives its name, or None if there is none."""
        names = [case.name for case in self.cases]
        start = names.index(self.name) + 1 if self.name in names else 0
        ahead = self.cases[start:] + self.cases[: max(start - 1, 0)]
        name = next((case.name for case in ahead if self.status(case) in (UNREVIEWED, IN_PROGRESS)), None)
        if name is not None:
            self.open(name, wait=wait)
        return name

    def accept(self) -> None:
        self._logic.tasks.wait("track")
        if not self.has_recording or not self._logic.reading.summary:
            raise InputError("Open a case that has a track first.")
        self._save(ACCEPTED)

    def exclude(self, reason: str) -> None:
        self._logic.tasks.wait("track")
        self._save(EXCLUDED, reason)

    def pairs(self, path: PathLike) -> None:
        """Write paired measurements, between observers and against the automatic result, as CSV."""
        self._study().export_pairs(path)

    def pages(self, *, wait: bool = True) -> Path:
        """Bring the study's reports up to date. Gives the index page."""
        return self._run(self._logic.work.call("refresh_pages", out=self._study().folder), wait)

    def train(self, *, wait: bool = True) -> Any:
        """Train a model on the accepted cases, as the logic's `train` does on a dataset."""
        return self._logic.tasks.run("train", self._logic.training_on(self._study().folder), wait=wait)

    def _study(self) -> Study:
        if self.study is None:
            raise InputError("Choose a folder of recordings first.")
        return self.study

    def _run(self, steps: Steps[Any], wait: bool) -> Any:
        return self._logic.tasks.run("worklist", steps, wait=wait)

    def _tracking(self) -> Steps[list[str]]:
        logic, out = self._logic, self._study().folder
        options = {**logic.options, "model": logic.settings["model"]}
        try:
            problems = yield from logic.work.call("track_study", recordings=self.recordings, out=out, options=options)
        finally:
            self.study = Study(out, create=logic.kind.name)  # also after Cancel, which keeps what was finished
            self.cases = self.study.cases()
        yield from self._listing()
        return [problem.worded(dialogs.CONTROLS.get) for problem in problems]

    def _listing(self) -> Steps[None]:
        study = self._study()

        def reading_each() -> Iterator[object]:
            """So that the first save does not have to."""
            return (formatted(study.case(name)) for name in study.entries)

        yield from paced(reading_each(), "Reading the study", len(study.entries))
        self.cases = study.cases()

    def _opening(self, name: str) -> Steps[None]:
        study, logic = self._study(), self._logic
        case = study.case(name)
        self._close_case()
        self.name = name
        try:
            yield from logic.opening(name, "read", source=study.source(name))
        except InputError:
            if case.automatic is not None:
                raise
            return  # it cannot be shown, but it can be excluded
        own = study.reading(name, self.observer, self.blind)
        summary = own.summary if own and own.summary else case.summary
        reading = logic.reading
        export.restore(reading, study.track(name, self.observer, self.blind), summary)
        self._reading, self._saved = reading, reading.state
        logic.show()

    def _close_case(self) -> None:
        reading, self._reading, self.name = self._reading, None, None
        if reading is not None and reading.is_intact:
            reading.remove()

    def _save_changes(self, change: str) -> None:
        if change != STATE or self._reading is None:
            return
        if not self._reading.is_intact:
            self._reading = self.name = None
        elif self._reading.state is not self._saved and len(self._reading.track):
            with dialogs.showing_errors():
                self._save(IN_PROGRESS)

    def _save(self, status: str, reason: str = "") -> None:
        if self.name is None:
            raise InputError("Open a case first.")
        study, reading, work = self._study(), self._reading, {}
        if reading is not None and len(reading.track):
            self._saved = reading.state
            work = {
                "track": reading.measured if status == ACCEPTED else reading.track,
                "summary": export.summary_of(reading),
            }
        study.save_reading(self.name, self.observer, status=status, reason=reason, blind=self.blind, **work)
        self.cases = [study.case(case.name) if case.name == self.name else case for case in self.cases]
        if status != IN_PROGRESS:
            self._logic.tell(STATE)
