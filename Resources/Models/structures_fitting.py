"""Fits the network to labelled chests."""

from collections.abc import Sequence

import numpy as np
import torch
from structures_examples import Chest, example
from structures_network import StructuresNetwork
from torch import Tensor
from torch.nn import functional

BATCH = 8
OUTLINE_WEIGHT = 16.0  # gives the outlines about as much say as the points
TRUNK_RATE_SHARE = 0.4


def _loss(logits: Tensor, targets: Tensor, labelled: Tensor) -> Tensor:
    """A point's map is a softmax over the cells and one more outcome, "cannot be seen", whose logit is 0."""
    outlines = functional.binary_cross_entropy_with_logits(logits[:, :2], targets[:, :2], reduction="none")
    outlines = outlines.mean((2, 3)) * torch.tensor([2.0, 1.0])  # the heart has half as much edge
    cells, peaks = logits[:, 2:].flatten(2), targets[:, 2:].flatten(2)
    points = torch.logsumexp(functional.pad(cells, (0, 1)), 2) - (peaks * cells).sum(2)
    return OUTLINE_WEIGHT * (outlines * labelled[:, :2]).mean() + (points * labelled[:, 2:]).mean()


def fit(
    network: StructuresNetwork, sources: Sequence[tuple[Sequence[Chest], float]], steps: int, rate: float, seed: int
) -> None:
    """`sources` are sets of chests, each with the share of the examples that it gives."""
    rng = np.random.default_rng(seed)
    network.to(memory_format=torch.channels_last).train()
    decoder = [weight for name, weight in network.named_parameters() if not name.startswith("backbone.")]
    groups = [
        {"params": [weight for weight in network.backbone.parameters() if weight.requires_grad]},
        {"params": decoder},
    ]
    optimiser = torch.optim.AdamW(groups, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser,
        [TRUNK_RATE_SHARE * rate, rate],
        steps,
        pct_start=0.08,
        anneal_strategy="linear",
        cycle_momentum=False,
    )
    losses = []
    for step in range(1, steps + 1):
        chosen = [sources[index][0] for index in rng.choice(len(sources), BATCH, p=[share for _, share in sources])]
        examples = [example(chests[rng.integers(len(chests))], rng) for chests in chosen]
        windows, targets, labelled = (torch.from_numpy(np.stack(part)) for part in zip(*examples, strict=True))
        loss = _loss(network(windows.contiguous(memory_format=torch.channels_last)), targets, labelled)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        if step % 100 == 0:
            print(f"step {step} of {steps}: loss {np.mean(losses[-100:]):.3f}", flush=True)
    network.eval()
