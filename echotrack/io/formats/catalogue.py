"""The formats that are read, and which of them a file is in."""

import re
from pathlib import Path

from echotrack.errors import FileError
from echotrack.io.formats import dicom, images, metaimage, nifti, nrrd_files, video
from echotrack.io.formats.base import Format
from echotrack.io.limits import DAMAGED, decoding

FORMATS = (dicom.FORMAT, video.FORMAT, images.FORMAT, nrrd_files.FORMAT, nifti.FORMAT, metaimage.FORMAT)
SUFFIXES = tuple(suffix for one in FORMATS for suffix in one.suffixes)
SIGNATURE_BYTES = 352


def sniff(path: Path) -> Format | None:
    """The format, or None if the bytes are not those of a recording."""
    with decoding(path), path.open("rb") as file:
        start = file.read(SIGNATURE_BYTES)
    if start.startswith(b"\x1f\x8b"):  # gzip hides the signature, so the name decides
        gzipped = ((one, suffix) for one in FORMATS for suffix in one.suffixes if suffix.endswith(".gz"))
        return next((one for one, suffix in gzipped if path.name.lower().endswith(suffix)), None)
    return next((one for one in FORMATS if re.match(one.signature, start, re.DOTALL)), None)


def format_of(path: Path) -> Format:
    """The format of a file that is meant to be a recording."""
    if found := sniff(path):
        return found
    if _is_kretz(path):
        raise FileError(path, dicom.IS_KRETZ)
    if path.stat().st_size == 0:
        raise FileError(path, "is empty; copy or export it again.")
    if path.name.lower().endswith((*SUFFIXES, ".vol")):
        raise FileError(path, DAMAGED)
    *titles, last = (one.title for one in FORMATS)
    raise FileError(path, f"is not a recording; give {', '.join(titles)} or {last}.")


def is_recording(path: Path) -> bool:
    """Whether a search of a folder should take this file. A broken recording is taken, so that it is reported."""
    name = path.name.lower()
    if name.startswith(".") or name.endswith((".seg.nrrd", ".raw", ".zraw")) or not path.is_file():
        return False
    try:
        if found := sniff(path):
            return found is not dicom.FORMAT or dicom.may_hold_an_image(path)
        if _is_kretz(path):
            return True
    except FileError:
        pass
    # Scanners' names have no extension or a numeric one, so there an empty file is a failed copy.
    return name.endswith((*SUFFIXES, ".vol")) or (name[-1].isdigit() and path.stat().st_size == 0)


def _is_kretz(path: Path) -> bool:
    with decoding(path), path.open("rb") as file:
        return file.read(9) == b"KRETZFILE" or path.suffix.lower() == ".4dv"
