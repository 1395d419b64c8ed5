"""The cases that training and evaluation take: from a dataset, from a reviewed study, or simulated."""

from collections.abc import Sequence
from itertools import count, islice
from pathlib import Path
from typing import Any

from echotrack.cases import Case
from echotrack.errors import FileError, InputError, Remedy
from echotrack.io.datasets import TRACK_SUFFIX, labelled_files, read_dataset, write_sequence
from echotrack.jobs.held_out import remembering
from echotrack.jobs.study.folder import REGISTER
from echotrack.jobs.study.study import Study
from echotrack.kinds.kind import Kind
from echotrack.progress import Progress, reporting, silent
from echotrack.threads import thread_map
from echotrack.tracks import Track

DEFAULT_PHANTOMS = 4


def labelled_cases(kind: Kind, folder: Path, **calibration: Any) -> list[Case]:
    """A dataset's cases, or a study's accepted ones, which keep the calibration that they were tracked with."""
    if not (folder / REGISTER).exists():
        return read_dataset(folder, kind.name, **calibration)
    cases = Study(folder, create=kind.name).accepted_cases()
    if not cases:
        raise FileError(folder, "is a study with no accepted cases; review it in Slicer first.")
    return cases


def train_and_save(kind: Kind, cases: Sequence[Case], out: Path, **options: Any) -> None:
    """The model notes what it learnt from, so that those subjects are never taken for a test of it."""
    remembering(kind.library().train(cases, **options), cases).save(out)


def describe(cases: Sequence[Case]) -> str:
    subjects = len({case.subject for case in cases})
    return f"{len(cases)} recording{'s' * (len(cases) != 1)} of {subjects} subject{'s' * (subjects != 1)}"


def paired_tracks(kind: Kind, first: Path, second: Path) -> list[tuple[Track, Track]]:
    """The labels that two datasets hold for the same paths. The second needs no copy of the recordings."""
    ours, theirs = (
        {path.relative_to(root): labels for path, labels in labelled_files(root)} for root in (first, second)
    )
    pairs = [
        (kind.read_track(labels), kind.read_track(theirs[path])) for path, labels in ours.items() if path in theirs
    ]
    if not pairs:
        raise FileError(second, f"labels none of the recordings of {first}; use the same sub-folders and file names.")
    return pairs


def phantom_seeds(kind: Kind, first: int, wanted: int | None, *, test_set: bool = False) -> list[int]:
    """The frozen test set's seeds, or seeds from `first` that are never among them."""
    frozen = list(kind.library().TEST_SEEDS)
    if not test_set:
        return list(islice((seed for seed in count(first) if seed not in frozen), wanted or DEFAULT_PHANTOMS))
    if (wanted or 0) > len(frozen):
        raise InputError(f"The test set has {len(frozen)} subjects", Remedy("ask for fewer, or for all", "count"))
    return frozen[:wanted]


def write_phantoms(
    kind: Kind,
    folder: Path,
    seeds: Sequence[int],
    *,
    overwrite: bool = False,
    threads: int | None = None,
    progress: Progress = silent,
) -> None:
    """Write a dataset with one subject for each seed."""
    phantom = kind.library().phantom

    def write(seed: int) -> None:
        recording, truth = phantom(seed)
        path = folder / f"subject-{seed:04}" / "phantom.seq.nrrd"
        write_sequence(path, recording, overwrite=overwrite)
        truth.save(f"{path}{TRACK_SUFFIX}", overwrite=overwrite)

    for _ in reporting(thread_map(write, seeds, threads), len(seeds), "Simulating", progress):
        pass
