"""Reviewing a whole study, case by case. Every change to the open case is saved to the study at once."""

import json
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from slicer.i18n import tr as _

from echotrack.atomic import PathLike
from echotrack.errors import InputError
from echotrack.jobs.study.folder import INDEX, REGISTER
from echotrack.jobs.study.review import ACCEPTED, EXCLUDED, IN_PROGRESS, UNREVIEWED, StudyCase
from echotrack.jobs.study.study import Study
from echotrack.jobs.study.tables.cohort import part_of
from echotrack.jobs.worker.client import Steps
from echotrack.panel import dialogs
from echotrack.panel.session import STATE
from echotrack.panel.tasks import paced
from echotrack.scene import export
from echotrack.scene.reading import CASE, Reading


class Worklist:
    def __init__(self, logic: Any) -> None:
        self._logic = logic
        self.recordings: Path | None = None  # the folder that Track all searches
        self.study: Study | None = None
        self.cases: list[StudyCase] = []  # the most doubtful first
        self.observer, self.blind = "", False
        self.notices: list[str] = []  # what the last long job had to say, such as the files that it passed over
        self._id: str | None = None  # of the open case, whose name another run may change
        self._unlinked: Reading[Any] | None = None  # a scene's case whose study is not to be found
        self._as_reopened: WeakKeyDictionary[Reading[Any], object] = WeakKeyDictionary()  # the states of such cases
        self._reading: Reading[Any] | None = None
        self._saved: object = None
        self._is_restoring = False
        logic.listeners.insert(0, self._save_changes)

    @property
    def name(self) -> str | None:
        """Of the open case."""
        return self.study.name_of(self._id) if self.study and self._id else None

    @property
    def has_recording(self) -> bool:
        """Whether the open case is the recording on screen."""
        return self._reading is not None and self._reading is self._logic.current

    def choose(self, folder: PathLike, *, wait: bool = True) -> None:
        """Take up a folder of recordings, where it was left; or the results folder of a command-line run."""
        folder = Path(folder).absolute()
        is_results = (folder / REGISTER).exists()
        study = Study(folder if is_results else folder / self._results_name(), create=self._logic.kind.name)
        self._close_case()
        self.recordings, self.study, self.cases = None if is_results else folder, study, []
        self.notices, was_unlinked, self._unlinked = [], self._unlinked is not None, None
        self._run(self._listing(), wait)
        if was_unlinked:
            self._logic.tell(STATE)  # the scene's case may be of this study

    def observe(self, observer: str, *, blind: bool = False) -> None:
        """Say who is reading. A blind reading starts with no track, and is stored apart from the others."""
        if (observer.strip(), blind) != (self.observer, self.blind):
            self._close_case()
            self.observer, self.blind = observer.strip(), blind
            self._logic.tell(STATE)

    def track(self, *, wait: bool = True) -> list[str]:
        """Track every recording that has no result yet. Gives a message for each one that failed."""
        if self.recordings is None:
            raise InputError(_("Choose a folder of recordings first."))
        return self._run(self._tracking(), wait)

    def status(self, case: StudyCase) -> str:
        """A blind observer learns nothing of what the others decided."""
        if not self.blind:
            return case.status
        own = [one for one in case.readings if one.blind and one.observer.casefold() == self.observer.casefold()]
        return own[0].status if own else UNREVIEWED

    def open(self, name: str, *, wait: bool = True) -> None:
        if not self.observer:
            raise InputError(_("Give the observer's name first: every reading carries one."))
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
            raise InputError(_("Open a case that has a track first."))
        self._save(ACCEPTED)

    def exclude(self, reason: str) -> None:
        self._logic.tasks.wait("track")
        self._save(EXCLUDED, reason)

    def pairs(self, path: PathLike) -> None:
        """Write paired measurements, between observers and against the automatic result, as CSV."""
        self._study().export_pairs(path)

    def pages(self, *, wait: bool = True) -> Path:
        """Bring the study's reports up to date. Gives the index page."""
        return self._run(self._writing_pages(), wait)

    def share(self, out: PathLike, *, subjects: PathLike | None = None, wait: bool = True) -> Path:
        """Write a copy of the study under pseudonyms, which holds no file's name, to a new or empty folder."""
        out, table = Path(out).absolute(), Path(subjects).absolute() if subjects else None
        return self._run(self._sharing(out, table), wait)

    def locate(self, folder: PathLike, *, wait: bool = True) -> int:
        """Show the study the folder that holds its recordings now. Gives the number that it found there."""
        return self._run(self._locating(Path(folder).absolute()), wait)

    def train(self, *, wait: bool = True) -> Any:
        """Train a model on the accepted cases, as the logic's `train` does on a dataset."""
        return self._logic.tasks.run("train", self._logic.training_on(self._study().folder), wait=wait)

    def _study(self) -> Study:
        if self.study is None:
            raise InputError(_("Choose a folder of recordings first."))
        return self.study

    def _run(self, steps: Steps[Any], wait: bool) -> Any:
        return self._logic.tasks.run("worklist", steps, wait=wait)

    def _tracking(self) -> Steps[list[str]]:
        logic, out = self._logic, self._study().folder
        options = {**logic.options, "model": logic.settings["model"]}
        try:
            job = logic.work.call("track_study", recordings=self.recordings, out=out, options=options)
            problems, self.notices = yield from job
        finally:
            self.cases = self._study().cases()  # also after Cancel, which keeps what was finished
        yield from self._listing()
        return [problem.worded(dialogs.CONTROLS.get) for problem in problems]

    def _writing_pages(self) -> Steps[Path]:
        self.notices = yield from self._logic.work.call("refresh_pages", out=self._study().folder)
        yield from self._listing()
        return self._study().folder / INDEX

    def _sharing(self, out: Path, subjects: Path | None) -> Steps[Path]:
        job = self._logic.work.call("share_study", folder=self._study().folder, out=out, subjects=subjects)
        self.notices = [_("{name} can be handed over whole.").format(name=out.name), *(yield from job)]
        return out

    def _locating(self, folder: Path) -> Steps[int]:
        found = yield from self._logic.work.call("relink", folder=self._study().folder, recordings=folder)
        yield from self._listing()
        notice = _("That folder holds {found} of the study's {count} recordings.")
        self.notices = [notice.format(found=found, count=len(self.cases))]
        return found

    def _listing(self) -> Steps[None]:
        study = self._study()
        study.refresh()

        def reading_each() -> Iterator[object]:
            """So that the first save does not have to."""
            return (part_of(study.case(name)) for name in list(study.entries) if name in study.entries)

        yield from paced(reading_each(), _("Reading the study"), len(study.entries))
        self.cases = study.cases()

    def _opening(self, name: str) -> Steps[None]:
        study, logic = self._study(), self._logic
        case_id = study.entry(name).id
        self._close_case()
        self._id = case_id
        study.refresh()
        case = study.case(self._open_name())
        try:
            source = yield from logic.work.call("locate", folder=study.folder, name=case.name)
            yield from logic.opening(case.name, "read", source=source)
        except InputError:
            if case.automatic is not None:
                raise
            return  # it cannot be shown, but it can be excluded
        self._take_up(logic.reading)
        logic.show()

    def _take_up(self, reading: Reading[Any], *, is_ahead: bool = False) -> None:
        """Show the case's stored work in `reading`, or store the reading's if it `is_ahead`. Save later changes."""
        study, name = self._study(), self._open_name()
        own = study.reading(name, self.observer, self.blind)
        summary = own.summary if own and own.summary else study.case(name).summary
        self._reading, self._is_restoring = reading, True
        try:
            if is_ahead:
                self._save(IN_PROGRESS)
            else:
                export.restore(reading, study.track(name, self.observer, self.blind), summary)
        finally:
            self._saved, self._is_restoring = reading.state, False
        link = {"study": str(study.folder), "id": self._id, "observer": self.observer, "blind": self.blind}
        reading.node.SetParameter(CASE, json.dumps(link))

    def _resume(self, reading: Reading[Any], link: dict[str, Any]) -> None:
        """Go on with the case of a reopened scene. The study has every change that it could be given, and any since."""
        folder, study = Path(link["study"]), self.study
        if (folder / REGISTER).exists() and not (study and study.folder == folder):
            study = Study(folder)
        self._unlinked = reading
        self._as_reopened.setdefault(reading, reading.state)
        if study is None or study.name_of(link["id"]) is None:
            problem = _(
                "This scene's case is of a study that is no longer at {folder}; choose the study's folder in the "
                "Worklist, so that corrections reach it."
            )
            raise InputError(problem.format(folder=folder))
        if study is not self.study:
            beside = study.folder.name == self._results_name()
            self.recordings, self.study, self.cases = study.folder.parent if beside else None, study, []
        self._id, self.observer, self.blind, self._unlinked = link["id"], link["observer"], link["blind"], None
        is_ahead = self._as_reopened.pop(reading) is not reading.state  # corrected while the study was not to be found
        if not is_ahead:
            reading.history.append(reading.state)  # the scene may have been saved in that state, so Undo leads back
        self._take_up(reading, is_ahead=is_ahead)
        self._run(self._listing(), wait=False)

    def _results_name(self) -> str:
        return f"echotrack-{self._logic.kind.name}-results"

    def _open_name(self) -> str:
        if self.name is None:
            raise InputError(_("Open a case first."))
        return self.name

    def _close_case(self) -> None:
        reading, self._reading, self._id = self._reading, None, None
        if reading is not None and reading.is_intact:
            reading.remove()

    def _save_changes(self, change: str) -> None:
        if change != STATE or self._is_restoring:
            return
        if self._reading is not None and not self._reading.is_intact:
            self._reading = self._id = None
        current = self._logic.current
        link = current and current.is_intact and current.node and current.node.GetParameter(CASE)
        with dialogs.showing_errors():
            if link and current not in (self._reading, self._unlinked):
                self._resume(current, json.loads(link))
            elif self._reading is not None and self._reading.state is not self._saved and len(self._reading.track):
                self._save(IN_PROGRESS)

    def _save(self, status: str, reason: str = "") -> None:
        study, reading, work = self._study(), self._reading, {}
        if reading is not None and len(reading.track):
            self._saved = reading.state
            work = {
                "track": reading.measured if status == ACCEPTED else reading.track,
                "summary": export.summary_of(reading),
            }
        revision = study.revision
        with study.locked():  # so that no run renames the case in between
            name = self._open_name()
            # A verdict also takes in what has been typed into other cases' tables, which a drag need not wait for.
            with nullcontext() if status == IN_PROGRESS else study.batch():
                study.save_reading(name, self.observer, status=status, reason=reason, blind=self.blind, **work)
        if status == IN_PROGRESS and study.revision == revision:
            self.cases = [study.case(name) if case.name == name else case for case in self.cases]
        else:
            self.cases = study.cases()
        if status != IN_PROGRESS:
            self._logic.tell(STATE)
