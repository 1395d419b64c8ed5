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
from echotrack.measure.tee_curves import Curve, spline
from echotrack.measure.tee_landmarks import Landmarks, named_hinges
from echotrack.methods import TEE_METHODS
from echotrack.recordings import Volumes
from echotrack.tracks import HINGES, LandmarkTrack
from echotrack.tracks.landmarks import ANNULUS, TRACED

if TYPE_CHECKING:
    from echotrack.report.parts import Overlay

# SlicerHeart's own names, so that scripts written for its export read ours.
LANDMARK_COLUMNS = ("Filename", "Phase", "Valve", "FrameNumber", "LandmarkLabel", "LandmarkR", "LandmarkA", "LandmarkS")
CURVE_COLUMNS = ("Filename", "Phase", "FrameNumber", "Valve", *(f"AnnulusContour{end}" for end in (*"XYZ", "Label")))
LANDMARKS, CURVES = "landmarks.csv", "AnnulusContourCurvePoints.csv"
PHASES = {"end_diastole_frame": "ED", "mid_systole_frame": "MS", "end_systole_frame": "ES"}


class Tee(Kind):
    name, title, target = "tee", "Aortic root in 4D TEE", "aortic root"
    citation = (
        "Scutaru M. Robust anatomy detection using tracking algorithms in 4D echocardiography. "
        "Transilvania University of Braşov."
    )
    methods, track_type = TEE_METHODS, LandmarkTrack
    sample: ClassVar = 9, {"mirrored": False}
    details: ClassVar = {LANDMARKS: LANDMARK_COLUMNS, CURVES: CURVE_COLUMNS}

    def library(self) -> ModuleType:
        from echotrack import tee

        return tee

    def with_pixels(self, recording: Volumes, stored: np.ndarray) -> Volumes:
        return replace(recording, frames=volume_pixels(Path("This sequence"), stored))

    def summarise(self, track: LandmarkTrack, provenance: Summary) -> dict[str, Any]:
        return summarise(track, key_frames=provenance["settings"].get("key_frames"))

    def per_frame(self, track: LandmarkTrack, summary: Summary) -> dict[str, np.ndarray]:
        return per_frame(track, key_frames=summary["settings"].get("key_frames"))

    def measurements(self, summary: Summary) -> Sequence[Measurement[Any]]:
        return measurements(
            summary["landmarks"], summary.get("contours", ()), has_systole=summary["mid_systole_frame"] is not None
        )

    def detail_rows(
        self, table: str, name: str, subject: str, track: Callable[[], LandmarkTrack], summary: Summary
    ) -> Iterator[list[Any]]:
        """Like the measurements, these leave out a landmark or a curve on the frames where it is lost."""
        phases = {summary[key]: phase for key, phase in PHASES.items() if summary.get(key) is not None}
        rows = _landmark_rows if table == LANDMARKS else _curve_rows
        return ([name, *row] for row in rows(track(), phases))

    def overlay(self, recording: Volumes, track: LandmarkTrack, summary: Summary) -> "Overlay":
        from echotrack.report.tee_overlay import TeeOverlay

        return TeeOverlay(recording, track, summary["settings"].get("key_frames"))


def _landmark_rows(track: LandmarkTrack, phases: dict[int, str]) -> Iterator[list[Any]]:
    landmarks = Landmarks.of(track)
    is_aortic = named_hinges(landmarks.names) or set(landmarks.names) & set(HINGES) or ANNULUS in track.contours.names
    for row, column in np.argwhere(np.isfinite(landmarks.points).all(axis=2)):
        frame, point = int(landmarks.frames[row]), landmarks.points[row, column]
        yield [phases.get(frame, ""), "aortic" if is_aortic else "unknown", frame, landmarks.names[column], *point]


def _curve_rows(track: LandmarkTrack, phases: dict[int, str]) -> Iterator[list[Any]]:
    """The annulus and the user's own curves at the key frames. The point nearest to each hinge has its label."""
    landmarks = Landmarks.of(track)
    hinges = named_hinges(landmarks.names) or []
    for name in (name for name in track.contours.names if name == ANNULUS or name not in TRACED):
        lines = spline(Curve.of(track.contours, name, landmarks.frames).points)
        for frame, line, points in zip(landmarks.frames.tolist(), lines, landmarks.points, strict=True):
            if frame in phases and np.isfinite(line).all():
                nearest = (int(np.linalg.norm(line - hinge, axis=1).argmin()) for hinge in points[hinges])
                labels = dict(zip(nearest, "LRN", strict=False)) if name == ANNULUS else {}
                valve = "aortic" if name == ANNULUS else name
                yield from (
                    [phases[frame], frame, valve, *point, labels.get(n, "")] for n, point in enumerate(line.round(2))
                )
