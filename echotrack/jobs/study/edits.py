"""What a person typed into a result's tables, as cells that can be carried over to another track of the recording."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from echotrack.tracks import Track
from echotrack.tracks.table import TrackTable

Cell = tuple[str, tuple[Any, ...], str]  # the companion ("" for the track itself), the row's key, the column
Cells = Mapping[Cell, Any]
Rows = dict[tuple[Any, ...], dict[str, Any]]
ROW_REMOVED = ""  # in place of a column
RESAVED_TOLERANCE = 1e-6  # a spreadsheet that only opens and saves a table keeps at least nine digits


def differences(after: Track, before: Track) -> dict[Cell, Any]:
    """The cells of `after` that differ or are newly anchored, with None for unknown. A position counts as a whole."""
    cells: dict[Cell, Any] = {}
    for (name, table), (_, earlier) in zip(_tables(after), _tables(before), strict=True):
        rows, earlier_rows = _rows(table), _rows(earlier)
        cells |= {(name, key, ROW_REMOVED): None for key in earlier_rows.keys() - rows.keys()}
        for key, row in rows.items():
            old = earlier_rows.get(key, {"anchored": ""})
            columns = {column for column in row if column != "anchored" and not _same(row[column], old.get(column))}
            for word, covered in table.ANCHORS.items():
                if columns.intersection(covered) or word in set(row["anchored"].split()) - set(old["anchored"].split()):
                    columns.update(covered)
            cells |= {(name, key, column): row[column] for column in sorted(columns)}
    return cells


def amended(track: Track, cells: Cells) -> Track:
    """`track` with these cells. They are marked as a person's, so that tracking again keeps them."""
    tables = dict(_tables(track))
    for name in {name for name, _, _ in cells}:
        table, rows = tables[name], _rows(tables[name])
        own = {(key, column): value for (of, key, column), value in cells.items() if of == name}
        for (key, column), value in own.items():
            rows.setdefault(key, {**dict(zip(table.KEYS, key, strict=True)), "anchored": ""})[column] = value
        for key in {key for key, _ in own}:
            typed = [word for word, of in table.ANCHORS.items() if all(own.get((key, one)) is not None for one in of)]
            rows[key]["anchored"] = " ".join(dict.fromkeys([*rows[key]["anchored"].split(), *typed]))
        tables[name] = _table(table, [row for row in rows.values() if ROW_REMOVED not in row])
    main: Any = tables.pop("")
    return replace(main, findings=track.findings, companions=tables)


def dealt_with(cells: Cells, track: Track) -> dict[Cell, Any]:
    """Those of `cells` that `track` holds, or that a person has set anew in it."""
    if not cells:
        return {}
    tables = dict(_tables(track))
    rows = {name: _rows(table) for name, table in tables.items()}

    def is_dealt_with(name: str, key: tuple[Any, ...], column: str) -> bool:
        row = rows[name].get(key)
        if row is None or column == ROW_REMOVED:
            return row is None and column == ROW_REMOVED
        words = {word: columns for word, columns in tables[name].ANCHORS.items() if column in columns}
        together = [one for columns in words.values() for one in columns] or [column]
        is_set = not words.keys().isdisjoint(row["anchored"].split())
        return is_set or all(_same(row[one], cells.get((name, key, one))) for one in together)

    return {cell: value for cell, value in cells.items() if is_dealt_with(*cell)}


def as_json(cells: Cells) -> list[Any]:
    return [[name, list(key), column, value] for (name, key, column), value in cells.items()]


def from_json(stored: list[Any]) -> dict[Cell, Any]:
    return {(name, tuple(key), column): value for name, key, column, value in stored}


def _tables(track: Track) -> Iterator[tuple[str, TrackTable]]:
    yield "", track
    yield from ((name, track.companion(name)) for name in track.COMPANIONS)


def _rows(table: TrackTable) -> Rows:
    columns = {name: list(map(_known, getattr(table, name).tolist())) for name in table.columns()}
    columns["anchored"] = table.anchored.tolist()
    return {key: {name: cells[row] for name, cells in columns.items()} for row, key in enumerate(table.row_keys())}


def _table(like: TrackTable, rows: list[dict[str, Any]]) -> TrackTable:
    rows = sorted(rows, key=lambda row: row["frame"])
    table = like.from_columns([row["frame"] for row in rows])
    for number, row in enumerate(rows):
        for column, value in row.items():
            if value is not None:
                getattr(table, column)[number] = value
    return table


def _known(value: Any) -> Any:
    return None if value == "" or value != value else value


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, float) and isinstance(second, float):
        return math.isclose(first, second, rel_tol=RESAVED_TOLERANCE, abs_tol=RESAVED_TOLERANCE)
    return bool(first == second)
