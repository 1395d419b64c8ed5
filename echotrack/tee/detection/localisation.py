"""Finds the root by marginal space learning (Zheng, 2008): position, then orientation, then scale."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from echotrack.tee.detection.boosting import FeatureReader, Node
from echotrack.tee.detection.features import Haar, is_haar_pool, steerable
from echotrack.tee.detection.refinement import Stage
from echotrack.tee.detection.shapes import Shape, handedness
from echotrack.tee.image.sampling import affine, transform
from echotrack.tee.image.scans import NEUTRAL, STEPS_MM, Frame
from echotrack.threads import thread_map

POSITION_REACH_MM = 28
SCALES = np.array([0.76, 0.87, 1, 1.14, 1.3])
_POSITIONS_KEPT, _ORIENTATIONS_KEPT, _POSES_KEPT = 28, 60, 16
_SAME_POSE_MM = 5.0


class Positions:
    """Haar features on a frame's 2 mm level. `grid` is every other voxel within the sector."""

    def __init__(self, frame: Frame, pool: np.ndarray) -> None:
        self._margin = POSITION_REACH_MM // STEPS_MM[1] + 1
        self._haar = Haar(np.pad(frame.levels[1], self._margin, constant_values=NEUTRAL), pool, STEPS_MM[1])
        self._last = np.array(frame.levels[1].shape) - 1
        self.grid = np.argwhere(frame.inside[2]) * float(STEPS_MM[2])

    def features(self, points: np.ndarray) -> FeatureReader:
        return self._haar.at(np.clip(np.rint(points / STEPS_MM[1]).astype(int), 0, self._last) + self._margin)


def best(tree: Node, read: FeatureReader, hypotheses: np.ndarray, count: int) -> np.ndarray:
    """The `count` most probable of `hypotheses`, best first."""
    probability = tree.posterior(read, np.arange(len(hypotheses)), max(len(hypotheses) // 5, 12 * count))
    return hypotheses[np.argsort(-probability, kind="stable")[:count]]


def spread(frame_count: int, count: int) -> list[int]:
    """Up to `count` frames, evenly spaced from the first."""
    return sorted({frame_count * n // count for n in range(count)})


def with_orientations(positions: np.ndarray, orientations: np.ndarray) -> np.ndarray:
    return affine(orientations, positions[:, None]).reshape(-1, 3, 4)


def with_scales(poses: np.ndarray) -> np.ndarray:
    return affine(poses[:, None, :, :3] * SCALES[:, None, None], poses[:, None, :, 3]).reshape(-1, 3, 4)


@dataclass(frozen=True, eq=False)
class RootDetection:
    """The best pose found on some key frames, and how far to believe it."""

    frames: list[int]  # the clearest first
    points: np.ndarray  # (key frames, N, 3)
    side: float
    probability: float
    rival: float  # the probability of the best other pose, which may be this one with other names


@dataclass(frozen=True, eq=False)
class Locator:
    shape: Shape
    orientations: np.ndarray  # (M, 3, 3)
    haar_pool: np.ndarray
    steerable_pool: np.ndarray
    trees: dict[str, Node]  # position, orientation, scale, and the verifier of refined poses
    stages: Sequence[Stage]  # from the widest reach to the finest

    def is_sound(self, landmark_count: int) -> bool:
        basis, pools = self.shape.basis, {"position": self.haar_pool}
        return (
            self.shape.mean.shape == (landmark_count, 3)
            and basis.dtype.kind == "i"
            and basis.shape in ((1,), (2,), (3,))
            and bool(np.all((basis >= 0) & (basis < landmark_count)))
            and self.orientations.shape[1:] == (3, 3)
            and len(self.orientations) > 0
            and self.steerable_pool.shape[1:] == (2, 3)
            and is_haar_pool(self.haar_pool, POSITION_REACH_MM, STEPS_MM[1])
            and all(tree.is_sound(len(pools.get(name, self.steerable_pool))) for name, tree in self.trees.items())
            and all(stage.is_sound(landmark_count) for stage in self.stages)
        )

    def positions(self, frame: Frame, breadth: int = 1) -> np.ndarray:
        """The likeliest centres of the root, (M, 3) in mm."""
        search = Positions(frame, self.haar_pool)
        return best(self.trees["position"], search.features(search.grid), search.grid, breadth * _POSITIONS_KEPT)

    def oriented(self, frame: Frame, breadth: int = 1) -> np.ndarray:
        """The likeliest poses (M, 3, 4) at unit scale."""
        poses = with_orientations(self.positions(frame, breadth), self.orientations)
        return best(self.trees["orientation"], self.features(frame, poses), poses, breadth * _ORIENTATIONS_KEPT)

    def refined(self, frame: Frame, breadth: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """The points (M, N, 3) and sides of the best poses. Each step keeps `breadth` times its usual number."""
        poses = with_scales(self.oriented(frame, breadth))
        poses = best(self.trees["scale"], self.features(frame, poses), poses, len(poses) // 2)
        poses = self.distinct(poses, 3.5, breadth * _POSES_KEPT)
        sides = handedness(poses)
        return self.refine(frame, transform(poses, self.shape.mean), sides), sides

    def refine(
        self, frame: Frame, points: np.ndarray, sides: np.ndarray, stages: Sequence[int] = (0, 0, 1, 2)
    ) -> np.ndarray:
        """Points (M, N, 3) in mm, after the regressions numbered in `stages`."""
        for stage in stages:
            points = self.stages[stage].apply([frame], self.shape, points[None], sides)[0]
        return points

    def features(self, frame: Frame, poses: np.ndarray) -> FeatureReader:
        return steerable(frame, self.steerable_pool, poses)

    def verify(self, frame: Frame, poses: np.ndarray) -> np.ndarray:
        """The probability (M,) that each pose (M, 3, 4) is the root, rightly named."""
        probability = self.trees["verifier"].posterior(self.features(frame, poses), np.arange(len(poses)))
        return np.clip(probability, 1e-3, 1 - 1e-3)

    def distinct(self, poses: np.ndarray, apart_mm: float, count: int = _POSES_KEPT) -> np.ndarray:
        """The first `count` that do not lie close to an earlier one."""
        free, kept = np.ones(len(poses), bool), list[int]()
        while free.any() and len(kept) < count:
            kept.append(int(free.argmax()))
            free &= self.shape.error(poses, poses[kept[-1]]) > apart_mm
        return poses[kept]

    def propose(self, frame: Frame, breadth: int = 1) -> np.ndarray:
        """The three likeliest distinct poses (3, 3, 4) on one frame."""
        poses = self.shape.pose(*self.refined(frame, breadth))
        return self.distinct(poses[np.argsort(-self.verify(frame, poses), kind="stable")], _SAME_POSE_MM, 3)

    def find(self, frames: Sequence[Frame], threads: int | None) -> RootDetection:
        """Searches two frames and, unless the answer is plain, three more widely."""
        first = list(thread_map(lambda key: self.propose(frames[key]), spread(len(frames), 2), threads))
        root = self._score_on_frames(frames, spread(len(frames), 4), np.concatenate(first), threads)
        if root.probability > 0.98 and root.rival < 0.3:
            return root
        more = thread_map(lambda key: self.propose(frames[key], 4), spread(len(frames), 3), threads)
        return self._score_on_frames(frames, spread(len(frames), 6), np.concatenate([*first, *more]), threads)

    def _score_on_frames(
        self, frames: Sequence[Frame], keys: list[int], proposals: np.ndarray, threads: int | None
    ) -> RootDetection:
        """Tries every proposed pose on every key frame."""
        sides = handedness(proposals)

        def try_on(key: int) -> tuple[np.ndarray, np.ndarray]:
            points = self.refine(frames[key], transform(proposals, self.shape.mean), sides, (0, 0, 0, 1, 2))
            return points, logit(self.verify(frames[key], self.shape.pose(points, sides)))

        points, odds = (np.array(part) for part in zip(*thread_map(try_on, keys, threads), strict=True))
        probability = expit(odds.mean(axis=0))
        winner = int(probability.argmax())
        poses = self.shape.pose(points, np.broadcast_to(sides, odds.shape))
        other = np.median(self.shape.error(poses, poses[:, winner, None]), axis=0) > 2 * _SAME_POSE_MM
        order = np.argsort(-odds[:, winner], kind="stable")
        rival = probability[other].max(initial=0)
        return RootDetection([keys[n] for n in order], points[order, winner], sides[winner], probability[winner], rival)
