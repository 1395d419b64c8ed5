"""A reading's files: the track, the summary, and point lists for Slicer and SlicerHeart."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from slicer.i18n import tr as _

from echotrack.atomic import write_files
from echotrack.errors import InputError
from echotrack.io.track_files import write_track
from echotrack.measure.measurement import Summary
from echotrack.results.stored import FRAMES, SUMMARY, TRACK_TABLES
from echotrack.results.summary import build_summary, json_bytes
from echotrack.scene.state import TRACKER, State
from echotrack.tracks.table import csv_columns

if TYPE_CHECKING:
    from echotrack.scene.reading import Reading

OPTIONS = ("spacing", "fps", "frames", "radius")
# Settings that the reading's state holds afresh.
OWN = (*OPTIONS, "key_frames", "m_mode_line", "anchors_changed_since_tracking")


def summary_of(reading: "Reading[Any]") -> dict[str, Any]:
    """Today's measurements, with the model and settings that gave the result."""
    state = reading.state
    tracked_with = {name: value for name, value in state.provenance.get("settings", {}).items() if name not in OWN}
    settings = {**tracked_with, **state.options, "track_source": state.source}
    if state.stale and state.source == TRACKER:
        settings["anchors_changed_since_tracking"] = True
    if reading.key_frames:
        settings["key_frames"] = reading.key_frames
    if state.m_mode_line:
        settings["m_mode_line"] = state.m_mode_line
    summary = build_summary(
        reading.kind, reading.measured if reading.summary else reading.track, reading.excerpt, None, settings
    )
    return summary | {"model": state.provenance.get("model")}


def restore(reading: "Reading[Any]", track: Any, summary: Summary | None) -> None:
    """The reverse: take up a stored track. With no track, take only the summary's calibration."""
    settings = summary["settings"] if summary else {}
    options = {name: settings[name] for name in OPTIONS if settings.get(name) is not None}
    if summary is None or track is None:
        options.pop("radius", None)  # it would tell a blind reader the size
        reading.apply(replace(reading.state, options=options))
        return
    source = settings.get("track_source", TRACKER)
    first, last = options.get("frames", (0, reading.frame_count))
    reading.apply(
        State(
            anchors=track.anchors(),
            result=None if source is None else track.on_frames(np.arange(first, last + 1)),
            source=source,
            stale=settings.get("anchors_changed_since_tracking", False),
            provenance={"settings": settings, "model": summary["model"]},
            options=options,
            key_frames=settings.get("key_frames") or {},
            m_mode_line=settings.get("m_mode_line"),
        )
    )


def export(reading: "Reading[Any]", folder: Path, *, overwrite: bool) -> list[Path]:
    if not len(reading.track):
        raise InputError(_("There is no track to export; press Track, or place markers by hand."))
    reading.require_spacing()  # or voxels would be written as millimetres
    here = f"frame-{reading.frame}.mrk.json"
    names = [*TRACK_TABLES, "track.mrk.json", here, SUMMARY, FRAMES]
    existing = [name for name in names if (folder / name).exists()]
    if existing and not overwrite:
        raise FileExistsError(
            _("{folder} already holds {names}.").format(folder=folder, names=", ".join(sorted(existing)))
        )
    reading.track.save(folder / "track.csv")
    write_track(folder / "track.mrk.json", reading.track, recording=reading.recording)
    write_track(folder / here, reading.track.on_frames([reading.frame]), recording=reading.recording)
    if reading.summary:
        write_files(folder, {SUMMARY: json_bytes(summary_of(reading)), FRAMES: csv_columns(reading.columns)})
    else:
        for name in (SUMMARY, FRAMES):
            (folder / name).unlink(missing_ok=True)  # it described the track that was just replaced
    return [folder / name for name in names if (folder / name).exists()]
