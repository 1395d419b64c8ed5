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
PHANTOM_SEEDS = range(20_000, 20_700)
STEPS, RATE = 5000, 3.5e-3


def sources(data: Path) -> list[tuple[list[Chest], float]]:
    """Each set of chests, with the share of the examples that it gives."""
    rng = np.random.default_rng(SEED)
    focus, routine, phantoms = focus_stills(data), routine_stills(data), list(map(phantom_still, PHANTOM_SEEDS))
    zoomed = [zoomed_in(chest, rng) for chest in (*focus, *focus, *routine)]
    return [(focus, 0.56), (routine, 0.14), (zoomed, 0.08), (phantoms, 0.22)]


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    cv2.setNumThreads(1)
    torch.manual_seed(SEED)
    network = StructuresNetwork()
    fit(network, sources(Path(sys.argv[1])), STEPS, RATE, SEED)
    export(network, WINDOW_PX, BUNDLED / "structures.onnx")
