"""A person's anchors in working pixels, and how a track is drawn through them."""

from typing import NamedTuple

import numpy as np

from echotrack.fetal.image.clip import Clip
from echotrack.fetal.image.series import nearest_of
from echotrack.fetal.model.dynamics import wrapped
from echotrack.measure.runs import stretches
from echotrack.tracks import HIDDEN, FetalTrack

# A correction smaller than these mends one frame's scatter, and soon fades. A larger one mends a bias, and lasts.
SCATTER_RADII, SCATTER_RAD = 0.15, 0.2
FADING_S = 0.2


class Anchors(NamedTuple):
    """For each frame of a clip."""

    poses: np.ndarray  # (frames, 4) of x, y, radians and radius; NaN where not given
    views: np.ndarray  # "" where not given
    hidden: np.ndarray  # "hidden here", or "not a heart": the pose then says what is not
    shown: np.ndarray  # said to be visible or obscured

    @classmethod
    def of(cls, anchors: FetalTrack, clip: Clip) -> "Anchors":
        centres = clip.reduction.to_working(np.column_stack([anchors.x_px, anchors.y_px]))
        poses = np.column_stack(
            [centres, np.radians(anchors.orientation_deg), anchors.radius_px * clip.reduction.scale]
        )
        return cls(poses, anchors.view, anchors.visible == HIDDEN, anchors.visible > HIDDEN)

    def given(self, column: int) -> np.ndarray:
        """The frames whose heart has this column of its pose anchored."""
        return np.isfinite(self.poses[:, column]) & ~self.hidden

    @property
    def rejecting(self) -> np.ndarray:
        return np.isfinite(self.poses[:, 0]) & self.hidden

    @property
    def naming(self) -> np.ndarray:
        return (self.views != "") & ~self.hidden

    @property
    def placing(self) -> np.ndarray:
        """The frames that describe a heart, and so say that there is one to follow."""
        return self.given(0) | self.given(2) | self.naming

    def laid_over(self, pose: np.ndarray, frame: int) -> np.ndarray:
        return np.where(np.isfinite(self.poses[frame]), self.poses[frame], pose)


def through_anchors(poses: np.ndarray, classes: np.ndarray, anchors: Anchors, fps: float) -> np.ndarray:
    """Passes each stretch of one view through its anchored centres and orientations."""
    poses, wanted = poses.copy(), anchors.poses - poses
    # A shift is kept in the heart's own radii, so that it follows the zoom.
    shifts, turns = (wanted[:, 0] + 1j * wanted[:, 1]) / poses[:, 3], wrapped(wanted[:, 2])
    for first, last in stretches(classes):
        run = slice(first, last + 1)
        shift = _spread(shifts[run], anchors.given(0)[run], SCATTER_RADII, fps) * poses[run, 3]
        turn = _spread(turns[run], anchors.given(2)[run], SCATTER_RAD, fps, period=2 * np.pi)
        poses[run, :3] += np.column_stack([shift.real, shift.imag, turn])
    return poses


def _spread(
    corrections: np.ndarray, given: np.ndarray, scatter: float, fps: float, period: float | None = None
) -> np.ndarray:
    frames, at = np.arange(len(given)), np.flatnonzero(given)
    if len(at) == 0:
        return np.zeros_like(corrections)
    values = corrections[at]
    lasting = values * (1 - np.exp(-((np.abs(values) / scatter) ** 4)))
    nearest = nearest_of(at, frames)
    fading = (values - lasting)[nearest] * np.exp(-(((frames - at[nearest]) / (FADING_S * fps)) ** 2))
    return np.interp(frames, at, np.unwrap(lasting, period=period) if period else lasting) + fading


def resized_to_anchors(radii: np.ndarray, anchors: Anchors) -> np.ndarray:
    """Each stretch of one zoom that has anchored radii takes them, interpolated. `radii` is constant in a stretch."""
    radii = radii.copy()
    for first, last in stretches(radii.copy()):
        at = first + np.flatnonzero(anchors.given(3)[first : last + 1])
        if len(at):
            radii[first : last + 1] = np.interp(np.arange(first, last + 1), at, anchors.poses[at, 3])
    return radii
