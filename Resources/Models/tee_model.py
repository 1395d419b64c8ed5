"""Rebuilds echotrack/models/tee.npz from phantoms alone: `python Resources/Models/tee_model.py`."""

from dataclasses import replace
from functools import partial

from echotrack import tee
from echotrack.cases import Case
from echotrack.io.models import BUNDLED, ModelFile
from echotrack.threads import hold_libraries_to_one_thread

SEEDS = range(100_000, 101_800)


def described(model: ModelFile) -> ModelFile:
    words = {
        "name": "Bundled TEE model (simulated scans)",
        "trained_on": f"{len(SEEDS):,} simulated volumes, and no patient's scan.",
        "unchecked": "Its accuracy on patients is not known: it has been checked on one real aortic root, without hinge labels.",
    }
    return replace(model, metadata={**model.metadata, **words})


def main() -> None:
    assert not set(SEEDS) & set(tee.TEST_SEEDS)
    hold_libraries_to_one_thread()
    # One frame each, since many subjects teach more than many frames. Every sixth heart has no root.
    cases = [Case(str(seed), partial(tee.phantom, seed, frame_count=1, root=seed % 6 != 5)) for seed in SEEDS]
    described(tee.train(cases, seed=0, from_scratch=True)).save(BUNDLED / "tee.npz")


if __name__ == "__main__":
    main()
