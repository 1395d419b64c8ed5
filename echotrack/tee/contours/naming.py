"""Names three hinges by what lies below them: the ventricle's muscle under the left cusp, and the atria beside the
noncoronary one. What lies above varies too much.

One linear template of coarse brightness cannot learn a simulator's texture. Resources/Models/tee_names.py fits it.
"""

from functools import cache
from itertools import permutations

import numpy as np

from echotrack.io.models import BUNDLED, read_model
from echotrack.tee.contours.outlines import ring_poses
from echotrack.tee.image.sampling import affine, by_axis, lattice, sample_in_sector
from echotrack.tee.image.scans import STEPS_MM, Frame

FILE = BUNDLED / "tee_names.npz"
ORDERS = np.array(list(permutations(range(3))))
ORDER_SIDES = np.array([1.0, -1, -1, 1, 1, -1])  # an odd order turns the triangle over
_CUBE = lattice(np.arange(-32, 33, 4), np.arange(-32, 33, 4), np.arange(-20, -3, 4))
_AROUND = by_axis(_CUBE[np.hypot(_CUBE[:, 0], _CUBE[:, 1]) <= 33])
# Beside the curtain's ends: along the line from the noncoronary hinge to the left one, towards the right one, and up.
_BESIDE = by_axis(lattice(np.arange(14, 31, 3), np.arange(-22, 1, 4), np.arange(-7, 2, 2)))
_MUSCLE_GREY = 140  # a brighter wall is no more muscle than this
_LOG_ODDS_PER_GREY = 0.16  # from the difference's mean and scatter on phantoms, 28 and 19


def surroundings(frame: Frame, hinges: np.ndarray, side: float) -> np.ndarray:
    """The standardised greys (6, P) around hinges (3, 3) in each of `ORDERS`; 0 beyond the sector."""
    views = []
    for order, turned in zip(ORDERS, ORDER_SIDES, strict=True):
        pose = ring_poses(hinges[order], side * turned) / STEPS_MM[1]
        greys, within = sample_in_sector(frame.levels[1], frame.inside[1], pose, _AROUND, 0.0)
        seen = greys[within] if within.any() else greys
        views.append(within * np.clip((greys - seen.mean()) / (seen.std() + 1), -1.5, 1.5))
    return np.array(views)


@cache
def _template() -> np.ndarray:
    return read_model("tee names", FILE).arrays["template"]


def order_log_odds(frame: Frame, hinges: np.ndarray, side: float) -> np.ndarray:
    """For each of `ORDERS` (6,), but for a constant: that it is left, right, noncoronary."""
    return (surroundings(frame, hinges, side) * _template()).sum(axis=1)


def left_log_odds(frame: Frame, hinges: np.ndarray, side: float) -> float:
    """That the first of hinges (3, 3) is the left one and the third the noncoronary, and not the reverse: the
    ventricle's muscle lies under the left cusp, and an atrium beside the noncoronary.
    Only what is seen on both sides counts."""
    up, along = ring_poses(hinges, side)[:, 2], hinges[0] - hinges[2]
    along /= np.linalg.norm(along)
    across = np.cross(up, along)
    across *= np.sign(across @ (hinges[1] - hinges[0]))
    poses = (affine(np.column_stack([way, across, up]), hinges.mean(axis=0)) / STEPS_MM[1] for way in (along, -along))
    (left, left_seen), (other, other_seen) = (
        sample_in_sector(frame.levels[1], frame.inside[1], pose, _BESIDE, 0.0) for pose in poses
    )
    differences = (np.minimum(left, _MUSCLE_GREY) - np.minimum(other, _MUSCLE_GREY))[left_seen & other_seen]
    return _LOG_ODDS_PER_GREY * float(differences.sum()) / (len(differences) + _BESIDE.shape[1] / 10)
