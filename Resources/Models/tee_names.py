"""Rebuilds echotrack/models/tee_names.npz from phantoms, with PyTorch: `python Resources/Models/tee_names.py`."""

import numpy as np
import torch
from tee_rings import RingNetwork, disturbed, trained, true_pose
from tee_subjects import SEEDS, exported, subject
from torch.nn import functional

from echotrack.io.models import ModelFile
from echotrack.tee.contours import naming
from echotrack.tee.contours.rings import ANGLES, ray_window
from echotrack.tee.image.sampling import untransform
from echotrack.tee.image.scans import prepare

WIDTH, STEPS, BATCH = 48, 5000, 32
EXPORTS, RINGS = 2, 6  # of each subject, and from each export
TURNED, SLIPPED = 0.2, 0.12  # radians along the ring: the error that all three hinges share, and each one's own
HIDDEN_BLOCKS, DARKENED_BLOCKS = 2, 2


def examples(seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """One subject's surroundings, each with the angles of its left, right and noncoronary hinges."""
    rng, whole, found = np.random.default_rng([seed, 5]), subject(seed), []
    for _ in range(EXPORTS if np.isfinite(whole.hinges).all() else 0):
        scan = prepare(exported(whole, rng).volumes)
        hinges = scan.from_ras(whole.hinges[0])
        for _ in range(RINGS):
            pose = disturbed(true_pose(hinges, scan.from_ras(whole.wall[0])), rng.uniform(0.5, 1.8), rng)
            x, y, _ = untransform(pose, hinges).T
            found.append((naming.surroundings(scan.frames[0], pose).astype(np.float16), np.arctan2(y, x)))
    return found


def spoiled(rings: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Parts are hidden, or fall dark beyond the root's wall, so that no one neighbour of the phantom's decides."""
    for ring in rings:
        for block in range(HIDDEN_BLOCKS + DARKENED_BLOCKS):
            if rng.random() < 0.5:
                continue
            rays = np.cos(ANGLES - rng.uniform(0, 2 * np.pi)) > rng.uniform(-1.5, 0.8)
            level = rng.integers(3, len(naming.HEIGHTS_MM) - 2)
            heights = slice(level, None) if rng.random() < 0.7 else slice(level)
            part = ring[rays, heights, rng.integers(0 if block < HIDDEN_BLOCKS else 3, 8) :]
            ring[rays, heights, -part.shape[2] :] = 0 if block < HIDDEN_BLOCKS else part.sum(-1)[..., None] * [0, 1]
    return rings


def learn(rings: np.ndarray, angles: np.ndarray) -> ModelFile:
    def batch_loss(model: RingNetwork, rng: np.random.Generator) -> torch.Tensor:
        drawn = rng.integers(len(rings), size=BATCH)
        logits = model(torch.from_numpy(spoiled(rings[drawn].astype(np.float32), rng)).flatten(2))
        rough = angles[drawn] + rng.normal(0, TURNED, (BATCH, 1)) + rng.normal(0, SLIPPED, (BATCH, 3))
        by_hinge_and_name = torch.from_numpy(ray_window(rough, naming.HINGE_WINDOW)).float() @ logits
        orders = by_hinge_and_name[:, naming.ORDERS, np.arange(3)].sum(dim=-1)
        nearest = np.cos(ANGLES - angles[drawn][..., None]).argmax(axis=1)
        by_ray = functional.cross_entropy(logits.transpose(1, 2), torch.from_numpy(nearest))
        return by_ray - orders.log_softmax(dim=1)[:, 0].mean()

    words = {"trained_on": f"{len(SEEDS):,} simulated volumes, and no patient's scan."}
    return ModelFile("tee names", words, trained((rings[0, 0].size, WIDTH, 3), STEPS, batch_loss))


def main() -> None:
    rings, angles = map(np.array, zip(*(one for seed in SEEDS for one in examples(seed)), strict=True))
    learn(rings, angles).save(naming.FILE)


if __name__ == "__main__":
    main()
