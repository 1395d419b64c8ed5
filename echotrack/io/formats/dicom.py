"""DICOM: ultrasound cines, volumes stored as slices, and the Cartesian volumes that Philips QLAB exports."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from echotrack.errors import USE_TEE, FileError, Remedy
from echotrack.io import calibration, limits
from echotrack.io.formats import dicom_calibration, dicom_stacks, dicom_vendors, unread
from echotrack.io.formats.base import IS_3D, Arrangement, Format
from echotrack.io.formats.dicom_calibration import numbers
from echotrack.io.formats.dicom_vendors import QLAB_SLICE_SPACING, QLAB_SLICES
from echotrack.io.lazy import LazyFrames
from echotrack.recordings import Cine, Volumes

if TYPE_CHECKING:
    from pydicom import Dataset

# pydicom's warnings quote header values, which may identify a patient.
warnings.filterwarnings("ignore", module="pydicom")

SIGNATURE = rb".{128}DICM|[\x02\x08]\x00[\x00-\x18]\x00(UL|CS|UI|OB|.\x00\x00\x00)"
DICOMDIR = "1.2.840.10008.1.3.10"
# The starts of the classes of waveforms, presentation states, structured reports and documents.
WITHOUT_IMAGE = (DICOMDIR, *(f"1.2.840.10008.5.1.4.1.1.{family}." for family in (9, 11, 88, 104)))
ENHANCED_US_VOLUME = "1.2.840.10008.5.1.4.1.1.6.2"
SPATIALLY_RELATED_FRAMES = 0x0400  # a bit of an ultrasound ImageType's fourth value
WHOLE_FOLDER = Remedy("give the folder of slices as one sequence", "as_sequence")


def may_hold_an_image(path: Path) -> bool:
    from pydicom.filereader import read_file_meta_info

    try:
        with limits.decoding(path):
            return not str(read_file_meta_info(path).MediaStorageSOPClassUID).startswith(WITHOUT_IMAGE)
    except FileError:
        return True


def read_cine(path: Path, slices_are_frames: bool) -> Cine:
    dataset, count = _header(path)
    if QLAB_SLICES in dataset or _holds_slices(dataset, count):
        raise FileError(path, IS_3D, USE_TEE)
    cine, tissue = _as_cine(path, dataset, count), dicom_stacks.tissue_frames(dataset, count)
    if len(tissue) == count:
        return cine
    found = dicom_stacks.planes_of_frames(dataset, tissue).arranged(path)
    frames = LazyFrames(path, lambda number: cine.frames[tissue[found.order[number]]], len(tissue), keep=False)
    return replace(cine, frames=frames, colour_frames=None, **found.timing)


def read_calibration(path: Path) -> dict[str, Any]:
    """A cine's `times_s`, `mm_per_pixel` and their sources, from its header alone."""
    with limits.decoding(path):
        dataset, count = _header(path)
        limits.check_shape(path, count, [dataset.Rows, dataset.Columns])
        return {**dicom_calibration.timing(dataset, count), **dicom_calibration.spacing(dataset)}


def read_volumes(path: Path) -> Volumes:
    dataset, count = _header(path)
    if QLAB_SLICES in dataset:
        return _qlab_cartesian(path, dataset, count)
    if _holds_slices(dataset, count):
        return _arrangement_of_frames(path, dataset, count).volumes(path, _as_cine(path, dataset, count).frames)
    if count == 1 and len(numbers(dataset, "ImagePositionPatient")):
        raise FileError(path, "is one of the slices of a volume", WHOLE_FOLDER)
    raise FileError(
        path,
        "is a 2D picture or the screen capture of a vendor's 3D file; export 3D as Cartesian DICOM (Philips QLAB) "
        "or import it with SlicerHeart and save it as .seq.nrrd",
        Remedy("if it is 2D, track it as a cine", "fetal"),
    )


def arrange(paths: Sequence[Path]) -> Arrangement:
    """Files' names say nothing of their order, so their own numbers, times and positions decide."""
    datasets = []
    for path in paths:
        with limits.decoding(path):
            dataset, count = _header(path)
            if count > 1 or QLAB_SLICES in dataset:  # a volume in each file, whose header gives no place
                dataset.pop("ImagePositionPatient", None)
            datasets.append(dataset)
    series, instances = ({str(one.get(name)) for one in datasets} for name in ("SeriesInstanceUID", "InstanceNumber"))
    # Some anonymisers give each file a series of its own, so it takes repeated numbers to show a second recording.
    if 1 < len(series) < len(paths) and len(instances) < len(paths):
        raise FileError(paths[0].parent, f"holds {len(series)} DICOM series; give the files of one recording.")
    return dicom_stacks.planes_of_files(datasets).arranged(paths[0].parent)


def _header(path: Path) -> tuple[Dataset, int]:
    from pydicom import dcmread, uid

    dataset = dcmread(path, defer_size=4096, force=True)
    if dataset.file_meta.get("MediaStorageSOPClassUID") == DICOMDIR:
        raise FileError(path, unread.DICOM_INDEX)
    if "TransferSyntaxUID" not in dataset.file_meta:
        is_implicit = dataset.original_encoding[0]
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if is_implicit else uid.ExplicitVRLittleEndian
    count = int(dataset.get("NumberOfFrames") or 1)
    if problem := dicom_vendors.why_only_a_preview(dataset, count):
        raise FileError(path, problem)
    if "PixelData" not in dataset:
        raise FileError(path, "holds no image, or is cut short; copy or export it again.")
    return dataset, count


def _as_cine(path: Path, dataset: Dataset, count: int) -> Cine:
    from echotrack.io.formats.dicom_pixels import read_pixels

    limits.check_shape(path, count, [dataset.Rows, dataset.Columns])
    timing = dicom_calibration.timing(dataset, count)
    return Cine(
        **timing | read_pixels(path, dataset, count, timing["times_s"]),
        **dicom_calibration.spacing(dataset),
        stated_box=dicom_calibration.scan_box(dataset),
        stated_aspect=dicom_calibration.aspect(dataset),
    )


def _holds_slices(dataset: Dataset, count: int) -> bool:
    """Whether the frames are places in a volume, and not only moments."""
    if not 1 < count <= limits.MAX_FRAMES:
        return False
    if "PerFrameFunctionalGroupsSequence" in dataset:
        planes = dicom_stacks.planes_of_frames(dataset, range(count))
        if np.isfinite(planes.positions_mm).all():
            return planes.is_stack
    is_timed = any(keyword in dataset for keyword in ("FrameTime", "FrameTimeVector", "CineRate"))
    is_spaced = any(keyword in dataset for keyword in ("SpacingBetweenSlices", "SliceLocationVector", "NumberOfSlices"))
    return (
        dataset.get("SOPClassUID") == ENHANCED_US_VOLUME
        or dicom_vendors.affiniti_spacing_mm(dataset) is not None
        or dataset.get("ManufacturerModelName") == "Artemis"  # Eigen's volumes
        or ((is_spaced or _says_frames_are_slices(dataset)) and not is_timed)
    )


def _says_frames_are_slices(dataset: Dataset) -> bool:
    try:
        return bool(int(dataset.ImageType[3], 16) & SPATIALLY_RELATED_FRAMES)
    except (AttributeError, IndexError, TypeError, ValueError):
        return False


def _arrangement_of_frames(path: Path, dataset: Dataset, count: int) -> Arrangement:
    tissue = dicom_stacks.tissue_frames(dataset, count)
    planes = dicom_stacks.planes_of_frames(dataset, tissue)
    if planes.is_stack:
        found = planes.arranged(path)
        return found._replace(order=[tissue[place] for place in found.order])
    spacing_mm = dicom_vendors.affiniti_spacing_mm(dataset)
    if spacing_mm is None:
        across_mm = dicom_calibration.spacing(dataset)["mm_per_pixel"] or (np.nan, np.nan)
        steps_mm = [*np.diff(numbers(dataset, "SliceLocationVector")), *numbers(dataset, "SpacingBetweenSlices")]
        is_even = bool(steps_mm) and np.allclose(steps_mm, steps_mm[0], rtol=dicom_stacks.SPACING_TOLERANCE)
        spacing_mm = np.array([*across_mm, steps_mm[0] if is_even else np.nan])
    # With no directions in the file, Slicer takes its axes to be L, P and S.
    geometry = calibration.voxel_geometry(calibration.LPS_TO_RAS @ np.diag([*spacing_mm, 1]), "the DICOM header")
    return Arrangement(list(range(count)), calibration.no_timing("a single volume has no rate"), count, geometry)


def _qlab_cartesian(path: Path, dataset: Dataset, count: int) -> Volumes:
    """The standard tags describe one slice a time point, and private ones the third axis."""
    from echotrack.io.formats.dicom_pixels import pixel_data

    sides = [int(dicom_vendors.qlab_value(dataset, QLAB_SLICES, "<I")), dataset.Rows, dataset.Columns]
    limits.check_shape(path, count, sides)
    limits.check_memory(path, [count, *sides], 1)
    if dataset.file_meta.TransferSyntaxUID.is_encapsulated or dataset.get("BitsAllocated", 8) != 8:
        raise FileError(path, "was re-encoded after QLAB wrote it; use the Cartesian export itself.")
    frames = np.empty((count, *sides), np.uint8)
    with pixel_data(path, dataset) as file:
        if file.readinto(frames.data) != frames.size:  # type: ignore[attr-defined]
            raise FileError(path, limits.DAMAGED)
    spacing_cm = [dataset.get("PhysicalDeltaX"), dataset.get("PhysicalDeltaY")]
    spacing_cm.append(dicom_vendors.qlab_value(dataset, QLAB_SLICE_SPACING, "<d"))
    ijk_to_ras = np.diag([*(10 * np.array(spacing_cm, dtype=float)), 1.0])
    geometry = calibration.voxel_geometry(ijk_to_ras, "the Philips Cartesian header")
    return Volumes(frames=frames, **geometry, **dicom_calibration.timing(dataset, count))


FORMAT = Format("DICOM", (".dcm", ".dicom"), SIGNATURE, read_cine, read_volumes, arrange)
