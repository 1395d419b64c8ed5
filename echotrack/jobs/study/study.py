"""A study under review. The automatic result is never touched: each observer's reading is stored beside it."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from echotrack.atomic import PathLike, read_bytes, replacing, stamp
from echotrack.cases import Case
from echotrack.errors import InputError
from echotrack.io.datasets import load_case
from echotrack.io.readers import Source, natural_order
from echotrack.jobs.study import edits
from echotrack.jobs.study.folder import Change
from echotrack.jobs.study.locator import Locator
from echotrack.jobs.study.register import Register
from echotrack.jobs.study.review import (
    ACCEPTED,
    AS_TRACKED,
    EDITS_SEEN,
    EXCLUDED,
    IN_PROGRESS,
    READINGS,
    StoredReading,
    StudyCase,
    reading_folders,
    second_copy,
    stored_tables,
)
from echotrack.jobs.study.sightings import name_digest
from echotrack.jobs.study.tables.cohort import Tables
from echotrack.jobs.study.tables.files import TableFiles
from echotrack.jobs.study.tables.pairing import pairs_table
from echotrack.kinds import KINDS
from echotrack.measure.measurement import Summary
from echotrack.recordings import Recording
from echotrack.results.stored import (
    FRAMES,
    PAGE_NOTE,
    RECORD,
    REPORT,
    SUMMARY,
    THUMBNAIL,
    TRACK,
    TRACK_TABLES,
    Result,
    result_files,
)
from echotrack.results.summary import json_bytes, measured
from echotrack.tracks import Track


class Study(Register):
    def __init__(self, folder: PathLike, *, create: str | None = None) -> None:
        super().__init__(folder, create=create)
        self._cases: dict[str, tuple[Any, StudyCase]] = {}
        self._locator: Locator | None = None
        self._tables: tuple[int, Tables] | None = None  # with the revision that they are of
        self._table_files = TableFiles(self.folder)
        self._is_batch = False

    @property
    def locator(self) -> Locator:
        if self._locator is None or self._locator.revision != self.revision:
            self._locator = Locator(self)
        return self._locator

    def cases(self) -> list[StudyCase]:
        """The most doubtful first, judged on the automatic results, so that reviewing never changes the order."""
        return sorted(self.in_natural_order(), key=lambda case: case.trust)

    def in_natural_order(self) -> list[StudyCase]:
        self.refresh()
        return [self.case(name) for name in natural_order(list(self.entries))]

    def case(self, name: str) -> StudyCase:
        folder = f"{self.folder}/{name}"
        state = _stamps(folder), self.entry(name), [_stamps(home) for home in reading_folders(folder)]
        before, case = self._cases.get(name, ([None], None))
        if before != state:
            unchanged = case.automatic if case and before[0] == state[0] else None
            self._cases[name] = state, StudyCase.read(name, state[1], Path(folder), unchanged)
        return self._cases[name][1]

    def source(self, name: str) -> Path | list[Path]:
        """The file or files of the case's own recording, as the readers take them. Never another of its name."""
        return self.locator.source(name).source

    def settings(self, name: str) -> dict[str, Any]:
        """The tracker's options behind the case's current track."""
        summary = self.case(name).summary
        return dict(summary["settings"]) if summary else {}

    def reading(self, name: str, observer: str, blind: bool = False) -> StoredReading | None:
        return _own(self.case(name), observer, blind)

    def track(self, name: str, observer: str = "", blind: bool = False) -> Track | None:
        """What to show: this observer's own reading or, unless the reading is blind, the case's current track."""
        shown = _shown(self.case(name), observer, blind)
        return shown.track() if shown else None

    def save_reading(
        self,
        name: str,
        observer: str,
        *,
        track: Track | None = None,
        summary: Summary | None = None,
        status: str = IN_PROGRESS,
        reason: str = "",
        blind: bool = False,
        key_frames: Mapping[str, int] | None = None,
    ) -> None:
        """Store an observer's work on a case, and bring the tables up to date.

        With no `track`, the verdict is on the one shown. Give `summary` if the calibration or the model has changed.
        """
        observer, reason = observer.strip(), reason.strip()
        if not observer:
            raise InputError("A reading needs its observer's name.")
        if status not in (IN_PROGRESS, ACCEPTED, EXCLUDED):
            raise InputError(f"A reading is {IN_PROGRESS!r}, {ACCEPTED!r} or {EXCLUDED!r}, not {status!r}.")
        if status == EXCLUDED and not reason:
            raise InputError("Give the reason for excluding this case.")
        with self.locked():
            case, change = self.case(name), Change(self.folder)
            own, order = _own(case, observer, blind), 1 + max((one.order for one in case.readings), default=0)
            if status == IN_PROGRESS and own and own.status == EXCLUDED and (blind or case.status == EXCLUDED):
                status, reason, order = EXCLUDED, own.reason, own.order  # only a verdict lifts an exclusion
            label = re.sub(r"[^a-z0-9]+", "-", observer.casefold())[:24] + "-" + name_digest(observer.casefold())[:6]
            home = f"{name}/{READINGS}/{own.folder.name if own else label + '-blind' * blind}"
            record = {"observer": observer, "blind": blind, "status": status, "reason": reason, "order": order}
            self._stage_reading(change, home, case, record, track, summary, key_frames)
            if own and (own.problem or (own.result and own.result.is_edited)):
                set_aside(change, home, own.folder)
            if case.automatic and case.baseline.name != AS_TRACKED:  # 0.1.0 kept none
                change.write(name, second_copy(stored_tables(case.baseline)))
            if own:
                drop_pages(own.folder)
            change.commit()
            if not self._is_batch:
                self._update_tables(name)

    @contextmanager
    def batch(self) -> Iterator[None]:
        """Write the tables once, at the end, for all the readings that are saved in this block."""
        self._is_batch = True
        try:
            yield
        finally:
            self._is_batch = False
            self.write_tables()

    def write_tables(self) -> None:
        """Bring `cohort.csv` and the other tables up to date. One that a user has edited is first set aside."""
        with self.locked():
            tables = Tables(KINDS[self.kind], self.in_natural_order())
            self._tables = self.revision, tables
            self._table_files.write(tables.files())

    def write_beside(self, tables: Mapping[str, bytes]) -> None:
        """Write further tables, with the same care for a user's edits."""
        with self.locked():
            self._table_files.write(tables)

    def export_pairs(self, path: PathLike, *, overwrite: bool = True) -> None:
        """Write each measurement of each two accepted readings of a case, and of each with the automatic result."""
        with replacing(path, overwrite=overwrite) as temporary:
            temporary.write_bytes(pairs_table(self.in_natural_order()))

    def accepted_cases(self) -> list[Case]:
        accepted = [case for case in self.in_natural_order() if case.status == ACCEPTED and case.counts]
        return [
            Case(case.subject, partial(_load, self.kind, self.source(case.name), case.result))
            for case in accepted
            if case.result
        ]

    def drop_pages(self, name: str) -> None:
        for folder in (self.folder / name, *(self.folder / name).glob(f"{READINGS}/*")):
            drop_pages(folder)

    def _stage_reading(
        self,
        change: Change,
        home: str,
        case: StudyCase,
        record: dict[str, Any],
        track: Track | None,
        summary: Summary | None,
        key_frames: Mapping[str, int] | None,
    ) -> None:
        own = _own(case, record["observer"], record["blind"])
        shown = _shown(case, record["observer"], record["blind"])
        seen = dict(case.typed) if track is None and not record["blind"] else {}
        if track is not None:
            seen = dict(case.typed.items() & own.edits_seen.items()) if own else {}
            seen |= edits.dealt_with(case.typed, track)
        record = {**record, EDITS_SEEN: edits.as_json(seen)}

        if shown and not shown.is_edited and track is None and summary is None and key_frames is None:
            # A verdict alone: the files that it is on are copied, which is far quicker than measuring them again.
            if shown.folder != self.folder / home:
                copied = [one for one in os.scandir(shown.folder) if one.name in (*TRACK_TABLES, FRAMES, SUMMARY)]
                change.write(home, {one.name: read_bytes(one) for one in copied}, durable=False)
            kept = {name: shown.record[name] for name in ("format_version", "track_sha256", "findings")}
            change.write(home, {RECORD: json_bytes(kept | record)})
            return
        track = track if track is not None else shown.track() if shown else None
        basis = shown or case.automatic
        summary = summary or (basis.summary if basis else None)
        if track is not None and summary is not None:
            chosen = {} if key_frames is None else {"key_frames": key_frames}
            summary = measured({**summary, "settings": {**summary["settings"], **chosen}}, track)
            change.write(home, result_files(track, summary, **record))
        elif record["status"] == EXCLUDED:
            change.write(home, result_files(KINDS[self.kind].track_type.from_columns([]), None, **record))
        else:
            raise InputError("This case has no track to keep; track it first, or exclude it.")

    def _update_tables(self, name: str) -> None:
        """Only this case's lines are made again, unless someone else has changed the study."""
        revision, tables = self._tables or (None, None)
        if tables and revision == self.revision and self._table_files.are_ours and tables.update(self.case(name)):
            self._table_files.write(tables.files())
        else:
            self.write_tables()


def drop_pages(folder: Path) -> None:
    for name in (PAGE_NOTE, REPORT, THUMBNAIL):
        (folder / name).unlink(missing_ok=True)


def set_aside(change: Change, home: str, folder: Path) -> None:
    """Keep the tables in `folder` exactly as a person left them, under other names."""
    tables = stored_tables(folder / TRACK)
    for number in count(1):
        renamed = {f"{Path(name).stem}-edited-{number}.csv": content for name, content in tables.items()}
        if not any((folder / name).exists() for name in renamed):
            return change.write(home, renamed)
    return None


def _own(case: StudyCase, observer: str, blind: bool) -> StoredReading | None:
    wanted = (observer.strip().casefold(), blind)
    return next((one for one in reversed(case.readings) if (one.observer.casefold(), one.blind) == wanted), None)


def _shown(case: StudyCase, observer: str, blind: bool) -> Result | None:
    own = _own(case, observer, blind)
    if blind:
        return own.result if own else None
    return (case.result_of(own) if own else None) or case.result


def _load(kind: str, source: Source, result: Result) -> tuple[Recording, Track]:
    recording, stored = load_case(kind, source, result.folder / TRACK, **result.summary["settings"])
    return recording, result.track() if result.is_edited else stored


def _stamps(folder: str) -> list[Any]:
    """Changes when a result does. It runs for every case of a study, so it avoids `pathlib`."""
    return [stamp(f"{folder}/{name}") for name in (RECORD, *TRACK_TABLES)]
