"""Finds hearts in single frames: the still forest proposes places, and the pose network refines and scores them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from echotrack.fetal.model.features import cell_centres, pooled
from echotrack.fetal.model.model import Model
from echotrack.fetal.model.pose_descriptor import steps_between
from echotrack.fetal.model.pose_network import Network, refined
from echotrack.fetal.parameters import POOLING

TURNS = 10
LARGEST_SIZE_CHANGE = 0.3  # in log: further than this from the working radius, the network has not been trained


class Hearts(NamedTuple):
    """Possible hearts in one frame, or with a leading axis, in every frame."""

    poses: np.ndarray
    log_odds: np.ndarray  # for each class, against no heart
    mirror_log_odds: np.ndarray

    def taken(self, which: Any) -> "Hearts":
        return Hearts(*(column[which] for column in self))

    @classmethod
    def joined(cls, parts: Sequence["Hearts"]) -> "Hearts":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def proposals(model: Model, frame: np.ndarray, mask: np.ndarray, count: int) -> np.ndarray:
    """The (x, y) of the still forest's highest peaks."""
    assert model.still_forest is not None
    inside = pooled(mask, POOLING)[::2, ::2] > 127
    inside[0, 0] |= not inside.any()
    rows, cols = np.nonzero(inside)
    features = model.still_features
    heart = np.zeros(inside.shape, np.float32)
    heart[rows, cols] = model.still_forest.mean_of_promising(features.at(features.planes(frame), 2 * rows, 2 * cols), 1)
    heart += cv2.blur(heart, (3, 3))
    rows, cols = np.nonzero((heart >= cv2.dilate(heart, np.ones((3, 3), np.uint8))) & inside)
    best = np.argsort(-heart[rows, cols], kind="stable")[:count]
    return cell_centres(2 * rows[best], 2 * cols[best])


def refine(model: Model, maps: np.ndarray, centres: np.ndarray, count: int) -> Hearts:
    """The best `count` distinct hearts that climbs from these centres reach, starting at every orientation."""
    assert model.network is not None
    turns = np.arange(TURNS) * 2 * np.pi / TURNS
    poses = np.column_stack(
        [
            np.repeat(centres, TURNS, axis=0),
            np.tile(turns, len(centres)),
            np.full(TURNS * len(centres), model.radius_px),
        ]
    )
    for kept in (len(poses), max(len(poses) // 3, 2 * count), 3 * count):
        prediction = model.network.predict(maps[None], np.zeros(len(poses)), poses)
        poses = refined(poses, prediction)[np.argsort(-prediction.log_odds.max(axis=1), kind="stable")[:kept]]
        poses[:, 3] = poses[:, 3].clip(*model.radius_px * np.exp([-LARGEST_SIZE_CHANGE, LARGEST_SIZE_CHANGE]))
    hearts = predicted(model.network, maps[None], np.zeros(len(poses)), poses)
    return hearts.taken(distinct(hearts)[:count])


def predicted(network: Network, maps: np.ndarray, which: np.ndarray, poses: np.ndarray) -> Hearts:
    """The prediction on each pose, which takes one more step."""
    prediction = network.predict_symmetric(maps, which, poses)
    return Hearts(refined(poses, prediction), prediction.log_odds, prediction.mirror_log_odds)


def distinct(hearts: Hearts) -> list[int]:
    """The hearts, best first, that do not repeat a better one."""
    steps = steps_between(hearts.poses[:, None], hearts.poses)
    same = (np.hypot(steps[..., 0], steps[..., 1]) < 0.25) & (np.abs(steps[..., 2]) < 0.5)
    kept: list[int] = []
    for index in np.argsort(-hearts.log_odds.max(axis=1), kind="stable"):
        if not same[index, kept].any():
            kept.append(index)
    return kept
