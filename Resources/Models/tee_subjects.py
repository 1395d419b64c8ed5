"""The simulated subjects that the TEE recipes learn from, and the ways in which an export may differ."""

from dataclasses import replace

import numpy as np

from echotrack.tee.phantoms.scan import Simulation, simulate

SEEDS = range(100_000, 102_000)


def subject(seed: int) -> Simulation:
    """One frame, since many subjects teach more than many frames. Some have no root, and some are coarsely exported."""
    rng = np.random.default_rng([seed, 2])
    size = int(rng.integers(56, 90)) if rng.random() < 0.25 else None
    return simulate(seed, size, 1, root=seed % 10 != 9)


def exported(simulation: Simulation, rng: np.random.Generator) -> Simulation:
    """The same scan under another grey map, gain and reject, and perhaps cut short or cropped around the root."""
    frame = simulation.volumes.frames[0]
    if rng.random() < 0.7:
        reject, gain = max(rng.uniform(-50, 70), 0), max(rng.uniform(0.3, 2), 1)
        gamma = np.exp(rng.uniform(-0.85, 0.85))
        greys = np.clip((np.arange(256) - reject) / 255 * gain, 0, 1) ** gamma
        frame = np.rint(255 * greys).astype(np.uint8)[frame]
    root = np.isfinite(simulation.hinges).all()
    middle = simulation.volumes.to_ras(np.array([frame.shape[::-1]]) * [0.5, 0.5, 0.6])
    hinges, aorta = (simulation.hinges[0], -simulation.towards_ventricle) if root else (middle, np.zeros(3))
    r, a, s = np.ix_(
        *(np.arange(n) * step for n, step in zip(frame.shape[::-1], simulation.volumes.spacing_mm, strict=True))
    )
    cut = rng.random()
    if cut < 0.2:  # the image ends within the root, as in a view of the mitral valve
        outwards = (aorta * rng.choice([-1, 1, 1]) + rng.normal(0, 0.5, 3)) * [1, 1, 0.3]
        outwards /= np.linalg.norm(outwards)
        limit = (hinges @ outwards).max() + rng.uniform(2, 12)
        frame = frame * (r * outwards[0] + a * outwards[1] + s * outwards[2] <= limit).T
    elif cut < 0.45:
        centre = hinges.mean(axis=0) + aorta * rng.uniform(0, 6) + rng.normal(0, 1.5, 3)
        half = np.maximum(rng.uniform(17, 28) + rng.normal(0, 1.5, 3), np.abs(hinges - centre).max(axis=0) + 1)
        within = [np.abs(along - centre[axis]) <= half[axis] for axis, along in enumerate((r, a, s))]
        frame = frame * (within[0] & within[1] & within[2]).T
    return replace(simulation, volumes=replace(simulation.volumes, frames=frame[None]))
