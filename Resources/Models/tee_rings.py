"""The ring network of both TEE recipes that need PyTorch, and how it is trained."""

from collections.abc import Callable

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import nn

from echotrack.tee.contours.network import NEIGHBOURS
from echotrack.tee.detection.shapes import axes
from echotrack.tee.image.sampling import affine

PEAK_RATE, WEIGHT_DECAY, LONGEST_GRADIENT = 3e-3, 0.1, 2.0


class RingNetwork(nn.Module):
    """As `network.run_network` runs it."""

    def __init__(self, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        self.first = nn.Linear(inputs, width)
        self.local = nn.ModuleList(nn.Linear(3 * width, width) for _ in NEIGHBOURS)
        self.whole = nn.ModuleList(nn.Linear(width, width) for _ in NEIGHBOURS)
        self.last = nn.Linear(width, outputs)

    def forward(self, rings: torch.Tensor) -> torch.Tensor:
        features = self.first(rings).relu_()
        for step, local, whole in zip(NEIGHBOURS, self.local, self.whole, strict=True):
            around = torch.cat([features.roll(step, 1), features, features.roll(-step, 1)], dim=-1)
            features = features + (local(around) + whole(features.mean(dim=1, keepdim=True))).relu_()
        return self.last(features)


def trained(
    sizes: tuple[int, int, int], steps: int, batch_loss: Callable[[RingNetwork, np.random.Generator], torch.Tensor]
) -> dict[str, np.ndarray]:
    """The weights of a `RingNetwork` of `sizes`, as its model file holds them."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    rng, model = np.random.default_rng(0), RingNetwork(*sizes)
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, PEAK_RATE, total_steps=steps, pct_start=0.1)
    for _ in range(steps):
        optimiser.zero_grad()
        batch_loss(model, rng).backward()
        nn.utils.clip_grad_norm_(model.parameters(), LONGEST_GRADIENT)
        optimiser.step()
        schedule.step()
    return {name: np.ascontiguousarray(values.numpy().T) for name, values in model.state_dict().items()}


def true_pose(hinges: np.ndarray, wall: np.ndarray) -> np.ndarray:
    """On the plane of `hinges` (3, 3), with its third axis up the aorta."""
    turn = axes(hinges, 1.0)
    turn[:, 2] *= np.sign(turn[:, 2] @ (wall[-1].mean(axis=0) - hinges[0]))
    return affine(turn, hinges.mean(axis=0))


def disturbed(pose: np.ndarray, size: float, rng: np.random.Generator) -> np.ndarray:
    """At a `size` of 1, a pose as far off as a detector's or a click's; at any spin, and mirrored or not.

    It is also stretched, so that the network meets shapes that the phantom does not have.
    """
    tilt = Rotation.from_rotvec(rng.normal(0, 0.09 * size, 3)) * Rotation.from_euler("z", rng.uniform(0, 2 * np.pi))
    stretch = np.exp(rng.normal(0, 0.08) + rng.normal(0, [0.035, 0.035, 0.1])) * [1, rng.choice([-1, 1]), 1]
    return affine(pose[:, :3] @ tilt.as_matrix() * stretch, pose[:, 3] + pose[:, :3] @ rng.normal(0, 1.5 * size, 3))
