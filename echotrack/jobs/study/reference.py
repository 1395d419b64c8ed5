"""A table of values that were measured by other means, such as CT."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from echotrack.errors import FileError
from echotrack.io.tables import Row, read_rows, read_text
from echotrack.jobs.study.study import Study
from echotrack.jobs.study.tables.dictionary import is_quantity
from echotrack.kinds import KINDS


def set_reference(study: Study, path: Path, notify: Callable[[str], None] = lambda notice: None) -> None:
    """Store the table's values with their cases, in place of any earlier ones.

    It has a `subject` or a `recording` column, and columns named as in `cohort.csv`.
    """
    summaries = [case.summary for case in study.in_natural_order() if case.summary]
    declared = (one for summary in summaries for one in KINDS[study.kind].measurements(summary))
    names = {one.name.lower(): one.name for one in declared if is_quantity(one)}
    rows, by = _rows(path, list(names))
    columns = [column for column in (rows[0].cells if rows else ()) if column in names]
    if not columns:
        example = next(iter(names.values()), "heart_rate_bpm")
        raise FileError(path, f"has no values under a measurement's name in cohort.csv, such as `{example}`; add one.")
    if others := [column for column in rows[0].cells if column and column not in (*columns, "subject", "recording")]:
        notify(f"{path}: not measurements of this study, and passed over: {', '.join(others)}.")

    values: dict[str, dict[str, float]] = {}
    for row in rows:
        numbers = {names[column]: number for column in columns if math.isfinite(number := row.number(column))}
        if values.setdefault(row.text(by).casefold(), numbers) != numbers:
            raise row.error(f"this {by} has other values on an earlier line; keep one.")
    with study.locked():
        labels = {name: (one.subject if by == "subject" else name).casefold() for name, one in study.entries.items()}
        known = set(labels.values())
        unknown = [row.text(by) for row in rows if row.text(by).casefold() not in known]
        if len(unknown) == len(rows):
            raise FileError(path, f"names no {by} of this study; use the names in cohort.csv.")
        if unknown:
            notify(f"{path}: not in this study, and passed over: {', '.join(map(repr, unknown))}.")
        study.entries = {
            name: replace(one, reference=values.get(labels[name], {})) for name, one in study.entries.items()
        }
        study.reference_by = by
        study.save()


def _rows(path: Path, names: list[str]) -> tuple[list[Row], str]:
    try:
        return read_rows(path, ["recording"], numeric=names), "recording"
    except FileError as error:
        try:
            return read_rows(path, ["subject"], numeric=names), "subject"
        except FileError as other:
            has_recording = "recording" in read_text(path).casefold()
            raise (error if has_recording else other) from None
