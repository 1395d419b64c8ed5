"""Writes a study's tables without destroying what a user has typed into them."""

from collections.abc import Iterable, Mapping
from itertools import count
from pathlib import Path
from typing import NamedTuple

from echotrack.atomic import stamp, write_files
from echotrack.errors import FileError
from echotrack.results.stored import sha256

LEDGER = ".tables"  # a line for each table as it was written: its hash and its name


class _Written(NamedTuple):
    content: bytes
    stamp: object


class TableFiles:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._written: dict[str, _Written] = {}
        self._ledger_stamp: object = None

    @property
    def are_ours(self) -> bool:
        """Whether no other program has written the tables since this one did."""
        return self._ledger_stamp is not None and self._ledger_stamp == stamp(self._folder / LEDGER)

    def write(self, tables: Mapping[str, bytes]) -> None:
        """The study's lock must be held."""
        ledger = self._folder / LEDGER
        lines = ledger.read_text(errors="replace").splitlines() if ledger.exists() else []
        known = {line.partition(" ")[0] for line in lines}
        changed: dict[str, bytes] = {}
        for name, content in tables.items():
            path, last = self._folder / name, self._written.get(name)
            if last and last.stamp == stamp(path):
                changed |= {} if last.content == content else {name: content}
                continue
            changed[name] = content
            if path.exists() and (found := path.read_bytes()) != content and sha256(found) not in known:
                aside = (path.with_stem(f"{path.stem}-edited-{number}") for number in count(1))
                write_files(self._folder, {next(one.name for one in aside if not one.exists()): found})
        added = [f"{sha256(content)} {name}" for name, content in changed.items()]
        try:
            # Until every table is replaced, the old ones are ours too.
            write_files(self._folder, {**changed, LEDGER: _listed(lines + added)}, durable=False)
        except PermissionError as error:
            problem = "has a table that cannot be replaced; close it in your spreadsheet."
            raise FileError(self._folder, problem) from error
        self._written |= {name: _Written(content, stamp(self._folder / name)) for name, content in changed.items()}
        others = [line for line in lines if line.partition(" ")[2] not in ("", *changed)]
        write_files(self._folder, {LEDGER: _listed(others + added)}, durable=False)
        self._ledger_stamp = stamp(ledger)


def _listed(lines: Iterable[str]) -> bytes:
    return "\n".join(sorted(set(lines))).encode()
