"""What a user's accepted cases teach about points: where each lies in the heart, and what it looks like.

A place is complex: along the heart to its apex, and i times across it to its left.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import cv2
import numpy as np

from echotrack.errors import InputError
from echotrack.fetal.structures.finding import Scene
from echotrack.fetal.structures.following import Follower
from echotrack.fetal.structures.motion import Similarity
from echotrack.fetal.structures.network import LEAST_CONFIDENCE, VALVE_ENDS
from echotrack.fetal.structures.tissue import Square
from echotrack.tracks.fetal import FOUR_CHAMBERS, STRUCTURES, FetalTrack

RADIUS_PX = 24
LOOK_PX = 21
SEARCH_PX = 16  # either way from the usual place
TRACK_SCATTER = 0.15  # radii: how far the tracked heart is off, which adds to the scatter of the places
CORRELATION_SCALE = 0.06  # by which a likelier place, e times as likely, looks more like the examples
LEAST_CORRELATION = 0.25
NEAR = 0.2  # radii
BUNDLED_WEIGHT = 2  # how many cases the bundled network's own habit counts for


@dataclass(frozen=True, eq=False)
class LearntPoints:
    """One example in each row.

    A further point's place is in radii from the tracked heart's centre. A structure's place is how far it was
    accepted from where the network puts it, in lengths from crux to apex.
    """

    landmarks: np.ndarray = field(default_factory=lambda: np.zeros(0, str))
    views: np.ndarray = field(default_factory=lambda: np.zeros(0, str))
    places: np.ndarray = field(default_factory=lambda: np.zeros(0, complex))
    looks: np.ndarray = field(default_factory=lambda: np.zeros((0, LOOK_PX, LOOK_PX), np.uint8))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "LearntPoints":
        empty = cls()
        for column in fields(cls) if arrays else ():
            like, given = getattr(empty, column.name), arrays.get(column.name, np.zeros(()))
            shape = (arrays.get("landmarks", like).size, *like.shape[1:])
            if given.shape != shape or given.dtype.kind != like.dtype.kind:
                raise InputError("This model's points are damaged; train it again.")
        return cls(**{column.name: arrays[column.name] for column in fields(cls)}) if arrays else empty

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(self.landmarks.tolist()))

    def knows(self, view: str) -> bool:
        return view in self.views

    def correct(self, structures: np.ndarray) -> None:
        """Moves the network's seven positions to where this user places them."""
        axis, side = heart_frame(structures)
        for index, name in enumerate(STRUCTURES if np.isfinite(axis) else ()):
            offsets = self.places[(self.landmarks == name) & (self.views == FOUR_CHAMBERS)]
            if len(offsets):
                trust = len(offsets) / (len(offsets) + BUNDLED_WEIGHT)
                structures[index] += trust * axis * on_side(_median(offsets), side)

    def find(self, name: str, follower: Follower, scene: Scene, track: FetalTrack) -> tuple[complex, float]:
        """A further point's position on a scene's first frame, or NaN, and its confidence."""
        own = (self.landmarks == name) & (self.views == follower.view)
        if not own.any():
            return np.nan, 0.0
        usual = _median(self.places[own])
        variance = np.mean(np.abs(self.places[own] - usual) ** 2) / 2 + TRACK_SCATTER**2
        template = np.mean([_standardised(look) for look in self.looks[own]], axis=0)
        steps = np.arange(-SEARCH_PX, SEARCH_PX + 1) / RADIUS_PX
        offsets = (steps + 1j * steps[:, None]).ravel()
        first = scene[0][0]
        sides = [side_of(track.mirrored[first])] if np.isfinite(track.mirrored[first]) else [-1, 1]
        positions, correlations = [], []
        for side in sides:
            pose = pose_of(follower, first)
            positions.append(pose(on_side(usual + offsets, side)))
            size = LOOK_PX + 2 * SEARCH_PX
            searched = (look_at(follower, key, pose.then(motion), side, usual, size) for key, motion in scene)
            maps = [cv2.matchTemplate(look.astype(np.float32), template, cv2.TM_CCOEFF_NORMED) for look in searched]
            correlations.append(np.mean(maps, axis=0).ravel())
        merits = np.ravel(np.array(correlations) / CORRELATION_SCALE - np.abs(offsets) ** 2 / (2 * variance))
        places, chances = np.ravel(positions), np.exp(merits - np.logaddexp.reduce(merits))
        near = np.abs(places - places[chances.argmax()]) < NEAR * follower.poses.radii[first]
        confidence = float(chances[near].sum())
        if np.ravel(correlations)[chances.argmax()] < LEAST_CORRELATION or confidence < LEAST_CONFIDENCE:
            return np.nan, confidence
        return chances[near] @ places[near] / confidence, confidence


def side_of(mirrored: float) -> int:
    """1 where the heart's left lies clockwise of its apex on screen, else -1."""
    return 1 if mirrored == 1 else -1


def on_side(places: Any, side: int) -> Any:
    """Places as offsets on a screen where the apex points along x, or the reverse."""
    return places if side > 0 else np.conj(places)


def heart_frame(structures: np.ndarray) -> tuple[complex, int]:
    """The way from crux to apex, and the mitral valve's side as `side_of` gives it."""
    axis = structures[1] - structures[0]
    clockwise = ((structures[VALVE_ENDS] - structures[0]) * np.conj(axis)).imag
    return axis, 1 if np.nansum(clockwise * (1, -1)) > 0 else -1


def pose_of(follower: Follower, frame: int) -> Similarity:
    """From offsets in radii, with the apex along x, to the cine."""
    poses = follower.poses
    return Similarity(poses.radii[frame] * poses.directions[frame], poses.centres[frame])


def look_at(follower: Follower, frame: int, pose: Similarity, side: int, place: complex, size: int) -> np.ndarray:
    """(size, size) uint8 around a place, with the apex to the right and the heart's left below."""
    middle, step = pose(on_side(place, side)), pose.factor / RADIUS_PX
    width = max(round(2 * size * abs(step)), 1)
    corner = middle - width * (0.5 + 0.5j)
    picture, to_picture = follower.tissue.pictures.cut(
        Square(frame, round(corner.real), round(corner.imag), width), 2 * size
    )
    from_look = Similarity(step, middle - step * (size - 1) * (0.5 + 0.5j)).then(to_picture)
    look = cv2.warpAffine(picture, from_look.matrix, (size, size), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    return look[::side]


def _standardised(look: np.ndarray) -> np.ndarray:
    return ((look - look.mean()) / (look.std() + 1)).astype(np.float32)


def _median(places: np.ndarray) -> complex:
    return complex(np.median(places.real), np.median(places.imag))
