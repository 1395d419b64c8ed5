"""DICOM: ultrasound cines, and the Cartesian volumes that Philips QLAB exports."""

from __future__ import annotations

import struct
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from echotrack.errors import USE_TEE, FileError, Remedy
from echotrack.io import calibration, limits
from echotrack.io.formats import dicom_calibration
from echotrack.io.formats.base import IS_3D, Format
from echotrack.recordings import Cine, Volumes

if TYPE_CHECKING:
    from pydicom import Dataset

# pydicom's warnings quote header values, which may identify a patient.
warnings.filterwarnings("ignore", module="pydicom")

SIGNATURE = rb".{128}DICM|[\x02\x08]\x00[\x00-\x18]\x00(UL|CS|UI|OB|.\x00\x00\x00)"
# The starts of the classes of a DICOMDIR, waveforms, presentation states, structured reports and documents.
WITHOUT_IMAGE = ("1.2.840.10008.1.3.10", *(f"1.2.840.10008.5.1.4.1.1.{family}." for family in (9, 11, 88, 104)))
ENHANCED_US_VOLUME = "1.2.840.10008.5.1.4.1.1.6.2"
IS_KRETZ = (
    "is in GE's Kretz volume format, which cannot be decoded here; on the Voluson or in 4D View, export the 2D cine "
    "as DICOM or MP4, or save the volume with no wavelet compression and import it with SlicerHeart."
)
PHILIPS_SLICES, PHILIPS_SLICE_SPACING = 0x30011001, 0x30011003
KRETZ_CREATOR = 0x7FE10011


def may_hold_an_image(path: Path) -> bool:
    from pydicom.filereader import read_file_meta_info

    try:
        with limits.decoding(path):
            return not str(read_file_meta_info(path).MediaStorageSOPClassUID).startswith(WITHOUT_IMAGE)
    except FileError:
        return True


def read_cine(path: Path, slices_are_frames: bool) -> Cine:
    from echotrack.io.formats.dicom_pixels import read_pixels

    dataset, count = _header(path)
    if PHILIPS_SLICES in dataset or _is_stack_of_slices(dataset, count):
        raise FileError(path, IS_3D, USE_TEE)
    limits.check_shape(path, count, [dataset.Rows, dataset.Columns])
    timing = dicom_calibration.timing(dataset, count)
    return Cine(
        **read_pixels(path, dataset, count, timing["times_s"]),
        **timing,
        **dicom_calibration.spacing(dataset),
        stated_box=dicom_calibration.scan_box(dataset),
        stated_aspect=dicom_calibration.aspect(dataset),
    )


def read_calibration(path: Path) -> dict[str, Any]:
    """A cine's `times_s`, `mm_per_pixel` and their sources, from its header alone."""
    with limits.decoding(path):
        dataset, count = _header(path)
        limits.check_shape(path, count, [dataset.Rows, dataset.Columns])
        return {**dicom_calibration.timing(dataset, count), **dicom_calibration.spacing(dataset)}


def read_volumes(path: Path) -> Volumes:
    dataset, count = _header(path)
    if PHILIPS_SLICES in dataset:
        return _philips_cartesian(path, dataset, count)
    if _is_stack_of_slices(dataset, count):
        raise FileError(path, "holds its volume as DICOM slices; load it in Slicer's DICOM module and save it as NRRD.")
    raise FileError(
        path,
        "is a 2D picture or the screen capture of a vendor's 3D file; export 3D as Cartesian DICOM (Philips QLAB) "
        "or import it with SlicerHeart and save it as .seq.nrrd",
        Remedy("if it is 2D, track it as a cine", "fetal"),
    )


def _header(path: Path) -> tuple[Dataset, int]:
    from pydicom import dcmread, uid

    dataset = dcmread(path, defer_size=4096, force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:
        is_implicit = dataset.original_encoding[0]
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if is_implicit else uid.ExplicitVRLittleEndian
    count = int(dataset.get("NumberOfFrames") or 1)
    if count == 1 and KRETZ_CREATOR in dataset and dataset[KRETZ_CREATOR].value == "KRETZ_US":
        raise FileError(path, IS_KRETZ)
    if "PixelData" not in dataset:
        raise FileError(path, "holds no image, or is cut short; copy or export it again.")
    return dataset, count


def _is_stack_of_slices(dataset: Dataset, count: int) -> bool:
    if dataset.get("SOPClassUID") == ENHANCED_US_VOLUME:
        return True
    is_timed = any(keyword in dataset for keyword in ("FrameTime", "FrameTimeVector", "CineRate"))
    is_spaced = any(keyword in dataset for keyword in ("SpacingBetweenSlices", "SliceLocationVector"))
    frames = dataset.get("PerFrameFunctionalGroupsSequence") or []
    places = {
        str(place.get("ImagePositionPatient")) for one in frames for place in one.get("PlanePositionSequence", [])
    }
    return count > 1 and (len(places) > 1 or (is_spaced and not is_timed))


def _philips_cartesian(path: Path, dataset: Dataset, count: int) -> Volumes:
    """The standard tags describe one slice a time point, and private ones the third axis."""
    from echotrack.io.formats.dicom_pixels import pixel_data

    sides = [int(_private(dataset, PHILIPS_SLICES, "<I")), dataset.Rows, dataset.Columns]
    limits.check_shape(path, count, sides)
    limits.check_memory(path, [count, *sides], 1)
    if dataset.file_meta.TransferSyntaxUID.is_encapsulated or dataset.get("BitsAllocated", 8) != 8:
        raise FileError(path, "was re-encoded after QLAB wrote it; use the Cartesian export itself.")
    frames = np.empty((count, *sides), np.uint8)
    with pixel_data(path, dataset) as file:
        if file.readinto(frames.data) != frames.size:  # type: ignore[attr-defined]
            raise FileError(path, limits.DAMAGED)
    spacing_cm = [dataset.get("PhysicalDeltaX"), dataset.get("PhysicalDeltaY")]
    spacing_cm.append(_private(dataset, PHILIPS_SLICE_SPACING, "<d"))
    ijk_to_ras = np.diag([*(10 * np.array(spacing_cm, dtype=float)), 1.0])
    geometry = calibration.voxel_geometry(ijk_to_ras, "the Philips Cartesian header")
    return Volumes(frames=frames, **geometry, **dicom_calibration.timing(dataset, count))


def _private(dataset: Dataset, tag: int, layout: str) -> Any:
    """A file with implicit value representations leaves private values as bytes."""
    value = dataset[tag].value if tag in dataset else None
    return struct.unpack(layout, value)[0] if isinstance(value, bytes) else value


FORMAT = Format("DICOM", (".dcm", ".dicom"), SIGNATURE, read_cine, read_volumes)
