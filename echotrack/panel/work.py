"""The long work of a module's logic, as steps: each hands arrays to the worker and puts its answer in the scene."""

import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from echotrack.errors import Cancelled, InputError
from echotrack.jobs.worker import packages
from echotrack.jobs.worker.client import Steps, Worker
from echotrack.panel import dialogs
from echotrack.panel.tasks import paced
from echotrack.results.summary import describe_recording
from echotrack.scene import calibration, sequences
from echotrack.scene.nodes import Node
from echotrack.scene.reading import Reading
from echotrack.scene.state import TRACKER

# The same place in a checkout and in an installed extension.
REQUIREMENTS = Path(__file__).absolute().parents[2] / "Resources" / "EchoTrackRequirements.txt"


class Work:
    def __init__(self, kind: str) -> None:
        python = shutil.which("PythonSlicer") or "PythonSlicer"
        # Beside Slicer's settings: writable by the user, and unlike its cache never cleared behind our back.
        home = Path(slicer.app.slicerUserSettingsFilePath).parent / "EchoTrack"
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
            recording, total = yield from self.worker.run(call, job, **arguments)
            yield from paced(sequences.adding(call.frames(), recording, sequence), "Loading frames", total)
        calibration.remember(sequence, recording)
        sequences.add_to_scene(sequence, recording, name)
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
        key = sequences.pixel_stamp(reading.images), str(describe_recording(recording))
        frames, empty = recording.frames, replace(recording, frames=np.empty(0))
        if not (yield from self.call("holds", key=key, last_opened=empty if key[0] == self._opened_stamp else None)):
            with self.worker.new_call() as call:
                yield from paced(call.writing_frames(_of_one_size(frames)), "Passing frames on", len(frames))
                yield from self.worker.run(call, "hold", key=key, recording=empty, frame_count=len(frames))
        return key

    def _packages(self) -> Steps[None]:
        if self._has_packages:
            return
        missing = yield from self.worker.call("missing", requirements=REQUIREMENTS)
        if missing and not self.worker.private_packages.exists():
            if not dialogs.confirm(
                f"EchoTrack needs these Python libraries: {', '.join(missing)}.\n\n"
                f"Download them from PyPI now (about 150 MB)? They go in {self.worker.private_packages}, which only "
                "EchoTrack uses. Slicer's own packages are not changed, and nothing about your scans is sent."
            ):
                raise Cancelled
            yield from self.worker.call("install", requirements=REQUIREMENTS, folder=self.worker.private_packages)
        if missing:
            self.worker.stop()  # it may have started before they were there
            missing = yield from self.worker.call("missing", requirements=REQUIREMENTS)
        if missing:
            raise InputError(
                f"{', '.join(missing)} will not load; delete {self.worker.private_packages} and try again."
            )
        self._has_packages = True


def _of_one_size(frames: Any) -> Any:
    for frame in frames:
        if frame.shape != frames[0].shape:
            raise InputError("The frames of this sequence differ in size; choose a sequence of one recording.")
        yield frame
