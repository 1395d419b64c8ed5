"""Rebuilds echotrack/models/tee.npz from phantoms alone: `python Resources/Models/tee_model.py`."""

from dataclasses import replace
from functools import partial

import numpy as np
from tee_subjects import SEEDS, exported, subject

from echotrack import tee
from echotrack.cases import Case
from echotrack.io.models import BUNDLED, ModelFile
from echotrack.recordings import Volumes
from echotrack.tee.phantoms.scan import true_track
from echotrack.tracks import LandmarkTrack

SUBJECTS = SEEDS[:1400]


def described(model: ModelFile) -> ModelFile:
    words = {
        "name": "Bundled TEE model (simulated scans)",
        "trained_on": f"{len(SUBJECTS):,} simulated volumes, and no patient's scan.",
        "unchecked": "Its accuracy on patients is not known: no real scan with labelled hinges was available.",
        # The phantom's hinges are the ones that the edge network knows.
        "parameters": {**model.metadata["parameters"], "on_edge": True},
    }
    return replace(model, metadata={**model.metadata, **words})


def case(seed: int) -> tuple[Volumes, LandmarkTrack]:
    simulation = exported(subject(seed), np.random.default_rng([seed, 4]))
    return simulation.volumes, true_track(simulation)


def main() -> None:
    assert not set(SEEDS) & set(tee.TEST_SEEDS)
    cases = [Case(str(seed), partial(case, seed)) for seed in SUBJECTS]
    described(tee.train(cases, seed=0, from_scratch=True)).save(BUNDLED / "tee.npz")


if __name__ == "__main__":
    main()
