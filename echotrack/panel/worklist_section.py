"""The panel's Worklist section."""

from collections import Counter
from typing import Any

import qt
from slicer.i18n import tr as _

from echotrack.jobs.study.review import ACCEPTED, EXCLUDED, StudyCase
from echotrack.panel import dialogs
from echotrack.panel.controls import Form, connect, say, set_choices
from echotrack.panel.logic import TrackerLogic

NO_FOLDER = _("Choose a folder first.")
NOTICES_SHOWN = 3


class WorklistSection:
    def __init__(self, ui: Form, logic: TrackerLogic[Any]) -> None:
        self.ui, self.logic, self.worklist = ui, logic, logic.worklist
        worklist = logic.worklist
        self._shown_observer = ""
        connect(ui.observerEdit.editingFinished, self._observer_changed)
        connect(ui.observerEdit.textChanged, self.refresh)
        connect(ui.reasonEdit.textChanged, self.refresh)
        connect(ui.caseBox.currentIndexChanged, self._case_chosen)
        ui.on_click(ui.blindBox, self._observer_changed)
        ui.on_click(ui.studyButton, self._choose)
        ui.on_click(ui.trackAllButton, lambda: worklist.track(wait=False))
        ui.on_click(ui.nextCaseButton, self._next)
        ui.on_click(ui.acceptButton, self._accept, "Ctrl+Return")
        ui.on_click(ui.excludeButton, self._exclude)
        ui.on_click(ui.pairsButton, self._export_pairs)
        ui.on_click(ui.pagesButton, self._open_pages)
        ui.on_click(ui.shareButton, self._share)
        ui.on_click(ui.locateButton, self._locate)
        ui.on_click(ui.trainAcceptedButton, lambda: worklist.train(wait=False))

    def refresh(self) -> None:
        ui, worklist = self.ui, self.worklist
        if worklist.observer != self._shown_observer:
            self._shown_observer = worklist.observer
            ui.observerEdit.setText(worklist.observer)
        ui.blindBox.setChecked(worklist.blind)
        study, cases = worklist.study, worklist.cases
        names = [case.name for case in cases]
        counts = Counter(map(worklist.status, cases))
        folder = worklist.recordings or (study and study.folder)
        ui.studyLabel.setText(folder.name if folder else _("No folder yet"))
        left = len(cases) - counts[ACCEPTED] - counts[EXCLUDED]
        tally = _("{accepted} accepted, {excluded} excluded, {left} to review.")
        tally = tally.format(accepted=counts[ACCEPTED], excluded=counts[EXCLUDED], left=left)
        case = cases[names.index(worklist.name)] if worklist.name in names else None
        remark = "" if case is None else case.problem or ("" if worklist.blind else case.reason)
        say(ui.tallyLabel, "\n".join(filter(None, [tally if cases else "", remark, *self._notices()])))
        set_choices(
            ui.caseBox, [_("No case open"), *map(self._title, cases)], names.index(case.name) + 1 if case else 0
        )
        is_idle = not self.logic.tasks.queue, _("Wait for the work under way.")
        has_cases = (study, NO_FOLDER), (cases, _("Press Track all first."))
        can_read = *has_cases, (ui.observerEdit.text.strip(), _("Type the observer's name.")), is_idle
        is_open = case, _("Open a case first.")
        has_track = (
            worklist.has_recording and self.logic.reading.summary,
            _("The open case, with a track, must be on screen."),
        )
        has_accepted = any(one.status == ACCEPTED for one in cases), _("Accept a case first.")
        ui.require(ui.studyButton, is_idle)
        ui.require(ui.observerEdit, (not self.logic.tasks.is_busy("worklist"), is_idle[1]))
        ui.require(ui.blindBox, is_idle)
        ui.require(ui.trackAllButton, (worklist.recordings, _("Choose a folder of recordings first.")), is_idle)
        ui.require(ui.caseBox, *can_read)
        waiting = any(worklist.status(one) not in (ACCEPTED, EXCLUDED) for one in cases if one is not case)
        ui.require(ui.nextCaseButton, *can_read, (waiting, _("No other case is left to review.")))
        ui.require(ui.acceptButton, is_open, has_track, is_idle)
        ui.require(ui.excludeButton, is_open, (ui.reasonEdit.text.strip(), _("Type the reason first.")), is_idle)
        ui.require(ui.pairsButton, *has_cases, has_accepted)
        ui.require(
            ui.pagesButton, *has_cases, (not worklist.blind, _("The reports would show earlier tracks.")), is_idle
        )
        ui.require(ui.shareButton, *has_cases, is_idle)
        ui.require(ui.locateButton, *has_cases, is_idle)
        ui.require(ui.trainAcceptedButton, *has_cases, has_accepted, is_idle)

    def _notices(self) -> list[str]:
        notices = self.worklist.notices
        more = len(notices) - NOTICES_SHOWN
        return notices[:NOTICES_SHOWN] + ([_("And {count} more like these.").format(count=more)] if more > 0 else [])

    def _title(self, case: StudyCase) -> str:
        doubt = "" if self.worklist.blind else ", failed" if case.automatic is None else ", doubtful" * case.doubtful
        return f"{case.name} ({self.worklist.status(case)}{doubt})"

    def _observer_changed(self) -> None:
        self.worklist.observe(self.ui.observerEdit.text, blind=self.ui.blindBox.isChecked())

    def _choose(self) -> None:
        if folder := dialogs.choose_folder(_("Choose a folder of recordings")):
            self.worklist.choose(folder, wait=False)

    def _case_chosen(self) -> None:
        index = self.ui.caseBox.currentIndex
        self._observer_changed()
        if index > 0:
            self.worklist.open(self.worklist.cases[index - 1].name, wait=False)
        self.refresh()

    def _next(self) -> None:
        self._observer_changed()
        self.ui.reasonEdit.clear()
        self.worklist.next(wait=False)

    def _accept(self) -> None:
        self.worklist.accept()
        self._next()

    def _exclude(self) -> None:
        self.worklist.exclude(self.ui.reasonEdit.text)
        self._next()

    def _export_pairs(self) -> None:
        if path := dialogs.choose_new_file(_("Save paired measurements"), "pairs.csv", "CSV tables (*.csv)"):
            self.worklist.pairs(path)

    def _open_pages(self) -> None:
        qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(self.worklist.pages())))

    def _share(self) -> None:
        if folder := dialogs.choose_folder(_("Choose a new, empty folder for the copy")):
            self.worklist.share(folder, wait=False)

    def _locate(self) -> None:
        if folder := dialogs.choose_folder(_("Choose the folder that holds the study's recordings now")):
            self.worklist.locate(folder, wait=False)
