"""Small phantom files with their true tracks, made once in each process."""

from dataclasses import replace
from functools import cache

import numpy as np

import echotrack
from echotrack.io.datasets import write_sequence


@cache
def phantom(kind, seed):
    options = {"size": (256, 192), "frame_count": 30, "planes": ["4C"]}
    recording, truth = getattr(echotrack, kind).phantom(
        seed, **(options if kind == "fetal" else {"size": 56, "frame_count": 5})
    )
    unanchored = replace(truth, anchored=np.full(len(truth), "", dtype=object))
    return replace(recording, frames=np.asarray(recording.frames)), unanchored


def phantom_file(folder, kind, seed=1):
    path = folder / f"{kind} scan é{seed}.seq.nrrd"
    write_sequence(path, phantom(kind, seed)[0])
    return path


def open_with_true_track(user, folder, seed=1):
    """For tests of the panel and the scene that do not need the tracker."""
    user.click("openButton", choosing=phantom_file(folder, user.logic.kind, seed))
    truth = phantom(user.logic.kind, seed)[1]
    truth.save(folder / "truth.csv")
    user.click("importButton", choosing=folder / "truth.csv")
    return truth


def assert_same_track(first, second):
    for name in first.columns():
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name), err_msg=name)
