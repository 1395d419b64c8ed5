"""Telling a recording by its content."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from echotrack.errors import FileError
from echotrack.io.limits import decoding
from echotrack.jobs.study.inputs import Input

CHUNK_BYTES = 2**22
FIRST_RELEASE_HASHED_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Sighting:
    """A recording's files at one moment."""

    input: Input
    stamp: str  # changes whenever the files do, so that unchanged ones need not be read again
    size: int
    content: str  # SHA-256, or empty if there is nothing to read


def stamp_of(one: Input) -> tuple[str, int]:
    """The stamp and total size of its files; empty and 0 if one is missing."""
    try:
        states = [path.stat() for path in one.files]
    except OSError:
        return "", 0
    text = " ".join(f"{state.st_size} {state.st_mtime_ns} {state.st_ctime_ns} {state.st_ino}" for state in states)
    return hashlib.sha256(text.encode()).hexdigest()[:24], sum(state.st_size for state in states)


def sight(one: Input) -> Sighting:
    """Read it all."""
    stamp, size = stamp_of(one)
    try:
        return Sighting(one, stamp, size, _digest(one.files) if size else "")
    except FileError:
        return Sighting(one, "", 0, "")


def _digest(paths: list[Path]) -> str:
    hashed = hashlib.sha256()
    for path in paths:
        with decoding(path), path.open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                hashed.update(chunk)
    return hashed.hexdigest()


def first_release_digest(one: Input) -> str:
    """0.1.0 knew a large file by its start, size and time."""
    hashed = hashlib.sha256()
    for path in one.files:
        with decoding(path), path.open("rb") as file:
            hashed.update(file.read(FIRST_RELEASE_HASHED_BYTES))
        if (state := path.stat()).st_size > FIRST_RELEASE_HASHED_BYTES:
            hashed.update(f"{state.st_size} {int(state.st_mtime)}".encode())
    return hashed.hexdigest()


def name_digest(name: str) -> str:
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:24]
