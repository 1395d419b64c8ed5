"""Where and when each DICOM image was taken, which tells a cine's frames from a volume's slices and orders both."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from echotrack.errors import FileError
from echotrack.io import calibration
from echotrack.io.formats.base import Arrangement
from echotrack.io.formats.dicom_calibration import in_group, numbers

if TYPE_CHECKING:
    from pydicom import Dataset

SAME_PLACE_MM = 0.01  # headers round positions
SPACING_TOLERANCE = 0.1  # of a slice's step: a larger error is a missing slice, not rounding
DAY_S = 86_400
AXIAL = np.array([1.0, 0, 0, 0, 1, 0])
FILE_CLOCKS = ("TriggerTime", "AcquisitionDateTime", "AcquisitionTime", "ContentTime")


@dataclass(frozen=True)
class Planes:
    """For each of N images, what its header says. Unknown is NaN."""

    positions_mm: np.ndarray  # (N, 3), LPS
    orientations: np.ndarray  # (N, 6): the directions of a row, then of a column
    spacing_mm: np.ndarray  # (2,): between rows, then between columns
    ranks: np.ndarray  # (N,): these rise with time
    clocks_s: dict[str, np.ndarray]  # (N,) under each source's name, best first

    @property
    def is_stack(self) -> bool:
        """Whether the images are parallel slices through a volume."""
        is_parallel = np.allclose(self.orientations, self.orientations[0], atol=1e-3)
        return bool(is_parallel and np.ptp(self._depths_mm) > SAME_PLACE_MM)

    @property
    def _depths_mm(self) -> np.ndarray:
        return self.positions_mm @ np.cross(self.orientations[0, :3], self.orientations[0, 3:])

    def arranged(self, path: Path) -> Arrangement:
        """The images in order of time and, within a volume, of depth."""
        in_time = np.argsort(self.ranks, kind="stable")
        if not self.is_stack:
            return Arrangement(in_time.tolist(), self._timing(in_time))
        by_depth = np.argsort(self._depths_mm, kind="stable")
        levels = np.split(by_depth, np.flatnonzero(np.diff(self._depths_mm[by_depth]) > SAME_PLACE_MM) + 1)
        places = self.positions_mm[[level[0] for level in levels]]
        step = (places[-1] - places[0]) / max(len(levels) - 1, 1)
        misplaced_mm = np.linalg.norm(np.diff(places, axis=0) - step, axis=1).max(initial=0)
        if len({len(level) for level in levels}) > 1 or misplaced_mm > SPACING_TOLERANCE * np.linalg.norm(step):
            raise FileError(path, "holds slices that are unevenly spaced, or some are missing; export it again, whole.")
        order = np.array([in_time[np.isin(in_time, level)] for level in levels]).T  # (volumes, slices)
        along_row, along_column = self.orientations[0].reshape(2, 3) * self.spacing_mm[::-1, None]
        ijk_to_lps = np.vstack([np.column_stack([along_row, along_column, step, places[0]]), [0, 0, 0, 1]])
        geometry = calibration.voxel_geometry(calibration.LPS_TO_RAS @ ijk_to_lps, "the DICOM slices' positions")
        return Arrangement(order.ravel().tolist(), self._timing(order[:, 0]), len(levels), geometry)

    def _timing(self, order: np.ndarray) -> dict[str, Any]:
        found = [
            # The content's time may be when the file was written.
            calibration.timing(times_s[order], f"DICOM {name}") | {"times_trusted": name != "ContentTime"}
            for name, times_s in self.clocks_s.items()
            if np.isfinite(times_s).all()
        ]
        return calibration.first_known(found)


def planes_of_files(datasets: Sequence[Dataset]) -> Planes:
    """Of files with one image each. With no numbers or times of their own, they stay in the order given."""
    clocks_s = {name: _past_midnight([_seconds(dataset, name) for dataset in datasets]) for name in FILE_CLOCKS}
    instances = np.array([_padded(numbers(dataset, "InstanceNumber"), 1)[0] for dataset in datasets])
    distinct = [one for one in (instances, *clocks_s.values()) if len(np.unique(one[np.isfinite(one)])) == len(one)]
    by_frame_time = instances * _padded(numbers(datasets[0], "FrameTime"), 1) / 1000
    # Slices that are numbered afresh in each volume share their numbers, and those of one volume share its time.
    varying = [one for one in clocks_s.values() if np.ptp(one) > 0]
    return Planes(
        positions_mm=np.array([_padded(numbers(dataset, "ImagePositionPatient"), 3) for dataset in datasets]),
        orientations=np.array([_orientation(numbers(dataset, "ImageOrientationPatient")) for dataset in datasets]),
        spacing_mm=_padded(numbers(datasets[0], "PixelSpacing"), 2),
        ranks=[*distinct, *varying, np.arange(len(datasets))][0],
        clocks_s={"TriggerTime": clocks_s["TriggerTime"], "FrameTime": by_frame_time, **clocks_s},
    )


def planes_of_frames(dataset: Dataset, frames: Sequence[int]) -> Planes:
    """Of these frames of an enhanced file, which describes each in its functional groups."""

    def each(size: int, *places: tuple[str, str]) -> np.ndarray:
        found = (np.hstack([in_group(dataset, frame, *place) for place in places]) for frame in frames)
        return np.array([_padded(values[:size], size) for values in found])

    times_s = each(1, ("TemporalPositionSequence", "TemporalPositionTimeOffset"))[:, 0]
    indices = each(1, ("FrameContentSequence", "TemporalPositionIndex"))[:, 0]
    orientations = each(
        6,
        ("PlaneOrientationSequence", "ImageOrientationPatient"),
        ("PlaneOrientationVolumeSequence", "ImageOrientationVolume"),
    )
    return Planes(
        positions_mm=each(
            3, ("PlanePositionSequence", "ImagePositionPatient"), ("PlanePositionVolumeSequence", "ImagePositionVolume")
        ),
        orientations=np.where(np.isnan(orientations), AXIAL, orientations),
        spacing_mm=each(2, ("PixelMeasuresSequence", "PixelSpacing"))[0],
        ranks=times_s if np.isfinite(times_s).all() else np.nan_to_num(indices),
        clocks_s={"TemporalPositionTimeOffset": times_s},
    )


def tissue_frames(dataset: Dataset, count: int) -> list[int]:
    """An Enhanced US Volume keeps flow in frames of its own, among the grey ones."""
    groups = dataset.get("PerFrameFunctionalGroupsSequence") or []
    types = [[item.get("DataType") for item in group.get("ImageDataTypeSequence", [])] for group in groups[:count]]
    return [number for number, found in enumerate(types) if found == ["TISSUE_INTENSITY"]] or list(range(count))


def _seconds(dataset: Dataset, keyword: str) -> float:
    """Since the trigger or since midnight."""
    if keyword == "TriggerTime":
        return float(_padded(numbers(dataset, keyword), 1)[0] / 1000)
    text = str(dataset.get(keyword) or "")[8 if keyword.endswith("DateTime") else 0 :]
    try:
        return 3600 * int(text[:2]) + 60 * int(text[2:4]) + float(text[4:].split("+")[0].split("-")[0])
    except ValueError:
        return np.nan


def _past_midnight(times_s: Sequence[float]) -> np.ndarray:
    """A clock that started again during the recording counts on."""
    clock_s = np.array(times_s)
    return clock_s + DAY_S * (clock_s < clock_s.max() - DAY_S / 2)


def _orientation(values: np.ndarray) -> np.ndarray:
    return values if len(values) == 6 else AXIAL


def _padded(values: np.ndarray, size: int) -> np.ndarray:
    return values if len(values) == size else np.full(size, np.nan)
