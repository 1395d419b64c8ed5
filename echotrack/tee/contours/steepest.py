"""The steepest rise from blood to wall on each ray. It owes nothing to the phantom's anatomy, so where it is clear it
holds the network to the scan."""

from collections.abc import Sequence

import numpy as np

from echotrack.tee.contours.rings import RAYS, on_rays
from echotrack.tee.image.scans import Frame

_STEP_MM = 0.5
_OFFSETS_MM = np.arange(-8, 4.1, _STEP_MM)  # from the expected edge
_HEIGHTS_MM = np.array([-1.5, 0])  # the leaflets rise from the plane, so the wall is clearer just below it
_EXPECTED_MM, _EXPECTED_SD_MM = -1.0, 2.0  # where to prefer a rise
_STILL_BLOOD = 0.3  # of the way from the lumen's grey to that at the expected edge
_BEYOND_SPREAD_MM = -3.0  # no wall's echo reaches this far inside its edge
# Measured on phantoms: how far echoes spread into the blood; the scatter of a clear rise, which may be a leaflet's;
# and the slope, in grey levels a mm, at which another millimetre of scatter is added.
_SPREAD_MM, _CLEAR_SD_MM, _FAINT_GREYS = 0.8, 1.6, 9.0


def across_edge(frames: Sequence[Frame], poses: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """The greys (frames, offsets, RAYS) from within to beyond radii `expected` (frames, RAYS) of rings at `poses`."""
    views = []
    for frame, pose, radii in zip(frames, poses, expected, strict=True):
        points = on_rays(radii + _OFFSETS_MM[:, None], _HEIGHTS_MM[:, None, None])
        views.append(frame.sample(0, pose, points.reshape(-1, 3)).reshape(len(_HEIGHTS_MM), -1, RAYS).mean(axis=0))
    return np.array(views)


def never_clear(views: np.ndarray) -> np.ndarray:
    """From 0 to 1 on each ray (RAYS,): how much like the wall something within the edge is, on all of `views`."""
    blood, wall = np.percentile(views, [15, 90])
    within = views[:, _OFFSETS_MM <= _BEYOND_SPREAD_MM].max(axis=1).min(axis=0)
    return np.clip(((within - blood) / (wall - blood + 1) - _STILL_BLOOD) / (1 - _STILL_BLOOD), 0, 1)


def steepest_rise(views: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far outside the expected edge the true one lies on the median of `views`, and the standard deviation of
    that. Both (RAYS,), in mm."""
    greys, places = np.median(views, axis=0), _OFFSETS_MM[2:-2, None]
    slope = np.maximum(greys[4:] + greys[3:-1] - greys[1:-3] - greys[:-4], 0) / (6 * _STEP_MM)
    # Where the expected edge lies deep in tissue, the rise is looked for where that tissue begins.
    inner, lumen = greys[_OFFSETS_MM <= 0], np.percentile(greys[:4], 30)
    is_blood = inner <= lumen + _STILL_BLOOD * np.maximum(inner[-1] - lumen, _FAINT_GREYS / _STILL_BLOOD)
    preferred = np.minimum(1 - is_blood[::-1].argmax(axis=0) * _STEP_MM, _EXPECTED_MM)
    peak = (slope * np.exp(-(((places - preferred) / _EXPECTED_SD_MM) ** 2) / 2)).argmax(axis=0)
    steepest = slope[peak, np.arange(RAYS)]
    near = slope * (np.abs(places - places[peak, 0]) <= 2) + 1e-6
    crest = np.maximum(near - steepest / 2, 1e-9)
    rise = (crest * places).sum(axis=0) / crest.sum(axis=0)
    return rise + _SPREAD_MM, np.hypot(_CLEAR_SD_MM, _FAINT_GREYS / (steepest + 1))
