"""NRRD, and with it Slicer's sequences in their old, new and colour layouts."""

import bz2
import io
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from echotrack.io import calibration, limits
from echotrack.io.formats.grids import (
    CHANNEL,
    MAX_HEADER_BYTES,
    SPACE,
    TIME,
    Grid,
    Slabs,
    data_file,
    grid_format,
    if_counted,
    plus_timing,
)

UNTRUSTED_TIMES = "EchoTrack.TimesAreAVideos"  # in a dataset's case that came from a video
# MultiVolume also stacks frames by echo, repetition and inversion time, which are settings and not moments.
MULTIVOLUME_CLOCKS = ("TriggerTime", "AcquisitionTime", "SeriesTime", "ContentTime", "Time")
MILLIMETRES_PER = {"": 1.0, "mm": 1.0, "cm": 10.0, "m": 1000.0, "um": 0.001, "microns": 0.001}


def read_grid(path: Path) -> Grid:
    import nrrd

    with path.open("rb") as file:
        header = nrrd.read_header(iter(lambda: file.readline(MAX_HEADER_BYTES - file.tell()), b""))
        data_start = file.tell()
    sizes = [int(size) for size in header["sizes"]]
    roles, dtype = _roles(header, sizes), _dtype(header)
    ijk_to_ras = _ijk_to_ras(header, [axis for axis, role in enumerate(roles) if role == SPACE][:3])
    return Grid(
        path=path,
        source="the NRRD header",
        shape=sizes[::-1],
        roles=roles[::-1],
        item_bytes=dtype.itemsize,
        open_slabs=partial(_open_slabs, path, header, data_start, dtype),
        ijk_to_ras=ijk_to_ras,
        timing=partial(_timing, header, roles, np.linalg.norm(ijk_to_ras[:3, :3], axis=0)),
        times_trusted=UNTRUSTED_TIMES not in header,
        detached=_detached(header),
    )


def _dtype(header: Mapping[str, Any]) -> np.dtype:
    """pynrrd keeps its table of types private, so it is asked to read one value."""
    import nrrd

    one_value = {"type": header["type"], "endian": header.get("endian"), "dimension": 1, "sizes": np.array([1])}
    return nrrd.read_data({**one_value, "encoding": "raw"}, io.BytesIO(bytes(8))).dtype


def _roles(header: Mapping[str, Any], sizes: list[int]) -> list[str]:
    """Fastest axis first. The number in Slicer's `axis N index values` is wrong for colour, so `kinds` decides."""
    kinds = [kind.lower() for kind in header.get("kinds", ["none"] * len(sizes))]
    directions = header.get("space directions", np.ones((len(sizes), 1)))
    is_spatial = [
        kind in ("domain", "space", "none", "???") and bool(np.isfinite(direction).all())
        for kind, direction, _ in zip(kinds, directions, sizes, strict=True)
    ]
    space = [axis for axis, spatial in enumerate(is_spatial) if spatial][:3]
    others = [axis for axis in range(len(sizes)) if axis not in space]
    roles = [SPACE if axis in space else CHANNEL if "color" in kinds[axis] else TIME for axis in range(len(sizes))]
    # Writers call both colour and time a vector.
    if others and kinds[others[0]] not in ("list", "time") and sizes[others[0]] <= 4:
        is_flat = sum(sizes[axis] > 1 for axis in space) < 3
        if len(others) > 1 or (is_flat and others[0] == 0 and _index_values(header) is None):
            roles[others[0]] = CHANNEL
    return roles


def _ijk_to_ras(header: Mapping[str, Any], space: list[int]) -> np.ndarray:
    matrix = np.eye(4)
    if "space directions" in header:
        directions = np.asarray(header["space directions"])[space, :3].T
        matrix[:3, : len(space)] = 0
        matrix[: len(directions), : len(space)] = directions
        units = header.get("space units", [])[:1]
    else:
        spacings = header.get("spacings", np.ones(len(header["sizes"])))
        matrix[: len(space), : len(space)] = np.diag(np.nan_to_num(spacings[space], nan=1.0))
        units = [header["units"][axis] for axis in space[:1] if "units" in header]
    origin = header.get("space origin", [])[:3]
    matrix[: len(origin), 3] = origin
    matrix[:3] *= MILLIMETRES_PER.get("".join(units).lower(), np.nan)
    name = header.get("space", "").lower()
    is_right, is_anterior = name.startswith(("right", "ras")), "anterior" in name or name.startswith(("ras", "las"))
    return np.diag([1.0 if is_right else -1.0, 1.0 if is_anterior else -1.0, 1.0, 1.0]) @ matrix


def _detached(header: Mapping[str, Any]) -> str:
    return header.get("data file", header.get("datafile", ""))


def _index_values(header: Mapping[str, Any]) -> str | None:
    return next((value for key, value in header.items() if key.endswith(" index values")), None)


def _multivolume_timing(header: Mapping[str, Any]) -> dict[str, Any] | None:
    if "MultiVolume.FrameLabels" not in header:
        return None
    unit = header.get("MultiVolume.FrameIdentifyingDICOMTagUnits", "").lower()
    clock = header.get("MultiVolume.FrameIdentifyingDICOMTagName", "Time")
    if unit not in calibration.SECONDS_PER or not any(name in clock.split("+") for name in MULTIVOLUME_CLOCKS):
        return calibration.no_timing("MultiVolume's frame labels are not times")
    labels = np.array(unquote(header["MultiVolume.FrameLabels"]).replace(",", " ").split(), dtype=float)
    return calibration.timing(labels * calibration.SECONDS_PER[unit], "MultiVolume's frame labels")


def _timing(header: Mapping[str, Any], roles: list[str], spacing: Any, count: int) -> dict[str, Any]:
    if TIME not in roles:
        return calibration.no_timing()
    if listed := plus_timing(header) or _multivolume_timing(header):
        return if_counted(listed, count)
    axis = roles.index(TIME)
    units = [unit.lower() for unit in header.get("units", []) if unit.lower() in calibration.SECONDS_PER]
    unit = "".join(units[:1])
    values = _index_values(header)
    if values is None:
        steps = header.get(
            "spacings", np.linalg.norm(header.get("space directions", np.zeros((len(roles), 1))), axis=1)
        )
        return calibration.even_timing(count, np.nan_to_num(steps[axis]), unit, "the NRRD time step", spacing)
    try:
        times = np.array([unquote(value) for value in values.split()], dtype=float)
    except ValueError:
        return calibration.no_timing("the sequence's index is text")
    if not unit or len(times) != count:
        return calibration.no_timing("the sequence's index is not in units of time")
    if unit == "ms" and count > 1 and np.median(np.diff(times)) < 1:
        # SlicerHeart's Image3dAPI importer writes this.
        return calibration.timing(times, "the sequence's index, labelled ms but plainly in s")
    return calibration.timing(times * calibration.SECONDS_PER[unit], "the sequence's index")


def _open_slabs(path: Path, header: Mapping[str, Any], start: int, dtype: np.dtype) -> Callable[[int], np.ndarray]:
    """pynrrd holds three copies of compressed data at once, so it reads only the rare encodings."""
    import nrrd
    from isal import igzip

    decoders: dict[str, Any] = {"raw": lambda raw: raw, "gzip": igzip.open, "gz": igzip.open, "bzip2": bz2.open}
    shape, encoding = header["sizes"][::-1], header["encoding"]
    is_plain = not any(header.get(key) for key in ("line skip", "lineskip", "byte skip", "byteskip"))
    data_path = path
    if detached := _detached(header):
        data_path, start = data_file(path, detached), 0
    if not is_plain or encoding not in decoders:
        limits.check_memory(path, shape, 3 * dtype.itemsize)
        return nrrd.read(str(path), index_order="C")[0].__getitem__
    return Slabs(path, decoders[encoding](_Payload(data_path.open("rb"), start)), dtype, shape)


class _Payload:
    """The part of a file after its header. A decompressor rewinds to byte 0 of what it is given."""

    def __init__(self, file: Any, start: int) -> None:
        self._file, self._start = file, start
        self.read, self.readinto, self.close, self.seekable = file.read, file.readinto, file.close, file.seekable
        file.seek(start)

    def seek(self, offset: int) -> None:
        self._file.seek(self._start + offset)

    def tell(self) -> int:
        return self._file.tell() - self._start

    def __del__(self) -> None:
        self.close()


FORMAT = grid_format("NRRD", (".nrrd", ".nhdr"), rb"NRRD000", read_grid)
