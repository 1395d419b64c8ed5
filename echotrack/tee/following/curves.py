"""Closed curves and a person's anchors: a traced curve bends to them, and a drawn one is followed as tissue."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from echotrack.errors import InputError
from echotrack.measure.tee_curves import DRAWN_ERROR_MM
from echotrack.measure.tee_landmarks import LOST_CONFIDENCE, confidence_of, error_of, plane_landmarks
from echotrack.tee.contours.tracing import TracedCurve
from echotrack.tee.following.anchoring import AnchoredRuns, anchor_table
from echotrack.tee.following.doubts import in_blood
from echotrack.tee.following.methods import TrackingTask
from echotrack.tee.following.points import FollowedPoints, follow_anchors
from echotrack.tee.image.scans import Frame
from echotrack.tracks import Contours
from echotrack.tracks.landmarks import TRACED

_DRAG_REACH = 1.0  # in control points to either side
_DRAG_LASTS_FRAMES = 300.0  # far longer than a recording: a correction holds until another anchor overrules it
_HINGES_SHARE = 0.15  # of the hinges' error, which tilts and lifts the plane, that passes to a traced edge
_MOVING_TOGETHER_MM = 5.0  # about the width of a point's own window


def curve_tables(anchors: Contours, frame_numbers: np.ndarray) -> dict[str, np.ndarray]:
    """Each curve's anchors as (T, P, 3), NaN where there is none."""
    tables = {}
    for name in anchors.names:
        own, count = anchors.rows(anchors.contour == name), anchors.point_count(name)
        points = np.unique(own.point)
        if name in TRACED and not np.isin(points, np.arange(count)).all():
            raise InputError(
                f"The points of {name} are numbered 0 to {count - 1}; give a curve of your own another name."
            )
        if name not in TRACED and (count < 3 or len(points) != count or points[0] != 0):
            raise InputError(
                f"The curve {name} needs three or more points, numbered from 0, each anchored on some frame."
            )
        tables[name] = anchor_table(
            own.frame, own.point.astype(int).tolist(), own.ras_mm, frame_numbers, _point_names(name, count)
        )
    return tables


def _point_names(curve: str, count: int) -> list[str]:
    return [f"{curve} point {n}" for n in range(count)]


def around_hinges(
    name: str, curve: TracedCurve, placed: np.ndarray, landmarks: FollowedPoints, frames: Sequence[Frame]
) -> FollowedPoints:
    """A traced curve, which is less sure where the hinges that carry it are, and lost where one of them is."""
    hinges = plane_landmarks(landmarks.names)
    confidence = landmarks.confidence[:, hinges]
    hinge_error = np.hypot(error_of(confidence), landmarks.added_error_mm[:, hinges])
    error_mm = np.hypot(curve.error_mm, _HINGES_SHARE * np.sqrt((hinge_error**2).mean(axis=1, keepdims=True)))
    lost = ((confidence < LOST_CONFIDENCE) & ~landmarks.anchored[:, hinges]).any(axis=1, keepdims=True)
    own = np.where(
        lost, np.minimum(confidence_of(error_mm), confidence.min(axis=1, keepdims=True)), confidence_of(error_mm)
    )
    doubts = in_blood(frames, curve.points, np.isfinite(placed[..., 0]))
    return FollowedPoints(_point_names(name, placed.shape[1]), curve.points, own, placed, doubts, is_curve=True)


def follow_curve(
    runs: AnchoredRuns, task: TrackingTask, name: str, placed: np.ndarray, anchor_points: np.ndarray, first_frame: int
) -> FollowedPoints:
    """A curve that a person drew, from its anchors (T, P, 3) in RAS and in scan coordinates."""
    followed = follow_anchors(runs, task, _point_names(name, placed.shape[1]), placed, anchor_points, first_frame)
    across = confidence_of(error_of(followed.confidence) / np.sqrt(3))
    return replace(followed, points=_without_jitter(followed), confidence=across, is_curve=True)


def bent(curve: TracedCurve, poses: np.ndarray, anchor_points: np.ndarray) -> TracedCurve:
    """`curve` through its anchors (T, P, 3), which are NaN where there is none.

    Each anchor's pull turns with the ring's pose (T, 3, 4), and is spread round the curve and over time as a Gaussian
    process. So it moves its neighbours a little, and glides from one anchored frame to the next.
    """
    frames, points = np.nonzero(np.isfinite(anchor_points[..., 0]))
    if len(frames) == 0:
        return curve
    count, turns = curve.points.shape[1], poses[..., :3]
    pulls = np.einsum("aij,ai->aj", turns[frames], (anchor_points - curve.points)[frames, points])
    chords = count / np.pi * np.sin(np.pi * (np.arange(count)[:, None] - points) / count)
    in_time = np.exp(-np.abs(np.arange(len(poses))[:, None] - frames) / _DRAG_LASTS_FRAMES)
    kernel = in_time[:, None] * np.exp(-((chords / _DRAG_REACH) ** 2) / 2)
    shifts = kernel @ np.linalg.solve(kernel[frames, points], pulls)
    known = kernel.max(axis=-1) ** 2
    error_mm = np.sqrt(known * DRAWN_ERROR_MM**2 + (1 - known) * curve.error_mm**2)
    return TracedCurve(curve.points + shifts @ turns.swapaxes(1, 2), error_mm)


def _without_jitter(followed: FollowedPoints) -> np.ndarray:
    """The followed points (T, P, 3) of a drawn curve, less the jitter between neighbours, which would lengthen it."""
    is_set = followed.anchored
    fullest = np.flatnonzero(is_set.sum(axis=1) == is_set.sum(axis=1).max())
    nearest = fullest[np.abs(np.arange(len(is_set))[:, None] - fullest).argmin(axis=1)]
    drawn = followed.points[fullest[0]]
    weights = np.exp(-((drawn[:, None] - drawn) ** 2).sum(axis=-1) / (2 * _MOVING_TOGETHER_MM**2))
    weights = weights * followed.confidence[:, None] + 1e-9 * np.eye(len(drawn))
    # Only what an affine motion of the whole curve misses is smoothed, or the curve's swelling would be lost too.
    before = np.concatenate([followed.points[nearest], np.ones((*is_set.shape, 1))], axis=-1)
    carried = before @ (np.linalg.pinv(before) @ followed.points)
    smooth = carried + weights @ (followed.points - carried) / weights.sum(axis=-1, keepdims=True)
    # A point that was dragged on its own keeps its own path.
    dragged = np.delete(is_set, fullest, axis=0).sum(axis=0) > 0
    return np.where(dragged[:, None], followed.points, smooth)
