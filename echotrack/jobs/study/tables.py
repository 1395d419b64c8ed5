"""The tables that a study hands to statistics software."""

from collections.abc import Iterator, Sequence
from itertools import chain, combinations
from typing import Any
from weakref import WeakKeyDictionary

from echotrack.jobs.study.review import ACCEPTED, EXCLUDED, StudyCase, doubtful_frames
from echotrack.kinds import KINDS
from echotrack.kinds.kind import Kind
from echotrack.results.summary import scalar_measurements
from echotrack.tracks import csv_lines

LEADING = ("recording", "subject", "problem", "review_status", "observer", "exclusion_reason")
PAIR_COLUMNS = ("recording", "subject", "measurement", "first_reader", "second_reader", "first", "second", "difference")


# A review saves after each correction, and must not format hundreds of unchanged cases again.
_FORMATTED: WeakKeyDictionary[StudyCase, "_Formatted"] = WeakKeyDictionary()


def tables(kind: Kind, cases: Sequence[StudyCase]) -> dict[str, bytes]:
    """An excluded case keeps its row, but none of its measurements can slip into the statistics."""
    parts = [formatted(case) for case in cases]
    rows = sorted((part.row for part in parts), key=len, reverse=True)
    columns = list(dict.fromkeys(chain(LEADING, *rows)))
    name, header = kind.details
    return {
        "cohort.csv": csv_lines([columns]) + b"".join(part.line(columns) for part in parts),
        name: csv_lines([header]) + b"".join(part.details for part in parts),
    }


class _Formatted:
    def __init__(self, case: StudyCase) -> None:
        self.row, self.details = _cohort_row(case), b""
        if case.summary and case.status != EXCLUDED:
            kind = KINDS[case.summary["kind"]]
            self.details = csv_lines(kind.detail_rows(case.name, case.subject, lambda: case.track, case.summary))
        self._columns: list[str] = []
        self._line = b""

    def line(self, columns: list[str]) -> bytes:
        if columns != self._columns:
            self._columns, self._line = columns, csv_lines([map(self.row.get, columns)])
        return self._line


def formatted(case: StudyCase) -> _Formatted:
    """The case's part of the tables. Calling this ahead spreads the cost of the first `tables`."""
    if case not in _FORMATTED:
        _FORMATTED[case] = _Formatted(case)
    return _FORMATTED[case]


def pairs(cases: Sequence[StudyCase]) -> bytes:
    return csv_lines(chain([PAIR_COLUMNS], *map(_pair_rows, cases)))


def _cohort_row(case: StudyCase) -> dict[str, Any]:
    values = (case.name, case.subject, case.problem, case.status, case.observer, case.reason)
    row: dict[str, Any] = dict(zip(LEADING, values, strict=True))
    if not case.summary:
        return row
    summary, recording = case.summary, case.summary["recording"]
    if case.status != EXCLUDED:
        row |= scalar_measurements(summary) | {
            "advice": summary.get("advice"),
            "doubtful_frames": doubtful_frames(summary),
        }
    axes = KINDS[summary["kind"]].track_type.RECORDING.AXES
    spacing = recording["spacing_mm"] or [None] * len(axes)
    row |= {f"spacing_{axis}_mm": value for axis, value in zip(axes, spacing, strict=True)}
    row |= {name: recording[name] for name in ("spacing_source", "frame_count", "frame_rate_hz", "time_source")}
    return row | {
        "anchor_count": summary["anchor_count"],
        "method": summary["settings"].get("method"),
        "model_sha256": summary["model"] and summary["model"]["sha256"],
        "software_version": summary["software_version"],
    }


def _pair_rows(case: StudyCase) -> Iterator[list[Any]]:
    readers = [("automatic", case.automatic.summary)] if case.automatic else []
    for reading in case.readings:
        if reading.status == ACCEPTED and reading.summary:
            readers.append((reading.observer + " (blind)" * reading.blind, reading.summary))
    for (first_reader, first), (second_reader, second) in combinations(readers, 2):
        for name, value in scalar_measurements(first).items():
            other = second.get(name)
            if {type(value), type(other)} <= {int, float} and name != "mean_confidence":
                readers_and_values = [first_reader, second_reader, value, other, round(other - value, 9)]
                yield [case.name, case.subject, name, *readers_and_values]
