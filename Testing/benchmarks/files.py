"""Whether time grows linearly with a recording's length, and how much memory the command needs. Takes 3 GB of disk."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import echotrack
from benchmarks.commands import timed, write_clips
from echotrack.cases import Table
from echotrack.io.datasets import write_sequence
from echotrack.io.lazy import LazyFrames

COLUMNS = ["recording", "seconds", "seconds for a tenth", "ratio (at most 12)", "CPU ratio", "peak GB", "limit GB"]


def run():
    with tempfile.TemporaryDirectory() as scratch:
        return [
            Table(
                "Long recordings, default settings", COLUMNS, [long_clip(Path(scratch)), long_sequence(Path(scratch))]
            )
        ]


def long_clip(folder):
    whole, tenth = folder / "whole.mp4", folder / "tenth.mp4"
    write_clips({whole: 6000, tenth: 600}, (1024, 768))
    return ["6,000 frames of 1024x768, MP4", *_measure("fetal", whole, tenth), 1.5]


def long_sequence(folder):
    volumes, _ = echotrack.tee.phantom(3, size=(208, 176, 240))
    beat, whole, tenth = np.asarray(volumes.frames), folder / "whole.seq.nrrd", folder / "tenth.seq.nrrd"
    for path, count in ((whole, 200), (tenth, 20)):
        frames = LazyFrames(path, lambda number: beat[number % len(beat)], count, keep=False)
        write_sequence(path, replace(volumes, frames=frames, times_s=np.arange(count) / volumes.fps))
    return ["200 volumes of 240x176x208, .seq.nrrd", *_measure("tee", whole, tenth), 2 * 200 * beat[0].nbytes / 1e9]


def _measure(kind, whole, tenth):
    # The first run fills the caches of compiled code.
    _, short, long = (
        timed(kind, "track", path, "--out", f"{path}.out", "--overwrite") for path in (tenth, tenth, whole)
    )
    ratios = long.seconds / short.seconds, long.cpu_seconds / short.cpu_seconds
    return long.seconds, short.seconds, *ratios, long.peak_bytes / 1e9
