"""A row of the speed table, and the rows that both trackers have."""

import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.in_slicer import correct, slicer_user
from benchmarks.inputs import corrections, overrulings
from benchmarks.timing import alone, seconds
from echotrack.cases import Table

COLUMNS = ["work", "time", "measured", "at most", "met", "peak MB", "peer", "times as fast"]
CORRECTION_S = 0.5


class Unit(NamedTuple):
    name: str
    seconds: float


SECOND = Unit("s", 1.0)


@dataclass(frozen=True)
class Row:
    work: str
    seconds: float
    peak_bytes: float | None = None
    most: float | None = None  # the target, in `unit`
    unit: Unit = SECOND
    peer_seconds: float | None = None  # for the same work, where the peer was run
    least_lead: float | None = None  # the target for how many times as fast as the peer

    def cells(self):
        lead = self.peer_seconds and self.peer_seconds / self.seconds
        checks = [self.seconds <= self.most * self.unit.seconds] if self.most else []
        checks += [lead >= self.least_lead] if lead and self.least_lead else []
        wanted = f" (at least {self.least_lead})" if self.least_lead else ""
        return [
            self.work,
            f"{self.seconds:.3g} s" if self.seconds >= 0.1 else f"{1000 * self.seconds:.3g} ms",
            None if self.unit is SECOND else self._in_unit(self.seconds),
            self.most and f"{self.most:.3g} {self.unit.name}",
            ("yes" if all(checks) else "NO") if checks else None,
            self.peak_bytes and round(self.peak_bytes / 1e6),
            self.peer_seconds and self._in_unit(self.peer_seconds),
            f"{lead:.1f}{wanted}" if lead else wanted and f"peer not run{wanted}",
        ]

    def _in_unit(self, taken):
        ratio = taken / self.unit.seconds
        return f"{ratio:.{0 if ratio >= 100 else 1 if ratio >= 10 else 2}f} {self.unit.name}"


def table(title, parts):
    """Each part gives rows, and may fill the folder that it is given."""
    rows = []
    for part in parts:
        with tempfile.TemporaryDirectory() as folder:
            rows += [row.cells() for row in part(Path(folder))]
    return Table(title, COLUMNS, rows)


def correction_rows(kind, title, path):
    runs = [alone(_correction_seconds, kind, path) for _ in range(2)]
    for what in sorted(runs[0][0]):
        taken = min(times[what] for times, _ in runs)
        yield Row(f"{title}: a correction in Slicer, {what}", taken, runs[0][1], CORRECTION_S)


def _correction_seconds(kind, path):
    """The slowest of each sort. Drags add up, as a user's do; each of the others starts from the plain track."""
    with slicer_user(kind) as user:
        logic = user.logic
        track = logic.track(logic.open(path))

        def undone(anchor):
            taken = seconds(partial(correct, logic, anchor), 1)
            logic.undo()
            logic.wait()
            return taken

        times = {what: max(map(undone, anchors)) for what, anchors in overrulings(track).items()}
        times["a drag"] = max(seconds(partial(correct, logic, anchor), 1) for anchor in corrections(track, 8))
        return times
