"""Rebuilds the bundled finder: python Resources/Models/finder_model.py DATA_FOLDER

It needs PyTorch, onnx, safetensors and huggingface_hub. Only training stills are read.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import torch
from finder_scenes import (
    LARGE_RADII_PX,
    RADII_PX,
    SIZE,
    UNKNOWN,
    Scene,
    grafted_stills,
    phantom_stills,
    picture,
    read_stills,
)
from mobilenet import CHANNELS, MobileNet, export
from torch import Tensor, nn
from torch.nn import functional

from echotrack.io.models import BUNDLED

SEED = 2017
STEPS, BATCH = 3000, 16
LEARNING_RATES = (1e-3, 3e-3)  # at their peak: of the pretrained layers, and of the head
WIDTH = 48  # channels in the head
STRIDE = 8
USUAL_RADIUS_PX = 24
HEART_SHARE = 0.56  # of the stills that are drawn
CORE, RIM = 0.5, 1.1  # radii: cells within the first are heart, those beyond the second are not
CELLS = torch.arange(SIZE // STRIDE) * STRIDE + (STRIDE - 1) / 2
LARGE_EVERY = 5  # one picture in so many is of a heart that fills it, or of other tissue as magnified
# No real still shows an outflow view or an empty chest. These planes are simulated, whole and in real chests.
HEART_PLANES = ("3V", "LVOT", "3VT", "4C", "RVOT", "3VV", "short axis", "aortic outflow", "3V", "two chambers")
GRAFTED_PLANES = ("3VV", "RVOT", "aortic outflow", "neck", "3VT", "short axis", "RVOT", "arch", "neck", "two chambers")
PHANTOM_HEARTS, PHANTOM_OTHERS, GRAFTS = 120, 120, 160
FIRST_PHANTOM = 50_000  # the test phantoms' seeds lie far above


class Finder(nn.Module):
    """For each cell: the log odds of a heart, the way to its centre in radii (x, y), the log of its radius over
    USUAL_RADIUS_PX, and the log odds of lying in a trunk."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone = MobileNet()
        self.lateral = nn.ModuleList(nn.Conv2d(channels, WIDTH, 1) for channels in CHANNELS[1:])
        self.merge = nn.ModuleList(
            nn.Sequential(nn.Conv2d(WIDTH, WIDTH, 3, padding=1, bias=False), nn.BatchNorm2d(WIDTH), nn.ReLU())
            for _ in self.lateral
        )
        self.output = nn.Conv2d(WIDTH, 5, 1)
        with torch.no_grad():
            self.output.weight *= 0.1
            self.output.bias[:] = torch.tensor([-3.0, 0, 0, 0, -1])

    def forward(self, pictures: Tensor) -> Tensor:
        levels = self.backbone(pictures)[1:]
        maps = self.merge[-1](self.lateral[-1](levels[-1]))
        for level in (1, 0):
            maps = self.merge[level](self.lateral[level](levels[level]) + functional.interpolate(maps, scale_factor=2))
        return self.output(maps)


def losses(maps: Tensor, scenes: list[Scene]) -> Tensor:
    """One for each scene, in which a small heart counts as much as a large one."""
    x, y, radius, present = torch.tensor(
        [[scene.centre.real, scene.centre.imag, scene.radius, scene.has_heart] for scene in scenes], dtype=torch.float32
    ).T[..., None, None]
    ways = torch.stack(torch.broadcast_tensors(x - CELLS, y - CELLS[:, None]), dim=1) / radius[:, None]
    distance = ways.norm(dim=1)
    core = present * (distance < (0.75 * STRIDE / radius).clamp(min=CORE))
    background = (present == 0) | (distance > (1.5 * STRIDE / radius).clamp(min=RIM))

    def mean(values: Tensor, weights: Tensor) -> Tensor:
        return (values * weights).sum(dim=(1, 2)) / weights.sum(dim=(1, 2)).clamp(min=1e-6)

    missed = mean(functional.softplus(-maps[:, 0]), core)
    false = functional.softplus(maps[:, 0]) * background
    worst_false = false.flatten(1).topk(4).values.mean(dim=1)
    misplaced = (maps[:, 1:3] - ways).abs().sum(dim=1) + 2 * (maps[:, 3] - (radius / USUAL_RADIUS_PX).log()).abs()
    trunk = torch.from_numpy(np.array([scene.trunk[STRIDE // 2 :: STRIDE, STRIDE // 2 :: STRIDE] for scene in scenes]))
    trunk_error = functional.binary_cross_entropy_with_logits(maps[:, 4], (trunk > UNKNOWN).float(), reduction="none")
    return (
        missed
        + 0.7 * worst_false
        + 2 * false.mean(dim=(1, 2))
        + mean(misplaced, core + 0.3 * present * (distance < RIM))
        + 2 * (trunk_error * (trunk != UNKNOWN)).mean(dim=(1, 2))
    )


def train(finder: Finder, hearts: list[Scene], others: list[Scene]) -> None:
    """Stills without a heart are drawn more often the more they mislead."""
    rng = np.random.default_rng(SEED)
    pretrained = [parameter for parameter in finder.backbone.parameters() if parameter.requires_grad]
    head = [parameter for name, parameter in finder.named_parameters() if not name.startswith("backbone")]
    optimiser = torch.optim.AdamW([{"params": pretrained}, {"params": head}], weight_decay=0.02, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, list(LEARNING_RATES), total_steps=STEPS, pct_start=0.08)
    difficulty, recent = np.ones(len(others)), []
    radii = [LARGE_RADII_PX if row % LARGE_EVERY == 1 else RADII_PX for row in range(BATCH)]
    finder.train().to(memory_format=torch.channels_last)
    for step in range(STEPS):
        with_heart = rng.integers(len(hearts), size=round(HEART_SHARE * BATCH))
        chances = difficulty + difficulty.mean() / 2
        without = rng.choice(len(others), BATCH - len(with_heart), p=chances / chances.sum())
        stills = [hearts[index] for index in with_heart] + [others[index] for index in without]
        scenes = [picture(rng, still, others, sizes) for still, sizes in zip(stills, radii, strict=True)]
        pictures = torch.from_numpy(np.array([scene.image for scene in scenes])[:, None])
        loss = losses(finder(pictures.contiguous(memory_format=torch.channels_last)), scenes)
        optimiser.zero_grad()
        loss.mean().backward()
        nn.utils.clip_grad_norm_(finder.parameters(), 5)
        optimiser.step()
        schedule.step()
        difficulty[without] += 0.25 * (loss[len(with_heart) :].detach().numpy() - difficulty[without])
        recent.append(loss.mean().item())
        if step % 100 == 99:
            print(f"step {step + 1} of {STEPS}: loss {np.mean(recent[-100:]):.3f}", flush=True)


def training_stills(data: Path) -> tuple[list[Scene], list[Scene]]:
    """Those with a heart, and those without."""
    real_hearts, real_others = read_stills(data, "training")
    simulated = [
        *phantom_stills(HEART_PLANES, PHANTOM_HEARTS, FIRST_PHANTOM),
        *phantom_stills(("abdomen", "neck"), PHANTOM_OTHERS, FIRST_PHANTOM + PHANTOM_HEARTS),
        *grafted_stills(data, GRAFTED_PLANES, GRAFTS, FIRST_PHANTOM),
    ]
    stills = real_hearts + real_others + simulated
    return [still for still in stills if still.has_heart], [still for still in stills if not still.has_heart]


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    cv2.setNumThreads(1)
    torch.manual_seed(SEED)
    network = Finder()
    train(network, *training_stills(Path(sys.argv[1])))
    export(network, SIZE, BUNDLED / "finder.onnx")
