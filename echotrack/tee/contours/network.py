"""Runs the bundled networks that read a ring of rays. Resources/Models/tee_edges.py trains the edge network.

Echoes spread into the blood, so the true edge lies beyond half brightness, by as much as the beam is wide. The network
judges that from the whole ring: each ray's features are mixed with its neighbours', ever farther round, and with the
ring's mean, which also bridges a drop-out.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from scipy.special import log_softmax

from echotrack.io.models import BUNDLED, read_model
from echotrack.tee.contours.rings import RADII_MM, RAYS, UNSEEN

FILE = BUNDLED / "tee_edges.npz"
NEIGHBOURS = (1, 2, 5)  # how many rays away each block looks
RANK_SCALE = 64.0
UPRIGHT, UPSIDE_DOWN, NO_ROOT = range(3)
# How many of the last layer's outputs each answer takes.
OUTPUTS = {"annulus": len(RADII_MM), "wall": len(RADII_MM), "height": 2, "cusp": 2, "opening": 1, "view": 3}


@dataclass(frozen=True, eq=False)
class Edges:
    """A place on each ray of some rings, and its standard deviation: both (rings, RAYS), in mm."""

    mm: np.ndarray
    sd_mm: np.ndarray

    def of(self, rings: np.ndarray) -> "Edges":
        return Edges(self.mm[rings], self.sd_mm[rings])

    def times(self, scale: np.ndarray) -> "Edges":
        return Edges(self.mm * scale[:, None], self.sd_mm * scale[:, None])


@dataclass(frozen=True, eq=False)
class RingEvidence:
    annulus: Edges  # its radius, even if the ring lies a little above or below it
    wall: Edges  # the radius of the blood's edge at the ring's own height, leaflets apart
    height: Edges  # of the annulus above the ring
    cusp: np.ndarray  # (rings, RAYS), complex: its angle is 0 at a hinge and pi at a commissure
    opening: np.ndarray  # (rings,): of the valve, from 0 to 1
    view: np.ndarray  # (rings, 3): the log-probability of UPRIGHT, UPSIDE_DOWN and NO_ROOT


@cache
def _weights(kind: str, file: Path) -> Mapping[str, np.ndarray]:
    return read_model(kind, file).arrays


def run_network(kind: str, file: Path, rings: np.ndarray) -> np.ndarray:
    """The outputs (N, RAYS, outputs) of a bundled ring network for `rings` (N, RAYS, inputs)."""
    weights = _weights(kind, file)

    def layer(name: str, features: np.ndarray) -> np.ndarray:
        # A product for each ring is too small for BLAS to split, so its sums do not depend on the number of threads.
        return features @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    features = np.maximum(layer("first", rings), 0)
    for block, step in enumerate(NEIGHBOURS):
        around = (np.arange(RAYS)[:, None] + [-step, 0, step]) % RAYS
        local = layer(f"local.{block}", features[:, around].reshape(len(rings), RAYS, -1))
        features = features + np.maximum(local + layer(f"whole.{block}", features.mean(axis=1, keepdims=True)), 0)
    return layer("last", features)


def examine(rings: np.ndarray) -> RingEvidence:
    """What the edge network sees in `rings` (N, RAYS, heights x radii), from `read_ring`."""
    outputs = run_network("tee edges", FILE, (rings.astype(np.float32) - UNSEEN) / np.float32(RANK_SCALE))
    parts = np.split(outputs, np.cumsum(list(OUTPUTS.values()))[:-1], axis=-1)
    annulus, wall, height, cusp, opening, view = parts
    return RingEvidence(
        _radii(annulus),
        _radii(wall),
        Edges(height[..., 0], np.exp(height[..., 1])),
        cusp[..., 0] + 1j * cusp[..., 1],
        1 / (1 + np.exp(-opening.mean(axis=(1, 2)))),
        log_softmax(view.mean(axis=1), axis=-1),
    )


def _radii(logits: np.ndarray) -> Edges:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    total, first, second = np.moveaxis(odds @ np.vander(RADII_MM, 3, increasing=True), -1, 0)
    return Edges(first / total, np.sqrt(np.maximum(second / total - (first / total) ** 2, 0.01)))
