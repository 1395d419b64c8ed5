"""The poses that the pose network reaches from the places where a heart was found, and the views that it sees there."""

from itertools import chain
from typing import NamedTuple

import numpy as np

from echotrack.fetal.finder.picture import apart
from echotrack.fetal.image.clip import Clip
from echotrack.fetal.image.working_frames import Square
from echotrack.fetal.model.model import Model
from echotrack.fetal.model.pose_descriptor import edge_maps, steps_between
from echotrack.fetal.model.pose_network import refined
from echotrack.fetal.smooth.route import FORBIDDEN, search_interval
from echotrack.measure.runs import stretches
from echotrack.progress import Progress, reporting
from echotrack.threads import thread_map

TURNS = 10  # from which each search starts
STARTS = np.array([0, 0.3, 0.3j, -0.3, -0.3j])  # in radii from the place
STILL_SIZES = (0.8, 1.0, 1.25)  # a clip's many searches need only the middle one
REACH = 2.7  # radii around a place, which hold all that the network reads
LARGEST_SIZE_CHANGE = 0.3  # in log: further than this from the working radius, the network has not been trained
FURTHEST, STRAYING_COST = 0.7, 10.0  # radii from the place; log odds for each radius beyond
KEPT = 3  # from each full search
FOLLOWED_TOGETHER = 12  # frames: the network is much quicker on many poses at once


class Poses(NamedTuple):
    """2 * KEPT in each frame."""

    poses: np.ndarray  # (frames, candidates, 4)
    log_odds: np.ndarray  # (frames, candidates, views), against `other`
    mirror_log_odds: np.ndarray  # (frames, candidates)


class PoseSearch:
    """`places` is (frames, 4). The network sees a square around each, scaled until the heart has the model's size."""

    def __init__(self, model: Model, clip: Clip, places: np.ndarray) -> None:
        assert model.network is not None
        self.model, self.network, self.clip, self.places = model, model.network, clip, places

    def run(self, wanted: np.ndarray, threads: int | None, progress: Progress) -> Poses:
        """In the frames that are not `wanted`, no view is possible."""
        count = len(self.clip)
        found = Poses(
            np.repeat(self.places[:, None], 2 * KEPT, axis=1),
            np.full((count, 2 * KEPT, len(self.model.views)), FORBIDDEN),
            np.zeros((count, 2 * KEPT)),
        )
        runs, frames = stretches(wanted, only=True), np.flatnonzero(wanted)
        searched = np.array(
            sorted({at for first, last in runs for at in (*range(first, last, search_interval(self.clip)), last)})
        )
        seeds = np.array(
            list(reporting(thread_map(self._search, searched, threads), len(searched), "Naming", progress))
        )

        def follow(batch: np.ndarray) -> list[tuple[np.ndarray, ...]]:
            around = np.column_stack([np.searchsorted(searched, batch, "right") - 1, np.searchsorted(searched, batch)])
            starts = self.clip.probe.carried(seeds[around], searched[around, None], batch[:, None, None])
            return list(zip(batch, *self._follow(batch, starts.reshape(len(batch), -1, 4)), strict=True))

        batches = [frames[start : start + FOLLOWED_TOGETHER] for start in range(0, len(frames), FOLLOWED_TOGETHER)]
        followed = chain.from_iterable(thread_map(follow, batches, threads))
        for frame, *values in reporting(followed, len(frames), "Following", progress):
            found.poses[frame], found.log_odds[frame], found.mirror_log_odds[frame] = values
        return found

    def _square(self, frame: int) -> Square:
        return Square.around(
            self.places[frame], 2 * REACH * self.places[frame, 3], 2 * round(REACH * self.model.radius_px)
        )

    def _limited(self, poses: np.ndarray) -> np.ndarray:
        poses[:, 3] = poses[:, 3].clip(*self.model.radius_px * np.exp([-LARGEST_SIZE_CHANGE, LARGEST_SIZE_CHANGE]))
        return poses

    def _search(self, frame: int) -> np.ndarray:
        """The best KEPT distinct poses that climbs from every orientation reach."""
        square = self._square(frame)
        maps, place = edge_maps(square.cut(self.clip.frames[frame]))[None], square.from_frame(self.places[frame])
        tried = STILL_SIZES if len(self.clip) == 1 else [1.0]
        shifts, turns, sizes = (axis.ravel() for axis in np.meshgrid(STARTS, np.arange(TURNS) / TURNS, tried))
        poses = place + np.column_stack([shifts.real, shifts.imag, 0 * turns, sizes.real - 1]) * place[3]
        poses[:, 2] = 2 * np.pi * turns.real
        for kept in (len(poses) // 2, len(poses) // 3, len(poses) // 4):
            prediction = self.network.predict(maps, np.zeros(len(poses)), poses)
            scores = prediction.logits[:, :-1].max(axis=1) - straying(poses, place)
            poses = self._limited(refined(poses, prediction))[np.argsort(-scores, kind="stable")[:kept]]
        prediction = self.network.predict_symmetric(maps, np.zeros(len(poses)), poses)
        scores = prediction.logits[:, :-1].max(axis=1) - straying(poses, place)
        return square.to_frame(poses[np.resize(_distinct(poses, scores)[:KEPT], KEPT)])

    def _follow(self, frames: np.ndarray, starts: np.ndarray) -> Poses:
        squares = [self._square(frame) for frame in frames]
        maps = np.array(
            [edge_maps(square.cut(self.clip.frames[at])) for square, at in zip(squares, frames, strict=True)]
        )
        poses = self._limited(
            np.concatenate([square.from_frame(own) for square, own in zip(squares, starts, strict=True)])
        )
        which = np.arange(len(poses)) // starts.shape[1]
        poses = self._limited(refined(poses, self.network.predict(maps, which, poses)))
        prediction = self.network.predict_symmetric(maps, which, poses)
        poses = refined(poses, prediction).reshape(starts.shape)
        poses = np.array([square.to_frame(own) for square, own in zip(squares, poses, strict=True)])
        log_odds = (prediction.log_odds[:, :-1] - prediction.log_odds[:, -1:]).reshape(*starts.shape[:2], -1)
        log_odds = log_odds - straying(poses, self.places[frames, None])[..., None]
        return Poses(poses, log_odds, prediction.mirror_log_odds.reshape(starts.shape[:2]))


def straying(poses: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The log odds against a pose for lying off the heart."""
    return STRAYING_COST * np.maximum(apart(poses, places) - FURTHEST, 0)


def _distinct(poses: np.ndarray, scores: np.ndarray) -> list[int]:
    """The poses, best first, that do not repeat a better one."""
    steps = steps_between(poses[:, None], poses)
    same = (np.hypot(steps[..., 0], steps[..., 1]) < 0.25) & (np.abs(steps[..., 2]) < 0.5)
    kept: list[int] = []
    for index in np.argsort(-scores, kind="stable"):
        if not same[index, kept].any():
            kept.append(index)
    return kept
