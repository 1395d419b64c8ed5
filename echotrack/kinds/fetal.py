"""The fetal heart in 2D cines."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from echotrack.io.pixels import cine_pixels
from echotrack.kinds.kind import Kind
from echotrack.measure import fetal_structures
from echotrack.measure.fetal import MEASUREMENTS, summarise
from echotrack.measure.fetal_structures import FourChambers
from echotrack.measure.measurement import Measurement, Summary
from echotrack.methods import FETAL_METHODS
from echotrack.recordings import Cine
from echotrack.tracks import FetalTrack

if TYPE_CHECKING:
    from echotrack.report.parts import Overlay

BEAT_COLUMNS = ("end_diastole_frame", "end_systole_frame", "length_frames", "length_s", "irregular")
FRAME_COLUMNS = ("frame", "time_s", "view", "phase_rad", "heart_rate_bpm", "confidence")


class Fetal(Kind):
    name, title, target = "fetal", "Fetal heart", "heart"
    citation = (
        "Bridge CP, Ioannou C, Noble JA. Automated annotation and quantitative description of ultrasound videos "
        "of the fetal heart. Medical Image Analysis, 2017."
    )
    methods, track_type = FETAL_METHODS, FetalTrack
    sample: ClassVar = 0, {"planes": ("4C", "LVOT", "3V")}
    details: ClassVar = {"beats.csv": ("recording", "subject", "beat", *BEAT_COLUMNS)}

    def library(self) -> ModuleType:
        from echotrack import fetal

        return fetal

    def with_pixels(self, recording: Cine, stored: np.ndarray) -> Cine:
        if stored.dtype == np.uint8 and stored.ndim == 3:
            return replace(recording, frames=stored)
        pixels = cine_pixels(Path("This sequence"), stored, recording.times_s)
        if recording.colour_samples is not None:
            pixels["colour_samples"] = recording.colour_samples  # the file's own, as the command has them
        return replace(recording, **pixels)

    def summarise(self, track: FetalTrack, provenance: Summary) -> dict[str, Any]:
        recording = provenance["recording"]
        heart = summarise(track, mm_per_pixel=recording["spacing_mm"], times_trusted=recording.get("times_trusted"))
        structures = fetal_structures.summarise(FourChambers.of(track, {**provenance, **heart}))
        return {**heart, **structures, "unknown": {**heart.get("unknown", {}), **structures["unknown"]}}

    def per_frame(self, track: FetalTrack, summary: Summary) -> dict[str, np.ndarray]:
        structures = fetal_structures.per_frame(FourChambers.of(track, summary))
        return {name: getattr(track, name) for name in FRAME_COLUMNS} | structures

    def measurements(self, summary: Summary) -> Sequence[Measurement[Any]]:
        return [*MEASUREMENTS, *fetal_structures.MEASUREMENTS]

    def detail_rows(self, table: str, name: str, subject: str, track: object, summary: Summary) -> Iterator[list[Any]]:
        for number, beat in enumerate(summary["beats"], start=1):
            yield [name, subject, number, *map(beat.get, BEAT_COLUMNS)]

    def overlay(self, recording: Cine, track: FetalTrack, summary: Summary) -> "Overlay":
        from echotrack.report.fetal_overlay import FetalOverlay

        return FetalOverlay(recording, track, summary["settings"].get("m_mode_line"))
