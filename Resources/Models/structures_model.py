"""Rebuilds the bundled structures' network: python Resources/Models/structures_model.py DATA_FOLDER

It needs PyTorch, onnx, safetensors and huggingface_hub. Only training stills are read, and none that is outlined
for testing. The phantoms' seeds lie below those of the test set.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import torch
from mobilenet import export
from structures_examples import WINDOW_PX, Chest
from structures_fitting import fit
from structures_network import StructuresNetwork
from structures_stills import focus_stills, phantom_still, routine_stills, zoomed_in

from echotrack.io.models import BUNDLED

SEED = 2018
PHANTOM_SEEDS = range(20_000, 20_400)


def seeded_network() -> StructuresNetwork:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    cv2.setNumThreads(1)
    torch.manual_seed(SEED)
    return StructuresNetwork()


def learn_plain_views(network: StructuresNetwork, data: Path) -> None:
    fit(network, [(focus_stills(data), 1.0)], steps=1800, rate=4e-3, seed=SEED)


def all_views(data: Path) -> list[tuple[list[Chest], float]]:
    rng = np.random.default_rng(SEED)
    focus, routine, phantoms = focus_stills(data), routine_stills(data), list(map(phantom_still, PHANTOM_SEEDS))
    zoomed = [zoomed_in(chest, rng) for chest in (*focus, *focus, *routine)]
    return [(focus, 0.54), (routine, 0.18), (zoomed, 0.09), (phantoms, 0.19)]


def learn_all_views(network: StructuresNetwork, data: Path) -> None:
    fit(network, all_views(data), steps=1400, rate=2.5e-3, seed=SEED + 1)


if __name__ == "__main__":
    structures = seeded_network()
    learn_plain_views(structures, Path(sys.argv[1]))
    learn_all_views(structures, Path(sys.argv[1]))
    export(structures, WINDOW_PX, BUNDLED / "structures.onnx")
