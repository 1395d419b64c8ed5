"""A case of a study as a reviewer sees it: its automatic result, its readings, and what was typed into its tables."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from echotrack.atomic import stamp
from echotrack.errors import FileError, InputError
from echotrack.io.track_files import read_track
from echotrack.jobs.study import edits
from echotrack.jobs.study.entries import Entry
from echotrack.kinds import KINDS
from echotrack.measure.measurement import Summary
from echotrack.results.stored import RECORD, SUMMARY, TRACK, TRACK_TABLES, Result, sha256
from echotrack.results.summary import measured, read_json
from echotrack.tracks import Track
from echotrack.tracks.table import companion_path

UNREVIEWED, IN_PROGRESS, ACCEPTED, EXCLUDED = "unreviewed", "in progress", "accepted", "excluded"
READINGS = "readings"
AS_TRACKED = ".as-tracked.csv"  # a second copy of the automatic tables, against which a hand edit shows
COPIES = "copies"  # the results that 0.1.0 filed under other names of this recording
EDITS_SEEN = "edits_seen"  # in a reading's record: the typed cells that its observer was shown
NOT_TRACKED = "It has not been tracked yet."
REPLACED = "Another recording has taken the place of its file, so it is left out until that file is tracked again."
UNDATED_EDIT = "Its track.csv was edited by hand under 0.1.0, perhaps after the reading that the tables follow."


@dataclass(frozen=True)
class Amended(Result):
    """A stored result whose track is not the one in its folder: with later hand edits, or without any."""

    amended_track: Track

    @classmethod
    def of(cls, result: Result, cells: edits.Cells) -> Result:
        if not cells:
            return result
        track = edits.amended(result.track(), cells)
        return cls(result.folder, result.record, measured(result.summary, track), True, track)

    def track(self) -> Track:
        return self.amended_track


class StoredReading:
    """One observer's work on one case. Its verdict holds even where its track cannot be read."""

    def __init__(self, folder: Path) -> None:
        stored, self.problem = _read(folder, "One of its readings")
        self.folder, self.record = folder, stored.record if stored else read_json(folder / RECORD)
        self.observer: str = self.record["observer"]
        self.blind: bool = self.record["blind"]
        self.status: str = self.record["status"]
        self.reason: str = self.record["reason"]
        self.order: int = self.record["order"]
        self.edits_seen = edits.from_json(self.record.get(EDITS_SEEN, []))
        # A case can be excluded without ever having had a track.
        self.result = stored if stored and "kind" in stored.summary else None
        self.summary = self.result.summary if self.result else None


@dataclass(frozen=True, eq=False)
class StudyCase:
    name: str
    entry: Entry
    folder: Path
    automatic: Result | None  # as it lies on disk, with any hand edit
    readings: tuple[StoredReading, ...]  # the latest last
    damage: str = ""  # why one of its stored tracks cannot be read

    @classmethod
    def read(cls, name: str, entry: Entry, folder: Path, unchanged: Result | None = None) -> Self:
        """`unchanged` is its automatic result, if that is at hand."""
        automatic, damage = (unchanged, "") if unchanged else _read(folder, "Its result")
        readings = []
        for home in reading_folders(str(folder)):
            try:
                readings += [StoredReading(Path(home))] if stamp(f"{home}/{RECORD}") else []
            except FileError as error:
                damage = str(error.about("One of its readings"))
        damage = damage or next((one.problem for one in readings if one.problem), "")
        return cls(name, entry, folder, automatic, tuple(sorted(readings, key=lambda one: one.order)), damage)

    @property
    def subject(self) -> str:
        return self.entry.subject

    @property
    def problem(self) -> str:
        """Why the last run gave it no new result, or why it is not measured; else empty."""
        if self.entry.replaced or self.damage or self.entry.problem:
            return REPLACED if self.entry.replaced else self.damage or self.entry.problem
        if self.automatic is None:
            return "" if self.readings else NOT_TRACKED
        is_undated = self.reading and self.reading.result and EDITS_SEEN not in self.reading.record
        return UNDATED_EDIT if is_undated and self.automatic.is_edited and self.as_tracked is None else ""

    @cached_property
    def reading(self) -> StoredReading | None:
        """The one that the tables follow. A blind reading is a check on the others, so it counts only without them.

        An exclusion holds until a later verdict. Neither work in progress nor another's blind reading lifts it.
        """
        sighted = [one for one in self.readings if not one.blind]
        finished = [one for one in self.readings if one.status != IN_PROGRESS]
        exclusions = [one for one in finished if one.status == EXCLUDED]
        verdicts = [one for one in finished if not one.blind] or exclusions or finished[:1]
        if verdicts and (verdicts[-1].status == EXCLUDED or not sighted):
            return verdicts[-1]
        return sighted[-1] if sighted else None

    @cached_property
    def result(self) -> Result | None:
        """What the tables follow."""
        if self.reading and self.reading.result:
            return self.result_of(self.reading)
        return Amended.of(self.automatic, self.typed) if self.automatic else None

    def result_of(self, reading: StoredReading) -> Result | None:
        """With what was typed after it was saved."""
        unseen = dict(self.typed.items() - reading.edits_seen.items())
        return Amended.of(reading.result, unseen) if reading.result else None

    @cached_property
    def summary(self) -> Summary | None:
        return complete_summary(self.result) if self.result else None

    @property
    def track(self) -> Track | None:
        return self.result.track() if self.result else None

    @cached_property
    def baseline(self) -> Path:
        """The track from which hand edits are counted. 0.1.0 kept none, but a reading may be one."""
        if (self.folder / AS_TRACKED).exists():
            return self.folder / AS_TRACKED
        others = [one.folder / TRACK for one in self.readings] if self.automatic and self.automatic.is_edited else []
        return next(filter(self._is_as_tracked, others), self.folder / TRACK)

    @cached_property
    def as_tracked(self) -> Result | None:
        """The automatic result before any hand edit, if that is known."""
        if self.automatic is None or not self.automatic.is_edited:
            return self.automatic
        if not self._is_as_tracked(self.baseline):
            return None
        track = replace(read_track(self.baseline), findings=self.automatic.record["findings"])
        return Amended(self.folder, self.automatic.record, read_json(self.folder / SUMMARY), False, track)

    @cached_property
    def typed(self) -> edits.Cells:
        """The cells that were changed by hand in the automatic tables."""
        if self.automatic is None or not self.automatic.is_edited:
            return {}
        return edits.differences(self.automatic.track(), read_track(self.baseline))

    @property
    def status(self) -> str:
        return self.reading.status if self.reading else UNREVIEWED

    @property
    def reason(self) -> str:
        return self.reading.reason if self.reading else ""

    @property
    def observer(self) -> str:
        return self.reading.observer if self.reading else ""

    @property
    def counts(self) -> bool:
        """Whether it belongs in statistics and training. One whose correction cannot be read does not, meanwhile."""
        return self.summary is not None and self.status != EXCLUDED and not (self.entry.replaced or self.damage)

    @property
    def doubtful(self) -> bool:
        """Whether the automatic result is missing, found nothing, or has frames worth a second look."""
        return self.trust[0] < 3

    @cached_property
    def trust(self) -> tuple[int, float, float]:
        """Sorts the cases that most need a look first."""
        if self.automatic is None:
            return 0, 0, 0
        summary = self.automatic.summary
        share, confidence = doubtful_frames(summary) / summary["recording"]["frame_count"], summary["mean_confidence"]
        is_doubtful = share or summary.get("check_frame_rate")
        return 1 if not summary["found"] else 2 if is_doubtful else 3, -share, confidence or 0

    def _is_as_tracked(self, track: Path) -> bool:
        assert self.automatic is not None
        return sha256(b"".join(stored_tables(track).values())) == self.automatic.record["track_sha256"]


def doubtful_frames(summary: Summary) -> int:
    return sum(last - first + 1 for first, last in summary["doubtful_stretches"])


def complete_summary(result: Result) -> Summary:
    """An earlier release's summary gains the measurements that have been declared since."""
    summary = result.summary
    if all(one.name in summary for one in KINDS[summary["kind"]].measurements(summary)):
        return summary
    return {**measured(summary, result.track()), **summary}


def stored_tables(track: Path) -> dict[str, bytes]:
    """A track's file and its companions', under the names that they have in a result."""
    paths = {name: _beside(track, name) for name in TRACK_TABLES}
    return {name: path.read_bytes() for name, path in paths.items() if path.exists()}


def second_copy(tables: Mapping[str, bytes]) -> dict[str, bytes]:
    """These tables under the names of `AS_TRACKED`."""
    return {_beside(Path(AS_TRACKED), name).name: content for name, content in tables.items()}


def _beside(track: Path, name: str) -> Path:
    return track if name == TRACK else companion_path(track, Path(name).stem)


def reading_folders(folder: str) -> list[str]:
    with suppress(OSError), os.scandir(f"{folder}/{READINGS}") as readings:
        return sorted(reading.path for reading in readings)
    return []


def own_files(folder: Path) -> list[Path]:
    """All that is in a case's folder, but for the folders of other cases."""
    paths = sorted(folder.iterdir()) if folder.is_dir() else []
    return [path for path in paths if path.is_file() or path.name in (READINGS, COPIES)]


def _read(folder: Path, subject: str) -> tuple[Result | None, str]:
    try:
        return Result.read(folder), ""
    except FileError as error:
        return None, str(error.about(subject))
    except InputError as error:
        return None, f"{subject} cannot be measured: {error}"
