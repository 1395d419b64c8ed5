"""The places in each frame of a clip where a heart may be, from its pictures and from its beat."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from echotrack.fetal.finder import beat_classifier, picture
from echotrack.fetal.finder.picture import (
    MOST_HEARTS,
    NOTHING,
    SAME_THING,
    SURE,
    TILES,
    USUAL_RADIUS,
    WIDE_EVERY,
    Sighting,
    apart,
    coincide,
)
from echotrack.fetal.finder.pulse import Region, beating_regions
from echotrack.fetal.image.clip import Clip
from echotrack.fetal.image.series import nearest_of
from echotrack.fetal.smooth.route import ZOOM_JUMP, likely_fps, search_interval
from echotrack.progress import Progress
from echotrack.threads import thread_map

PLAUSIBLE = -1.0  # log odds from which a sighting's place and size are believed
CONTINUITY, CONTINUITY_S = 2.0, 2.0  # log odds, and how long they last; set on phantoms
BEYOND_HELP = 4.0  # log odds from which no beat could change a frame's answer
HALVINGS = 2  # of the interval between searched frames that disagree
MOST_BEAT_SUPPORT = 3.0  # log odds that a beat adds to a plausible picture
POSSIBLE = PLAUSIBLE - MOST_BEAT_SUPPORT  # log odds of a picture that a beat can make plausible
MOST_OBJECTION = 3.0  # log odds that a steady pulse unlike a heart's, such as a cord's, takes from a picture
BEAT_ALONE, BEAT_AGAINST_PICTURE = 4.0, 1.0  # the most that it gives by itself; less for a heart that pictures do show
PART_OF = 1.3  # radii from a heart's centre, within which its walls and valves move
STANDING_OUT = 4.0  # times the power around it, from which a region beats and the whole scene does not


class Candidates(NamedTuple):
    places: np.ndarray  # (frames, candidates, 4)
    log_odds: np.ndarray  # (frames, candidates)

    def with_follower(self, places: np.ndarray, log_odds: np.ndarray) -> "Candidates":
        """With one more for each frame. A plausible one at the same place takes its log odds instead."""
        same = coincide(self.places, places[:, None]) & (self.log_odds > PLAUSIBLE)
        merged = np.where(same, np.maximum(self.log_odds, log_odds[:, None]), self.log_odds)
        own = np.where(same.any(axis=1), NOTHING, log_odds)
        return Candidates(np.concatenate([self.places, places[:, None]], axis=1), np.column_stack([merged, own]))


class _Beat(NamedTuple):
    region: Region
    place: np.ndarray  # in the region's middle frame
    log_odds: float  # that it is a heart


def usual_place(clip: Clip) -> np.ndarray:
    reduction = clip.reduction
    return np.array([*np.divide(reduction.size, 2), 0, USUAL_RADIUS * reduction.extent_px * reduction.scale])


def pictured_candidates(clip: Clip, threads: int | None, progress: Progress) -> Candidates:
    return _between_searches(clip, _searched(clip, threads, progress))


def with_beats(
    clip: Clip, pictured: Candidates, threads: int | None, *, everywhere: bool = False
) -> tuple[Candidates, np.ndarray]:
    """All candidates, and for each frame whether anything in it beats.

    Unless `everywhere`, a beat is sought only around the frames whose picture leaves some doubt.
    """
    continuity = _continuity(clip, pictured)
    doubtful = (pictured.log_odds + continuity).max(axis=1) < BEYOND_HELP
    regions = beating_regions(clip, threads, doubtful | everywhere)
    beats = [beat for beat in thread_map(lambda region: _beat(clip, pictured, region), regions, threads) if beat]
    beating = np.zeros(len(clip), bool)
    for region, _, _ in beats:
        beating[region.frames] |= (region.activity > 0.5) & (region.steadiness > 0)
    return _supported(clip, pictured, continuity, beats), beating


def _stands_out(region: Region) -> bool:
    return bool(region.trait("compactness") > np.log(STANDING_OUT))


def _beat(clip: Clip, candidates: Candidates, region: Region) -> _Beat | None:
    """A region whose surroundings beat too is only a part of something, so it needs a possible heart around it."""
    place, frames = region.place, region.frames
    if not _stands_out(region):
        places = clip.probe.carried(candidates.places[frames], frames[:, None], region.middle)
        around = (candidates.log_odds[frames] > POSSIBLE) & (apart(places, place) < PART_OF)
        if not around.any():
            return None
        place = np.median(places[around], axis=0)
    close = picture.close_look(clip.frames[region.middle], place)
    return _Beat(region, close.place if close.log_odds > SURE else place, beat_classifier.heart_log_odds(region, close))


def _searched(clip: Clip, threads: int | None, progress: Progress) -> dict[int, list[Sighting]]:
    """The sightings in some frames, which lie closer together where the heart comes, goes or changes size."""
    interval = search_interval(clip)
    frames = sorted({*range(0, len(clip), interval), len(clip) - 1})

    wide = {turn for turn in range(len(frames)) if turn % WIDE_EVERY == 0 or turn == len(frames) - 1}
    found: dict[int, list[Sighting]] = {}

    def search(turn: int) -> list[Sighting]:
        if turn not in wide:
            before = turn - turn % WIDE_EVERY
            around = frames[before], frames[min(before + WIDE_EVERY, len(frames) - 1)]
            if followed := _followed(clip, frames[turn], {at: found[at] for at in around}):
                return followed
        tiles = [turn % len(TILES)] if len(frames) > len(TILES) else range(len(TILES))
        return picture.search(clip.frames[frames[turn]], tiles)

    progress("Searching", 0.0)
    for turns in (sorted(wide), sorted(set(range(len(frames))) - wide)):
        for turn, sightings in zip(turns, thread_map(search, turns, threads), strict=True):
            found[frames[turn]] = sightings
            progress("Searching", len(found) / len(frames))

    def second_look(frame: int) -> list[Sighting]:
        """A small heart is in only one tile, so what the frames around saw is looked for here too."""
        own = found[frame] if frame in found else picture.search(clip.frames[frame], ())
        if _best(own) > SURE:
            return own
        reach = len(TILES) * interval
        nearby = [at for at in range(frame - reach + 1, frame + reach) if at != frame and at in found]
        source = max(nearby, key=lambda at: min(_best(found[at]), SURE) - abs(at - frame) / len(clip), default=frame)
        if source == frame or _best(found[source]) < PLAUSIBLE:
            return own
        place = clip.probe.carried(found[source][0].place, source, frame)
        return picture.distinct([*own, picture.look_again(clip.frames[frame], place)])

    for _ in range(1 + HALVINGS):
        found |= dict(zip(frames, list(thread_map(second_look, frames, threads)), strict=True))
        progress("Searching", 1.0)
        gaps = pairwise(sorted(found))
        frames = [(one + other) // 2 for one, other in gaps if other - one > 1 and _differ(found[one], found[other])]
    return found


def _followed(clip: Clip, frame: int, around: dict[int, list[Sighting]]) -> list[Sighting]:
    """The hearts of the nearer frame, if one is sure in both frames around and here too. Otherwise none."""
    if min(map(_best, around.values())) <= SURE:
        return []
    source = min(around, key=lambda at: abs(at - frame))
    places = [clip.probe.carried(one.place, source, frame) for one in around[source] if one.log_odds > PLAUSIBLE]
    return picture.follow(clip.frames[frame], places)


def _best(sightings: list[Sighting]) -> float:
    return sightings[0].log_odds if sightings else NOTHING


def _differ(first: list[Sighting], second: list[Sighting]) -> bool:
    lower, higher = sorted((_best(first), _best(second)))
    if lower <= 0:
        return higher > 0
    return bool(abs(np.log(first[0].place[3] / second[0].place[3])) > ZOOM_JUMP)


def _between_searches(clip: Clip, found: dict[int, list[Sighting]]) -> Candidates:
    """Each frame takes the sightings of the nearest searched one, moved with the probe."""
    searched, frames = np.array(sorted(found)), np.arange(len(clip))
    padding = [Sighting(usual_place(clip), NOTHING)] * MOST_HEARTS
    rows = [(found[frame] + padding)[:MOST_HEARTS] for frame in searched]
    places = np.array([[sighting.place for sighting in row] for row in rows])
    log_odds = np.array([[sighting.log_odds for sighting in row] for row in rows])
    nearest = nearest_of(searched, frames)
    return Candidates(clip.probe.carried(places[nearest], searched[nearest, None], frames[:, None]), log_odds[nearest])


def _continuity(clip: Clip, candidates: Candidates) -> np.ndarray:
    """The finder's odds are for a search of a whole scan. Where a sure heart has just been, less will do."""
    frames, best = np.arange(len(clip)), candidates.log_odds.argmax(axis=1)
    sure = np.flatnonzero(candidates.log_odds.max(axis=1) > SURE)
    if len(sure) < 2 * search_interval(clip):
        return np.zeros_like(candidates.log_odds)
    nearest = sure[nearest_of(sure, frames)]
    expected = clip.probe.carried(candidates.places[nearest, best[nearest]], nearest, frames)
    recent = np.exp(-np.abs(frames - nearest) / (CONTINUITY_S * likely_fps(clip)))
    return CONTINUITY * recent[:, None] * coincide(candidates.places, expected[:, None])


def _objection(clip: Clip, candidates: Candidates, found: list[_Beat]) -> np.ndarray:
    """The log odds against each candidate that holds a steady pulse which is plainly not a heart's."""
    objection = np.zeros_like(candidates.log_odds)
    for region, _, verdict in (beat for beat in found if beat.region.steadiness > 0 and _stands_out(beat.region)):
        frames, weight = region.frames, np.clip(beat_classifier.CAUTION - verdict, 0, MOST_OBJECTION)
        within = (
            apart(candidates.places[frames], clip.probe.carried(region.place, region.middle, frames)[:, None])
            < SAME_THING
        )
        objection[frames] = np.maximum(objection[frames], weight * within * region.activity[:, None])
    return objection


def _supported(clip: Clip, candidates: Candidates, continuity: np.ndarray, found: list[_Beat]) -> Candidates:
    """A beat supports the pictures where they see a heart, and stands in for them where they cannot."""
    support = continuity.copy()
    beats = Candidates(np.tile(usual_place(clip), (len(clip), MOST_HEARTS, 1)), np.full_like(support, NOTHING))
    for region, place, verdict in sorted(found, key=lambda beat: -beat.log_odds):
        frames = region.frames
        places = clip.probe.carried(place, region.middle, frames)
        same = coincide(candidates.places[frames], places[:, None])
        seen = np.where(same, candidates.log_odds[frames], NOTHING)
        given = (seen > POSSIBLE) * region.activity[:, None] * min(verdict, MOST_BEAT_SUPPORT)
        support[frames] = np.maximum(support[frames], given)
        most = BEAT_AGAINST_PICTURE if np.mean(seen.max(axis=1) > SURE) > 0.15 else BEAT_ALONE
        log_odds = NOTHING + (min(verdict, most) - NOTHING) * region.activity
        # It takes the slot of another window's view of the same thing, or else the weakest.
        repeated = coincide(beats.places[frames], places[:, None]) & (beats.log_odds[frames] > NOTHING)
        slots = np.where(repeated.any(axis=1), repeated.argmax(axis=1), beats.log_odds[frames].argmin(axis=1))
        better = log_odds > beats.log_odds[frames, slots]
        beats.places[frames[better], slots[better]] = places[better]
        beats.log_odds[frames[better], slots[better]] = log_odds[better]
    # Where a sure heart has just been, or beats as one, what pulses is one of its great vessels.
    objection = np.maximum(_objection(clip, candidates, found) - support, 0)
    candidates = candidates._replace(log_odds=candidates.log_odds + support - objection)
    for slot in range(MOST_HEARTS):
        candidates = candidates.with_follower(beats.places[:, slot], beats.log_odds[:, slot])
    return candidates
