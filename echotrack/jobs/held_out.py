"""Keeps a model's training subjects out of its test. A model knows them by hashes of their pixels, never by name."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from echotrack.cases import Case
from echotrack.io.models import ModelFile

LEARNT_FROM = "learnt_from"


def remembering(model: ModelFile, cases: Sequence[Case]) -> ModelFile:
    """`model`, with a note of the cases that it was trained on."""
    return replace(model, metadata={**model.metadata, LEARNT_FROM: sorted(set(map(_fingerprint, cases)))})


def held_out(model: ModelFile, cases: Sequence[Case]) -> list[Case] | None:
    """The cases of the subjects that `model` has never seen, or None if it does not say what it learnt from."""
    if LEARNT_FROM not in model.metadata:
        return None
    learnt = set(model.metadata[LEARNT_FROM])
    seen = {case.subject for case in cases if _fingerprint(case) in learnt}
    return [case for case in cases if case.subject not in seen]


def _fingerprint(case: Case) -> str:
    """Of the middle of the first labelled frame, which is the same in a study and in a dataset's blanked excerpt."""
    recording, track = case.load()
    frame = recording.frames[int(track.frame.min()) - recording.first_frame]
    middle = frame[tuple(slice(side * 2 // 5, side * 3 // 5) for side in frame.shape)]
    return hashlib.sha256((middle if middle.min() < middle.max() else frame).tobytes()).hexdigest()[:16]
