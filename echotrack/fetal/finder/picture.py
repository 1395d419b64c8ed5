"""Finds hearts in one working frame, with the bundled network: a wide look proposes, and a close look decides.

A place is a pose with no orientation: x, y, 0 and radius, in working pixels.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from echotrack.fetal.finder.onnx_network import OnnxNetwork
from echotrack.fetal.image.working_frames import Square
from echotrack.io.models import BUNDLED

SIZE, STRIDE = 128, 8  # pixels along the network's picture, and along each cell of its maps
USUAL_RADIUS_PX = 24  # the network gives sizes relative to this, and a close look makes a heart this large
SEARCH_EXTENT = 260  # pixels along a working frame: a heart of 4% of the scan then has a radius of 10
# Centres as shares of the frame, and sides as shares of its longer one. A small heart lies whole in one of the four
# that overlap, and one that overfills the scan is best seen from afar.
TILES = np.array([(0.5, 0.5, 1.6), (0.3, 0.3, 0.56), (0.7, 0.7, 0.56), (0.7, 0.3, 0.56), (0.3, 0.7, 0.56)])
WIDEST_LOOK = 2.0  # of the longer side: a heart that fills the scan is not shrunk until the scan is a speck
WORTH_A_LOOK = -3.0  # a proposal's log odds
SAME_THING, SIZE_FACTOR = 0.9, 1.8  # radii apart, and times as large
MOST_HEARTS = 2  # in one look
SURE = 2.5  # log odds that end a search
WIDE_EVERY = 3  # of a clip's searches: between those, a sure heart is only followed
NOTHING = -9.0  # log odds of no proposal at all
BEYOND_DOUBT = 4.0  # a close look's log odds that no validation still without a heart reaches
PROPOSAL_WEIGHT = 0.2  # its share in a sighting's log odds; the close looks have the rest
# A heart of this share of the longer side is shrunk by a close look, and looks at the whole scan tell more.
# Their share in its log odds, and what chance adds to the better of two: from validation stills that were magnified.
FILLING, WHOLE_SCAN_WEIGHT, BETTER_OF_TWO = 0.25, 0.75, 0.4
USUAL_RADIUS = 0.15  # over the scan's size
# Platt's scaling: the weights of the log odds, of `relative_size` and of 1, from `python -m benchmarks fetal_real`.
# The offset is a little below that fit, which keeps false hearts under 1% of the validation stills.
CALIBRATION = (1.55, 0.59, -2.27)

_network = OnnxNetwork(BUNDLED / "finder.onnx")
_DARKER = (255 * np.linspace(0, 1, 256) ** 1.5).round().astype(np.uint8)
_CELLS = np.indices((SIZE // STRIDE,) * 2)[::-1].reshape(2, -1).T * STRIDE + (STRIDE - 1) / 2
_CELL_PLACES = np.pad(_CELLS, ((0, 0), (0, 2)))


class Sighting(NamedTuple):
    place: np.ndarray
    log_odds: float  # that it is a heart
    trunk_log_odds: float = 0.0  # that it lies in a chest or abdomen


def apart(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The distance between places or poses, (..., 4), in the larger one's radii. The arguments broadcast."""
    distance = np.hypot(first[..., 0] - second[..., 0], first[..., 1] - second[..., 1])
    return distance / np.maximum(first[..., 3], second[..., 3])


def coincide(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Whether places, (..., 4), could be two ideas of one heart. The arguments broadcast."""
    return (apart(first, second) < SAME_THING) & (np.abs(np.log(first[..., 3] / second[..., 3])) < np.log(SIZE_FACTOR))


def distinct(sightings: Sequence[Sighting]) -> list[Sighting]:
    """Best first, without those that lie within a better one."""
    kept: list[Sighting] = []
    for sighting in sorted(sightings, key=lambda sighting: -sighting.log_odds):
        if all(apart(sighting.place, better.place) > 1 for better in kept):
            kept.append(sighting)
    return kept


class _Look:
    """What each cell of a square says: how likely it lies in a heart, and where that heart would be."""

    def __init__(self, frame: np.ndarray, centre: np.ndarray, side: float) -> None:
        square = Square.around(centre, side, SIZE)
        maps = _network.run(square.cut(frame)[None, None] / np.float32(255)).reshape(5, -1).astype(float)
        self.log_odds, self.trunk = maps[0], maps[4]
        radii = USUAL_RADIUS_PX * np.exp(maps[3].clip(-1.6, 1.4))  # as far as it was trained
        self.cells = square.to_frame(_CELL_PLACES)
        self.votes = square.to_frame(np.column_stack([_CELLS + maps[1:3].T * radii[:, None], 0 * radii, radii]))

    def best(self, allowed: np.ndarray) -> Sighting:
        """The heart that the surest of the allowed cells votes for, averaged over the cells that agree."""
        peak = np.where(allowed, self.log_odds, -np.inf).argmax()
        agreeing = apart(self.votes, self.votes[peak]) < 0.6
        weights = agreeing * np.exp(np.minimum(self.log_odds - self.log_odds[peak], 0) / 2)
        weights /= weights.sum()
        return Sighting(weights @ self.votes, float(weights @ self.log_odds), float(weights @ self.trunk))

    def near(self, place: np.ndarray) -> Sighting:
        return self.best(apart(self.cells, place) < 0.8)

    def proposals(self) -> list[Sighting]:
        found: list[Sighting] = []
        allowed = self.log_odds > WORTH_A_LOOK
        while allowed.any() and len(found) < MOST_HEARTS:
            found.append(self.best(allowed))
            allowed &= apart(self.cells, found[-1].place) > 1.3
        return found


def close_look(frame: np.ndarray, place: np.ndarray) -> Sighting:
    """The likeliest heart within about a radius of a place, however unlikely."""
    return _Look(frame, place, min(place[3] * SIZE / USUAL_RADIUS_PX, WIDEST_LOOK * max(frame.shape))).near(place)


def search(frame: np.ndarray, tiles: Sequence[int] = range(len(TILES))) -> list[Sighting]:
    """The hearts in a (rows, cols) uint8 working frame, best first, with calibrated log odds.

    If the whole frame shows none for sure, these `TILES` are searched too.
    """
    size = np.array(frame.shape[::-1])
    found = [_confirmed(frame, *one[:2]) for one in _Look(frame, (size - 1) / 2, size.max()).proposals()]
    if not any(sighting.log_odds > SURE for sighting in found):
        looks = [_Look(frame, TILES[tile, :2] * size, TILES[tile, 2] * size.max()) for tile in tiles]
        proposals = distinct([proposal for look in looks for proposal in look.proposals()])
        new = [proposal for proposal in proposals if not any(_same(proposal.place, one.place) for one in found)]
        found += [_confirmed(frame, *proposal[:2]) for proposal in new[:MOST_HEARTS]]
    return distinct(found)


def look_again(frame: np.ndarray, place: np.ndarray) -> Sighting:
    """At a place that only another frame has proposed."""
    return _confirmed(frame, place, WORTH_A_LOOK)


def follow(frame: np.ndarray, places: Iterable[np.ndarray]) -> list[Sighting]:
    """The hearts that were at these places a moment ago, by close looks alone. None, unless one is sure."""
    found = distinct([_confirmed(frame, place, None) for place in places])
    return found if found and found[0].log_odds > SURE else []


def _same(first: np.ndarray, second: np.ndarray) -> bool:
    return bool(apart(first, second) < 0.5 and abs(np.log(first[3] / second[3])) < 0.3)


def _confirmed(frame: np.ndarray, place: np.ndarray, proposed_log_odds: float | None) -> Sighting:
    """What merely resembles a heart seldom does so twice, so a doubtful one is looked at again, mirrored and darker."""
    close = close_look(frame, place)
    place, log_odds = close.place, close.log_odds
    if WORTH_A_LOOK < log_odds < BEYOND_DOUBT:
        second = close_look(cv2.LUT(cv2.flip(frame, 1), _DARKER), _mirrored(place, frame))
        place, log_odds = (place + _mirrored(second.place, frame)) / 2, (log_odds + second.log_odds) / 2
    place[:2] = place[:2].clip(0, np.subtract(frame.shape[::-1], 1))
    if place[3] > FILLING * max(frame.shape) and log_odds < BEYOND_DOUBT:
        log_odds += WHOLE_SCAN_WEIGHT * (_in_the_whole_scan(frame, place) - log_odds)
    elif proposed_log_odds is not None:
        log_odds += PROPOSAL_WEIGHT * (proposed_log_odds - log_odds)
    calibrated = np.dot(CALIBRATION, (log_odds, relative_size(place, frame), 1))
    return Sighting(place, max(float(calibrated), NOTHING), close.trunk_log_odds)


def _in_the_whole_scan(frame: np.ndarray, place: np.ndarray) -> float:
    """The log odds of a heart at a place, seen from near and from afar."""
    size = np.array(frame.shape[::-1])
    looks = (_Look(frame, (size - 1) / 2, share * size.max()) for share in (1, TILES[0, 2]))
    return max(look.near(place).log_odds for look in looks) - BETTER_OF_TWO


def relative_size(place: np.ndarray, frame: np.ndarray) -> float:
    """The log of a radius over the usual one. There are more places for a small heart to seem to be."""
    return float(np.log(place[3] / (USUAL_RADIUS * np.sqrt(frame.size))))


def _mirrored(place: np.ndarray, frame: np.ndarray) -> np.ndarray:
    return np.array([frame.shape[1] - 1 - place[0], *place[1:]])
