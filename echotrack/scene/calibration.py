"""The spacing and frame times of a sequence in the scene, and where they came from."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from echotrack.io import calibration
from echotrack.io.formats import catalogue, dicom
from echotrack.recordings import Cine, Recording, Volumes
from echotrack.results.summary import json_values
from echotrack.scene import sequences
from echotrack.scene.grid import Grid, is_close
from echotrack.scene.nodes import Node

# What the file said, which Slicer's own nodes cannot hold: that a spacing is unknown, and the source of each value.
CALIBRATION = "EchoTrack.Calibration"
FORMAT_VERSION = 1
FROM_SCENE = "the sequence in Slicer"
PIXELS = ("frames", "colour_samples", "colour_frames", "first_frame")
# 0.1.0 did not store whether times can be trusted. These are its words for the ones that cannot.
EXPORTED_TIMES = ("the video's frame times", "the animation's frame delays")


def cine_of(sequence: Node) -> Cine:
    """The sequence as its source calibrated it, before anything that the user gave."""
    return Cine(colour_samples=sequences.colour_samples(sequence), **_fields(sequence, _discover_cine))


def volumes_of(sequence: Node) -> Volumes:
    """Likewise in 3D."""
    return Volumes(**_fields(sequence, _voxel_geometry))


def remember(sequence: Node, recording: Recording) -> None:
    _store(sequence, {name: value for name, value in vars(recording).items() if name not in PIXELS})


def is_remembered(sequence: Node) -> bool:
    return bool(sequence.GetAttribute(CALIBRATION))


def ijk_to_ras(sequence: Node) -> np.ndarray:
    return Grid.of(sequence.GetNthDataNode(0)).ijk_to_ras


def follow_grid(sequence: Node, old: Grid, new: Grid, *, spacing_was_known: bool) -> None:
    """Bring what is remembered up to a crop or a move. Resampling makes no unknown spacing known."""
    known = _stored(sequence)
    is_cine = "mm_per_pixel" in known
    if is_close(old.spacing, new.spacing):
        if not is_cine:  # it keeps its own spacing, under any that the user gave
            known["ijk_to_ras"] = new.with_spacing(Grid(np.array(known["ijk_to_ras"]), ()).spacing).ijk_to_ras
    elif spacing_was_known:
        known |= _pixel_spacing(sequence) if is_cine else _voxel_geometry(sequence)
    else:
        known |= {"stated_aspect": new.spacing[1] / new.spacing[0]} if is_cine else {"ijk_to_ras": new.ijk_to_ras}
    if is_cine and not new.has_voxels_of(old):
        known["stated_box"] = None
        sequences.forget_colour_samples(sequence)
    _store(sequence, known)


def _fields(sequence: Node, discover: Callable[[Node], dict[str, Any]]) -> dict[str, Any]:
    if not is_remembered(sequence):
        _store(sequence, discover(sequence))
    frames, known = sequences.SceneFrames(sequences.data_nodes(sequence)), _stored(sequence)
    known.setdefault("times_trusted", known.get("time_source") not in EXPORTED_TIMES)
    if "times_s" not in known or (known["times_s"] is not None and len(known["times_s"]) != len(frames)):
        known |= _timing(sequence)  # no file gave any, or frames were added or removed since
    for name, convert in (("times_s", np.array), ("ijk_to_ras", np.array), ("mm_per_pixel", tuple)):
        if known.get(name) is not None:
            known[name] = convert(known[name])
    return {"frames": frames, **known}


def _stored(sequence: Node) -> dict[str, Any]:
    known: dict[str, Any] = json.loads(sequence.GetAttribute(CALIBRATION))
    del known["format_version"]
    return known


def _store(sequence: Node, known: dict[str, Any]) -> None:
    sequence.SetAttribute(CALIBRATION, json.dumps({"format_version": FORMAT_VERSION, **json_values(known)}))


def _voxel_geometry(sequence: Node) -> dict[str, Any]:
    return calibration.voxel_geometry(ijk_to_ras(sequence), FROM_SCENE)


def _pixel_spacing(sequence: Node) -> dict[str, Any]:
    across, down, _ = sequence.GetNthDataNode(0).GetSpacing()
    return calibration.pixel_spacing(across, down, FROM_SCENE)


def _discover_cine(sequence: Node) -> dict[str, Any]:
    """Slicer drops a DICOM cine's frame times, and the spacing of one with two regions, so ask the file."""
    original = _dicom_file(sequence)
    return _pixel_spacing(sequence) if original is None else dicom.read_calibration(original)


def _dicom_file(sequence: Node) -> Path | None:
    volume = sequence.GetNodeReference(sequences.MADE_FROM)
    storage = volume and volume.GetStorageNode()
    if storage is not None and storage.GetNumberOfFileNames() <= 1 and not volume.GetModifiedSinceRead():
        path = Path(storage.GetFullNameFromFileName())
        if path.is_file() and catalogue.sniff(path) is dicom.FORMAT:
            return path
    uids = {
        node.GetAttribute("DICOM.instanceUIDs") for node in ([volume] if volume else sequences.data_nodes(sequence))
    }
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
    timing = calibration.timing(values * calibration.SECONDS_PER[unit], FROM_SCENE)
    if timing["times_s"] is None and unit == "ms":
        # SlicerHeart's Image3dAPI importer calls its seconds "ms". No step is plausible in both units.
        as_seconds = calibration.timing(values, f"{FROM_SCENE}, taken to be in s")
        return timing if as_seconds["times_s"] is None else as_seconds
    return timing
