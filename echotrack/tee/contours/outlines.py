"""Smooth closed outlines through the edges that the network saw on several frames."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import median_filter

from echotrack.tee.contours.network import Edges, RingEvidence, examine
from echotrack.tee.contours.rings import ANGLES, RAYS, on_rays, read_ring
from echotrack.tee.contours.steepest import across_edge, never_clear, steepest_rise
from echotrack.tee.detection.shapes import axes, radius
from echotrack.tee.image.sampling import affine, transform
from echotrack.tee.image.scans import Frame
from echotrack.threads import thread_map

HARMONICS = 5  # enough for a D-shaped annulus or three sinuses, and few enough for 16 control points to hold
_SHARED_BY_FRAMES = 0.5  # of an edge's variance: the same tissue misleads on every frame, while shadows pass
_USUAL_OVERSHOOT_MM = 1.2  # of the network beyond the steepest rise, which a wide beam or a leaflet explains
_FARTHEST_SDS = 3.0
_ONE_FRAME_MM = 0.7  # the error that a single frame cannot reveal, as there is none to compare it with
_HIDDEN_MM = 3.0  # the error of an edge that a sagging leaflet, calcium or the sector's rim hides on every frame
_RIM_MM = 1.0
_USUAL_RADIUS_MM, _ZOOM = (11.5, 12.5), (0.65, 1.35)
_RAYS_PER_OPINION = 6  # neighbouring rays err together


def harmonics(angles: np.ndarray, count: int) -> np.ndarray:
    """(angles, 1 + 2 count): a constant, then the cosine and sine of each multiple."""
    turns = np.multiply.outer(angles, np.arange(1, count + 1))
    return np.column_stack(
        [np.ones(len(angles)), np.stack([np.cos(turns), np.sin(turns)], axis=-1).reshape(len(angles), -1)]
    )


@dataclass(frozen=True, eq=False)
class Outline:
    coefficients: np.ndarray
    sd_mm: np.ndarray  # (RAYS,)

    def at(self, angles: np.ndarray) -> np.ndarray:
        return harmonics(angles, len(self.coefficients) // 2) @ self.coefficients

    def sd_at(self, angles: np.ndarray) -> np.ndarray:
        return np.interp(angles, ANGLES, self.sd_mm, period=2 * np.pi)


def fit_outline(edges: Edges, scale: np.ndarray | float = 1.0, count: int = HARMONICS) -> Outline:
    """One outline for all rings, each of which is `scale` (rings,) times its size. Stray edges count little."""
    values, basis = edges.mm / np.reshape(scale, (-1, 1)), harmonics(ANGLES, count)
    precision = weights = edges.sd_mm.astype(float) ** -2
    for _ in range(3):
        coefficients = np.linalg.solve(basis.T * weights.sum(axis=0) @ basis, basis.T @ (weights * values).sum(axis=0))
        misses = values - basis @ coefficients
        weights = precision / (1 + misses**2 * precision / 4)
    shared = _SHARED_BY_FRAMES + (1 - _SHARED_BY_FRAMES) / len(values)
    scatter = (weights * misses**2).sum(axis=0) / weights.sum(axis=0)
    return Outline(coefficients, np.sqrt(shared / precision.mean(axis=0) + scatter / len(values)))


def held_to_scan(outline: Outline, frames: Sequence[Frame], poses: np.ndarray, scale: np.ndarray) -> Outline:
    """The network's `outline`, weighed on each ray against the steepest rise. Their disagreement counts as error."""
    radii = outline.at(ANGLES)
    views = across_edge(frames, poses, scale[:, None] * radii)
    shift, rise_sd = steepest_rise(views)
    # A rise far from an edge of which the network is sure is that of a shadow or a side lobe.
    unrelated = np.abs(shift) > _USUAL_OVERSHOOT_MM + _FARTHEST_SDS * outline.sd_mm
    shift, rise_sd = np.where(unrelated, 0, shift), np.where(unrelated, 10 * outline.sd_mm, rise_sd)
    # A leaflet or calcium hides the wall on a few rays. Tissue within the outline on many is the network's mistake.
    overshoot = np.maximum(-median_filter(shift, _RAYS_PER_OPINION + 1, mode="wrap") - _USUAL_OVERSHOOT_MM, 0)
    shift, sd = weighed(shift, rise_sd, np.hypot(outline.sd_mm, overshoot * (1 + overshoot)))
    # An edge at the sector's rim may be the rim itself.
    cut_off = ~frames[0].in_sector(transform(poses, on_rays(scale[:, None] * radii + _RIM_MM)))
    unseen = np.hypot(_HIDDEN_MM * np.maximum(never_clear(views), cut_off.mean(axis=0)), _ONE_FRAME_MM / len(frames))
    return Outline(fit_outline(Edges((radii + shift)[None], sd[None])).coefficients, np.hypot(sd, unseen))


def weighed(shift: np.ndarray, sd: np.ndarray, prior_sd: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """A measured shift against none, and the result's standard deviation, which grows where the two disagree."""
    share = prior_sd**2 / (prior_sd**2 + sd**2)
    return share * shift, np.sqrt(share * sd**2 + share * (1 - share) * shift**2)


def departures(edges: Edges, expected: np.ndarray, usual_mm: float, angles: np.ndarray) -> np.ndarray:
    """How far each ring's edge lies outside `expected` (rings, RAYS), at `angles`: a shift, a swelling and a change
    of ovalness, each of about `usual_mm`."""
    basis, misses = harmonics(ANGLES, 2), edges.mm - expected
    weights = 1 / (edges.sd_mm**2 + misses**2 / 4) / _RAYS_PER_OPINION
    normal = (basis.T * weights[:, None]) @ basis + np.eye(basis.shape[1]) / usual_mm**2
    return np.linalg.solve(normal, ((weights * misses) @ basis)[..., None])[..., 0] @ harmonics(angles, 2).T


def ring_poses(hinges: np.ndarray, side: np.ndarray | float) -> np.ndarray:
    """Unscaled poses (T, 3, 4) on the planes of hinges (T, 3, 3), with the third axis up the aorta."""
    return affine(axes(hinges, side), hinges.mean(axis=-2))


def dilation(hinges: np.ndarray) -> np.ndarray:
    """The size (T,) of the hinges' triangle, relative to its usual one."""
    return radius(hinges) / np.median(radius(hinges))


def look(
    frames: Sequence[Frame], poses: np.ndarray, size_mm: np.ndarray | float, threads: int | None = 1
) -> RingEvidence:
    """The network's evidence from a ring at each pose (N, 3, 4), on the frame that goes with it.

    `size_mm` is the `radius` of each ring's hinges. A small or large root is read at a usual size, or the network
    would pull it towards one.
    """
    zoom = np.broadcast_to(np.clip(size_mm / np.clip(size_mm, *_USUAL_RADIUS_MM), *_ZOOM), len(poses))
    zoomed = affine(poses[..., :3] * zoom[:, None, None], poses[..., 3])
    rings = thread_map(lambda n: read_ring(frames[n], zoomed[n]), range(len(poses)), threads)
    seen = examine(np.array(list(rings)).reshape(len(poses), RAYS, -1))
    return replace(seen, annulus=seen.annulus.times(zoom), wall=seen.wall.times(zoom), height=seen.height.times(zoom))
