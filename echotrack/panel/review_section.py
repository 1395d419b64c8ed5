"""The panel's Review section: stepping through frames, and correcting."""

import html
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from slicer.i18n import tr as _

from echotrack.panel.controls import Form
from echotrack.panel.input_section import NO_RECORDING
from echotrack.panel.logic import TrackerLogic
from echotrack.panel.strip import Mark, Strip, timeline

NO_TRACK = _("Press Track first, or place markers by hand.")
Band = Callable[[Any], tuple[np.ndarray, Sequence[Mark]]]  # a module's part of the timeline


class ReviewSection:
    def __init__(self, ui: Form, logic: TrackerLogic[Any], band: Band) -> None:
        self.ui, self.logic, self._band = ui, logic, band
        self.timeline = Strip(ui.timelineHolder, logic.go)
        ui.on_click(ui.previousButton, lambda: logic.go(logic.reading.frame - 1), ",")
        ui.on_click(ui.nextButton, lambda: logic.go(logic.reading.frame + 1), ".")
        ui.on_click(ui.playButton, lambda: logic.play(not logic.reading.browser.GetPlaybackActive()), "Space")
        ui.on_click(ui.doubtfulButton, logic.doubtful, "N")
        ui.on_click(ui.undoButton, logic.undo, "Z", "Ctrl+Z")
        ui.on_click(ui.unanchorButton, logic.unanchor, "X")
        ui.on_click(ui.fillButton, logic.fill)

    def refresh(self) -> None:
        ui, reading = self.ui, self.logic.current
        has_recording = reading, NO_RECORDING
        has_track = reading and reading.summary, NO_TRACK
        for button in (ui.previousButton, ui.nextButton, ui.playButton):
            ui.require(button, has_recording)
        is_doubtful = reading and reading.summary.get("doubtful_stretches")
        ui.require(ui.doubtfulButton, has_recording, has_track, (is_doubtful, _("No frame is doubtful.")))
        ui.require(ui.undoButton, has_recording, (reading and reading.history, _("There is nothing to undo.")))
        ui.require(
            ui.fillButton,
            has_recording,
            (reading and any(map(len, reading.state.anchors.tables)), _("Place markers first.")),
        )
        if reading is None:
            self.timeline.show_picture(np.zeros((1, 1, 3), np.uint8), range(0))
        else:
            band, marks = self._band(reading)
            self.timeline.show_picture(timeline(reading, band), range(reading.frame_count), marks)

    def follow_frame(self) -> None:
        ui, reading = self.ui, self.logic.current
        is_anchored = reading is not None and any(reading.frame in one.frame for one in reading.state.anchors.tables)
        ui.require(ui.unanchorButton, (reading, NO_RECORDING), (is_anchored, _("This frame has no anchor.")))
        if reading is None:
            ui.frameLabel.setText("")
            return
        self.timeline.show_frame(reading.frame)
        ui.playButton.setText(_("Pause") if reading.browser.GetPlaybackActive() else _("Play"))
        facts = [(_("Frame"), str(reading.frame)), *(fact for fact in reading.on_this_frame() if fact[1] != "unknown")]
        label = ui.frameLabel
        label.setText(" &nbsp; ".join(f"<nobr>{name} <b>{html.escape(value)}</b></nobr>" for name, value in facts))
        # It may grow by a line but not shrink, or the buttons under it would jump about during playback.
        label.setMinimumHeight(label.height if reading.browser.GetPlaybackActive() else 0)
