"""Checks a person's anchors against the image and each other. They are kept exactly, but not always believed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from echotrack.tee.contours.tracing import Tracing
from echotrack.tee.detection.localisation import spread
from echotrack.tee.following.anchoring import Contradiction, nearness
from echotrack.tee.image.sampling import affine, lattice
from echotrack.tee.image.scans import NEUTRAL, Frame

FLAGGED_MM = 2.5  # from tissue, or for a hinge from the annulus: twice a click's usual error
# A hinge on tissue may follow the user's own convention, so it stays in the measurements however far off it lies.
_MOST_ON_TISSUE_MM = 3.8
_AROUND = lattice(*[np.arange(-14, 15, 2)] * 3)
_DISTANCES_MM = np.linalg.norm(_AROUND, axis=1)
_LEAST_CONTRAST = 30  # grey levels between blood and the brightest tissue nearby
_FAINTEST_TISSUE = 0.25  # of the way from the one to the other
_FRAMES = 5


class Doubt(NamedTuple):
    """`frame` counts from the first tracked one."""

    landmark: int
    frame: int
    error_mm: float
    reason: str  # continues a sentence about the anchor; empty if the error is too small to point out
    in_blood: bool = False


def in_blood(frames: Sequence[Frame], points: np.ndarray, anchored: np.ndarray) -> list[Doubt]:
    """For points (T, N, 3), of which `anchored` (T, N) were set. A passing shadow is not taken for blood, as the
    place is judged on several frames."""
    doubts = []
    some = spread(len(frames), _FRAMES)
    for frame, n in np.argwhere(anchored).tolist():
        views = [frames[t].sample(1, affine(np.eye(3), points[t, n]), _AROUND)[0] for t in (frame, *some)]
        greys = np.maximum(views[0], np.median(views, axis=0))
        blood, brightest = np.percentile(greys, [15, 97])
        faint = brightest - blood < _LEAST_CONTRAST
        tissue = greys > (NEUTRAL - 1 if faint else blood + _FAINTEST_TISSUE * (brightest - blood))
        depth_mm = float(_DISTANCES_MM[tissue].min(initial=_AROUND.max()))
        if depth_mm > FLAGGED_MM:
            doubts.append(
                Doubt(n, frame, depth_mm, f"lies in blood or a shadow, {depth_mm:.0f} mm from any tissue", True)
            )
    return doubts


def off_the_annulus(tracing: Tracing, hinges: Sequence[int], anchored: np.ndarray) -> list[Doubt]:
    """For the anchors of the landmarks `hinges`. What the image cannot tell for sure is not held against them."""
    doubts = []
    for frame, hinge in np.argwhere(anchored[:, hinges]).tolist():
        (outwards, upwards), sd = tracing.hinge_misses[frame, hinge], tracing.hinge_miss_sd[hinge]
        miss_mm = float(np.sqrt(np.maximum(np.square([outwards, upwards]) - sd**2, 0).sum()))
        if abs(outwards) > abs(upwards):
            where = "in the wall, {:.0f} mm outside" if outwards > 0 else "in blood, {:.0f} mm inside"
        else:
            where = "{:.0f} mm above" if upwards > 0 else "{:.0f} mm below"
        reason = f"lies {where.format(miss_mm)} the annulus that the image shows" if miss_mm > FLAGGED_MM else ""
        error_mm = max(_MOST_ON_TISSUE_MM if reason else miss_mm, -outwards - sd[0] / 2)
        doubts.append(Doubt(hinges[hinge], frame, error_mm, reason))
    return doubts


def contradicting(contradictions: Sequence[Contradiction], names: Sequence[str], first_frame: int) -> list[Doubt]:
    doubts = []
    for landmark, frame, main_frame, apart_mm, lies_on in contradictions:
        reason = f"lies {apart_mm:.0f} mm from where its anchor on frame {first_frame + main_frame} leads"
        reason += "" if lies_on is None else f", and where {names[lies_on]} is: their names may be exchanged"
        doubts += [
            Doubt(landmark, frame, _MOST_ON_TISSUE_MM, reason),
            Doubt(landmark, main_frame, _MOST_ON_TISSUE_MM, ""),
        ]
    return doubts


def added_error_mm(doubts: Sequence[Doubt], anchored: np.ndarray) -> np.ndarray:
    """The error (T, N) that doubted anchors pass on to the frames that they speak for."""
    own, spread = np.zeros(anchored.shape), np.zeros(anchored.shape)
    for doubt in doubts:
        own[doubt.frame, doubt.landmark] = max(own[doubt.frame, doubt.landmark], doubt.error_mm)
    for n in np.flatnonzero(own.any(axis=0)):
        starts = np.flatnonzero(anchored[:, n])
        weights = nearness(starts, len(own))
        spread[:, n] = own[starts, n] @ weights / weights.sum(axis=0)
    return spread
