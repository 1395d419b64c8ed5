"""A cylinder of rays around an axis of the root, read as ranks so that no grey map or gain changes it."""

import numpy as np
from scipy.special import softmax

from echotrack.tee.image.kernels import kernel
from echotrack.tee.image.sampling import by_axis, lattice, sample_in_sector
from echotrack.tee.image.scans import Frame

RAYS = 32
ANGLES = np.arange(RAYS) * 2 * np.pi / RAYS
RADII_MM = np.arange(1.0, 25)
HEIGHTS_MM = np.arange(-8.0, 15, 2)  # from the outflow tract to the leaflets' tips
UNSEEN = 128  # the rank of what lies beyond the sector
_RANKED_MM = 18  # greys are ranked among those this near to the axis, which a close crop still holds


def on_rays(radii: np.ndarray, heights: np.ndarray | float = 0.0, angles: np.ndarray = ANGLES) -> np.ndarray:
    """Points (..., rays, 3) in a ring's own coordinates, from their radii (..., rays) in mm."""
    return np.stack(np.broadcast_arrays(radii * np.cos(angles), radii * np.sin(angles), heights), axis=-1)


def ray_window(angles: np.ndarray, concentration: float) -> np.ndarray:
    """Von Mises weights (..., RAYS) of the rays around each of `angles`."""
    return softmax(concentration * np.cos(ANGLES - angles[..., None]), axis=-1)


def cylinder(heights_mm: np.ndarray, radii_mm: np.ndarray) -> np.ndarray:
    """The `by_axis` offsets of each ray, then each height, then each radius."""
    angles, heights, radii = lattice(ANGLES, heights_mm, radii_mm).T
    return by_axis(on_rays(radii, heights, angles))


_OFFSETS = cylinder(HEIGHTS_MM, RADII_MM)
_RANKED = np.resize(RADII_MM <= _RANKED_MM, _OFFSETS.shape[1])


def read_ring(frame: Frame, pose: np.ndarray) -> np.ndarray:
    """Ranks from 0 to 255, as (RAYS, heights x radii), of the cylinder around the third axis of `pose` (3, 4)."""
    greys, within = sample_in_sector(frame.levels[0], frame.inside[0], np.ascontiguousarray(pose), _OFFSETS, 0.0)
    return _ranks(greys, within, _RANKED).reshape(RAYS, -1)


@kernel
def _ranks(greys: np.ndarray, within: np.ndarray, ranked: np.ndarray) -> np.ndarray:
    """Equal greys, such as those that reject or gain has clipped, share their middle rank."""
    counts, table, ranks = np.zeros(256, np.int32), np.empty(256, np.uint8), np.empty(len(greys), np.uint8)
    total = below = 0
    for p in range(len(greys)):
        ranks[p] = np.uint8(greys[p] + np.float32(0.5))
        counts[ranks[p]] += within[p] & ranked[p]
        total += within[p] & ranked[p]
    for grey in range(256):
        table[grey] = 255 * (2 * below + counts[grey]) // max(2 * total, 1)
        below += counts[grey]
    for p in range(len(greys)):
        ranks[p] = table[ranks[p]] if within[p] else UNSEEN
    return ranks
