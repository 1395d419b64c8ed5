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
from echotrack.fetal.online.particles import BPM, Estimate
from echotrack.fetal.parameters import NOMINAL_FPS, POOLING, FilterParameters
from echotrack.recordings import Cine
from echotrack.threads import thread_map
from echotrack.tracks import FetalTrack

VISIBLE_PROBABILITY = 0.65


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


def observe(
    model: Model, earlier: np.ndarray | None, frame: np.ndarray, interval_s: float, is_new: bool
) -> tuple[Observation, np.ndarray | None]:
    """A frame's potentials, and how far the probe moved each cell since the frame before."""
    if earlier is None:
        return Observation(model, frame.shape, model.features.planes(frame)), None
    flow = Flow.between(earlier, frame)
    planes = model.features.planes(frame, flow.own / np.float32(interval_s))
    return Observation(model, frame.shape, planes), flow.bulk if is_new else None


def observations(
    model: Model, frames: Iterable[np.ndarray], times_s: np.ndarray, threads: int | None, start: int = 0
) -> Iterator[tuple[Observation, np.ndarray | None]]:
    pairs = islice(map(FramePairs().add, frames, times_s), start, None)
    return thread_map(lambda pair: observe(model, *pair), pairs, threads)


def detect(observation: Observation, mask: np.ndarray) -> Estimate:
    """The likeliest heart in one frame on its own. Its confidence is the forest's probability, however low."""
    model = observation.model
    inside = pooled(mask, POOLING)[::2, ::2] > 127
    inside[0, 0] |= not inside.any()
    # Every second cell is enough to find the peaks; their neighbours then settle where the highest is.
    coarse = model.view_forest.mean(model.features.on_lattice(observation.planes)[inside.ravel()])[:, 1:].max(axis=1)
    peaks = cell_centres(*(2 * np.argwhere(inside)[np.argsort(-coarse, kind="stable")[:8]].T))
    places = (peaks[:, None] + POOLING * (np.indices((3, 3)).reshape(2, -1).T - 1)).reshape(-1, 2)
    probabilities = observation.view_probabilities(places)
    best, view = divmod(int(probabilities.argmax()), len(model.views))
    phase, orientation, _ = observation.angles(places[best : best + 1], view)
    x, y = places[best]
    return Estimate(view, x, y, orientation.mean()[0], phase.mean()[0], confidence=float(probabilities[best, view]))


def thresholded(estimate: Estimate, threshold: float = VISIBLE_PROBABILITY) -> Estimate:
    return estimate if estimate.confidence >= threshold else Estimate(confidence=1 - estimate.confidence)


def frame_times(cine: Cine) -> np.ndarray:
    return np.arange(len(cine.frames)) / NOMINAL_FPS if cine.times_s is None else cine.times_s


def untimed(parameters: FilterParameters) -> FilterParameters:
    """For a clip with no times, which is taken to run at `NOMINAL_FPS`: its true rate may be half or twice that."""
    slowest, fastest = parameters.rate_limits_bpm
    return replace(parameters, rate_limits_bpm=(slowest / 2, fastest * 2), rate_noise=parameters.rate_noise * 2)


def pins(anchors: FetalTrack, model: Model, reduction: Reduction) -> Iterator[Estimate]:
    """Each row of anchors, as `ParticleFilter.pin` takes it."""
    centres = reduction.to_working(np.column_stack([anchors.x_px, anchors.y_px]))
    for row, words in enumerate(anchors.anchored):
        view = model.views.index(anchors.view[row]) if anchors.view[row] in model.views else -1
        visible = anchors.visible[row] if "visible" in words else 1 if "centre" in words or view >= 0 else np.nan
        angles = np.radians(anchors.orientation_deg[row]), anchors.phase_rad[row]
        x, y = centres[row]
        yield Estimate(view, x, y, *angles, confidence=visible) if words else Estimate()


def estimate_columns(
    estimates: list[Estimate], model: Model, reduction: Reduction, radius: float
) -> dict[str, np.ndarray]:
    views, x, y, orientation, phase, rate, confidence = np.array(estimates, dtype=float).T
    x, y = reduction.to_recording(np.column_stack([x, y])).T
    return {
        "visible": views >= 0,
        "view": np.array(model.views, dtype=object)[views.astype(int)],
        "x_px": x,
        "y_px": y,
        "radius_px": np.full(len(views), radius),
        "orientation_deg": np.degrees(orientation),
        "mirrored": np.full(len(views), np.nan),
        "phase_rad": phase,
        "heart_rate_bpm": rate / BPM,
        "confidence": confidence,
    }
