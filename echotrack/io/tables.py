"""CSV files as spreadsheets save them and people type them."""

import csv
import difflib
import io
import json
import math
import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

from echotrack.errors import FileError
from echotrack.io.limits import MAX_TABLE_BYTES, decoding
from echotrack.tracks.table import FORMULA_STARTS

DELIMITERS = ",;\t|"
SYNONYMS = {"filename": "file", "file_name": "file", "path": "file", "pseudonym": "subject", "subject_id": "subject"}
SYNONYMS |= {"frame_number": "framenumber"} | {f"landmark_{part}": f"landmark{part}" for part in ("label", *"ras")}
UNITS = {"mm": "mm", "px": "px", "s": "s", "deg": "deg|°", "rad": "rad", "bpm": "bpm"}
MAX_TITLE_LINES = 50
UNKNOWN = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.ASCII)
# 1,234 and 1.234 read either way. Only the file's other numbers can tell.
GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{group} ']\d{{3}})+(\{mark}\d*)?") for mark, group in (".,", ",.")}


def read_text(path: Path) -> str:
    with decoding(path), path.open("rb") as file:
        content = file.read(MAX_TABLE_BYTES + 1)
    if len(content) > MAX_TABLE_BYTES:
        raise FileError(path, f"is over the limit of {MAX_TABLE_BYTES // 2**20} MiB for a table; check that it is one.")
    # Bytes in another encoding matter only in a cell that is used, and `Row.text` refuses those.
    return unicodedata.normalize("NFC", content.decode(json.detect_encoding(content), errors="replace"))


@dataclass(frozen=True)
class Row:
    """One line of a table, by column name."""

    path: Path
    line: int
    cells: dict[str, str]
    decimal_mark: str | None = "."  # None where the file does not show which it uses
    counted_as: str = "line"

    def error(self, problem: str) -> FileError:
        return FileError(self.path, f"{self.counted_as} {self.line}: {problem}")

    def text(self, column: str) -> str:
        cell = self.cells.get(column, "")
        if "\N{REPLACEMENT CHARACTER}" in cell:
            raise self.error(f"{column} {cell[:40]!r} is in an unknown encoding; save the file as CSV UTF-8.")
        return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS) else cell

    def number(self, column: str) -> float:
        """NaN if the cell is empty or the column is missing."""
        cell = self.text(column).lstrip("'")
        if cell.lower() in UNKNOWN:
            return math.nan
        plain = unicodedata.normalize("NFKC", cell).lower().replace("\N{MINUS SIGN}", "-")
        mark = self.decimal_mark or "."
        if GROUPED[mark].fullmatch(plain):
            if self.decimal_mark is None and "," in plain:
                raise self.error(f"{column} {cell!r} can be read two ways; write it with a decimal point or none.")
            plain = re.sub(rf"[^\d+\-{mark}]", "", plain)
        plain = plain.replace(",", ".")
        if not NUMBER.fullmatch(plain) or not math.isfinite(value := float(plain)):
            raise self.error(f"{column} is {cell[:40]!r}; write a plain number, or leave it empty.")
        return value


def read_rows(
    path: Path, required: Sequence[str], known: Collection[str] = (), numeric: Collection[str] = ()
) -> list[Row]:
    """The rows under the header that names every `required` column. Letter case, order and other columns are free."""
    lines = io.StringIO(read_text(path), newline=None).readlines()
    with decoding(path, "is not a well-formed CSV file; check its quotation marks."):
        start, delimiter, header = _find_header(path, lines, required)
        _check_names(path, header, [*required, *known])
        records = list(_records(path, lines, start, delimiter, header))
    mark = _decimal_mark([cells[name] for _, cells in records for name in numeric if name in cells], delimiter)
    return [Row(path, line, cells, mark) for line, cells in records]


def first_header(path: Path, candidates: Sequence[Sequence[str]]) -> Sequence[str] | None:
    """The first of these sets of columns that the file has."""
    lines = list(islice(io.StringIO(read_text(path), newline=None), MAX_TITLE_LINES))
    for required in candidates:
        with suppress(FileError, csv.Error):
            _find_header(path, lines, required)
            return required
    return None


def _column_name(cell: str) -> str:
    name = re.sub(r"[\W_]+", "_", cell.lower()).strip("_")
    return SYNONYMS.get(name, name)


def _find_header(path: Path, lines: list[str], required: Sequence[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:MAX_TITLE_LINES]):
        for delimiter in sorted(DELIMITERS, key=line.count, reverse=True):
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            header = [_column_name(cell) for cell in cells]
            if set(required) <= set(header) and sum(map(bool, header)) > 1:
                return number + 1, delimiter, header
    names = " and ".join(f"`{name}`" for name in required)
    raise FileError(path, f"has no header row with {names}; add one, and save the file as CSV.")


def _check_names(path: Path, header: list[str], known: list[str]) -> None:
    """A column that is nearly one of ours would otherwise be passed over, and its values lost without a word."""
    missing = [name for name in known if name not in header]
    for name in header:
        if name in known and header.count(name) > 1:
            raise FileError(path, f"has two columns named `{name}`; keep one.")
        if name and name not in known:
            same_stem = [ours for ours in missing if name.rsplit("_", 1)[0] == ours.rsplit("_", 1)[0]]
            for meant in same_stem + difflib.get_close_matches(name[:40], missing, n=1, cutoff=0.8):
                raise FileError(path, f"has a column `{name}`; name it `{meant}` if it is that, or remove it.")


def _records(path: Path, lines: list[str], start: int, delimiter: str, header: list[str]) -> Iterator[tuple[int, Any]]:
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    width = max(place for place, name in enumerate(header) if name) + 1
    for record in reader:
        cells = [cell.replace("\xa0", " ").strip(" \t\n\u200b\x1a\ufeff") for cell in record]
        cells = [_without_unit(cell, name) for cell, name in zip(cells, chain(header, repeat("")), strict=False)]
        if set(cells) <= {"", "-"} or [_column_name(cell) for cell in cells[:width]] == header[:width]:
            continue
        line = start + reader.line_num
        if any(cells[width:]):
            raise FileError(path, f"line {line}: there are more values than columns; check for a stray {delimiter!r}.")
        yield line, dict(zip(header, cells + [""] * width, strict=False))


def _without_unit(cell: str, column: str) -> str:
    """`62.1 mm` under `ras_r_mm` is 62.1, and a row of bare units is empty. Any other unit stays, to be refused."""
    unit = UNITS.get(column.rpartition("_")[2])
    return re.sub(rf" ?\(?({unit})\)?$", "", cell) if unit and not cell[-1:].isdigit() else cell


def _decimal_mark(cells: list[str], delimiter: str) -> str | None:
    for mark, other in (".,", ",."):
        if any(mark in cell and not GROUPED[other].fullmatch(cell) for cell in cells):
            return mark
    return "," if delimiter == ";" and not any("." in cell for cell in cells) else None
