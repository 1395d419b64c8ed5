"""Tracks a phantom that the bundled model has never seen, and draws the result."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from echotrack.atomic import write_files
from echotrack.errors import OVERWRITE, FileError
from echotrack.io.datasets import write_sequence
from echotrack.jobs.single import report_files
from echotrack.kinds.kind import Kind
from echotrack.progress import Progress, silent
from echotrack.report.drawing import animation
from echotrack.results.stored import TRACK, result_files
from echotrack.results.summary import build_summary


def run_demo(
    kind: Kind,
    folder: Path,
    *,
    seed: int = 0,
    overwrite: bool = False,
    threads: int | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Write the phantom, its result and `overlay.gif` to `folder`, and return the summary."""
    method = kind.library()
    progress("Simulating a recording", 0.0)
    recording, _ = method.phantom(method.TEST_SEEDS[seed % len(method.TEST_SEEDS)])
    recording = replace(recording, frames=np.asarray(recording.frames))
    tracker = method.Tracker(recording, seed=seed, threads=threads)
    track = tracker.track(progress=progress)
    summary = build_summary(kind, track, recording, tracker.model, {"method": kind.default_method, "seed": seed})
    files = result_files(track, summary)
    if not overwrite and (folder / TRACK).exists() and (folder / TRACK).read_bytes() != files[TRACK]:
        raise FileError(folder / TRACK, "already exists", OVERWRITE)

    progress("Drawing", 0.0)
    files |= report_files("A simulated recording", recording, track, summary)
    files["overlay.gif"] = animation(kind.overlay(recording, track, summary), len(recording.frames), recording.fps)
    write_sequence(folder / "phantom.seq.nrrd", recording)
    write_files(folder, files)
    return summary
