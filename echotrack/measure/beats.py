"""Beats, from nothing but a track's phases and times, so that a file or a person's edit gives the same answer."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple, TypedDict

import numpy as np

from echotrack.tracks import HIDDEN, FetalTrack

DOUBTFUL_CONFIDENCE = 0.5
IRREGULAR_SHARE = 0.15  # by which an early or late beat differs from the median of those around it
NEIGHBOURS = 3  # beats on either side
ERRATIC_SHARE = 0.1  # of steps that run backwards, beyond which phases give no beats
# An interval is a gap if it exceeds the median, and that which nine in ten keep within, by these factors.
GAP_OVER_MEDIAN, GAP_OVER_LONG = 2.5, 1.5
SHORTEST_LOOP = 5  # frames, and the fewest of them that must be seen again
SEAM_TOLERANCE = 0.2  # of a frame's step in phase, within which a loop's end runs on into its start
LEAST_OVERLAP = 0.2  # cycles beyond the first, for a run to show the heart returning to a phase
LEAST_OVERLAP_IN_ALL = 0.45  # the same over all runs, for a rate: less can be a tenth off
POSSIBLE_BPM = (40, 320)
LEAST_FPS = 7.0  # true frames a second; with fewer, a fast heart can look exactly like a slower one


class Beat(TypedDict):
    end_diastole_frame: int
    end_systole_frame: int | None
    length_frames: float
    length_s: float | None
    irregular: bool | None  # unknown where its length is odd but its frames are doubtful


class Run(NamedTuple):
    """Frames through which beats can be counted. `cycles` is the unwrapped phase over 2 pi."""

    frames: np.ndarray
    cycles: np.ndarray

    def passings(self, phase: float) -> np.ndarray:
        """The fractional frames at which the heart passes `phase`, in radians."""
        cycles = self.cycles - phase / (2 * np.pi)
        passed = np.interp(np.arange(np.ceil(cycles[0] - 1e-3), np.floor(cycles[-1] + 1e-3) + 1), cycles, self.frames)
        # Nothing is made up between a person's marks.
        return passed[np.isin(np.round(passed), self.frames)]


def rate_over_beat(at: np.ndarray, cycles: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Beats for each unit of `times`, over the one beat around each count in `at`.

    `cycles` (N,) is a rising count of beats, at least one from end to end, and `times` (N,) says when each was reached.
    """
    starts = np.clip(at - 0.5, cycles[0], cycles[-1] - 1)
    return 1 / (np.interp(starts + 1, cycles, times) - np.interp(starts, cycles, times))


def shows_a_rate(counts: Iterable[np.ndarray]) -> bool:
    """Whether runs with these rising counts of beats show enough of a second beat."""
    return bool(sum(max(np.ptp(cycles) - 1, 0) for cycles in counts if len(cycles)) >= LEAST_OVERLAP_IN_ALL)


def after_gaps(times: np.ndarray) -> np.ndarray:
    """Which of these rising times follow lost frames."""
    intervals = np.diff(times)
    if not np.isfinite(intervals).any():
        return np.zeros(len(times), bool)
    median, long = np.nanquantile(intervals, [0.5, 0.9], method="lower")
    return np.append(False, intervals > max(GAP_OVER_MEDIAN * median, GAP_OVER_LONG * long))


def usual_lengths(lengths: np.ndarray) -> np.ndarray:
    """For each beat, the median length of those around it; a lone beat's own."""
    around = (
        np.append(lengths[max(beat - NEIGHBOURS, 0) : beat], lengths[beat + 1 :][:NEIGHBOURS])
        for beat in range(len(lengths))
    )
    return np.array([np.median(others) for others in around]) if len(lengths) > 1 else lengths


def uneven(lengths: np.ndarray, share: float = IRREGULAR_SHARE) -> np.ndarray:
    """Which beats differ by `share` from those around them."""
    odd = np.abs(lengths / usual_lengths(lengths) - 1) > share
    # The median lies between the two lengths of a short run of bigeminy, and of one odd beat and one ordinary one.
    between_twins = np.abs(lengths[:-2] / lengths[2:] - 1) < share
    odd[1:-1] |= between_twins & odd[:-2] & odd[2:] & (np.abs(lengths[1:-1] / lengths[2:] - 1) > share)
    if len(lengths) == 3 and between_twins[0]:
        odd[[0, 2]] = False
    return odd


def loop_frames(track: FetalTrack) -> int | None:
    """The length of the loop that a tracked clip repeats. The tracker gives each repeat exactly the first's phases."""
    tracked = track.rows(np.isfinite(track.phase_rad + track.confidence) & ~track.is_anchored("phase"))
    if len(tracked) < 2 * SHORTEST_LOOP:
        return None
    phases = np.full(np.ptp(tracked.frame) + 1, np.nan)
    phases[tracked.frame - tracked.frame[0]] = tracked.phase_rad
    returns = {lag for start in range(SHORTEST_LOOP) for lag in np.flatnonzero(phases[start:] == phases[start])}
    for lag in sorted(lag for lag in returns if lag >= SHORTEST_LOOP):
        differences = phases[lag:] - phases[:-lag]
        if np.sum(differences == 0) >= max(SHORTEST_LOOP, np.isfinite(differences).sum()):
            return int(lag)
    return None


def runs(track: FetalTrack, loop: int | None = None) -> list[Run]:
    """Each sight of the heart that no gap, freeze or seam of a `loop` breaks. Rows must be in order of frame."""
    known = np.flatnonzero(np.isfinite(track.phase_rad) & (track.visible != HIDDEN))
    frames, phases = track.frame[known], track.phase_rad[known]
    adjacent = np.diff(frames) == 1
    # Between neighbouring frames the phase takes the short way. Between a person's sparse marks it only advances.
    changes = np.diff(phases) / (2 * np.pi)
    steps = np.where(adjacent, (changes + 0.25) % 1 - 0.25, 1 - (-changes) % 1)
    # A gap between a person's marks is bridged. One that the tracker left, or that hides the heart, is not.
    marked = (track.is_anchored("phase") | np.isnan(track.confidence))[known]
    joined = adjacent | (marked[1:] & marked[:-1])
    after_lost_frames = after_gaps(track.time_s) & (np.diff(track.frame, prepend=-2) == 1)
    joined &= np.diff(np.cumsum((track.visible == HIDDEN) | after_lost_frames)[known]) == 0
    if loop and len(steps):
        joined &= ((frames[1:] - track.frame[0]) % loop != 0) | _closes(steps, loop)

    found = []
    for rows in np.split(np.arange(len(known)), np.flatnonzero(~joined) + 1) if len(known) else []:
        own = steps[rows[:-1]]
        # Phases guessed frame by frame jump about, and counting their turns would give a plausible wrong rate.
        if np.sum((own < -0.03) | ((own > 0.5) & adjacent[rows[:-1]])) <= ERRATIC_SHARE * len(own):
            found.append(Run(frames[rows], np.maximum.accumulate(np.cumsum([phases[rows[0]] / (2 * np.pi), *own]))))
    return found


def _closes(steps: np.ndarray, loop: int) -> np.ndarray:
    """Which steps are as smooth as their neighbours, in a loop so short that its beats can only be counted round it."""
    padded, usual = np.pad(steps, 1, mode="edge"), np.median(steps)
    smooth = np.clip(steps, np.minimum(padded[:-2], padded[2:]), np.maximum(padded[:-2], padded[2:]))
    return (np.abs(steps - smooth) < SEAM_TOLERANCE * usual) & (usual * loop < 2.5)


def beats(track: FetalTrack, found: list[Run], loop: int | None = None) -> list[Beat]:
    """The whole beats, from one end-diastole to the next. Those of a `loop` are counted once."""
    spans = [span for run in found for span in _spans(run)]
    if loop and spans:
        spans = [span for span in spans if span[0] < spans[0][0] + loop - 0.5]
    if not spans:
        return []
    starts, systoles, ends = np.array(spans).T
    lengths_s = times_at(track, ends) - times_at(track, starts)
    odd = uneven(lengths_s if np.isfinite(lengths_s).all() else ends - starts)
    doubtful = track.frame[track.confidence < DOUBTFUL_CONFIDENCE]
    by_hand = track.frame[track.is_anchored("phase")]
    bounds = np.round([starts, ends])
    in_doubt = np.searchsorted(doubtful, bounds[1]) > np.searchsorted(doubtful, bounds[0], side="right")
    in_doubt &= ~np.isin(bounds, by_hand).all(axis=0)
    return [
        Beat(
            end_diastole_frame=round(starts[beat]),
            end_systole_frame=round(systoles[beat]) if np.isfinite(systoles[beat]) else None,
            length_frames=round(float(ends[beat] - starts[beat]), 2),
            length_s=round(float(lengths_s[beat]), 4) if lengths_s[beat] > 0 else None,
            irregular=None if odd[beat] and in_doubt[beat] else bool(odd[beat]),
        )
        for beat in range(len(spans))
    ]


def _spans(run: Run) -> Iterator[tuple[float, float, float]]:
    systoles = run.passings(np.pi)
    for start, end in pairwise(run.passings(0)):
        yield start, next(iter(systoles[(systoles > start) & (systoles < end)]), np.nan), end


def times_at(track: FetalTrack, frames: np.ndarray) -> np.ndarray:
    """The seconds at fractional frames; NaN if the track has no times."""
    timed = np.isfinite(track.time_s)
    if timed.sum() < 2:
        return np.full(len(frames), np.nan)
    return np.interp(frames, track.frame[timed], track.time_s[timed])
