"""Whether there is a heart in each frame, where and how large: one route through the candidates and the anchors."""

from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from echotrack.fetal.finder.picture import NOTHING, SAME_THING, SURE, apart, close_look
from echotrack.fetal.image.clip import Clip
from echotrack.fetal.image.scan_area import FROZEN_SHARE
from echotrack.fetal.image.series import chance_of, frames_from, moving_extreme, nearest_of, smoothed
from echotrack.fetal.image.working_frames import Square
from echotrack.fetal.smooth.anchoring import Anchors
from echotrack.fetal.smooth.candidates import PLAUSIBLE, Candidates, pictured_candidates, usual_place, with_beats
from echotrack.fetal.smooth.route import (
    BOUNDARY_S,
    FORBIDDEN,
    best_route,
    bounded,
    frame_weight,
    half_a_beat,
    likely_fps,
    search_interval,
    steadied,
)
from echotrack.fetal.smooth.templates import Templates, shared_out, thinned
from echotrack.progress import Progress
from echotrack.viterbi import most_probable_path

FINDER_LOG_ODDS = 3.5  # the finder's word is bounded, so that an anchor's can outweigh it
ANCHOR_SUPPORT, ANCHOR_SUPPORT_S = 3.0, 2.0  # log odds for a faint heart where one was placed, and how long they last
LIKE_THE_REJECTED = (-2.0, 5.5)  # a template's log odds that rule out the faintest find, and the surest
TRIED_RADII = (0.4, 0.7, 1.2, 2.1)  # times the usual one, around an anchor that gives no size
TWO_HEARTS_SHARE = 0.3  # of the frames with a sure heart, in which a second must be sure too
CHANGE_PX = 16  # across a heart, at which its change is measured: too few to show noise
# In the log of the radius: the grid, the finder's scatter, and the least change that is taken for a zoom.
ZOOM_STEP, RADIUS_SCATTER, LEAST_ZOOM = 0.03, 0.12, 0.2
ZOOM_CHANGE = 20.0  # in log odds: half a second of a clear change
FADING_S = 0.3  # a heart leaves the plane gradually, so for this long on either side its presence is a toss-up
DOUBTFUL = 0.45  # the confidence in "no heart" while something beats


class Places(NamedTuple):
    """For each frame."""

    visible: np.ndarray
    places: np.ndarray  # (frames, 4); the radius changes only with the zoom
    confidence: np.ndarray  # that there is a heart here, or none anywhere
    two_hearts: bool


class Placer:
    def __init__(self, clip: Clip, templates: Templates, threads: int | None, progress: Progress) -> None:
        self.clip, self.templates, self.frames = clip, templates, np.arange(len(clip))
        self.threads, self._pictured = threads, pictured_candidates(clip, threads, progress)
        progress("Looking for a beat", 0.0)
        self.candidates, self.beating = with_beats(clip, self._pictured, threads)
        self._sizes_at: dict[tuple[int, bytes], float] = {}
        self.unanchored = self._routed(self.candidates, self.beating, {})

    @cached_property
    def _with_every_beat(self) -> tuple[Candidates, np.ndarray]:
        """For when a person has ruled out what the pictures were sure of."""
        return with_beats(self.clip, self._pictured, self.threads, everywhere=True)

    def places(self, anchors: Anchors) -> Places:
        """An anchor that says only hidden, visible or obscured is about its own frame, and has no part in this."""
        placed = {frame: self._place_of(anchors, frame) for frame in np.flatnonzero(anchors.placing).tolist()}
        visible, found = self.unanchored.visible, self.unanchored.places
        on_the_found = all(visible[at] and apart(found[at], place) < SAME_THING for at, place in placed.items())
        if on_the_found and not anchors.rejecting.any():
            return self.unanchored
        candidates, beating = self._with_every_beat if anchors.rejecting.any() else (self.candidates, self.beating)
        candidates = self._following(candidates, placed)
        for frame in thinned(np.flatnonzero(anchors.rejecting).tolist()):
            matches, likeness = self.templates.follow(frame, self._place_of(anchors, frame), self.frames)
            alike = likeness[:, None] > candidates.log_odds.clip(*LIKE_THE_REJECTED)
            rejected = alike & (apart(candidates.places, matches[:, None]) < SAME_THING)
            candidates = candidates._replace(log_odds=np.where(rejected, NOTHING, candidates.log_odds))
        return self._routed(candidates, beating, placed)

    def _place_of(self, anchors: Anchors, frame: int) -> np.ndarray:
        """What an anchor leaves unsaid comes from the finder."""
        places, log_odds = self.candidates.places[frame], self.candidates.log_odds[frame]
        found = self.unanchored.places[frame] if self.unanchored.visible[frame] else places[log_odds.argmax()]
        place = anchors.laid_over(found, frame) * (1, 1, 0, 1)
        known = self.unanchored.visible[frame] or log_odds.max() > PLAUSIBLE
        if np.isnan(anchors.poses[frame, 3]) and not (known and apart(place, found) < SAME_THING):
            place[3] = self._size_at(frame, place[:2])
        return place

    def _size_at(self, frame: int, centre: np.ndarray) -> float:
        key, usual = (frame, centre.tobytes()), usual_place(self.clip)[3]
        if key not in self._sizes_at:
            looks = [close_look(self.clip.frames[frame], np.array([*centre, 0, usual * size])) for size in TRIED_RADII]
            near = [look for look in looks if np.linalg.norm(look.place[:2] - centre) < 0.7 * look.place[3]]
            best = max(near, key=lambda look: look.log_odds, default=None)
            if best and best.log_odds > PLAUSIBLE - ANCHOR_SUPPORT:
                self._sizes_at[key] = best.place[3]
            else:
                self._sizes_at[key] = self.unanchored.places[frame, 3]
        return self._sizes_at[key]

    def _agrees(self, frame: int, place: np.ndarray) -> bool:
        around = self.frames[np.abs(self.frames - frame) <= BOUNDARY_S * self.clip.fps]
        near = apart(self.unanchored.places[around], self.clip.probe.carried(place, frame, around)) < SAME_THING
        return bool(np.any(near & self.unanchored.visible[around]))

    def _following(self, candidates: Candidates, placed: dict[int, np.ndarray]) -> Candidates:
        """With a candidate that follows the look of each placed heart that the finder had missed."""
        places, log_odds = self.unanchored.places.copy(), np.full(len(self.clip), NOTHING)
        support = np.zeros_like(candidates.log_odds)
        missed = [frame for frame, place in placed.items() if not self._agrees(frame, place)]
        for frame, run in shared_out(missed, len(self.clip)):
            places[run], likeness = self.templates.follow(frame, placed[frame], run)
            # It outweighs a find elsewhere only if the person has overruled one.
            log_odds[run] = likeness if self.unanchored.visible[frame] else np.minimum(likeness, SURE)
            expected = self.clip.probe.carried(placed[frame], frame, run)[:, None]
            recent = np.exp(-np.abs(run - frame) / (ANCHOR_SUPPORT_S * self.clip.fps))[:, None]
            support[run] = ANCHOR_SUPPORT * recent * (apart(candidates.places[run], expected) < SAME_THING)
        found = candidates._replace(log_odds=np.minimum(candidates.log_odds + support, 2 * FINDER_LOG_ODDS))
        followed = found.with_follower(places, log_odds)
        overruled = (log_odds > FINDER_LOG_ODDS)[:, None] & (apart(followed.places, places[:, None]) >= SAME_THING)
        return followed._replace(log_odds=np.where(overruled, NOTHING, followed.log_odds))

    def _routed(self, candidates: Candidates, beating: np.ndarray, placed: dict[int, np.ndarray]) -> Places:
        rivals = self._second_heart(candidates, placed)
        places, log_odds = candidates.places.copy(), np.where(rivals, NOTHING, candidates.log_odds)
        scores, hidden = bounded(log_odds, -FINDER_LOG_ODDS, FINDER_LOG_ODDS, 0.05), np.zeros(len(self.clip))
        for frame, place in placed.items():
            scores[frame, apart(places[frame], place) >= SAME_THING] = hidden[frame] = FORBIDDEN
            places[frame, -1], scores[frame, -1] = place, -FINDER_LOG_ODDS
        route = best_route(self.clip, places, scores[..., None], hidden, np.zeros((places.shape[1], 1), bool))
        visible, chosen = route.classes >= 0, places[self.frames, route.candidates] * (1, 1, 0, 1)
        evidence = np.where(visible, log_odds[self.frames, route.candidates], log_odds.max(axis=1))
        chosen[:, 3] = self._zoomed_radii(chosen[:, 3], visible & ((evidence > PLAUSIBLE) | (hidden < 0)))
        chosen = steadied(self.clip, chosen, route.classes, BOUNDARY_S) * (1, 1, 0, 0) + chosen * (0, 0, 0, 1)
        return Places(visible, chosen, self._confidence(visible, evidence, beating), bool(rivals.any()))

    def _second_heart(self, candidates: Candidates, placed: dict[int, np.ndarray]) -> np.ndarray:
        """Which candidates are of a second heart: the one that was not placed, or else is frozen or less sure."""
        places, log_odds = candidates
        best = places[self.frames, log_odds.argmax(axis=1)]
        others = np.where(apart(places, best[:, None]) > 2 * SAME_THING, log_odds, NOTHING)
        both = np.flatnonzero(others.max(axis=1) > SURE)
        if len(both) <= TWO_HEARTS_SHARE * np.sum(log_odds.max(axis=1) > SURE):
            return np.zeros(log_odds.shape, bool)
        pairs = np.stack([best[both], places[both, others[both].argmax(axis=1)]], axis=1)
        # The hearts keep their bearing from each other, however the probe moves.
        resting = self.clip.probe.carried(pairs, both[:, None], 0)
        bearings = resting[:, 1, :2] - resting[:, 0, :2]
        swapped = bearings @ bearings[len(both) // 2] < 0
        pairs[swapped] = pairs[swapped, ::-1]
        nearest = nearest_of(both, self.frames)
        hearts = self.clip.probe.carried(pairs[nearest], both[nearest, None], self.frames[:, None])
        changes = self._change_at(hearts[:, 0]), self._change_at(hearts[:, 1])
        unplaced = [np.argmax(changes)] if min(changes) < FROZEN_SHARE * max(changes) else swapped
        votes = [apart(hearts[frame], place).argmin() for frame, place in placed.items()] or unplaced
        second = hearts[:, int(np.mean(votes) <= 0.5)]
        return apart(places, second[:, None]) < SAME_THING

    def _change_at(self, places: np.ndarray) -> float:
        """How much the pixels at a place, (frames, 4), change on the screen within a search's interval."""
        frames, step = self.clip.frames, search_interval(self.clip)
        squares = {at: Square.around(places[at], 2 * places[at, 3], CHANGE_PX) for at in range(step, len(frames), step)}
        return sum(cv2.norm(square.cut(frames[at]), square.cut(frames[at - step])) for at, square in squares.items())

    def _zoomed_radii(self, radii: np.ndarray, measured: np.ndarray) -> np.ndarray:
        """A heart keeps its size, so the radius is constant but for clear and lasting changes of zoom."""
        if not measured.any():
            return np.full(len(radii), usual_place(self.clip)[3])
        sizes = np.log(radii)
        levels = np.arange(sizes[measured].min(), sizes[measured].max() + ZOOM_STEP, ZOOM_STEP)
        misfit = np.minimum(np.abs(sizes[:, None] - levels) / RADIUS_SCATTER, 3) * measured[:, None]
        change = np.abs(levels[:, None] - levels)
        moves = np.select([change == 0, change < LEAST_ZOOM], [0, FORBIDDEN], -ZOOM_CHANGE).astype(np.float32)
        return np.exp(levels[most_probable_path(-frame_weight(self.clip) * misfit, [moves] * (len(radii) - 1))])

    def _confidence(self, visible: np.ndarray, log_odds: np.ndarray, beating: np.ndarray) -> np.ndarray:
        """The finder's log odds are calibrated on single frames. Those of a moment are averaged, not added up."""
        chance = chance_of(smoothed(log_odds, BOUNDARY_S / 2 * self.clip.fps))
        from_edge = frames_from(visible) + frames_from(~visible)
        chance += (0.5 - chance) * np.exp(-((from_edge / likely_fps(self.clip) / FADING_S) ** 2))
        # A faint heart shows in only part of each beat, so its absence is only as sure as in the least sure frame.
        likeliest = moving_extreme(np.where(visible, NOTHING, log_odds), half_a_beat(self.clip), highest=True)
        surest_absence = np.where(beating, DOUBTFUL, np.maximum(chance_of(-likeliest), DOUBTFUL))
        return np.where(visible, chance, np.minimum(1 - chance, surest_absence))
