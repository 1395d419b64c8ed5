"""Tracks: the one table that is a result, an annotation and a training label."""

import csv
import io
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from echotrack.atomic import PathLike, replacing

TEXT_COLUMNS = ("view", "landmark", "anchored")
HIDDEN, VISIBLE, OBSCURED = 0, 1, 2
OTHER_VIEW = "other"
HINGES = ("left", "right", "noncoronary")
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


@dataclass(frozen=True, eq=False, kw_only=True)
class _Table:
    """Columns are arrays of one length. Unknown is NaN, or "" in a text column."""

    # The words of `anchored`, each with the columns that it covers.
    ANCHORS: ClassVar[Mapping[str, tuple[str, ...]]]

    frame: np.ndarray
    time_s: np.ndarray
    confidence: np.ndarray
    anchored: np.ndarray
    # What the tracker saw that no row holds, as JSON values. It goes to `summary.json`, not to the CSV.
    findings: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def columns(cls) -> list[str]:
        """In the order of the file."""
        shared = [column.name for column in fields(_Table)]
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
        """The rows that a mask, a slice or a list of indices picks."""
        return replace(self, **{name: getattr(self, name)[which] for name in self.columns()})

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
        """Only the rows, and in them only the values, that a person set."""
        kept = {}
        for word, names in self.ANCHORS.items():
            for name in names:
                kept[name] = np.where(
                    self.is_anchored(word), getattr(self, name), "" if name in TEXT_COLUMNS else np.nan
                )
        marked = replace(self, findings={}, **kept).all_anchored()
        return marked.rows(marked.anchored != "")

    def to_csv(self) -> bytes:
        return csv_lines([self.columns(), *zip(*(getattr(self, name) for name in self.columns()), strict=True)])

    def save(self, path: PathLike, *, overwrite: bool = True) -> None:
        """Write this track as CSV."""
        with replacing(path, overwrite=overwrite) as temporary:
            temporary.write_bytes(self.to_csv())


@dataclass(frozen=True, eq=False, kw_only=True)
class FetalTrack(_Table):
    """A row for each frame of a cine. docs/formats.md defines the columns."""

    ANCHORS: ClassVar = {
        "centre": ("x_px", "y_px"),
        "radius": ("radius_px",),
        "orientation": ("orientation_deg",),
        "view": ("view",),
        "visible": ("visible",),
        "phase": ("phase_rad",),
        "mirrored": ("mirrored",),
    }

    visible: np.ndarray
    view: np.ndarray
    x_px: np.ndarray
    y_px: np.ndarray
    radius_px: np.ndarray
    orientation_deg: np.ndarray
    mirrored: np.ndarray
    phase_rad: np.ndarray
    heart_rate_bpm: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class LandmarkTrack(_Table):
    """A row for each frame and landmark of a volume sequence."""

    ANCHORS: ClassVar = {"position": ("ras_r_mm", "ras_a_mm", "ras_s_mm")}

    landmark: np.ndarray
    ras_r_mm: np.ndarray
    ras_a_mm: np.ndarray
    ras_s_mm: np.ndarray

    @property
    def names(self) -> list[str]:
        """The landmarks, in order of first appearance."""
        return list(dict.fromkeys(self.landmark))

    @property
    def ras_mm(self) -> np.ndarray:
        return np.column_stack([self.ras_r_mm, self.ras_a_mm, self.ras_s_mm])


Track = FetalTrack | LandmarkTrack


def csv_lines(rows: Iterable[Iterable[Any]]) -> bytes:
    """Rows as UTF-8 CSV, in which the odd bytes of a file name that is not Unicode become question marks."""
    text = io.StringIO()
    csv.writer(text).writerows(map(csv_cell, row) for row in rows)
    return text.getvalue().encode(errors="replace")


def csv_cell(value: Any) -> str:
    """A value as a cell: empty if unknown, and text that a spreadsheet will not run as a formula."""
    if isinstance(value, str):
        return "'" + value if value.startswith(FORMULA_STARTS) else value
    if value is None or not np.isfinite(value):
        return ""
    if isinstance(value, int):
        return str(int(value))
    return np.format_float_positional(value, trim="-")
