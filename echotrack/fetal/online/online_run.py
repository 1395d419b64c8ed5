"""The paper's two variants over a whole clip, in a form that a correction does not have to start afresh."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from copy import deepcopy
from itertools import starmap
from threading import Lock

import numpy as np

from echotrack.fetal.model.potentials import Observation
from echotrack.fetal.online.lookout import Lookout, Report
from echotrack.fetal.online.particles import Estimate
from echotrack.fetal.online.per_frame import Observed, OnlineSetup, detect, thresholded
from echotrack.fetal.parameters import FilterParameters
from echotrack.progress import Progress, reporting
from echotrack.threads import made_ahead, thread_map
from echotrack.tracks import HIDDEN, FetalTrack

CHECKPOINTS, PARTICLES_KEPT = 12, 1_000_000  # at most, over all checkpoints
BYTES_KEPT = 128 * 2**20  # of feature planes


class OnlineRun(ABC):
    """One of the paper's methods, whose estimates the finder vets."""

    def __init__(self, setup: OnlineSetup) -> None:
        self.setup, self._lookout = setup, Lookout()
        self._estimates: list[Estimate] = []
        self._reports: list[Report] = []
        self._watching = Lock()  # a cancelled run's thread may still be a frame ahead

    def columns(self, anchors: FetalTrack, progress: Progress) -> dict[str, np.ndarray]:
        """A track's columns. `anchors` has a row for every frame."""
        estimates = list(reporting(self._bare(anchors), len(anchors.frame), "Tracking", progress))
        described = (anchors.is_filled("centre") | anchors.is_filled("view")) & (anchors.visible != HIDDEN)
        missed = (described | (anchors.visible > HIDDEN)) & np.array([one.log_odds <= 0 for one in self._reports])
        overruled = missed | np.any(missed & described)
        vetted = zip(self._reports, estimates, overruled, strict=True)
        return self.setup.columns([report.applied(estimate, overruled=own) for report, estimate, own in vetted])

    @abstractmethod
    def _bare(self, anchors: FetalTrack) -> Iterator[Estimate]:
        """An estimate for each frame, as in the paper."""

    def _watched_frames(self) -> Iterator[np.ndarray]:
        """The working frames, which the lookout sees as they first go by."""

        def watched(index: int, frame: np.ndarray) -> np.ndarray:
            with self._watching:
                if index == len(self._reports):
                    self._reports.append(self._lookout.report(frame, self.setup.times_s[index]))
            return frame

        return made_ahead(starmap(watched, enumerate(self.setup.working_frames())), self.setup.threads)


class FrameRun(OnlineRun):
    """`frame`, on which anchors have no bearing."""

    def _bare(self, anchors: FetalTrack) -> Iterator[Estimate]:
        yield from self._estimates
        observed, mask = (
            self.setup.observations(self._watched_frames(), len(self._estimates)),
            self.setup.reduction.mask,
        )
        if len(self._estimates) < len(anchors.frame):
            for estimate in thread_map(lambda pair: thresholded(detect(pair[0], mask)), observed, self.setup.threads):
                self._estimates.append(estimate)
                yield estimate


class FilterRun(OnlineRun):
    """`filter`. It keeps the particles at a few frames, so that a correction repeats only the frames after it."""

    def __init__(self, setup: OnlineSetup, parameters: FilterParameters, seed: int) -> None:
        super().__init__(setup)
        frames = len(setup.times_s)
        self._pins = np.zeros((frames, len(Estimate())))
        self._checkpoints = {0: setup.new_filter(parameters, seed)}
        self._spacing = frames // min(CHECKPOINTS, max(PARTICLES_KEPT // parameters.particles, 1)) + 1
        self._kept: list[tuple[np.ndarray, np.ndarray | None]] = []

    def _bare(self, anchors: FetalTrack) -> Iterator[Estimate]:
        pins = [self._pin(anchors, row) if words else Estimate() for row, words in enumerate(anchors.anchored)]
        same = np.isclose(pins, self._pins, rtol=0, atol=0, equal_nan=True).all(axis=1)
        first_changed = np.append(same, False).argmin()
        self._checkpoints = {frame: kept for frame, kept in self._checkpoints.items() if frame <= first_changed}
        start, self._pins = max(self._checkpoints), np.array(pins)
        engine, self._estimates = deepcopy(self._checkpoints[start]), self._estimates[:start]
        yield from self._estimates
        for frame, observed in enumerate(self._observations(start), start):
            if frame % self._spacing == 0:
                self._checkpoints[frame] = deepcopy(engine)
            self._estimates.append(engine.step(*observed, self.setup.intervals_s[frame], pins[frame]))
            yield self._estimates[-1]

    def _pin(self, anchors: FetalTrack, row: int) -> Estimate:
        """As `ParticleFilter.pin` takes it."""
        views, words = self.setup.model.views, anchors.anchored[row]
        if anchors.visible[row] == HIDDEN:  # a centre there is of something that is not a heart
            return Estimate(confidence=0)
        view = views.index(anchors.view[row]) if anchors.view[row] in views else -1
        visible = anchors.visible[row] if "visible" in words else 1 if "centre" in words or view >= 0 else np.nan
        x, y = self.setup.reduction.to_working(np.array([anchors.x_px[row], anchors.y_px[row]]))
        angles = np.radians(anchors.orientation_deg[row]), anchors.phase_rad[row]
        return Estimate(view, x, y, *angles, confidence=visible)

    def _observations(self, start: int) -> Iterator[Observed]:
        """Without looking again at as many of the first frames as there is room to keep."""
        for planes, flow in self._kept[start:]:
            yield Observation(self.setup.model, self.setup.reduction.mask.shape, planes), flow
        start = max(start, len(self._kept))
        for observation, flow in (
            self.setup.observations(self._watched_frames(), start) if start < len(self._pins) else []
        ):
            if len(self._kept) * observation.planes.nbytes < BYTES_KEPT:
                self._kept.append((observation.planes, flow))
            yield observation, flow
