"""Reads tracks and anchors: our CSV, Slicer's markups and the fetal paper's `.tk`."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from echotrack.atomic import PathLike
from echotrack.errors import FileError, Remedy
from echotrack.io import markups, tk
from echotrack.io.limits import MAX_FRAMES
from echotrack.io.tables import Row, read_rows
from echotrack.tracks import HINGES, TEXT_COLUMNS, VIEWS, FetalTrack, LandmarkTrack, Track
from echotrack.tracks.table import companion_path

# Our own names are recognised in any letter case, and with a space or hyphen inside.
OWN_NAMES = {"view": VIEWS, "landmark": HINGES}
CODES = {"visible": (0, 1, 2), "mirrored": (0, 1)}
WORDS_FOR_CODES = {"true": "1", "yes": "1", "false": "0", "no": "0"}
TRACK_TYPES: tuple[type[Track], ...] = (FetalTrack, LandmarkTrack)
LAYOUTS = [layout for track in TRACK_TYPES for layout in (track, *track.COMPANIONS.values())]
ALL_COLUMNS = list(dict.fromkeys(name for layout in LAYOUTS for name in layout.columns()))
NUMERIC_COLUMNS = [name for name in ALL_COLUMNS if name not in TEXT_COLUMNS]


def read_track(path: PathLike, *, frame: int | None = None) -> Track:
    """The track or anchors in a `.csv`, `.tk`, `.mrk.json` or `.fcsv` file.

    Markups files hold no frame number, so they need `frame`. Raises `InputError`, naming the line at fault.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix in (".json", ".fcsv"):
        points = markups.read_points(path)
        if frame is None:
            raise FileError(
                path, "does not say which frame its points are on", Remedy("give the frame", "anchor_frame")
            )
        rows = [replace(row, cells={**row.cells, "frame": str(frame)}) for row in points]
    elif frame is not None:
        raise FileError(path, "has its own frame numbers", Remedy("give no frame", "anchor_frame"))
    elif suffix == ".tk":
        rows = tk.read_rows(path)
    else:
        rows = _csv_rows(path)
    if not rows:
        raise FileError(path, "has no rows or points; add at least one.")
    track_type, companion = _layout(path, set(rows[0].cells))
    if companion:
        return replace(
            track_type.from_columns([]), companions={companion: _table(rows, track_type.COMPANIONS[companion])}
        )
    companions = {}
    for name, layout in track_type.COMPANIONS.items():
        beside = companion_path(path, name)
        if suffix == ".csv" and beside.exists() and (more := _csv_rows(beside)):
            companions[name] = _table(more, layout)
    return replace(_table(rows, track_type), companions=companions)


def _csv_rows(path: Path) -> list[Row]:
    return read_rows(path, ["frame"], ALL_COLUMNS, NUMERIC_COLUMNS)


def _layout(path: Path, present: set[str]) -> tuple[type[Track], str | None]:
    """The type of track that has these columns and, if they are a companion's, its name."""
    matches = [layout for layout in TRACK_TYPES if present & _anchor_columns(layout.ANCHORS.values())]
    if len(matches) != 1:
        raise FileError(
            path, "needs either fetal columns (x_px, y_px, ...) or landmark and ras_r_mm, ras_a_mm, ras_s_mm."
        )
    companions = matches[0].COMPANIONS.items()
    return matches[0], next((name for name, layout in companions if set(layout.KEYS) <= present), None)


def _table(rows: list[Row], layout: Any) -> Any:
    values = [_values(row, layout) for row in rows]
    seen: dict[tuple[Any, ...], int] = {}
    for row, value in zip(rows, values, strict=True):
        frame, *names = key = tuple(value[name] for name in layout.KEYS)
        if seen.setdefault(key, row.line) != row.line:
            which = " ".join([*map(str, names), f"frame {frame}"])
            raise row.error(f"{which} is also on {row.counted_as} {seen[key]}; keep one.")
    table = layout.from_columns(**{name: [value[name] for value in values] for name in layout.columns()})
    table = table.rows(np.argsort(table.frame, kind="stable"))
    return table if "anchored" in rows[0].cells else table.all_anchored()


def _anchor_columns(groups: Iterable[tuple[str, ...]]) -> set[str]:
    return {name for group in groups for name in group}


def _values(row: Row, layout: Any) -> dict[str, Any]:
    words = {name: WORDS_FOR_CODES[word] for name in CODES if (word := row.text(name).lower()) in WORDS_FOR_CODES}
    row = replace(row, cells={**row.cells, **words}) if words else row
    values: dict[str, Any] = {
        name: _name(row, name) if name in TEXT_COLUMNS else row.number(name) for name in layout.columns()
    }
    if not (0 <= values["frame"] < MAX_FRAMES and values["frame"].is_integer()):
        raise row.error(f"frame is {row.text('frame')!r}; give a whole number from 0 to {MAX_FRAMES - 1}.")
    values["frame"] = int(values["frame"])
    for name, allowed in CODES.items():
        if name in values and values[name] not in allowed and not np.isnan(values[name]):
            raise row.error(f"{name} is {row.text(name)}; give {' or '.join(map(str, allowed))}.")
    if values.get("radius_px", 1) <= 0:
        raise row.error(f"radius_px is {row.text('radius_px')}; give a positive number, or leave it empty.")
    if abs(values.get("phase_rad", 0)) > 6.3:
        raise row.error(f"phase_rad is {row.text('phase_rad')}; give radians, from 0 to 6.28.")
    if values.get("landmark") == "":
        raise row.error("the point has no name; give it one (in a CSV file, under `landmark`).")

    anchored = values["anchored"].lower().replace(",", " ").replace("center", "centre").split()
    for word in anchored:
        if word not in layout.ANCHORS:
            raise row.error(f"anchored has {word[:40]!r}; use only {', '.join(layout.ANCHORS)}.")
    values["anchored"] = " ".join(anchored)
    for word, names in layout.ANCHORS.items():
        empty = [name for name in names if values[name] == "" or values[name] != values[name]]
        if empty and (len(empty) < len(names) or word in anchored):
            raise row.error(f"the {word} has no {empty[0]}; fill it in, or clear the {word} altogether.")
    return values


def _name(row: Row, column: str) -> str:
    text = row.text(column)
    squeezed = text.lower().replace(" ", "").replace("-", "").replace("_", "")
    return next((name for name in OWN_NAMES.get(column, ()) if name.lower() == squeezed), text)
