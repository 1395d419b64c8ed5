"""The five methods. Each gives the landmarks on every frame, in scan coordinates, with a confidence."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from echotrack.measure.tee_landmarks import CLICK_ERROR_MM, confidence_of
from echotrack.progress import Progress, reporting
from echotrack.tee.contours.hinges import onto_edge, shifted, steadily_sized
from echotrack.tee.detection.landmarks import SEARCH_MM, Candidates, Detector, learn_from_one_frame
from echotrack.tee.detection.localisation import RootDetection, spread
from echotrack.tee.detection.model import Model
from echotrack.tee.detection.shapes import rigid
from echotrack.tee.following import belief, flow
from echotrack.tee.following.motion import (
    LOST_MATCH,
    TEMPLATE_FRAMES,
    RootMotion,
    follow_points,
    follow_root,
    register_to_median,
    restarted,
    some_clear_frames,
)
from echotrack.tee.image.scans import Frame
from echotrack.threads import thread_map

Result = TypeVar("Result")

_PLACING_FRAMES = 7  # with the motion known, more frames place a path no better
_CONSENSUS_STAGES = (0, 1, 1, 2, 2)  # enough to settle, wherever the search left the points
_UNREFINED_MM = 1.0  # the error of landmarks that only the regressions have placed, on phantoms
_MISNAMED_MM = 3.0  # the error to expect for each unit of doubt about the pose
_PATHFINDERS = 3  # of a group of anchors, how many get a tree: they only have to say where the whole group went
# A frame's motion is unsure if it matches this much worse than the median: always below the first bound,
# and never above the second.
_WORSE_THAN_USUAL, _UNSURE_MATCH = 0.25, (LOST_MATCH, 0.45)
_GAIN_FROM_MEDIAN = 0.22  # in the match of a frame that lies right, from being part of the template
# What `joint` may use. The accuracy benchmark leaves each out in turn.
EVIDENCE = frozenset({"trees", "regressions", "edges"})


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


def joint_from_anchors(task: TrackingTask, start: int, points: np.ndarray, rng: np.random.Generator) -> Trajectories:
    """The tissue that lies at `points` (N, 3) on frame `start`."""
    pathfinders = points[spread(len(points), _PATHFINDERS)]
    learn = partial(learn_from_one_frame, task.frames[start], pathfinders, rng)
    motion = _root_motion(task, learn, start, pathfinders, np.eye(3))
    tracked, match = follow_points(motion, points, task.threads)
    return Trajectories(tracked, confidence_of(np.hypot(CLICK_ERROR_MM, _tracking_error_mm(motion, match))))


def joint_from_model(
    task: TrackingTask, model: Model, root: RootDetection, evidence: frozenset[str] = EVIDENCE
) -> Trajectories:
    """Image motion gives the shape of each landmark's path. The regressions, which see the whole root, say where the
    path lies; and the edge network puts a hinge on the wall."""
    start, locator = root.frames[0], model.locator
    turn = rigid(locator.shape.pose(root.points[0], root.side))
    motion = _root_motion(task, (lambda: model.detector) if "trees" in evidence else None, start, root.points[0], turn)
    # The first median still leans towards frame `start`. A second one's matches would flatter frames that went astray.
    motion = replace(register_to_median(motion, task.threads), match=motion.match)
    tracked = motion.carry(root.points[0])
    clear = some_clear_frames(motion.match, _PLACING_FRAMES)
    frames, weights = [task.frames[t] for t in clear], np.clip(motion.match[clear], 0.01, 1)[:, None] ** 2
    seen = tracked[clear]
    # Hinges that the network has squared up need only the finer regressions.
    for stage in _CONSENSUS_STAGES[2 * model.on_edge :] if "regressions" in evidence else ():
        seen = locator.stages[stage].apply(frames, locator.shape, tracked[clear, None], np.array([root.side]))[:, 0]
        tracked += _robust_mean(seen - tracked[clear], weights)
    scatter_mm = np.median(np.linalg.norm(seen - tracked[clear], axis=-1), axis=0)
    placement_mm = np.full(len(scatter_mm), _UNREFINED_MM)
    on_edge = model.on_edge and "edges" in evidence
    # Placed before their own windows are chosen, so that these hold the same tissue wherever the search ended.
    if on_edge:
        tracked = shifted(tracked, root.side, onto_edge(frames, tracked[clear], root.side)[0])
    tracked, match = follow_points(motion, tracked[start], task.threads)
    if on_edge:
        tracked = steadily_sized(tracked, motion.match)
        shifts, placement_mm = onto_edge(frames, tracked[clear], root.side)
        tracked = shifted(tracked, root.side, shifts)
    naming_mm = _MISNAMED_MM * (1 - root.probability + root.rival / 2)
    squared = placement_mm**2 + scatter_mm**2 + naming_mm**2 + _tracking_error_mm(motion, match) ** 2
    return Trajectories(tracked, confidence_of(np.sqrt(squared)))


def _root_motion(
    task: TrackingTask, detector: Callable[[], Detector] | None, start: int, points: np.ndarray, turn: np.ndarray
) -> RootMotion:
    """Where the motion is unsure, the candidates that belief propagation chooses may correct it.

    Elsewhere the trees' votes only add error to the regressions and the edges, so `detector` is called only for
    such frames.
    """
    task.measure_contrast()
    motion = follow_root(task.frames, start, points.mean(axis=0), task.progress)
    unsure = np.flatnonzero(motion.match < np.clip(np.median(motion.match) - _WORSE_THAN_USUAL, *_UNSURE_MATCH))
    if detector and len(unsure):
        # A lost motion may have run anywhere, so the search is centred where the nearest sure frame has the points.
        sure = np.setdiff1d(np.arange(len(task.frames)), unsure)
        predicted = motion.carry(points)[sure[np.abs(unsure[:, None] - sure).argmin(axis=1)]]
        some = replace(task, frames=[task.frames[t] for t in unsure])
        found = some.detect(detector(), predicted, turn, np.full(len(unsure), SEARCH_MM))
        intervals_s = np.diff(np.cumsum([0, *task.intervals_s])[unsure])
        chosen, probability = belief.select_together(found, predicted, intervals_s)
        weights = probability / (probability.sum(axis=1, keepdims=True) + 0.05)
        moved = (weights[..., None] * (chosen - predicted)).sum(axis=1)
        motion = restarted(motion, unsure, predicted.mean(axis=1) + moved)
    registered = register_to_median(motion, task.threads)
    # Unsure frames may have gone astray together, and then match a median of which they are a large part.
    registered.match[unsure] = np.minimum(registered.match[unsure], motion.match[unsure] + _GAIN_FROM_MEDIAN)
    return registered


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
