"""How long work reports its progress, and is cancelled."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

# Called on the caller's thread with a stage's name and the fraction of that stage done. It may raise `Cancelled`.
Progress = Callable[[str, float], None]


def silent(stage: str, fraction: float) -> None:
    """The default progress callback."""


def reporting(items: Iterable[Item], total: int, stage: str, progress: Progress) -> Iterator[Item]:
    """Yield `items`, reporting after each."""
    progress(stage, 0.0)
    for done, item in enumerate(items, start=1):
        yield item
        progress(stage, done / max(total, done))
