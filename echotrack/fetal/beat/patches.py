"""Small pictures of the heart in its own frame, with the apex to the right, and the chambers' places in them."""

import numpy as np

from echotrack.fetal.image.clip import Clip


def pixel_centres(size: int, reach: float) -> np.ndarray:
    """In radii from the crux, along one side of a picture that reaches `reach` radii each way."""
    return ((np.arange(size) + 0.5) * 2 / size - 1) * reach


CLOSE_UP_SIZE, CLOSE_UP_REACH = 48, 1.5  # fine enough to follow a wall
CLOSE_UP_AXIS = pixel_centres(CLOSE_UP_SIZE, CLOSE_UP_REACH)
SPECKLE, SHADING = 0.06, 0.17  # radii: detail between these spreads timed the phantoms' beats best
ALONG = pixel_centres(28, 1.3)  # a patch's columns, in radii towards the apex
ACROSS = ALONG[:, None]


def _band(along: float, half_length: float) -> np.ndarray:
    return np.exp(-(((ALONG - along) / half_length) ** 4) - (ACROSS / 0.9) ** 4).ravel().astype(np.float32)


VENTRICLES, ATRIA, WHOLE_HEART = _band(0.52, 0.63), _band(-0.55, 0.3), _band(0, 0.9)


def close_ups(clip: Clip, frames: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """(frames, CLOSE_UP_SIZE, CLOSE_UP_SIZE) float32."""
    grey = np.array([clip.patch(frame, poses[frame], CLOSE_UP_REACH, CLOSE_UP_SIZE) for frame in frames.tolist()])
    # The root evens out speckle, which grows with brightness. At mid-grey a unit is still about one grey level.
    return 20 * np.sqrt(grey + 10)


def blurred(pictures: np.ndarray, spread: float, axis: np.ndarray = CLOSE_UP_AXIS) -> np.ndarray:
    """Close-ups under a Gaussian of `spread` radii, sampled at `axis` both ways."""
    weights = np.exp(-0.5 * np.minimum(((axis[:, None] - CLOSE_UP_AXIS) / spread) ** 2, 50))
    weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    return weights @ pictures @ weights.T


def heart_patches(pictures: np.ndarray) -> np.ndarray:
    """(frames, pixels) from close-ups: walls and valves, without speckle, or shadows, which can pass for a beat."""
    return (blurred(pictures, SPECKLE, ALONG) - blurred(pictures, SHADING, ALONG)).reshape(len(pictures), -1)


def within(patches: np.ndarray, region: np.ndarray) -> np.ndarray:
    """The patches under a region's weights, free of their overall level, which gain and shadows change."""
    level = (patches * region).sum(axis=1, keepdims=True) / region.sum(axis=-1, keepdims=True)
    return (patches - level) * region
