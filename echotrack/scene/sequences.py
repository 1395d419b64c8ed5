"""Image sequences in the scene: finding them, reading their pixels, and making them from recordings."""

import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import slicer
from vtk.util.numpy_support import vtk_to_numpy

from echotrack.errors import InputError
from echotrack.kinds import FETAL, TEE
from echotrack.kinds.kind import Kind
from echotrack.recordings import Recording
from echotrack.scene.nodes import Node, modifying, nodes_of, remove

COLOUR_SAMPLES = "EchoTrack.ColourSamples"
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


def images_of(node: Node, kind: Kind) -> Node:
    """The image sequence that `node` stands for: a browser, the sequence itself, or the volume that shows it."""
    for sequence in image_sequences(kind):
        if node in [sequence, *_browsers_of(sequence), *proxies_of(sequence)]:
            return sequence
    axes = len(kind.track_type.RECORDING.AXES)
    raise InputError(f"That is not a sequence of {axes}D frames; choose one, or try EchoTrack's other module.")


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
        columns, rows, slices = nodes[0].GetImageData().GetDimensions()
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
    """Put the frames into `sequence`, yielding after each."""
    times_s = recording.times_s
    sequence.SetIndexName("frame" if times_s is None else "time")
    sequence.SetIndexUnit("" if times_s is None else "s")
    # Slicer's default would merge frames that are under a millisecond apart.
    sequence.SetNumericIndexValueTolerance(1e-7)
    blank = slicer.vtkMRMLScalarVolumeNode()
    blank.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(recording.ijk_to_ras))
    for index, pixels in enumerate(frames):
        item = sequence.SetDataNodeAtValue(blank, str(index) if times_s is None else f"{times_s[index]:.6f}")
        slicer.util.updateVolumeFromArray(item, pixels.reshape(-1, *pixels.shape[-2:]))
        yield


def add_to_scene(sequence: Node, recording: Recording, name: str) -> None:
    sequence.SetName(slicer.mrmlScene.GenerateUniqueName(name))
    slicer.mrmlScene.AddNode(sequence)
    if (colours := getattr(recording, "colour_samples", None)) is not None:
        samples = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLVectorVolumeNode", f"{sequence.GetName()} colour")
        samples.SetHideFromEditors(True)
        slicer.util.updateVolumeFromArray(samples, colours)
        sequence.SetNodeReferenceID(COLOUR_SAMPLES, samples.GetID())
    browser = browser_of(sequence)
    browser.SetPlaybackRateFps(recording.fps or UNKNOWN_RATE_FPS)
    browser.SetIndexDisplayMode(browser.IndexDisplayAsIndexValue)
    volume = browser.GetProxyNode(sequence)
    volume.SetName(sequence.GetName())
    volume.CreateDefaultDisplayNodes()
    with modifying(volume.GetDisplayNode()):
        # An automatic window would change with each frame, and the picture would flicker.
        volume.GetDisplayNode().AutoWindowLevelOff()
        volume.GetDisplayNode().SetWindowLevelMinMax(0, 255)


def colour_samples(sequence: Node) -> np.ndarray | None:
    samples = sequence.GetNodeReference(COLOUR_SAMPLES)
    return None if samples is None or samples.GetImageData() is None else slicer.util.arrayFromVolume(samples)


def remove_with_proxies(node: Node) -> None:
    """Remove a node. A sequence takes with it the nodes that show it, and a browser that it leaves empty."""
    doomed = [node]
    if node.IsA("vtkMRMLSequenceNode"):
        doomed.append(node.GetNodeReference(COLOUR_SAMPLES))
        for browser in _browsers_of(node):
            proxy = browser.GetProxyNode(node)
            doomed.append(proxy)
            if proxy is not None and proxy.IsA("vtkMRMLVolumeNode"):
                rendering = proxy.GetNodeReference("EchoTrack.Rendering")
                doomed += [] if rendering is None else [rendering.GetROINode(), rendering.GetVolumePropertyNode()]
            if browser.GetNumberOfSynchronizedSequenceNodes(True) == 1:
                doomed.insert(0, browser)
            else:
                browser.RemoveSynchronizedSequenceNode(node.GetID())
    for each in doomed:
        remove(each)


def _browsers_of(sequence: Node) -> list[Node]:
    browsers = nodes_of("vtkMRMLSequenceBrowserNode")
    return [browser for browser in browsers if browser.IsSynchronizedSequenceNode(sequence, True)]
