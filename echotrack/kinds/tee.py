"""The aortic root in 4D TEE."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from echotrack.io.pixels import volume_pixels
from echotrack.kinds.kind import Kind
from echotrack.measure.measurement import Measurement, Summary
from echotrack.measure.tee import measurements, per_frame, summarise
from echotrack.measure.tee_landmarks import Landmarks
from echotrack.methods import TEE_METHODS
from echotrack.recordings import Volumes
from echotrack.tracks import LandmarkTrack

if TYPE_CHECKING:
    from echotrack.report.parts import Overlay

# SlicerHeart's own names, so that scripts written for its export read ours.
LANDMARK_COLUMNS = ("Filename", "Phase", "Valve", "FrameNumber", "LandmarkLabel", "LandmarkR", "LandmarkA", "LandmarkS")
PHASES = {"end_diastole_frame": "ED", "mid_systole_frame": "MS", "end_systole_frame": "ES"}


class Tee(Kind):
    name, title, target, tracked = "tee", "Aortic root in 4D TEE", "aortic root", "The landmarks"
    citation = (
        "Scutaru M. Robust anatomy detection using tracking algorithms in 4D echocardiography. "
        "Transilvania University of Braşov."
    )
    methods, track_type = TEE_METHODS, LandmarkTrack
    sample: ClassVar = 9, {}
    details: ClassVar = {"landmarks.csv": LANDMARK_COLUMNS}

    def library(self) -> ModuleType:
        from echotrack import tee

        return tee

    def with_pixels(self, recording: Volumes, stored: np.ndarray) -> Volumes:
        return replace(recording, frames=volume_pixels(Path("This sequence"), stored))

    def summarise(self, track: LandmarkTrack, provenance: Summary) -> dict[str, Any]:
        return summarise(track, key_frames=provenance["settings"].get("key_frames"))

    def per_frame(self, track: LandmarkTrack, provenance: Summary) -> dict[str, np.ndarray]:
        return per_frame(track, key_frames=provenance["settings"].get("key_frames"))

    def measurements(self, summary: Summary) -> Sequence[Measurement[Any]]:
        return measurements(summary["landmarks"], has_systole=summary["mid_systole_frame"] is not None)

    def detail_rows(
        self, table: str, name: str, subject: str, track: Callable[[], LandmarkTrack], summary: Summary
    ) -> Iterator[list[Any]]:
        """Like the measurements, this leaves out a landmark on the frames where it is lost."""
        phases, landmarks = {summary.get(key): phase for key, phase in PHASES.items()}, Landmarks.of(track())
        for row, column in np.argwhere(np.isfinite(landmarks.points).all(axis=2)):
            frame, point = int(landmarks.frames[row]), landmarks.points[row, column]
            yield [name, phases.get(frame, ""), "aortic", frame, landmarks.names[column], *point]

    def overlay(self, recording: Volumes, track: LandmarkTrack, summary: Summary) -> "Overlay":
        from echotrack.report.tee_overlay import TeeOverlay

        return TeeOverlay(recording, track, summary["settings"].get("key_frames"))
