"""What one kind of recording gives to its page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

import numpy as np

from echotrack.cases import Table
from echotrack.measure.measurement import Summary
from echotrack.report.colours import Colour

if TYPE_CHECKING:
    from echotrack.report.charts import Chart


class FrameLink(int):
    """A frame's number in a table. Its cell and its row take the player to that frame."""


@dataclass(frozen=True)
class Figure:
    """A picture that is not one of the player's, such as a frame with its measuring lines."""

    title: str
    picture: np.ndarray  # (rows, cols, 3) RGB
    explanation: str = ""
    frame: int | None = None


@dataclass(frozen=True)
class PageParts:
    legend: str
    charts: list["Chart"]
    stills: Mapping[str, int]  # frames to look at, by title
    tables: list[Table]
    methods: str = ""  # what ran on this recording, and only that, as a paper would say it; [1] cites the kind's paper
    colours: Sequence[tuple[Colour, str]] = ()  # the key to the player's marks
    moments: Mapping[int, str] = field(default_factory=dict)  # for a frame's caption, such as "end-diastole"
    beat_starts: Sequence[int] = ()  # the frames that "next beat" goes to
    remarks: Mapping[str, str] = field(default_factory=dict)  # beside a measurement, by its name: "mean of 17 beats"
    doubts: Sequence[str] = ()  # what is in doubt in each of the summary's doubtful stretches
    figures: Sequence[Figure] = ()


class Overlay(Protocol):
    """A recording with its track drawn on it. `index` counts from the recording's first frame."""

    def picture(self, index: int) -> np.ndarray: ...
    def caption(self, index: int) -> str: ...
    def page_parts(self, summary: Summary) -> PageParts: ...
