"""The panel's Train section: a dataset of accepted cases, and a model of the user's own."""

import html
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from echotrack.panel import dialogs
from echotrack.panel.controls import Form, connect, html_table, say
from echotrack.panel.input_section import NO_RECORDING
from echotrack.panel.logic import TrackerLogic, Training
from echotrack.panel.review_section import NO_TRACK

NO_DATASET = _("Choose a dataset folder first.")


class TrainSection:
    def __init__(self, ui: Form, logic: TrackerLogic[Any]) -> None:
        self.ui, self.logic = ui, logic
        self._reading: object = None
        self._counted: object = None
        connect(ui.subjectEdit.textChanged, self.refresh)
        ui.on_click(ui.datasetButton, self._choose_dataset)
        ui.on_click(ui.addButton, lambda: logic.add(ui.subjectEdit.text, wait=False))
        ui.on_click(ui.trainButton, lambda: logic.train(wait=False))
        ui.on_click(ui.useModelButton, lambda: logic.configure(model=logic.training and logic.training.model))

    def refresh(self) -> None:
        ui, logic, reading = self.ui, self.logic, self.logic.current
        if reading is not self._reading:
            self._reading = reading
            ui.subjectEdit.clear()  # or the next patient would be filed under this one
        dataset = logic.settings["dataset"]
        if self._counted != (dataset, logic.tasks.is_busy("train")):  # the folder may be large, and far away
            self._counted = dataset, logic.tasks.is_busy("train")
            self._show_dataset(dataset)
        is_idle = not logic.tasks.is_busy("train"), _("Wait for the work under way.")
        ui.require(
            ui.addButton,
            (dataset, NO_DATASET),
            (reading, NO_RECORDING),
            (reading and len(reading.track), NO_TRACK),
            (ui.subjectEdit.text.strip(), _("Type the subject's pseudonym.")),
            is_idle,
        )
        ui.require(ui.trainButton, (dataset, NO_DATASET), is_idle)
        training = logic.training
        in_use = training and logic.settings["model"] == str(training.model)
        ui.require(ui.useModelButton, (training, _("Train a model first.")), (not in_use, _("This model is in use.")))
        say(ui.trainingLabel, _described(training) if training else "")

    def _show_dataset(self, dataset: str | None) -> None:
        cases = list(Path(dataset).glob("*/*.track.csv")) if dataset else []
        subjects = _count(len({case.parent for case in cases}), _("subject"), _("subjects"))
        counts = _("{cases} of {subjects}").format(cases=_count(len(cases), _("case"), _("cases")), subjects=subjects)
        self.ui.datasetLabel.setText(f"{Path(dataset).name}: {counts}" if dataset else _("No dataset yet"))

    def _choose_dataset(self) -> None:
        if folder := dialogs.choose_folder(_("Choose the dataset's folder, or make a new one")):
            self.logic.configure(dataset=folder)


def _described(training: Training) -> str:
    name, subjects = html.escape(training.model.name), _count(training.subjects, _("subject"), _("subjects"))
    saved = _("Saved as {name}, from {subjects}.").format(name=name, subjects=subjects)
    if training.subjects < 2:
        return f"{saved} {_('Whether it helps can be measured once the dataset has a second subject.')}"
    if training.comparison is None:
        return saved
    # A panel is narrow, so the counts of subjects are left to the command.
    rows = [[title, _cell(bundled), _cell(new)] for title, bundled, new, _counts in training.comparison.table.rows]
    table = html_table(rows, header=["", _("Bundled"), _("New")])
    title = _("Cross-validated errors against the tracks that you accepted. Lower is better.")
    return f"{saved}<br><b>{html.escape(training.comparison.recommendation)}</b><br><small>{title}{table}</small>"


def _cell(value: str | float | None) -> str:
    return _("not measured") if value is None else f"{value:.1f}"


def _count(number: int, one: str, several: str) -> str:
    return f"{number} {one if number == 1 else several}"
