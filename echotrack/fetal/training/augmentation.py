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


def degraded(crop: np.ndarray, pose: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A uint8 crop of the heart at `pose`, with some of the faults of routine scans, each in its share of the crops."""
    image = crop.astype(np.float32)
    x, y = (
        (STEPS - np.float32(pose[0])) / np.float32(pose[3]),
        (STEPS[:, None] - np.float32(pose[1])) / np.float32(pose[3]),
    )
    for fault, share in ((_hazy, 0.4), (_dark, 0.25), (_with_colour_flow, 0.2), (_zoomed_in, 0.3)):
        if rng.random() < share:
            image = fault(image, x, y, rng)
    return cv2.convertScaleAbs(image * (crop > 0))


def _hazy(image: np.ndarray, x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A wide beam, and clutter that fills the chambers."""
    blurred = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.6, 2.4), sigmaY=rng.uniform(0.4, 1.2))
    grain = cv2.resize(rng.standard_normal((rng.integers(40, 90), 36), dtype=np.float32), image.shape)
    clutter = np.float32(rng.uniform(0.2, 0.9) * image.mean()) * np.exp(0.25 * grain + 0.2 * _smooth_noise(rng, 7, 1))
    return 0.85 * cv2.magnitude(blurred, clutter)


def _dark(image: np.ndarray, x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A low gain or a narrow dynamic range, which loses the weaker walls."""
    floor = np.float32(rng.uniform(0.3, 0.85) * image[x**2 + y**2 < 1].mean())
    return np.maximum(image - floor, 0) * np.float32(rng.uniform(0.7, 1) * 255 / (256 - floor))


def _with_colour_flow(image: np.ndarray, x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Colour Doppler, once it is grey: smooth patches with sharp edges, over the blood and spilling past it."""
    near = x**2 + y**2 < 1.7
    level = cv2.GaussianBlur(image, (0, 0), rng.uniform(1, 2))
    blood = level < np.percentile(level[near], rng.uniform(30, 60))
    flowing = near & blood & (_smooth_noise(rng, 9, 1) > rng.uniform(-1.2, 0.3))
    cover = cv2.GaussianBlur(flowing.astype(np.float32), (0, 0), 0.8)
    colour = np.float32(rng.uniform(90, 210)) + np.float32(rng.uniform(5, 35)) * _smooth_noise(rng, 24, 1)
    return image + cover * (colour - image)


def _zoomed_in(image: np.ndarray, x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A sector that holds little but the heart, and may cut it."""
    left, right, top, bottom = rng.uniform(0.8, 2.0, 4)
    slope = np.float32(rng.uniform(0, 0.7))
    return image * ((x > -left - slope * y) & (x < right + slope * y) & (y > -top) & (y < bottom))


def _smooth_noise(rng: np.random.Generator, knots: int, channels: int) -> np.ndarray:
    coarse = rng.standard_normal((knots, knots, channels), dtype=np.float32)
    return cv2.resize(coarse, (CROP_PX, CROP_PX), interpolation=cv2.INTER_CUBIC)
