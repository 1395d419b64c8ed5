"""Tracks and anchors in files: our CSV, SlicerHeart's table, Slicer's markups and the fetal paper's `.tk`."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from echotrack.atomic import PathLike
from echotrack.errors import FileError, Remedy
from echotrack.io import markups, tk, track_points
from echotrack.io.limits import MAX_FRAMES, decoding
from echotrack.io.tables import Row, first_header, read_rows
from echotrack.recordings import Recording
from echotrack.tracks import HINGES, TEXT_COLUMNS, VIEWS, Contours, FetalTrack, LandmarkTrack, Track
from echotrack.tracks.fetal import FURTHER_STRUCTURES, OUTLINE_POINTS, OUTLINES, STRUCTURES, Outlines, Structures
from echotrack.tracks.landmarks import RAS_COLUMNS, TRACED
from echotrack.tracks.table import companion_path

Item = TypeVar("Item")

# Our own names are recognised in any letter case, and with a space or hyphen inside. Each table has its own, as a
# user's landmark in a volume may well be called "Apex".
OWN_NAMES = {
    (FetalTrack, "view"): VIEWS,
    (Structures, "landmark"): (*STRUCTURES, *FURTHER_STRUCTURES),
    (Outlines, "contour"): OUTLINES,
    (LandmarkTrack, "landmark"): HINGES,
    (Contours, "contour"): TRACED,
}
CODES = {"visible": (0, 1, 2), "mirrored": (0, 1)}
WORDS_FOR_CODES = {"true": "1", "yes": "1", "false": "0", "no": "0"}
TRACK_TYPES: tuple[type[Track], ...] = (FetalTrack, LandmarkTrack)
LAYOUTS = [layout for track in TRACK_TYPES for layout in (track, *track.COMPANIONS.values())]
ALL_COLUMNS = list(dict.fromkeys(name for layout in LAYOUTS for name in layout.columns()))
NUMERIC_COLUMNS = [name for name in ALL_COLUMNS if name not in TEXT_COLUMNS]
# A study's tables of landmarks and of curves have SlicerHeart's columns.
FROM_SLICERHEART = (
    {"framenumber": "frame", "landmarklabel": "landmark"}
    | {f"landmark{axis}": ours for axis, ours in zip("ras", RAS_COLUMNS, strict=True)},
    {"framenumber": "frame", "valve": "contour"}
    | {f"annuluscontour{axis}": ours for axis, ours in zip("xyz", RAS_COLUMNS, strict=True)},
)


def read_track(
    path: PathLike,
    *,
    frame: int | None = None,
    default_frame: int | None = None,
    recording: Recording | None = None,
    name: str | None = None,
) -> Track:
    """The track or anchors in a `.csv`, `.tk`, `.mrk.json` or `.fcsv` file.

    `frame` puts a list of points on that frame, and `default_frame` does so only if the file does not give its own.
    Points that a person placed on a cine in Slicer need the `recording`, to become pixels. `name` is the recording's,
    and picks its rows from a study's table. Raises `InputError`, naming the line at fault.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix != ".tk" and markups.is_point_list(path):
        points = _some(path, markups.read_points(path))
        with decoding(path, "has a point whose description was changed; export it again."):
            return _from_points(path, track_points.on_frames(path, points, frame, default_frame), recording)
    rows = _some(path, tk.read_rows(path) if suffix == ".tk" else _slicerheart_rows(path, name) or _csv_rows(path))
    if frame is not None:
        raise FileError(path, "has its own frame numbers", Remedy("give no frame", "anchor_frame"))
    track_type, companion = _layout(path, set(rows[0].cells))
    if companion:
        return replace(
            track_type.from_columns([]), companions={companion: _table(rows, track_type.COMPANIONS[companion])}
        )
    companions = {}
    for title, layout in track_type.COMPANIONS.items():
        beside = companion_path(path, title)
        if suffix == ".csv" and beside.exists() and (more := _csv_rows(beside)):
            companions[title] = _table(more, layout)
    return replace(_table(rows, track_type), companions=companions)


def write_track(path: PathLike, track: Track, *, recording: Recording | None = None, overwrite: bool = True) -> None:
    """Write `track` as `.csv`, `.mrk.json` or `.tk`, by the ending of `path`.

    A fetal track needs its `recording` for the last two, which state a pixel's size or a frame's.
    """
    suffix, writers = Path(path).suffix.lower(), WRITERS[type(track)]
    if suffix == ".csv":
        track.save(path, overwrite=overwrite)
    elif suffix in writers:
        writers[suffix](path, track, recording, overwrite)
    else:
        *others, last = (ending.replace(".json", ".mrk.json") for ending in (".csv", *writers))
        raise FileError(path, f"names no format that can hold this track; end it with {', '.join(others)} or {last}.")


def _write_in_space(path: PathLike, track: LandmarkTrack, recording: Recording | None, overwrite: bool) -> None:
    markups.write_points(path, track_points.points_in_space(track), overwrite=overwrite)


def _write_on_cine(path: PathLike, track: FetalTrack, recording: Recording | None, overwrite: bool) -> None:
    markups.write_points(path, track_points.points_on_cine(track, _needed(path, recording)), overwrite=overwrite)


def _write_tk(path: PathLike, track: FetalTrack, recording: Recording | None, overwrite: bool) -> None:
    tk.write_tk(path, track, _needed(path, recording).frames.shape[1:], overwrite=overwrite)


WRITERS: dict[type[Track], dict[str, Callable[..., None]]] = {
    FetalTrack: {".json": _write_on_cine, ".tk": _write_tk},
    LandmarkTrack: {".json": _write_in_space},
}


def _needed(path: PathLike, recording: Recording | None) -> Recording:
    if recording is None:
        raise FileError(path, "must state the size of the image or of its pixels", track_points.GIVE_RECORDING)
    return recording


def _some(path: Path, found: list[Item]) -> list[Item]:
    if not found:
        raise FileError(path, "has no rows or points; add at least one.")
    return found


def _from_points(path: Path, points: list[markups.Point], recording: Recording | None) -> Track:
    """Every point is an anchor, as in a table with no `anchored` column."""
    named, on_curves = ([point for point in points if (point.curve is None) == wanted] for wanted in (True, False))
    if pixel := track_points.pixel_size(path, points, recording):
        if on_curves:
            raise FileError(path, "holds a curve, which only a 3D recording takes; give a list of points.")
        hearts, structures = track_points.cine_rows(path, named, pixel)
        companions = {"structures": _table(structures, FetalTrack.COMPANIONS["structures"])} if structures else {}
        return replace(_table(hearts, FetalTrack), companions=companions)
    frames = {point.curve: int(point.notes["frame"]) for point in on_curves}
    curves = [Contours.of_curve(frames[name], name, at) for name, at in markups.curves_of(path, on_curves).items()]
    columns: Any = {name: [value for curve in curves for value in getattr(curve, name)] for name in Contours.columns()}
    companions = {"contours": Contours.from_columns(**columns)} if curves else {}
    return replace(_table(track_points.landmark_rows(path, named), LandmarkTrack), companions=companions)


def _slicerheart_rows(path: Path, name: str | None) -> list[Row] | None:
    """One recording's rows under our own names, or None if the table is not SlicerHeart's."""
    tables = {tuple(renamed): renamed for renamed in FROM_SLICERHEART}
    if (required := first_header(path, list(tables))) is None:
        return None
    renamed = tables[tuple(required)]
    rows = _some(path, read_rows(path, required, numeric=required[2:]))
    files = {row.text("file") for row in rows}
    if len(files) > 1:
        alike = {file for file in files if f"/{file}".endswith(f"/{name}") or f"/{name}".endswith(f"/{file}")}
        files = {name} if name in files else alike
        if len(files) != 1:
            raise FileError(path, "holds the points of several recordings; keep only this one's rows.")
    counts: Counter[tuple[str, str]] = Counter()  # a curve's points are numbered only by their order
    kept = []
    for row in (row for row in rows if row.text("file") in files):
        cells = {ours: row.cells[theirs] for theirs, ours in renamed.items()}
        if "contour" in cells:
            cells["point"] = str(counts[cells["frame"], cells["contour"]])
            counts[cells["frame"], cells["contour"]] += 1
        kept.append(replace(row, cells=cells))
    return kept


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
    if rows and "anchored" in rows[0].cells:
        return table
    if "contour" in layout.KEYS:
        _require_one_spelling(rows, [value["contour"] for value in values])
    return table.all_anchored()


def _require_one_spelling(rows: list[Row], names: list[str]) -> None:
    """A slip in a typed table would split one contour into two."""
    spellings: dict[str, str] = {}
    for row, name in zip(rows, names, strict=True):
        if (first := spellings.setdefault(_squeezed(name), name)) != name:
            raise row.error(f"contour {name!r} is {first!r} further up; spell it one way.")


def _anchor_columns(groups: Iterable[tuple[str, ...]]) -> set[str]:
    return {name for group in groups for name in group}


def _values(row: Row, layout: Any) -> dict[str, Any]:
    words = {name: WORDS_FOR_CODES[word] for name in CODES if (word := row.text(name).lower()) in WORDS_FOR_CODES}
    row = replace(row, cells={**row.cells, **words}) if words else row
    values: dict[str, Any] = {
        name: _name(row, layout, name) if name in TEXT_COLUMNS else row.number(name) for name in layout.columns()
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
    if layout is Outlines and values["point"] not in range(1, OUTLINE_POINTS + 1):
        raise row.error(f"point is {row.text('point')!r}; number the points of an outline from 1 to {OUTLINE_POINTS}.")
    if "point" in values and not (values["point"] >= 0 and values["point"].is_integer()):
        raise row.error(f"point is {row.text('point')!r}; number the points of a contour from 0.")
    if values.get("contour") == "":
        raise row.error("the contour has no name; give it one.")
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


def _name(row: Row, layout: Any, column: str) -> str:
    text = row.text(column)
    spelt = _squeezed(text).replace("center", "centre")
    return next((name for name in OWN_NAMES.get((layout, column), ()) if _squeezed(name) == spelt), text)


@lru_cache
def _squeezed(name: str) -> str:
    return re.sub(r"[\s_.\-\u200b]", "", unicodedata.normalize("NFKC", name).casefold())
