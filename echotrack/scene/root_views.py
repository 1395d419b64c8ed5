"""Views of the aortic root: slices on the annular plane, and a volume rendering cropped to the root."""

from typing import Any

import numpy as np
import slicer
import vtk

from echotrack.scene import views
from echotrack.scene.layers import OVERLAY, UNWANTED
from echotrack.scene.nodes import Node, modifying, nodes_of, to_world

RENDERING = "EchoTrack.Rendering"
THRESHOLD = "EchoTrack.Threshold"
LOWEST = 1  # the right coronary hinge, which a short-axis view shows at the bottom
ROOT_FIELD_MM = 70.0
CROP_MARGIN_MM = np.array([11.0, 11.0, 7.0])  # round the hinges' paths: two ways across the root, and along it
# The bronze of echo consoles. Blood and noise are clear, so that one looks through them at the walls.
TISSUE_COLOURS = ((0.0, (0.25, 0.1, 0.04)), (0.45, (0.8, 0.5, 0.28)), (1.0, (1.0, 0.93, 0.8)))


def turn_slices(volume: Node, centre: np.ndarray, normal: np.ndarray, hinges: np.ndarray) -> None:
    """Red shows the annulus from the aorta. Green is the long axis through its lowest hinge; yellow, the other two."""
    middle, (across, up, along) = _world_axes(volume, centre, normal, hinges[LOWEST])
    _set_slices(middle, Red=(across, up), Green=(along, up))
    first, second = (np.array(to_world(volume).TransformPoint(hinge)) for hinge in np.delete(hinges, LOWEST, axis=0))
    chord = (first - second) / np.linalg.norm(first - second)
    _set_slices((first + second) / 2, Yellow=(chord if chord @ across > 0 else -chord, along))


def put_probe_on_top(volume: Node) -> None:
    """Green and yellow show the two scan planes, as an echo console does; red cuts across the beam."""
    middle, (across, up, along) = _scan_axes(volume)
    _set_slices(middle, Red=(across, along), Green=(across, up), Yellow=(along, up))
    views.fit_slices()


def _scan_axes(volume: Node) -> tuple[Any, np.ndarray]:
    """Scanners export depth along K."""
    matrix = vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    ijk_to_ras = slicer.util.arrayFromVTKMatrix(matrix)
    middle = (ijk_to_ras @ [*(np.array(volume.GetImageData().GetDimensions()) - 1) / 2, 1])[:3]
    return _world_axes(volume, middle, ijk_to_ras[:3, 1], middle + ijk_to_ras[:3, 2])


def _set_slices(middle: np.ndarray, **planes: tuple[np.ndarray, np.ndarray]) -> None:
    for name, (x, y) in planes.items():
        node = slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceNode")
        if node is not None:
            with modifying(node):
                node.GetSliceToRAS().DeepCopy(_matrix([x, y, np.cross(x, y)], middle))
                node.UpdateMatrices()


def move_slices(volume: Node, point: np.ndarray) -> None:
    for node in nodes_of("vtkMRMLSliceNode"):
        node.JumpSliceByOffsetting(*to_world(volume).TransformPoint(point))


def zoom_slices() -> None:
    for node in nodes_of("vtkMRMLSliceNode"):
        width, height, depth = node.GetFieldOfView()
        scale = ROOT_FIELD_MM / min(width, height)
        node.SetXYZOrigin(0, 0, 0)
        node.SetFieldOfView(width * scale, height * scale, depth)


def rendering_of(volume: Node) -> Node:
    """The volume's echo rendering, set up the first time that it is asked for."""
    display = volume.GetNodeReference(RENDERING)
    if display is None:
        display = slicer.modules.volumerendering.logic().CreateDefaultVolumeRenderingNodes(volume)
        volume.SetNodeReferenceID(RENDERING, display.GetID())
        display.SetAttribute(OVERLAY, "1")
        set_threshold(volume, 0.5)
        for view in nodes_of("vtkMRMLViewNode"):
            view.SetBackgroundColor(0.05, 0.05, 0.07)
            view.SetBackgroundColor2(0.05, 0.05, 0.07)
            view.SetBoxVisible(False)
            view.SetAxisLabelsVisible(False)
            view.SetUseDepthPeeling(True)  # without it, no marker shows through tissue
    return display


def set_rendered(volume: Node, shown: bool) -> None:
    rendering_of(volume).SetAttribute(OVERLAY, "1" if shown else UNWANTED)
    rendering_of(volume).SetVisibility(shown)


def is_rendered(volume: Node) -> bool:
    display = volume.GetNodeReference(RENDERING)
    return display is not None and bool(display.GetVisibility())


def threshold_of(volume: Node) -> float:
    display = volume.GetNodeReference(RENDERING)
    return 0.5 if display is None else float(display.GetAttribute(THRESHOLD))


def set_threshold(volume: Node, level: float) -> None:
    """`level` runs from 0, where faint echoes show, to 1, where only the brightest do."""
    sample = slicer.util.arrayFromVolume(volume)[::3, ::3, ::3].astype(float)
    echoes = sample[sample > sample.min()]
    low, middle, high = np.percentile(echoes, [20, 65, 99.5]) if len(echoes) else (0.0, 0.5, 1.0)
    start = float(np.interp(level, [0, 0.5, 1], [low, middle, (middle + high) / 2]))
    span = max(high - start, 1e-3)
    rendering_of(volume).SetAttribute(THRESHOLD, str(level))
    appearance = rendering_of(volume).GetVolumePropertyNode()
    with modifying(appearance):
        look = appearance.GetVolumeProperty()
        opacity, colour = look.GetScalarOpacity(), look.GetRGBTransferFunction()
        opacity.RemoveAllPoints()
        colour.RemoveAllPoints()
        for fraction, value in ((0.0, 0.0), (0.35, 0.45), (1.0, 0.9)):
            opacity.AddPoint(start + fraction * span, value)
        for fraction, shade in TISSUE_COLOURS:
            colour.AddRGBPoint(start + fraction * span, *shade)
        look.SetInterpolationTypeToLinear()
        look.ShadeOn()
        look.SetAmbient(0.55)
        look.SetDiffuse(0.6)
        look.SetSpecular(0.05)


def crop_to_root(volume: Node, paths: np.ndarray, centre: np.ndarray, normal: np.ndarray, hinges: np.ndarray) -> None:
    """Render only a box round `paths`, the hinges on every frame, and look at it along the root."""
    display = rendering_of(volume)
    box = display.GetROINode() or slicer.modules.volumerendering.logic().CreateROINode(display)
    axes = _axes(centre, normal, hinges[LOWEST])
    local = (paths - centre) @ axes.T
    box.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
    with modifying(box):
        box.SetAndObserveObjectToNodeMatrix(_matrix(axes, centre + (local.max(0) + local.min(0)) / 2 @ axes))
        box.SetSize(*(np.ptp(local, axis=0) + 2 * CROP_MARGIN_MM))
    box.SetDisplayVisibility(False)
    display.SetCroppingEnabled(True)
    middle, (_, up, along) = _world_axes(volume, centre, normal, hinges[LOWEST])
    _look(middle, 0.94 * along - 0.34 * up, up, ROOT_FIELD_MM)


def show_whole(volume: Node) -> None:
    rendering_of(volume).SetCroppingEnabled(False)
    bounds = np.zeros(6)
    volume.GetRASBounds(bounds)
    low, high = bounds.reshape(3, 2).T
    middle, (_, up, along) = _scan_axes(volume)
    _look(middle, along, up, 1.2 * (high - low).max())


def _look(target: np.ndarray, from_direction: np.ndarray, up: np.ndarray, field_mm: float) -> None:
    for node in nodes_of("vtkMRMLCameraNode"):
        distance = field_mm / 2 / np.tan(np.radians(node.GetViewAngle() / 2))
        node.SetFocalPoint(target)
        node.SetPosition(target + distance * from_direction)
        node.SetViewUp(up)
        node.ResetClippingRange()


def _axes(centre: np.ndarray, normal: np.ndarray, hinge: np.ndarray) -> np.ndarray:
    along = normal / np.linalg.norm(normal)
    up = centre - hinge - (centre - hinge) @ along * along
    up /= np.linalg.norm(up)
    return np.array([np.cross(up, along), up, along])


def _world_axes(volume: Node, centre: np.ndarray, normal: np.ndarray, hinge: np.ndarray) -> tuple[Any, np.ndarray]:
    transform = to_world(volume)
    middle, ahead, side = (np.array(transform.TransformPoint(point)) for point in (centre, centre + normal, hinge))
    return middle, _axes(middle, ahead - middle, side)


def _matrix(axes: Any, origin: np.ndarray) -> Any:
    return slicer.util.vtkMatrixFromArray(np.vstack([np.column_stack([*axes, origin]), [0, 0, 0, 1]]))
