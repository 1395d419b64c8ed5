"""`study.json`, which lists a study's cases, and the key, which leads from a pseudonymised study back to its files."""

import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from echotrack.atomic import PathLike, stamp, write_files
from echotrack.errors import ANOTHER_FOLDER, FileError, InputError
from echotrack.io.limits import decoding
from echotrack.jobs.study.entries import Entry, Place
from echotrack.jobs.study.folder import LOCK, PENDING, REGISTER, Change, locked
from echotrack.jobs.study.migration import migrated
from echotrack.kinds import KINDS

FORMAT_VERSION = 2
DAMAGED = "is damaged; restore it from a backup."


class Register:
    def __init__(self, folder: PathLike, *, create: str | None = None) -> None:
        """Open a study. With `create`, a kind, start one if there is none; nothing is written until `save`."""
        self.folder = Path(os.path.abspath(folder))  # noqa: PTH100, links are kept
        self.kind = create or ""
        self.entries: dict[str, Entry] = {}  # by the case's name, which is also its folder
        self.places: dict[str, Place] = {}  # by id
        self.key_id = ""  # only a pseudonymised study has one
        self.reference_by = ""  # whether the entries' reference values are a "subject"'s or a "recording"'s
        self.revision = 0  # rises whenever the above change
        self._names: dict[str, str] = {}
        self._stamp: object = None
        self._is_locked = False
        if self.folder.is_file():
            raise FileError(folder, "is a file", ANOTHER_FOLDER)
        self.refresh()
        if not self.kind:
            raise FileError(folder, "is not a study; give a folder that `track` wrote its results to.")
        if create not in (None, self.kind):
            raise FileError(folder, f"holds a {self.kind} study", ANOTHER_FOLDER)

    @property
    def key_path(self) -> Path | None:
        """Beside the study, where a copy or a new name still finds it, and handing the study over does not."""
        return self.folder.parent / f"echotrack-key-{self.key_id}.json" if self.key_id else None

    def pseudonymise(self) -> None:
        self.key_id = self.key_id or uuid.uuid4().hex[:8]

    def entry(self, name: str) -> Entry:
        if name not in self.entries:
            raise InputError(f"The study has no recording named {name}.")
        return self.entries[name]

    def name_of(self, case_id: str) -> str | None:
        return self._names.get(case_id)

    def refresh(self) -> None:
        """Take in what others have saved."""
        if not self._is_locked and (self.folder / PENDING).exists():
            with self.locked():
                return
        now = stamp(self.folder / REGISTER)
        if now is None or now == self._stamp:
            return
        stored = _read(self.folder / REGISTER)
        with decoding(self.folder / REGISTER, DAMAGED):
            self.kind = KINDS[stored["kind"]].name
        if stored["format_version"] == FORMAT_VERSION:
            self._load(stored)
        elif self._is_locked or not os.access(self.folder, os.W_OK):
            self._migrate(stored)
        else:
            with self.locked():
                return
        self._changed(stamp(self.folder / REGISTER) if self._is_locked else now)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Every change is made in here, on the study as it is now."""
        if self._is_locked:
            yield
            return
        with locked(self.folder):
            self._is_locked = True
            try:
                self.refresh()
                yield
            except BaseException:
                self._stamp = None  # what is in memory may never have been saved
                raise
            finally:
                self._is_locked = False

    def save(self, change: Change | None = None) -> None:
        """Write the register, as one step with `change`."""
        assert self._is_locked
        cases = {name: _filled(entry) | {"content": entry.content} for name, entry in self.entries.items()}
        places = {
            entry.id: _filled(self.places[entry.id]) for entry in self.entries.values() if entry.id in self.places
        }
        stored: dict[str, Any] = {"kind": self.kind, "key_id": self.key_id, "reference_by": self.reference_by}
        stored["cases"] = cases
        if self.key_path is None:
            stored["places"] = places
        elif (shared := self._key_places()) | places != shared:  # copies of a study share its key
            write_files(self.key_path.parent, {self.key_path.name: _json({"places": shared | places})})
        change = change or Change(self.folder)
        change.write("", {REGISTER: _json(stored)})
        change.commit()
        self._changed(stamp(self.folder / REGISTER))

    def dissolve(self, *, with_folder: bool) -> None:
        """Leave no trace of a study that has no cases."""
        with self.locked():
            if self.entries:
                return
            for path in filter(None, (self.folder / REGISTER, self.key_path)):
                path.unlink(missing_ok=True)
        with suppress(OSError):  # another run has started on it
            (self.folder / LOCK).unlink()
            if with_folder:
                self.folder.rmdir()

    def _load(self, stored: Mapping[str, Any]) -> None:
        with decoding(self.folder / REGISTER, DAMAGED):
            self.key_id, self.reference_by = stored["key_id"], stored["reference_by"]
            self.entries = {name: Entry(**entry) for name, entry in stored["cases"].items()}
            places = self._key_places() if self.key_id else stored["places"]
            self.places = {case_id: Place(**{"name": "", **place}) for case_id, place in places.items()}
        if any(Path(name).is_absolute() or ".." in Path(name).parts for name in self.entries):
            raise FileError(self.folder / REGISTER, DAMAGED)

    def _migrate(self, stored: Mapping[str, Any]) -> None:
        """A study that cannot be written is migrated in memory only."""
        change = Change(self.folder)
        self.entries, self.places = migrated(self.folder, stored["cases"], change)
        if any("digest" in entry for entry in stored["cases"].values()):
            self.pseudonymise()
        if self._is_locked:
            self.save(change)

    def _key_places(self) -> dict[str, Any]:
        return _read(self.key_path)["places"] if self.key_path and self.key_path.exists() else {}

    def _changed(self, now: object) -> None:
        self._names = {entry.id: name for name, entry in self.entries.items()}
        self._stamp = now
        self.revision += 1


def _filled(record: Entry | Place) -> dict[str, Any]:
    return {name: value for name, value in vars(record).items() if value}


def _json(content: Mapping[str, Any]) -> bytes:
    return (json.dumps({"format_version": FORMAT_VERSION, **content}, indent=1) + "\n").encode()


def _read(path: Path) -> dict[str, Any]:
    with decoding(path, DAMAGED):
        content = json.loads(path.read_bytes())
        if content["format_version"] > FORMAT_VERSION:
            raise FileError(path, "is of a newer format; upgrade EchoTrack to use it.")
    return content
