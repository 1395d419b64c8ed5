"""Files that hold recordings but cannot be decoded. Each text continues a sentence that the file's name starts."""

import re
from pathlib import Path

KRETZ = (
    "is in GE's Kretz volume format, which cannot be decoded here; on the Voluson or in 4D View, export the 2D cine "
    "as DICOM or MP4, or save the volume with no wavelet compression and import it with SlicerHeart."
)
GE_RAW_LOOP = (
    "holds its loop in GE's raw data, which cannot be decoded here, and shows only one picture of it; on the scanner "
    "or in EchoPAC, export the loop as multi-frame DICOM, or as MP4 or AVI."
)
GE_RAW_3D = (
    "is a 3D recording in GE's raw data, which cannot be decoded here, and shows only a screen capture; import it "
    "with SlicerHeart and GE's Image3dAPI loader, and save it as .seq.nrrd."
)
PHILIPS_NATIVE_3D = (
    "is a 3D recording in Philips's own format, which cannot be decoded here, and shows only a screen capture; "
    "open it in QLAB and export it as Cartesian DICOM."
)
DICOM_INDEX = "is only the index of a DICOM export; give its folder."
ARCHIVE = "is an archive; unpack it, and give the folder."
_ON_THE_SCANNER = "own format, which cannot be decoded here; on the scanner, export it as DICOM, MP4 or AVI."

BY_SIGNATURE = {b"KRETZFILE": KRETZ}
BY_NAME = {
    r"\.(vol|4dv|v\d\d)": KRETZ,
    r"\.mvl": f"is in Samsung Medison's {_ON_THE_SCANNER}",
    r"\.(cin|frm)": f"is in Mindray's {_ON_THE_SCANNER}",
    r"\.tvd": "is in Telemed's own format, which cannot be decoded here; in Echo Wave, save it as DICOM or AVI.",
    r"\.3dus": "is for the Image3dAPI loader; import it with SlicerHeart, and save it as .seq.nrrd.",
    r"\.(zip|7z|rar|tar|tgz|tar\.gz|tar\.bz2|tar\.xz|iso)": ARCHIVE,
    r"\.(heic|heif|avif)": "is a picture in a format that is not read; save it as PNG or JPEG.",
    r"\.(flv|ts|mts|m2ts|ogv|mxf|dv|h264|h265|hevc)": "is a video in a container that is not read; convert it to MP4.",
}


def reason(path: Path, start: bytes) -> str | None:
    """Why a file that begins with `start`, and is in none of the formats, is not read. None if it is no recording."""
    by_signature = (text for signature, text in BY_SIGNATURE.items() if start.startswith(signature))
    by_name = (text for ending, text in BY_NAME.items() if re.search(ending + "$", path.name.lower()))
    return next(by_signature, None) or next(by_name, None)
