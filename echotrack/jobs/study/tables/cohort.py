"""The tables by recording, by subject, and of beats or landmarks."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import chain
from statistics import fmean
from typing import Any
from weakref import WeakKeyDictionary

from echotrack.jobs.study.review import ACCEPTED, EXCLUDED, StudyCase, doubtful_frames
from echotrack.jobs.study.tables.dictionary import BY_SUBJECT, COHORT, DICTIONARY, OWN_COLUMNS, dictionary, is_quantity
from echotrack.kinds import KINDS
from echotrack.kinds.kind import Kind
from echotrack.tracks import csv_lines

LEADING = ("recording", "subject", "problem", "review_status", "observer", "exclusion_reason")
SUBJECT_LEADING = ("subject", "recordings", "accepted", "excluded", "measured", "based_on")
CALIBRATION = ("spacing_source", "frame_count", "frame_rate_hz", "time_source")
VIEWS_SEEN = "views_seen"
Row = dict[str, Any]


class CasePart:
    """One case's part of the tables. An excluded case keeps its row, but no measurement can slip into statistics."""

    def __init__(self, case: StudyCase) -> None:
        self.subject, self.status = case.subject, case.status
        self.carried = dict(case.entry.carried)
        self.measurements = []
        self.details: dict[str, bytes] = {}
        self.row: Row = dict(
            zip(LEADING, (case.name, case.subject, case.problem, case.status, case.observer, case.reason), strict=True)
        )
        if (summary := case.summary) is None or case.result is None:
            return
        kind, recording = KINDS[summary["kind"]], summary["recording"]
        if case.counts:
            self.measurements = list(kind.measurements(summary))
            self.row |= {name: summary.get(name) for one in self.measurements for name in one.names}
            self.row |= {"advice": summary.get("advice"), "doubtful_frames": doubtful_frames(summary)}
            track = cache(case.result.track)
            for table in kind.details:
                self.details[table] = csv_lines(kind.detail_rows(table, case.name, case.subject, track, summary))
        axes = kind.track_type.RECORDING.AXES
        spacing = recording["spacing_mm"] or [None] * len(axes)
        self.row |= {f"spacing_{axis}_mm": value for axis, value in zip(axes, spacing, strict=True)}
        self.row |= {name: recording[name] for name in CALIBRATION}
        self.row |= {
            "anchor_count": summary["anchor_count"],
            "hand_edited": case.result.is_edited,
            "method": summary["settings"].get("method"),
            "model_sha256": summary["model"] and summary["model"]["sha256"],
            "software_version": summary["software_version"],
        }


# A review saves after each correction, and must not format hundreds of unchanged cases again.
_PARTS: WeakKeyDictionary[StudyCase, CasePart] = WeakKeyDictionary()
_LINES: WeakKeyDictionary[CasePart, dict[str, tuple[object, bytes]]] = WeakKeyDictionary()


def part_of(case: StudyCase) -> CasePart:
    """Calling this ahead spreads the cost of the first `Tables`."""
    if case not in _PARTS:
        _PARTS[case] = CasePart(case)
    return _PARTS[case]


class Tables:
    def __init__(self, kind: Kind, cases: Sequence[StudyCase]) -> None:
        self._kind, self._parts = kind, {case.name: part_of(case) for case in cases}
        parts = sorted(self._parts.values(), key=lambda part: -len(part.row))
        declared = {one.name: one for part in parts for one in part.measurements}
        self._columns = dict.fromkeys(chain(LEADING, *(part.row for part in parts)))
        self._quantities = [name for name, one in declared.items() if is_quantity(one)]
        self._views = [VIEWS_SEEN] if VIEWS_SEEN in declared else []
        # A user's column gives way to one of ours with the same name.
        ours = {*self._columns, *OWN_COLUMNS}
        self._carried = {name: f"subject_{name}" if name in ours else name for part in parts for name in part.carried}
        self._layout = hash((*self._columns, None, *self._carried))
        self._members: dict[str, list[str]] = defaultdict(list)
        for name, part in self._parts.items():
            self._members[part.subject].append(name)

        cohort = [*self._columns, *self._carried.values()]
        by_subject = [*SUBJECT_LEADING, *self._views, *self._quantities, *self._carried.values()]
        headers = {COHORT: cohort, BY_SUBJECT: by_subject, **kind.details}
        self._headers = {name: csv_lines([header]) for name, header in headers.items()}
        self._dictionary = dictionary(headers, declared.values(), self._carried.values())
        self._cohort_lines = {name: self._cohort_line(part) for name, part in self._parts.items()}
        self._subject_lines = {subject: self._subject_line(subject) for subject in self._members}
        self._details: dict[str, bytes] = {}

    def update(self, case: StudyCase) -> bool:
        """Take in a change to one case. False if that needs other columns, and so new `Tables`."""
        part, before = part_of(case), self._parts[case.name]
        if not part.row.keys() <= self._columns.keys():
            return False
        self._parts[case.name], self._cohort_lines[case.name] = part, self._cohort_line(part)
        self._subject_lines[part.subject] = self._subject_line(part.subject)
        if part.details != before.details:
            self._details = {}
        return True

    def files(self) -> dict[str, bytes]:
        for table in self._kind.details.keys() - self._details.keys():
            self._details[table] = self._joined(table, (part.details.get(table, b"") for part in self._parts.values()))
        return {
            COHORT: self._joined(COHORT, self._cohort_lines.values()),
            BY_SUBJECT: self._joined(BY_SUBJECT, self._subject_lines.values()),
            **self._details,
            DICTIONARY: self._dictionary,
        }

    def _joined(self, table: str, lines: Iterable[bytes]) -> bytes:
        return b"".join([self._headers[table], *lines])

    def _cohort_line(self, part: CasePart) -> bytes:
        lines = _LINES.setdefault(part, {})
        if lines.get(COHORT, [None])[0] != self._layout:
            cells = [*map(part.row.get, self._columns), *map(part.carried.get, self._carried)]
            lines[COHORT] = self._layout, csv_lines([cells])
        return lines[COHORT][1]

    def _subject_line(self, subject: str) -> bytes:
        parts = [self._parts[name] for name in self._members[subject]]
        lines, state = _LINES.setdefault(parts[0], {}), (self._layout, parts[1:])
        if lines.get(BY_SUBJECT, [None])[0] != state:
            lines[BY_SUBJECT] = state, csv_lines([self._subject_cells(subject, parts)])
        return lines[BY_SUBJECT][1]

    def _subject_cells(self, subject: str, parts: Sequence[CasePart]) -> list[Any]:
        """Unreviewed results are never mixed with accepted ones."""
        statuses = [part.status for part in parts]
        found = [part for part in parts if part.row.get("found")]
        accepted = [part.row for part in found if part.status == ACCEPTED]
        rows = accepted or [part.row for part in found]
        views = dict.fromkeys(view for row in rows for view in (row.get(VIEWS_SEEN) or "").split(", ") if view)
        counts = len(parts), statuses.count(ACCEPTED), statuses.count(EXCLUDED), len(rows)
        return [
            subject,
            *counts,
            ACCEPTED if accepted else "not yet accepted" if rows else None,
            *(", ".join(views) for _ in self._views),
            *(mean_of(rows, name) for name in self._quantities),
            *(_one_value([part.carried.get(name) for part in parts]) for name in self._carried),
        ]


def mean_of(rows: Iterable[Mapping[str, Any]], name: str) -> float | None:
    known = [row[name] for row in rows if row.get(name) is not None]
    return round(fmean(known), 4) if known else None


def _one_value(values: Sequence[Any]) -> Any:
    """What differs between a subject's recordings, such as the week of a visit, has no one value."""
    given = {value for value in values if value is not None}
    return given.pop() if len(given) == 1 else None
