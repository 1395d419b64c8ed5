"""The panel's Review and Results sections: stepping through frames, correcting, and taking the results away."""

import html
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from echotrack.panel import dialogs
from echotrack.panel.controls import Form, html_table, say
from echotrack.panel.input_section import NO_RECORDING
from echotrack.panel.logic import TrackerLogic
from echotrack.panel.strip import Mark, Strip, timeline

NO_TRACK = "Press Track first, or place markers by hand."
TRACK_FILES = "Tracks and anchors (*.csv *.tk *.json *.fcsv)"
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
        ui.on_click(ui.chartsButton, lambda: logic.charts(ui.chartsButton.isChecked()))
        ui.on_click(ui.exportButton, self._export)
        ui.on_click(ui.importButton, self._import)

    def refresh(self) -> None:
        ui, reading = self.ui, self.logic.current
        has_recording = reading, NO_RECORDING
        has_track = reading and reading.summary, NO_TRACK
        for button in (ui.previousButton, ui.nextButton, ui.playButton, ui.importButton):
            ui.require(button, has_recording)
        is_doubtful = reading and reading.summary.get("doubtful_stretches")
        ui.require(ui.doubtfulButton, has_recording, has_track, (is_doubtful, "No frame is doubtful."))
        ui.require(ui.undoButton, has_recording, (reading and reading.history, "There is nothing to undo."))
        ui.require(ui.fillButton, has_recording, (reading and len(reading.state.anchors), "Place markers first."))
        ui.require(ui.chartsButton, has_recording, has_track)
        is_tracking = self.logic.tasks.is_busy("track")
        has_rows = reading and len(reading.track), NO_TRACK
        ui.require(ui.exportButton, has_recording, has_rows, (not is_tracking, "Tracking is under way."))
        ui.chartsButton.setChecked(self.logic.reading_type.layouts.shows_charts())
        say(ui.resultsLabel, html_table(reading.measurements()) if reading and reading.summary else "")
        if reading is None:
            self.timeline.show_picture(np.zeros((1, 1, 3), np.uint8), range(0))
        else:
            band, marks = self._band(reading)
            self.timeline.show_picture(timeline(reading, band), range(reading.frame_count), marks)

    def follow_frame(self) -> None:
        ui, reading = self.ui, self.logic.current
        is_anchored = reading is not None and reading.frame in reading.state.anchors.frame
        ui.require(ui.unanchorButton, (reading, NO_RECORDING), (is_anchored, "This frame has no anchor."))
        if reading is None:
            ui.frameLabel.setText("")
            return
        self.timeline.show_frame(reading.frame)
        ui.playButton.setText("Pause" if reading.browser.GetPlaybackActive() else "Play")
        facts = [f"{name} <b>{html.escape(value)}</b>" for name, value in reading.on_this_frame() if value != "unknown"]
        ui.frameLabel.setText(" &nbsp; ".join([f"Frame <b>{reading.frame}</b>", *facts]))

    def _export(self) -> None:
        if (folder := dialogs.choose_folder("Export the track and summary to a folder")) is None:
            return
        try:
            self.logic.export(folder)
        except FileExistsError as error:
            if not dialogs.confirm(f"{error}\n\nReplace them?"):
                return
            self.logic.export(folder, overwrite=True)
        say(self.ui.exportLabel, f"Exported to {folder}")

    def _import(self) -> None:
        if path := dialogs.choose_file("Import a track or anchors", TRACK_FILES):
            self.logic.load(path)
