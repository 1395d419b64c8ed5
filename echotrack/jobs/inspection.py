"""What a folder holds, without tracking any of it."""

from collections.abc import Sequence
from typing import Any

from echotrack.atomic import PathLike
from echotrack.cases import Table
from echotrack.errors import (
    SLICES_AS_FRAMES,
    USE_TEE,
    FileError,
)
from echotrack.io.readers import read_cine, read_volumes
from echotrack.jobs.study.inputs import Input, find_inputs
from echotrack.progress import Progress, reporting, silent
from echotrack.recordings import Recording
from echotrack.results.summary import describe_recording
from echotrack.threads import thread_map

COLUMNS = ["file", "readable", "kind", "frames", "size_px", "spacing_mm", "frame_rate_hz", "remark"]


def inspect(paths: Sequence[PathLike], *, threads: int | None = None, progress: Progress = silent) -> Table:
    inputs = find_inputs(paths)
    rows = reporting(thread_map(_row, inputs, threads), len(inputs), "Reading", progress)
    return Table("Recordings", COLUMNS, list(rows))


def _row(one: Input) -> list[Any]:
    try:
        recording = _read(one)
    except FileError as error:
        return [one.name, "no", None, None, None, None, None, str(error.about("It"))]
    found = describe_recording(recording)
    return [
        one.name,
        "yes",
        f"{len(recording.AXES)}D",
        found["frame_count"],
        " x ".join(map(str, found["size_px"])),
        found["spacing_mm"] and " x ".join(f"{value:.4g}" for value in found["spacing_mm"]),
        found["frame_rate_hz"],
        f"spacing: {found['spacing_source']}; time: {found['time_source']}",
    ]


def _read(one: Input) -> Recording:
    try:
        cine = read_cine(one.path)
    except FileError as error:
        if error.remedy not in (USE_TEE, SLICES_AS_FRAMES):
            raise
        return read_volumes(one.path)
    cine.frames[-1]  # a lazy reader has not yet looked this far
    return cine
