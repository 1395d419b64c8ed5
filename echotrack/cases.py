"""What training and evaluation take and give."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

RecordingKind = TypeVar("RecordingKind")
TrackKind = TypeVar("TrackKind")

# Like the built-in `map`. Cross-validation runs its folds through one, which a cluster can supply.
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]


@dataclass(frozen=True)
class Case(Generic[RecordingKind, TrackKind]):
    """A recording with its accepted track, loaded only when asked for. `load` must pickle."""

    subject: str
    load: Callable[[], tuple[RecordingKind, TrackKind]]


@dataclass(frozen=True)
class Table:
    """One table of an evaluation. None is an unknown value."""

    title: str
    columns: list[str]
    rows: list[list[str | float | None]]
    chart: str | None = None  # how a page draws it: "line", "bar" or "matrix"
    note: str = ""  # what a reader needs to know to read it
