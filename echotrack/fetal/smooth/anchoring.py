"""Brings a person's anchors to bear on the candidates, and reads the chosen route off them."""

from typing import NamedTuple

import numpy as np

from echotrack.fetal.image.clip import Clip
from echotrack.fetal.model.model import Model
from echotrack.fetal.model.pose_descriptor import edge_maps, stepped, steps_between
from echotrack.fetal.smooth.pulse import FEWEST_FRAMES
from echotrack.fetal.smooth.route import FORBIDDEN, Route, best_route, steadied
from echotrack.fetal.smooth.search import Hearts, refine
from echotrack.fetal.smooth.templates import Matcher
from echotrack.measure.runs import stretches
from echotrack.tracks import HIDDEN, OTHER_VIEW, FetalTrack

HEART_LOG_ODDS = 3.8  # what a candidate must beat: the best of a whole search is seldom below 0, even with no heart
UNRECOGNISED_LOG_ODDS = 1.5
MODEL_LOG_ODDS = (-8.0, 7.0)  # the model's word is bounded, so that an anchor's can outweigh it
MOST_EXEMPLARS = 12  # for each view, evenly spread over its anchors
MIRROR_LOG_ODDS = 1.0  # less than this, on average, leaves the mirroring unknown
NEAR = 0.5  # radii


class Choices(NamedTuple):
    """For each frame. Where the heart is hidden, the view is "" and the class is -1."""

    poses: np.ndarray
    classes: np.ndarray
    views: np.ndarray
    oriented: np.ndarray
    mirrored: np.ndarray
    confidence: np.ndarray


class Exemplar(NamedTuple):
    frame: int
    pose: np.ndarray
    view: str
    oriented: bool


class Router:
    """Its methods take anchors with a row for every frame of the clip."""

    def __init__(self, model: Model, clip: Clip, hearts: Hearts) -> None:
        self.model, self.clip, self.matcher = model, clip, Matcher(clip, model.radius_px)
        self.hearts = hearts._replace(log_odds=_bounded(hearts.log_odds - _threshold(hearts.log_odds)))
        self.views = [*model.views, OTHER_VIEW]
        oriented = np.broadcast_to(np.array(self.views) != OTHER_VIEW, hearts.log_odds.shape[1:])
        self.unanchored = best_route(clip, hearts.poses, self.hearts.log_odds, np.zeros(len(clip)), oriented)
        self._refined: dict[tuple[int, bytes], Hearts] = {}

    def sees_heart_near(self, frame: int, centre_px: np.ndarray) -> bool:
        pose = self.hearts.poses[frame, self.unanchored.candidates[frame]]
        distance = np.linalg.norm(pose[:2] - self.clip.reduction.to_working(centre_px))
        return bool(self.unanchored.classes[frame] >= 0 and distance < 1.5 * pose[3])

    def choices(self, anchors: FetalTrack) -> Choices:
        placing = (
            anchors.is_filled("centre")
            | anchors.is_filled("view")
            | anchors.is_filled("orientation")
            | (anchors.visible > HIDDEN)
        )
        exemplars = [
            self._exemplar(anchors, frame) for frame in np.flatnonzero(placing & (anchors.visible != HIDDEN)).tolist()
        ]
        views = list(dict.fromkeys([*self.views, *(exemplar.view for exemplar in exemplars)]))
        poses, log_odds, oriented = self._candidates(exemplars, views)
        hidden_log_odds = self._rejections(np.flatnonzero(anchors.visible == HIDDEN))
        own = self.hearts.poses.shape[1]
        for exemplar in exemplars:
            slot = own + sorted({other.view for other in exemplars}).index(exemplar.view)
            poses[exemplar.frame, slot], oriented[exemplar.frame, slot] = exemplar.pose, exemplar.oriented
            log_odds[exemplar.frame], hidden_log_odds[exemplar.frame] = FORBIDDEN, FORBIDDEN
            log_odds[exemplar.frame, slot, views.index(exemplar.view)] = 0
        log_odds[anchors.visible == HIDDEN] = FORBIDDEN
        named = np.array(views) != OTHER_VIEW
        route = best_route(self.clip, poses, log_odds, hidden_log_odds, np.outer(oriented.all(axis=0), named))

        frames = np.arange(len(self.clip))
        chosen = _through_anchors(
            steadied(self.clip, poses[frames, route.candidates], route.classes), route.classes, exemplars
        )
        has_orientation = oriented[frames, route.candidates] & named[route.classes] & (route.classes >= 0)
        names = np.array([*views, ""], dtype=object)[route.classes]
        return Choices(
            chosen, route.classes, names, has_orientation, self._mirroring(anchors, chosen, route), route.confidence
        )

    def _exemplar(self, anchors: FetalTrack, frame: int) -> Exemplar:
        """An anchor, with what it leaves unsaid taken from the model's best idea of that place."""
        hearts, view = self.hearts.taken(frame), anchors.view[frame]
        centre = self.clip.reduction.to_working(np.array([anchors.x_px[frame], anchors.y_px[frame]]))
        if np.isfinite(centre).all():
            hearts = Hearts.joined([hearts, self._hearts_near(frame, centre)])
            distances = np.linalg.norm(hearts.poses[:, :2] - centre, axis=1)
            hearts = hearts.taken(distances <= max(NEAR * self.model.radius_px, distances.min()))
        elif self.unanchored.classes[frame] >= 0:
            hearts = hearts.taken([self.unanchored.candidates[frame]])
        scores = np.where((np.array(self.views) == view) | (view not in self.views), hearts.log_odds, FORBIDDEN)
        best, best_class = np.unravel_index(scores.argmax(), scores.shape)
        pose, recognised = hearts.poses[best].copy(), scores.max() > -3
        if np.isfinite(centre).all():
            pose[:2] = centre
        pose[3] = pose[3] if recognised else self.model.radius_px
        guess = self.views[best_class] if recognised else OTHER_VIEW
        given_orientation = np.isfinite(anchors.orientation_deg[frame])
        if given_orientation:
            pose[2] = np.radians(anchors.orientation_deg[frame])
        return Exemplar(
            frame, pose, view or guess, bool(given_orientation or (view in ("", guess) and guess != OTHER_VIEW))
        )

    def _hearts_near(self, frame: int, centre: np.ndarray) -> Hearts:
        key = frame, centre.tobytes()
        if key not in self._refined:
            self._refined[key] = refine(self.model, edge_maps(self.clip.frames[frame]), centre[None], 3)
        return self._refined[key]

    def _candidates(self, exemplars: list[Exemplar], views: list[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The model's candidates, then one for each anchored view: poses, log odds, and whether they are oriented."""
        anchored = sorted({exemplar.view for exemplar in exemplars})
        frames, own, own_classes = self.hearts.log_odds.shape
        poses = np.pad(self.hearts.poses, ((0, 0), (0, len(anchored)), (0, 0)))
        log_odds = np.pad(
            self.hearts.log_odds, ((0, 0), (0, len(anchored)), (0, len(views) - own_classes)), constant_values=FORBIDDEN
        )
        oriented = np.ones((frames, own + len(anchored)), bool)
        for slot, view in enumerate(anchored, start=own):
            for exemplar, served in self._shared_out([exemplar for exemplar in exemplars if exemplar.view == view]):
                poses[served, slot], log_odds[served, slot, views.index(view)] = self.matcher.follow(
                    exemplar.frame, exemplar.pose, served
                )
                oriented[served, slot] = exemplar.oriented
        return poses, log_odds, oriented

    def _shared_out(self, exemplars: list[Exemplar]) -> list[tuple[Exemplar, np.ndarray]]:
        """Each frame goes to the exemplar nearest in time."""
        exemplars = exemplars[:: -(-len(exemplars) // MOST_EXEMPLARS)]
        nearest = np.abs(np.arange(len(self.clip))[:, None] - [exemplar.frame for exemplar in exemplars]).argmin(axis=1)
        return [(exemplar, np.flatnonzero(nearest == index)) for index, exemplar in enumerate(exemplars)]

    def _rejections(self, frames: np.ndarray) -> np.ndarray:
        """Log odds of no heart: high wherever the picture looks like one that the user said holds none."""
        log_odds = np.zeros(len(self.clip))
        mistakes = [
            Exemplar(frame, self.hearts.poses[frame, self.unanchored.candidates[frame]], "", False)
            for frame in frames
            if self.unanchored.classes[frame] >= 0
        ]
        for mistake, served in self._shared_out(mistakes) if mistakes else []:
            log_odds[served] = np.maximum(self.matcher.follow(mistake.frame, mistake.pose, served)[1], 0)
        return log_odds

    def _mirroring(self, anchors: FetalTrack, chosen: np.ndarray, route: Route) -> np.ndarray:
        """One answer for the clip, since only turning the probe round changes it; or the nearest anchor's."""
        frames, anchored = np.arange(len(chosen)), np.isfinite(anchors.mirrored)
        if anchored.any():
            return np.interp(frames, frames[anchored], anchors.mirrored[anchored]).round()
        steps = steps_between(chosen[:, None], self.hearts.poses)
        agreeing = (np.abs(steps[..., :3]) < (NEAR, NEAR, 0.5)).all(axis=-1) & (route.classes >= 0)[:, None]
        weights = agreeing * np.maximum(self.hearts.log_odds[..., :-1].max(axis=-1), 0)
        vote = np.sum(weights * self.hearts.mirror_log_odds) / (weights.sum() + 1e-6)
        return np.full(len(chosen), float(vote > 0) if abs(vote) >= MIRROR_LOG_ODDS else np.nan)


def _threshold(log_odds: np.ndarray) -> float:
    """In a clip where no view is ever recognised, what moves is more often the cord or breathing than a heart."""
    best = log_odds.max(axis=1)
    recognised = best[:, :-1].max(axis=1) > np.maximum(best[:, -1], HEART_LOG_ODDS)
    return HEART_LOG_ODDS + (UNRECOGNISED_LOG_ODDS if len(best) >= FEWEST_FRAMES and recognised.sum() < 3 else 0)


def _bounded(log_odds: np.ndarray) -> np.ndarray:
    """Bounds the evidence for a heart, and keeps each class's lead over the others."""
    excess = np.maximum(log_odds.max(axis=-1, keepdims=True) - MODEL_LOG_ODDS[1], 0)
    # What is cut off still counts a little, so that the better of two sure candidates wins.
    return np.maximum(log_odds - 0.8 * excess, MODEL_LOG_ODDS[0])


def _through_anchors(poses: np.ndarray, classes: np.ndarray, exemplars: list[Exemplar]) -> np.ndarray:
    """Passes each stretch of one view through its anchors, carrying their corrections to the frames around them."""
    for first, last in stretches(classes):
        inside = [exemplar for exemplar in exemplars if first <= exemplar.frame <= last]
        if inside:
            at, frames = [exemplar.frame for exemplar in inside], np.arange(first, last + 1)
            corrections = steps_between(poses[at], np.array([exemplar.pose for exemplar in inside]))
            corrections[:, 2] = np.unwrap(corrections[:, 2])
            poses[frames] = stepped(
                poses[frames], np.column_stack([np.interp(frames, at, column) for column in corrections.T])
            )
    return poses
