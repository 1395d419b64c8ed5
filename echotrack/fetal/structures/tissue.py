"""The tissue around the heart on each frame, and how it moves between frames.

Frames count from the start of the cine. Positions are complex, x + iy in the cine's x pixels, with y down.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from echotrack.fetal.image.working_frames import resized
from echotrack.fetal.structures.motion import NEUTRAL_GREY, Similarity, common_motion, matched, texture
from echotrack.recordings import Cine

RADIUS_PX, PATCH_PX = 38, 192  # a patch reaches 2.5 radii from the crux, which takes in the spine
KEPT_PATCHES = 4000  # 150 MB
BRIGHTNESS_CELL_PX = 16
# In radii from the crux: tissue that the beat leaves alone, and tissue that looks the same at each end-diastole.
AROUND_HEART = (np.array([[1.45], [1.95]]) * np.exp(2j * np.pi * (np.arange(8) + np.array([[0], [0.5]])) / 8)).ravel()
WITH_HEART = np.concatenate([AROUND_HEART, [0], np.outer((0.5, 0.95), np.exp(2j * np.pi * np.arange(6) / 6)).ravel()])
# In radii. A match further than this from the motion of its surroundings is of other tissue.
LONGEST_STEP, LONGEST_CORRECTION = 0.25, 0.15
SAME_SCENE = 0.5  # the agreement of a match from which its two frames count as showing the same tissue
NO_POINTS = np.zeros(0, complex), np.zeros(0, bool)


class Square(NamedTuple):
    """A part of a frame. It may reach beyond the frame's edges."""

    frame: int
    left: int
    top: int
    side: int


class Patch(NamedTuple):
    texture: np.ndarray
    brightness: np.ndarray  # a coarse copy of the picture
    to_patch: Similarity


class Pictures:
    """Cuts squares from a cine, with square pixels and nothing from outside the scan. It keeps the patches it made."""

    def __init__(self, cine: Cine, scan_area: np.ndarray) -> None:
        """`scan_area` is a convex polygon, (corners, 2) in pixels."""
        self.cine = cine
        self._mask = cv2.fillConvexPoly(
            np.zeros(cine.frames.shape[1:], np.uint8), scan_area.round().astype(np.int32), 255
        )
        self.patch = lru_cache(KEPT_PATCHES)(self._patch)

    def cut(self, square: Square, size: int) -> tuple[np.ndarray, Similarity]:
        """(size, size) uint8, and the map from the cine's positions to that picture's."""
        whole, to_picture = self._whole(square, size)
        return resized(whole, (size, size)), to_picture

    def _whole(self, square: Square, size: int) -> tuple[np.ndarray, Similarity]:
        """The same in the cine's own pixels, before they are resized."""
        aspect = self.cine.pixel_aspect
        top, height = round(square.top / aspect), max(round(square.side / aspect), 1)
        rows, cols = (
            slice(max(top, 0), max(top + height, 0)),
            slice(max(square.left, 0), max(square.left + square.side, 0)),
        )
        shown = self.cine.frames[square.frame][rows, cols]
        whole = np.zeros((height, square.side), np.uint8)
        part = whole[rows.start - top :, cols.start - square.left :][: shown.shape[0], : shown.shape[1]]
        np.bitwise_and(shown, self._mask[rows, cols], out=part)
        scale = size / square.side
        corner = complex(square.left - 0.5, (top - 0.5) * aspect)
        return whole, Similarity(scale, -scale * corner - (0.5 + 0.5j))

    def in_scan(self, points: np.ndarray) -> np.ndarray:
        cols, rows = np.rint(points.real), np.rint(points.imag / self.cine.pixel_aspect)
        height, width = self._mask.shape
        inside = (cols >= 0) & (cols < width) & (rows >= 0) & (rows < height)
        inside[inside] = self._mask[rows[inside].astype(int), cols[inside].astype(int)] > 0
        return inside

    def _patch(self, square: Square) -> Patch:
        picture, to_patch = self._whole(square, PATCH_PX)
        # Halving first is three times as quick as `resized`, and a texture is blurred anyway.
        while min(picture.shape) >= 2 * PATCH_PX:
            picture = cv2.resize(picture, (picture.shape[1] // 2, picture.shape[0] // 2))
        picture = cv2.resize(picture, (PATCH_PX, PATCH_PX))
        return Patch(texture(picture), resized(picture, (PATCH_PX // BRIGHTNESS_CELL_PX,) * 2), to_patch)


class Match(NamedTuple):
    motion: Similarity  # of the scene as a whole
    agreement: float  # the share of the tissue that moved so
    points: np.ndarray


@dataclass(frozen=True, eq=False)
class Tissue:
    """`centres` and `radii` are the tracked heart's, for each frame."""

    pictures: Pictures
    centres: np.ndarray
    radii: np.ndarray

    @cached_property
    def _squares(self) -> np.ndarray:
        """(frames, 3). Size and place go in steps, so that a small correction to the track needs no new patches."""
        sides = 4 * np.ceil(2 ** (np.rint(4 * np.log2(self.radii)) / 4) * PATCH_PX / RADIUS_PX / 4)  # halved exactly
        steps = np.maximum(sides // 12, 1)
        left, top = (
            steps * np.rint((middles - sides / 2) / steps) for middles in (self.centres.real, self.centres.imag)
        )
        return np.column_stack([left, top, sides])

    @cached_property
    def _around_heart(self) -> list[np.ndarray]:
        """For each frame, those places of `AROUND_HEART` that the scan shows."""
        places = self.centres[:, None] + self.radii[:, None] * AROUND_HEART
        return [own[shown] for own, shown in zip(places, self.pictures.in_scan(places), strict=True)]

    def patch(self, frame: int) -> Patch:
        return self.pictures.patch(Square(frame, *map(int, self._squares[frame].tolist())))

    def step(self, source: int, target: int, points: np.ndarray, with_chest: np.ndarray) -> np.ndarray:
        """`points` on a neighbouring frame. Those marked `with_chest` move as the tissue around the heart does."""
        before, after = self.patch(source), self.patch(target)
        starts = np.concatenate([points[~with_chest], self._around_heart[source]])
        if len(starts) == 0:
            return points
        ends = matched(before.texture, after.texture, before.to_patch(starts), after.to_patch(starts), levels=3)
        return self._match(source, after.to_patch, Similarity(), starts, ends, points, with_chest, LONGEST_STEP).points

    def leap(self, source: int, target: int, guess: Similarity, points: np.ndarray, with_chest: np.ndarray) -> Match:
        """The same for any frame at the same phase of the beat, given roughly how the scene has moved."""
        before, after = self.patch(source), self.patch(target)
        to_aligned = guess.inverse.then(before.to_patch)
        alignment = after.to_patch.inverse.then(to_aligned).matrix
        aligned = cv2.warpAffine(after.texture, alignment, (PATCH_PX, PATCH_PX), borderValue=NEUTRAL_GREY)
        around = self.centres[source] + self.radii[source] * WITH_HEART
        starts = np.concatenate([points[~with_chest], around[self.pictures.in_scan(around)]])
        if len(starts) == 0:
            return Match(guess, 0.0, guess(points))
        ends = matched(before.texture, aligned, before.to_patch(starts), before.to_patch(starts), levels=3)
        return self._match(target, to_aligned, guess, starts, ends, points, with_chest, LONGEST_CORRECTION)

    def probe_motion(self, key: int, frames: range) -> dict[int, Similarity]:
        """How the tissue around the heart has moved from `key` to each of `frames`."""
        motions = {key: Similarity()}
        for onwards in (range(key + 1, frames.stop), range(key - 1, frames.start - 1, -1)):
            source = key
            for previous, frame in pairwise([key, *onwards]):
                guess = motions[source].inverse.then(motions[previous])
                motion, agreement = self._around(source, frame, guess)
                if agreement < SAME_SCENE and source != previous:  # the picture has changed little by little
                    source = previous
                    motion, _ = self._around(source, frame, Similarity())
                motions[frame] = motions[source].then(motion)
        return motions

    def _around(self, source: int, target: int, guess: Similarity) -> tuple[Similarity, float]:
        before, after = self.patch(source), self.patch(target)
        starts = self._around_heart[source]
        if len(starts) == 0:
            return guess, 0.0
        guesses = after.to_patch(guess(starts))
        ends = matched(before.texture, after.texture, before.to_patch(starts), guesses, levels=2)
        return _refined(guess, after.to_patch, guesses, ends)

    def _match(
        self,
        frame: int,
        to_patch: Similarity,
        guess: Similarity,
        starts: np.ndarray,
        ends: np.ndarray,
        points: np.ndarray,
        with_chest: np.ndarray,
        longest: float,
    ) -> Match:
        own = np.count_nonzero(~with_chest)
        motion, agreement = _refined(guess, to_patch, to_patch(guess(starts[own:])), ends[own:])
        moved, found = motion(points), to_patch.inverse(ends[:own])
        is_near = np.abs(found - moved[~with_chest]) < longest * self.radii[frame]
        moved[~with_chest] = np.where(is_near, found, moved[~with_chest])
        return Match(motion, agreement, moved)

    def brightness(self, frames: range, points: np.ndarray) -> np.ndarray:
        """(frames, points): the mean grey level within about 0.4 radii of each, or of the patch's nearest part."""
        patches = list(map(self.patch, frames))
        to_patches = Similarity(*np.array([patch.to_patch for patch in patches], complex).T[..., None])
        cells = (to_patches(np.nan_to_num(points)) + (0.5 + 0.5j)) / BRIGHTNESS_CELL_PX - (0.5 + 0.5j)
        places = cells.astype(np.complex64).view(np.float32).reshape(len(frames), 1, -1, 2)
        return np.array(
            [
                cv2.remap(patch.brightness, where, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)[0]
                for patch, where in zip(patches, places, strict=True)
            ]
        )


def _refined(
    guess: Similarity, to_patch: Similarity, guesses: np.ndarray, ends: np.ndarray
) -> tuple[Similarity, float]:
    """A motion and its agreement, from where in a patch it was thought to take some points, and where they are."""
    further, agreement = common_motion(guesses, ends)
    return guess if further is None else guess.then(to_patch).then(further).then(to_patch.inverse), agreement
