"""The poses that the pose network reaches from the places where a heart was found, and the views that it sees there."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from echotrack.fetal.finder.picture import apart
from echotrack.fetal.image.clip import Clip
from echotrack.fetal.image.series import nearest_of
from echotrack.fetal.image.working_frames import Square
from echotrack.fetal.model.model import Model
from echotrack.fetal.model.pose_descriptor import edge_maps, steps_between
from echotrack.fetal.model.pose_network import Prediction, refined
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
SURE_VIEW = 2.0  # a view's logit: between two searches that end in one such pose, none is needed
SAME_POSE = (0.25, 0.5)  # radii and radians
FOLLOWED_PER_S, MOST_SKIPPED = 15, 2  # neighbouring frames repeat each other, so those between follow the probe
SEARCHED_TOGETHER, FOLLOWED_TOGETHER = 4, 12  # frames: the network is much quicker on many poses at once


class Poses(NamedTuple):
    """2 * KEPT in each frame."""

    poses: np.ndarray  # (frames, candidates, 4)
    log_odds: np.ndarray  # (frames, candidates, views), against `other`
    mirror_log_odds: np.ndarray  # (frames, candidates)


class _Seeds(NamedTuple):
    """Of one full search."""

    poses: np.ndarray  # (KEPT, 4), best first
    sure_view: int  # of the best; -1 if none is sure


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
        runs = stretches(wanted, only=True)
        if not runs:
            return found
        searches = self._searches(runs, threads, progress)
        searched = np.array(sorted(searches))
        seeds = np.array([searches[frame].poses for frame in searched])

        def follow(batch: np.ndarray) -> Iterable[tuple[np.ndarray, ...]]:
            around = np.column_stack([np.searchsorted(searched, batch, "right") - 1, np.searchsorted(searched, batch)])
            starts = self.clip.probe.carried(seeds[around], searched[around, None], batch[:, None, None])
            return zip(batch, *self._follow(batch, starts.reshape(len(batch), -1, 4)), strict=True)

        followed = _every(int(np.clip(round(self.clip.fps / FOLLOWED_PER_S), 1, 1 + MOST_SKIPPED)), runs)
        results = _in_batches(follow, followed, FOLLOWED_TOGETHER, threads)
        for frame, *values in reporting(results, len(followed), "Following", progress):
            found.poses[frame], found.log_odds[frame], found.mirror_log_odds[frame] = values
        frames = np.flatnonzero(wanted)
        nearest = followed[nearest_of(followed, frames)]
        found.poses[frames] = self.clip.probe.carried(found.poses[nearest], nearest[:, None], frames[:, None])
        found.log_odds[frames], found.mirror_log_odds[frames] = found.log_odds[nearest], found.mirror_log_odds[nearest]
        return found

    def _searches(self, runs: list[tuple[int, int]], threads: int | None, progress: Progress) -> dict[int, _Seeds]:
        """At every second interval, and then between those that leave a doubt."""

        def in_frames(frames: np.ndarray) -> dict[int, _Seeds]:
            results = _in_batches(self._search, frames, SEARCHED_TOGETHER, threads)
            return dict(zip(frames.tolist(), reporting(results, len(frames), "Naming", progress), strict=True))

        def agree(one: int, other: int) -> bool:
            same = _same(self.clip.probe.carried(found[one].poses[0], one, other), found[other].poses[0])
            return bool(found[one].sure_view == found[other].sure_view >= 0 and same)

        interval = search_interval(self.clip)
        found = in_frames(_every(2 * interval, runs))
        gaps = chain.from_iterable(pairwise(_every(2 * interval, [run]).tolist()) for run in runs)
        between = [one + interval for one, other in gaps if one + interval < other and not agree(one, other)]
        return found | in_frames(np.array(between, int))

    def _seen(self, frames: np.ndarray) -> tuple[list[Square], np.ndarray]:
        """The square around each frame's place, and the edge maps of those squares."""
        squares = [self._square(frame) for frame in frames]
        cuts = (square.cut(self.clip.frames[frame]) for square, frame in zip(squares, frames, strict=True))
        return squares, np.array(list(map(edge_maps, cuts)))

    def _square(self, frame: int) -> Square:
        return Square.around(
            self.places[frame], 2 * REACH * self.places[frame, 3], 2 * round(REACH * self.model.radius_px)
        )

    def _limited(self, poses: np.ndarray) -> np.ndarray:
        poses[:, 3] = poses[:, 3].clip(*self.model.radius_px * np.exp([-LARGEST_SIZE_CHANGE, LARGEST_SIZE_CHANGE]))
        return poses

    def _search(self, frames: np.ndarray) -> list[_Seeds]:
        """For each frame, the best KEPT distinct poses that climbs from every orientation reach."""
        (squares, maps), count = self._seen(frames), len(frames)
        places = np.array([square.from_frame(self.places[at]) for square, at in zip(squares, frames, strict=True)])
        tried = STILL_SIZES if len(self.clip) == 1 else [1.0]
        shifts, turns, sizes = (axis.ravel() for axis in np.meshgrid(STARTS, np.arange(TURNS) / TURNS, tried))
        offsets = np.column_stack([shifts.real, shifts.imag, 0 * turns.real, sizes.real - 1])
        poses = places[:, None] + offsets * places[:, None, 3:]
        poses[..., 2] = 2 * np.pi * turns.real

        def judged(predict: Callable[..., Prediction], poses: np.ndarray) -> tuple[Prediction, np.ndarray]:
            prediction = predict(maps, np.arange(count).repeat(poses.shape[1]), poses.reshape(-1, 4))
            best = prediction.logits[:, :-1].max(axis=1).reshape(count, -1)
            return prediction, best - straying(poses, places[:, None])

        for kept in len(offsets) // np.array([2, 3, 4]):
            prediction, scores = judged(self.network.predict, poses)
            poses = self._limited(refined(poses.reshape(-1, 4), prediction)).reshape(poses.shape)
            poses = np.take_along_axis(poses, np.argsort(-scores, kind="stable")[:, :kept, None], axis=1)
        prediction, scores = judged(self.network.predict_symmetric, poses)
        views = np.where(scores > SURE_VIEW, prediction.logits[:, :-1].argmax(axis=1).reshape(count, -1), -1)
        ends = zip(squares, poses, views, map(_distinct, poses, scores), strict=True)
        return [_Seeds(square.to_frame(own[np.resize(best, KEPT)]), view[best[0]]) for square, own, view, best in ends]

    def _follow(self, frames: np.ndarray, starts: np.ndarray) -> Poses:
        squares, maps = self._seen(frames)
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


def _every(step: int, runs: list[tuple[int, int]]) -> np.ndarray:
    """Frames this far apart in each run, and its last."""
    return np.array([frame for first, last in runs for frame in (*range(first, last, step), last)])


def _in_batches(
    function: Callable[[np.ndarray], Iterable[Any]], frames: np.ndarray, size: int, threads: int | None
) -> Iterator[Any]:
    batches = (frames[start : start + size] for start in range(0, len(frames), size))
    return chain.from_iterable(thread_map(function, batches, threads))


def _same(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    steps = steps_between(first, second)
    return (np.hypot(steps[..., 0], steps[..., 1]) < SAME_POSE[0]) & (np.abs(steps[..., 2]) < SAME_POSE[1])


def _distinct(poses: np.ndarray, scores: np.ndarray) -> list[int]:
    """The poses, best first, that do not repeat a better one."""
    same = _same(poses[:, None], poses)
    kept: list[int] = []
    for index in np.argsort(-scores, kind="stable"):
        if not same[index, kept].any():
            kept.append(index)
    return kept
