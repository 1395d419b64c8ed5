"""A reading's results as Slicer tables and a plot, which follow the current frame."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _
from vtk.util.numpy_support import numpy_to_vtk

from echotrack.report.colours import Colour
from echotrack.scene.nodes import Node, in_scene, modifying, owned

if TYPE_CHECKING:
    from echotrack.scene.reading import Reading

Facts = list[tuple[str, str]]  # a name and its value, in words for the user
CURVE_COLOURS = ((0.12, 0.47, 0.71), (0.85, 0.37, 0.01))


@dataclass(frozen=True)
class Curves:
    columns: Mapping[str, np.ndarray]  # a row for each frame, from `frame`
    plotted: Mapping[str, str]  # column names with their titles
    axis_title: str


def quantity(value: float | None, unit: str = "", digits: int = 0) -> str:
    return "unknown" if value is None or not np.isfinite(value) else f"{value:.{digits}f} {unit}".rstrip()


class Charts:
    def __init__(self, reading: "Reading[Any]") -> None:
        self._reading = reading
        self.measurements: Node = None
        self.per_frame: Node = None
        self.chart: Node = None
        self._cursor: Node = None

    def update(self) -> None:
        reading = self._reading
        if not reading.summary and reading.node.GetNodeReference("chart") is None:
            return
        curves = reading.curves() if reading.summary else Curves({}, {}, "")
        self._summary_facts = reading.measurements() if reading.summary else []
        self.measurements = self._node("measurements", "vtkMRMLTableNode")
        self.per_frame = self._node("frames", "vtkMRMLTableNode")
        self._cursor = self._node("cursor", "vtkMRMLTableNode")
        self._cursor.SetHideFromEditors(True)
        self.chart = self._node("chart", "vtkMRMLPlotChartNode")
        with modifying(self.chart):
            self.chart.RemoveAllPlotSeriesNodeIDs()
            _fill(self.per_frame, curves.columns)
            values = np.concatenate([[], *(curves.columns[name] for name in curves.plotted)])
            values = values[np.isfinite(values)]
            span = [values.min(), values.max()] if len(values) else [0.0, 1.0]
            _fill(self._cursor, {"frame": np.zeros(2), "value": np.array(span)})
            for index, (column, title) in enumerate(curves.plotted.items()):
                self._plot(f"curve{index}", title, self.per_frame, column, CURVE_COLOURS[index])
            self._plot("cursorLine", _("This frame"), self._cursor, "value", (0.5, 0.5, 0.5))
            self.chart.SetXAxisTitle(_("Frame"))
            self.chart.SetYAxisTitle(curves.axis_title)

    def follow_frame(self) -> None:
        if not (in_scene(self.measurements) and in_scene(self._cursor)):
            return
        frame = self._reading.frame
        facts = [*self._summary_facts, (_("This frame"), str(frame)), *self._reading.on_this_frame()]
        table = self.measurements.GetTable()
        if (table.GetNumberOfColumns(), table.GetNumberOfRows()) != (2, len(facts)):
            _fill(self.measurements, dict.fromkeys((_("Measurement"), _("Value")), np.full(len(facts), "")))
            table = self.measurements.GetTable()
        names, values = table.GetColumn(0), table.GetColumn(1)
        for row, (name, value) in enumerate(facts):
            names.SetValue(row, name)
            values.SetValue(row, value)
        table.Modified()
        cursor = self._cursor.GetTable()
        cursor.GetColumn(0).Fill(frame)
        cursor.GetColumn(0).Modified()
        cursor.Modified()

    def _node(self, role: str, class_name: str) -> Node:
        return owned(self._reading.node, role, class_name, f"{self._reading.images.GetName()} {role}")[0]

    def _plot(self, role: str, title: str, table: Node, column: str, colour: Colour) -> None:
        series = self._node(role, "vtkMRMLPlotSeriesNode")
        with modifying(series):
            series.SetName(title)
            series.SetAndObserveTableNodeID(table.GetID())
            series.SetPlotType(slicer.vtkMRMLPlotSeriesNode.PlotTypeScatter)
            series.SetMarkerStyle(slicer.vtkMRMLPlotSeriesNode.MarkerStyleNone)
            series.SetXColumnName("frame")
            series.SetYColumnName(column)
            series.SetColor(*colour)
        self.chart.AddAndObservePlotSeriesNodeID(series.GetID())


def _fill(node: Node, columns: Mapping[str, np.ndarray]) -> None:
    table = vtk.vtkTable()
    for name, values in columns.items():
        if values.dtype.kind in "OU":
            column = vtk.vtkStringArray()
            for value in values:
                column.InsertNextValue(str(value))
        else:
            column = numpy_to_vtk(values.astype(float), deep=True)
        column.SetName(name)
        table.AddColumn(column)
    with modifying(node):
        node.SetAndObserveTable(table)
        node.SetLocked(True)
        node.SetUseColumnTitleAsColumnHeader(True)
