"""What a folder holds, without tracking any of it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from echotrack.atomic import PathLike
from echotrack.cases import Table
from echotrack.errors import SLICES_AS_FRAMES, USE_TEE, FileError
from echotrack.io.formats import catalogue
from echotrack.io.formats.dicom import WHOLE_FOLDER
from echotrack.io.readers import natural_order, read_cine, read_volumes
from echotrack.jobs.study.inputs import Input, files_under, find_inputs
from echotrack.progress import Progress, reporting, silent
from echotrack.recordings import Recording
from echotrack.results.summary import describe_recording
from echotrack.threads import thread_map

COLUMNS = ["file", "readable", "kind", "frames", "size_px", "spacing_mm", "frame_rate_hz", "remark"]


def inspect(
    paths: Sequence[PathLike], *, as_sequence: bool = False, threads: int | None = None, progress: Progress = silent
) -> Table:
    """A row for each recording, read to its end as `track` would read it, then one for each that cannot be decoded."""
    folders = [Path(path).absolute() for path in paths if Path(path).is_dir()]
    reasons = {path: catalogue.why_not_read(path) for folder in folders for path in files_under(folder)}
    unread = natural_order([path for path, reason in reasons.items() if reason])
    try:
        inputs = find_inputs(paths, as_sequence=as_sequence)
    except FileError:
        if not unread:
            raise
        inputs = []
    rows = list(reporting(thread_map(_row, inputs, threads), len(inputs), "Reading", progress))
    root = inputs[0].root if inputs else folders[0]
    for path in unread:
        name = path.relative_to(root) if path.is_relative_to(root) else path
        rows.append(_unreadable(name.as_posix(), f"It {reasons[path]}"))
    return Table("Recordings", COLUMNS, rows)


def _unreadable(name: str, remark: str) -> list[Any]:
    return [name, "no", None, None, None, None, None, remark]


def _row(one: Input) -> list[Any]:
    try:
        recording, caveat = _read(one)
    except FileError as error:
        return _unreadable(one.name, str(error.about("It" if error.path == one.path else Path(str(error.path)).name)))
    found = describe_recording(recording)
    return [
        one.name,
        "yes",
        f"{len(recording.AXES)}D",
        found["frame_count"],
        " x ".join(map(str, found["size_px"])),
        found["spacing_mm"] and " x ".join(f"{value:.4g}" for value in found["spacing_mm"]),
        found["frame_rate_hz"],
        f"{caveat}spacing: {found['spacing_source']}; time: {found['time_source']}",
    ]


def _read(one: Input) -> tuple[Recording, str]:
    """The recording, and what must be said of it first."""
    try:
        cine = read_cine(one.source)
    except FileError as error:
        if error.remedy not in (USE_TEE, SLICES_AS_FRAMES):
            raise
        volumes = read_volumes(one.source)
        return volumes, "It cannot be tracked until its spacing is given; " if volumes.lacks_spacing else ""
    for _ in cine.frames:  # they are decoded only now, and any one may be damaged
        pass
    return cine, _if_a_slice(one) if len(cine.frames) == 1 else ""


def _if_a_slice(still: Input) -> str:
    try:
        read_volumes(still.source)
    except FileError as error:
        if error.remedy == WHOLE_FOLDER:
            return f"{str(error.about('It')).removesuffix('.')}; "
    return ""
