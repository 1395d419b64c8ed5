"""What `study.json` holds of each case, and where the case's recording was last seen."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from echotrack.jobs.study.inputs import Input
from echotrack.jobs.study.sightings import Sighting, name_digest


@dataclass(frozen=True)
class Entry:
    """One case. Nothing here names a file."""

    id: str  # outlasts every change of name
    content: str  # the recording's SHA-256, or empty while it has never been readable
    subject: str
    problem: str = ""  # why the last run gave it no new result
    replaced: bool = False  # another recording now lies where this one did
    inherited: bool = False  # `content` is 0.1.0's hash, and no file has matched it since
    pseudonym: str = ""  # its name in shareable copies
    carried: dict[str, str | float] = field(default_factory=dict)  # further columns of the table of subjects
    reference: dict[str, float] = field(default_factory=dict)  # values measured by other means


@dataclass(frozen=True)
class Place:
    """Paths are relative to the study, so that it can be moved together with its recordings."""

    root: str
    name: str  # from `root`; empty if a migration could not find the file
    frames: list[str] = field(default_factory=list)
    stamp: str = ""
    size: int = 0
    name_digest: str = ""  # all that tells a recording that has never been readable

    @classmethod
    def of(cls, seen: Sighting, study: Path) -> Self:
        one = seen.input
        frames = [relative(frame, study) for frame in one.frames]
        unread = "" if seen.content else name_digest(one.name)
        return cls(relative(one.root, study), one.name, frames, seen.stamp, seen.size, unread)

    def input(self, study: Path) -> Input:
        root = absolute(self.root, study)
        return Input(root, root / self.name, tuple(absolute(frame, study) for frame in self.frames))


def relative(path: Path, study: Path) -> str:
    try:
        return Path(os.path.relpath(path, study)).as_posix()
    except ValueError:  # on another drive
        return path.as_posix()


def absolute(stored: str, study: Path) -> Path:
    return Path(os.path.normpath(study / stored))
