"""The paper's two variants, which see one frame at a time: `frame` and `filter` (section 7.4)."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from echotrack.fetal.image.flow import Flow, RepeatDetector
from echotrack.fetal.image.working_frames import Reduction
from echotrack.fetal.model.features import cell_centres, pooled
from echotrack.fetal.model.model import Model
from echotrack.fetal.model.potentials import Observation
from echotrack.fetal.online.particles import BPM, Estimate, ParticleFilter
from echotrack.fetal.parameters import NOMINAL_FPS, POOLING, FilterParameters
from echotrack.recordings import Cine
from echotrack.threads import thread_map

VISIBLE_PROBABILITY = 0.65  # of the view forest; from the visibility curve on phantoms
PEAKS = 8  # of the coarse search, whose neighbours are then tried

Observed = tuple[Observation, np.ndarray | None]  # and how far the probe moved each cell since the frame before


class FramePairs:
    """Pairs each working frame with the last one that differs from it, since flow between repeats is empty."""

    def __init__(self) -> None:
        self._repeats = RepeatDetector()
        self._distinct: list[tuple[np.ndarray, float]] = []

    def add(self, frame: np.ndarray, time_s: float) -> tuple[np.ndarray | None, np.ndarray, float, bool]:
        """The earlier frame (None at the start), the later one, the seconds between them, and whether it is new."""
        is_new = not self._repeats.is_repeat(frame)
        if is_new:
            self._distinct = [*self._distinct[-1:], (frame, time_s)]
        (earlier, start_s), (later, end_s) = self._distinct[0], self._distinct[-1]
        return (earlier if end_s > start_s else None), later, end_s - start_s, is_new


def observe(model: Model, earlier: np.ndarray | None, frame: np.ndarray, interval_s: float, is_new: bool) -> Observed:
    if earlier is None:
        return Observation(model, frame.shape, model.features.planes(frame)), None
    flow = Flow.between(earlier, frame)
    planes = model.features.planes(frame, flow.own / np.float32(interval_s))
    return Observation(model, frame.shape, planes), flow.bulk if is_new else None


def detect(observation: Observation, mask: np.ndarray) -> Estimate:
    """The likeliest heart in one frame on its own. Its confidence is the forest's probability, however low."""
    model = observation.model
    inside = pooled(mask, POOLING)[::2, ::2] > 127
    inside[0, 0] |= not inside.any()
    # Every second cell is enough to find the peaks; their neighbours then decide where the highest is.
    coarse = model.view_forest.mean(model.features.on_lattice(observation.planes)[inside.ravel()])[:, 1:].max(axis=1)
    peaks = cell_centres(*(2 * np.argwhere(inside)[np.argsort(-coarse, kind="stable")[:PEAKS]].T))
    places = (peaks[:, None] + POOLING * (np.indices((3, 3)).reshape(2, -1).T - 1)).reshape(-1, 2)
    probabilities = observation.view_probabilities(places)
    best, view = divmod(int(probabilities.argmax()), len(model.views))
    phase, orientation, _ = observation.angles(places[best : best + 1], view)
    x, y = places[best]
    return Estimate(view, x, y, orientation.mean()[0], phase.mean()[0], confidence=float(probabilities[best, view]))


def thresholded(estimate: Estimate, threshold: float = VISIBLE_PROBABILITY) -> Estimate:
    return estimate if estimate.confidence >= threshold else Estimate(confidence=1 - estimate.confidence)


class OnlineSetup:
    """A recording as the paper's methods see it: scaled until a heart of `radius` x pixels has the model's size."""

    def __init__(self, cine: Cine, reduction: Reduction, model: Model, radius: float, threads: int | None) -> None:
        self.cine, self.model, self.radius, self.threads = cine, model, radius, threads
        self.reduction = reduction.scaled(model.radius_px / radius)
        self.times_s = np.arange(len(cine.frames)) / NOMINAL_FPS if cine.times_s is None else cine.times_s
        self.intervals_s = np.diff(self.times_s, prepend=self.times_s[0])

    def working_frames(self) -> Iterator[np.ndarray]:
        return map(self.reduction.apply, self.cine.frames)

    def observations(self, frames: Iterable[np.ndarray] | None = None, start: int = 0) -> Iterator[Observed]:
        """From frame `start` on. `frames` are the working frames from the first, if the caller reads them too."""
        pairs = map(FramePairs().add, frames or self.working_frames(), self.times_s)
        return thread_map(lambda pair: observe(self.model, *pair), islice(pairs, start, None), self.threads)

    def new_filter(self, parameters: FilterParameters, seed: int | list[int]) -> ParticleFilter:
        if self.cine.times_s is None:  # the true frame rate may be half or twice the nominal one
            limits_bpm = parameters.rate_limits_bpm[0] / 2, parameters.rate_limits_bpm[1] * 2
            parameters = replace(parameters, rate_limits_bpm=limits_bpm, rate_noise=parameters.rate_noise * 2)
        return ParticleFilter(self.model.dynamics, parameters, self.reduction.mask, self.model.radius_px, seed)

    def columns(self, estimates: list[Estimate]) -> dict[str, np.ndarray]:
        """A track's columns, each (frames,), in the recording's pixels."""
        views, x, y, orientation, phase, rate, confidence = np.array(estimates, dtype=float).T
        x, y = self.reduction.to_recording(np.column_stack([x, y])).T
        return {
            "visible": views >= 0,
            "view": np.array(self.model.views, dtype=object)[views.astype(int)],
            "x_px": x,
            "y_px": y,
            "radius_px": np.full(len(views), self.radius),
            "orientation_deg": np.degrees(orientation),
            "mirrored": np.full(len(views), np.nan),
            "phase_rad": phase,
            "heart_rate_bpm": np.where(self.cine.times_s is None, np.nan, rate / BPM),
            "confidence": confidence,
        }
