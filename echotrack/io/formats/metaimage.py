"""MetaImage (.mha, .mhd), through SimpleITK."""

import math
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from echotrack.errors import FileError
from echotrack.io import calibration, limits
from echotrack.io.formats.grids import (
    CHANNEL,
    MAX_HEADER_BYTES,
    SPACE,
    TIME,
    Grid,
    data_file,
    grid_format,
    if_counted,
    plus_timing,
)

CHUNK_BYTES = 2**16


def read_grid(path: Path) -> Grid:
    import SimpleITK

    header, data_start = _header(path)
    with limits.decoding(path, "has a path that is not valid Unicode; rename it."):
        str(path).encode()  # SimpleITK would abort
    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO("MetaImageIO")
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    shape, dimension, components = list(reader.GetSize()), reader.GetDimension(), reader.GetNumberOfComponents()
    stamped = plus_timing(header)
    is_listed = stamped is not None or header.get("Kinds", "").endswith("list")
    spatial = min(dimension - (is_listed and dimension > 2), 3)
    roles = [SPACE] * spatial + [TIME] * (dimension - spatial)
    if components > 1:
        is_colour = components <= 4 and (spatial != 3 or dimension > 3 or shape[2] == 1)
        shape, roles = [components, *shape], [CHANNEL if is_colour else TIME, *roles]
    item_bytes = SimpleITK.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()

    def open_slabs() -> Callable[[int], np.ndarray]:
        limits.check_memory(path, shape, 2 * item_bytes)
        _require_whole(path, header, data_start, math.prod(shape) * item_bytes)
        image = reader.Execute()
        return lambda number: SimpleITK.GetArrayViewFromImage(image)[number].copy()

    spacing = np.array(reader.GetSpacing())
    ijk_to_lps = np.eye(4)
    ijk_to_lps[:spatial, :spatial] = (np.reshape(reader.GetDirection(), (dimension, -1)) * spacing)[:spatial, :spatial]
    ijk_to_lps[:spatial, 3] = reader.GetOrigin()[:spatial]

    def timing(count: int) -> dict[str, Any]:
        step = spacing[spatial] if dimension > spatial else 0.0
        even = calibration.even_timing(count, step, "", "the MetaImage time step", spacing[:spatial].tolist())
        return even if stamped is None else if_counted(stamped, count)

    return Grid(
        path=path,
        source="the MetaImage header",
        shape=shape[::-1],
        roles=roles[::-1],
        item_bytes=item_bytes,
        open_slabs=open_slabs,
        ijk_to_ras=calibration.LPS_TO_RAS @ ijk_to_lps,
        timing=timing,
        detached="" if header["ElementDataFile"].upper() == "LOCAL" else header["ElementDataFile"],
    )


def _header(path: Path) -> tuple[dict[str, str], int]:
    """The header's fields and where it ends. ITK aborts the process on a bad count of axes, so it never sees one."""
    header: dict[str, str] = {}
    with path.open("rb") as file:
        while "ElementDataFile" not in header:
            key, value = file.readline(MAX_HEADER_BYTES - file.tell()).decode(errors="surrogateescape").split("=", 1)
            header[key.strip()] = value.strip()
        if not 2 <= int(header["NDims"]) == len(header["DimSize"].split()) <= 5 or "ElementType" not in header:
            raise FileError(path, limits.DAMAGED)
        return header, file.tell()


def _require_whole(path: Path, header: dict[str, str], start: int, expected_bytes: int) -> None:
    """ITK passes over data that is cut short or fails its checksum, and gives whatever it got."""
    name = header["ElementDataFile"]
    if name.startswith("LIST") or "%" in name or header.get("BinaryData", "").lower() == "false":
        raise FileError(path, "keeps its pixels as text or as slices; save it as one .mha file.")
    data_path, start = (path, start) if name.upper() == "LOCAL" else (data_file(path, name), 0)
    with data_path.open("rb") as file:
        file.seek(max(int(header.get("HeaderSize", 0)), start))
        if header.get("CompressedData", "").lower() in ("true", "1"):
            inflater = zlib.decompressobj()
            held = sum(len(inflater.decompress(chunk)) for chunk in iter(lambda: file.read(CHUNK_BYTES), b""))
            is_whole = inflater.eof and held >= expected_bytes
        else:
            is_whole = data_path.stat().st_size - file.tell() >= expected_bytes
    if not is_whole:
        raise FileError(path, limits.DAMAGED)


FORMAT = grid_format("MetaImage", (".mha", ".mhd"), rb"(ObjectType|NDims) *=", read_grid)
