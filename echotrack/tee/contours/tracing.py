"""Traces the annulus on every frame, and the levels below and above it, in the planes that the hinges carry.

A curve's shape is taken from all frames together, so a shadow or a leaflet on some of them does not dent it. Each
frame then adds only the few smooth changes that a beat makes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import correlate1d
from scipy.spatial.transform import Rotation

from echotrack.tee.contours.outlines import Outline, departures, dilation, fit_outline, held_to_scan, look, ring_poses
from echotrack.tee.contours.rings import ANGLES, on_rays
from echotrack.tee.detection.localisation import spread
from echotrack.tee.detection.shapes import radius
from echotrack.tee.image.sampling import affine, transform, untransform
from echotrack.tee.image.scans import Frame
from echotrack.tracks.landmarks import ANNULUS, JUNCTION, OUTFLOW_TRACT, SINUSES, TRACED_POINTS

OUTFLOW_MM = -4.0
_LEVELS_MM = np.arange(6.0, 31, 4)  # among which the widest sinuses and the waist above them are looked for
_LEVEL_FRAMES, _RISE_FRAMES = 2, 7
_BEAT_CHANGE_MM = 0.3  # of the annulus's radius, beyond what its hinges show
_FAINTEST_EDGE_MM = 1.6  # a level whose edge is less sure than this, on average, is not reported
_LEAST_IN_VIEW = 0.7  # of a curve's points
_FLAT = 0.06  # mm of radius for each mm of height: the sinuses have ended where the wall narrows less than this
_UP = np.array([0.0, 0, 1])
_POINT_ANGLES = np.arange(TRACED_POINTS) * 2 * np.pi / TRACED_POINTS


@dataclass(frozen=True, eq=False)
class TracedCurve:
    points: np.ndarray  # (T, P, 3) in scan coordinates
    error_mm: np.ndarray  # (T, P): the standard deviation of each point's place across the curve


@dataclass(frozen=True, eq=False)
class Tracing:
    curves: dict[str, TracedCurve]
    poses: np.ndarray  # (T, 3, 4)
    opening: np.ndarray  # (T,): of the valve, from 0 to 1
    hinge_misses: np.ndarray  # (T, 3, 2): how far each hinge lies outside and above the annulus, in mm
    hinge_miss_sd: np.ndarray  # (3, 2): how well the image tells that
    recognised: bool = True  # whether the edge network sees a root there

    def unrecognised(self, error_mm: float) -> "Tracing":
        curves = {name: replace(own, error_mm=np.hypot(own.error_mm, error_mm)) for name, own in self.curves.items()}
        return replace(self, curves=curves, recognised=False)


def trace(frames: Sequence[Frame], hinges: np.ndarray, side: float, clear: np.ndarray, threads: int | None) -> Tracing:
    """For hinges (T, 3, 3) in scan coordinates. `clear` are the frames on which they are surest."""
    poses, scale = ring_poses(hinges, side), dilation(hinges)
    size_mm = float(np.median(radius(hinges)))
    evidence = look(frames, poses, size_mm, threads)
    seen = fit_outline(evidence.annulus.of(clear), scale[clear])
    few = clear[spread(len(clear), _RISE_FRAMES)]
    outline = held_to_scan(seen, [frames[t] for t in few], poses[few], scale[few])
    change = departures(evidence.annulus, scale[:, None] * seen.at(ANGLES), _BEAT_CHANGE_MM, _POINT_ANGLES)
    radii = scale[:, None] * outline.at(_POINT_ANGLES) + correlate1d(change, [0.2, 0.6, 0.2], axis=0)
    annulus = transform(poses, on_rays(radii, angles=_POINT_ANGLES))
    curves = {ANNULUS: TracedCurve(annulus, np.tile(outline.sd_at(_POINT_ANGLES), (len(frames), 1)))}

    some = clear[spread(len(clear), _LEVEL_FRAMES)]
    for name, (points, sd) in _levels([frames[t] for t in some], poses[some], scale[some], size_mm, threads).items():
        moved = transform(poses, points * np.column_stack([scale, scale, np.ones(len(scale))])[:, None])
        if sd.mean() <= _FAINTEST_EDGE_MM and frames[0].in_sector(moved[some]).mean() >= _LEAST_IN_VIEW:
            curves[name] = TracedCurve(moved, np.tile(sd, (len(frames), 1)))
    if frames[0].in_sector(annulus).mean(axis=1).max() < _LEAST_IN_VIEW:
        curves = {}

    own, plane = untransform(poses, hinges), fit_outline(evidence.height.of(clear), count=1)
    angles = np.arctan2(own[..., 1], own[..., 0])
    edge = outline.at(angles.ravel()).reshape(angles.shape) * scale[:, None]
    misses = np.stack([np.hypot(own[..., 0], own[..., 1]) - edge, -plane.at(angles.ravel()).reshape(angles.shape)], -1)
    sd = np.column_stack([fit.sd_at(angles[clear[0]]) for fit in (outline, plane)])
    return Tracing(curves, poses, evidence.opening, misses, sd)


def _levels(
    frames: Sequence[Frame], poses: np.ndarray, scale: np.ndarray, size_mm: float, threads: int | None
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each level's points (P, 3) in the ring's coordinates, and their standard deviations (P,)."""

    def walls(planes: np.ndarray) -> list[tuple[Outline, np.ndarray]]:
        """In `planes` (L, 3, 4) of the ring's coordinates: each one's outline, and its pose on each frame."""
        stack = affine(poses[..., :3] @ planes[:, None, :, :3], transform(poses, planes[..., 3]).swapaxes(0, 1))
        wall = look([*frames] * len(planes), stack.reshape(-1, 3, 4), size_mm, threads).wall
        rows = np.arange(len(wall.mm)).reshape(len(planes), -1)
        return [(fit_outline(wall.of(own), scale), placed) for own, placed in zip(rows, stack, strict=True)]

    planes = {OUTFLOW_TRACT: affine(np.eye(3), OUTFLOW_MM * _UP)}
    planes |= _planes_above([outline for outline, _ in walls(affine(np.eye(3), _LEVELS_MM[:, None] * _UP))])
    levels = {}
    for (name, plane), (seen, placed) in zip(planes.items(), walls(np.array([*planes.values()])), strict=True):
        outline = held_to_scan(seen, frames, placed, scale)
        points = transform(plane, on_rays(outline.at(_POINT_ANGLES), angles=_POINT_ANGLES))
        levels[name] = points, outline.sd_at(_POINT_ANGLES)
    return levels


def _planes_above(outlines: Sequence[Outline]) -> dict[str, np.ndarray]:
    """Those of the sinuses and the junction, square to the aorta, from the wall's outline at each of `_LEVELS_MM`."""
    points = on_rays(np.array([outline.at(ANGLES) for outline in outlines]), _LEVELS_MM[:, None])
    centres = points.mean(axis=1) * [2, 2, 1]  # twice the mean of a ring's points, as the rays start off its centre
    size = np.linalg.norm(points - centres[:, None], axis=-1).mean(axis=1)
    axis = np.polyfit(_LEVELS_MM, centres, 1, w=[1 / outline.sd_mm.mean() for outline in outlines])[0]
    square = Rotation.align_vectors(axis, _UP)[0].as_matrix()
    return {
        name: affine(square, np.array([np.interp(height, _LEVELS_MM, along) for along in centres.T]))
        for name, height in _widest_and_waist(size).items()
    }


def _widest_and_waist(size: np.ndarray) -> dict[str, float]:
    """The heights of the sinuses and the junction, between `_LEVELS_MM`, if the wall shows them."""
    slope, midway = np.diff(size) / np.diff(_LEVELS_MM), (_LEVELS_MM[1:] + _LEVELS_MM[:-1]) / 2
    narrowing = np.flatnonzero(slope < -_FLAT)
    if len(narrowing) == 0:
        return {}
    widest = int(size[: narrowing[0] + 1].argmax())
    around = [widest, widest - 1]
    heights = {SINUSES: np.interp(0, slope[around], midway[around]) if widest else _LEVELS_MM[0]}
    waist = next((level for level in range(narrowing[0] + 1, len(slope)) if slope[level] > -_FLAT), None)
    if waist is not None:
        heights[JUNCTION] = np.interp(-_FLAT, slope[waist - 1 : waist + 1], midway[waist - 1 : waist + 1])
    return heights
