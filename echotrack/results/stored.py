"""A result on disk: a track, its summary, and the record that says what they came from."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from echotrack.atomic import read_bytes
from echotrack.io.track_files import read_track
from echotrack.kinds import KINDS
from echotrack.measure.measurement import Summary
from echotrack.results.summary import FORMAT_VERSION, json_bytes, measured, read_json
from echotrack.tracks import Track
from echotrack.tracks.table import TRACK, csv_columns

SUMMARY, RECORD, REPORT, THUMBNAIL = "summary.json", "record.json", "report.html", "thumbnail.jpg"
FRAMES = "frames.csv"
PAGE_NOTE = ".page.json"  # what the report beside it shows, so that an outdated one is known
TRACK_TABLES = [TRACK, *(f"{name}.csv" for kind in KINDS.values() for name in kind.track_type.COMPANIONS)]


def result_files(track: Track, summary: Summary | None, **record: Any) -> dict[str, bytes]:
    """For `write_files`. The track goes in last, so a result that has one is whole."""
    tables = {TRACK: track.to_csv()} | {f"{name}.csv": track.companion(name).to_csv() for name in track.COMPANIONS}
    digest = sha256(b"".join(tables.values()))
    record = {"format_version": FORMAT_VERSION, **record, "track_sha256": digest, "findings": track.findings}
    derived = {FRAMES: frames_table(track, summary)} if summary else {}
    summary = summary or {"format_version": FORMAT_VERSION}
    return {**tables, **derived, SUMMARY: json_bytes(summary), RECORD: json_bytes(record)}


def frames_table(track: Track, summary: Summary) -> bytes:
    return csv_columns(KINDS[summary["kind"]].per_frame(track, summary))


@dataclass(frozen=True)
class Result:
    folder: Path
    record: Mapping[str, Any]
    summary: Summary
    is_edited: bool  # someone changed one of its tables since it was written; `summary` then measures the changed track

    @classmethod
    def read(cls, folder: Path) -> "Result | None":
        """None if there is no whole result in `folder`."""
        # A study reads thousands of these, and plain strings take half the time that `pathlib` does.
        paths = {entry.name: entry.path for entry in os.scandir(folder)} if folder.is_dir() else {}
        if not paths.keys() >= {TRACK, SUMMARY, RECORD}:
            return None
        record = read_json(paths[RECORD])
        tables = b"".join(read_bytes(paths[name]) for name in TRACK_TABLES if name in paths)
        is_edited = record.get("track_sha256") != sha256(tables)
        result = cls(folder, record, read_json(paths[SUMMARY]), is_edited)
        is_measured_anew = is_edited and "kind" in result.summary  # an exclusion may have no track
        return replace(result, summary=measured(result.summary, result.track())) if is_measured_anew else result

    def track(self) -> Track:
        return replace(read_track(self.folder / TRACK), findings=self.record["findings"])


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
