"""Tracks from a user's anchors, with no model.

Every anchored frame is tracked from on its own, and a landmark's runs are blended by their nearness in time. So each
anchor is met exactly and bends the track smoothly, and a new anchor costs only its own run.
"""

from dataclasses import replace

import numpy as np

from echotrack.errors import InputError
from echotrack.tee.detection.landmarks import learn_from_one_frame
from echotrack.tee.following import methods
from echotrack.tee.following.methods import TrackingTask, Trajectories
from echotrack.tracks import LandmarkTrack

_TOGETHER_MM = 42.0  # landmarks farther apart than this are not taken to move as one


def anchor_table(anchors: LandmarkTrack, frame_numbers: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The names, and the anchors' positions as (T, N, 3), NaN where there is none."""
    names = anchors.names
    table = np.full((len(frame_numbers), len(names), 3), np.nan)
    for frame, name, point in zip(anchors.frame, anchors.landmark, anchors.ras_mm, strict=True):
        if not name:
            raise InputError(f"The anchor on frame {frame} has no landmark name; give each point one.")
        cell = table[frame - frame_numbers[0], names.index(name)]
        if np.any(np.abs(cell - point) > 1e-6):
            raise InputError(f"Frame {frame} has two different anchors for {name}; keep one.")
        cell[:] = point
    return names, table


class AnchoredRuns:
    def __init__(self, method: str, seed: int) -> None:
        self._method, self._seed = method, seed
        self._kept: dict[tuple, Trajectories] = {}

    def follow(self, task: TrackingTask, names: list[str], anchor_points: np.ndarray) -> dict[str, Trajectories]:
        """Each landmark's points (T, 3) and confidence (T,), from its anchors `anchor_points` (T, N, 3)."""
        is_set = np.isfinite(anchor_points[..., 0])
        points, confidence, total = np.zeros(anchor_points.shape), np.zeros(is_set.shape), np.zeros(is_set.shape)
        # A landmark's main anchor is on the frame that has the most: the one that the user chose to start from.
        main = (is_set * is_set.sum(axis=1, keepdims=True)).argmax(axis=0)
        runs = {}
        for start in np.flatnonzero(is_set.any(axis=1)).tolist():
            for group in _groups(anchor_points[start]):
                spans = [_span(is_set[:, n], start, start == main[n]) for n in group]
                first, stop = min(span.start for span in spans), max(span.stop for span in spans)
                key = (first, start, stop, anchor_points[start, group].tobytes())
                part = replace(task, frames=task.frames[first:stop], intervals_s=task.intervals_s[first : stop - 1])
                run = runs[key] = self._kept.get(key) or self._run(part, start - first, anchor_points[start, group])
                for column, (n, span) in enumerate(zip(group, spans, strict=True)):
                    rows = np.array(span)
                    reliability = np.clip(run.confidence[rows - first, column], 0.02, 1)
                    weight = reliability**2 / ((rows - start) ** 2 + 1e-9)
                    points[rows, n] += weight[:, None] * run.points[rows - first, column]
                    confidence[rows, n] += weight * reliability
                    total[rows, n] += weight
        self._kept = runs
        points, confidence = points / total[..., None], confidence / total
        return {name: Trajectories(points[:, n], confidence[:, n]) for n, name in enumerate(names)}

    def _run(self, task: TrackingTask, start: int, points: np.ndarray) -> Trajectories:
        if len(task.frames) == 1:
            return Trajectories(points[None], np.ones((1, len(points))))
        if self._method == "flow":
            return methods.flow_alone(task, start, points)
        task.progress("Learning from the anchors", 0.0)
        detector = learn_from_one_frame(task.frames[start], points, np.random.default_rng(self._seed))
        if self._method == "joint":
            return methods.joint_from_anchors(task, detector, start, points)
        return methods.papers_method(task, self._method, detector, points, np.eye(3), start)


def _span(is_set: np.ndarray, start: int, main: bool) -> range:
    """The frames that an anchor speaks for: those short of the landmark's next anchors, or all for its main one."""
    anchored = np.flatnonzero(is_set)
    first, stop = anchored[anchored < start].max(initial=-1) + 1, anchored[anchored > start].min(initial=len(is_set))
    return range(len(is_set)) if main else range(first, stop)


def _groups(points: np.ndarray) -> list[list[int]]:
    """The anchored ones of `points`, in groups that lie close together."""
    groups: list[list[int]] = []
    for n in np.flatnonzero(np.isfinite(points[:, 0])).tolist():
        near = (group for group in groups if np.linalg.norm(points[group] - points[n], axis=1).max() <= _TOGETHER_MM)
        if home := next(near, None):
            home.append(n)
        else:
            groups.append([n])
    return groups
