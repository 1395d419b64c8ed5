"""Tracks: the one table that is a result, an annotation and a training label."""

import csv
import io
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from echotrack.atomic import PathLike, write_files
from echotrack.recordings import Recording

TEXT_COLUMNS = ("view", "landmark", "contour", "anchored")
TRACK = "track.csv"
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


@dataclass(frozen=True, eq=False, kw_only=True)
class TrackTable:
    """Columns are arrays of one length. Unknown is NaN, or "" in a text column.

    A track may have companions: further tables, such as structures, that are anchored and stored with it.
    """

    # The words of `anchored`, each with the columns that it covers.
    ANCHORS: ClassVar[Mapping[str, tuple[str, ...]]]
    KEYS: ClassVar[tuple[str, ...]] = ("frame",)  # the columns that tell one row from another
    COMPANIONS: ClassVar[Mapping[str, type["TrackTable"]]] = {}
    RECORDING: ClassVar[type[Recording]]

    frame: np.ndarray
    time_s: np.ndarray
    confidence: np.ndarray
    anchored: np.ndarray
    # What the tracker saw that no row holds, as JSON values. It goes to `summary.json`, not to the CSV.
    findings: Mapping[str, Any] = field(default_factory=dict)
    companions: Mapping[str, Any] = field(default_factory=dict)  # those of `COMPANIONS` that it has

    @classmethod
    def columns(cls) -> list[str]:
        """In the order of the file."""
        shared = [column.name for column in fields(TrackTable)]
        own = [column.name for column in fields(cls) if column.name not in shared]
        return ["frame", "time_s", *own, "confidence", "anchored"]

    @classmethod
    def from_columns(cls, frame: Any, *, findings: Mapping[str, Any] | None = None, **given: Any) -> Self:
        """A track from arrays or single values. Columns left out, or None, are unknown."""
        numbers = np.atleast_1d(np.asarray(frame, dtype=int))
        for name in cls.columns()[1:]:
            text = name in TEXT_COLUMNS
            column = np.full(len(numbers), "" if text else np.nan, dtype=object if text else float)
            if given.get(name) is not None:
                column[:] = given[name]
            given[name] = column
        return cls(frame=numbers, findings=findings or {}, **given)

    def __len__(self) -> int:
        return len(self.frame)

    def rows(self, which: Any) -> Self:
        """The rows that a mask, a slice or a list of indices picks. The companions stay whole."""
        return replace(self, **{name: getattr(self, name)[which] for name in self.columns()})

    def on_frames(self, frames: Any) -> Self:
        """The rows on these frames, here and in the companions."""
        return self.each_table(lambda table: table.rows(np.isin(table.frame, frames)))

    def companion(self, name: str) -> Any:
        """That companion, with no rows if there is none."""
        return self.companions[name] if name in self.companions else self.COMPANIONS[name].from_columns([])

    @property
    def tables(self) -> list["TrackTable"]:
        return [self, *self.companions.values()]

    def each_table(self, change: Callable[[Any], Any]) -> Self:
        """This track with `change` applied to it and to each companion."""
        return replace(change(self), companions={name: change(table) for name, table in self.companions.items()})

    def row_keys(self) -> list[tuple[Any, ...]]:
        return list(zip(*(getattr(self, name).tolist() for name in self.KEYS), strict=True))

    def pixel_indices(self, recording: Any) -> np.ndarray:
        """Where each row lies in the recording: (rows, 2 or 3), x or I first."""
        raise NotImplementedError

    def consistent(self) -> Self:
        """This track less the values that its anchors rule out."""
        return self

    def is_anchored(self, word: str) -> np.ndarray:
        return np.array([word in words.split() for words in self.anchored], dtype=bool)

    def is_filled(self, word: str) -> np.ndarray:
        columns = [getattr(self, name) for name in self.ANCHORS[word]]
        return np.all([column != "" if column.dtype == object else np.isfinite(column) for column in columns], axis=0)

    def all_anchored(self) -> Self:
        """This track with every filled value marked as set by a person."""
        filled = {word: self.is_filled(word) for word in self.ANCHORS}
        words = [" ".join(word for word in filled if filled[word][row]) for row in range(len(self))]
        return replace(self, anchored=np.array(words, dtype=object))

    def anchors(self) -> Self:
        """Only the rows, and in them only the values, that a person set, here and in the companions."""
        return self.each_table(TrackTable._own_anchors)

    @property
    def anchor_count(self) -> int:
        return sum(map(len, self.anchors().tables))

    def _own_anchors(self) -> Self:
        kept: dict[str, Any] = {}
        for word, names in self.ANCHORS.items():
            for name in names:
                kept[name] = np.where(
                    self.is_anchored(word), getattr(self, name), "" if name in TEXT_COLUMNS else np.nan
                )
        marked = replace(self, findings={}, **kept).all_anchored()
        return marked.rows(marked.anchored != "")

    def to_csv(self) -> bytes:
        return csv_columns({name: getattr(self, name) for name in self.columns()})

    def save(self, path: PathLike, *, overwrite: bool = True) -> None:
        """Write this track as CSV, and each companion in a file beside it."""
        files = {Path(path).name: self.to_csv()}
        for name in self.COMPANIONS:
            beside, table = companion_path(Path(path), name), self.companion(name)
            if len(table) or beside.exists():
                files[beside.name] = table.to_csv()
        write_files(Path(path).parent, files, overwrite=overwrite)


def companion_path(path: Path, name: str) -> Path:
    """`structures.csv` lies beside a result's `track.csv`, and `x.structures.csv` beside any other `x.csv`."""
    return path.with_name(f"{name}.csv" if path.name == TRACK else f"{path.stem}.{name}.csv")


def csv_columns(columns: Mapping[str, np.ndarray]) -> bytes:
    return csv_lines([columns, *zip(*columns.values(), strict=True)])


def csv_lines(rows: Iterable[Iterable[Any]]) -> bytes:
    """Rows as UTF-8 CSV, in which the odd bytes of a file name that is not Unicode become question marks."""
    text = io.StringIO()
    csv.writer(text).writerows(map(csv_cell, row) for row in rows)
    return text.getvalue().encode(errors="replace")


def csv_cell(value: Any) -> str:
    """A value as a cell: empty if unknown, and text that a spreadsheet will not run as a formula."""
    if isinstance(value, str):
        return "'" + value if value.startswith(FORMULA_STARTS) else value
    if value is None or not math.isfinite(value):
        return ""
    if isinstance(value, int):
        return str(int(value))
    return np.format_float_positional(value, trim="-")
