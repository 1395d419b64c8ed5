"""The frames on which one view is seen, and the end-diastoles among them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from echotrack.fetal.structures.motion import Similarity
from echotrack.measure.runs import stretches
from echotrack.tracks import HIDDEN, FetalTrack

ZOOM_STEP = 1.15  # a radius that changes by more from one frame to the next was zoomed
NEAR_END_DIASTOLE = 0.8  # the cosine of the phase
WHOLE_BEAT = 0.9  # from the first frame to the last
MOST_KEYS = 10
# In beats before end-diastole. A point may jump where two sights meet, so they meet where no excursion is measured.
SEAM_LEAD = 0.3
KEY_SPACING = 10  # frames, where no beat was found


@dataclass(frozen=True, eq=False)
class Sight:
    """An unbroken run of frames of one view. Points are placed on its key frames, and followed from there."""

    view: str
    frames: range
    keys: list[int]
    is_beating: bool  # each frame has a phase, and together they cover a whole beat


@dataclass(frozen=True, eq=False)
class Poses:
    """The heart on each frame, as in `tissue`. A direction has modulus 1, and is 1 where it is unknown."""

    centres: np.ndarray
    radii: np.ndarray
    directions: np.ndarray

    @classmethod
    def of(cls, track: FetalTrack, pixel_aspect: float) -> "Poses":
        directions = np.exp(-1j * np.radians(np.nan_to_num(track.orientation_deg)))
        return cls(track.x_px + 1j * track.y_px * pixel_aspect, track.radius_px, directions)

    def change(self, source: int, target: int, *, with_turn: bool) -> Similarity:
        """How the heart's track says that the scene moved."""
        zoom = self.radii[target] / self.radii[source]
        factor = zoom if max(zoom, 1 / zoom) > ZOOM_STEP else 1.0
        factor *= self.directions[target] / self.directions[source] if with_turn else 1
        return Similarity(factor, self.centres[target] - factor * self.centres[source])


def sights_of(track: FetalTrack) -> list[Sight]:
    """`track` has a row for each frame, in order."""
    seen = (track.visible != HIDDEN) & track.is_filled("centre") & track.is_filled("radius")
    zoomed = np.abs(np.diff(np.log(track.radius_px), prepend=np.nan)) > np.log(ZOOM_STEP)
    _, views = np.unique(track.view.astype(str), return_inverse=True)
    # A cut or a freeze leaves frames with no phase. The beats on either side make mean beats of their own.
    broken = zoomed | np.diff(np.isnan(track.phase_rad), prepend=False)
    runs = stretches(np.where(seen, views + len(track) * np.cumsum(broken), -1))
    return [sight for first, last in runs if seen[first] for sight in _sights(track, first, last)]


def _sights(track: FetalTrack, first: int, last: int) -> Iterator[Sight]:
    """A long run is cut into sights of a few beats each, as the plane drifts while the probe is held."""
    keys = first + np.array(_keys(track.phase_rad[first : last + 1]))
    groups = np.array_split(keys, math.ceil(len(keys) / MOST_KEYS))
    seams = [round(later[0] - SEAM_LEAD * (later[0] - earlier[-1])) for earlier, later in pairwise(groups)]
    edges = [first, *seams, last + 1]
    for group, (start, stop) in zip(groups, pairwise(edges), strict=True):
        cycles = np.ptp(np.unwrap(track.phase_rad[start:stop])) / (2 * np.pi)
        yield Sight(track.view[first], range(start, stop), group.tolist(), bool(cycles > WHOLE_BEAT))


def _keys(phases: np.ndarray) -> list[int]:
    nearness = np.nan_to_num(np.cos(phases), nan=-1)
    padded = np.pad(nearness, 1, constant_values=-1)
    keys = np.flatnonzero((nearness > padded[:-2]) & (nearness >= padded[2:]) & (nearness > NEAR_END_DIASTOLE)).tolist()
    for first, last in stretches(np.isnan(phases), True):
        count = round((last + 1 - first) / KEY_SPACING)
        keys += [
            (start + stop) // 2
            for start, stop in pairwise(np.linspace(first, last + 1, count + 1).astype(int).tolist())
        ]
    return sorted(keys) or [int(nearness.argmax()) if np.isfinite(phases).any() else len(phases) // 2]
