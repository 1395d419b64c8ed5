"""Slicer's point lists and curves: `.mrk.json`, `.fcsv`, and the table that its Markups module exports."""

import csv
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode

import numpy as np

from echotrack.atomic import PathLike, replacing
from echotrack.errors import FileError
from echotrack.io.limits import decoding
from echotrack.io.tables import Row, first_header, read_rows, read_text

SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/"
    "Modules/Loadable/Markups/Resources/Schema/markups-schema-v1.0.3.json#"
)
TO_RAS = {"RAS": (1, 1, 1), "0": (1, 1, 1), "LPS": (-1, -1, 1), "1": (-1, -1, 1)}
MILLIMETRES_PER = {"mm": 1.0, "um": 0.001}
FCSV_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
SLICER_3_COLUMNS = "label,x,y,z,sel,vis"
FCSV_STATUS_FIELD = 14
DEFINED, BEING_PLACED, UNSET = "defined", "preview", "undefined"
JSON_STATUSES = (DEFINED, BEING_PLACED, UNSET, "missing")
FCSV_STATUSES = {"": DEFINED, "2": DEFINED, "1": BEING_PLACED}
TABLE_STATUSES = {"1": DEFINED, "true": DEFINED, "yes": DEFINED, "0": UNSET, "false": UNSET, "no": UNSET}
TABLE_HEADERS = (("label", "l", "p", "s"), ("label", "r", "a", "s"))
FEWEST_CURVE_POINTS = 3


@dataclass(frozen=True)
class Point:
    """A control point. Its `notes` travel in its description, which Slicer keeps in each of its formats."""

    label: str
    ras_mm: np.ndarray  # (3,)
    notes: Mapping[str, str] = field(default_factory=dict)
    curve: str | None = None  # the name of the closed curve that it is on
    status: str = DEFINED
    place: tuple[str, int] = ("point", 0)  # in its file, for messages


def is_point_list(path: Path) -> bool:
    return path.suffix.lower() in (".json", ".fcsv") or first_header(path, TABLE_HEADERS) is not None


def read_points(path: Path) -> list[Point]:
    """The placed points. One that was still following the mouse may be anywhere, so it is refused."""
    read = {".json": _from_json, ".fcsv": _from_fcsv}.get(path.suffix.lower(), _from_table)
    with decoding(path, "is not a Slicer point list, or is damaged; save it again from the Markups module."):
        points = read(path)
    if unfinished := [point.label or f"point {point.place[1]}" for point in points if point.status == BEING_PLACED]:
        remedy = "in the Markups module, place or delete each, and save it again"
        raise FileError(path, f"has points that were still being placed ({', '.join(unfinished)}); {remedy}.")
    return [point for point in points if point.status == DEFINED]


def read_curve(path: PathLike) -> np.ndarray:
    """The control points (N, 3), in RAS millimetres, of a file that holds one closed curve or one list of points."""
    curves = curves_of(Path(path), read_points(Path(path)))
    if len(curves) != 1:
        raise FileError(path, f"holds {len(curves)} curves; save one in each file.")
    return next(iter(curves.values()))


def curves_of(path: Path, points: Sequence[Point]) -> dict[Any, np.ndarray]:
    """The positions (N, 3) under each curve's name."""
    names = dict.fromkeys(point.curve for point in points)
    curves = {name: np.array([point.ras_mm for point in points if point.curve == name]) for name in names}
    if any(len(curve) < FEWEST_CURVE_POINTS or not np.isfinite(curve).all() for curve in curves.values()):
        raise FileError(path, f"has a curve that lacks positions; give it at least {FEWEST_CURVE_POINTS} points.")
    return curves


def write_curves(path: PathLike, curves: Mapping[str, np.ndarray], *, overwrite: bool = True) -> None:
    """Write closed curves, each (N, 3) in RAS millimetres, as `.mrk.json`."""
    points = [Point("", ras_mm, curve=name) for name, curve in curves.items() for ras_mm in curve]
    write_points(path, points, overwrite=overwrite)


def write_points(path: PathLike, points: Sequence[Point], *, overwrite: bool = True) -> None:
    """Write a `.mrk.json`: one point list, then a closed curve for each name among the points."""
    markups = [
        {
            **({"type": "Fiducial"} if name is None else {"type": "ClosedCurve", "name": name}),
            "coordinateSystem": "LPS",
            "coordinateUnits": "mm",
            "controlPoints": [_control_point(point) for point in points if point.curve == name],
        }
        for name in dict.fromkeys(point.curve for point in points) or [None]
    ]
    with replacing(path, overwrite=overwrite) as temporary:
        temporary.write_text(json.dumps({"@schema": SCHEMA, "markups": markups}, indent=1) + "\n", encoding="ascii")


def _control_point(point: Point) -> dict[str, Any]:
    lps_mm = (point.ras_mm * TO_RAS["LPS"] + 0.0).tolist()
    return {"label": point.label, "description": urlencode(point.notes), "position": lps_mm, "positionStatus": DEFINED}


def _notes(description: str) -> dict[str, str]:
    """Ours always give the frame. Any other description is a person's."""
    notes = dict(parse_qsl(description))
    return notes if notes.get("frame", "").isdecimal() else {}


def _from_json(path: Path) -> list[Point]:
    points: list[Point] = []
    for count, markup in enumerate(json.loads(read_text(path))["markups"], start=1):
        units = markup.get("coordinateUnits", "mm")
        units = units[0] if isinstance(units, list) else units  # a coded entry: value, scheme, meaning
        if units not in MILLIMETRES_PER:
            raise FileError(path, "has coordinates in a unit other than mm or um; save it again in mm.")
        scale = _to_ras(path, markup.get("coordinateSystem", "LPS")) * MILLIMETRES_PER[units]
        curve = None
        if markup.get("type") == "ClosedCurve":
            curve = str(markup.get("name") or path.name.removesuffix(".json").removesuffix(".mrk"))
            curve += f" {count}" if any(point.curve == curve for point in points) else ""
        for point in markup.get("controlPoints", []):
            status = point.get("positionStatus", DEFINED)
            if status not in JSON_STATUSES:
                raise FileError(
                    path, f"point {len(points) + 1}: positionStatus must be one of {', '.join(JSON_STATUSES)}."
                )
            position = np.array(point["position"] if status == DEFINED else np.zeros(3), dtype=float).reshape(3)
            label, notes = point.get("label", "").strip(), _notes(point.get("description", ""))
            points.append(Point(label, position * scale, notes, curve, status, ("point", len(points) + 1)))
    return points


def _from_fcsv(path: Path) -> list[Point]:
    lines = read_text(path).splitlines()
    comments = [line[1:].partition("=") for line in lines if line.startswith("#")]
    header = {key.strip().lower(): value.strip().rstrip(",") for key, _, value in comments}
    is_versioned = "markups fiducial file version" in header
    scale = _to_ras(path, header.get("coordinatesystem", "LPS" if is_versioned else "RAS"))
    columns = header.get("columns", FCSV_COLUMNS if is_versioned else SLICER_3_COLUMNS).replace(" ", "").split(",")
    points = []
    for number, line in enumerate(lines, start=1):
        if line.startswith("#") or not line.strip(", \t"):
            continue
        cells = [cell.strip() for cell in next(csv.reader([line]))]
        status = FCSV_STATUSES.get("".join(cells[FCSV_STATUS_FIELD : FCSV_STATUS_FIELD + 1]), UNSET)
        row = Row(path, number, dict(zip(columns, cells, strict=False)), None)
        ras_mm, notes = scale * [row.number(axis) for axis in "xyz"], _notes(row.cells.get("desc", ""))
        points.append(Point(row.text("label"), ras_mm, notes, None, status, ("line", number)))
    return points


def _from_table(path: Path) -> list[Point]:
    """A table says only whether a point is defined. One that is not and yet has a position was being placed."""
    header = first_header(path, TABLE_HEADERS) or TABLE_HEADERS[0]
    axes, points = header[1:], []
    for row in read_rows(path, header, numeric=axes):
        ras_mm = _to_ras(path, "".join(axes)) * [row.number(axis) for axis in axes]
        status = TABLE_STATUSES.get(row.cells.get("defined", "1").lower().removesuffix(".0"))
        if status is None:
            raise row.error(f"defined is {row.text('defined')!r}; give 1 or 0, or delete the line if it is no point.")
        if status == UNSET and np.nan_to_num(ras_mm).any():
            status = BEING_PLACED
        notes = {"frame": row.text("frame")} if row.text("frame") else _notes(row.cells.get("description", ""))
        points.append(Point(row.text("label"), ras_mm, notes, None, status, ("line", row.line)))
    return points


def _to_ras(path: Path, system: str) -> np.ndarray:
    if system.upper() not in TO_RAS:
        raise FileError(path, "is in neither RAS nor LPS coordinates; save it again from the Markups module.")
    return np.array(TO_RAS[system.upper()], dtype=float)
