"""The panel's Train section: a dataset of accepted cases, and a model of the user's own."""

import html
from pathlib import Path
from typing import Any

from echotrack.panel import dialogs
from echotrack.panel.controls import Form, connect, html_table, say
from echotrack.panel.input_section import NO_RECORDING
from echotrack.panel.logic import TrackerLogic, Training
from echotrack.panel.review_section import NO_TRACK

NO_DATASET = "Choose a dataset folder first."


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
        is_idle = not logic.tasks.is_busy("train"), "Wait for the work under way."
        ui.require(
            ui.addButton,
            (dataset, NO_DATASET),
            (reading, NO_RECORDING),
            (reading and len(reading.track), NO_TRACK),
            (ui.subjectEdit.text.strip(), "Type the subject's pseudonym."),
            is_idle,
        )
        ui.require(ui.trainButton, (dataset, NO_DATASET), is_idle)
        training = logic.training
        in_use = training and logic.settings["model"] == str(training.model)
        ui.require(ui.useModelButton, (training, "Train a model first."), (not in_use, "This model is in use."))
        say(ui.trainingLabel, _described(training) if training else "")

    def _show_dataset(self, dataset: str | None) -> None:
        cases = list(Path(dataset).glob("*/*.track.csv")) if dataset else []
        counts = f"{_count(len(cases), 'case')} of {_count(len({case.parent for case in cases}), 'subject')}"
        self.ui.datasetLabel.setText(f"{Path(dataset).name}: {counts}" if dataset else "No dataset yet")

    def _choose_dataset(self) -> None:
        if folder := dialogs.choose_folder("Choose the dataset's folder, or make a new one"):
            self.logic.configure(dataset=folder)


def _described(training: Training) -> str:
    saved = f"Saved as {html.escape(training.model.name)}, from {_count(training.subjects, 'subject')}."
    if training.subjects < 2:
        return f"{saved} Its error can be measured once the dataset has a second subject."
    if not training.errors:
        return saved
    table = training.errors[0]
    # A panel is narrow, so the table is turned on its side.
    header, *rows = zip(
        [name.replace("_", " ") for name in table.columns],
        *([_cell(value) for value in row] for row in table.rows),
        strict=True,
    )
    title = "Cross-validated by subject, against the tracks that you accepted:"
    return f"{saved}<br>{title}<small>{html_table(rows, header=header)}</small>"


def _cell(value: str | float | None) -> str:
    return "" if value is None else value if isinstance(value, str) else f"{value:.3g}"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
