"""The one route through every frame's candidates that explains the whole clip best."""

from typing import NamedTuple

import cv2
import numpy as np

from echotrack.fetal.finder.picture import apart
from echotrack.fetal.image.clip import Clip
from echotrack.fetal.image.series import smoothed
from echotrack.fetal.model.dynamics import wrapped
from echotrack.fetal.parameters import NOMINAL_FPS
from echotrack.measure.runs import stretches
from echotrack.viterbi import most_probable_path

FORBIDDEN = -1e6
# Costs are in log odds. Neighbouring frames repeat each other's mistakes, so a frame's evidence counts for less than 1.
EVIDENCE_WEIGHT = 0.5  # at NOMINAL_FPS
VIEW_CHANGE, VISIBILITY_CHANGE, JUMP = 8.0, 7.0, 14.0  # no one searched frame pays for a change there and back
POSITION_SPREAD, TURN_SPREAD, VIEW_SHIFT_SPREAD = 0.2, 0.25, 0.5  # radii, radians, radii
SMOOTHING_S = 0.1
LONGEST_BEAT_S = 0.75  # at 80 bpm: a heart may be slow, and so may a video's playback
ZOOM_JUMP = 0.25  # in the log of the radius, from one frame to the next
BOUNDARY_S = 0.2  # an anchor this near to where the tracker agrees with it only moves a boundary


class Route(NamedTuple):
    """For each frame. Where the heart is hidden, the class is -1 and the candidate means nothing."""

    candidates: np.ndarray
    classes: np.ndarray


def frame_weight(clip: Clip) -> float:
    """What one frame's log odds count for."""
    return EVIDENCE_WEIGHT * min(NOMINAL_FPS / clip.fps, 1.5)


def likely_fps(clip: Clip) -> float:
    """For windows that must not be too short: a low stated rate is more often the export's than the scanner's."""
    return max(clip.fps, NOMINAL_FPS)


def half_a_beat(clip: Clip) -> int:
    """In frames, at most."""
    return round(LONGEST_BEAT_S * likely_fps(clip) / 2)


def search_interval(clip: Clip) -> int:
    """Frames between full searches: a fifth of a second, within limits since a stated rate may be wrong."""
    return int(np.clip(round(0.2 * clip.fps), 3, 12))


def bounded(log_odds: np.ndarray, lowest: float, highest: float, slope: float) -> np.ndarray:
    """So that no few frames outweigh the rest. What is cut off counts at `slope`, so that the order is kept."""
    within = log_odds.clip(lowest, highest)
    return within + slope * (log_odds - within)


def best_route(
    clip: Clip, poses: np.ndarray, log_odds: np.ndarray, hidden_log_odds: np.ndarray, oriented: np.ndarray
) -> Route:
    """`poses` is (frames, candidates, 4) and `log_odds` (frames, candidates, classes). `oriented` says which
    (candidate, class) pairs have an orientation that means something."""
    frames, _, class_count = log_odds.shape
    scores = np.column_stack([log_odds.reshape(frames, -1), hidden_log_odds])
    path = most_probable_path(scores * frame_weight(clip), -_costs(clip, poses, class_count, oriented))
    candidates, classes = np.divmod(path, class_count)
    hidden = path == scores.shape[1] - 1
    candidates[hidden], classes[hidden] = 0, -1
    return Route(candidates, classes)


def _costs(clip: Clip, poses: np.ndarray, class_count: int, oriented: np.ndarray) -> np.ndarray:
    frames = np.arange(len(poses))[:, None]
    before, after = clip.probe.carried(poses[:-1], frames[:-1], frames[1:])[:, :, None], poses[1:, None]
    distances = apart(before, after).astype(np.float32)
    turns = wrapped(after[..., 2] - before[..., 2]).astype(np.float32)
    candidate, view = np.divmod(np.arange(poses.shape[1] * class_count), class_count)
    distances, turns = (values[:, candidate[:, None], candidate] for values in (distances, turns))
    both_oriented = np.outer(oriented.ravel(), oriented.ravel())
    staying = ((distances / POSITION_SPREAD) ** 2 + both_oriented * (turns / TURN_SPREAD) ** 2) / 2
    costs = np.where(view[:, None] == view, staying, VIEW_CHANGE + (distances / VIEW_SHIFT_SPREAD) ** 2 / 2)
    costs = np.pad(np.minimum(costs, JUMP), ((0, 0), (0, 1), (0, 1)), constant_values=VISIBILITY_CHANGE)
    costs[:, -1, -1] = 0
    return costs


def steadied(clip: Clip, poses: np.ndarray, classes: np.ndarray, seconds: float = SMOOTHING_S) -> np.ndarray:
    """Smooths what the probe's motion does not explain, within each stretch of one view in one place."""
    frames = np.arange(len(poses))
    resting = clip.probe.carried(poses, frames, 0)
    jumps = np.linalg.norm(np.diff(resting[:, :2], axis=0, prepend=resting[:1, :2]), axis=1) > 0.6 * poses[:, 3]
    jumps[1:] |= np.abs(np.diff(np.log(poses[:, 3]))) > ZOOM_JUMP
    for first, last in stretches(np.cumsum(jumps | (np.diff(classes, prepend=classes[0]) != 0))):
        part = resting[first : last + 1]
        values = np.column_stack([part[:, :2], np.cos(part[:, 2]), np.sin(part[:, 2]), part[:, 3]])
        values = smoothed(values, max(seconds * clip.fps, 2), cv2.BORDER_REFLECT)
        part[:] = np.column_stack([values[:, :2], np.arctan2(values[:, 3], values[:, 2]), values[:, 4]])
    return clip.probe.carried(resting, 0, frames)
