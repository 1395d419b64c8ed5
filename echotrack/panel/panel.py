"""The panel that both modules show. A module adds its own tools, results and parameters from its own form."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import qt

from echotrack.panel import dialogs
from echotrack.panel.controls import Form, Widget, connect, set_choices, silently
from echotrack.panel.fitting import Fitting
from echotrack.panel.input_section import InputSection
from echotrack.panel.keys import Keys
from echotrack.panel.logic import TrackerLogic
from echotrack.panel.results_section import ResultsSection
from echotrack.panel.review_section import ReviewSection
from echotrack.panel.session import FRAME, TASK, AnyReading
from echotrack.panel.strip import Mark
from echotrack.panel.train_section import TrainSection
from echotrack.panel.worklist_section import WorklistSection
from echotrack.scene import placing

AnyLogic = TypeVar("AnyLogic", bound=TrackerLogic[Any])
SECTIONS = {
    "input": True,
    "track": True,
    "review": True,
    "results": True,
    "train": False,
    "worklist": False,
    "advanced": False,
}


class Panel(ABC, Generic[AnyLogic, AnyReading]):
    def __init__(self, logic: AnyLogic, own_form: Path) -> None:
        self.logic, self.methods = logic, logic.kind.methods
        self.widget = Fitting()
        keys = Keys(self.widget, logic)
        self.widget.on_visible.append(keys.listen)
        self.ui, self.own = ui, own = Form(Path(__file__).with_name("panel.ui"), keys), Form(own_form, keys)
        ui.toolsHolder.layout().addWidget(own.tools)
        ui.ownResultsHolder.layout().addWidget(own.ownResults)
        ui.parametersHolder.layout().addWidget(own.parameters)
        for name, is_open in SECTIONS.items():
            header = getattr(ui, f"{name}Header")
            header.setChecked(is_open)
            connect(header.toggled, partial(self._fold, name))
            self._fold(name)
        self.review = ReviewSection(ui, logic, self.band)
        self._sections: list[Any] = [
            InputSection(ui, logic),
            ResultsSection(ui, logic),
            self.review,
            TrainSection(ui, logic),
            WorklistSection(ui, logic),
        ]
        self._numbers: dict[str, Widget] = {}
        self._queued: list[Any] = []
        ui.on_click(ui.cancelButton, logic.cancel)
        keys.add("Escape", placing.stop_asking, when=lambda: logic.tasks.is_busy("review") and placing.is_asking())
        ui.on_click(ui.tutorialButton, lambda: dialogs.show_page(f"tutorial-{logic.kind.name}.md", self.widget))
        set_choices(ui.methodBox, list(self.methods.values()))
        connect(
            ui.methodBox.currentIndexChanged,
            lambda: logic.configure(method=list(self.methods)[ui.methodBox.currentIndex]),
        )
        ui.on_click(ui.retrackBox, lambda: logic.configure(retrack=ui.retrackBox.isChecked()))
        self.bind(seed=ui.seedBox, threads=ui.threadsBox)
        self.build()
        self.widget.hold(ui.widget)
        logic.listeners.append(self._changed)
        self._refresh()

    @abstractmethod
    def build(self) -> None:
        """Connect the module's own controls."""

    @abstractmethod
    def refresh(self) -> None:
        """Show the state in the module's own controls."""

    @abstractmethod
    def follow(self) -> None:
        """Show the current frame in the module's own controls."""

    @abstractmethod
    def band(self, reading: AnyReading) -> tuple[np.ndarray, Sequence[Mark]]:
        """The top of the timeline: a colour for each frame, and any marks."""

    def bind(self, **boxes: Widget) -> None:
        """Tie settings to spin boxes, whose lowest value leaves the choice to the tracker."""
        for name, box in boxes.items():
            self._numbers[name] = box
            connect(box.valueChanged, partial(self._number_changed, name))

    def _number_changed(self, name: str) -> None:
        box = self._numbers[name]
        self.logic.configure(**{name: None if box.value == box.minimum else box.value})

    def _fold(self, name: str) -> None:
        header = getattr(self.ui, f"{name}Header")
        header.setArrowType(qt.Qt.DownArrow if header.isChecked() else qt.Qt.RightArrow)
        getattr(self.ui, f"{name}Body").setVisible(header.isChecked())

    def _changed(self, change: str) -> None:
        if change == FRAME:
            self._follow()
        elif change == TASK and self._queued == self.logic.tasks.queue:
            self._show_progress()
        else:
            self._refresh()

    def _refresh(self) -> None:
        ui, settings = self.ui, self.logic.settings
        self._queued = list(self.logic.tasks.queue)
        for section in self._sections:
            section.refresh()
        methods = list(self.methods)
        set_choices(
            ui.methodBox,
            list(self.methods.values()),
            methods.index(settings["method"]) if settings["method"] in methods else 0,
        )
        ui.retrackBox.setChecked(settings["retrack"])
        for name, box in self._numbers.items():
            with silently(box):
                box.setValue(box.minimum if settings[name] is None else settings[name])
        ui.caseRow.setVisible(self.logic.worklist.study is not None)
        self.refresh()
        self._follow()
        self._show_progress()
        self.widget.fit()

    def _follow(self) -> None:
        self.review.follow_frame()
        self.follow()

    def _show_progress(self) -> None:
        """Progress shows in the section where the work was asked for."""
        ui, queue = self.ui, self.logic.tasks.queue
        if queue:
            stage, fraction = queue[0].status
            section = queue[0].section
            # A study's work shows beside its Accept button, which is in sight when its section is not.
            is_for_study = section == "worklist" and not ui.caseRow.isHidden()
            layout = (ui.caseRow if is_for_study else getattr(ui, f"{section}Body")).layout()
            if layout.indexOf(ui.progressRow) < 0:
                layout.addWidget(ui.progressRow)
                if not is_for_study:
                    getattr(ui, f"{section}Header").setChecked(True)
            ui.progressLabel.setText(stage[:1].upper() + stage[1:])
            ui.progressBar.setMaximum(100 if fraction else 0)  # no maximum shows a busy bar
            ui.progressBar.setValue(round(100 * (fraction or 0)))
        ui.progressRow.setVisible(bool(queue))
