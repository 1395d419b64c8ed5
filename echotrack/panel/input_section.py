"""The panel's Input and Track sections: the recording, its calibration, the model, and the Track button."""

import html
from functools import lru_cache
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from echotrack.errors import InputError
from echotrack.io.models import read_model
from echotrack.panel import dialogs
from echotrack.panel.controls import Form, connect, say, set_choices, silently
from echotrack.panel.logic import TrackerLogic
from echotrack.results.summary import describe_recording
from echotrack.scene.reading import Reading

NO_RECORDING = _("Open a file or the sample first.")


class InputSection:
    def __init__(self, ui: Form, logic: TrackerLogic[Any]) -> None:
        self.ui, self.logic = ui, logic
        self._spacing = [ui.spacingX, ui.spacingY, ui.spacingZ][: len(logic.kind.track_type.RECORDING.AXES)]
        self._shown_for: object = None
        self._choices: list[Any] = []
        self._about_model = ""
        ui.spacingZ.setVisible(ui.spacingZ in self._spacing)
        ui.calibrationForm.hide()
        connect(ui.recordingBox.currentIndexChanged, self._chosen)
        connect(ui.calibrateButton.toggled, lambda: ui.calibrationForm.setVisible(ui.calibrateButton.isChecked()))
        ui.on_click(ui.openButton, self._open)
        connect(ui.modelLabel.linkActivated, lambda: dialogs.tell(self._about_model))
        ui.on_click(ui.removeButton, self._remove)
        ui.on_click(ui.sampleButton, lambda: logic.sample(wait=False))
        ui.on_click(ui.applyCalibrationButton, self._apply)
        ui.on_click(ui.chooseModelButton, self._choose_model)
        ui.on_click(ui.bundledModelButton, lambda: logic.configure(model=None))
        ui.on_click(ui.trackButton, lambda: logic.track(wait=False))

    def refresh(self) -> None:
        ui, logic, reading = self.ui, self.logic, self.logic.current
        scene = logic.scene
        self._choices = [*(scene.recordings or [None]), *scene.volumes]
        names = [(node.GetName() or _("Unnamed")) if node else _("No recording yet") for node in self._choices]
        set_choices(ui.recordingBox, names, self._choices.index(scene.selected))
        ui.require(ui.recordingBox, (any(self._choices), NO_RECORDING))
        ui.require(ui.removeButton, (scene.selected, NO_RECORDING))
        ui.require(ui.calibrateButton, (reading, NO_RECORDING))
        ui.require(ui.applyCalibrationButton, (reading, NO_RECORDING))
        how_to_start = _("Choose a volume from the list, or open a file.") if scene.volumes else NO_RECORDING
        ui.calibrationLabel.setText(_calibration(reading) if reading else logic.unusable or how_to_start)
        sources = _sources(reading) if reading else ""
        ui.calibrationLabel.setToolTip(sources)
        ui.sourcesLabel.setText(sources)
        if reading is not None and self._shown_for != (reading, reading.state.options):
            self._shown_for = reading, reading.state.options
            self._show_options(reading)
        model = logic.settings["model"]
        modified = model and Path(model).exists() and Path(model).stat().st_mtime
        self._about_model, model_problem = _model(logic.kind.name, model, modified)
        ui.modelName.setText(_("Model: {name}").format(name=Path(model).name if model else _("bundled")))
        caveat = _('Your own model: <a href="#">limits</a>') if model else _('Not fully validated: <a href="#">why</a>')
        ui.modelLabel.setText("" if model_problem else caveat)
        ui.modelLabel.setToolTip(f"<p>{html.escape(self._about_model)}</p>")
        ui.require(ui.bundledModelButton, (model, _("The bundled model is in use.")))
        is_tracking = any(task.section == "track" and task.subject is reading for task in logic.tasks.queue)
        has_spacing = reading is None or not reading.recording.lacks_spacing
        missing = ui.require(
            ui.trackButton,
            (reading, NO_RECORDING),
            (has_spacing, _("The spacing is unknown: give it under Input, with Set.")),
            (not model_problem, model_problem),
            (not is_tracking, _("Tracking is under way.")),
        )
        ui.trackButton.setText(_("Track again") if reading and reading.state.result is not None else _("Track"))
        say(ui.outcomeLabel, "" if reading is None or is_tracking else missing or _outcome(reading))

    def _chosen(self) -> None:
        if node := self._choices[self.ui.recordingBox.currentIndex]:
            self.logic.select(node)

    def _remove(self) -> None:
        reading = self.logic.current
        is_work_lost = reading is not None and any(map(len, reading.state.anchors.tables))
        if not is_work_lost or dialogs.confirm(_("Remove this recording from the scene, with your corrections?")):
            self.logic.remove()

    def _open(self) -> None:
        if paths := dialogs.choose_files(_("Open a recording, or all the frames of one")):
            self.logic.open(paths, wait=False)

    def _choose_model(self) -> None:
        if path := dialogs.choose_file(_("Choose a model"), _("EchoTrack models") + " (*.npz)"):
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
            raise InputError(_("Give the spacing along every axis, or along none to use the recording's own."))
        if frames[0] > frames[1]:
            raise InputError(_("The first frame comes after the last; swap them."))
        whole = frames == [0, self.logic.reading.frame_count - 1]
        self.logic.calibrate(
            spacing=spacing if any(spacing) else None, fps=ui.fpsBox.value or None, frames=None if whole else frames
        )
        ui.calibrateButton.setChecked(False)


def _calibration(reading: Reading[Any]) -> str:
    described = describe_recording(reading.recording)
    spacing, rate, frames = described["spacing_mm"], described["frame_rate_hz"], reading.state.options.get("frames")
    size = " x ".join(f"{mm:.3g}" for mm in spacing or ())
    lines = [
        _("Spacing {size} mm").format(size=size) if spacing else _("Spacing unknown"),
        _("{rate:.4g} frames a second").format(rate=rate) if rate else _("Frame rate unknown"),
    ]
    if frames:
        lines.append(_("Frames {0} to {1} of {2}").format(*frames, reading.frame_count))
    return "\n".join(lines)


def _sources(reading: Reading[Any]) -> str:
    """Where each calibration came from, or why it is unknown."""
    described = describe_recording(reading.recording)
    sources = {_("Spacing"): described["spacing_source"], _("Frame rate"): described["time_source"]}
    return "<br>".join(f"<b>{title}</b>: {html.escape(str(source))}" for title, source in sources.items())


@lru_cache(maxsize=8)
def _model(kind: str, path: str | None, modified: object) -> tuple[str, str]:
    """What a model learnt from and where it is unchecked; and, if it cannot be read, why."""
    try:
        metadata = read_model(kind, path).metadata
    except InputError as error:
        return "", str(error)
    learnt, unchecked = (metadata.get(key) or "" for key in ("trained_on", "unchecked"))
    learnt, unchecked = (text if isinstance(text, str) else " ".join(text) for text in (learnt, unchecked))
    return _("Learnt from {data}").format(data=learnt) + f"\n\n{unchecked}".rstrip(), ""


def _outcome(reading: Reading[Any]) -> str:
    summary, state = reading.summary, reading.state
    if not summary:
        return ""
    if state.stale:
        return _("The track does not yet follow your latest changes: press Track again.")
    doubtful = len(summary["doubtful_stretches"])
    if summary.get("advice") or not summary["found"]:
        return str(summary.get("advice") or _("Nothing was found. If it is there, place it under Review."))
    if doubtful > 1:
        return str(_("{count} stretches are worth a second look.").format(count=doubtful))
    return str(_("1 stretch is worth a second look.")) if doubtful else ""
