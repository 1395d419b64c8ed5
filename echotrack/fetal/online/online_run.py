"""The paper's two variants over a whole clip, in a form that a correction does not have to start afresh."""

from collections.abc import Iterator
from copy import deepcopy

import numpy as np

from echotrack.fetal.image.working_frames import Reduction
from echotrack.fetal.model.model import Model
from echotrack.fetal.model.potentials import Observation
from echotrack.fetal.online.particles import Estimate, ParticleFilter
from echotrack.fetal.online.per_frame import (
    detect,
    estimate_columns,
    frame_times,
    observations,
    pins,
    thresholded,
    untimed,
)
from echotrack.fetal.parameters import FilterParameters
from echotrack.progress import Progress, reporting
from echotrack.recordings import Cine
from echotrack.threads import thread_map
from echotrack.tracks import FetalTrack

CHECKPOINTS, PARTICLES_KEPT = 12, 1_000_000
BYTES_KEPT = 128 * 2**20


class OnlineRun:
    """One clip at one radius, by `filter` or, without its parameters, by `frame`. It keeps what it found, and the
    filter's state at a few frames, so that a correction repeats only the frames after it."""

    def __init__(
        self,
        cine: Cine,
        reduction: Reduction,
        model: Model,
        radius: float,
        parameters: FilterParameters | None,
        seed: int,
        threads: int | None,
    ) -> None:
        self.cine, self.model, self.radius, self.threads = cine, model, radius, threads
        self.reduction, self.times_s = reduction.scaled(model.radius_px / radius), frame_times(cine)
        self._estimates: list[Estimate] = []
        self._pins = np.zeros((len(self.times_s), len(Estimate())))
        self._checkpoints: dict[int, ParticleFilter] = {}
        self._kept: list[tuple[np.ndarray, np.ndarray | None]] = []
        if parameters is not None:
            parameters = untimed(parameters) if cine.times_s is None else parameters
            self._checkpoints[0] = ParticleFilter(
                model.dynamics, parameters, self.reduction.mask, model.radius_px, np.random.default_rng(seed)
            )

    def columns(self, anchors: FetalTrack, progress: Progress) -> dict[str, np.ndarray]:
        """A track's columns. `anchors` has a row for every frame."""
        estimates = self._filtered(anchors) if self._checkpoints else self._detected()
        found = list(reporting(estimates, len(self.times_s), "Tracking", progress))
        columns = estimate_columns(found, self.model, self.reduction, self.radius)
        if self.cine.times_s is None:
            columns["heart_rate_bpm"][:] = np.nan
        if len(found) == 1:
            columns["phase_rad"][:] = columns["heart_rate_bpm"][:] = np.nan
        return columns

    def _observed(self, start: int) -> Iterator[tuple[Observation, np.ndarray | None]]:
        return observations(self.model, map(self.reduction.apply, self.cine.frames), self.times_s, self.threads, start)

    def _observed_once(self, start: int) -> Iterator[tuple[Observation, np.ndarray | None]]:
        """The same, without looking again at as many of the first frames as there is room to keep."""
        for planes, flow in self._kept[start:]:
            yield Observation(self.model, self.reduction.mask.shape, planes), flow
        start = max(start, len(self._kept))
        for observation, flow in self._observed(start) if start < len(self.times_s) else []:
            if len(self._kept) * observation.planes.nbytes < BYTES_KEPT:
                self._kept.append((observation.planes, flow))
            yield observation, flow

    def _detected(self) -> Iterator[Estimate]:
        yield from self._estimates
        if len(self._estimates) < len(self.times_s):
            observed, mask = self._observed(len(self._estimates)), self.reduction.mask
            for estimate in thread_map(lambda pair: thresholded(detect(pair[0], mask)), observed, self.threads):
                self._estimates.append(estimate)
                yield estimate

    def _filtered(self, anchors: FetalTrack) -> Iterator[Estimate]:
        pinned = list(pins(anchors, self.model, self.reduction))
        unchanged = np.isclose(pinned, self._pins, 0, 0, equal_nan=True).all(axis=1).cumprod().sum()
        self._checkpoints = {frame: kept for frame, kept in self._checkpoints.items() if frame <= unchanged}
        start, self._pins = max(self._checkpoints), np.array(pinned)
        engine, self._estimates = deepcopy(self._checkpoints[start]), self._estimates[:start]
        yield from self._estimates
        intervals_s = np.diff(self.times_s, prepend=self.times_s[0])
        spacing = len(pinned) // min(CHECKPOINTS, max(PARTICLES_KEPT // engine.parameters.particles, 1)) + 1
        for frame, observed in enumerate(self._observed_once(start), start):
            if frame % spacing == 0:
                self._checkpoints[frame] = deepcopy(engine)
            self._estimates.append(engine.step(*observed, intervals_s[frame], pinned[frame]))
            yield self._estimates[-1]
