"""NIfTI. nibabel reads the header: ITK would hold the data twice, and silently turn NaN into 0."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from echotrack.io import calibration
from echotrack.io.formats.base import GZIP_SIGNATURE
from echotrack.io.formats.grids import CHANNEL, SPACE, TIME, Grid, Slabs, grid_format

logging.getLogger("nibabel.global").setLevel(logging.CRITICAL)

MILLIMETRES_PER = {"meter": 1000.0, "micron": 0.001}
SCANNER_COORDINATES = 1


def read_grid(path: Path) -> Grid:
    import nibabel

    with _open(path) as file:
        start = file.read(nibabel.Nifti2Header.sizeof_hdr)
    layout: Any = nibabel.Nifti2Header if nibabel.Nifti2Header.may_contain_header(start) else nibabel.Nifti1Header
    header = layout(start[: layout.sizeof_hdr])
    shape, dtype = list(header.get_data_shape()), header.get_data_dtype()
    roles = [SPACE, SPACE, SPACE, *[TIME] * 4][: len(shape)]
    is_flat = len(shape) > 4 and shape[2] == 1
    if len(shape) > 4 and shape[4] <= 4 and (shape[3] > 1 or is_flat):
        roles[4] = CHANNEL  # otherwise this is time, stored as a vector
    while len(shape) > 2 and shape[-1] == 1:
        shape, roles = shape[:-1], roles[:-1]
    if dtype.names:
        shape, roles, dtype = [len(dtype.names), *shape], [CHANNEL, *roles], np.dtype(np.uint8)
    space_unit, time_unit = header.get_xyzt_units()
    ijk_to_ras = _ijk_to_ras(header)
    ijk_to_ras[:3] *= MILLIMETRES_PER.get(space_unit, 1.0)
    steps = header["pixdim"]
    return Grid(
        path=path,
        source="the NIfTI header",
        shape=shape[::-1],
        roles=roles[::-1],
        item_bytes=dtype.itemsize,
        open_slabs=partial(_open_slabs, path, header, dtype, shape[::-1]),
        ijk_to_ras=ijk_to_ras,
        timing=lambda count: calibration.even_timing(count, steps[4], time_unit, "the NIfTI time step", steps[1:4]),
    )


def _open(path: Path) -> Any:
    from isal import igzip

    with path.open("rb") as file:
        is_gzipped = file.read(2) == GZIP_SIGNATURE
    return igzip.open(path) if is_gzipped else path.open("rb")


def _ijk_to_ras(header: Any) -> np.ndarray:
    """Where the two transforms differ, take the one that ITK takes, so that points fit the volume in Slicer."""
    if header["qform_code"] > 0 and header["sform_code"] != SCANNER_COORDINATES:
        return header.get_qform()
    if header["sform_code"] > 0:
        return header.get_sform()
    return calibration.LPS_TO_RAS @ np.diag([*header["pixdim"][1:4], 1.0])


def _open_slabs(path: Path, header: Any, dtype: np.dtype, shape: list[int]) -> Callable[[int], np.ndarray]:
    file = _open(path)
    file.seek(max(header.get_data_offset(), header.single_vox_offset))
    slabs = Slabs(path, file, dtype, shape)
    slope, intercept = header.get_slope_inter()
    if slope is None or (slope, intercept) == (1, 0):
        return slabs
    return lambda number: slabs(number) * np.float32(slope) + np.float32(intercept)


FORMAT = grid_format("NIfTI", (".nii", ".nii.gz"), rb".{344}n\+1\x00|....n\+2\x00", read_grid)
