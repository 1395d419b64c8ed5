"""Tracks from a user's anchors, with no model.

Every anchored frame is tracked from on its own, and a landmark's runs are blended by their nearness in time. So each
anchor is met exactly and bends the track smoothly, and a new anchor costs only its own run.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from echotrack.errors import InputError
from echotrack.measure.tee_landmarks import confidence_of, error_of
from echotrack.tee.detection.landmarks import learn_from_one_frame
from echotrack.tee.following import methods
from echotrack.tee.following.methods import TrackingTask, Trajectories

_TOGETHER_MM = 42.0  # landmarks farther apart than this are not taken to move as one
_CONTRADICTION_MM = 8.0  # between an anchor and a sure run from another: three times the worst error on real scans
_SURE = 0.5
_SAME_SPOT_MM = 4.0


class Contradiction(NamedTuple):
    """An anchor that lies far from where its landmark's main anchor leads. Frames count from the first tracked one."""

    landmark: int
    frame: int
    main_frame: int
    apart_mm: float
    lies_on: int | None  # the other landmark that is there instead


def anchor_table(
    frames: np.ndarray, columns: Sequence[int], ras_mm: np.ndarray, frame_numbers: np.ndarray, names: Sequence[str]
) -> np.ndarray:
    """Anchors' positions as (T, names, 3), NaN where there is none."""
    table = np.full((len(frame_numbers), len(names), 3), np.nan)
    for frame, column, point in zip(frames, columns, ras_mm, strict=True):
        if not names[column]:
            raise InputError(f"The anchor on frame {frame} has no landmark name; give each point one.")
        cell = table[frame - frame_numbers[0], column]
        if np.any(np.abs(cell - point) > 1e-6):
            raise InputError(f"Frame {frame} has two different anchors for {names[column]}; keep one.")
        cell[:] = point
    return table


class AnchoredRuns:
    def __init__(self, method: str, seed: int) -> None:
        self._method, self._seed = method, seed
        self._kept: dict[tuple, Trajectories] = {}

    def follow(self, task: TrackingTask, anchor_points: np.ndarray) -> tuple[Trajectories, list[Contradiction]]:
        """From anchors (T, N, 3), which are NaN where there is none. Every landmark must have one."""
        is_set = np.isfinite(anchor_points[..., 0])
        # A landmark's main anchor is on the frame that has the most: the one that the user chose to start from.
        main = (is_set * is_set.sum(axis=1, keepdims=True)).argmax(axis=0)
        paths: list[dict[int, Trajectories]] = [{} for _ in main]
        runs = {}
        for start in np.flatnonzero(is_set.any(axis=1)).tolist():
            for group in _groups(anchor_points[start]):
                spans = [_span(is_set[:, n], start, start == main[n]) for n in group]
                first, stop = min(span.start for span in spans), max(span.stop for span in spans)
                key = (first, start, stop, anchor_points[start, group].tobytes())
                part = replace(task, frames=task.frames[first:stop], intervals_s=task.intervals_s[first : stop - 1])
                run = runs[key] = self._kept.get(key) or self._run(part, start - first, anchor_points[start, group])
                for column, (n, span) in enumerate(zip(group, spans, strict=True)):
                    path = paths[n][start] = Trajectories(np.zeros((len(is_set), 3)), np.zeros(len(is_set)))
                    rows = np.array(span)
                    path.points[rows] = run.points[rows - first, column]
                    path.confidence[rows] = np.clip(run.confidence[rows - first, column], 0.02, 1)
        self._kept = runs
        contradictions = _contradictions(
            anchor_points, main, [own[start] for own, start in zip(paths, main, strict=True)]
        )
        points, confidence = np.empty(anchor_points.shape), np.empty(is_set.shape)
        for n, own in enumerate(paths):
            points[:, n], confidence[:, n] = _blend(own, any(one.landmark == n for one in contradictions))
        return Trajectories(points, confidence), contradictions

    def _run(self, task: TrackingTask, start: int, points: np.ndarray) -> Trajectories:
        if len(task.frames) == 1:
            return Trajectories(points[None], np.ones((1, len(points))))
        if self._method == "flow":
            return methods.flow_alone(task, start, points)
        task.progress("Learning from the anchors", 0.0)
        rng = np.random.default_rng(self._seed)
        if self._method == "joint":
            return methods.joint_from_anchors(task, start, points, rng)
        detector = learn_from_one_frame(task.frames[start], points, rng)
        return methods.papers_method(task, self._method, detector, points, np.eye(3), start)


def nearness(starts: np.ndarray, count: int) -> np.ndarray:
    """The weight (starts, frames) of an anchor on each of the frames `starts`."""
    return 1 / ((np.arange(count) - starts[:, None]) ** 2 + 1e-9)


def _blend(paths: dict[int, Trajectories], contradicted: bool) -> tuple[np.ndarray, np.ndarray]:
    """One landmark's runs, by their starts. Between contradicting anchors lies no tissue, so there the nearest wins."""
    points, confidence = (
        np.array([own.points for own in paths.values()]),
        np.array([own.confidence for own in paths.values()]),
    )
    weights = confidence**2 * nearness(np.array(list(paths)), points.shape[1])
    weights /= weights.sum(axis=0)
    mean = (weights[..., None] * points).sum(axis=0)
    spread_mm = np.sqrt((weights * ((points - mean) ** 2).sum(axis=-1)).sum(axis=0))
    # An anchor that merely corrects a run is more likely right than that run.
    error_mm = np.hypot(error_of((weights * confidence).sum(axis=0)), spread_mm if contradicted else spread_mm / 2)
    return points[weights.argmax(axis=0), np.arange(len(mean))] if contradicted else mean, confidence_of(error_mm)


def _contradictions(anchor_points: np.ndarray, main: np.ndarray, paths: list[Trajectories]) -> list[Contradiction]:
    found, followed = [], np.array([path.points for path in paths])
    for frame, n in np.argwhere(np.isfinite(anchor_points[..., 0])).tolist():
        apart = np.linalg.norm(followed[:, frame] - anchor_points[frame, n], axis=1)
        lies_on = int(apart.argmin()) if apart.min() < _SAME_SPOT_MM else None
        if apart[n] > _CONTRADICTION_MM and (paths[n].confidence[frame] >= _SURE or lies_on is not None):
            found.append(Contradiction(n, frame, int(main[n]), float(apart[n]), lies_on))
    return found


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
