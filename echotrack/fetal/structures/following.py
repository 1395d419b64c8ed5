"""Follows points from where they were placed: from one end-diastole to the others, and then through the beats.

Matching frame after frame drifts. Two end-diastoles look alike however far apart they are, so each is matched with
the one on which the points were placed. Frame after frame is matched only where no beat was found.
"""

from collections.abc import Hashable, Iterator, MutableMapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from echotrack.fetal.structures.columns import Paths
from echotrack.fetal.structures.mean_beat import MeanBeat
from echotrack.fetal.structures.motion import Similarity
from echotrack.fetal.structures.sights import Poses, Sight, sights_of
from echotrack.fetal.structures.tissue import SAME_SCENE, Match, Pictures, Tissue
from echotrack.tracks import FetalTrack

OFF_PHASE_FRAMES = 100  # an anchor at end-systole counts as so much further from a key frame than one at end-diastole
DOUBTFUL_DRIFT = 0.3  # radii in one beat, at which confidence is halved
UNMATCHED_CONFIDENCE = 0.4  # of a point that only the heart's track carried to a frame
KEPT_MEAN_BEATS = 32  # about 7 MB each
SHADOW_SHARE = 0.25  # of a point's usual brightness


@dataclass(frozen=True, eq=False)
class Follower:
    """Follows points through the sights of one view."""

    tissue: Tissue
    poses: Poses
    phases: np.ndarray
    sights: Sequence[Sight]
    mean_beats: MutableMapping[Hashable, MeanBeat]

    @property
    def view(self) -> str:
        return self.sights[0].view

    @property
    def keys(self) -> list[int]:
        return [key for sight in self.sights for key in sight.keys]

    @property
    def frames(self) -> list[int]:
        return [frame for sight in self.sights for frame in sight.frames]

    def sight_of(self, frame: int) -> Sight:
        return next(sight for sight in self.sights if frame in sight.frames)

    def _is_unbroken(self, first: int, second: int) -> bool:
        earlier, later = (self.sight_of(frame).frames for frame in sorted((first, second)))
        return earlier == later or earlier.stop == later.start

    def leap(
        self, source: int, previous: int, motion: Similarity, target: int, points: np.ndarray, with_chest: np.ndarray
    ) -> Match:
        """Matches `source` with `target`, given the `motion` from `source` to `previous`, a key nearer the target."""
        change = self.poses.change(previous, target, with_turn=not self._is_unbroken(previous, target))
        return self.tissue.leap(source, target, motion.then(change), points, with_chest)

    def place(self, paths: Paths, anchors: np.ndarray, with_chest: np.ndarray) -> None:
        """Puts each point that has `anchors`, (frames, points) or NaN, on every key frame, from the nearest of them."""
        keys, frames = np.array(self.keys), np.array(self.frames)
        off_phase = OFF_PHASE_FRAMES * np.nan_to_num(1 - np.cos(self.phases)) / 2
        sources = np.full((len(keys), anchors.shape[1]), -1)
        for column in range(anchors.shape[1]):
            anchored = frames[np.isfinite(anchors[frames, column])]
            if len(anchored):
                sources[:, column] = anchored[(np.abs(keys[:, None] - anchored) + off_phase[anchored]).argmin(axis=1)]
        for source in np.unique(sources[sources >= 0]).tolist():
            rows, columns = (np.flatnonzero((sources == source).any(axis=axis)) for axis in (1, 0))
            spread = self._spread(source, anchors[source, columns], with_chest[columns], keys[rows].tolist())
            own, block = sources[np.ix_(rows, columns)] == source, np.ix_(keys[rows], columns)
            paths.positions[block] = np.where(own, spread.positions, paths.positions[block])
            paths.confidences[block] = np.where(own, spread.confidences, paths.confidences[block])

    def _spread(self, frame: int, points: np.ndarray, with_chest: np.ndarray, keys: Sequence[int]) -> Paths:
        """Points that were placed on `frame`, on each of `keys`."""
        sight = self.sight_of(frame)
        start = min(sight.keys, key=lambda key: abs(key - frame))
        if sight.is_beating and frame != start:
            placed = self.mean_beat(sight).carry(frame, start, points, with_chest)
        else:
            placed = self._chain(frame, start, points, with_chest)[-1]
        found = {start: (placed, 1.0)}
        for onwards in ([key for key in keys if key > start], [key for key in keys[::-1] if key < start]):
            source, motion = start, Similarity()
            for previous, key in pairwise([start, *onwards]):
                match = self.leap(source, previous, motion, key, found[source][0], with_chest)
                if match.agreement < SAME_SCENE and source != previous:  # the picture has changed little by little
                    source = previous
                    match = self.leap(source, source, Similarity(), key, found[source][0], with_chest)
                sureness = found[source][1] if match.agreement >= SAME_SCENE else UNMATCHED_CONFIDENCE
                found[key], motion = (match.points, sureness), match.motion
        positions, confidences = zip(*map(found.__getitem__, keys), strict=True)
        return Paths(np.array(positions), np.outer(confidences, np.ones(len(points))))

    def fill(self, paths: Paths, anchors: np.ndarray, with_chest: np.ndarray, sight: Sight) -> None:
        """Completes `paths` on one sight from its key frames. They pass through `anchors`, (frames, points) or NaN."""
        known = np.flatnonzero(np.isfinite(paths.positions[sight.keys]).any(axis=0))
        block = np.ix_(np.array(sight.frames), known)
        on_keys, fixed = {key: paths.positions[key, known] for key in sight.keys}, anchors[block]
        if sight.is_beating:
            positions, drift = self.mean_beat(sight).follow(on_keys, fixed, with_chest[known])
        else:
            positions, drift = self._frame_by_frame(sight, on_keys, with_chest[known])
        # What is left of a correction belongs to its own beat.
        misses = fixed - positions
        keys = np.subtract(sight.keys, sight.frames.start)
        misses[keys] = np.nan_to_num(misses[keys])
        for path, own in zip(positions.T, misses.T, strict=True):
            path += np.interp(np.arange(len(own)), np.flatnonzero(np.isfinite(own)), own[np.isfinite(own)])
        nearest_keys = np.take(sight.keys, np.abs(np.subtract.outer(sight.frames, sight.keys)).argmin(axis=1))
        unplaced = np.isnan(paths.positions[nearest_keys][:, known])
        paths.confidences[block] = paths.confidences[nearest_keys][:, known] / (1 + (drift / DOUBTFUL_DRIFT) ** 2)
        paths.positions[block] = np.where(unplaced, np.nan, positions)

    def mean_beat(self, sight: Sight) -> MeanBeat:
        """It is kept for as long as the heart's track stays the same on its frames."""
        rows, key = slice(sight.frames.start, sight.frames.stop), sight.keys[len(sight.keys) // 2]
        made_from = (
            sight.frames,
            key,
            np.array([self.poses.centres[rows], self.poses.radii[rows], self.phases[rows]]).tobytes(),
        )
        mean = self.mean_beats.get(made_from) or MeanBeat(self.tissue, sight.frames, key, self.phases[rows])
        self.mean_beats[made_from] = mean
        for oldest in list(self.mean_beats)[:-KEPT_MEAN_BEATS]:
            self.mean_beats.pop(oldest, None)
        return mean

    def _frame_by_frame(
        self, sight: Sight, on_keys: dict[int, np.ndarray], with_chest: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """(frames, points) each: the positions, and the drift in radii that was taken out before the next key frame."""
        first, keys = sight.frames.start, sight.keys
        positions = np.full((len(sight.frames), len(with_chest)), np.nan, complex)
        drift = np.zeros(positions.shape)
        for start, end in [(keys[0], first), (keys[-1], sight.frames[-1]), *pairwise(keys)]:
            rows, known = _between(start, end) - first, np.isfinite(on_keys[start])
            chain = self._chain(start, end, on_keys[start][known], with_chest[known])
            miss = np.nan_to_num(on_keys[end][known] - chain[-1]) if end in keys else 0 * chain[-1]
            positions[np.ix_(rows, known)] = chain + np.linspace(0, 1, len(rows))[:, None] * miss
            drift[np.ix_(rows, known)] = np.abs(miss) / self.poses.radii[start]
        return positions, drift

    def in_shadow(self, positions: np.ndarray, sight: Sight) -> np.ndarray:
        """(frames of the sight, points): whether a point has lost the echo that it mostly has."""
        levels = self.tissue.brightness(sight.frames, positions[sight.frames.start : sight.frames.stop])
        return levels < SHADOW_SHARE * np.percentile(levels, 75, axis=0)

    def _chain(self, start: int, end: int, points: np.ndarray, with_chest: np.ndarray) -> np.ndarray:
        chain = [points]
        for source, target in pairwise(_between(start, end).tolist()):
            chain.append(self.tissue.step(source, target, chain[-1], with_chest))
        return np.array(chain)


def followers_of(
    pictures: Pictures, track: FetalTrack, mean_beats: MutableMapping[Hashable, MeanBeat]
) -> Iterator[Follower]:
    """One for each view. `track` has a row for each frame of the cine."""
    poses, sights = Poses.of(track, pictures.cine.pixel_aspect), sights_of(track)
    tissue = Tissue(pictures, poses.centres, poses.radii)
    for view in dict.fromkeys(sight.view for sight in sights):
        yield Follower(tissue, poses, track.phase_rad, [sight for sight in sights if sight.view == view], mean_beats)


def _between(start: int, end: int) -> np.ndarray:
    """Both included, in that order."""
    return np.arange(start, end + 1) if start <= end else np.arange(start, end - 1, -1)
