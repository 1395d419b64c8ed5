"""What Slicer's views show: one recording at a time, with its own overlay, table and plot."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import slicer

from echotrack.scene.layers import OVERLAY, UNWANTED
from echotrack.scene.nodes import Node, in_scene, nodes_of, remove
from echotrack.scene.sequences import fix_window, proxies_of

if TYPE_CHECKING:
    from echotrack.scene.reading import Reading


def show(reading: "Reading[Any]") -> None:
    slicer.util.setSliceViewerLayers(background=reading.volume, foreground=None, label=None)
    reading.layouts.arrange(reading.layouts.shows_charts())
    reset_slices()
    show_only_overlay_of(reading)
    show_charts_of(reading)
    slicer.modules.sequences.showSequenceBrowser(reading.browser)


@contextmanager
def previewing(frame: Node) -> Iterator[None]:
    """Show a frame of a recording that is still on its way, and then what was on show before."""
    before = main_view() and slicer.mrmlScene.GetNodeByID(main_view().GetBackgroundVolumeID() or "")
    volume = getattr(slicer, frame.GetClassName())()
    volume.CopyContent(frame, False)
    volume.SetHideFromEditors(True)
    slicer.mrmlScene.AddNode(volume)
    fix_window(volume)
    for node in (volume, volume.GetDisplayNode()):
        node.SetSaveWithScene(False)
    slicer.util.setSliceViewerLayers(background=volume)
    fit_slices()
    try:
        yield
    finally:
        slicer.util.setSliceViewerLayers(background=before if in_scene(before) else None)
        fit_slices()
        remove(volume)


def is_mouse_on_a_point_to_snap() -> bool:
    """One of ours shows off its slice only if it is projected."""
    return any(
        display.GetSliceProjection() or not display.GetAttribute(OVERLAY)
        for display in nodes_of("vtkMRMLMarkupsDisplayNode")
        if display.GetVisibility() and display.GetActiveControlPoint() >= 0
    )


def main_view() -> Node:
    """The red view's composite node, which says what image it shows."""
    return slicer.mrmlScene.GetSingletonNode("Red", "vtkMRMLSliceCompositeNode")


def shown_among(recordings: list[Node]) -> Node:
    shown = main_view() and main_view().GetBackgroundVolumeID()
    return next((images for images in recordings if shown in [proxy.GetID() for proxy in proxies_of(images)]), None)


def fit_slices() -> None:
    for logic in slicer.app.applicationLogic().GetSliceLogics() or ():
        logic.FitSliceToBackground()


def reset_slices() -> None:
    for logic in slicer.app.applicationLogic().GetSliceLogics() or ():
        logic.GetSliceNode().SetOrientationToDefault()
        logic.RotateSliceToLowestVolumeAxes()
    fit_slices()


def show_only_overlay_of(reading: "Reading[Any]") -> None:
    for node in nodes_of("vtkMRMLDisplayNode"):
        if node.GetAttribute(OVERLAY):
            is_own = node.GetDisplayableNode() in [reading.volume, *reading.markups()]
            node.SetVisibility(is_own and node.GetAttribute(OVERLAY) != UNWANTED)


def hide_overlay_of(reading: "Reading[Any]") -> None:
    for node in nodes_of("vtkMRMLDisplayNode"):
        if node.GetAttribute(OVERLAY) and node.GetDisplayableNode() in [reading.volume, *reading.markups()]:
            node.SetVisibility(False)


def show_charts_of(reading: "Reading[Any]") -> None:
    """Point the plot and table views, where the layout has them, at this reading."""
    if not reading.layouts.shows_charts():
        return
    chart, table = (node and node.GetID() for node in (reading.charts.chart, reading.charts.measurements))
    for view in nodes_of("vtkMRMLPlotViewNode")[:1]:
        view.SetPlotChartNodeID(chart)
    for view in nodes_of("vtkMRMLTableViewNode")[:1]:
        view.SetTableNodeID(table)
