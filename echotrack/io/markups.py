"""Slicer's point lists, `.mrk.json` and `.fcsv`, as rows of a landmark track in RAS millimetres."""

import csv
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from echotrack.errors import FileError
from echotrack.io.limits import decoding
from echotrack.io.tables import Row, read_text

TO_RAS = {"RAS": (1, 1, 1), "0": (1, 1, 1), "LPS": (-1, -1, 1), "1": (-1, -1, 1)}
MILLIMETRES_PER = {"mm": 1.0, "um": 0.001}
FCSV_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
SLICER_3_COLUMNS = "label,x,y,z,sel,vis"
FCSV_STATUS_FIELD, FCSV_DEFINED = 14, "2"


def read_points(path: Path) -> list[Row]:
    text = read_text(path)
    with decoding(path, "is not a Slicer point list, or is damaged; save it again from the Markups module."):
        return _from_fcsv(path, text) if path.suffix.lower() == ".fcsv" else _from_json(path, text)


def _from_json(path: Path, text: str) -> list[Row]:
    rows: list[Row] = []
    for markup in json.loads(text)["markups"]:
        units = markup.get("coordinateUnits", "mm")
        units = units[0] if isinstance(units, list) else units  # a coded entry: value, scheme, meaning
        if units not in MILLIMETRES_PER:
            raise FileError(path, "has coordinates in a unit other than mm or um; save it again in mm.")
        scale = _to_ras(path, markup.get("coordinateSystem", "LPS")) * MILLIMETRES_PER[units]
        for number, point in enumerate(markup.get("controlPoints", []), start=1):
            if point.get("positionStatus", "defined") == "defined":
                x, y, z = np.array(point["position"], dtype=float) * scale
                row = _row(path, number, point.get("label", "").strip(), x, y, z)
                rows.append(replace(row, counted_as="point"))
    return rows


def _from_fcsv(path: Path, text: str) -> list[Row]:
    lines = text.splitlines()
    comments = [line[1:].partition("=") for line in lines if line.startswith("#")]
    header = {key.strip().lower(): value.strip().rstrip(",") for key, _, value in comments}
    is_versioned = "markups fiducial file version" in header
    scale = _to_ras(path, header.get("coordinatesystem", "LPS" if is_versioned else "RAS"))
    columns = header.get("columns", FCSV_COLUMNS if is_versioned else SLICER_3_COLUMNS).replace(" ", "").split(",")
    rows = []
    for number, line in enumerate(lines, start=1):
        if line.startswith("#") or not line.strip(", \t"):
            continue
        cells = [cell.strip() for cell in next(csv.reader([line]))]
        if cells[FCSV_STATUS_FIELD : FCSV_STATUS_FIELD + 1] in ([], [""], [FCSV_DEFINED]):
            point = Row(path, number, dict(zip(columns, cells, strict=False)), None)
            x, y, z = scale * [point.number(axis) for axis in "xyz"]
            rows.append(_row(path, number, point.text("label"), x, y, z))
    return rows


def _to_ras(path: Path, system: str) -> np.ndarray:
    if system.upper() not in TO_RAS:
        raise FileError(path, "is in neither RAS nor LPS coordinates; save it again from the Markups module.")
    return np.array(TO_RAS[system.upper()], dtype=float)


def _row(path: Path, line: int, label: str, *ras_mm: Any) -> Row:
    cells = dict(zip(("ras_r_mm", "ras_a_mm", "ras_s_mm"), (repr(float(value)) for value in ras_mm), strict=True))
    return Row(path, line, {"landmark": label, "anchored": "position", **cells})
