"""What differs between fetal and TEE work. Trackers and pictures load on first use, outside Slicer's process."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np

from echotrack.errors import FileError
from echotrack.io.track_files import read_track
from echotrack.measure.measurement import Measurement, Prominence, Summary
from echotrack.recordings import Recording
from echotrack.tracks import Track

if TYPE_CHECKING:
    from echotrack.report.parts import Overlay


class Kind(Protocol):
    name: ClassVar[str]
    title: ClassVar[str]
    target: ClassVar[str]  # what is looked for
    citation: ClassVar[str]
    methods: ClassVar[Mapping[str, str]]
    track_type: ClassVar[type[Track]]
    # Which test phantom is the sample, and how it is made.
    sample: ClassVar[tuple[int, Mapping[str, Any]]]
    details: ClassVar[Mapping[str, Sequence[str]]]  # the columns of a study's further tables, by file name

    def library(self) -> ModuleType:
        """`echotrack.fetal` or `echotrack.tee`, which offer the same names."""

    def with_pixels(self, recording: Any, stored: np.ndarray) -> Recording:
        """`recording` with these frames, of any pixel type."""

    def summarise(self, track: Any, provenance: Summary) -> dict[str, Any]:
        """The measurements of `summary.json`."""

    def per_frame(self, track: Any, summary: Summary) -> dict[str, np.ndarray]:
        """The columns of `frames.csv`."""

    def measurements(self, summary: Summary) -> Sequence[Measurement[Any]]:
        """The declarations of what that summary holds."""

    def detail_rows(
        self, table: str, name: str, subject: str, track: Callable[[], Any], summary: Summary
    ) -> Iterable[Sequence[Any]]:
        """One case's rows of one of `details`. `track` reads its track, which is slow."""

    def overlay(self, recording: Any, track: Any, summary: Summary) -> "Overlay":
        """The recording with its track drawn on it, and the rest of its page."""

    @property
    def default_method(self) -> str:
        return next(iter(self.methods))

    def facts(self, summary: Summary, least: Prominence) -> list[tuple[str, str]]:
        """Titles and values for the eye. Only a headline is shown when it is unknown."""
        return [
            (one.title, one.shown(summary))
            for one in self.measurements(summary)
            if one.prominence == Prominence.HEADLINE or (one.prominence >= least and summary.get(one.name) is not None)
        ]

    def read_track(self, path: Path, frame: int | None = None, **options: Any) -> Track:
        track = read_track(path, frame=frame, **options)
        if not isinstance(track, self.track_type):
            raise FileError(path, f"is not a {self.name} track; it belongs to the other kind of recording.")
        return track
