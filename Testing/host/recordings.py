"""Small phantom files with their true tracks, made once in each process."""

from dataclasses import replace
from functools import cache

import numpy as np

import echotrack
from echotrack.io.datasets import write_sequence

# Seeds whose anatomy is plain to see: these tests are of the panels, not of the trackers.
CLEAR_SUBJECTS = {"fetal": (1, 2), "tee": (9004, 9011, 9010)}


@cache
def phantom(kind, subject):
    options = {"size": (256, 192), "frame_count": 30, "planes": ["4C"]}
    options = options if kind == "fetal" else {"size": 56, "frame_count": 5}
    recording, truth = getattr(echotrack, kind).phantom(CLEAR_SUBJECTS[kind][subject - 1], **options)
    unanchored = replace(truth, anchored=np.full(len(truth), "", dtype=object))
    return replace(recording, frames=np.asarray(recording.frames)), unanchored


def phantom_file(folder, kind, subject=1):
    path = folder / f"{kind} scan é{subject}.seq.nrrd"
    write_sequence(path, phantom(kind, subject)[0])
    return path


def open_with_true_track(user, folder, subject=1):
    """For tests of the panel and the scene that do not need the tracker."""
    user.click("openButton", choosing=phantom_file(folder, user.logic.kind.name, subject))
    truth = phantom(user.logic.kind.name, subject)[1]
    truth.save(folder / "truth.csv")
    user.click("importButton", choosing=folder / "truth.csv")
    return truth


def assert_same_track(first, second):
    for name in first.columns():
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name), err_msg=name)
