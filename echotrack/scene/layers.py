"""Markups that play with a recording: each layer is a markups sequence in the recording's browser."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import slicer

from echotrack.report.colours import ANCHOR_COLOUR, Colour
from echotrack.scene.nodes import Node, modifying, owned, remove, vtk_points
from echotrack.scene.sequences import remove_with_proxies

# Marks the display nodes of what EchoTrack draws, so that one recording's overlay is never shown on another.
OVERLAY, UNWANTED = "EchoTrack.Overlay", "off"
WHITE = (1.0, 1.0, 1.0)
CURVE, CLOSED_CURVE = "vtkMRMLMarkupsCurveNode", "vtkMRMLMarkupsClosedCurveNode"
POINTS, LINE = "vtkMRMLMarkupsFiducialNode", "vtkMRMLMarkupsLineNode"
SPLINE_STEPS = 6  # between two points of a smooth curve
TEXT_PLATE_OPACITY = 0.85  # black behind each label, so that it can be read on white tissue


@dataclass(frozen=True, eq=False)
class Figure:
    """What a layer shows on one frame."""

    points: np.ndarray  # (N, 3) RAS, in the volume's own frame
    labels: tuple[str, ...] = ()

    def equals(self, other: "Figure | None") -> bool:
        # A correction asks this thousands of times, and `array_equal` takes ten times as long.
        return other is not None and self.labels == other.labels and self.points.tobytes() == other.points.tobytes()


@dataclass(frozen=True)
class Style:
    title: str
    class_name: str
    colour: Colour = WHITE
    glyph: str = "Sphere3D"
    glyph_scale: float = 3.0  # per cent of the view
    text_scale: float = 3.2
    draggable: bool = False
    projected: bool = False  # also drawn on slices that it does not touch
    in_3d: bool = True
    smooth: bool = True  # a closed curve is a spline through its points. An open one is always straight between them


# Drawn round each point that a person set.
ANCHOR_MARKS = Style("anchors", POINTS, ANCHOR_COLOUR, glyph="StarBurst2D", glyph_scale=7.0)


class Layer:
    def __init__(self, owner: Node, role: str, style: Style, images: Node) -> None:
        self.style, self._images = style, images
        name = f"{images.GetName()} {style.title}"
        self.sequence, is_new = owned(owner, role, "vtkMRMLSequenceNode", name)
        self._drawn: dict[int, Figure | None] = {}
        if is_new:
            self.sequence.SetIndexName(images.GetIndexName())
            self.sequence.SetIndexUnit(images.GetIndexUnit())
            self.sequence.SetIndexType(images.GetIndexType())
        else:
            values = map(self.sequence.GetNthIndexValue, range(self.sequence.GetNumberOfDataNodes()))
            self._drawn = dict.fromkeys(map(images.GetItemNumberFromIndexValue, values))
        self.proxy: Node = None

    def attach(self, browser: Node) -> None:
        """Play with the browser. Draw first: it logs an error at each frame for a sequence with no items."""
        if not browser.IsSynchronizedSequenceNode(self.sequence):
            browser.AddSynchronizedSequenceNode(self.sequence)
        # By default a frame with no item would show its neighbour's markers.
        browser.SetMissingItemMode(self.sequence, browser.MissingItemSetToDefault)
        if browser.GetProxyNode(self.sequence) is None:
            slicer.modules.sequences.logic().UpdateProxyNodesFromSequences(browser)
        self.proxy = browser.GetProxyNode(self.sequence)
        if self.proxy.GetDisplayNode() is None or not self.proxy.GetDisplayNode().GetAttribute(OVERLAY):
            self.proxy.SetName(self.sequence.GetName())
            apply_style(self.proxy, self.style)

    def draw(self, figures: Mapping[int, Figure]) -> None:
        """Make the sequence hold exactly these figures, touching only the frames that differ."""
        sequence, index_value = self.sequence, self._images.GetNthIndexValue
        changed = [frame for frame, figure in figures.items() if not figure.equals(self._drawn.get(frame))]
        gone = self._drawn.keys() - figures.keys()
        if not changed and not gone:
            return
        blank = getattr(slicer, self.style.class_name)()
        # Measurements are of no use here; they are slow, and log two warnings for each item.
        blank.RemoveAllMeasurements()
        with modifying(sequence):
            for frame in gone:
                sequence.RemoveDataNodeAtValue(index_value(frame))
            for frame in changed:
                item = self.item(frame) if frame in self._drawn else None
                item = item or sequence.SetDataNodeAtValue(blank, index_value(frame))
                # An item is never shown: the proxy copies its points. Ending its change in the usual way would
                # work out its curve, which takes three quarters of the time.
                item.DisableModifiedEventOn()
                fill(item, figures[frame], self.style)
                item.DisableModifiedEventOff()
            # Slicer saves a sequence again only if it knows that it changed.
            sequence.StorableModified()
            sequence.Modified()
        self._drawn = dict(figures)

    def item(self, frame: int) -> Node:
        return self.sequence.GetDataNodeAtValue(self._images.GetNthIndexValue(frame))

    def remove(self) -> None:
        remove_with_proxies(self.sequence)
        remove(self.proxy)  # left behind if the user deleted the sequence


def fill(markups: Node, figure: Figure, style: Style) -> None:
    with modifying(markups):
        is_new = markups.GetNumberOfControlPoints() != len(figure.points)
        markups.SetFixedNumberOfControlPoints(False)
        if markups.GetParentTransformNode() is None:
            markups.SetControlPointPositionsWorld(vtk_points(figure.points))
        else:
            slicer.util.updateMarkupsControlPointsFromArray(markups, figure.points)
        markups.SetFixedNumberOfControlPoints(True)
        if style.class_name == POINTS:
            for index, label in enumerate(figure.labels or [""] * len(figure.points)):
                markups.SetNthControlPointLabel(index, label)
        if is_new:
            markups.SetLocked(not style.draggable)
        if is_new and style.class_name in (CURVE, CLOSED_CURVE):
            _shape_curve(markups, style)


def _shape_curve(curve: Node, style: Style) -> None:
    if style.smooth and style.class_name == CLOSED_CURVE:
        curve.SetCurveTypeToCardinalSpline()
        curve.SetNumberOfPointsPerInterpolatingSegment(SPLINE_STEPS)
    else:
        curve.SetCurveTypeToLinear()
        curve.SetNumberOfPointsPerInterpolatingSegment(1)
    for index in range(curve.GetNumberOfControlPoints()):
        curve.SetNthControlPointVisibility(index, style.draggable)


def apply_style(markups: Node, style: Style) -> None:
    markups.CreateDefaultDisplayNodes()
    display = markups.GetDisplayNode()
    with modifying(display):
        display.SetAttribute(OVERLAY, "1")
        set_colour(markups, style.colour)
        display.SetGlyphTypeFromString(style.glyph)
        display.SetGlyphScale(style.glyph_scale)
        display.SetLineThickness(0.2)
        display.SetLineColorFadingHueOffset(0)
        display.SetTextScale(style.text_scale)
        display.GetTextProperty().SetBackgroundColor(0, 0, 0)
        display.GetTextProperty().SetBackgroundOpacity(TEXT_PLATE_OPACITY)
        display.SetFillVisibility(False)
        display.SetPointLabelsVisibility(style.class_name == POINTS)
        display.SetPropertiesLabelVisibility(False)
        display.SetVisibility3D(style.in_3d)
        display.SetOccludedVisibility(True)
        display.SetOccludedOpacity(0.9)
        display.SetSliceProjection(style.projected)
        display.SetSliceProjectionOpacity(0.75)
        # Otherwise a point dragged in the 3D view jumps to whatever tissue is nearest the camera.
        display.SetSnapMode(display.SnapModeUnconstrained)


def set_colour(markups: Node, colour: Colour) -> None:
    display = markups.GetDisplayNode()
    if display is not None:
        display.SetColor(colour)
        display.SetSelectedColor(colour)
