"""A study under review. The automatic result is never touched: each observer's reading is stored beside it."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from echotrack.atomic import PathLike, replacing, write_files
from echotrack.cases import Case
from echotrack.errors import FileError, InputError
from echotrack.io.datasets import load_case
from echotrack.io.readers import natural_order
from echotrack.jobs.study.inputs import name_digest
from echotrack.jobs.study.register import Register
from echotrack.jobs.study.review import ACCEPTED, EXCLUDED, IN_PROGRESS, StoredReading, StudyCase
from echotrack.jobs.study.tables import pairs, tables
from echotrack.kinds import KINDS
from echotrack.measure.measurement import (
    Summary,
)
from echotrack.results.stored import REPORT, THUMBNAIL, TRACK, Result, result_files, sha256
from echotrack.results.summary import measured
from echotrack.tracks import Track

READINGS = "readings"
TABLE_DIGESTS = ".tables"
NOT_TRACKED = "It has not been tracked yet; track the recordings again."


class Study(Register):
    def __init__(self, folder: PathLike, *, create: str | None = None) -> None:
        super().__init__(folder, create=create)
        self._cases: dict[str, tuple[Any, StudyCase]] = {}

    def cases(self) -> list[StudyCase]:
        """The most doubtful first, judged on the automatic results, so that reviewing never changes the order."""
        return sorted(self._in_natural_order(), key=lambda case: case.trust)

    def case(self, name: str) -> StudyCase:
        state = [dict(self._entry(name)), _stamps(f"{self.folder}/{name}")]
        if name not in self._cases or self._cases[name][0] != state:
            self._cases[name] = state, self._read_case(name)
        return self._cases[name][1]

    def settings(self, name: str) -> dict[str, Any]:
        """The tracker's options behind the case's current track."""
        summary = self.case(name).summary
        return dict(summary["settings"]) if summary else {}

    def reading(self, name: str, observer: str, blind: bool = False) -> StoredReading | None:
        wanted = (observer.strip().casefold(), blind)
        return next((one for one in self.case(name).readings if (one.observer.casefold(), one.blind) == wanted), None)

    def track(self, name: str, observer: str = "", blind: bool = False) -> Track | None:
        """What to show: this observer's own reading or, unless the reading is blind, the case's current track."""
        shown = self._shown(name, observer, blind)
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
        observer, case, shown = observer.strip(), self.case(name), self._shown(name, observer, blind)
        if not observer:
            raise InputError("A reading needs its observer's name.")
        if status not in (IN_PROGRESS, ACCEPTED, EXCLUDED):
            raise InputError(f"A reading is {IN_PROGRESS!r}, {ACCEPTED!r} or {EXCLUDED!r}, not {status!r}.")
        if status == EXCLUDED and not reason.strip():
            raise InputError("Give the reason for excluding this case.")
        track = track if track is not None else shown.track() if shown else None
        basis = shown or case.automatic
        summary = summary or (basis.summary if basis else None)
        if status != EXCLUDED and (track is None or summary is None):
            raise InputError("This case has no track to keep; track it first, or exclude it.")

        if track is None or summary is None:
            track, summary = KINDS[self.kind].track_type.from_columns([]), None
        else:
            chosen = {} if key_frames is None else {"key_frames": key_frames}
            summary = measured({**summary, "settings": {**summary["settings"], **chosen}}, track)
        record = {
            "observer": observer,
            "blind": blind,
            "status": status,
            "reason": reason.strip(),
            "order": 1 + max((one.order for one in case.readings), default=0),
            "recording_sha256": case.automatic and case.automatic.record["recording_sha256"],
        }
        label = re.sub(r"[^a-z0-9]+", "-", observer.casefold())[:24] + "-" + name_digest(observer.casefold())[:6]
        folder = self.folder / name / READINGS / (label + "-blind" * blind)
        write_files(folder, result_files(track, summary, **record))
        for outdated in (REPORT, THUMBNAIL):
            (folder / outdated).unlink(missing_ok=True)
        self._cases.pop(name)
        self.write_tables()

    def write_tables(self) -> None:
        """Write `cohort.csv` and the table of beats or landmarks. One that a user has edited is first set aside."""
        files = tables(KINDS[self.kind], self._in_natural_order())
        ledger = self.folder / TABLE_DIGESTS
        ours = {sha256(content) for content in files.values()}
        known = ours | set(ledger.read_text(errors="replace").split() if ledger.exists() else ())
        for path in filter(Path.exists, (self.folder / name for name in files)):
            if (digest := sha256(path.read_bytes())) in known:
                ours.add(digest)  # in case this is stopped before the table is replaced
            else:
                aside = (path.with_stem(f"{path.stem}-edited-{number}") for number in count(1))
                write_files(self.folder, {next(one.name for one in aside if not one.exists()): path.read_bytes()})
        files[TABLE_DIGESTS] = "\n".join(sorted(ours)).encode()
        try:
            write_files(self.folder, files)
        except PermissionError as error:
            raise FileError(
                self.folder, "has a table that cannot be replaced; close it in your spreadsheet."
            ) from error

    def export_pairs(self, path: PathLike, *, overwrite: bool = True) -> None:
        """Write each measurement of each two accepted readings of a case, and of each with the automatic result."""
        with replacing(path, overwrite=overwrite) as temporary:
            temporary.write_bytes(pairs(self._in_natural_order()))

    def accepted_cases(self) -> list[Case]:
        accepted = [case for case in self._in_natural_order() if case.status == ACCEPTED and case.result]
        return [Case(case.subject, self._loader(case)) for case in accepted]

    def _loader(self, case: StudyCase) -> Any:
        assert case.result is not None
        return partial(
            load_case, self.kind, self.source(case.name), case.result.folder / TRACK, **self.settings(case.name)
        )

    def _in_natural_order(self) -> list[StudyCase]:
        return [self.case(name) for name in natural_order(list(self.entries))]

    def _shown(self, name: str, observer: str, blind: bool) -> Result | None:
        own = self.reading(name, observer, blind)
        return (own.result if own else None) or (None if blind else self.case(name).result)

    def _read_case(self, name: str) -> StudyCase:
        entry, folder = self.entries[name], self.folder / name
        case = StudyCase(name, entry["subject"], entry["problem"], None, ())
        try:
            case = replace(case, automatic=Result.read(folder))
            readings = [StoredReading(stored) for one in folder.glob(f"{READINGS}/*") if (stored := Result.read(one))]
        except FileError as error:
            return replace(case, problem=f"Its result {error.problem}")
        if case.automatic is None:
            case = replace(case, problem=case.problem or NOT_TRACKED)
        # After --overwrite with another recording of the same name, the old readings say nothing of the new one.
        recording = case.automatic and case.automatic.record["recording_sha256"]
        readings = [one for one in readings if one.stored.record["recording_sha256"] == recording]
        return replace(case, readings=tuple(sorted(readings, key=lambda one: one.order)))


def _stamps(folder: str) -> list[Any]:
    """Changes when a case's tracks do. It runs for every case on every save, so it avoids the cost of `pathlib`."""
    homes, stamps = [folder], []
    with suppress(OSError), os.scandir(f"{folder}/{READINGS}") as readings:
        homes += sorted(reading.path for reading in readings)
    for home in homes:
        with suppress(OSError):
            status = os.stat(f"{home}/{TRACK}")  # noqa: PTH116
            stamps.append((home, status.st_mtime_ns, status.st_ino))
    return stamps
