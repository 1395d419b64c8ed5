"""The table that gives recordings their pseudonyms, and keeping files' names out of what it and people say."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from echotrack.errors import FileError, blaming
from echotrack.io.datasets import check_subject
from echotrack.io.tables import Row, read_rows
from echotrack.jobs.study.inputs import Input

REQUIRED = ("file", "subject")
# Columns that identify a person whatever the files are called.
IDENTIFYING = re.compile(
    r"(^|_)((sur|fore|first|last|full|family|given|file|patient)?name|patient|mother|initials|dob|birth_?date"
    r"|date_of_birth|born|mrn|nhs|ssn|accession|hospital_(no|number|id)|record_(no|number)|address|postcode|zip"
    r"|phone|e_?mail|path|folder)($|_(?!age|weight|height|bmi|sex|group))"
)
TELLING_WORD = re.compile(r"[^\W\d_]{3,}|\d{5,}")  # shorter ones turn up in any text by chance
RUN, PIECE = re.compile(r"\S*[^\s.,;:]"), re.compile(r"[^\W_]+")  # text between spaces; between any marks
NOT_A_NUMBER = re.compile(r"[^\W\d].*[.,]|[.,].*[^\W\d]|\..*\.\d{4}|,.*,")  # text or a date, with a mark
REMOVED = "[name]"


class Subject(NamedTuple):
    pseudonym: str
    carried: dict[str, str | float]  # the row's further columns


def read_subjects(
    path: Path, inputs: Sequence[Input], notify: Callable[[str], None] = lambda notice: None
) -> list[Subject]:
    """Each input's subject. A row names a file or folder by its path, or by enough of its end to tell it apart."""
    rows = _matching_rows(path, _read(path), inputs)
    carried: list[dict[str, str | float]] = [{} for _ in rows]
    names = Names(inputs, but=(row.text("subject") for row in rows))
    for column in (name for name in (rows[0].cells if rows else ()) if name and name not in REQUIRED):
        if IDENTIFYING.search(column) or any(map(names.are_in, (row.text(column) for row in rows))):
            notify(f"{path}: the column `{column}` is left out of the study, as it could name a file or a person.")
            continue
        values = _column(rows, column)
        for cells, row in zip(carried, rows, strict=True):
            cells |= {column: values[row.line]} if row.line in values else {}
    return [Subject(row.text("subject"), cells) for row, cells in zip(rows, carried, strict=True)]


class Names:
    """The names of some recordings and their folders, and the words in them."""

    def __init__(self, inputs: Iterable[Input], but: Iterable[str] = ()) -> None:
        allowed = {_folded(name) for name in but}
        self._whole: set[tuple[str, ...]] = set()  # each as its pieces, however they are joined
        self._words: set[str] = set()
        for one in inputs:
            for name in map(_folded, (one.root.name, *PurePosixPath(one.name).parts, *(f.name for f in one.frames))):
                stem = re.sub(r"(\.[a-z]\w{1,4})+$", "", name)
                if stem not in allowed:
                    telling = (form for form in (name, stem) if len(form) > 1 and not form.replace(".", "").isdigit())
                    self._whole |= {tuple(PIECE.findall(form)) for form in telling}
                    self._words |= set(TELLING_WORD.findall(stem))
        self._lengths = {len(pieces) for pieces in self._whole}

    def are_in(self, text: str) -> bool:
        return bool(self._runs_with_names(text))

    def removed_from(self, text: str) -> str:
        """A name takes with it all that is joined to it, such as a number or an extension."""
        starts = self._runs_with_names(text)
        return RUN.sub(lambda run: REMOVED if run.start() in starts else run[0], text)

    def _runs_with_names(self, text: str) -> set[int]:
        """Where they start. A name of short words, such as Wu Li, is known only whole, and may span several."""
        runs = {run.start(): _folded(run[0]) for run in RUN.finditer(text)}
        found = {start for start, run in runs.items() if not self._words.isdisjoint(TELLING_WORD.findall(run))}
        pieces = [(start, piece) for start, run in runs.items() for piece in PIECE.findall(run)]
        for span in (pieces[first : first + length] for length in self._lengths for first in range(len(pieces))):
            if tuple(piece for _, piece in span) in self._whole:
                found |= {start for start, _ in span}
        return found


def _read(path: Path) -> list[Row]:
    """The columns of numbers together say whether 1.250 is a little or a lot."""
    rows = read_rows(path, REQUIRED)
    further = [name for name in (rows[0].cells if rows else ()) if name not in REQUIRED]
    numeric = [name for name in further if not any(NOT_A_NUMBER.search(row.cells[name]) for row in rows)]
    return read_rows(path, REQUIRED, numeric=numeric)


def _matching_rows(path: Path, table: Sequence[Row], inputs: Sequence[Input]) -> list[Row]:
    rows: dict[tuple[str, ...], Row] = {}
    for row in table:
        parts = _parts(row.text("file"))
        if not parts or not row.text("subject"):
            raise row.error("a file or its subject is empty; fill in both.")
        with blaming(f"{path} line {row.line}"):
            check_subject(row.text("subject"))
        if rows.setdefault(parts, row).text("subject") != row.text("subject"):
            raise row.error(f"this file has another subject on line {rows[parts].line}; keep one.")

    matches = []
    for one in inputs:
        parts, depth = _parts(one.path.as_posix()), len(_parts(one.root.as_posix()))
        # The file before its folders; the path from the common folder before any other ending.
        endings = ((start, end) for end in range(len(parts), 0, -1) for start in (depth, *range(end)))
        match = next(((start, end) for start, end in endings if parts[start:end] in rows), None)
        if match is None:
            raise FileError(path, f"does not list {one.name}; add a row for it or for its folder.")
        matches.append((parts[match[0] : match[1]], parts[: match[1]]))
    for key, places in Counter(key for key, _ in set(matches)).items():
        if places > 1:
            raise rows[key].error(f"{rows[key].text('file')} is the name of {places} files or folders; give its path.")
    return [rows[key] for key, _ in matches]


def _column(rows: Sequence[Row], column: str) -> dict[int, str | float]:
    """Its filled cells by line: numbers if all are, so that they lose a decimal comma, and otherwise text."""
    texts: dict[int, str | float] = {row.line: row.text(column) for row in rows if row.text(column)}
    if any(re.match(r"0\d|\d{16}", str(text)) for text in texts.values()):  # a code, whose digits all matter
        return texts
    try:
        return {row.line: number for row in rows if math.isfinite(number := row.number(column))}
    except FileError:
        return texts


def _parts(path: str) -> tuple[str, ...]:
    return PurePosixPath(unicodedata.normalize("NFKC", path).replace("\\", "/").casefold()).parts


def _folded(text: str) -> str:
    """Without case or accents: a scanner writes MULLER for Müller."""
    return "".join(c for c in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(c)).strip()
