"""The panel's Results section: the measurements, and taking them away."""

import html
from typing import Any

import qt
from slicer.i18n import tr as _

from echotrack.measure.measurement import Measurement, Prominence, Summary
from echotrack.panel import dialogs
from echotrack.panel.controls import Form, connect, say
from echotrack.panel.input_section import NO_RECORDING
from echotrack.panel.logic import TrackerLogic
from echotrack.panel.review_section import NO_TRACK

SHORT_LIST_ROWS = 6  # more would push the review tools off a laptop's screen


class ResultsSection:
    def __init__(self, ui: Form, logic: TrackerLogic[Any]) -> None:
        self.ui, self.logic = ui, logic
        self._definitions: dict[str, str] = {}
        self._exported: object = None  # the state that the last export holds
        connect(ui.allResultsButton.toggled, self.refresh)
        ui.resultsLabel.linkHovered.connect(lambda name: ui.resultsLabel.setToolTip(self._definitions.get(name, "")))
        ui.on_click(ui.chartsButton, lambda: logic.charts(ui.chartsButton.isChecked()))
        ui.on_click(ui.exportButton, self._export)
        ui.on_click(ui.importButton, self._import)

    def refresh(self) -> None:
        ui, reading = self.ui, self.logic.current
        has_recording = reading, NO_RECORDING
        has_track = reading and reading.summary, NO_TRACK
        has_rows = reading and len(reading.track), NO_TRACK
        is_done = not self.logic.tasks.is_busy("track"), _("Tracking is under way.")
        ui.require(ui.importButton, has_recording)
        ui.require(ui.allResultsButton, has_recording, has_track)
        ui.require(ui.chartsButton, has_recording, has_track)
        ui.require(ui.exportButton, has_recording, has_rows, is_done)
        ui.chartsButton.setChecked(self.logic.reading_type.layouts.shows_charts())
        say(ui.resultsLabel, self._table(reading.summary) if reading and reading.summary else "")
        if reading is None or reading.state is not self._exported:
            say(ui.exportLabel, "")

    def _table(self, summary: Summary) -> str:
        kind = self.logic.kind
        if not summary["found"]:
            return str(_("{target} <b>not found</b>").format(target=kind.target.capitalize()))
        shown = listed(kind.measurements(summary), summary, every=self.ui.allResultsButton.isChecked())
        self._definitions = {one.name: f"<p>{html.escape(f'{one.definition} {one.uncertainty}')}</p>" for one in shown}
        colour = self.ui.resultsLabel.palette.color(qt.QPalette.WindowText).name()
        return f'<table width="100%" cellspacing="0">{"".join(_row(one, summary, colour) for one in shown)}</table>'

    def _export(self) -> None:
        if (folder := dialogs.choose_folder(_("Export the track and summary to a folder"))) is None:
            return
        try:
            self.logic.export(folder)
        except FileExistsError as error:
            if not dialogs.confirm(f"{error}\n\n" + _("Replace them?")):
                return
            self.logic.export(folder, overwrite=True)
        self._exported = self.logic.reading.state
        say(self.ui.exportLabel, _("Exported to {folder}").format(folder=folder.name))
        self.ui.exportLabel.setToolTip(f"<p>{html.escape(str(folder))}</p>")

    def _import(self) -> None:
        patterns = _("Tracks and anchors") + " (*.csv *.tk *.json *.fcsv)"
        if path := dialogs.choose_file(_("Import a track or anchors"), patterns):
            self.logic.load(path)


def listed(declared: Any, summary: Summary, *, every: bool) -> list[Measurement[Any]]:
    """All that people are shown; or the headlines, known or not, and then the first of the panel's that are known."""
    if every:
        return [one for one in declared if one.prominence >= Prominence.REPORT]
    headlines = [one for one in declared if one.prominence == Prominence.HEADLINE]
    known = [one for one in declared if one.prominence == Prominence.PANEL and summary.get(one.name) is not None]
    return [*headlines, *known][:SHORT_LIST_ROWS]


def _row(one: Measurement[Any], summary: Summary, colour: str) -> str:
    """The title is a link only so that the mouse can rest on it for the definition."""
    style = f"color: {colour}; text-decoration: none"
    title = f'<a href="{html.escape(one.name)}" style="{style}">{html.escape(one.title)}</a>'
    value, why = summary.get(one.name), summary.get("unknown", {}).get(one.name)
    shown = html.escape(one.shown(summary))
    if value is None and why:
        return f'<tr><td colspan="2">{title}: <small>{shown}. {html.escape(why)}</small></td></tr>'
    if value is not None:
        shown = f"<b>{shown.replace(' ± ', '&nbsp;±&nbsp;')}</b>"
        shown += f" <small>{html.escape(one.spread_in_words(summary))}</small>" if one.spread_in_words else ""
    return f'<tr><td style="padding-right: 6px">{title}</td><td>{shown}</td></tr>'
