"""The motion of the tissue at some points, without drift.

The whole root is followed first, since neither a leaflet nor a shadow can mislead a window that wide. Every frame
is then registered to the median of all of them, so errors do not add up along the recording, and a frame that
repeats another gets the same answer. Each point's own window last adds what the root's affine motion misses.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solveh_banded

from echotrack.progress import Progress, reporting, silent
from echotrack.tee.following.flow import outwards
from echotrack.tee.following.registration import Fit, GaussianWindow, Template
from echotrack.tee.image.sampling import affine, transform
from echotrack.tee.image.scans import Frame
from echotrack.threads import thread_map

_WIDE = GaussianWindow(level=2, step_mm=4, sigma_mm=16, shift_mm=10, strain=0.02)
_ROOT = GaussianWindow(level=1, step_mm=3, sigma_mm=12, shift_mm=10, strain=0.04)
_POINT = GaussianWindow(level=0, step_mm=1.5, sigma_mm=5.5, shift_mm=1.3, strain=0.04)
TEMPLATE_FRAMES = 12  # whose median is a template: enough to average out the speckle
LOST_MATCH = 0.25  # lost frames would agree with each other in a template, and then seem found
_GOLDEN = (5**0.5 - 1) / 2
_DEPARTURE_MM = 3.5  # of a point from the root's affine motion
_DEPARTURE_STEP_MM = 0.8  # and its change from one frame to the next


@dataclass(frozen=True, eq=False)
class RootMotion:
    """The warp of the region around some points on every frame. It is a plain shift on frame `start`."""

    frames: list[Frame]
    start: int
    warps: np.ndarray  # (T, 3, 4)
    match: np.ndarray  # (T,)

    def carry(self, points: np.ndarray) -> np.ndarray:
        """Points of frame `start`, on every frame."""
        return transform(self.warps, points - self.warps[self.start, :, 3])


def follow_root(frames: list[Frame], start: int, centre: np.ndarray, progress: Progress = silent) -> RootMotion:
    """From `start` to both ends: each step is predicted from the frame before, and corrected against `start`."""
    origin = affine(np.eye(3), centre)
    reference = Template(_ROOT, [frames[start]], [origin])
    fits = {start: Fit(origin, 1.0, np.eye(3))}

    def step(before: int, after: int) -> Fit:
        warp = Template(_WIDE, [frames[before]], [fits[before].warp]).align(frames[after], fits[before].warp).warp
        return reference.align(frames[after], warp, affine((warp[:, :3] + np.eye(3)) / 2, warp[:, 3]))

    for before, after in reporting(outwards(start, len(frames)), len(frames) - 1, "Following the root", progress):
        fits[after] = step(before, after)
    # Where a step went wrong, the way back may not. The ends are tried as neighbours, too: if the recording does not
    # return to its start, that step matches worse and is dropped.
    last = len(frames) - 1
    usual = np.median([fit.match for fit in fits.values()])
    for before, after in [(last, 0), (0, last), *((b, a) for a, b in reversed(outwards(start, len(frames))))]:
        if after != start and fits[after].match < min(usual, fits[before].match) - 0.03:
            fits[after] = max(fits[after], step(before, after), key=lambda fit: fit.match)
    ordered = [fits[t] for t in range(len(frames))]
    return RootMotion(frames, start, np.array([fit.warp for fit in ordered]), np.array([fit.match for fit in ordered]))


def restarted(motion: RootMotion, unsure: np.ndarray, centres: np.ndarray) -> RootMotion:
    """Tries the frames `unsure` again from `centres` (unsure, 3), against the other frames alone: a lost frame would
    match a template that it is part of."""
    sure = np.setdiff1d(np.arange(len(motion.frames)), unsure)
    some = sure[some_clear_frames(motion.match[sure], TEMPLATE_FRAMES)]
    template = Template(_ROOT, [motion.frames[t] for t in some], motion.warps[some])
    warps, match = motion.warps.copy(), motion.match.copy()
    for t, centre in zip(unsure, centres, strict=True):
        fits = (template.align(motion.frames[t], start) for start in (warps[t], affine(np.eye(3), centre)))
        best = max(fits, key=lambda fit: fit.match)
        warps[t], match[t] = best.warp, best.match
    return replace(motion, warps=warps, match=match)


def register_to_median(motion: RootMotion, threads: int | None) -> RootMotion:
    """Registers every frame to the median of them all."""
    frames, some = motion.frames, some_clear_frames(motion.match, TEMPLATE_FRAMES)
    template = Template(_ROOT, [frames[t] for t in some], motion.warps[some])
    fits = list(thread_map(lambda t: template.align(frames[t], motion.warps[t]), range(len(frames)), threads))
    warps = np.array([fit.warp for fit in fits])
    # Take the template back to frame `start`.
    linear = warps[..., :3] @ np.linalg.inv(warps[motion.start, :, :3])
    centre = motion.warps[motion.start, :, 3]
    shifts = warps[..., 3] + linear @ (centre - warps[motion.start, :, 3])
    return RootMotion(frames, motion.start, affine(linear, shifts), np.array([fit.match for fit in fits]))


def follow_points(motion: RootMotion, points: np.ndarray, threads: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Points of the motion's first frame on every frame (T, N, 3), and how well each one's window matches (T, N)."""
    frames, carried = motion.frames, motion.carry(points)

    def follow(landmark: int) -> tuple[np.ndarray, np.ndarray]:
        priors = affine(motion.warps[..., :3], carried[:, landmark])
        warps, match = priors, motion.match
        for _ in range(2):
            some = some_clear_frames(match, TEMPLATE_FRAMES)
            template = Template(_POINT, [frames[t] for t in some], warps[some])
            fits = [template.align(*arguments) for arguments in zip(frames, warps, priors, strict=True)]
            warps, match = np.array([fit.warp for fit in fits]), np.array([fit.match for fit in fits])
        # A window that matches much worse than usual shows a shadow or a leaflet, whatever its fit claims.
        trust = np.clip(1 - (np.quantile(match, 0.7) - match - 0.1) / 0.25, 0.02, 1) ** 2
        information = np.array([fit.information for fit in fits]) * trust[:, None, None]
        departure = _smooth(warps[..., 3] - priors[..., 3], information)
        return carried[:, landmark] + departure - departure[motion.start], match

    tracks, matches = zip(*thread_map(follow, range(len(points)), threads), strict=True)
    return np.stack(tracks, axis=1), np.stack(matches, axis=1)


def some_clear_frames(match: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` frames from all over the recording, without the lost ones or the fifth that match worst.

    They are spaced by the golden ratio: even steps, or the best matches, could all fall on one phase of the beat.
    """
    clear = np.sort(np.argsort(-match, kind="stable")[: max(count, len(match) * 4 // 5)])
    clear = clear[match[clear] >= min(LOST_MATCH, match.max())]
    return clear if len(clear) <= count else np.unique(clear[(np.arange(count) * _GOLDEN % 1 * len(clear)).astype(int)])


def _smooth(measured: np.ndarray, information: np.ndarray) -> np.ndarray:
    """The most probable departures (T, 3), if they are small and change slowly. The root's own motion is not in them,
    so this bridges a gap without flattening the excursion."""
    count = len(measured)
    neighbours = np.full(count, 2.0) - np.isin(np.arange(count), 0) - np.isin(np.arange(count), count - 1)
    blocks = information + np.eye(3) * (neighbours / _DEPARTURE_STEP_MM**2 + 1 / _DEPARTURE_MM**2)[:, None, None]
    bands = np.zeros((4, count, 3))
    for below in range(3):
        bands[below, :, : 3 - below] = blocks.diagonal(-below, 1, 2)
    bands[3] = -1 / _DEPARTURE_STEP_MM**2
    pull = (information @ measured[..., None]).ravel()
    return solveh_banded(bands.reshape(4, -1), pull, lower=True).reshape(count, 3)
