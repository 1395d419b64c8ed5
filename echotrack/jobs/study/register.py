"""`study.json`: which recordings belong to a study, and where each one is."""

import os
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

from echotrack.atomic import PathLike
from echotrack.errors import ANOTHER_FOLDER, FileError, InputError, Remedy
from echotrack.jobs.study.inputs import Input, files_under, name_digest
from echotrack.results.stored import TRACK
from echotrack.results.summary import FORMAT_VERSION, read_json, write_json

REGISTER = "study.json"


class Register:
    def __init__(self, folder: PathLike, *, create: str | None = None) -> None:
        """Open a study. With `create`, a kind, start one if there is none; nothing is written until `save`."""
        self.folder = Path(os.path.abspath(folder))  # noqa: PTH100, links are kept
        if (self.folder / REGISTER).exists():
            self._stored = read_json(self.folder / REGISTER)
        elif create is None:
            raise FileError(folder, "is not a study; give a folder of tracked results.")
        elif self.folder.is_file():
            raise FileError(folder, "is a file", ANOTHER_FOLDER)
        else:
            self._stored = {"format_version": FORMAT_VERSION, "kind": create, "cases": {}}
        self._enrolled: dict[str, dict[str, Any]] = {}
        self.kind: str = self._stored["kind"]
        if create not in (None, self.kind):
            raise FileError(folder, f"holds a {self.kind} study", ANOTHER_FOLDER)

    @property
    def entries(self) -> dict[str, dict[str, Any]]:
        return self._stored["cases"]

    def enrol(self, inputs: Sequence[Input], subjects: Sequence[str] | None) -> list[str]:
        """Add recordings and return their names: their paths, or with `subjects` a pseudonym and a number."""
        if any(("digest" in entry) != (subjects is not None) for entry in self.entries.values()):
            raise FileError(self.folder, "would mix pseudonyms and file names", Remedy("keep to one", "subjects"))
        known = {(entry["subject"], entry.get("digest")): name for name, entry in self.entries.items()}
        names = []
        for place, one in enumerate(inputs):
            entry: dict[str, Any] = {"folder": self._relative(one.root), "problem": ""}
            if subjects is None:
                name = one.name
                # Files in one folder are taken to be one subject's, and loose files to be one subject each.
                entry |= {"subject": name.rpartition("/")[0] or name, "frames": list(map(self._relative, one.frames))}
            else:
                entry |= {"subject": subjects[place], "digest": name_digest(one.name)}
                entry["frames"] = [name_digest(self._relative(frame)) for frame in one.frames]
                free = (name for number in count(1) if (name := f"{subjects[place]}/{number}") not in self.entries)
                name = known.get((subjects[place], entry["digest"])) or next(free)
            self._enrolled[name] = entry
            self.entries.setdefault(name, entry)
            names.append(name)
        return names

    def settle(self, name: str, problem: str) -> None:
        """Note how a recording's run ended. An earlier result that was kept still names its own file."""
        is_kept = problem and (self.folder / name / TRACK).exists()
        self.entries[name] = {**(self.entries if is_kept else self._enrolled)[name], "problem": problem}

    def save(self) -> None:
        if (self.folder / REGISTER).exists():  # another run may have added to it since
            ours = {name: self.entries[name] for name in self._enrolled}
            self._stored["cases"] = read_json(self.folder / REGISTER)["cases"] | ours
        write_json(self.folder / REGISTER, self._stored)

    def source(self, name: str) -> Path | list[Path]:
        """The recording's file or files, as the readers take them."""
        entry = self._entry(name)
        root = self._absolute(entry["folder"])
        if "digest" not in entry:
            return list(map(self._absolute, entry["frames"])) or root / name
        if entry["frames"]:
            found = [path for path in files_under(root) if name_digest(self._relative(path)) in entry["frames"]]
            if len(found) == len(entry["frames"]):
                return found
        for path in files_under(root):
            if not entry["frames"] and name_digest(path.relative_to(root).as_posix()) == entry["digest"]:
                return path
        raise FileError(root, f"no longer holds the recording of {name}; put it back, or track its new folder.")

    def _entry(self, name: str) -> dict[str, Any]:
        if name not in self.entries:
            raise InputError(f"The study has no recording named {name}.")
        return self.entries[name]

    def _relative(self, path: Path) -> str:
        """So that a study and its recordings can be moved together."""
        try:
            return Path(os.path.relpath(path, self.folder)).as_posix()
        except ValueError:  # on another drive
            return path.as_posix()

    def _absolute(self, stored: str) -> Path:
        return Path(os.path.normpath(self.folder / stored))
