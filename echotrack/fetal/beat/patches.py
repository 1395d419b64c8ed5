"""Small pictures of the heart in its own frame, with the apex to the right, and the chambers' places in them."""

import cv2
import numpy as np

from echotrack.fetal.image.clip import Clip

SIZE, REACH = 28, 1.3  # pixels across, and radii from the crux
SPECKLE, SHADING = 0.6, 1.8  # pixels: detail between these spreads timed the phantoms' beats best
ALONG = ((np.arange(SIZE) + 0.5) * 2 / SIZE - 1) * REACH  # radii towards the apex
ACROSS = ALONG[:, None]


def _band(along: float, half_length: float) -> np.ndarray:
    return np.exp(-(((ALONG - along) / half_length) ** 4) - (ACROSS / 0.9) ** 4).ravel().astype(np.float32)


VENTRICLES, ATRIA, WHOLE_HEART = _band(0.52, 0.63), _band(-0.55, 0.3), _band(0, 0.9)


def heart_patches(clip: Clip, frames: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """(frames, SIZE * SIZE): walls and valves, without speckle, and without shadows, which can pass for a beat."""
    patches = np.zeros((len(frames), SIZE * SIZE), np.float32)
    for patch, frame in zip(patches, frames.tolist(), strict=True):
        # The root evens out speckle, which grows with brightness. At mid-grey a unit is still about one grey level.
        grey = 20 * np.sqrt(clip.patch(frame, poses[frame], REACH, SIZE) + 10)
        patch[:] = (cv2.GaussianBlur(grey, (0, 0), SPECKLE) - cv2.GaussianBlur(grey, (0, 0), SHADING)).ravel()
    return patches


def within(patches: np.ndarray, region: np.ndarray) -> np.ndarray:
    """The patches under a region's weights, free of their overall level, which gain and shadows change."""
    level = (patches * region).sum(axis=1, keepdims=True) / region.sum(axis=-1, keepdims=True)
    return (patches - level) * region
