"""The spacing and frame times of a sequence in the scene, and where they came from."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import slicer
import vtk

from echotrack.io import calibration
from echotrack.recordings import Cine, Recording, Volumes
from echotrack.results.summary import json_values
from echotrack.scene import sequences
from echotrack.scene.nodes import Node

# What the file said, which Slicer's own nodes cannot hold: that a spacing is unknown, and the source of each value.
CALIBRATION = "EchoTrack.Calibration"
FORMAT_VERSION = 1
FROM_SCENE = "the sequence in Slicer"


def cine_of(sequence: Node) -> Cine:
    """The sequence as its source calibrated it, before anything that the user gave."""
    return Cine(colour_samples=sequences.colour_samples(sequence), **_fields(sequence, _discover_cine))


def volumes_of(sequence: Node) -> Volumes:
    """Likewise in 3D."""
    return Volumes(**_fields(sequence, _discover_volumes))


def _fields(sequence: Node, discover: Callable[[Node], dict[str, Any]]) -> dict[str, Any]:
    frames = sequences.SceneFrames(sequences.data_nodes(sequence))
    known = json.loads(sequence.GetAttribute(CALIBRATION) or "{}") or discover(sequence)
    known.pop("format_version", None)
    if known["times_s"] is not None and len(known["times_s"]) != len(frames):
        known |= _timing(sequence)  # frames were added or removed since
    for name, convert in (("times_s", np.array), ("ijk_to_ras", np.array), ("mm_per_pixel", tuple)):
        if known.get(name) is not None:
            known[name] = convert(known[name])
    return {"frames": frames, **known}


def remember(sequence: Node, recording: Recording) -> None:
    pixels = ("frames", "colour_samples", "colour_frames", "first_frame")
    known = {name: value for name, value in vars(recording).items() if name not in pixels}
    sequence.SetAttribute(CALIBRATION, json.dumps({"format_version": FORMAT_VERSION, **json_values(known)}))


def show_with_spacing(sequence: Node, own: Recording, given: Sequence[float] | None) -> None:
    """Scale the images in the views, and so Slicer's rulers, to the given spacing or back to their own."""
    remember(sequence, own)
    spacing = np.linalg.norm(own.with_spacing(given).ijk_to_ras[:3, :3], axis=0)
    for node in sequences.data_nodes(sequence):
        node.SetSpacing(spacing)
    sequence.StorableModified()
    sequence.Modified()


def ijk_to_ras(sequence: Node) -> np.ndarray:
    matrix = vtk.vtkMatrix4x4()
    sequence.GetNthDataNode(0).GetIJKToRASMatrix(matrix)
    return np.array(slicer.util.arrayFromVTKMatrix(matrix))


def _discover_volumes(sequence: Node) -> dict[str, Any]:
    return _timing(sequence) | calibration.voxel_geometry(ijk_to_ras(sequence), FROM_SCENE)


def _discover_cine(sequence: Node) -> dict[str, Any]:
    original = _dicom_file(sequence)
    if original is None:
        across, down, _ = sequence.GetNthDataNode(0).GetSpacing()
        return _timing(sequence) | calibration.pixel_spacing(across, down, FROM_SCENE)
    from echotrack.io.formats.dicom import read_calibration

    # Slicer's DICOM module drops frame times, and the spacing of a file with two regions. What the file says is
    # kept with the sequence, so that a saved scene needs no DICOM database.
    known = read_calibration(original)
    remember(sequence, Cine(frames=np.empty(0), **known))
    return known


def _dicom_file(sequence: Node) -> Path | None:
    uids = {node.GetAttribute("DICOM.instanceUIDs") for node in sequences.data_nodes(sequence)}
    database = getattr(slicer, "dicomDatabase", None)
    if len(uids) != 1 or not all(uids) or database is None:
        return None
    path = Path(database.fileForInstance(uids.pop()))
    return path if path.is_file() else None


def _timing(sequence: Node) -> dict[str, Any]:
    unit = (sequence.GetIndexUnit() or "").lower()
    if unit not in calibration.SECONDS_PER or sequence.GetIndexType() != sequence.NumericIndex:
        return calibration.no_timing("the sequence counts frames, not time")
    values = np.array([sequence.GetNthIndexValue(index) for index in range(sequence.GetNumberOfDataNodes())], float)
    return calibration.timing(values * calibration.SECONDS_PER[unit], FROM_SCENE)
