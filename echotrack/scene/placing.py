"""Asks the user for points, one click at a time, with Slicer's own place mode."""

from collections.abc import Generator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import slicer

from echotrack.report.colours import Colour
from echotrack.scene.layers import POINTS, Style, apply_style, set_colour
from echotrack.scene.nodes import in_scene, remove

if TYPE_CHECKING:
    from echotrack.scene.reading import Reading

STYLE = Style("placing", POINTS, glyph_scale=2.5)
Click = tuple[int, np.ndarray]  # the frame, and RAS in the volume's own frame


def is_asking() -> bool:
    interaction = slicer.app.applicationLogic().GetInteractionNode()
    return bool(interaction.GetCurrentInteractionMode() == interaction.Place)


def stop_asking() -> None:
    slicer.app.applicationLogic().GetInteractionNode().SwitchToViewTransformMode()


def clicks(
    reading: "Reading[Any]", prompts: Mapping[str, tuple[str, Colour]]
) -> Generator[Any, None, dict[str, Click]]:
    """For each label, with its instruction and colour, wait for a click. A right click or Esc ends early."""
    application = slicer.app.applicationLogic()
    interaction, selection = application.GetInteractionNode(), application.GetSelectionNode()
    was_persistent = interaction.GetPlaceModePersistence()
    reading.browser.SetPlaybackActive(False)
    points = slicer.mrmlScene.AddNewNodeByClass(POINTS, "Placing")
    points.SetSaveWithScene(False)
    points.SetAndObserveTransformNodeID(reading.volume.GetTransformNodeID())
    apply_style(points, STYLE)
    points.GetDisplayNode().SetSaveWithScene(False)
    # In the 3D view a click must land on the tissue under it.
    points.GetDisplayNode().SetSnapMode(slicer.vtkMRMLMarkupsDisplayNode.SnapModeToVisibleSurface)
    frames: list[int] = []

    try:
        selection.SetReferenceActivePlaceNodeClassName(POINTS)
        selection.SetActivePlaceNodeID(points.GetID())
        interaction.SetPlaceModePersistence(True)
        interaction.SetCurrentInteractionMode(interaction.Place)
        for label, (instruction, colour) in prompts.items():
            points.SetControlPointLabelFormat(label.replace("%", ""))
            set_colour(points, colour)
            if points.GetNumberOfControlPoints() > len(frames):  # the preview under the mouse
                points.SetNthControlPointLabel(len(frames), label)
            while points.GetNumberOfDefinedControlPoints() <= len(frames) and is_asking() and in_scene(points):
                yield instruction, len(frames) / len(prompts)
            if points.GetNumberOfDefinedControlPoints() <= len(frames):
                break
            frames.append(reading.frame)
        placed = enumerate(zip(prompts, frames, strict=False))
        return {label: (frame, np.array(points.GetNthControlPointPosition(index))) for index, (label, frame) in placed}
    finally:
        interaction.SetCurrentInteractionMode(interaction.ViewTransform)
        interaction.SetPlaceModePersistence(was_persistent)
        remove(points)
