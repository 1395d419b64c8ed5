"""Tracks a cine by any of the three methods, and writes the result as a track."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from echotrack.anchors import usable_anchors
from echotrack.atomic import PathLike
from echotrack.errors import InputError, Remedy
from echotrack.fetal.finder.picture import SEARCH_EXTENT
from echotrack.fetal.image.working_frames import Reduction
from echotrack.fetal.libraries import single_threaded_libraries
from echotrack.fetal.model.model import Model
from echotrack.fetal.online.online_run import FilterRun, FrameRun, OnlineRun
from echotrack.fetal.online.per_frame import OnlineSetup
from echotrack.fetal.parameters import FilterParameters
from echotrack.fetal.smooth.smoothing import Search, Smoother
from echotrack.fetal.structures.tracker import StructureTracker
from echotrack.io.models import ModelFile, read_model
from echotrack.methods import FETAL_METHODS
from echotrack.progress import Progress, silent
from echotrack.recordings import Cine, sample_frames
from echotrack.tracks import HIDDEN, VISIBLE, FetalTrack

METHODS = tuple(FETAL_METHODS)
RADIUS_LIMITS = (0.02, 1.0)  # that a user may give, over the scan's size
MOST_PARTICLES = 1_000_000
DECIMALS = {
    "x_px": 2,
    "y_px": 2,
    "radius_px": 2,
    "orientation_deg": 1,
    "phase_rad": 3,
    "heart_rate_bpm": 1,
    "confidence": 3,
}


class Tracker:
    """Keeps what it learns from the pixels, so that tracking again with other anchors is quick.

    `radius` is in x pixels; by default it is found. `particles` is for the `filter` method. Without `structures`,
    `smooth` gives only the heart's own track, and is quicker.
    """

    def __init__(
        self,
        recording: Cine,
        *,
        model: ModelFile | PathLike | None = None,
        method: str | None = None,
        radius: float | None = None,
        spacing: Sequence[float] | None = None,
        fps: float | None = None,
        frames: tuple[int, int] | None = None,
        particles: int | None = None,
        structures: bool = True,
        seed: int = 0,
        threads: int | None = None,
    ) -> None:
        Cine.required(recording, "The fetal tracker takes a 2D cine; for volumes, use the TEE tracker.")
        self.method, self.radius, self.seed, self.threads = method or METHODS[0], radius, seed, threads
        if self.method not in METHODS:
            raise InputError(f"There is no method {method}", Remedy(f"choose from {', '.join(METHODS)}", "method"))
        self._filtering = FilterParameters() if particles is None else FilterParameters(particles=particles)
        if not 1 <= self._filtering.particles <= MOST_PARTICLES:
            raise InputError(f"The number of particles must be from 1 to {MOST_PARTICLES}, not {particles}.")
        self._whole = recording.with_spacing(spacing).with_fps(fps)
        self.recording = self._whole.excerpt(frames)
        self._with_structures = structures and self.method == "smooth"
        self._searches: dict[float, Search] = {}  # by their scale, and shared with the trackers of other models
        self._use(model)

    def with_model(self, model: ModelFile | PathLike | None) -> "Tracker":
        """A tracker of the same recording that shares all that no model has a part in: frames, probe and finder."""
        other = copy(self)
        other._use(model)
        return other

    def _use(self, model: ModelFile | PathLike | None) -> None:
        self.model = model if isinstance(model, ModelFile) else read_model("fetal", model)
        self._model = Model.from_file(self.model)
        if self._model.network is None and self.method == "smooth":
            raise InputError("This model holds only the paper's forests", Remedy("choose frame or filter", "method"))
        self._smoother: Smoother | None = None
        self._online: OnlineRun | None = None
        self._structures: StructureTracker | None = None

    @cached_property
    def reduction(self) -> Reduction:
        return Reduction.of(self.recording, sample_frames(self.recording))

    def track(self, anchors: FetalTrack | None = None, *, progress: Progress = silent) -> FetalTrack:
        """A row for each frame, in the recording's pixels, that passes through every anchored value."""
        given = self._on_every_frame(anchors)
        for radius in [*given.radius_px[np.isfinite(given.radius_px)], *([] if self.radius is None else [self.radius])]:
            self.check_radius(radius)
        with single_threaded_libraries():
            if self.method == "smooth":
                columns, findings = self._whole_clip(progress).columns(given, progress)
            else:
                columns, findings = self._frame_by_frame(given, progress), {}
            heart = finished(columns, given, {**findings, "scan_area_px": self.reduction.area.tolist()})
            return self._structure_tracker().added_to(heart, anchors, progress) if self._with_structures else heart

    def check_radius(self, radius: float) -> None:
        """Refuses a radius, in x pixels, that no heart in this scan could have."""
        smallest, largest = np.multiply(RADIUS_LIMITS, self.reduction.extent_px)
        if not smallest <= radius <= largest:
            raise InputError(
                f"A radius of {radius:g} pixels does not fit this scan; give one from {smallest:.0f} to {largest:.0f}."
            )

    def _on_every_frame(self, anchors: FetalTrack | None) -> FetalTrack:
        cine = self.recording
        table = FetalTrack.from_columns(cine.frame_numbers, time_s=cine.times_s)
        if anchors is not None:
            anchors = usable_anchors(anchors, self._whole, cine)
            for word, names in FetalTrack.ANCHORS.items():
                rows = anchors.rows(anchors.is_filled(word))
                for name in names:
                    getattr(table, name)[rows.frame - cine.first_frame] = getattr(rows, name)
        return table.all_anchored()

    def _search(self, progress: Progress) -> Search:
        scale = max(SEARCH_EXTENT / self.reduction.extent_px, self._model.radius_px / (self.radius or np.inf))
        if scale not in self._searches:
            self._searches[scale] = Search.of(self.recording, self.reduction.scaled(scale), self.threads, progress)
        return self._searches[scale]

    def _whole_clip(self, progress: Progress) -> Smoother:
        if self._smoother is None:
            self._smoother = Smoother(self._search(progress), self._model, self.radius, self.threads)
        return self._smoother

    def _structure_tracker(self) -> StructureTracker:
        if self._structures is None:
            self._structures = StructureTracker(self.recording, self.reduction.area, self._model.points, self.threads)
        return self._structures

    def _frame_by_frame(self, anchors: FetalTrack, progress: Progress) -> dict[str, np.ndarray]:
        anchored = anchors.radius_px[np.isfinite(anchors.radius_px) & (anchors.visible != HIDDEN)]
        radius = float(np.median(anchored)) if len(anchored) else self.radius or self._whole_clip(progress).radius
        if self._online is None or self._online.setup.radius != radius:
            setup = OnlineSetup(self.recording, self.reduction, self._model, radius, self.threads)
            self._online = FrameRun(setup) if self.method == "frame" else FilterRun(setup, self._filtering, self.seed)
        return self._online.columns(anchors, progress)


def finished(columns: dict[str, np.ndarray], anchors: FetalTrack, findings: dict[str, Any]) -> FetalTrack:
    """The tracker's values, rounded and blank where the heart is hidden, with the anchors laid over them exactly."""
    hidden = np.where(np.isfinite(anchors.visible), anchors.visible == HIDDEN, ~columns["visible"].astype(bool))
    values = {name: np.round(columns[name], decimals) for name, decimals in DECIMALS.items()}
    for name, turn in (("orientation_deg", 360), ("phase_rad", 2 * np.pi)):
        values[name] = np.round(values[name] % turn, DECIMALS[name])
    values["mirrored"] = columns["mirrored"]
    values = {name: np.where(hidden & (name != "confidence"), np.nan, column) for name, column in values.items()}
    values |= {"view": np.where(hidden, "", columns["view"]), "visible": np.where(hidden, HIDDEN, VISIBLE)}
    for word, names in FetalTrack.ANCHORS.items():
        values |= {name: np.where(anchors.is_anchored(word), getattr(anchors, name), values[name]) for name in names}
    values["confidence"] = np.where(
        anchors.is_anchored("centre") | (anchors.visible == HIDDEN), 1, values["confidence"]
    )
    track = FetalTrack.from_columns(anchors.frame, time_s=anchors.time_s, findings=findings, **values)
    return replace(track, anchored=anchors.anchored)


def track(
    recording: Cine, *, anchors: FetalTrack | None = None, progress: Progress = silent, **options: Any
) -> FetalTrack:
    """The heart in every frame of a cine. `options` are those of `Tracker`."""
    return Tracker(recording, **options).track(anchors, progress=progress)
