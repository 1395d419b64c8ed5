"""Smooth closed outlines through the edges that the network saw on several frames."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter

from echotrack.tee.contours.network import Edges, RingEvidence, examine
from echotrack.tee.contours.rings import ANGLES, RAYS, read_ring
from echotrack.tee.contours.steepest import steepest_rise
from echotrack.tee.detection.shapes import axes, radius
from echotrack.tee.image.sampling import affine
from echotrack.tee.image.scans import Frame
from echotrack.threads import thread_map

HARMONICS = 5  # enough for a D-shaped annulus or three sinuses, and few enough for 16 control points to hold
_SHARED_BY_FRAMES = 0.5  # of an edge's variance: the same tissue misleads on every frame, while shadows pass
_USUAL_OVERSHOOT_MM = 1.2  # of the network beyond the steepest rise, which a wide beam or a leaflet explains
_FARTHEST_SDS = 3.0
_ONE_FRAME_MM = 0.7  # the error that a single frame cannot reveal, as when shut leaflets sag into the plane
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
    shift, rise_sd = steepest_rise(frames, poses, scale[:, None] * radii)
    # A rise far from an edge of which the network is sure is that of a shadow or a side lobe.
    unrelated = np.abs(shift) > _USUAL_OVERSHOOT_MM + _FARTHEST_SDS * outline.sd_mm
    shift, rise_sd = np.where(unrelated, 0, shift), np.where(unrelated, 10 * outline.sd_mm, rise_sd)
    # A leaflet or calcium hides the wall on a few rays. Tissue within the outline on many is the network's mistake.
    overshoot = np.maximum(-median_filter(shift, _RAYS_PER_OPINION + 1, mode="wrap") - _USUAL_OVERSHOOT_MM, 0)
    shift, sd = weighed(shift, rise_sd, np.hypot(outline.sd_mm, overshoot))
    return Outline(
        fit_outline(Edges((radii + shift)[None], sd[None])).coefficients, np.hypot(sd, _ONE_FRAME_MM / len(frames))
    )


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


def look(frames: Sequence[Frame], poses: np.ndarray, threads: int | None = 1) -> RingEvidence:
    """The network's evidence from a ring at each pose (N, 3, 4), on the frame that goes with it."""
    rings = thread_map(lambda n: read_ring(frames[n], poses[n]), range(len(poses)), threads)
    return examine(np.array(list(rings)).reshape(len(poses), RAYS, -1))
