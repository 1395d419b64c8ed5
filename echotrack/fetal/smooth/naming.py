"""The view and the exact pose of the heart that was found: one route through the poses and the anchored views."""

from typing import NamedTuple

import numpy as np

from echotrack.fetal.finder.picture import apart
from echotrack.fetal.image.clip import Clip
from echotrack.fetal.image.series import chance_of, closed, frames_from, nearest_of, smoothed
from echotrack.fetal.model.model import Model
from echotrack.fetal.model.pose_descriptor import steps_between
from echotrack.fetal.smooth.anchoring import Anchors
from echotrack.fetal.smooth.poses import LARGEST_SIZE_CHANGE, Poses, PoseSearch, straying
from echotrack.fetal.smooth.route import BOUNDARY_S, FORBIDDEN, best_route, bounded, half_a_beat, steadied
from echotrack.fetal.smooth.templates import Templates, shared_out
from echotrack.progress import Progress
from echotrack.tracks import OTHER_VIEW

# The network's word is bounded, so that an anchor's can outweigh it, and a few hazy frames do not end a view.
NETWORK_LOG_ODDS = (-2.5, 4.0)
POSSIBLE = -2.5  # a view's log odds, from which the network's pose for it is believed
NEAR, ALIGNED = 0.5, 0.5  # radii and radians
MIRROR_LOG_ODDS = 1.0  # less than this, on average, leaves the mirroring unknown
LEAD_SMOOTHING_S = 0.2  # a view is plainer in some phases of the beat than in others
FILLED_LOG_ODDS = 1.0  # a filled dip just beats `other`
LARGEST_LIFT = 1.5  # simulated other planes score about -2, so a brief one stays `other`
SUREST_OTHER = 0.8  # a real view that differs from those that were learnt is `other` too, however plain it is
CALLED_OTHERWISE = 8.0  # log odds against a new view, in frames that were not named as its anchored one was
CHANGING_S = 0.1  # a change of view has no sharp moment


class Named(NamedTuple):
    """For each frame. Where the heart is hidden, the view is "" and the class is -1."""

    poses: np.ndarray
    classes: np.ndarray
    views: np.ndarray
    oriented: np.ndarray
    mirrored: np.ndarray  # NaN if unknown
    confidence: np.ndarray  # in the view, given that a heart is there


class Namer:
    """It keeps the network's poses at the places that were found, and seeks new ones only where anchors move those."""

    def __init__(
        self,
        model: Model,
        clip: Clip,
        templates: Templates,
        places: np.ndarray,
        visible: np.ndarray,
        threads: int | None,
        progress: Progress,
    ) -> None:
        self.model, self.clip, self.templates, self.threads = model, clip, templates, threads
        self.frames, self._places, self._visible = np.arange(len(clip)), places, visible
        self._found = PoseSearch(model, clip, places).run(visible, threads, progress)
        self._moved: dict[bytes, Poses] = {}

    def named(self, places: np.ndarray, visible: np.ndarray, anchors: Anchors, progress: Progress) -> Named:
        found = self._with_held(self._poses_at(places, visible, progress))
        views = list(dict.fromkeys([*self.model.views, OTHER_VIEW, *anchors.views[anchors.naming]]))
        anchored = sorted(set(anchors.views[anchors.naming]))
        # The candidates are the network's poses, the place itself as `other`, and a follower of each anchored view.
        own, known = found.log_odds.shape[1:]
        poses = np.concatenate([found.poses, np.repeat(places[:, None], 1 + len(anchored), axis=1)], axis=1)
        log_odds = np.full((*poses.shape[:2], len(views)), FORBIDDEN)
        log_odds[:, :own, :known] = bounded(self._through_the_beat(found.log_odds), *NETWORK_LOG_ODDS, 0.25)
        log_odds[:, own, views.index(OTHER_VIEW)] = 0
        oriented = np.broadcast_to(np.arange(poses.shape[1]) < own, poses.shape[:2]).copy()
        candidates = _Candidates(poses, log_odds, oriented, views)
        unanchored = self._routed(candidates, found, visible)
        if not anchored:
            return unanchored
        for slot, view in enumerate(anchored, start=own + 1):
            self._follow(candidates, slot, view, anchors, unanchored)
        return self._routed(candidates, found, visible)

    def _with_held(self, found: Poses) -> Poses:
        """With one more candidate: the pose of the nearest frame whose view is plain, if that is within half a beat.

        While a view is hidden by the beat the network's poses wander, and the route should not have to follow them.
        """
        plain = np.flatnonzero(found.log_odds.max(axis=(1, 2)) > 0)
        if len(plain) == 0:
            return found
        source = plain[nearest_of(plain, self.frames)]
        candidate, view = np.divmod(
            found.log_odds.reshape(len(source), -1).argmax(axis=1)[source], len(self.model.views)
        )
        near = np.abs(source - self.frames) <= half_a_beat(self.clip)
        same_view = np.arange(len(self.model.views)) == view[:, None]
        held = Poses(
            self.clip.probe.carried(found.poses[source, candidate], source, self.frames),
            np.where(near[:, None] & same_view, np.minimum(found.log_odds.max(axis=1), 0), FORBIDDEN),
            found.mirror_log_odds[source, candidate],
        )
        return Poses(*(np.concatenate([own, more[:, None]], axis=1) for own, more in zip(found, held, strict=True)))

    def _through_the_beat(self, log_odds: np.ndarray) -> np.ndarray:
        """Fills the dips, shorter than a beat, in each view's log odds: open valves or colour flow hide a view in
        some phases, while the plane stays. A closing moves no boundary between views."""
        best = log_odds.max(axis=1, keepdims=True)
        filled = closed(best, 2 * half_a_beat(self.clip) + 1)
        lift = np.clip(np.minimum(filled, FILLED_LOG_ODDS) - best, 0, LARGEST_LIFT)
        sees_another = best.max(axis=2, keepdims=True) > np.maximum(best, 0)
        return log_odds + np.where(sees_another, 0, lift)

    def _poses_at(self, places: np.ndarray, visible: np.ndarray, progress: Progress) -> Poses:
        resized = np.abs(np.log(places[:, 3] / self._places[:, 3])) > LARGEST_SIZE_CHANGE / 1.5
        moved = visible & (~self._visible | (apart(places, self._places) > NEAR) | resized)
        if not moved.any():
            return self._found
        key = places[moved].tobytes() + moved.tobytes()
        if key not in self._moved:
            self._moved = {key: PoseSearch(self.model, self.clip, places).run(moved, self.threads, progress)}
        pairs = zip(self._moved[key], self._found, strict=True)
        return Poses(*(np.where(moved, new.T, old.T).T for new, old in pairs))

    def _follow(self, candidates: "_Candidates", slot: int, view: str, anchors: Anchors, unanchored: Named) -> None:
        """Holds the frames anchored to a view, and extends it to those that look alike and were called the same."""
        poses, log_odds, oriented, views = candidates
        column, places = views.index(view), poses[:, slot].copy()
        anchored = np.flatnonzero(anchors.naming & (anchors.views == view)).tolist()
        exemplars = {frame: self._exemplar(candidates, frame, column, anchors, unanchored) for frame in anchored}
        since_named = frames_from(unanchored.views == view)
        for frame, run in shared_out(anchored, len(self.clip)):
            pose, has_orientation = exemplars[frame]
            on_boundary = since_named[frame] <= BOUNDARY_S * self.clip.fps
            mistaken = {OTHER_VIEW, OTHER_VIEW if on_boundary else unanchored.views[frame]} - {view}
            called_so = np.isin(unanchored.views[run], list(mistaken))
            # A model can mistake a view that it does not know for any of its own.
            open_frames = called_so | (view not in (*self.model.views, OTHER_VIEW))
            if open_frames.any():
                matches, likeness = self.templates.follow(frame, pose, run)
                poses[run, slot], oriented[run, slot] = matches, has_orientation
                likeness = likeness - straying(matches, places[run]) - CALLED_OTHERWISE * ~called_so
                log_odds[run, slot, column] = np.where(open_frames, likeness, FORBIDDEN)
        for frame, (pose, has_orientation) in exemplars.items():
            poses[frame, slot], oriented[frame, slot] = pose, has_orientation
            log_odds[frame, :, np.arange(len(views)) != column] = FORBIDDEN
            log_odds[frame, slot, column] = max(log_odds[frame, slot, column], NETWORK_LOG_ODDS[0])

    def _exemplar(
        self, candidates: "_Candidates", frame: int, column: int, anchors: Anchors, unanchored: Named
    ) -> tuple[np.ndarray, bool]:
        """An anchored view's pose, and whether its orientation is known: from the person, or else the network."""
        log_odds = np.where(candidates.oriented[frame], candidates.log_odds[frame, :, column], FORBIDDEN)
        log_odds = log_odds[: self._found.poses.shape[1]]
        recognised = log_odds.max() > POSSIBLE
        guess = candidates.poses[frame, log_odds.argmax()] if recognised else unanchored.poses[frame]
        return anchors.laid_over(guess, frame), bool(recognised or anchors.given(2)[frame])

    def _routed(self, candidates: "_Candidates", found: Poses, visible: np.ndarray) -> Named:
        poses, log_odds, oriented, views = candidates
        log_odds = np.where(visible[:, None, None], log_odds, FORBIDDEN)
        named = np.array(views) != OTHER_VIEW
        always_oriented = np.outer(oriented.all(axis=0), named)
        route = best_route(self.clip, poses, log_odds, np.where(visible, FORBIDDEN, 0), always_oriented)
        has_orientation = oriented[self.frames, route.candidates] & named[route.classes] & visible
        chosen = steadied(self.clip, poses[self.frames, route.candidates], 2 * route.classes + has_orientation)
        names = np.array([*views, ""], dtype=object)[route.classes]
        confidence = np.where(visible, self._confidence(log_odds.max(axis=1), route.classes), 1)
        confidence = np.where(names == OTHER_VIEW, np.minimum(confidence, SUREST_OTHER), confidence)
        return Named(
            chosen, route.classes, names, has_orientation, _mirroring(chosen, found, has_orientation), confidence
        )

    def _confidence(self, log_odds: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """From the view's lead over the others, whose log odds are (frames, classes)."""
        chosen = np.arange(log_odds.shape[1]) == classes[:, None]
        lead = log_odds[self.frames, classes] - np.where(chosen, FORBIDDEN, log_odds).max(axis=1)
        lead = smoothed(lead.clip(-6, 6), LEAD_SMOOTHING_S * self.clip.fps)
        since_change_s = frames_from(np.diff(classes, prepend=classes[0]) != 0) / self.clip.fps
        return chance_of(1.5 * lead) * (1 - 0.5 * np.exp(-since_change_s / CHANGING_S))


class _Candidates(NamedTuple):
    poses: np.ndarray  # (frames, candidates, 4)
    log_odds: np.ndarray  # (frames, candidates, views)
    oriented: np.ndarray  # (frames, candidates)
    views: list[str]


def _mirroring(chosen: np.ndarray, found: Poses, oriented: np.ndarray) -> np.ndarray:
    """One answer for the clip, since only turning the probe round changes it."""
    steps = steps_between(chosen[:, None], found.poses)
    agreeing = (np.abs(steps[..., :3]) < (NEAR, NEAR, ALIGNED)).all(axis=-1) & oriented[:, None]
    weights = agreeing * found.log_odds.max(axis=-1).clip(0, 2 * NETWORK_LOG_ODDS[1])
    vote = np.sum(weights * found.mirror_log_odds) / (weights.sum() + 1e-6)
    return np.full(len(chosen), float(vote > 0) if abs(vote) >= MIRROR_LOG_ODDS else np.nan)
