"""The readers of a case: the automatic result and each accepted reading, with how far each was corrected."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from echotrack.jobs.study import edits
from echotrack.jobs.study.review import ACCEPTED, StudyCase, complete_summary
from echotrack.measure.measurement import Summary, rounded
from echotrack.results.stored import SUMMARY, Result
from echotrack.results.summary import read_json, scalar_measurements
from echotrack.tracks import Track, csv_lines

AUTOMATIC, REFERENCE = "automatic", "reference"
PAIR_COLUMNS = ("recording", "subject", "measurement", "first_reader", "second_reader", "first", "second", "difference")
POSITIONS = {"mm": ("ras_r_mm", "ras_a_mm", "ras_s_mm"), "px": ("x_px", "y_px")}
# The settings by which a person changes a measurement without placing an anchor.
CHOICES = ("spacing", "fps", "frames", "radius", "key_frames")


class Correction(NamedTuple):
    """How a reading differs from the automatic result. None is unknown."""

    is_corrected: bool  # whether its observer set anything
    rows_set: int
    mean_move: float | None = None  # of the track's points
    greatest_move: float | None = None
    move_unit: str = ""


@dataclass(frozen=True)
class Reader:
    name: str
    summary: Summary
    result: Result | None = None  # None for the automatic result


def readers(case: StudyCase) -> list[Reader]:
    """None for a case that is left out of statistics. A hand edit is a person's, so it is no part of `AUTOMATIC`."""
    if not case.counts:
        return []
    found = []
    if case.automatic:
        stored = complete_summary(case.as_tracked) if case.as_tracked else read_json(case.folder / SUMMARY)
        found.append(Reader(AUTOMATIC, stored))
    latest = {(one.observer.casefold(), one.blind): one for one in case.readings}
    for reading in latest.values():
        result = case.result if reading is case.reading and not reading.blind else reading.result
        if reading.status == ACCEPTED and result:
            is_ours = reading.observer.casefold() in (AUTOMATIC, REFERENCE)
            name = reading.observer + " (observer)" * is_ours + " (blind)" * reading.blind
            found.append(Reader(name, complete_summary(result), result))
    return found


def correction(case: StudyCase, result: Result) -> Correction:
    track, automatic = result.track(), case.as_tracked
    if automatic is None:
        return Correction(True, track.anchor_count)
    before = automatic.track()
    rows_set = {cell[:2] for cell in edits.differences(track.anchors(), before.anchors())}
    ours, theirs = ({name: one.summary["settings"].get(name) for name in CHOICES} for one in (result, automatic))
    unit = next(unit for unit, columns in POSITIONS.items() if columns[0] in track.columns())
    moves = _moves(track, before, POSITIONS[unit])
    mean, greatest = (rounded(reduce(moves)) if len(moves) else None for reduce in (np.mean, np.max))
    return Correction(bool(rows_set) or result.is_edited or ours != theirs, len(rows_set), mean, greatest, unit)


def pairs_table(cases: Sequence[StudyCase]) -> bytes:
    return csv_lines([PAIR_COLUMNS, *(row for case in cases for row in _pair_rows(case))])


def _pair_rows(case: StudyCase) -> Iterator[list[Any]]:
    for first, second in combinations(readers(case), 2):
        for name, value in scalar_measurements(first.summary).items():
            other = second.summary.get(name)
            if {type(value), type(other)} <= {int, float} and name != "mean_confidence":
                yield [case.name, case.subject, name, first.name, second.name, value, other, round(other - value, 9)]


def _moves(track: Track, before: Track, columns: Sequence[str]) -> np.ndarray:
    """The distance between the two tracks on each row where both have a position."""
    points = [
        dict(zip(one.row_keys(), np.column_stack([getattr(one, name) for name in columns]), strict=True))
        for one in (track, before)
    ]
    moves = np.array([np.linalg.norm(point - points[1][key]) for key, point in points[0].items() if key in points[1]])
    return moves[np.isfinite(moves)]
