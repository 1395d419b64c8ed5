"""A case of a study as a reviewer sees it."""

from dataclasses import dataclass
from functools import cached_property

from echotrack.measure.measurement import Summary
from echotrack.results.stored import Result
from echotrack.tracks import Track

UNREVIEWED, IN_PROGRESS, ACCEPTED, EXCLUDED = "unreviewed", "in progress", "accepted", "excluded"


class StoredReading:
    """One observer's work on one case."""

    def __init__(self, stored: Result) -> None:
        self.stored = stored
        self.observer: str = stored.record["observer"]
        self.blind: bool = stored.record["blind"]
        self.status: str = stored.record["status"]
        self.reason: str = stored.record["reason"]
        self.order: int = stored.record["order"]
        # A case can be excluded without ever having had a track.
        self.result = stored if "kind" in stored.summary else None
        self.summary = self.result.summary if self.result else None


@dataclass(frozen=True, eq=False)
class StudyCase:
    name: str
    subject: str
    problem: str  # why the last run gave it no new result, or empty
    automatic: Result | None
    readings: tuple[StoredReading, ...]  # the latest last

    @property
    def reading(self) -> StoredReading | None:
        """The one that the tables follow. A blind reading is a check on the others, so it counts only without them."""
        sighted = [one for one in self.readings if not one.blind]
        finished = [one for one in self.readings if one.status != IN_PROGRESS]
        return sighted[-1] if sighted else finished[0] if finished else None

    @property
    def result(self) -> Result | None:
        return (self.reading.result if self.reading else None) or self.automatic

    @property
    def summary(self) -> Summary | None:
        return self.result.summary if self.result else None

    @cached_property
    def track(self) -> Track | None:
        return self.result.track() if self.result else None

    @property
    def status(self) -> str:
        return self.reading.status if self.reading else UNREVIEWED

    @property
    def reason(self) -> str:
        return self.reading.reason if self.reading else ""

    @property
    def observer(self) -> str:
        return self.reading.observer if self.reading else ""

    @property
    def doubtful(self) -> bool:
        """Whether the automatic result is missing, found nothing, or has frames worth a second look."""
        return self.trust[0] < 3

    @property
    def trust(self) -> tuple[int, float, float]:
        """Sorts the cases that most need a look first."""
        if self.automatic is None:
            return 0, 0, 0
        summary = self.automatic.summary
        share, confidence = doubtful_frames(summary) / summary["recording"]["frame_count"], summary["mean_confidence"]
        return 1 if not summary["found"] else 2 if share else 3, -share, confidence or 0


def doubtful_frames(summary: Summary) -> int:
    return sum(last - first + 1 for first, last in summary["doubtful_stretches"])
