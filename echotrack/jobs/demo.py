"""Tracks a phantom of each kind that the bundled models have never seen, and draws the results."""

from collections.abc import Generator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from echotrack.atomic import write_files
from echotrack.errors import OVERWRITE, FileError
from echotrack.io.datasets import write_sequence
from echotrack.jobs.runners import in_another_process
from echotrack.jobs.single import report_files
from echotrack.kinds import FETAL, TEE
from echotrack.kinds.kind import Kind
from echotrack.measure.measurement import Prominence, Summary
from echotrack.progress import Progress, silent
from echotrack.recordings import Recording
from echotrack.results.stored import TRACK, result_files
from echotrack.results.summary import build_summary
from echotrack.threads import thread_count


@dataclass(frozen=True)
class Demo:
    kind: Kind
    recording: Recording
    summary: Summary
    files: dict[str, bytes]

    @property
    def measurements(self) -> list[tuple[str, str]]:
        return self.kind.facts(self.summary, Prominence.PANEL)

    def save(self, folder: Path, *, overwrite: bool) -> None:
        """Write the phantom, its result and `overlay.gif`."""
        if not overwrite and (folder / TRACK).exists() and (folder / TRACK).read_bytes() != self.files[TRACK]:
            raise FileError(folder / TRACK, "already exists", OVERWRITE)
        write_sequence(folder / "phantom.seq.nrrd", self.recording)
        write_files(folder, self.files)


def demos(seed: int, threads: int | None, progress: Progress) -> Generator[Demo, None, None]:
    """A first run is mostly compiling, which keeps to one core, so each kind has a process of its own."""
    share = thread_count(threads) // 2
    if share == 0:
        yield from (_demo(kind, seed, 1, progress) for kind in (FETAL, TEE))
        return
    with in_another_process(partial(_demo, TEE, seed, share, silent)) as tee_demo:
        yield _demo(FETAL, seed, share, progress)
        progress("Finishing the TEE phantom", 0.0)
        yield tee_demo()


def _demo(kind: Kind, seed: int, threads: int, progress: Progress) -> Demo:
    from echotrack.report.animation import animation  # only now, so that the other process starts sooner

    method, (number, options) = kind.library(), kind.sample
    progress("Simulating a recording", 0.0)
    recording, _ = method.phantom(method.TEST_SEEDS[(number + seed) % len(method.TEST_SEEDS)], **options)
    recording = replace(recording, frames=np.asarray(recording.frames))
    tracker = method.Tracker(recording, seed=seed, threads=threads)
    track = tracker.track(progress=progress)
    summary = build_summary(kind, track, recording, tracker.model, {"method": kind.default_method, "seed": seed})

    progress("Drawing", 0.0)
    files = result_files(track, summary)
    files |= report_files("A simulated recording", recording, track, summary, threads=threads)
    demo = Demo(kind, recording, summary, files)
    overlay = kind.overlay(recording, track, summary)
    files["overlay.gif"] = animation(overlay, len(recording.frames), recording.fps, demo.measurements)
    return demo
