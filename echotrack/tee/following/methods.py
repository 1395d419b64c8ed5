"""The five methods. Each gives the landmarks on every frame, in scan coordinates, with a confidence."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from echotrack.measure.tee_landmarks import confidence_of
from echotrack.progress import Progress, reporting
from echotrack.tee.detection.landmarks import SEARCH_MM, Candidates, Detector
from echotrack.tee.detection.localisation import Locator, RootDetection
from echotrack.tee.detection.shapes import rigid
from echotrack.tee.following import belief, flow
from echotrack.tee.following.motion import (
    TEMPLATE_FRAMES,
    RootMotion,
    follow_points,
    follow_root,
    register_to_median,
    some_clear_frames,
)
from echotrack.tee.image.sampling import untransform
from echotrack.tee.image.scans import Frame
from echotrack.threads import thread_map

Result = TypeVar("Result")

_NEAR_MM = 5  # how far from the image's own motion the joint method looks, where that motion is sure
_DETECTED_FRAMES = 7  # with the motion known, more frames place a path no better
_CONSENSUS_STAGES = (0, 0, 1, 1, 1, 1, 2, 2, 2, 2)  # enough to settle, wherever the search left the points


@dataclass(frozen=True, eq=False)
class Trajectories:
    points: np.ndarray  # (T, N, 3)
    confidence: np.ndarray  # (T, N)


@dataclass(frozen=True, eq=False)
class TrackingTask:
    """A stretch of frames, with the settings that every method shares."""

    frames: list[Frame]
    intervals_s: np.ndarray
    candidates: int
    fusion_weight: float
    threads: int | None
    progress: Progress

    def each(self, stage: str, work: Callable[[int], Result], count: int) -> list[Result]:
        return list(reporting(thread_map(work, range(count), self.threads), count, stage, self.progress))

    def measure_contrast(self) -> None:
        """Frames do so when first asked, but the trackers ask one frame at a time."""
        self.each("Measuring contrast", lambda t: self.frames[t].contrast, len(self.frames))

    def detect(self, detector: Detector, expected: np.ndarray, turn: np.ndarray, reach: np.ndarray) -> list[Candidates]:
        def work(t: int) -> Candidates:
            return detector.detect(self.frames[t], expected[t], turn, int(reach[t]), self.candidates)

        return self.each("Detecting landmarks", work, len(self.frames))


def papers_method(
    task: TrackingTask,
    method: str,
    detector: Detector,
    expected: np.ndarray,
    turn: np.ndarray,
    anchor_frame: int | None,
) -> Trajectories:
    """One of the paper's four configurations, searching around `expected`, which an anchor frame shows exactly."""
    count = len(task.frames)
    reach = np.full(count, SEARCH_MM)
    found = task.detect(detector, np.broadcast_to(expected, (count, *expected.shape)), turn, reach)
    start = anchor_frame or 0
    if anchor_frame is not None:
        exact = np.repeat(expected[:, None], task.candidates, axis=1)
        found[start] = Candidates(exact, np.ones(exact.shape[:2]))
    average = np.array([frame.probability.mean(axis=1) for frame in found])
    if method == "detector":
        return Trajectories(np.array([frame.mean for frame in found]), average)
    if method != "bp":
        task.measure_contrast()
    if method == "flow":
        clouds = np.array([frame.points for frame in found])
        detections = clouds, np.array([frame.probability for frame in found])
        tracked, match = flow.follow(task.frames, start, clouds[start], detections, task.fusion_weight, task.progress)
        return Trajectories(tracked.mean(axis=2), np.maximum(average, match.mean(axis=2)))
    chosen, probability = belief.select(found, task.intervals_s)
    if method == "bp":
        return Trajectories(chosen, probability)
    tracked, match = flow.follow(
        task.frames, start, chosen[start], (chosen, probability), task.fusion_weight, task.progress
    )
    return Trajectories(tracked, np.clip((probability + match) / 2, 0, 1))


def flow_alone(task: TrackingTask, start: int, points: np.ndarray) -> Trajectories:
    """Lucas-Kanade from `points` (N, 3) on frame `start`, with no detector."""
    task.measure_contrast()
    tracked, match = flow.follow(task.frames, start, points, None, 1, task.progress)
    variance = np.zeros(match.shape)
    for before, after in flow.outwards(start, len(tracked)):
        variance[after] = variance[before] + (0.4 + 4 * (1 - match[after]) ** 2) ** 2
    return Trajectories(tracked, confidence_of(np.sqrt(variance)))


def joint_from_anchors(task: TrackingTask, detector: Detector, start: int, points: np.ndarray) -> Trajectories:
    """The tissue that lies at `points` on frame `start`."""
    motion = _compose(task, detector, start, points, np.eye(3))[0]
    tracked, match = follow_points(motion, points, task.threads)
    return Trajectories(tracked, confidence_of(np.hypot(0.6, _tracking_error_mm(motion, match))))


def joint_from_model(task: TrackingTask, locator: Locator, detector: Detector, root: RootDetection) -> Trajectories:
    """Image motion gives the shape of each landmark's path; the detections say where the path lies."""
    start, side = root.frames[0], np.array([root.side])
    turn = rigid(locator.shape.pose(root.points[0], root.side))
    motion, looked_at, chosen, probability = _compose(task, detector, start, root.points[0], turn)
    weights = np.clip(motion.match[looked_at], 0.01, 1)[:, None] ** 2 * (0.3 + probability)
    seen = (chosen + motion.carry(root.points[0])[looked_at]) / 2
    points = motion.warps[start, :, 3] + _robust_mean(untransform(motion.warps[looked_at], seen), weights)
    tracked, match = follow_points(motion, points, task.threads)
    frames = [task.frames[t] for t in looked_at]
    for stage in _CONSENSUS_STAGES:
        seen = locator.stages[stage].apply(frames, locator.shape, tracked[looked_at, None], side)[:, 0]
        tracked += _robust_mean(seen - tracked[looked_at], weights)
    scatter = np.median(np.linalg.norm(seen - tracked[looked_at], axis=-1), axis=0)
    placement = 0.4 + scatter + (1 - probability.mean(axis=0)) + 3 * (1 - root.probability + root.rival / 2)
    return Trajectories(tracked, confidence_of(np.hypot(placement, _tracking_error_mm(motion, match))))


def _compose(
    task: TrackingTask, detector: Detector, start: int, points: np.ndarray, turn: np.ndarray
) -> tuple[RootMotion, np.ndarray, np.ndarray, np.ndarray]:
    """The root's motion; and some frames, with the candidates chosen along that motion and their probabilities.

    The frames are a few clear ones and those where the motion is unsure. There, the candidates may correct it.
    """
    task.measure_contrast()
    motion = follow_root(task.frames, start, points.mean(axis=0), task.progress)
    unsure = motion.match < np.clip(np.median(motion.match) - 0.25, 0.25, 0.45)
    looked_at = np.union1d(some_clear_frames(motion.match, _DETECTED_FRAMES), np.flatnonzero(unsure))
    predicted, reach = motion.carry(points)[looked_at], np.where(unsure[looked_at], SEARCH_MM, _NEAR_MM)
    found = replace(task, frames=[task.frames[t] for t in looked_at]).detect(detector, predicted, turn, reach)
    chosen, probability = belief.select_together(
        found, predicted, np.diff(np.cumsum([0, *task.intervals_s])[looked_at])
    )
    hints = np.zeros((len(task.frames), 3))
    hints[looked_at] = (probability[..., None] * (chosen - predicted)).sum(axis=1) / (
        probability.sum(axis=1)[:, None] + 0.05
    )
    return register_to_median(motion, hints, task.threads), looked_at, chosen, probability


def _tracking_error_mm(motion: RootMotion, match: np.ndarray) -> np.ndarray:
    """The error to expect where the root's window or a point's own matches badly, or worse than it usually does."""
    # Each frame is part of the median that it is matched to. Take that out, for the correlation between frames.
    views = min(len(match), TEMPLATE_FRAMES)
    between = (views * np.maximum(motion.match, 0) ** 2 - 1) / (views - 1) if views > 1 else np.ones(1)
    root = 10 * np.maximum(0.45 - between, 0) + 5 * np.maximum(np.median(motion.match) - 0.1 - motion.match, 0)
    own = 4 * np.maximum(np.maximum(np.quantile(match, 0.7, axis=0) - 0.08, 0.6) - match, 0)
    return np.hypot(root[:, None], own)


def _robust_mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Over the frames of (T, N, 3)."""
    mean = np.median(values, axis=0)
    for _ in range(4):
        trust = weights / (1 + ((values - mean) ** 2).sum(axis=-1) / 1.5**2)
        mean = (trust[..., None] * values).sum(axis=0) / trust.sum(axis=0)[:, None]
    return mean
