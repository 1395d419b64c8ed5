"""Short clips of real scenes with simulated motion: a heart's, or a cord's, an artery's, breathing or a limb's."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import finder_scenes as scenes
import numpy as np
from finder_scenes import PIXELS, SIZE, Scene
from scipy import ndimage

Draw = Callable[[float], np.ndarray]  # the picture at a count of beats


def beating_clip(rng: np.random.Generator, hearts: list[Scene], others: list[Scene]) -> tuple[np.ndarray, Scene]:
    """(frames, SIZE, SIZE) uint8, and where in the middle frame the moving thing is, and whether it is a heart."""
    mover = rng.choice(list(MOVERS), p=list(MOVERS.values()))
    trunks = [other for other in others if other.trunk.any()]
    stills = trunks if mover in (_heart, _artery) and rng.random() < 0.7 else others
    around, _ = scenes.placed(rng, stills[rng.integers(len(stills))], SIZE * (0.5 + 0.5j), rng.uniform(15, 28))
    centre = around.centre + complex(*rng.normal(0, 11, 2))
    scene = replace(
        around,
        centre=centre,
        radius=scenes.log_uniform(rng, 4.5, 55 if mover is _heart else 26),
        has_heart=mover is _heart,
    )
    if scene.has_heart:
        scene = _with_heart(rng, scene, hearts[rng.integers(len(hearts))])
    count = int(rng.choice([24, 40, 47, 64]))
    period = scenes.log_uniform(rng, 4, min(24, count / 2.3))
    cycles = rng.random() + np.cumsum(1 + rng.uniform(0, 0.07) * _wander(rng, count, 8)) / period
    draw = mover(rng, scene)
    return _filmed(rng, scene, [draw(cycle) for cycle in cycles]), scene


def _wander(rng: np.random.Generator, count: int, frames: float) -> np.ndarray:
    """Of about unit spread, changing over so many frames."""
    return ndimage.gaussian_filter1d(rng.standard_normal(count), frames, mode="wrap") * np.sqrt(3.5 * frames)


def _field(rng: np.random.Generator, scene: Scene, cells_per_radius: float) -> np.ndarray:
    cells = int(np.clip(cells_per_radius * SIZE / scene.radius, 3, SIZE))
    return scenes.noise(rng, cells) + 1j * scenes.noise(rng, cells)


def _pulse(cycle: float, share: float) -> float:
    """From 0 to 1 and back in the first `share` of each beat."""
    return float(np.sin(np.pi * min(cycle % 1 / share, 1)) ** 2)


def _offsets(scene: Scene) -> np.ndarray:
    return (PIXELS - scene.centre) / scene.radius


def _with_heart(rng: np.random.Generator, scene: Scene, still: Scene) -> Scene:
    """With much or none of its own chest, and often so blurred that no chamber shows."""
    heart, _ = scenes.placed(rng, still, scene.centre, scene.radius)
    heart = scenes.jumbled(rng, heart) if rng.random() < 0.5 else heart
    near = scenes.disc(scene, 1.8)
    gain = np.sum(scene.image * near) / (np.sum(heart.image * near) + 1) * rng.uniform(0.6, 1.3)
    return scenes.blended(scene, heart.image * gain, scenes.disc(scene, scenes.log_uniform(rng, 1.0, 2.6), 0.5))


def _heart(rng: np.random.Generator, scene: Scene) -> Draw:
    """The ventricles squeeze and draw the valves down; then the valves open, and the atria squeeze."""
    offsets, apex = _offsets(scene), np.exp(2j * np.pi * rng.random())
    inside = np.exp(-(np.abs(offsets / 1.05) ** 4))
    ventricular = np.clip(0.6 + (offsets / apex).real, 0, 1) * inside
    squeeze = rng.uniform(0.12, 0.45) * (offsets - 0.3 * apex) * ventricular - rng.uniform(0, 0.22) * apex * inside
    atrial = rng.uniform(0, 0.35) * (offsets + 0.4 * apex) * (inside - ventricular)
    valves = rng.uniform(0, 0.8) * _field(rng, scene, 2.2).real * inside
    through_plane = (rng.uniform(0, 0.55) * _field(rng, scene, 1.8).real + rng.uniform(0, 0.4)) * inside
    systole, delay = rng.uniform(0.75, 1), rng.uniform(0, 0.2)
    blur, near = scene.radius * rng.choice([0.03, rng.uniform(0.05, 0.4)]), scenes.disc(scene, 1.6, 0.6)

    def draw(cycle: float) -> np.ndarray:
        moved = _pulse(cycle, systole) * squeeze + _pulse(cycle + 0.3, 0.45) * atrial
        image = scenes.sampled(scene.image, PIXELS + scene.radius * moved)
        image = image * np.exp(_pulse(cycle - 0.5, 0.5) * valves + _pulse(cycle - delay, systole) * through_plane)
        return image + near * (cv2.GaussianBlur(image, (0, 0), blur) - image)

    return draw


def _cord(rng: np.random.Generator, scene: Scene) -> Draw:
    """Its arteries swell, and it may sway with each pulse. It floats in fluid, or lies against the fetus."""
    turn, length = np.exp(2j * np.pi * rng.random()), rng.choice([0.02, 0.02, rng.uniform(0.3, 1.6)])
    swell, share = rng.uniform(0.05, 0.4), rng.uniform(0.4, 1)
    sway = rng.choice([0, rng.uniform(0, 0.1)]) * np.exp(2j * np.pi * rng.random())
    wall, blood, jelly = rng.uniform(0.8, 1.7), rng.uniform(0.03, 0.2), rng.uniform(0.2, 0.8)
    pool = scenes.disc(scene, scenes.log_uniform(rng, 1.0, 3.0))
    tissue = scene.image if rng.random() < 0.5 else np.percentile(scene.image, 80) * scenes.speckle(rng, scene.radius)
    local = _offsets(scene) / turn

    def draw(cycle: float) -> np.ndarray:
        pulse = _pulse(cycle, share)
        at = local + sway * pulse
        along = at.real.clip(-length, length)
        echo = np.where(np.abs(at - along) < 0.95, jelly, 0.05)
        for phase, width in ((0, 0.42), (2.4, 0.28 * (1 + swell * pulse)), (3.9, 0.28 * (1 + swell * pulse))):
            axis = along + 0.48j * np.cos(2.5 * along + phase) + 0.48 * np.sin(phase)
            beyond = (np.abs(at - axis) - width) * scene.radius
            echo = echo + np.clip(1.5 - beyond, 0, 1) * (wall - echo)
            echo = echo + np.clip(0.5 - beyond, 0, 1) * (blood - echo)
        return scene.image + pool * (tissue * cv2.GaussianBlur(echo, (3, 3), 0.6) - scene.image)

    return draw


def _artery(rng: np.random.Generator, scene: Scene) -> Draw:
    """Cut across or along. It pushes the tissue beside it aside."""
    width, length = rng.uniform(1.2, 3.6), rng.choice([0, rng.uniform(4, 30)])
    turn = np.exp(2j * np.pi * rng.random())
    local = (PIXELS - scene.centre) / turn
    outwards = (local - local.real.clip(-length, length)) * turn / width
    lumen = np.clip((1 - np.abs(outwards)) * width + 0.5, 0, 1)
    image = (scene.image * (1 - rng.uniform(0.5, 0.95) * lumen)).astype(np.float32)
    push = rng.uniform(0.05, 0.3) * width * outwards / np.maximum(np.abs(outwards) ** 2.5, 1)
    share = rng.uniform(0.4, 1)
    return lambda cycle: scenes.sampled(image, PIXELS - _pulse(cycle, share) * push)


def _breathing(rng: np.random.Generator, scene: Scene) -> Draw:
    """A broad swell or slide, as also of hiccups and a rocking probe."""
    offsets = (PIXELS - scene.centre) / rng.uniform(22, 60)
    slide = complex(*rng.normal(0, 0.6, 2)) * rng.integers(2)
    motion = rng.uniform(0.5, 5) * (offsets + slide) * np.exp(-(np.abs(offsets) ** 2))
    share = rng.uniform(0.5, 1)
    return lambda cycle: scenes.sampled(scene.image, PIXELS + _pulse(cycle, share) * motion)


def _limb(rng: np.random.Generator, scene: Scene) -> Draw:
    """Something compact that waves about, and in and out of the plane, at no steady rate."""
    inside, pattern = np.exp(-(np.abs(_offsets(scene)) ** 4)), _field(rng, scene, 1.8)
    pace, reach = rng.uniform(1.2, 6), rng.uniform(0.05, 0.5)
    steps = iter(np.column_stack([_wander(rng, 64, pace) for _ in range(4)]).view(complex))

    def draw(_: float) -> np.ndarray:
        shift, plane = reach * next(steps)
        return scenes.sampled(scene.image, PIXELS + scene.radius * shift * inside) * np.exp(
            (plane * pattern).real * inside
        )

    return draw


MOVERS = {_heart: 0.3, _cord: 0.27, _artery: 0.13, _breathing: 0.15, _limb: 0.15}  # with each one's share of the clips


def _filmed(rng: np.random.Generator, scene: Scene, pictures: list[np.ndarray]) -> np.ndarray:
    """Through a probe that drifts, trembles and tilts, with noise, and at times with repeated frames."""
    count, unsteadiness = len(pictures), rng.uniform(0, 1)
    slow, fast, tilt, turn = (
        _wander(rng, count, frames) + 1j * _wander(rng, count, frames) for frames in (9, 1.5, 4, 9)
    )
    shifts = unsteadiness * (5 * slow + 0.7 * fast)
    turns = np.exp(0.06j * unsteadiness * (turn - turn[count // 2]).real)
    planes = rng.uniform(0, 0.16) * (scenes.noise(rng, 40) + 1j * scenes.noise(rng, 24))
    grain, repeated = rng.uniform(0.01, 0.12), rng.choice([0, 0, 0, 0.3])
    frames: list[np.ndarray] = []
    for index, picture in enumerate(pictures):
        image = picture * (1 + (tilt[index] * planes).real + grain * scenes.noise(rng, 80))
        places = scene.centre + (PIXELS - scene.centre) * turns[index] + shifts[index] - shifts[count // 2]
        frame = (255 * scenes.sampled(image.astype(np.float32), places).clip(0, 1)).astype(np.uint8)
        frames.append(frames[-1] if frames and rng.random() < repeated else frame)
    return np.array(frames)
