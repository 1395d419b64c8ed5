"""Splits the root's motion into beats. Systole is a descent towards the ventricle, during which the valve opens."""

from typing import NamedTuple

import numpy as np

SMALLEST_BEAT_MM = 2.0  # with less motion than this, no phase of the beat can be told
CLEAR_OPENING = 0.35  # the range of the valve's opening, from 0 to 1, from which it tells systole
_LOOP_GAP = 0.7  # of the excursion: more than a loop moves in one interval, even at 6 volumes a second
_SHORTEST_BEAT_S = 0.45  # a shorter recording is part of a beat, and no loop
_SHUT = 0.1  # a valve that never opens beyond this shows only diastole
_WIDE_OPEN = 0.6  # of its widest opening in that systole
_CLEAR_CORRELATION = 0.4  # between the opening and the root's speed, from which it tells the ventricle's side
# Shares of the largest descent.
_SETBACK, _AT_REST, _WEAKEST_BEAT, _WHOLE_AT_AN_END = 0.15, 0.1, 0.45, 0.85


class Beat(NamedTuple):
    """Rows of a track. End-systole comes first where a single beat is split over the recording's two ends."""

    end_diastole: int
    mid_systole: int | None
    end_systole: int


def shows_opening(opening: np.ndarray) -> bool:
    return bool(np.isfinite(opening).all() and np.ptp(opening) >= CLEAR_OPENING)


def side_from_leaflets(height: np.ndarray, opening: np.ndarray) -> float:
    """+1 if the valve is open while `height` (T,) rises, -1 if while it falls, and 0 if that cannot be told."""
    if len(height) < 4 or np.ptp(height) < SMALLEST_BEAT_MM or not shows_opening(opening):
        return 0.0
    speed = np.gradient(height)
    correlation = np.corrcoef(speed, opening)[0, 1] if np.ptp(speed) > 0 else 0
    return float(np.sign(correlation)) if abs(correlation) >= _CLEAR_CORRELATION else 0.0


def probe_drift(path: np.ndarray, clock: np.ndarray, downwards: np.ndarray, opening: np.ndarray) -> np.ndarray:
    """The probe's share (T, 3) of the root's `path` (T, 3), at the times or frames `clock` (T,).

    The root returns to one place at each end-diastole, so what it does not return by is drift. One beat shows none.
    """
    rests = [first for first, _ in _descents(path @ downwards, opening)]
    if len(rests) < 2:
        return np.zeros(path.shape)
    knots, places = clock[rests], path[rests] - path[rests[0]]
    span = np.clip(np.searchsorted(knots, clock) - 1, 0, len(knots) - 2)
    share = (clock - knots[span]) / (knots[span + 1] - knots[span])
    return places[span] + share[:, None] * (places[span + 1] - places[span])


def find_beats(height: np.ndarray, opening: np.ndarray, duration_s: float = np.nan) -> list[Beat]:
    """From the root's `height` (T,) towards the ventricle, in mm, and the valve's `opening` (T,), which may be NaN.

    `duration_s` is what the frames cover, if it is known.
    """
    if np.ptp(height) < SMALLEST_BEAT_MM:
        return []
    descents, last = _descents(height, opening), len(height) - 1
    if duration_s < _SHORTEST_BEAT_S:
        descents = [(first, stop) for first, stop in descents if first > 0 and stop < last]
    elif len(descents) < 2 and not any(first > 0 and stop < last for first, stop in descents):
        # No systole lies clear of the ends, so the recording is taken to be one turn of a loop.
        peak = int(height.argmax())
        before = np.roll(np.arange(len(height)), -peak - 1)
        rest = int(before[_last_at_rest(height[before])])
        if rest > peak and abs(height[0] - height[-1]) > _LOOP_GAP * np.ptp(height):
            return []  # only diastole: the whole descent would lie between the last frame and the first
        descents = [(rest, peak)] if _opens(opening, _between(rest, peak, len(height))) else []
    return [Beat(first, mid_systole(first, stop, height, opening), stop) for first, stop in descents]


def mid_systole(end_diastole: int, end_systole: int, height: np.ndarray, opening: np.ndarray) -> int | None:
    """The row between them that is nearest to half of the descent, with the valve wide open where that can be seen."""
    rows = _between(end_diastole, end_systole, len(height))[1:-1]
    if len(rows) and shows_opening(opening):
        rows = rows[opening[rows] >= _WIDE_OPEN * opening[rows].max()]
    half = (height[end_diastole] + height[end_systole]) / 2
    return int(rows[np.abs(height[rows] - half).argmin()]) if len(rows) else None


def _descents(height: np.ndarray, opening: np.ndarray) -> list[tuple[int, int]]:
    """The first and last row of each whole descent."""
    small = _rises(height, SMALLEST_BEAT_MM / 4)
    setback = _SETBACK * max((height[stop] - height[first] for first, stop in small), default=0)
    rises = [(first, stop) for first, stop in _rises(height, setback) if _opens(opening, np.arange(first, stop + 1))]
    largest = max((height[stop] - height[first] for first, stop in rises), default=0)
    descents = []
    for first, stop in rises:
        share = _WHOLE_AT_AN_END if first == 0 or stop == len(height) - 1 else _WEAKEST_BEAT
        if height[stop] - height[first] >= max(share * largest, SMALLEST_BEAT_MM):
            descents.append((first + _last_at_rest(height[first : stop + 1]), stop))
    return descents


def _rises(height: np.ndarray, setback: float) -> list[tuple[int, int]]:
    """The stretches over which `height` rises, each until it has fallen back by more than `setback`."""
    rises, low, high = [], 0, 0
    for row in range(1, len(height)):
        if height[row] > height[high]:
            high = row
        elif height[row] <= height[low] or height[row] < height[high] - setback:
            rises.append((low, high))
            low = high = row
    return [(first, stop) for first, stop in (*rises, (low, high)) if stop > first]


def _last_at_rest(height: np.ndarray) -> int:
    """Where the descent to the last of `height` begins: the foot of the slope that leaves the resting level."""
    near = _AT_REST * np.ptp(height)
    row = int(np.flatnonzero(height <= height.min() + near)[-1])
    return row - 1 if row > 0 and height[row] - height[row - 1] > near / 3 else row


def _opens(opening: np.ndarray, rows: np.ndarray) -> bool:
    if np.all(opening < _SHUT):
        return False
    return not shows_opening(opening) or opening[rows].max() >= (opening.min() + opening.max()) / 2


def _between(first: int, last: int, count: int) -> np.ndarray:
    return (first + np.arange((last - first) % count + 1)) % count
