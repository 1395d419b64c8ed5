"""Agreement between a study's observers, its automatic results and outside reference values."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

from echotrack.jobs.study.review import ACCEPTED, StudyCase
from echotrack.jobs.study.tables.cohort import mean_of
from echotrack.jobs.study.tables.dictionary import is_quantity
from echotrack.jobs.study.tables.pairing import AUTOMATIC, REFERENCE, correction, readers
from echotrack.kinds.kind import Kind
from echotrack.measure.agreement import Comparison, Pair
from echotrack.tracks import csv_lines

AGREEMENT, CORRECTIONS, AGREEMENT_PAGE = "agreement.csv", "corrections.csv", "agreement.html"
REVIEWED = "the study's tables"
CORRECTION_COLUMNS = ("recording", "subject", "reader", "corrected", "rows_set", "mean_move", "greatest_move", "unit")
STATISTICS = ("icc", "icc_low", "icc_high", "bias", "bias_low", "bias_high", "sd", "lower_limit", "upper_limit")
AGREEMENT_COLUMNS = ("measurement", "unit", "first_reader", "second_reader", "pairs_taken", "pairs", "subjects")


class Rating(NamedTuple):
    """What one reader gave one recording, or one subject."""

    subject: str
    values: Mapping[str, Any]
    is_corrected: bool = False


class StudyAgreement:
    def __init__(self, kind: Kind, cases: Sequence[StudyCase], reference_by: str) -> None:
        self.corrections: list[dict[str, Any]] = []
        self._ratings: dict[str, dict[str, Rating]] = defaultdict(dict)  # by reader, then by recording
        spellings: dict[str, str] = {}
        counted = [case for case in cases if case.counts and (case.readings or case.entry.reference or reference_by)]
        for case in counted:
            for reader in readers(case):
                name = spellings.setdefault(reader.name.casefold(), reader.name)
                changes = correction(case, reader.result) if reader.result else None
                self._ratings[name][case.name] = Rating(case.subject, reader.summary, bool(changes and changes[0]))
                if changes:
                    row = case.name, case.subject, name, *changes
                    self.corrections.append(dict(zip(CORRECTION_COLUMNS, row, strict=True)))
        names = sorted(self._ratings, key=lambda name: (name != AUTOMATIC, name.casefold()))
        ratings = {name: self._ratings[name] for name in names}
        sides = [(*first, *second) for first, second in combinations(ratings.items(), 2)]
        sides += _against_reference(counted, ratings, reference_by)
        declared = {one.name: one for case in counted for one in kind.measurements(case.summary or {})}
        self.comparisons = [
            Comparison(measurement, first_name, second_name, pairs, first_name != REFERENCE)
            for measurement in filter(is_quantity, declared.values())
            for first_name, first, second_name, second in sides
            if (pairs := list(_pairs(measurement.name, first, second)))
        ]

    def tables(self) -> dict[str, bytes]:
        rows = [
            [one.measurement.name, one.measurement.unit.symbol, one.first, one.second, taken, *_figures(pairs, found)]
            for one in self.comparisons
            for taken, pairs, found in one.analyses
        ]
        return {
            AGREEMENT: csv_lines([(*AGREEMENT_COLUMNS, *STATISTICS), *rows]),
            CORRECTIONS: csv_lines([CORRECTION_COLUMNS, *(row.values() for row in self.corrections)]),
        }


def _figures(pairs: Sequence[Pair], found: Any) -> list[Any]:
    return [len(pairs), len({pair.subject for pair in pairs}), *(round(getattr(found, one), 4) for one in STATISTICS)]


def _pairs(name: str, first: Mapping[str, Rating], second: Mapping[str, Rating]) -> Iterator[Pair]:
    for label, one in first.items():
        other = second.get(label)
        if other and one.values.get(name) is not None and other.values.get(name) is not None:
            yield Pair(label, one.subject, one.values[name], other.values[name], one.is_corrected or other.is_corrected)


def _against_reference(
    cases: Sequence[StudyCase], ratings: Mapping[str, Mapping[str, Rating]], reference_by: str
) -> list[Any]:
    """A subject's reference is set against the mean of that subject's recordings."""
    by_subject = reference_by == "subject"
    reference = {
        case.subject if by_subject else case.name: Rating(case.subject, case.entry.reference)
        for case in cases
        if case.entry.reference
    }
    if not reference:
        return []
    if len(ratings) > 1:
        ratings = {**ratings, REVIEWED: _as_tabled(cases, by_subject)}
    names = {name for rating in reference.values() for name in rating.values}
    return [
        (REFERENCE, reference, reader, _subject_means(rated, names) if by_subject else rated)
        for reader, rated in ratings.items()
    ]


def _as_tabled(cases: Sequence[StudyCase], by_subject: bool) -> dict[str, Rating]:
    """As in the table by subject, an accepted recording displaces the subject's others."""
    found = (case for case in cases if case.summary and case.summary["found"])
    accepted = {case.subject for case in found if by_subject and case.status == ACCEPTED}
    shown = [case for case in cases if case.subject not in accepted or case.status == ACCEPTED]
    return {case.name: Rating(case.subject, case.summary or {}) for case in shown}


def _subject_means(rated: Mapping[str, Rating], names: set[str]) -> dict[str, Rating]:
    values = defaultdict(list)
    for rating in rated.values():
        values[rating.subject].append(rating.values)
    return {subject: Rating(subject, {name: mean_of(rows, name) for name in names}) for subject, rows in values.items()}
