"""`summary.json`: the measurements, and everything needed to say how they came about."""

import importlib
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from echotrack.atomic import PathLike, replacing
from echotrack.errors import FileError
from echotrack.io.limits import decoding
from echotrack.io.models import ModelFile
from echotrack.recordings import Cine, Recording
from echotrack.tracks import Track
from echotrack.version import __version__

FORMAT_VERSION = 1
VECTORS = ("mm_per_pixel", "_ras", "_ras_mm")
PROVENANCE = ("format_version", "kind", "software_version", "settings", "model", "recording", "notes")


def build_summary(
    kind: str, track: Track, recording: Recording, model: ModelFile | None, settings: Mapping[str, Any]
) -> dict[str, Any]:
    """`recording` is the one that was tracked, as calibrated. `model` is None for a track made wholly by hand.

    `settings` are the tracker's options, and may hold TEE's `key_frames`. They must name no file.
    """
    header = {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "software_version": __version__,
        "settings": settings,
        "model": model and describe_model(model),
        "recording": describe_recording(recording),
        "notes": calibration_notes(recording),
    }
    return measured(json_values(header), track)


def measured(summary: Mapping[str, Any], track: Track) -> dict[str, Any]:
    """The provenance in `summary`, with the measurements of `track`."""
    header = {key: summary[key] for key in PROVENANCE}
    measure = importlib.import_module(f"echotrack.measure.{summary['kind']}")
    if summary["kind"] == "fetal":
        spacing = summary["recording"]["spacing_mm"]
        measurements = measure.summarise(track, mm_per_pixel=spacing and tuple(spacing))
    else:
        measurements = measure.summarise(track, key_frames=summary["settings"].get("key_frames"))
    return json_values({**header, "anchor_count": len(track.anchors()), **measurements})


def scalar_measurements(summary: Mapping[str, Any]) -> dict[str, Any]:
    """The measurements that fit in one cell of a table. A vector is left out even where it is unknown."""
    return {
        key: value
        for key, value in summary.items()
        if not (key in PROVENANCE or key.endswith(VECTORS) or isinstance(value, list | dict))
    }


def describe_model(model: ModelFile) -> dict[str, Any]:
    described = {key: model.metadata.get(key) for key in ("name", "trained_on", "unchecked")}
    return {**described, "sha256": model.sha256}


def describe_recording(recording: Recording) -> dict[str, Any]:
    """Its size and calibration, x or I first."""
    spacing: Any
    if isinstance(recording, Cine):
        spacing = recording.mm_per_pixel
    else:
        spacing = recording.spacing_mm if recording.spacing_known else None
    return json_values(
        {
            "frame_count": len(recording.frames),
            "first_frame": recording.first_frame,
            "size_px": recording.frames.shape[:0:-1],
            "spacing_mm": spacing,
            "spacing_source": _source(spacing is not None, recording.spacing_source),
            "frame_rate_hz": recording.fps,
            "time_source": _source(recording.times_s is not None, recording.time_source),
        }
    )


def calibration_notes(recording: Recording) -> list[str]:
    """What is left empty for want of calibration, and the option that supplies it."""
    described, notes = describe_recording(recording), []
    if described["spacing_mm"] is None:
        option = "--spacing X Y" if isinstance(recording, Cine) else "--spacing I J K"
        notes.append(f"The spacing is {described['spacing_source']}. For millimetres, give it with {option}.")
    if recording.times_s is None and len(recording.frames) > 1:
        notes.append(f"The frame rate is {described['time_source']}. For seconds and rates, give it with --fps.")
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


def write_json(path: PathLike, content: Mapping[str, Any]) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(json_bytes(content))


def read_json(path: PathLike) -> dict[str, Any]:
    """A file that `write_json` wrote, in a format that this version knows."""
    with decoding(Path(path), "is damaged; restore it from a backup, or remove it to start that step again."):
        content = json.loads(Path(path).read_bytes())
        if content["format_version"] > FORMAT_VERSION:
            raise FileError(path, "is of a newer format; upgrade EchoTrack to use it.")
    return content
