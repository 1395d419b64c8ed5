"""Rebuilds echotrack/models/tee_edges.npz from phantoms, with PyTorch: `python Resources/Models/tee_edges.py`."""

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from tee_rings import RingNetwork, disturbed, trained, true_pose
from tee_subjects import SEEDS, exported, subject
from torch.nn import functional

from echotrack.io.models import ModelFile
from echotrack.tee.contours import network
from echotrack.tee.contours.rings import ANGLES, RADII_MM, RAYS, UNSEEN, read_ring
from echotrack.tee.image.sampling import affine, untransform
from echotrack.tee.image.scans import prepare
from echotrack.tee.phantoms.scan import WALL_HEIGHTS, Simulation

WIDTH, STEPS, BATCH = 80, 20_000, 32
EXPORTS = 2  # of each subject
# The rings drawn from each export.
PLACES = ["annulus"] * 13 + ["level"] * 7 + ["upside down"] * 2 + ["elsewhere"] * 2
ANNULUS_ROW = int(np.flatnonzero(WALL_HEIGHTS == 0)[0])
UNKNOWN = np.full(RAYS, np.nan)


def examples(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """One subject's rings (N, RAYS, features) and their targets (N, 6, RAYS), which are NaN where they do not apply."""
    rng, whole = np.random.default_rng([seed, 3]), subject(seed)
    rings, targets = [], []
    for _ in range(EXPORTS):
        simulation = exported(whole, rng)
        scan = prepare(simulation.volumes)
        frame = scan.frames[0]
        hinges, wall = scan.from_ras(simulation.hinges[0]), scan.from_ras(simulation.wall[0])
        if np.isnan(hinges).any():
            for centre in rng.choice(np.argwhere(frame.inside[2]), 6) * 4.0:
                rings.append(read_ring(frame, affine(Rotation.from_quat(rng.normal(size=4)).as_matrix(), centre)))
                targets.append([UNKNOWN] * 5 + [np.full(RAYS, network.NO_ROOT)])
            continue
        for place in PLACES:
            pose = _placed(true_pose(hinges, wall), place, rng)
            rings.append(read_ring(frame, pose))
            targets.append(_targets(simulation, untransform(pose, hinges), untransform(pose, wall), place))
    return np.array(rings), np.array(targets, np.float32)


def _placed(pose: np.ndarray, place: str, rng: np.random.Generator) -> np.ndarray:
    """The true `pose`, disturbed and taken to one of `PLACES`."""
    if place == "level":
        height = rng.choice([rng.uniform(-6, -2), rng.uniform(4, 30)], p=[0.2, 0.8])
        pose = affine(pose[:, :3], pose[:, 3] + height * pose[:, 2])
    pose = disturbed(pose, rng.uniform(0.3, 1.5) * (7 if place == "elsewhere" else 1), rng)
    return pose * [1, 1, -1 if place == "upside down" else 1, 1]


def _targets(simulation: Simulation, hinges: np.ndarray, wall: np.ndarray, place: str) -> list[np.ndarray]:
    """For each ray: the annulus's radius, the wall's, the annulus's height, the cusp's phase, the opening, the view."""
    if place in ("upside down", "elsewhere"):
        away = np.linalg.norm(hinges.mean(axis=0)) > 8
        view = network.UPSIDE_DOWN if place == "upside down" else network.NO_ROOT if away else np.nan
        return [UNKNOWN] * 5 + [np.full(RAYS, view)]

    def by_ray(points: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.interp(ANGLES, np.arctan2(points[:, 1], points[:, 0]), values, period=2 * np.pi)

    level = np.array([[np.interp(0, line[:, 2], along) for along in line.T] for line in wall.swapaxes(0, 1)])
    radius = by_ray(level, np.hypot(level[:, 0], level[:, 1]))
    if place == "level":
        view = network.NO_ROOT if hinges[:, 2].mean() < -9 else np.nan
        return [UNKNOWN, radius, UNKNOWN, UNKNOWN, UNKNOWN, np.full(RAYS, view)]
    annulus = wall[ANNULUS_ROW]
    turns = np.sort(np.arctan2(hinges[:, 1], hinges[:, 0]))
    cusp = np.interp((ANGLES - turns[0]) % (2 * np.pi), [*(turns - turns[0]), 2 * np.pi], np.arange(4) * 2 * np.pi)
    return [
        by_ray(annulus, np.hypot(annulus[:, 0], annulus[:, 1])),
        radius,
        by_ray(annulus, annulus[:, 2]),
        cusp,
        np.full(RAYS, simulation.opening[0]),
        np.full(RAYS, network.UPRIGHT),
    ]


def loss_of(outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    annulus, wall, height, cusp, opening, view = outputs.split(list(network.OUTPUTS.values()), dim=-1)
    known, targets = targets[:, :, 0].isfinite(), targets.nan_to_num()

    def radius_loss(logits: torch.Tensor, radius: torch.Tensor) -> torch.Tensor:
        """The two radii on either side of the true one share it, so that the expected radius is exact."""
        place = (radius - RADII_MM[0]).clamp(0, len(RADII_MM) - 1.001)[..., None]
        below, log_chance = place.long(), logits.log_softmax(dim=-1)
        return -torch.lerp(log_chance.gather(-1, below), log_chance.gather(-1, below + 1), place - below).mean((1, 2))

    height_error = (height[..., 0] - targets[:, 2]) / height[..., 1].exp()
    losses = [
        1.5 * radius_loss(annulus, targets[:, 0]),
        radius_loss(wall, targets[:, 1]),
        (height_error**2 / 2 + height[..., 1]).mean(dim=1),
        ((cusp[..., 0] - targets[:, 3].cos()) ** 2 + (cusp[..., 1] - targets[:, 3].sin()) ** 2).mean(dim=1),
        functional.binary_cross_entropy_with_logits(opening.mean(dim=(1, 2)), targets[:, 4, 0], reduction="none"),
        0.5 * functional.cross_entropy(view.mean(dim=1), targets[:, 5, 0].long(), reduction="none"),
    ]
    return (torch.stack(losses, dim=1) * known).sum(dim=1).mean()


def learn(rings: np.ndarray, targets: np.ndarray) -> ModelFile:
    def batch_loss(model: RingNetwork, rng: np.random.Generator) -> torch.Tensor:
        drawn = rng.integers(len(rings), size=BATCH)
        ranks = (torch.from_numpy(rings[drawn]).float() - UNSEEN) / network.RANK_SCALE
        return loss_of(model(ranks), torch.from_numpy(targets[drawn]))

    arrays = trained((rings.shape[-1], WIDTH, sum(network.OUTPUTS.values())), STEPS, batch_loss)
    return ModelFile("tee edges", {"trained_on": f"{len(SEEDS):,} simulated volumes, and no patient's scan."}, arrays)


def main() -> None:
    rings, targets = (np.concatenate(part) for part in zip(*map(examples, SEEDS), strict=True))
    learn(rings, targets).save(network.FILE)


if __name__ == "__main__":
    main()
