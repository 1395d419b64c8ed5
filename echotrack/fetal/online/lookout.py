"""Asks the finder, a few times a second, whether there is a heart at all, which the paper's forests cannot tell."""

from typing import NamedTuple

import cv2
import numpy as np

from echotrack.fetal.finder import picture
from echotrack.fetal.finder.picture import NOTHING, SURE, TILES, WIDE_EVERY, Sighting, apart
from echotrack.fetal.image.series import chance_of
from echotrack.fetal.online.particles import Estimate

INTERVAL_S = 0.3  # between searches
MEMORY = 0.35  # the share of the earlier log odds that a search leaves, so that one poor frame changes nothing
ON_THE_HEART = 1.0  # radii from the finder's place
ELSEWHERE = 0.2  # what is left of the confidence in an estimate beyond that
LEAST_CHANGE = 1.0  # grey levels, root mean square: compression noise on a frozen picture is less
FROZEN_S = 0.3  # with no change: longer than the repeats of a screen capture
SLOWEST_BEAT_S = 0.6  # that the filter follows: until one has gone by, its rate is only the prior's


class Report(NamedTuple):
    """Of one frame, from it and the frames before."""

    log_odds: float
    places: np.ndarray  # (hearts, 4), in working pixels
    live_s: float = 0.0  # for how long the picture has been changing; 0 while it is frozen

    def applied(self, estimate: Estimate, *, overruled: bool = False) -> Estimate:
        """`overruled` is for a clip in which a person has shown a heart that the finder did not see."""
        chance = float(chance_of(self.log_odds))
        if self.live_s < SLOWEST_BEAT_S:
            estimate = estimate._replace(phase=estimate.phase if self.live_s else np.nan, rate=np.nan)
        if overruled:
            return estimate
        if estimate.view < 0 or self.log_odds <= 0:
            return Estimate(confidence=1 - chance)
        on_heart = np.any(apart(self.places, np.array([estimate.x, estimate.y, 0, 0])) < ON_THE_HEART)
        return estimate._replace(confidence=estimate.confidence * chance * (1 if on_heart else ELSEWHERE))


class Lookout:
    def __init__(self) -> None:
        self._last = Report(NOTHING, np.empty((0, 4)))
        self._searches, self._searched_s, self._changed_s = 0, -np.inf, -np.inf
        self._frozen_s = -np.inf
        self._picture: np.ndarray | None = None

    def report(self, frame: np.ndarray, time_s: float) -> Report:
        """For the next working frame."""
        if self._picture is None:
            self._picture = frame
        elif cv2.norm(frame, self._picture, cv2.NORM_L2) > LEAST_CHANGE * np.sqrt(frame.size):
            self._picture, self._changed_s = frame, time_s
        if time_s - self._searched_s >= INTERVAL_S:
            self._search(frame)
            self._searches, self._searched_s = self._searches + 1, time_s
        if time_s - self._changed_s > FROZEN_S:
            self._frozen_s = time_s
        return self._last._replace(live_s=time_s - self._frozen_s)

    def _search(self, frame: np.ndarray) -> None:
        found = self._followed(frame) or self._sought(frame)
        log_odds = found[0].log_odds if found else NOTHING
        if self._searches:
            log_odds = MEMORY * self._last.log_odds + (1 - MEMORY) * log_odds
        places = np.array([sighting.place for sighting in found if sighting.log_odds > 0]).reshape(-1, 4)
        self._last = Report(log_odds, places if len(places) or log_odds <= 0 else self._last.places)

    def _followed(self, frame: np.ndarray) -> list[Sighting]:
        """The last hearts, if one was sure and still is, and no wide look is due."""
        if self._searches % WIDE_EVERY == 0 or self._last.log_odds <= SURE:
            return []
        return picture.follow(frame, self._last.places)

    def _sought(self, frame: np.ndarray) -> list[Sighting]:
        """Of the tiles that show small hearts, one is searched each time, and so is where a heart last was."""
        found = picture.search(frame, [self._searches % len(TILES)] if self._searches else range(len(TILES)))
        if any(sighting.log_odds > SURE for sighting in found):
            return found
        return picture.distinct([*found, *(picture.look_again(frame, place) for place in self._last.places[:1])])
