"""Rebuilds echotrack/models/tee.npz from phantoms alone: `python Resources/Models/tee_model.py`."""

from dataclasses import replace
from functools import partial

import numpy as np

from echotrack import tee
from echotrack.cases import Case
from echotrack.io.models import BUNDLED, ModelFile
from echotrack.recordings import Volumes
from echotrack.tracks import LandmarkTrack

SEEDS = range(100_000, 102_400)


def described(model: ModelFile) -> ModelFile:
    words = {
        "name": "Bundled TEE model (simulated scans)",
        "trained_on": f"{len(SEEDS):,} simulated volumes, and no patient's scan.",
        "unchecked": "Its accuracy on patients is not known: no real scan with labelled hinges was available.",
    }
    return replace(model, metadata={**model.metadata, **words})


def subject(seed: int) -> tuple[Volumes, LandmarkTrack]:
    """One frame, since many subjects teach more than many frames. Some have no root, some are coarsely exported or
    have another grey map, and in some the image ends within the root, as in a view of the mitral valve."""
    rng = np.random.default_rng([seed, 2])
    root, size = seed % 6 != 5, int(rng.integers(56, 90)) if rng.random() < 0.15 else None
    volumes, truth = tee.phantom(seed, size=size, frame_count=1, root=root)
    if rng.random() < 0.4:
        greys = np.clip((np.arange(256) - rng.uniform(0, 25)) / rng.uniform(190, 255), 0, 1) ** np.exp(
            rng.uniform(-0.7, 0.4)
        )
        volumes.frames[0][:] = np.rint(255 * greys).astype(np.uint8)[volumes.frames[0]]
    if rng.random() < 0.25:
        frame = volumes.frames[0]
        aorta = -np.array(truth.findings["towards_ventricle_ras"]) if root else np.zeros(3)
        outwards = (aorta * rng.choice([-1, 1, 1]) + rng.normal(0, 0.5, 3)) * [1, 1, 0.3]
        outwards /= np.linalg.norm(outwards)
        kept = truth.ras_mm if root else volumes.to_ras(np.array([frame.shape[::-1]]) * [0.5, 0.5, 0.6])
        i, j, k = np.ix_(*(np.arange(count) for count in frame.shape[::-1]))
        step = outwards * volumes.spacing_mm
        frame[(kept @ outwards).max() + rng.uniform(2, 12) < (i * step[0] + j * step[1] + k * step[2]).T] = 0
    return volumes, truth


def main() -> None:
    assert not set(SEEDS) & set(tee.TEST_SEEDS)
    cases = [Case(str(seed), partial(subject, seed)) for seed in SEEDS]
    described(tee.train(cases, seed=0, from_scratch=True)).save(BUNDLED / "tee.npz")


if __name__ == "__main__":
    main()
