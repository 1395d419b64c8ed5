"""The one route through every frame's candidates that explains the whole clip best."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.special import expit

from echotrack.fetal.image.clip import Clip
from echotrack.fetal.model.dynamics import wrapped
from echotrack.fetal.parameters import NOMINAL_FPS
from echotrack.measure.runs import stretches
from echotrack.viterbi import most_probable_path

FORBIDDEN = -1e6
# Costs are in log odds. Neighbouring frames repeat each other's mistakes, so a frame's evidence counts for less than 1.
EVIDENCE_WEIGHT = 0.5
VIEW_CHANGE, VISIBILITY_CHANGE, JUMP = 5.0, 5.0, 12.0
POSITION_SPREAD, TURN_SPREAD, VIEW_SHIFT_SPREAD = 0.15, 0.25, 0.5  # radii, radians, radii
SMOOTHING_S = 0.1


class Route(NamedTuple):
    """For each frame. Where the heart is hidden, the class is -1 and the candidate means nothing."""

    candidates: np.ndarray
    classes: np.ndarray
    confidence: np.ndarray


def best_route(
    clip: Clip, poses: np.ndarray, log_odds: np.ndarray, hidden_log_odds: np.ndarray, oriented: np.ndarray
) -> Route:
    """`poses` is (frames, candidates, 4) and `log_odds` (frames, candidates, classes). `oriented` says which
    (candidate, class) pairs have an orientation that means something."""
    frames, _, class_count = log_odds.shape
    scores = np.column_stack([log_odds.reshape(frames, -1), hidden_log_odds])
    weight = EVIDENCE_WEIGHT * min(NOMINAL_FPS / clip.fps, 1.5)
    path = most_probable_path(scores * weight, -_costs(clip, poses, class_count, oriented))
    candidates, classes = np.divmod(path, class_count)
    hidden = path == scores.shape[1] - 1
    candidates[hidden], classes[hidden] = 0, -1
    return Route(candidates, classes, _confidence(clip, poses, log_odds, hidden_log_odds, candidates, classes))


def _costs(clip: Clip, poses: np.ndarray, class_count: int, oriented: np.ndarray) -> np.ndarray:
    frames = np.arange(len(poses))[:, None]
    change = poses[1:, None] - clip.probe.carried(poses[:-1], frames[:-1], frames[1:])[:, :, None]
    distances = (np.hypot(change[..., 0], change[..., 1]) / poses[1:, None, :, 3]).astype(np.float32)
    turns = wrapped(change[..., 2]).astype(np.float32)
    candidate, view = np.divmod(np.arange(poses.shape[1] * class_count), class_count)
    distances, turns = (values[:, candidate[:, None], candidate] for values in (distances, turns))
    both_oriented = np.outer(oriented.ravel(), oriented.ravel())
    staying = ((distances / POSITION_SPREAD) ** 2 + both_oriented * (turns / TURN_SPREAD) ** 2) / 2
    costs = np.where(view[:, None] == view, staying, VIEW_CHANGE + (distances / VIEW_SHIFT_SPREAD) ** 2 / 2)
    costs = np.pad(np.minimum(costs, JUMP), ((0, 0), (0, 1), (0, 1)), constant_values=VISIBILITY_CHANGE)
    costs[:, -1, -1] = 0
    return costs


def _confidence(
    clip: Clip,
    poses: np.ndarray,
    log_odds: np.ndarray,
    hidden_log_odds: np.ndarray,
    candidates: np.ndarray,
    classes: np.ndarray,
) -> np.ndarray:
    """From the choice's leads over other places and other views. A change of view has no sharp moment."""
    frames = np.arange(len(poses))
    chosen = poses[frames, candidates]
    near = np.linalg.norm(poses[..., :2] - chosen[:, None, :2], axis=-1) < 0.4 * chosen[:, None, 3]
    agreeing = near[..., None] & (np.arange(log_odds.shape[2]) == classes[:, None, None])
    support, neighbour, stranger = (
        np.where(which, log_odds, FORBIDDEN).max(axis=(1, 2))
        for which in (agreeing, near[..., None] & ~agreeing, ~near[..., None])
    )
    presence = np.where(
        classes < 0, hidden_log_odds - log_odds.max(axis=(1, 2)), support - np.maximum(stranger, hidden_log_odds)
    )
    naming = np.where(classes < 0, np.inf, support - neighbour)
    presence, naming = (
        ndimage.gaussian_filter1d(lead.clip(-12, 12), 1.5, mode="nearest") for lead in (presence, naming)
    )
    steady = np.concatenate([[True], classes[1:] == classes[:-1]])
    since_change_s = ndimage.distance_transform_edt(steady) / clip.fps if not steady.all() else np.inf
    return expit(0.7 * presence) * expit(1.5 * naming) * (1 - 0.5 * np.exp(-since_change_s / 0.1))


def steadied(clip: Clip, poses: np.ndarray, classes: np.ndarray, seconds: float = SMOOTHING_S) -> np.ndarray:
    """Smooths what the probe's motion does not explain, within each stretch of one view in one place."""
    frames = np.arange(len(poses))
    resting = clip.probe.carried(poses, frames, 0)
    jumps = np.linalg.norm(np.diff(resting[:, :2], axis=0, prepend=resting[:1, :2]), axis=1) > 0.6 * poses[:, 3]
    for first, last in stretches(np.cumsum(jumps | (np.diff(classes, prepend=classes[0]) != 0))):
        part = resting[first : last + 1]
        values = np.column_stack([part[:, :2], np.cos(part[:, 2]), np.sin(part[:, 2]), part[:, 3]])
        values = ndimage.gaussian_filter1d(values, max(seconds * clip.fps, 2), axis=0, mode="reflect")
        part[:] = np.column_stack([values[:, :2], np.arctan2(values[:, 3], values[:, 2]), values[:, 4]])
    return clip.probe.carried(resting, 0, frames)
