"""Labelled chests, and the distorted windows on them that the network learns from.

Positions are complex, x + iy in pixels with y down.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from echotrack.fetal.structures.ellipses import Ellipse

WINDOW_PX, MAP_STRIDE = 160, 4
WINDOW_CHEST_RADIUS_PX, WINDOW_HEART_RADIUS_PX = 60, 46  # in a wide look, and in a close one
FINE_CHEST_RADIUS_PX, COARSE_CHEST_RADIUS_PX = 108, 72  # each a little finer than the windows that are cut from it
CLOSE_SHARE, ROUGH_SHARE = 0.45, 0.17  # of the windows. A rough one is a first look, framed by the tracked heart alone
UNCHANGED_SHARE = 0.3  # of the hearts
POINT_SIGMA = 0.045  # of a point's target, in chest radii: about the scatter of the labels
EDGE_SIGMA = 0.02  # likewise of an outline's target; a soft edge places it within a cell
# A point is unknown where less of its echo than the first share is left, and must be found above the second.
LOST_ECHO, PLAIN_ECHO = 0.1, 0.3


@dataclass(frozen=True)
class Chest:
    image: np.ndarray
    heart: Ellipse
    chest: Ellipse
    points: np.ndarray  # (7,) complex, NaN where not labelled
    outlined: bool = True  # false where the ellipses only frame the window, and are not learnt

    def shrunk(self, chest_radius_px: float = FINE_CHEST_RADIUS_PX) -> "Chest":
        scale = chest_radius_px / self.chest.radius
        image = cv2.resize(self.image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        shift = (scale - 1) * (0.5 + 0.5j)
        heart, chest = self.heart.mapped(scale, shift), self.chest.mapped(scale, shift)
        return Chest(image, heart, chest, self.points * scale + shift, self.outlined)

    @cached_property
    def coarse(self) -> "Chest":
        return self.shrunk(COARSE_CHEST_RADIUS_PX)


class Change(NamedTuple):
    """Of a heart within its chest: scaled and turned about its centre by a complex factor, and then shifted."""

    factor: complex
    shift: complex


def example(chest: Chest, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A window (1, 160, 160), its targets (9, 40, 40), and (9,) whether each map is labelled.

    A point's target sums to 1, or to 0 where the point cannot be seen.
    """
    is_close = rng.random() < CLOSE_SHARE
    chest = chest if is_close else chest.coarse
    change = None if rng.random() < UNCHANGED_SHARE else _change(chest, rng)
    framed = _close_window(chest.heart, change, rng) if is_close else _wide_window(chest.chest, rng)
    sources = framed if change is None else _with_changed_heart(framed, chest, change, rng)
    fine = cv2.resize(np.dstack([sources.real, sources.imag]).astype(np.float32), (WINDOW_PX + 2 * MAP_STRIDE,) * 2)
    fine = np.ascontiguousarray(fine[MAP_STRIDE:-MAP_STRIDE, MAP_STRIDE:-MAP_STRIDE])
    cells = sources[1:-1, 1:-1]
    echo = _echo_left(cells, chest, rng)
    window = _other_scanner(cv2.remap(chest.image, fine, None, cv2.INTER_LINEAR), rng)
    window *= cv2.resize(echo, window.shape)
    window += rng.uniform(0, 2) * rng.standard_normal(window.shape, dtype=np.float32)

    outlines = (chest.heart, cells), (chest.chest, framed[1:-1, 1:-1])
    depths = [(1 - outline.reach(where)) * outline.radius for outline, where in outlines]
    masks = 0.5 + 0.5 * np.tanh(np.array(depths) / (2 * EDGE_SIGMA * chest.chest.radius))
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


def _window(centre: complex, scale: float, scatter_px: float, rng: np.random.Generator) -> np.ndarray:
    """Where in the image each cell of a window lies, with a margin of one cell."""
    count = WINDOW_PX // MAP_STRIDE + 2
    steps = (np.arange(count) - (count - 1) / 2) * MAP_STRIDE
    cells = steps * rng.choice((-1, 1)) + 1j * steps[:, None] + _normal(rng, scatter_px)
    cells = cells + _normal(rng, 0.035) * cells.conj()
    cells = cells + rng.uniform(0, 2) * (_smooth_noise(rng, 6, count) + 1j * _smooth_noise(rng, 6, count))
    turn = _turn(rng) if rng.random() < 0.6 else np.exp(1j * rng.normal(0, 0.4))
    return centre + scale * turn * cells


def _wide_window(chest: Ellipse, rng: np.random.Generator) -> np.ndarray:
    size_scatter, scatter_px = (0.22, 16) if rng.random() < ROUGH_SHARE / (1 - CLOSE_SHARE) else (0.1, 5)
    return _window(
        chest.centre, chest.radius / WINDOW_CHEST_RADIUS_PX * rng.lognormal(0, size_scatter), scatter_px, rng
    )


def _close_window(heart: Ellipse, change: Change | None, rng: np.random.Generator) -> np.ndarray:
    """It is framed far worse than it will be in use, or the network would only repeat the framing."""
    factor, shift = change or (1, 0)
    scale = abs(factor) * heart.radius / WINDOW_HEART_RADIUS_PX * rng.lognormal(-0.01, 0.16)
    return _window(heart.centre + shift, scale, 7, rng)


def _change(chest: Chest, rng: np.random.Generator) -> Change:
    """Hearts are enlarged, shrunk, turned and moved within their chests, so that the network must measure them."""
    heart = chest.heart
    factor = np.exp(rng.uniform(-0.3, 0.28) + 1j * rng.uniform(-0.6, 0.6) * (rng.random() < 0.65))
    inwards = (chest.chest.centre - heart.centre) * max(abs(factor) - 1, 0) * rng.random()
    return Change(factor, _normal(rng, 0.05 * heart.radius) + inwards)


def _with_changed_heart(sources: np.ndarray, chest: Chest, change: Change, rng: np.random.Generator) -> np.ndarray:
    """The lung takes up the change, and the chest's wall stays where it is.

    Stretched speckle shows where the warp begins. That is anywhere near the heart's wall, or the network would
    learn to outline the warp and not the heart.
    """
    heart = chest.heart
    offsets = (sources - heart.centre - change.shift) / change.factor
    moved = heart.centre + offsets + _normal(rng, 0.05) * offsets.conj()
    decoy = moved + _normal(rng, 0.12 * heart.radius) + _normal(rng, 0.08) * offsets.conj()
    near_heart = np.clip(1 - (heart.reach(decoy) - rng.uniform(0.85, 1.3)) / rng.uniform(0.45, 1.0), 0, 1)
    beyond_heart = np.maximum(heart.reach(moved) - rng.uniform(0.9, 1.1), 0) * heart.radius
    within_chest = np.maximum(1.04 - chest.chest.reach(sources), 0) * chest.chest.radius
    room = np.minimum(within_chest + beyond_heart, rng.uniform(0.1, 0.25) * chest.chest.radius)
    share = near_heart * np.minimum(within_chest / (room + 1e-6), 1)
    return sources + share * share * (3 - 2 * share) * (moved - sources)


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
