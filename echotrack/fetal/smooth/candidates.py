"""The heart's size in a clip, and the places in each frame where the heart may be."""

from itertools import chain

import numpy as np
from scipy.special import logsumexp

from echotrack.fetal.image.clip import Clip
from echotrack.fetal.image.working_frames import Reduction, resized
from echotrack.fetal.model.model import Model
from echotrack.fetal.model.pose_descriptor import edge_maps
from echotrack.fetal.model.pose_network import refined
from echotrack.fetal.parameters import RADIUS_RANGE
from echotrack.fetal.smooth.pulse import Pulse
from echotrack.fetal.smooth.search import Hearts, predicted, proposals, refine
from echotrack.progress import Progress, reporting
from echotrack.threads import thread_map

SCALES = 8
SURVEY_FRAMES = 8
USUAL_RADIUS = 0.13  # over the scan's size
SEARCH_INTERVAL_S = 0.2  # between full searches; in the frames between, their finds are followed
PROPOSALS = 8
KEPT = 3  # from each full search
FOLLOWED_TOGETHER = 12  # frames: the network is much quicker on many poses at once


class Finder:
    def __init__(self, model: Model, pulse: Pulse, threads: int | None, progress: Progress) -> None:
        self.model, self.pulse, self.threads, self.progress = model, pulse, threads, progress

    def radius(self, clip: Clip, near: tuple[int, np.ndarray] | None = None) -> float:
        """In the recording's pixels, from a search of a few frames at every scale, or of one (frame, centre)."""
        count = min(len(clip), max(SURVEY_FRAMES, len(clip) // 60))
        frames = [near[0]] if near else ((np.arange(count) + 0.5) * len(clip) / count).astype(int).tolist()
        edges = np.geomspace(*RADIUS_RANGE, SCALES + 1) * clip.reduction.extent_px
        reductions = [
            clip.reduction.scaled(self.model.radius_px / radius) for radius in np.sqrt(edges[1:] * edges[:-1])
        ]

        def best(frame: int) -> tuple[float, float]:
            found: list[tuple[float, float]] = []
            for reduction in reductions:
                image = resized(clip.frames[frame], reduction.size)
                centres = (
                    reduction.to_working(near[1][None])
                    if near
                    else self._centres(frame, image, reduction, PROPOSALS // 2 if len(frames) > 1 else PROPOSALS)
                )
                hearts = self._in_context(refine(self.model, edge_maps(image), centres, 2), frame, reduction)
                found += zip(logsumexp(hearts.log_odds, axis=1), hearts.poses[:, 3] / reduction.scale, strict=True)
            return max(found)

        results = thread_map(best, frames, self.threads)
        log_odds, radii = np.array(list(reporting(results, len(frames), "Finding the heart's size", self.progress))).T
        # The size that the surest frames agree on.
        weights = np.logaddexp(0, log_odds) ** 2 + 1e-30
        agreeing = np.abs(np.log(radii[:, None] / radii)) < 0.2
        chosen = agreeing[(agreeing @ weights).argmax()]
        return float(np.exp(np.average(np.log(radii[chosen]), weights=weights[chosen])))

    def candidates(self, clip: Clip) -> Hearts:
        """2 * KEPT hearts in each frame of a clip that is scaled to the model's radius."""
        stride = int(np.clip(round(SEARCH_INTERVAL_S * clip.fps), 4, 12))
        keys = np.unique([*range(0, len(clip), stride), len(clip) - 1])

        def search(frame: int) -> np.ndarray:
            image = clip.frames[frame]
            hearts = refine(
                self.model, edge_maps(image), self._centres(frame, image, clip.reduction, PROPOSALS), 2 * KEPT
            )
            best = np.argsort(-self._in_context(hearts, frame, clip.reduction).log_odds.max(axis=1), kind="stable")
            return hearts.poses[np.resize(best, KEPT)]

        searches = thread_map(search, keys.tolist(), self.threads)
        seeds = np.array(list(reporting(searches, len(keys), "Searching", self.progress)))

        def follow(frames: np.ndarray) -> list[Hearts]:
            assert self.model.network is not None
            after = np.minimum(np.searchsorted(keys, frames, side="right"), len(keys) - 1)
            nearest = np.column_stack([np.maximum(after - 1, 0), after])
            poses = clip.probe.carried(seeds[nearest], keys[nearest, None], frames[:, None, None]).reshape(-1, 4)
            maps, which = (
                np.array([edge_maps(clip.frames[frame]) for frame in frames]),
                np.arange(len(poses)) // (2 * KEPT),
            )
            poses = refined(poses, self.model.network.predict(maps, which, poses))
            hearts = predicted(self.model.network, maps, which, poses)
            return [self._in_context(hearts.taken(which == n), frame, clip.reduction) for n, frame in enumerate(frames)]

        batches = np.split(np.arange(len(clip)), range(FOLLOWED_TOGETHER, len(clip), FOLLOWED_TOGETHER))
        followed = chain.from_iterable(thread_map(follow, batches, self.threads))
        return Hearts(*map(np.array, zip(*reporting(followed, len(clip), "Following", self.progress), strict=True)))

    def _centres(self, frame: int, image: np.ndarray, reduction: Reduction, count: int) -> np.ndarray:
        beating = reduction.to_working(self.pulse.peak(frame, self.model.radius_px / reduction.scale))
        return np.concatenate([proposals(self.model, image, reduction.mask, count), beating])

    def _in_context(self, hearts: Hearts, frame: int, reduction: Reduction) -> Hearts:
        beat = self.pulse.log_odds(
            frame, reduction.to_recording(hearts.poses[:, :2]), self.model.radius_px / reduction.scale
        )
        # There are more places for a small heart to seem to be, so one must be more convincing.
        beat += 2 * min(np.log(self.model.radius_px / reduction.scale / reduction.extent_px / USUAL_RADIUS), 0)
        inside = reduction.holds(hearts.poses[:, :2])
        return hearts._replace(log_odds=hearts.log_odds + np.where(inside, beat, -30)[:, None])
