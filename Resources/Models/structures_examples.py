"""Labelled chests, and the distorted windows on them that the network learns from.

Positions are complex, x + iy in pixels with y down.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from echotrack.fetal.structures.ellipses import Ellipse

WINDOW_PX, MAP_STRIDE = 160, 4
KEPT_CHEST_RADIUS_PX = 72  # a little finer than most windows
WINDOW_CHEST_RADIUS_PX = 60
POINT_SIGMA = 0.045  # of a point's target, in chest radii: about the scatter of the labels
EDGE_PX = 1.5  # of an outline's target; a soft edge places it within a cell
# A point is unknown where less of its echo than the first share is left, and must be found above the second.
LOST_ECHO, PLAIN_ECHO = 0.1, 0.3


@dataclass(frozen=True)
class Chest:
    image: np.ndarray
    heart: Ellipse
    chest: Ellipse
    points: np.ndarray  # (7,) complex, NaN where not labelled
    outlined: bool = True  # false where the ellipses only frame the window, and are not learnt

    def shrunk(self) -> "Chest":
        scale = KEPT_CHEST_RADIUS_PX / self.chest.radius
        image = cv2.resize(self.image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        shift = (scale - 1) * (0.5 + 0.5j)
        heart, chest = self.heart.mapped(scale, shift), self.chest.mapped(scale, shift)
        return Chest(image, heart, chest, self.points * scale + shift, self.outlined)


def example(chest: Chest, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A window (1, 160, 160), its targets (9, 40, 40), and (9,) whether each map is labelled.

    A point's target sums to 1, or to 0 where the point cannot be seen.
    """
    framed = _window(chest.chest, rng)
    sources = _with_another_heart(framed, chest, rng)
    fine = cv2.resize(np.dstack([sources.real, sources.imag]).astype(np.float32), (WINDOW_PX + 2 * MAP_STRIDE,) * 2)
    fine = np.ascontiguousarray(fine[MAP_STRIDE:-MAP_STRIDE, MAP_STRIDE:-MAP_STRIDE])
    cells = sources[1:-1, 1:-1]
    echo = _echo_left(cells, chest, rng)
    window = _other_scanner(cv2.remap(chest.image, fine, None, cv2.INTER_LINEAR), rng)
    window *= cv2.resize(echo, window.shape)
    window += rng.uniform(0, 2) * rng.standard_normal(window.shape, dtype=np.float32)

    outlines = (chest.heart, cells), (chest.chest, framed[1:-1, 1:-1])
    depths = [(1 - outline.reach(where)) * outline.radius for outline, where in outlines]
    masks = 0.5 + 0.5 * np.tanh(np.array(depths) / (2 * EDGE_PX))
    distances = np.abs(cells - np.nan_to_num(chest.points)[:, None, None]) / (POINT_SIGMA * chest.chest.radius)
    peaks = np.exp(-0.5 * np.minimum(distances, 12) ** 2)
    in_window = peaks.max(axis=(1, 2)) > 0.5
    peaks /= peaks.sum(axis=(1, 2), keepdims=True)
    echo_at_points = (peaks * echo).sum(axis=(1, 2)) * in_window
    peaks[echo_at_points < LOST_ECHO] = 0
    certain = np.isfinite(chest.points) & ((echo_at_points < LOST_ECHO) | (echo_at_points > PLAIN_ECHO))
    labelled = np.concatenate([[chest.outlined] * 2, certain])
    return window[None], np.concatenate([masks, peaks]).astype(np.float32), labelled.astype(np.float32)


def _normal(rng: np.random.Generator, spread: float) -> complex:
    return complex(*rng.normal(0, spread, 2))


def _turn(rng: np.random.Generator) -> complex:
    return np.exp(2j * np.pi * rng.random())


def _smooth_noise(rng: np.random.Generator, knots: int, size: int) -> np.ndarray:
    return cv2.resize(rng.standard_normal((knots, knots)), (size, size), interpolation=cv2.INTER_CUBIC)


def _window(chest: Ellipse, rng: np.random.Generator) -> np.ndarray:
    """Where in the image each cell of a window lies, with a margin of one cell."""
    count = WINDOW_PX // MAP_STRIDE + 2
    steps = (np.arange(count) - (count - 1) / 2) * MAP_STRIDE
    cells = steps * rng.choice((-1, 1)) + 1j * steps[:, None]
    # A first look is framed by the heart alone, and a second by the chest that the first found.
    rough = rng.random() < 0.35
    scale = chest.radius / WINDOW_CHEST_RADIUS_PX * rng.lognormal(0, 0.22 if rough else 0.08)
    cells = cells + _normal(rng, 16 if rough else 5)
    cells = cells + _normal(rng, 0.035) * cells.conj()
    cells = cells + rng.uniform(0, 2) * (_smooth_noise(rng, 6, count) + 1j * _smooth_noise(rng, 6, count))
    turn = _turn(rng) if rng.random() < 0.6 else np.exp(1j * rng.normal(0, 0.4))
    return chest.centre + scale * turn * cells


def _with_another_heart(sources: np.ndarray, chest: Chest, rng: np.random.Generator) -> np.ndarray:
    """Enlarges, shrinks, turns and moves the heart within its chest, so that the network must measure it."""
    if rng.random() < 0.25:
        return sources
    heart = chest.heart
    factor = np.exp(rng.uniform(-0.3, 0.25) + 1j * rng.uniform(-0.6, 0.6) * (rng.random() < 0.7))
    shift = (
        _normal(rng, 0.05 * heart.radius) + (chest.chest.centre - heart.centre) * max(abs(factor) - 1, 0) * rng.random()
    )
    offsets = (sources - heart.centre - shift) / factor
    moved = heart.centre + offsets + _normal(rng, 0.04) * offsets.conj()
    beyond_heart = np.maximum(heart.reach(moved) - 1, 0) * heart.radius
    # The lung takes up the change, and the chest's wall stays where it is.
    within_chest = np.maximum(1.04 - chest.chest.reach(sources), 0) * chest.chest.radius
    room = np.minimum(within_chest, np.maximum(rng.uniform(0.4, 1.2) * heart.radius - beyond_heart, 0))
    share = room / (room + beyond_heart + 1e-6)
    return sources + share * (moved - sources)


def _echo_left(cells: np.ndarray, chest: Chest, rng: np.random.Generator) -> np.ndarray:
    """The share of each cell's echo that uneven gain, shadows and the sector's edges leave."""
    local = (cells - chest.chest.centre) / chest.chest.radius
    echo = np.exp(rng.uniform(0, 0.3) * _smooth_noise(rng, 4, len(cells)))
    for _ in range(rng.poisson(0.5)):
        beam = (local - _normal(rng, 0.5) + 0.5j) * np.exp(1j * rng.normal(0, 0.3))
        shadow = np.exp(-((beam.real / rng.uniform(0.06, 0.3)) ** 4)) * np.clip(beam.imag * 5, 0, 1)
        echo *= 1 - min(rng.uniform(0.4, 1.3), 1) * shadow
    for _ in range(rng.poisson(0.35)):
        from_heart = (cells - chest.heart.centre) * _turn(rng) / chest.heart.radius
        echo *= np.clip((rng.uniform(0.8, 2.2) - from_heart.real) * 10, 0, 1)
    return echo.astype(np.float32)


def _other_scanner(window: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    grey = window.astype(np.float32) / 255
    blurred = cv2.GaussianBlur(grey, (0, 0), rng.uniform(0.6, 1.6))
    grey += rng.uniform(-0.5, 1) * (rng.random() < 0.6) * (blurred - grey)
    if rng.random() < 0.35:  # haze fills the chambers
        grey += rng.uniform(0, 0.8) * cv2.blur(grey, (25, 25))
    grain = cv2.GaussianBlur(rng.standard_normal(grey.shape, dtype=np.float32), (0, 0), rng.uniform(0.5, 1.2))
    grey *= 1 + rng.uniform(0, 0.2) * (rng.random() < 0.6) * grain / grain.std()
    grey = np.clip(grey * rng.lognormal(0, 0.25) - max(rng.normal(0, 0.04), 0), 0, 1)
    return 255 * grey ** np.float32(rng.lognormal(0, 0.3))
