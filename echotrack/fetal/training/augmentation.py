"""Varied crops of one labelled frame, so that a few subjects teach what many would."""

from dataclasses import dataclass

import cv2
import numpy as np

CROP_PX = 168
STEPS = np.arange(CROP_PX, dtype=np.float32)
GRID = np.dstack(np.meshgrid(STEPS, STEPS))


@dataclass(frozen=True, eq=False)
class Variation:
    """One random change of shape and lighting. Applied to two frames, it keeps the motion between them."""

    source_map: np.ndarray
    to_crop: np.ndarray  # the affine part, (2, 3), which is exact at the point that the crop was made around
    lighting: np.ndarray
    grey_levels: np.ndarray
    blur: float
    noise: float

    @classmethod
    def random(cls, rng: np.random.Generator, around: np.ndarray, zoom: float) -> "Variation":
        """`zoom` is crop pixels for each source pixel."""
        axis, stretch = rng.uniform(0, np.pi), np.exp(rng.normal(0, 0.06))
        turn = np.array([[np.cos(axis), -np.sin(axis)], [np.sin(axis), np.cos(axis)]])
        linear = zoom * turn @ np.diag([stretch, 1 / stretch]) @ turn.T @ np.diag([rng.choice((-1, 1)), 1])
        lands_at = CROP_PX / 2 + rng.uniform(-14, 14, 2)
        to_crop = np.column_stack([linear, lands_at - linear @ around])
        bend = _smooth_noise(rng, 9, 2) * np.float32(rng.uniform(0, 2.2))
        to_source = cv2.invertAffineTransform(to_crop)
        to_source[:, 2] -= to_source[:, :2] @ bend[round(lands_at[1]), round(lands_at[0])]
        source_map = cv2.transform(GRID + bend, to_source)

        lighting = np.exp(_smooth_noise(rng, 5, 1) * np.float32(rng.uniform(0, 0.16)) + np.float32(rng.normal(0, 0.1)))
        x, y = STEPS - np.float32(lands_at[0]), STEPS[:, None] - np.float32(lands_at[1])
        if rng.random() < 0.3:  # a rib's shadow
            offset = (x + y * rng.normal(0, 0.25) - rng.uniform(-40, 40)) / rng.uniform(4, 14)
            lighting *= 1 - rng.uniform(0.2, 0.6) * np.exp(-(offset**2))
        if rng.random() < 0.2:  # the edge of the fan
            outwards = rng.uniform(0, 2 * np.pi)
            lighting *= x * np.cos(outwards) + y * np.sin(outwards) < rng.uniform(18, 50)
        haze = rng.uniform(0, 0.25) * (rng.random() < 0.4)
        levels = np.maximum(np.linspace(-rng.uniform(0, 0.2), 1, 256), 0) ** np.exp(rng.normal(0, 0.2))
        grey_levels = 255 * np.hypot(levels, haze * (np.arange(256) > 0))
        return cls(
            source_map, to_crop, lighting, grey_levels.astype(np.float32), rng.uniform(0.3, 1.0), rng.uniform(0, 7)
        )

    @classmethod
    def plain(cls, rng: np.random.Generator, around: np.ndarray, zoom: float) -> "Variation":
        """No change but a mirroring, half the time."""
        linear = zoom * np.diag([rng.choice((-1, 1)), 1])
        to_crop = np.column_stack([linear, CROP_PX / 2 + rng.uniform(-2, 2, 2) - linear @ around])
        source_map = cv2.transform(GRID, cv2.invertAffineTransform(to_crop))
        return cls(source_map, to_crop, np.ones(1, np.float32), np.arange(256, dtype=np.float32), 0.3, 0.0)

    def crop(self, frame: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        image: np.ndarray = cv2.LUT(cv2.remap(frame, self.source_map, None, cv2.INTER_LINEAR), self.grey_levels)
        if self.noise:
            image += rng.standard_normal(image.shape, dtype=np.float32) * np.float32(self.noise) * (image > 0)
        return cv2.convertScaleAbs(cv2.GaussianBlur(image * self.lighting, (5, 5), self.blur))

    @property
    def mirrors(self) -> bool:
        return bool(np.linalg.det(self.to_crop[:, :2]) < 0)

    def pose(self, pose: np.ndarray) -> np.ndarray:
        """A pose of the source frame, in the crop."""
        linear = self.to_crop[:, :2]
        right, down = linear @ (np.cos(pose[2]), -np.sin(pose[2]))
        centre = linear @ pose[:2] + self.to_crop[:, 2]
        return np.array([*centre, np.arctan2(-down, right), pose[3] * np.sqrt(abs(np.linalg.det(linear)))])


def _smooth_noise(rng: np.random.Generator, knots: int, channels: int) -> np.ndarray:
    coarse = rng.standard_normal((knots, knots, channels), dtype=np.float32)
    return cv2.resize(coarse, (CROP_PX, CROP_PX), interpolation=cv2.INTER_CUBIC)
