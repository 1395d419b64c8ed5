"""Tells a file's format from its first bytes: scanners often give DICOM no extension."""

import re
import warnings
from pathlib import Path

from echotrack.errors import FileError
from echotrack.io.limits import DAMAGED, decoding

# pydicom's warnings quote header values, which may identify a patient.
warnings.filterwarnings("ignore", module="pydicom")

IS_3D = "holds 3D volumes, not a 2D cine"
IS_2D = "is a 2D recording, not a volume"
IS_KRETZ = (
    "is in GE's Kretz volume format, which cannot be decoded here; on the Voluson or in 4D View, export the 2D cine "
    "as DICOM or MP4, or save the volume with no wavelet compression and import it with SlicerHeart."
)

# Each format has a module of this name in `echotrack.io`.
# GIF goes to FFmpeg, because Pillow ignores later frames' own palettes in a file that starts grey.
SIGNATURES = {
    "dicom": rb".{128}DICM|[\x02\x08]\x00[\x00-\x18]\x00(UL|CS|UI|OB|.\x00\x00\x00)",
    "images": rb"\x89PNG|\xff\xd8\xff|II[*+]\x00|MM\x00[*+]|RIFF....WEBP|BM....\x00{4}",
    "video": rb"....(ftyp(?!hei|mif1|avif|M4A)|moov|mdat|wide)|RIFF....AVI "
    rb"|GIF8[79]a|\x1aE\xdf\xa3|0&\xb2u|\x00\x00\x01[\xba\xb3]",
    "nrrd_files": rb"NRRD000",
    "nifti": rb".{344}n\+1\x00|....n\+2\x00",
    "metaimage": rb"(ObjectType|NDims) *=",
    "kretz": rb"KRETZFILE",
}
# The starts of the classes of a DICOMDIR, waveforms, presentation states, structured reports and documents.
DICOM_WITHOUT_IMAGE = ("1.2.840.10008.1.3.10", *(f"1.2.840.10008.5.1.4.1.1.{family}." for family in (9, 11, 88, 104)))
SUFFIXES = (
    *(".dcm", ".dicom", ".png", ".jpg", ".jpeg", ".gif", ".tif", ".tiff", ".webp", ".bmp"),
    *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".wmv", ".mpg", ".mpeg"),
    *(".nrrd", ".nhdr", ".nii", ".nii.gz", ".mha", ".mhd", ".vol", ".4dv"),
)


def sniff(path: Path) -> str | None:
    """The format, or None if the bytes are not those of a recording."""
    with decoding(path), path.open("rb") as file:
        start = file.read(352)
    if start.startswith(b"\x1f\x8b") and path.name.lower().endswith(".nii.gz"):
        return "nifti"
    return next((name for name, signature in SIGNATURES.items() if re.match(signature, start, re.DOTALL)), None)


def format_of(path: Path) -> str:
    """The format of a file that is meant to be a recording."""
    found = sniff(path)
    if found == "kretz" or (found is None and path.suffix.lower() == ".4dv"):
        raise FileError(path, IS_KRETZ)
    if found is not None:
        return found
    if path.stat().st_size == 0:
        raise FileError(path, "is empty; copy or export it again.")
    if path.name.lower().endswith(SUFFIXES):
        raise FileError(path, DAMAGED)
    raise FileError(path, "is not a recording; give DICOM, a video, images, NRRD, NIfTI or MetaImage.")


def is_recording(path: Path) -> bool:
    """Whether a search of a folder should take this file. A broken recording is taken, so that it is reported."""
    name = path.name.lower()
    if name.startswith(".") or name.endswith((".seg.nrrd", ".raw", ".zraw")) or not path.is_file():
        return False
    try:
        found = sniff(path)
    except FileError:
        found = None
    if found == "dicom":
        return not _is_dicom_without_image(path)
    # Scanners' names have no extension or a numeric one, so there an empty file is a failed copy.
    return found is not None or name.endswith(SUFFIXES) or (name[-1].isdigit() and path.stat().st_size == 0)


def _is_dicom_without_image(path: Path) -> bool:
    from pydicom.filereader import read_file_meta_info

    try:
        with decoding(path):
            return str(read_file_meta_info(path).MediaStorageSOPClassUID).startswith(DICOM_WITHOUT_IMAGE)
    except FileError:
        return False
