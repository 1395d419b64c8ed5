"""Names three hinges by the heart around them: the ventricle's free wall beside the left cusp, the septum under the
right one, and the atria beside the noncoronary. Handedness says nothing, as an export may be mirrored.

A second ring network reads those neighbours coarsely. Resources/Models/tee_names.py trains it.
"""

from collections.abc import Sequence
from itertools import permutations

import numpy as np
from scipy.special import softmax

from echotrack.io.models import BUNDLED
from echotrack.tee.contours.network import run_network
from echotrack.tee.contours.outlines import ring_poses
from echotrack.tee.contours.rings import RAYS, cylinder, ray_window
from echotrack.tee.image.sampling import affine, by_axis, lattice, sample_in_sector, untransform
from echotrack.tee.image.scans import STEPS_MM, Frame

FILE = BUNDLED / "tee_names.npz"
ORDERS = np.array(list(permutations(range(3))))
ORDER_SIDES = np.array([1.0, -1, -1, 1, 1, -1])  # an odd order turns the triangle over
HEIGHTS_MM, RADII_MM = np.arange(-24.0, 21, 4), np.arange(7.0, 38, 3)
HINGE_WINDOW = 8.0  # the concentration of the rays that speak for a hinge, about 20 degrees to either side
_OFFSETS = cylinder(HEIGHTS_MM, RADII_MM)
_BLOOD_PERCENTILE, _TISSUE_PERCENTILE = 20, 90
_SCALES_AND_HEIGHTS = ((0.92, -1.5), (1.08, 1.5))  # of the views that are averaged, as the hinges are still rough
_TRUST = 0.55  # of the network's log-odds, since real neighbours differ from the phantom's
# From the oesophagus, the right cusp lies farthest along the beam. Other windows and cropped boxes keep a floor.
_BEAM_CONCENTRATION, _OTHER_WINDOWS = 3.0, 0.02
# Beside the curtain's ends: along the line from the noncoronary hinge to the left one, towards the right one, and up.
_BESIDE = by_axis(lattice(np.arange(14, 31, 3), np.arange(-22, 1, 4), np.arange(-7, 2, 2)))
_MUSCLE_GREY = 140  # a brighter wall is no more muscle than this
_CLEAR_MUSCLE_GREYS, _MUSCLE_LOG_ODDS, _DECIDED_LOG_ODDS = 25.0, 3.0, 4.0


def surroundings(frame: Frame, pose: np.ndarray) -> np.ndarray:
    """How bright and how dark (RAYS, heights, radii, 2) each place around `pose` is; both 0 beyond the sector."""
    greys, within = sample_in_sector(frame.levels[1], frame.inside[1], pose / STEPS_MM[1], _OFFSETS, 0.0)
    blood, tissue = np.percentile(greys[within] if within.any() else greys, [_BLOOD_PERCENTILE, _TISSUE_PERCENTILE])
    bright = np.clip((greys - blood) / (tissue - blood + 1), 0, 1)
    both = np.column_stack([bright, 1 - bright]) * within[:, None]
    return both.reshape(RAYS, len(HEIGHTS_MM), len(RADII_MM), 2).astype(np.float32)


def order_chances(frames: Sequence[Frame], hinges: np.ndarray, side: float) -> np.ndarray:
    """For hinges (T, 3, 3): the probability (6,) that each of `ORDERS` makes them left, right, noncoronary."""
    log_odds = _TRUST * _by_network(frames, hinges, side) + beam_log_odds(hinges)
    likeliest = int(log_odds.argmax())
    reverse = ORDERS.tolist().index(ORDERS[likeliest, ::-1].tolist())
    named, facing = hinges[:, ORDERS[likeliest]], side * ORDER_SIDES[likeliest]
    muscle = np.mean([_muscle_greys(frame, own, facing) for frame, own in zip(frames, named, strict=True)])
    # The network leans on the right heart, which a scan may not show. The less it can tell, the more the muscle counts.
    undecided = np.exp(-(((log_odds[likeliest] - log_odds[reverse]) / _DECIDED_LOG_ODDS) ** 2))
    log_odds[likeliest] += undecided * _MUSCLE_LOG_ODDS * np.tanh(muscle / _CLEAR_MUSCLE_GREYS)
    return softmax(log_odds)


def _by_network(frames: Sequence[Frame], hinges: np.ndarray, side: float) -> np.ndarray:
    poses = ring_poses(hinges, side)
    own = untransform(poses, hinges)
    views = [
        surroundings(frame, affine(scale * pose[:, :3], pose[:, 3] + height * pose[:, 2]))
        for scale, height in _SCALES_AND_HEIGHTS
        for frame, pose in zip(frames, poses, strict=True)
    ]
    rings = np.reshape(views, (len(views), RAYS, -1))
    plain, mirrored = np.split(run_network("tee names", FILE, np.concatenate([rings, rings[:, ::-1]])), 2)
    by_ray = ((plain + mirrored[:, ::-1]) / 2).reshape(-1, len(frames), RAYS, 3)
    by_hinge_and_name = (ray_window(np.arctan2(own[..., 1], own[..., 0]), HINGE_WINDOW) @ by_ray).mean(axis=(0, 1))
    return by_hinge_and_name[ORDERS, np.arange(3)].sum(axis=1)


def beam_log_odds(hinges: np.ndarray) -> np.ndarray:
    """For each of `ORDERS`: about 0 if its right cusp lies farthest along the beam, and less if not."""
    spokes = (hinges - hinges.mean(axis=1, keepdims=True)).mean(axis=0)
    along_beam = spokes[:, 0] / np.linalg.norm(spokes, axis=1)
    return np.log(np.exp(_BEAM_CONCENTRATION * (along_beam - 1)) + _OTHER_WINDOWS)[ORDERS[:, 1]]


def _muscle_greys(frame: Frame, hinges: np.ndarray, side: float) -> float:
    """How much brighter it is beside the first of hinges (3, 3) than beside the third, where both are seen.

    The left hinge lies at the end of the fibrous curtain, on the ventricle's muscle; the noncoronary, beside an atrium.
    """
    up, along = ring_poses(hinges, side)[:, 2], hinges[0] - hinges[2]
    along /= np.linalg.norm(along)
    across = np.cross(up, along)
    across *= np.sign(across @ (hinges[1] - hinges[0]))
    poses = (affine(np.column_stack([way, across, up]), hinges.mean(axis=0)) / STEPS_MM[1] for way in (along, -along))
    (left, left_seen), (other, other_seen) = (
        sample_in_sector(frame.levels[1], frame.inside[1], pose, _BESIDE, 0.0) for pose in poses
    )
    differences = (np.minimum(left, _MUSCLE_GREY) - np.minimum(other, _MUSCLE_GREY))[left_seen & other_seen]
    return float(differences.sum()) / (len(differences) + _BESIDE.shape[1] / 10)
