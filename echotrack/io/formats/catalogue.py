"""The formats that are read, and which of them a file is in."""

import gzip
import re
from contextlib import suppress
from pathlib import Path

from echotrack.errors import FileError
from echotrack.io.formats import dicom, images, metaimage, nifti, nrrd_files, unread, video
from echotrack.io.formats.base import GZIP_SIGNATURE, Format
from echotrack.io.limits import DAMAGED, decoding

FORMATS: tuple[Format, ...] = (
    dicom.FORMAT,
    video.FORMAT,
    images.FORMAT,
    nrrd_files.FORMAT,
    nifti.FORMAT,
    metaimage.FORMAT,
)
SUFFIXES = tuple(suffix for one in FORMATS for suffix in one.suffixes)
FORMAT_TITLES = f"{', '.join(one.title for one in FORMATS[:-1])} or {FORMATS[-1].title}"
SIGNATURE_BYTES = 352


def sniff(path: Path) -> Format | None:
    """The format, or None if the bytes are not those of a recording."""
    start, candidates = _start(path), FORMATS
    if start.startswith(GZIP_SIGNATURE):
        candidates = tuple(one for one in FORMATS if any(suffix.endswith(".gz") for suffix in one.suffixes))
        with decoding(path), gzip.open(path) as file:
            start = file.read(SIGNATURE_BYTES)
    return next((one for one in candidates if re.match(one.signature, start, re.DOTALL)), None)


def format_of(path: Path) -> Format:
    """The format of a file that is meant to be a recording."""
    if found := sniff(path):
        return found
    if path.stat().st_size == 0:
        raise FileError(path, "is empty; copy or export it again.")
    if problem := unread.reason(path, _start(path)):
        raise FileError(path, problem)
    if path.name.lower().endswith(SUFFIXES):
        raise FileError(path, DAMAGED)
    raise FileError(path, f"is not a recording; give {FORMAT_TITLES}.")


def is_recording(path: Path) -> bool:
    """Whether a search of a folder should take this file. A broken recording is taken, so that it is reported."""
    name = path.name.lower()
    if name.startswith(".") or name.endswith((".seg.nrrd", ".raw", ".zraw")) or not path.is_file():
        return False
    with suppress(FileError):
        if found := sniff(path):
            return found is not dicom.FORMAT or dicom.may_hold_an_image(path)
        if unread.reason(path, _start(path)) == unread.KRETZ:  # a fetal study's own scans, so each gets its row
            return True
    # Scanners' names have no extension or a numeric one, so there an empty file is a failed copy.
    return name.endswith(SUFFIXES) or (name[-1].isdigit() and path.stat().st_size == 0)


def why_not_read(path: Path) -> str | None:
    """For a file that a search passes over but that looks like a recording: the cause and the export step.

    The text continues a sentence that the file's name starts. It is None for any other file.
    """
    if path.name.startswith(".") or not path.is_file():
        return None
    try:
        problem = unread.reason(path, _start(path))
    except FileError:
        problem = unread.reason(path, b"")
    return None if problem is None or is_recording(path) else problem


def files_of(path: Path) -> list[Path]:
    """The file, and the one that holds its pixels if it is a detached header."""
    with decoding(path):
        found = sniff(path)
        return [path, *(found.data_files(path) if found else [])]


def _start(path: Path) -> bytes:
    with decoding(path), path.open("rb") as file:
        return file.read(SIGNATURE_BYTES)
