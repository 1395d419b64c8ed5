"""Datasets: a folder for each subject, holding recordings with their accepted tracks beside them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from echotrack.anchors import usable_anchors
from echotrack.atomic import PathLike, replacing
from echotrack.cases import Case
from echotrack.errors import GIVE_SPACING, FileError, InputError, blaming
from echotrack.io.formats import catalogue
from echotrack.io.formats.nrrd_files import UNTRUSTED_TIMES
from echotrack.io.lazy import LazyFrames
from echotrack.io.readers import Source, files_under, natural_order, read_recording
from echotrack.io.track_files import read_track
from echotrack.recordings import Cine, Recording
from echotrack.tracks import Track

TRACK_SUFFIX = ".track.csv"
UNSAFE_IN_A_NAME = re.compile(r'[\x00-\x1f<>:"/\\|?*]|^\.|[. ]$|^$')


def read_dataset(
    folder: PathLike, kind: str, *, spacing: Sequence[float] | None = None, fps: float | None = None
) -> list[Case]:
    """The labelled recordings under `folder`. Nothing is decoded until a case is loaded."""
    root = Path(folder)
    cases: list[Case] = []
    for path, labels in labelled_files(root):
        parts = path.relative_to(root).parts
        # The fetal paper's tools keep one flat folder of <subject>_<n>.avi.
        subject = parts[0] if len(parts) > 1 else path.stem.rsplit("_", 1)[0] if labels.suffix == ".tk" else None
        if subject is None:
            raise FileError(path, "is not in a subject's folder; give each subject a sub-folder of the dataset.")
        cases.append(
            Case(subject, partial(load_case, kind, path.absolute(), labels.absolute(), spacing=spacing, fps=fps))
        )
    return cases


def labelled_files(root: Path) -> list[tuple[Path, Path]]:
    """Each recording with its labels. The recording of a `.track.csv` is listed even if it is missing."""
    if not root.is_dir():
        raise FileError(root, "is not a folder; give a dataset, with a sub-folder for each subject.")
    files = list(files_under(root))
    found = {
        path.with_name(path.name[: -len(TRACK_SUFFIX)]): path
        for path in files
        if path.name.lower().endswith(TRACK_SUFFIX)
    }
    tk_files = {path.with_suffix(""): path for path in files if path.suffix == ".tk"}
    for path in files:
        if path.with_suffix("") in tk_files and catalogue.is_recording(path):
            found.setdefault(path, tk_files[path.with_suffix("")])
    if not found:
        raise FileError(root, f"holds no labelled recordings; put <file name>{TRACK_SUFFIX} beside each one.")
    return [(path, found[path]) for path in natural_order(list(found))]


def load_case(kind: str, source: Source, labels: Path, **settings: Any) -> tuple[Recording, Track]:
    recording = read_calibrated(kind, source, settings)
    track: Any = read_track(labels)
    with blaming(labels):
        # An accepted track may follow its landmark out of the image, so only a person's own points must lie inside.
        usable_anchors(track, recording, recording)
        if track.frame.max() >= len(recording.frames):
            raise InputError(
                f"It has frame {track.frame.max()}, and its recording ends at {len(recording.frames) - 1}."
            )
    return recording, track


def read_calibrated(kind: str, source: Source, settings: Mapping[str, Any]) -> Recording:
    """The whole recording, with the `spacing` and `fps` that `settings` holds."""
    recording = read_recording(kind, source).with_spacing(settings.get("spacing")).with_fps(settings.get("fps"))
    require_spacing(source[0] if isinstance(source, list) else source, recording)
    return recording


def require_spacing(path: object, recording: Recording) -> None:
    if recording.lacks_spacing:
        raise FileError(path, f"has no usable spacing ({recording.spacing_source})", GIVE_SPACING)


def add_case(
    folder: PathLike,
    subject: str,
    recording: Recording,
    track: Track,
    *,
    scan_area: Sequence[Sequence[float]] | np.ndarray | None = None,
) -> Path:
    """Store a recording's pixels and calibration, and nothing else of its file, with its accepted track.

    `subject` is a pseudonym. A cine is blanked on text and outside `scan_area`, a polygon of (x, y) that defaults to
    the one in the track's findings. The case takes the next free number. Returns the recording's path.
    """
    check_subject(subject)
    if scan_area is None:
        scan_area = track.findings.get("scan_area_px")
    if scan_area is None and recording.MAY_SHOW_TEXT:
        raise InputError("Text outside the scan may name the patient; give scan_area=echotrack.fetal.scan_area(cine).")
    home = Path(folder) / subject
    path = next(path for number in count(1) if not (path := home / f"case-{number:03}.seq.nrrd").exists())
    times_s = np.full(len(recording.frames), np.nan) if recording.times_s is None else recording.times_s

    def renumbered(table: Track) -> Track:
        numbers = table.frame - recording.first_frame
        return replace(table, frame=numbers, time_s=times_s[numbers] - times_s[0])

    write_sequence(path, _blanked(recording, scan_area) if recording.MAY_SHOW_TEXT else recording)
    try:
        track.on_frames(recording.frame_numbers).each_table(renumbered).save(f"{path}{TRACK_SUFFIX}")
    except BaseException:
        path.unlink()
        raise
    return path


def check_subject(subject: str) -> None:
    if UNSAFE_IN_A_NAME.search(subject):
        raise InputError(f"The subject {subject!r} cannot be a folder's name; use letters, digits and hyphens.")


def _blanked(cine: Any, scan_area: Any) -> Cine:
    from echotrack.blanking.mask import Blanking  # it needs OpenCV, which Slicer's own process lacks

    blanking = Blanking(cine, scan_area)
    if len(scan_area) and not blanking.has_scan:  # an empty area asks for the labels alone
        raise InputError("No scan was recognised in this recording, so its case would be all black; leave it out.")

    def blanked(number: int) -> np.ndarray:
        frame = cine.frames[number]
        return frame * blanking.shown(frame)

    return replace(cine, frames=LazyFrames(Path("This recording"), blanked, len(cine.frames), keep=False))


def write_sequence(path: PathLike, recording: Recording, *, overwrite: bool = True) -> None:
    """Write a `.seq.nrrd` that Slicer opens, one frame at a time. Unknown spacing is written as 1 mm."""
    from isal import igzip  # Slicer's own process reads this module, and lacks that library

    count, sides = len(recording.frames), (1, *recording.frames.shape[1:])[-3:]
    placed = recording if recording.known_spacing_mm else recording.with_spacing([1.0] * len(recording.AXES))
    ijk_to_lps = placed.ijk_to_ras * np.array([[-1], [-1], [1], [1]]) + 0.0
    i, j, k, origin = ("({!r},{!r},{!r})".format(*column) for column in ijk_to_lps[:3].T.tolist())
    is_timed = recording.times_s is not None
    index = np.arange(count) if recording.times_s is None else np.round(recording.times_s - recording.times_s[0], 9)
    header = [
        "NRRD0005",
        "type: unsigned char",
        "dimension: 4",
        "space: left-posterior-superior",
        f"sizes: {sides[2]} {sides[1]} {sides[0]} {count}",
        f"space directions: {i} {j} {k} none",
        "kinds: domain domain domain list",
        f'labels: "" "" "" "{"time" if is_timed else "frame"}"',
        f'units: "" "" "" "{"s" if is_timed else ""}"',
        "encoding: gzip",
        f"space origin: {origin}",
        "axis 3 index type:=numeric",
        f"axis 3 index values:={' '.join(map(str, index.tolist()))}",
        *([] if recording.times_trusted else [f"{UNTRUSTED_TIMES}:=true"]),
    ]
    with replacing(path, overwrite=overwrite) as temporary, temporary.open("wb") as file:
        file.write("\n".join([*header, "\n"]).encode("ascii"))
        with igzip.IGzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as compressed:
            for frame in recording.frames:
                compressed.write(frame.tobytes())
