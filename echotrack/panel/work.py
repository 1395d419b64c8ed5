"""The long work of a module's logic, as steps: each hands arrays to the worker and puts its answer in the scene."""

import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
import qt
import slicer
from slicer.i18n import tr as _

from echotrack.errors import Cancelled, InputError
from echotrack.jobs.worker import packages
from echotrack.jobs.worker.client import Steps, Worker
from echotrack.jobs.worker.exchange import Call
from echotrack.panel import dialogs
from echotrack.panel.tasks import STEP_S, paced
from echotrack.results.summary import describe_recording
from echotrack.scene import calibration, filing, grid, sequences, views
from echotrack.scene.nodes import Node
from echotrack.scene.reading import Reading
from echotrack.scene.state import TRACKER

# The same place in a checkout and in an installed extension.
REQUIREMENTS = Path(__file__).absolute().parents[2] / "Resources" / "EchoTrackRequirements.txt"
INSTALLED_MB = 650  # those requirements and theirs took 637 on Linux
PREVIEW_AFTER_S = 0.3


class Work:
    def __init__(self, kind: str) -> None:
        python = shutil.which("PythonSlicer") or "PythonSlicer"
        # Not beside Slicer's settings, which on Windows roam with the user, nor in its cache, which it may clear.
        home = Path(qt.QStandardPaths.writableLocation(qt.QStandardPaths.GenericDataLocation)) / "EchoTrack"
        self.worker = Worker(python, kind, packages.private_folder(home, REQUIREMENTS))
        self._has_packages = False
        self._opened_stamp: object = None  # of the pixels that the worker gave last

    def call(self, job: str, **arguments: Any) -> Steps[Any]:
        yield from self._packages()
        return (yield from self.worker.call(job, **arguments))

    def open(self, name: str, job: str, **arguments: Any) -> Steps[Node]:
        """Add the recording that a job gives to the scene, whole or not at all."""
        yield from self._packages()
        yield from self.worker.ready()
        sequence, self._opened_stamp = slicer.vtkMRMLSequenceNode(), None
        with self.worker.new_call() as call:
            running = self.worker.run(call, job, **arguments)
            for status in running:
                if call.has("recording"):
                    break
                yield status
            recording, total = call.get("recording")
            with closing(call.frames()) as frames:
                yield from _receiving(call, running, sequences.adding(frames, recording, sequence), sequence, total)
            yield from running
        calibration.remember(sequence, recording)
        grid.remember(sequence)
        filing.name_after(sequence, name)
        sequences.add_to_scene(sequence, recording.fps, getattr(recording, "colour_samples", None))
        self._opened_stamp = sequences.pixel_stamp(sequence)
        return sequence

    def track(self, reading: Reading[Any], model: Path | None, options: Mapping[str, Any]) -> Steps[Any]:
        """The changes that tracking makes to the reading's state."""
        key = yield from self.hand_over(reading)
        asked = reading.state
        own = {name: asked.options[name] for name in ("frames", "radius") if name in asked.options}
        result, summary = yield from self.call(
            "track", key=key, anchors=reading.guidance, model=model, options={**options, **own}
        )
        while reading.is_dragging:
            yield None
        if reading.state.options != asked.options:
            raise Cancelled  # the result is for a calibration that no longer holds
        provenance = {name: summary[name] for name in ("settings", "model")}
        stale = reading.state.anchors is not asked.anchors
        return {"result": result, "source": TRACKER, "provenance": provenance, "stale": stale}

    def hand_over(self, reading: Reading[Any]) -> Steps[Any]:
        """Make sure that the worker holds the recording as it is now, and give its key."""
        recording = reading.calibrated(reading.state.options)
        reading.require_spacing()
        grid.shared_by_frames(reading.images)
        calibrated_as = str(describe_recording(recording)), recording.ijk_to_ras.tobytes()
        key = sequences.pixel_stamp(reading.images), calibrated_as
        frames, empty = recording.frames, recording.without_frames()
        if not (yield from self.call("holds", key=key, last_opened=empty if key[0] == self._opened_stamp else None)):
            with self.worker.new_call() as call:
                yield from paced(call.writing_frames(_of_one_type(frames)), _("Passing frames on"), len(frames))
                yield from self.worker.run(call, "hold", key=key, recording=empty, frame_count=len(frames))
        return key

    def _packages(self) -> Steps[None]:
        if self._has_packages:
            return
        missing = yield from self.worker.call("missing", requirements=REQUIREMENTS)
        if missing and not self.worker.private_packages.exists():
            question = _(
                "EchoTrack needs these Python libraries: {names}.\n\n"
                "Download them from PyPI now? They take about {size} MB of disk in {folder}, which only EchoTrack "
                "uses. Slicer's own packages are not changed, and nothing about your scans is sent."
            )
            folder = self.worker.private_packages
            if not dialogs.confirm(question.format(names=", ".join(missing), size=INSTALLED_MB, folder=folder)):
                raise Cancelled
            yield from self.worker.call("install", requirements=REQUIREMENTS, folder=self.worker.private_packages)
        if missing:
            self.worker.stop()  # it may have started before they were there
            missing = yield from self.worker.call("missing", requirements=REQUIREMENTS)
        if missing:
            problem = _("{names} will not load; delete {folder} and try again.")
            raise InputError(problem.format(names=", ".join(missing), folder=self.worker.private_packages))
        self._has_packages = True


def _receiving(call: Call, running: Steps[Any], adding: Iterator[None], sequence: Node, total: int) -> Steps[None]:
    """Add frames as the worker writes them. If that takes a while, the first one is on show meanwhile."""
    done, preview_at = 0, time.monotonic() + PREVIEW_AFTER_S
    with ExitStack() as preview:
        while done < total:
            next(running, None)  # raises what the worker met
            written, deadline = call.frames_written(), time.monotonic() + STEP_S
            while done < written and time.monotonic() < deadline:
                next(adding)
                done += 1
            if 0 < done < total and time.monotonic() > preview_at:
                preview.enter_context(views.previewing(sequence.GetNthDataNode(0)))
                preview_at = np.inf
            yield _("Reading frames"), done / total


def _of_one_type(frames: Any) -> Any:
    for frame in frames:
        if (frame.shape, frame.dtype) != (frames[0].shape, frames[0].dtype):
            raise InputError(_("The frames of this sequence differ in type; choose a sequence of one recording."))
        yield frame
