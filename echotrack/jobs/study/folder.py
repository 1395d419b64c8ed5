"""Changing a study's folder: one writer at a time, and each change whole or not at all, even across a kill."""

# ruff: noqa: PTH103, PTH110, PTH112, PTH120, PTH123, PTH208
# This runs for every reading that is saved, and `pathlib` would double its cost.

import json
import os
import shutil
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from echotrack.atomic import rename, write_files
from echotrack.errors import FileError
from echotrack.tracks.table import TRACK

REGISTER, INDEX, LOCK, PENDING = "study.json", "index.html", ".lock", ".pending"
LOCK_PATIENCE_S = 120  # the longest holder rewrites the tables of a whole study, in seconds
# A change is laid out in GATHERING as it will lie in the study. Renaming that to READY is what commits it.
GATHERING, READY, DISCARDED, MOVES = "gathering", "ready", "discarded", ".moves.json"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the study against other threads and processes, having finished any change that was cut short.

    SQLite's lock is the operating system's, so it ends with its process. Unlike other lock libraries, Slicer ships it.
    """
    path = f"{folder}/{LOCK}"
    if not os.access(path, os.W_OK):
        folder.mkdir(parents=True, exist_ok=True)
        Path(path).touch()  # so that a folder that cannot be written is reported as such
    with closing(sqlite3.connect(path, timeout=LOCK_PATIENCE_S, isolation_level=None)) as lock:
        try:
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN IMMEDIATE")
        except sqlite3.Error as error:
            raise FileError(folder, f"cannot be locked ({error}); let other work on it end, and try again.") from error
        if (folder / PENDING).exists():
            _complete(folder)
        yield


class Change:
    """Files to write, move and remove together. Paths are relative to the study, whose lock must be held."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: dict[str, tuple[bytes, bool]] = {}
        self._moves: list[tuple[str, str]] = []

    def write(self, home: str, files: Mapping[str, bytes], *, durable: bool = True) -> None:
        """What the study can make again need not be `durable`, which waits for the disk."""
        self._files |= {f"{home}/{name}".lstrip("/"): (content, durable) for name, content in files.items()}

    def move(self, source: str, target: str) -> None:
        self._moves.append((source, f"{GATHERING}/{target}"))

    def remove(self, path: str) -> None:
        self._moves.append((path, f"{DISCARDED}/{len(self._moves)}"))

    def commit(self) -> None:
        gathering = self._folder / PENDING / GATHERING
        try:
            gathering.mkdir(parents=True)
            for name, (content, durable) in self._files.items():
                _write(f"{gathering}/{name}", content, durable)
            if self._moves:
                write_files(gathering, {MOVES: json.dumps(self._moves).encode()})
            else:
                rename(gathering, gathering.with_name(READY))
        finally:
            _complete(self._folder)


def _write(path: str, content: bytes, durable: bool) -> None:
    if not os.path.exists(os.path.dirname(path)):
        os.makedirs(os.path.dirname(path))
    with open(path, "wb") as file:
        file.write(content)
        if durable:
            file.flush()
            os.fsync(file.fileno())


def _complete(folder: Path) -> None:
    """Carry out a committed change, and drop any other. Each step can be taken twice."""
    pending = folder / PENDING
    gathering, ready = pending / GATHERING, pending / READY
    try:
        if (gathering / MOVES).exists():
            for source, target in json.loads((gathering / MOVES).read_bytes()):
                _gather(folder, folder / source, pending / target)
            rename(gathering, ready)
        if ready.exists():
            (ready / MOVES).unlink(missing_ok=True)
            _merge(str(ready), str(folder))
    except PermissionError as error:
        raise FileError(folder, "has a file that is open in another program; close it, and try again.") from error
    shutil.rmtree(pending, ignore_errors=True)


def _gather(folder: Path, source: Path, target: Path) -> None:
    if source.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        rename(source, target)
    with suppress(OSError):  # a folder that is left empty may bear a name that was corrected
        for parent in source.relative_to(folder).parents[:-1]:
            if (folder / parent).exists():
                (folder / parent).rmdir()


def _merge(source: str, target: str) -> None:
    """Readers take no lock, and know a change by its track or its register, so those go in last."""
    for name in sorted(os.listdir(source), key=lambda name: name in (TRACK, REGISTER)):
        step = _merge if os.path.isdir(f"{target}/{name}") else rename
        step(f"{source}/{name}", f"{target}/{name}")
