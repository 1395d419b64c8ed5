"""A result on disk: a track, its summary, and the record that says what they came from."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from echotrack.io.track_files import read_track
from echotrack.results.summary import FORMAT_VERSION, json_bytes, measured, read_json
from echotrack.tracks import Track

TRACK, SUMMARY, RECORD, REPORT, THUMBNAIL = "track.csv", "summary.json", "record.json", "report.html", "thumbnail.jpg"


def result_files(track: Track, summary: Mapping[str, Any] | None, **record: Any) -> dict[str, bytes]:
    """For `write_files`. The track goes in last, so a result that has one is whole."""
    table = track.to_csv()
    record = {"format_version": FORMAT_VERSION, **record, "track_sha256": sha256(table), "findings": track.findings}
    return {
        TRACK: table,
        SUMMARY: json_bytes(summary or {"format_version": FORMAT_VERSION}),
        RECORD: json_bytes(record),
    }


@dataclass(frozen=True)
class Result:
    folder: Path
    record: Mapping[str, Any]
    summary: Mapping[str, Any]
    is_edited: bool  # someone changed track.csv since it was written; `summary` then measures the changed track

    @classmethod
    def read(cls, folder: Path) -> "Result | None":
        """None if there is no whole result in `folder`."""
        if not all((folder / name).is_file() for name in (TRACK, SUMMARY, RECORD)):
            return None
        record = read_json(folder / RECORD)
        is_edited = record.get("track_sha256") != sha256((folder / TRACK).read_bytes())
        result = cls(folder, record, read_json(folder / SUMMARY), is_edited)
        return replace(result, summary=measured(result.summary, result.track())) if is_edited else result

    def track(self) -> Track:
        return replace(read_track(self.folder / TRACK), findings=self.record["findings"])


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
