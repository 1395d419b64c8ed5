"""Brings any recording to one geometry and one grey scale, so that nothing later depends on the export.

Scan coordinates are millimetres along the axes of a 1 mm grid whose first axis runs away from the probe.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import cv2
import numpy as np

from echotrack.errors import GIVE_SPACING, InputError
from echotrack.progress import Progress, reporting, silent
from echotrack.recordings import Volumes
from echotrack.tee.image.contrast import contrast_pyramid
from echotrack.tee.image.sampling import by_axis, sample, shrink, transform, untransform
from echotrack.threads import thread_map

STEPS_MM = (1, 2, 4)
NEUTRAL = 80.0  # fills all beyond the sector, so that its edge looks like neither blood nor wall
_BLOOD, _WALL = 24, 216
_EXTENT_MM = (8, 400)
_HALF = np.full(3, 2.0)


@dataclass(frozen=True, eq=False)
class Frame:
    """One volume at each of `STEPS_MM`, and where each level is clear of the sector's edge (255)."""

    levels: tuple[np.ndarray, ...]
    inside: tuple[np.ndarray, ...]

    @cached_property
    def contrast(self) -> tuple[np.ndarray, ...]:
        return contrast_pyramid(self.levels[0], self.levels[1], self.inside[1])

    def sample(self, level: int, poses: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Greys (N, P) of one level at `offsets` (P, 3) in mm, under each pose (N, 3, 4)."""
        return sample(self.levels[level], poses.reshape(-1, 3, 4) / STEPS_MM[level], by_axis(offsets), NEUTRAL)

    def in_sector(self, points: np.ndarray, level: int = 0) -> np.ndarray:
        """Whether each of `points` (..., 3), in mm, lies within the imaged sector."""
        inside = self.inside[level]
        indices = np.rint(np.nan_to_num(points, nan=-9) / STEPS_MM[level]).astype(int)
        clipped = np.clip(indices, 0, np.array(inside.shape) - 1)
        return (inside[clipped[..., 0], clipped[..., 1], clipped[..., 2]] > 0) & (indices == clipped).all(axis=-1)


@dataclass(frozen=True, eq=False)
class ResampledScan:
    frames: list[Frame]
    scan_to_ras: np.ndarray  # (3, 4)
    intervals_s: np.ndarray  # between frames; a typical one where the recording has no times

    def to_ras(self, points: np.ndarray) -> np.ndarray:
        return transform(self.scan_to_ras, points)

    def from_ras(self, points: np.ndarray) -> np.ndarray:
        return untransform(self.scan_to_ras, points)


def check_geometry(volumes: Volumes) -> None:
    """Refuses a volume without spacing, or of a size that no probe images."""
    if not volumes.spacing_known:
        raise InputError("This volume has no voxel spacing", GIVE_SPACING)
    extent = volumes.spacing_mm * (np.array(volumes.frames.shape[:0:-1]) - 1)
    if not np.all((extent >= _EXTENT_MM[0]) & (extent <= _EXTENT_MM[1])):
        size = " x ".join(f"{side:.3g}" for side in extent)
        raise InputError(
            f"This volume measures {size} mm, and each side must be {_EXTENT_MM[0]} to {_EXTENT_MM[1]} mm", GIVE_SPACING
        )


def prepare(volumes: Volumes, threads: int | None = 1, progress: Progress = silent) -> ResampledScan:
    """The recording at each of `STEPS_MM`, with the beam along the first axis and the greys normalised."""
    check_geometry(volumes)
    steps = 1 / volumes.spacing_mm[::-1]
    count = len(volumes.frames)
    shrunk = thread_map(lambda volume: shrink(volume, steps), volumes.frames, threads)
    fine = list(reporting(shrunk, count, "Reading volumes", progress))
    some = fine[:: -(-count // 6)]
    sector = _sector(np.maximum.reduce(some))
    axis, reverse = _beam_axis(sector)
    order = [axis, *(other for other in range(3) if other != axis)]

    def upright(volume: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(volume.transpose(order)[:: -1 if reverse else 1])

    to_kji = np.zeros((3, 4))
    to_kji[order, range(3)] = steps[order]
    if reverse:
        to_kji[axis] = [-steps[axis], 0, 0, (sector.shape[axis] - 1) * steps[axis]]
    inside = [upright(sector)]
    for _ in STEPS_MM[1:]:
        inside.append((shrink(inside[-1], _HALF) > 235) * np.uint8(255))
    greys = _grey_table(np.concatenate([volume[::3, ::3, ::3][sector[::3, ::3, ::3] > 0] for volume in some]))
    fill = ~inside[0] & np.uint8(NEUTRAL)

    def pyramid(index: int) -> Frame:
        volume = upright(fine[index])
        flat = volume.reshape(len(volume), -1)
        cv2.LUT(flat, greys, flat)
        volume &= inside[0]
        volume |= fill
        coarse = shrink(volume, _HALF)
        return Frame((volume, coarse, shrink(coarse, _HALF)), tuple(inside))

    frames = list(thread_map(pyramid, range(count), threads))
    intervals_s = np.full(count - 1, 0.1) if volumes.times_s is None else np.diff(volumes.times_s)
    scan_to_ras = volumes.ijk_to_ras[:3] @ np.vstack([to_kji[::-1], [0, 0, 0, 1]])
    return ResampledScan(frames, scan_to_ras, np.clip(np.nan_to_num(intervals_s, nan=0.1), 0.02, 0.2))


def _sector(brightest: np.ndarray) -> np.ndarray:
    """255 within the imaged pyramid, less its rim. Blood may be black, so each slice is filled to its convex hull."""
    corners = np.sort([brightest[k, j, i].max() for k, j, i in _CORNERS])
    floor = corners[3] * 1.2 if corners[3] < 0.2 * brightest.max() else 0  # not 0 if noise was added to the export
    sector = (brightest > floor).astype(np.uint8)
    for _ in range(3):
        for plane in sector:
            outlines, _ = cv2.findContours(plane, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
            outlines = [outline for outline in outlines if len(outline) > 8 or cv2.contourArea(outline) > 8]
            plane[:] = 0
            if outlines:
                cv2.fillConvexPoly(plane, cv2.convexHull(np.concatenate(outlines)), (255,))
        sector = np.ascontiguousarray(sector.transpose(1, 2, 0))
    core = sector[1:-1] & sector[2:] & sector[:-2]
    core = core[:, 1:-1] & core[:, 2:] & core[:, :-2]
    return np.pad(core[..., 1:-1] & core[..., 2:] & core[..., :-2], 1)


_CORNERS = list(product((slice(None, 4), slice(-4, None)), repeat=3))


def _beam_axis(sector: np.ndarray) -> tuple[int, bool]:
    """The axis along which the sector widens, and whether the probe is at its far end. A plain box gives K."""
    lopsided = np.zeros(3)
    for axis in range(3):
        areas = np.trim_zeros(np.count_nonzero(np.moveaxis(sector, axis, 0)[:, ::2, ::2], axis=(1, 2)))
        if len(areas) > 1:
            lopsided[axis] = np.average(np.linspace(-1, 1, len(areas)), weights=areas)
    axis = int(np.abs(lopsided * [1.5, 1, 1]).argmax())
    return (axis, bool(lopsided[axis] < 0)) if abs(lopsided[axis]) > 0.04 else (0, False)


def _grey_table(greys: np.ndarray) -> np.ndarray:
    """Puts blood and wall at fixed levels, and bends the scale between them half-way to a fixed mean."""
    blood, wall = np.percentile(greys, [8, 98]) if len(greys) else (0, 255)
    level = (np.arange(256) - blood) / max(wall - blood, 8)
    mean = np.clip(level[greys].mean(), 0.1, 0.7) if len(greys) else 0.3
    gamma = np.sqrt(np.log(0.3) / np.log(mean))
    bent = np.sign(level) * ((np.abs(level) + 0.05) ** gamma - 0.05**gamma) / (1.05**gamma - 0.05**gamma)
    return np.clip(_BLOOD + (_WALL - _BLOOD) * bent, 0, 255).astype(np.uint8)
