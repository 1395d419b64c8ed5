"""What the edge network says about three hinges: where they belong, and on which side of them the aorta lies."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import correlate1d
from scipy.special import softmax

from echotrack.tee.contours.network import NO_ROOT, UPRIGHT, UPSIDE_DOWN
from echotrack.tee.contours.outlines import dilation, fit_outline, harmonics, held_to_scan, look, ring_poses, weighed
from echotrack.tee.contours.rings import ANGLES, on_rays, ray_window
from echotrack.tee.detection.shapes import radius
from echotrack.tee.image.sampling import transform, untransform
from echotrack.tee.image.scans import Frame

# The errors of the hinges that the trees and regressions place, against which the network's are weighed.
_ALONG_RING_MM, _HEIGHT_MM = 0.9, 1.3
_CUSP_WINDOW = 4.0  # the concentration of the von Mises window round a hinge, about 30 degrees to either side
_RAY_WINDOW = 30.0  # the same for about one ray
_SQUARING_STEPS, _LEAST_RADIUS_MM = 3, 5.0
_NEIGHBOURING_FRAMES = (0.25, 0.5, 0.25)
_BEST_OF_MANY = 3.8  # of the log-odds is owed to the search itself, which brings the most root-like place in any scan


def onto_edge(frames: Sequence[Frame], hinges: np.ndarray, side: float) -> tuple[np.ndarray, np.ndarray]:
    """For hinges (T, 3, 3): the shifts (3, 3), in the ring's axes, that put them on the blood's edge at the lowest
    point of each cusp; and the error (3,) in mm to expect of them then."""
    poses, scale = ring_poses(hinges, side), dilation(hinges)
    own = (untransform(poses, hinges) / scale[:, None, None]).mean(axis=0)
    evidence = look(frames, poses, np.median(radius(hinges)))
    outline = held_to_scan(fit_outline(evidence.annulus, scale), frames, poses, scale)
    plane, angles = fit_outline(evidence.height, count=1), np.arctan2(own[:, 1], own[:, 0])
    cusp = _cusp_at(evidence.cusp.mean(axis=0), angles)
    arc_mm = outline.at(angles) / 3  # for each radian of a cusp's phase
    along_sd = arc_mm * np.sqrt(-2 * np.log(np.clip(np.abs(cusp), 1e-3, 0.98)))
    along, along_sd = weighed(-np.angle(cusp) * arc_mm, along_sd, _ALONG_RING_MM)
    angles = angles + along / (3 * arc_mm)
    height, height_sd = weighed(plane.at(angles), plane.sd_at(angles), _HEIGHT_MM)
    placed = on_rays(outline.at(angles), height, angles)
    return placed - own, np.sqrt(along_sd**2 + height_sd**2 + outline.sd_at(angles) ** 2)


def squared_up(frames: Sequence[Frame], hinges: np.ndarray, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rough hinges (N, 3, 3), each set on its own frame, moved to where the network alone sees them; and the log-odds
    (N,) that they are then on a root."""
    tilting = harmonics(ANGLES, 1)
    for _ in range(_SQUARING_STEPS):
        poses = ring_poses(hinges, sides)
        evidence, own = look(frames, poses, radius(hinges)), untransform(poses, hinges)
        angles = np.arctan2(own[..., 1], own[..., 0])
        cusp = _cusp_at(evidence.cusp, angles)
        angles -= np.angle(cusp) * np.minimum(2 * np.abs(cusp), 1) / 3
        near = ray_window(angles, _RAY_WINDOW)
        planes = evidence.height.mm @ tilting @ np.linalg.pinv(tilting)
        radii, heights = ((near * values[:, None]).sum(axis=-1) for values in (evidence.annulus.mm, planes))
        hinges = transform(poses, on_rays(np.maximum(radii, _LEAST_RADIUS_MM), heights, angles))
    log_odds = evidence.view[:, UPRIGHT] - np.logaddexp(*evidence.view[:, [UPSIDE_DOWN, NO_ROOT]].T)
    return hinges, log_odds - _BEST_OF_MANY


def _cusp_at(cusp: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """The cusp's phase (..., 3) at `angles` (..., 3), from that of the rays (..., RAYS) around them."""
    away = ANGLES - angles[..., None]
    return (ray_window(angles, _CUSP_WINDOW) * cusp[..., None, :] * np.exp(-3j * away)).sum(axis=-1)


def shifted(hinges: np.ndarray, side: float, shifts: np.ndarray) -> np.ndarray:
    """Hinges (T, 3, 3) moved by `shifts` (3, 3), which turn with their plane."""
    poses = ring_poses(hinges, side)
    return transform(poses, untransform(poses, hinges) + shifts)


def steadily_sized(hinges: np.ndarray, match: np.ndarray) -> np.ndarray:
    """Hinges (T, 3, 3) whose triangle's size is smoothed in time, most on frames with a poor `match` (T,): an opening
    leaflet drags a hinge more than the annulus swells."""
    size, trust = dilation(hinges), np.clip(match, 0.05, 1) ** 4
    steady = correlate1d(size * trust, _NEIGHBOURING_FRAMES) / correlate1d(trust, _NEIGHBOURING_FRAMES)
    centres = hinges.mean(axis=1, keepdims=True)
    return centres + (hinges - centres) * (steady / size)[:, None, None]


def aorta_side(frames: Sequence[Frame], hinges: np.ndarray) -> tuple[float, float]:
    """The likelier side of hinges (T, 3, 3) for the aorta, and the probability that they lie on a root facing so."""
    poses = np.concatenate([ring_poses(hinges, side) for side in (1.0, -1.0)])
    first, second = (
        look([*frames, *frames], poses, np.median(radius(hinges))).view.reshape(2, len(frames), 3).mean(axis=1)
    )
    both = first[[UPRIGHT, UPSIDE_DOWN, NO_ROOT]] + second[[UPSIDE_DOWN, UPRIGHT, NO_ROOT]]
    upright, upside_down, _ = softmax(both)
    return (1.0, upright) if upright >= upside_down else (-1.0, upside_down)
