"""`summary.json`: the measurements, and everything needed to say how they came about."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from echotrack.atomic import PathLike, read_bytes
from echotrack.errors import FileError
from echotrack.io.limits import decoding
from echotrack.io.models import ModelFile
from echotrack.kinds import KINDS
from echotrack.kinds.kind import Kind
from echotrack.measure.measurement import Summary
from echotrack.recordings import Recording
from echotrack.tracks import Track
from echotrack.version import __version__

FORMAT_VERSION = 1
IN_SLICER = "or in Slicer under Input > Set"
PROVENANCE = ("format_version", "kind", "software_version", "settings", "model", "recording", "notes")


class RecordingFacts(TypedDict):
    """A recording's size and calibration, x or I first."""

    frame_count: int
    first_frame: int
    size_px: list[int]
    spacing_mm: list[float] | None
    spacing_source: str
    pixel_aspect: float | None  # of a cine: a pixel's height over its width. 0.1.0 did not store it.
    frame_rate_hz: float | None
    time_source: str
    times_trusted: bool  # False where they may be an export's and not the scanner's. 0.1.0 did not store it.


def build_summary(
    kind: Kind, track: Track, recording: Recording, model: ModelFile | None, settings: Mapping[str, Any]
) -> dict[str, Any]:
    """`recording` is the one that was tracked, as calibrated. `model` is None for a track made wholly by hand.

    `settings` are the tracker's options, and may hold TEE's `key_frames`. They must name no file.
    """
    header = {
        "format_version": FORMAT_VERSION,
        "kind": kind.name,
        "software_version": __version__,
        "settings": settings,
        "model": model and describe_model(model),
        "recording": describe_recording(recording),
        "notes": calibration_notes(recording),
    }
    return measured(json_values(header), track)


def measured(summary: Summary, track: Track) -> dict[str, Any]:
    """The provenance in `summary`, with the measurements of `track`."""
    header = {key: summary[key] for key in PROVENANCE}
    return json_values({**header, "anchor_count": track.anchor_count, **KINDS[header["kind"]].summarise(track, header)})


def scalar_measurements(summary: Summary) -> dict[str, Any]:
    """The declared measurements and their uncertainties, each of which fits in one cell of a table."""
    return {name: summary.get(name) for one in KINDS[summary["kind"]].measurements(summary) for name in one.names}


def describe_model(model: ModelFile) -> dict[str, Any]:
    described = {key: model.metadata.get(key) for key in ("name", "trained_on", "unchecked")}
    return {**described, "sha256": model.sha256}


def describe_recording(recording: Recording) -> RecordingFacts:
    spacing = recording.known_spacing_mm
    return RecordingFacts(
        frame_count=len(recording.frames),
        first_frame=int(recording.first_frame),
        size_px=list(recording.frames.shape[:0:-1]),
        spacing_mm=list(spacing) if spacing else None,
        spacing_source=_source(spacing is not None, recording.spacing_source),
        pixel_aspect=getattr(recording, "pixel_aspect", None),
        frame_rate_hz=recording.fps,
        time_source=_source(recording.times_s is not None, recording.time_source),
        times_trusted=recording.times_trusted,
    )


def calibration_notes(recording: Recording) -> list[str]:
    """What is left empty for want of calibration, and the option and the button that supply it."""
    described, notes = describe_recording(recording), []
    if described["spacing_mm"] is None:
        option = f"--spacing {' '.join(recording.AXES.upper())}"
        notes.append(
            f"The spacing is {described['spacing_source']}. For millimetres, give it with {option}, {IN_SLICER}."
        )
    if recording.times_s is None and len(recording.frames) > 1:
        notes.append(
            f"The frame rate is {described['time_source']}. For seconds and rates, give it with --fps, {IN_SLICER}."
        )
    return notes


def _source(is_known: bool, source: str | None) -> str:
    if is_known:
        return source or "given with the recording"
    return f"unknown: {source}" if source else "unknown"


def json_values(value: Any) -> Any:
    """`value` in plain types, with None for NaN."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): json_values(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_values(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def json_bytes(content: Mapping[str, Any]) -> bytes:
    return (json.dumps(json_values(content), indent=2) + "\n").encode()


def read_json(path: PathLike) -> dict[str, Any]:
    """A file of `json_bytes`, in a format that this version knows."""
    with decoding(Path(path), "is damaged; restore it from a backup, or remove it to start that step again."):
        content = json.loads(read_bytes(path))
        if content["format_version"] > FORMAT_VERSION:
            raise FileError(path, "is of a newer format; upgrade EchoTrack to use it.")
    return content
