"""The panel's Input and Track sections: the recording, its calibration, the model, and the Track button."""

import html
from functools import lru_cache
from pathlib import Path
from typing import Any

from echotrack.errors import InputError
from echotrack.io.models import read_model
from echotrack.panel import dialogs
from echotrack.panel.controls import Form, connect, say, set_choices, silently
from echotrack.panel.logic import TrackerLogic
from echotrack.results.summary import describe_recording
from echotrack.scene.reading import Reading

NO_RECORDING = "Open a file or the sample first."


class InputSection:
    def __init__(self, ui: Form, logic: TrackerLogic[Any]) -> None:
        self.ui, self.logic = ui, logic
        self._spacing = [ui.spacingX, ui.spacingY, ui.spacingZ][: len(logic.kind.track_type.RECORDING.AXES)]
        self._shown_for: object = None
        ui.spacingZ.setVisible(ui.spacingZ in self._spacing)
        ui.calibrationForm.hide()
        connect(ui.recordingBox.currentIndexChanged, self._chosen)
        connect(ui.calibrateButton.toggled, lambda: ui.calibrationForm.setVisible(ui.calibrateButton.isChecked()))
        ui.on_click(ui.openButton, self._open)
        ui.on_click(ui.sampleButton, lambda: logic.sample(wait=False))
        ui.on_click(ui.applyCalibrationButton, self._apply)
        ui.on_click(ui.chooseModelButton, self._choose_model)
        ui.on_click(ui.bundledModelButton, lambda: logic.configure(model=None))
        ui.on_click(ui.trackButton, lambda: logic.track(wait=False))

    def refresh(self) -> None:
        ui, logic, reading = self.ui, self.logic, self.logic.current
        recordings = logic.scene.recordings
        names = [sequence.GetName() or "Unnamed" for sequence in recordings]
        set_choices(
            ui.recordingBox, names or ["No recording yet"], recordings.index(logic.scene.selected) if names else 0
        )
        ui.require(ui.recordingBox, (names, NO_RECORDING))
        ui.require(ui.calibrateButton, (reading, NO_RECORDING))
        ui.require(ui.applyCalibrationButton, (reading, NO_RECORDING))
        ui.calibrationLabel.setText(_calibration(reading) if reading else logic.unusable or NO_RECORDING)
        if reading is not None and self._shown_for != (reading, reading.state.options):
            self._shown_for = reading, reading.state.options
            self._show_options(reading)
        model = logic.settings["model"]
        description, model_problem = _model(
            logic.kind.name, model, model and Path(model).exists() and Path(model).stat().st_mtime
        )
        ui.modelName.setText(f"Model: {Path(model).name if model else 'bundled'}")
        say(ui.modelLabel, description)
        ui.require(ui.bundledModelButton, (model, "The bundled model is in use."))
        is_tracking = any(task.section == "track" and task.subject is reading for task in logic.tasks.queue)
        has_spacing = reading is None or not reading.recording.lacks_spacing
        missing = ui.require(
            ui.trackButton,
            (reading, NO_RECORDING),
            (has_spacing, "The spacing is unknown: give it under Input, with Set."),
            (not model_problem, model_problem),
            (not is_tracking, "Tracking is under way."),
        )
        ui.trackButton.setText("Track again" if reading and reading.state.result is not None else "Track")
        say(ui.outcomeLabel, "" if reading is None or is_tracking else missing or _outcome(reading))

    def _chosen(self) -> None:
        self.logic.select(self.logic.scene.recordings[self.ui.recordingBox.currentIndex])

    def _open(self) -> None:
        if paths := dialogs.choose_files("Open a recording, or all the frames of one"):
            self.logic.open(paths, wait=False)

    def _choose_model(self) -> None:
        if path := dialogs.choose_file("Choose a model", "EchoTrack models (*.npz)"):
            self.logic.configure(model=path)

    def _show_options(self, reading: Reading[Any]) -> None:
        ui, options, last = self.ui, reading.state.options, reading.frame_count - 1
        for box, value in zip(self._spacing, options.get("spacing", [0.0] * 3), strict=False):
            box.setValue(value)
        ui.fpsBox.setValue(options.get("fps", 0.0))
        for box, value in zip((ui.firstFrameBox, ui.lastFrameBox), options.get("frames", (0, last)), strict=True):
            with silently(box):
                box.setMaximum(last)
                box.setValue(value)

    def _apply(self) -> None:
        ui = self.ui
        spacing = [box.value for box in self._spacing]
        frames = [ui.firstFrameBox.value, ui.lastFrameBox.value]
        if any(spacing) and not all(spacing):
            raise InputError("Give the spacing along every axis, or along none to use the recording's own.")
        if frames[0] > frames[1]:
            raise InputError("The first frame comes after the last; swap them.")
        whole = frames == [0, self.logic.reading.frame_count - 1]
        self.logic.calibrate(
            spacing=spacing if any(spacing) else None, fps=ui.fpsBox.value or None, frames=None if whole else frames
        )
        ui.calibrateButton.setChecked(False)


def _calibration(reading: Reading[Any]) -> str:
    described = describe_recording(reading.recording)
    spacing, rate = described["spacing_mm"], described["frame_rate_hz"]

    def line(title: str, value: str | None, source: str) -> str:
        return f"{title} {source}" if value is None else f"{title} {value} ({source})"

    frames = reading.state.options.get("frames")
    size = " x ".join(f"{mm:.3g}" for mm in spacing or ())
    lines = [
        line("Spacing", f"{size} mm" if spacing else None, described["spacing_source"]),
        line("Frame rate", f"{rate:.4g} a second" if rate else None, described["time_source"]),
        f"Frames {frames[0]} to {frames[1]} of {reading.frame_count}" if frames else "",
    ]
    return "\n".join(filter(None, lines))


@lru_cache(maxsize=8)
def _model(kind: str, path: str | None, modified: object) -> tuple[str, str]:
    """What a model learnt from and where it is unchecked; and, if it cannot be read, why."""
    try:
        metadata = read_model(kind, path).metadata
    except InputError as error:
        return "", str(error)
    learnt, unchecked = (metadata.get(key) or "" for key in ("trained_on", "unchecked"))
    learnt, unchecked = (html.escape(text if isinstance(text, str) else " ".join(text)) for text in (learnt, unchecked))
    return f"<small>Learnt from {learnt} <b>{unchecked}</b></small>", ""


def _outcome(reading: Reading[Any]) -> str:
    summary, state = reading.summary, reading.state
    if not summary:
        return ""
    if state.stale:
        return "The track does not yet follow your latest changes: press Track again."
    doubtful = len(summary["doubtful_stretches"])
    if summary.get("advice") or not summary["found"]:
        return str(summary.get("advice") or "Nothing was found. If it is there, place it under Review.")
    return f"{doubtful} stretch{'es are' if doubtful > 1 else ' is'} worth a second look." if doubtful else ""
