"""The TEE module's own controls: placing and swapping hinges, the key frames, and the views of the root."""

from collections.abc import Sequence
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
import qt
import slicer
from slicer.i18n import tr as _

from echotrack.errors import InputError
from echotrack.panel.controls import connect, set_choices, silently
from echotrack.panel.input_section import NO_RECORDING
from echotrack.panel.panel import Panel
from echotrack.panel.review_section import NO_TRACK
from echotrack.panel.strip import BACKGROUND, Mark
from echotrack.scene import root_views
from echotrack.scene.tee import TeeReading, drawn_curves

from .logic import TeeLogic

DIAGRAM = Path(__file__).parent.parent / "Resources" / "Icons" / "TEEHinges.svg"
SYSTOLE = (0.25, 0.33, 0.5)
MARKS = {"end_diastole": "ED", "mid_systole": "MS", "end_systole": "ES"}


class TeePanel(Panel[TeeLogic, TeeReading]):
    def build(self) -> None:
        own, logic = self.own, self.logic
        own.diagramLabel.setPixmap(qt.QIcon(str(DIAGRAM)).pixmap(qt.QSize(150, 120)))
        own.on_click(own.placeButton, self._place, "P")
        own.on_click(own.swapButton, lambda: logic.swap(*self._pairs[own.swapBox.currentIndex]))
        own.on_click(own.curveButton, self._addCurve)
        self.keyButtons = {
            "end_diastole": own.endDiastoleButton,
            "mid_systole": own.midSystoleButton,
            "end_systole": own.endSystoleButton,
        }
        for key, (name, button) in zip("DMS", self.keyButtons.items(), strict=True):
            own.on_click(button, partial(self._toggleKeyFrame, name), key)
        own.on_click(own.alignButton, lambda: logic.align(not logic.reading.aligned), "A")
        own.on_click(own.renderBox, lambda: logic.render(own.renderBox.isChecked()))
        own.on_click(own.trajectoriesBox, lambda: logic.trajectories(own.trajectoriesBox.isChecked()))
        connect(own.thresholdSlider.valueChanged, lambda: logic.render(threshold=own.thresholdSlider.value / 100))
        connect(own.landmarksEdit.editingFinished, self._landmarksChanged)
        self.bind(candidates=own.candidatesBox, fusion_weight=own.fusionWeightBox)

    def refresh(self) -> None:
        own, logic, reading = self.own, self.logic, self.logic.current
        hasRecording = reading, NO_RECORDING
        placed = reading.placed.names if reading else []
        self._names = list(dict.fromkeys([*logic.settings["landmarks"], *placed]))
        self._pairs = list(combinations(placed, 2))
        set_choices(own.placeBox, [_("all, in turn"), *self._names])
        set_choices(
            own.swapBox, [_("{first} and {second}").format(first=first, second=second) for first, second in self._pairs]
        )
        isPlacing = logic.tasks.is_busy("review")
        own.require(own.placeButton, hasRecording, (not isPlacing, _("Click in the image.")))
        for control in (own.swapButton, own.swapBox):
            own.require(control, hasRecording, (self._pairs, NO_TRACK))
        own.require(own.curveButton, hasRecording)
        own.require(own.trajectoriesBox, hasRecording, (placed, NO_TRACK))
        own.trajectoriesBox.setChecked(bool(reading and reading.shows_trajectories))
        for control in (own.renderBox, own.thresholdSlider):
            own.require(control, hasRecording)
        own.renderBox.setChecked(bool(reading and root_views.is_rendered(reading.volume)))
        with silently(own.thresholdSlider):
            own.thresholdSlider.setValue(round(100 * root_views.threshold_of(reading.volume)) if reading else 50)
        if not own.landmarksEdit.hasFocus():
            own.landmarksEdit.setText(", ".join(logic.settings["landmarks"]))

    def follow(self) -> None:
        own, reading = self.own, self.logic.current
        hasRecording = reading, NO_RECORDING
        isTracked = reading and reading.summary and reading.frame in reading.measured.frame
        for name, button in self.keyButtons.items():
            own.require(button, hasRecording, (isTracked, NO_TRACK))
            button.setChecked(bool(reading and reading.summary.get(f"{name}_frame") == reading.frame))
        canAlign = reading and (reading.aligned or reading.plane(reading.frame) is not None)
        own.require(own.alignButton, hasRecording, (canAlign, _("This frame needs three hinges.")))
        own.alignButton.setChecked(bool(reading and reading.aligned))

    def band(self, reading: TeeReading) -> tuple[np.ndarray, Sequence[Mark]]:
        colours = np.tile(BACKGROUND, (reading.frame_count, 1))
        frames = {label: reading.summary.get(f"{name}_frame") for name, label in MARKS.items()}
        for beat in [reading.summary, *reading.summary.get("beats", [])]:
            first, last = beat.get("end_diastole_frame"), beat.get("end_systole_frame")
            if first is not None and last is not None:
                colours[first : last + 1] = SYSTOLE
        return colours, [(frame, label, (1.0, 1.0, 1.0)) for label, frame in frames.items() if frame is not None]

    def _place(self) -> None:
        index = self.own.placeBox.currentIndex
        self.logic.place(self._names[index - 1] if index else None, wait=False)

    def _addCurve(self) -> None:
        """The curve that is selected in the Markups toolbar, or else the newest."""
        curves = drawn_curves()
        if not curves:
            raise InputError(_("Draw a closed curve with Slicer's Markups toolbar, or load one, and press this again."))
        active = slicer.app.applicationLogic().GetSelectionNode().GetActivePlaceNodeID()
        self.logic.addCurve(next((curve for curve in curves if curve.GetID() == active), curves[-1]))

    def _toggleKeyFrame(self, name: str) -> None:
        reading = self.logic.reading
        self.logic.mark(**{name: None if reading.state.key_frames.get(name) == reading.frame else reading.frame})

    def _landmarksChanged(self) -> None:
        names = list(dict.fromkeys(filter(None, map(str.strip, self.own.landmarksEdit.text.split(",")))))
        if not names:
            self.own.landmarksEdit.setText(", ".join(self.logic.settings["landmarks"]))
            raise InputError(_("Name at least one landmark, with commas between the names."))
        self.logic.configure(landmarks=names)
