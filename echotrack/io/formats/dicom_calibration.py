"""Time and spacing from an ultrasound DICOM header."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from echotrack.io import calibration

if TYPE_CHECKING:
    from pydicom import Dataset

SPATIAL_2D, TISSUE, COLOUR_FLOW, CENTIMETRES = 1, 1, 2, 3


def numbers(dataset: Dataset, key: Any) -> np.ndarray:
    """An element's values. One that is missing, empty or not numeric has none."""
    try:
        value = dataset[key].value
        return np.array([] if value is None else value, dtype=float, ndmin=1)
    except (KeyError, ValueError, TypeError):
        return np.empty(0)


def in_group(dataset: Dataset, frame: int, sequence: str, keyword: str) -> np.ndarray:
    """An element's values in a functional group of an enhanced file: the frame's own, or else the shared one."""
    own = (dataset.get("PerFrameFunctionalGroupsSequence") or [])[frame : frame + 1]
    groups = [*own, *(dataset.get("SharedFunctionalGroupsSequence") or [])]
    return next((numbers(item, keyword) for group in groups for item in group.get(sequence) or []), np.empty(0))


def timing(dataset: Dataset, count: int) -> dict[str, Any]:
    """RecommendedDisplayFrameRate is never used: it is only a playback speed."""
    found = []
    increments_ms = numbers(dataset, "FrameTimeVector")
    # The standard's first value is a 0, not an interval. Some writers leave it out.
    if len(increments_ms) in (count, count - 1) and count > 1:
        times_s = np.cumsum([0, *increments_ms[1 - count :]]) / 1000
        found.append(calibration.timing(times_s, "DICOM FrameTimeVector"))
    elif len(increments_ms) and count > 1:
        found.append(calibration.no_timing(f"DICOM FrameTimeVector has {len(increments_ms)} values for {count} frames"))
    if "PerFrameFunctionalGroupsSequence" in dataset:
        offset = ("TemporalPositionSequence", "TemporalPositionTimeOffset")
        offsets = [in_group(dataset, frame, *offset) for frame in range(count)]
        if len(times_s := np.hstack(offsets)) == count:
            found.append(calibration.timing(times_s, "DICOM TemporalPositionTimeOffset"))
    for interval_ms in numbers(dataset, "FrameTime")[:1]:
        found.append(calibration.timing(np.arange(count) * interval_ms / 1000, "DICOM FrameTime"))
    for rate in numbers(dataset, "CineRate")[:1]:
        found.append(calibration.timing(np.arange(count) / (rate or np.nan), "DICOM CineRate"))
    return calibration.first_known(found)


def spacing(dataset: Dataset) -> dict[str, Any]:
    regions = _tissue_regions(dataset)
    if not regions:
        enhanced = in_group(dataset, 0, "PixelMeasuresSequence", "PixelSpacing")
        if len(row_then_column := enhanced if len(enhanced) else numbers(dataset, "PixelSpacing")) == 2:
            return calibration.pixel_spacing(row_then_column[1], row_then_column[0], "DICOM PixelSpacing")
        return calibration.no_pixel_spacing()
    if _overrun(dataset, regions):
        return calibration.no_pixel_spacing("the DICOM ultrasound region overruns the image, which was resized")
    spacings_mm = 10 * np.abs([(region.PhysicalDeltaX, region.PhysicalDeltaY) for region in regions])
    if not np.allclose(spacings_mm, spacings_mm[0], rtol=0.005):
        return calibration.no_pixel_spacing("the DICOM ultrasound regions have different scales")
    return calibration.pixel_spacing(spacings_mm[0, 0], spacings_mm[0, 1], "the DICOM ultrasound region")


def aspect(dataset: Dataset) -> float:
    """A pixel's height over its width."""
    ratio = numbers(dataset, "PixelAspectRatio")
    return float(ratio[0] / ratio[1]) if len(ratio) == 2 and 0 < ratio.max() < 4 * ratio.min() else 1.0


def scan_box(dataset: Dataset) -> tuple[int, int, int, int] | None:
    """The box round the tissue regions. A scanner writes the patient's name outside it."""
    regions = _tissue_regions(dataset)
    if not regions or _overrun(dataset, regions):
        return None
    left, top, right, bottom = zip(*map(_corners, regions), strict=True)
    return (min(left), min(top), max(right), max(bottom)) if max(right) > min(left) and max(bottom) > min(top) else None


def _tissue_regions(dataset: Dataset) -> list[Dataset]:
    """Other regions are ECG traces, M-modes and spectra."""
    regions = [
        region
        for region in dataset.get("SequenceOfUltrasoundRegions") or []
        if region.get("RegionSpatialFormat") == SPATIAL_2D
        and region.get("RegionDataType") in (TISSUE, COLOUR_FLOW)
        and region.get("PhysicalUnitsXDirection") == region.get("PhysicalUnitsYDirection") == CENTIMETRES
        and region.get("PhysicalDeltaX")
        and region.get("PhysicalDeltaY")
    ]
    return [region for region in regions if region.RegionDataType == TISSUE] or regions


def _corners(region: Dataset) -> list[int]:
    return [int(region.get(f"RegionLocation{corner}") or 0) for corner in ("MinX0", "MinY0", "MaxX1", "MaxY1")]


def _overrun(dataset: Dataset, regions: list[Dataset]) -> bool:
    return any(right > dataset.Columns or bottom > dataset.Rows for _, _, right, bottom in map(_corners, regions))
