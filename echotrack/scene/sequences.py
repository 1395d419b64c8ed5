"""Image sequences in the scene: finding them, reading their pixels, and making them from recordings."""

import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _
from vtk.util.numpy_support import vtk_to_numpy

from echotrack.errors import InputError
from echotrack.kinds import FETAL, TEE
from echotrack.kinds.kind import Kind
from echotrack.recordings import Recording
from echotrack.scene.nodes import Node, modifying, nodes_of, remove

COLOUR_SAMPLES, MADE_FROM = "EchoTrack.ColourSamples", "EchoTrack.MadeFrom"
SCALAR_VOLUME, VECTOR_VOLUME = "vtkMRMLScalarVolumeNode", "vtkMRMLVectorVolumeNode"
UNKNOWN_RATE_FPS = 10.0
GLANCED_PIXELS = 1000


def kind_of(sequence: Node) -> Kind | None:
    """The kind of tracker that a sequence suits."""
    first = sequence.GetNthDataNode(0) if sequence.GetNumberOfDataNodes() else None
    if first is None or not first.IsA("vtkMRMLScalarVolumeNode") or first.IsA("vtkMRMLLabelMapVolumeNode"):
        return None
    if first.GetImageData() is None:
        return None
    return FETAL if first.GetImageData().GetDimensions()[2] == 1 else TEE


def image_sequences(kind: Kind) -> list[Node]:
    return [sequence for sequence in nodes_of("vtkMRMLSequenceNode") if kind_of(sequence) == kind]


def candidates() -> list[Node]:
    """The sequences that hold images, or are empty and may yet."""
    return [node for node in nodes_of("vtkMRMLSequenceNode") if kind_of(node) or not node.GetNumberOfDataNodes()]


def single_volumes(kind: Kind) -> list[Node]:
    """The images outside any sequence that could become a recording. In 2D a volume's slices are its frames."""
    sequences = nodes_of("vtkMRMLSequenceNode")
    in_use = [node for sequence in sequences if kind_of(sequence) for node in proxies_of(sequence)]
    in_use += [sequence.GetNodeReference(MADE_FROM) for sequence in sequences if kind_of(sequence) == kind]
    return [
        volume
        for volume in nodes_of(SCALAR_VOLUME)
        if volume.GetClassName() in (SCALAR_VOLUME, VECTOR_VOLUME) and volume not in in_use
        if not volume.GetHideFromEditors() and volume.GetImageData() is not None
        if volume.GetImageData().GetDimensions()[2] > 1 or _axes(kind) == 2
    ]


def made_from(volume: Node, kind: Kind) -> Node:
    """A copy of a single volume as a sequence, not yet in the scene."""
    pixels, matrix = slicer.util.arrayFromVolume(volume), vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    sequence, blank = slicer.vtkMRMLSequenceNode(), getattr(slicer, volume.GetClassName())()
    blank.SetIJKToRASMatrix(matrix)
    blank.SetVoxelVectorType(volume.GetVoxelVectorType())
    sequence.SetIndexName("frame")
    sequence.SetIndexUnit("")
    for number, frame in enumerate(pixels[:, None] if _axes(kind) == 2 else pixels[None]):
        slicer.util.updateVolumeFromArray(sequence.SetDataNodeAtValue(blank, str(number)), frame)
    sequence.SetNodeReferenceID(MADE_FROM, volume.GetID())
    return sequence


def images_of(node: Node, kind: Kind) -> Node:
    """The image sequence that `node` stands for: a browser, the sequence itself, or the volume that shows it."""
    for sequence in image_sequences(kind):
        if node is not None and node in [*parts_of(sequence), sequence.GetNodeReference(MADE_FROM)]:
            return sequence
    raise InputError(_("That is neither a {axes}D image nor a sequence of them.").format(axes=_axes(kind)))


def browser_of(sequence: Node) -> Node:
    browser = next(iter(_browsers_of(sequence)), None)
    if browser is None:
        browser = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode", f"{sequence.GetName()} browser")
        browser.SetAndObserveMasterSequenceNodeID(sequence.GetID())
    if browser.GetProxyNode(sequence) is None:
        browser.SetPlayback(sequence, True)
        slicer.modules.sequences.logic().UpdateProxyNodesFromSequences(browser)
    return browser


def proxies_of(sequence: Node) -> list[Node]:
    return [proxy for browser in _browsers_of(sequence) if (proxy := browser.GetProxyNode(sequence)) is not None]


def current_frame(sequence: Node, browser: Node) -> int:
    item, master = max(browser.GetSelectedItemNumber(), 0), browser.GetMasterSequenceNode()
    if master is None or master is sequence:
        return int(item)
    return max(int(sequence.GetItemNumberFromIndexValue(master.GetNthIndexValue(item), False)), 0)


def go_to_frame(sequence: Node, browser: Node, frame: int) -> None:
    master = browser.GetMasterSequenceNode()
    item = frame if master is sequence else master.GetItemNumberFromIndexValue(sequence.GetNthIndexValue(frame), False)
    browser.SetPlaybackActive(False)
    browser.SetSelectedItemNumber(item)


def data_nodes(sequence: Node) -> list[Node]:
    return [sequence.GetNthDataNode(index) for index in range(sequence.GetNumberOfDataNodes())]


def pixel_stamp(sequence: Node) -> tuple[int, ...]:
    """Changes whenever the pixels do. VTK's clock is shared by all objects, so no other sequence has this stamp."""
    stamp = []
    for number, node in enumerate(data_nodes(sequence)):
        scalars = node.GetImageData().GetPointData().GetScalars()
        # A script may write to the array without telling VTK, so look at some pixels too: other ones in each frame.
        pixels = vtk_to_numpy(scalars).ravel()
        stride = len(pixels) // GLANCED_PIXELS | 1
        stamp += [scalars.GetMTime(), zlib.crc32(pixels[number % stride :: stride].copy())]
    return tuple(stamp)


class SceneFrames:
    """A sequence's frames as they are stored, of any type and perhaps in colour. No pixel is copied."""

    def __init__(self, nodes: list[Node]) -> None:
        self._nodes = nodes
        columns, rows, slices = nodes[0].GetImageData().GetDimensions() if nodes else (0, 0, 0)
        self.shape = (len(nodes), rows, columns) if slices == 1 else (len(nodes), slices, rows, columns)

    def __len__(self) -> int:
        return len(self._nodes)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return SceneFrames(self._nodes[index])
        pixels = slicer.util.arrayFromVolume(self._nodes[index])
        return pixels[0] if len(self.shape) == 3 else pixels


def adding(frames: Iterable[np.ndarray], recording: Recording, sequence: Node) -> Iterator[None]:
    """Put the frames, grey or RGB, into `sequence`, yielding after each."""
    times_s, axes = recording.times_s, len(recording.AXES)
    sequence.SetIndexName("frame" if times_s is None else "time")
    sequence.SetIndexUnit("" if times_s is None else "s")
    # Slicer's default would merge frames that are under a millisecond apart.
    sequence.SetNumericIndexValueTolerance(1e-7)
    grey, colour = slicer.vtkMRMLScalarVolumeNode(), slicer.vtkMRMLVectorVolumeNode()
    colour.SetVoxelVectorType(colour.VoxelVectorTypeColorRGB)
    for blank in (grey, colour):
        blank.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(recording.ijk_to_ras))
    for index, pixels in enumerate(frames):
        value = str(index) if times_s is None else f"{times_s[index]:.6f}"
        item = sequence.SetDataNodeAtValue(grey if pixels.ndim == axes else colour, value)
        slicer.util.updateVolumeFromArray(item, pixels[None] if axes == 2 else pixels)
        yield


def add_to_scene(sequence: Node, fps: float | None, colours: np.ndarray | None = None) -> Node:
    """Add a named sequence, with a browser and any colour samples. Gives the volume that shows it."""
    slicer.mrmlScene.AddNode(sequence)
    if colours is not None:
        samples = slicer.mrmlScene.AddNewNodeByClass(VECTOR_VOLUME, f"{sequence.GetName()} colour")
        samples.SetHideFromEditors(True)
        slicer.util.updateVolumeFromArray(samples, colours)
        sequence.SetNodeReferenceID(COLOUR_SAMPLES, samples.GetID())
    browser = browser_of(sequence)
    browser.SetPlaybackRateFps(fps or UNKNOWN_RATE_FPS)
    browser.SetIndexDisplayMode(browser.IndexDisplayAsIndexValue)
    volume = browser.GetProxyNode(sequence)
    volume.SetName(f"{sequence.GetName()} frame")
    fix_window(volume)
    return volume


def fix_window(volume: Node) -> None:
    """An automatic window would change with each frame, and the picture would flicker."""
    volume.CreateDefaultDisplayNodes()
    image, display = volume.GetImageData(), volume.GetDisplayNode()
    is_8_bit = image.GetScalarType() == vtk.VTK_UNSIGNED_CHAR
    with modifying(display):
        display.AutoWindowLevelOff()
        display.SetWindowLevelMinMax(*((0, 255) if is_8_bit else image.GetScalarRange()))


def colour_samples(sequence: Node) -> np.ndarray | None:
    samples = sequence.GetNodeReference(COLOUR_SAMPLES)
    return None if samples is None or samples.GetImageData() is None else slicer.util.arrayFromVolume(samples)


def forget_colour_samples(sequence: Node) -> None:
    remove(sequence.GetNodeReference(COLOUR_SAMPLES))


def parts_of(node: Node) -> list[Node]:
    """A node and, if it is a sequence, what plays and shows it."""
    if not node.IsA("vtkMRMLSequenceNode"):
        return [node]
    parts = [node, *_browsers_of(node), node.GetNodeReference(COLOUR_SAMPLES)]
    for proxy in proxies_of(node):
        rendering = proxy.GetNodeReference("EchoTrack.Rendering")
        parts += [proxy] if rendering is None else [proxy, rendering.GetROINode(), rendering.GetVolumePropertyNode()]
    return [part for part in parts if part is not None]


def remove_with_proxies(node: Node) -> None:
    """Remove a node. A sequence takes with it the nodes that show it, and a browser that it leaves empty."""
    doomed = [part for part in parts_of(node) if not part.IsA("vtkMRMLSequenceBrowserNode")]
    for browser in _browsers_of(node) if node.IsA("vtkMRMLSequenceNode") else []:
        if browser.GetNumberOfSynchronizedSequenceNodes(True) == 1:
            remove(browser)
        else:
            browser.RemoveSynchronizedSequenceNode(node.GetID())
    for each in doomed:
        remove(each)


def _axes(kind: Kind) -> int:
    return len(kind.track_type.RECORDING.AXES)


def _browsers_of(sequence: Node) -> list[Node]:
    browsers = nodes_of("vtkMRMLSequenceBrowserNode")
    return [browser for browser in browsers if browser.IsSynchronizedSequenceNode(sequence, True)]
