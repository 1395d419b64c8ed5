"""MetaImage (.mha, .mhd). ITK's reader passes over damage in compressed data, and holds a long clip in memory."""

import io
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from isal import isal_zlib

from echotrack.errors import FileError
from echotrack.io import calibration
from echotrack.io.formats.grids import CHANNEL, MAX_HEADER_BYTES, SPACE, TIME, Grid, Slabs, data_file

TYPES = {"CHAR": "i1", "SHORT": "i2", "INT": "i4", "LONG": "i4", "LONG_LONG": "i8", "FLOAT": "f4", "DOUBLE": "f8"}
TYPES |= {f"U{name}": code.replace("i", "u") for name, code in TYPES.items()}
CHUNK_BYTES = 2**20


def read_grid(path: Path) -> Grid:
    header: dict[str, str] = {}
    with path.open("rb") as file:
        while "ElementDataFile" not in header:
            key, value = file.readline(MAX_HEADER_BYTES - file.tell()).decode(errors="surrogateescape").split("=", 1)
            header[key.strip()] = value.strip()
        data_start = file.tell()
    shape = [int(size) for size in header["DimSize"].split()]
    dimension, spatial = len(shape), min(len(shape), 3)
    roles = [SPACE] * spatial + [TIME] * (dimension - spatial)
    if (components := int(header.get("ElementNumberOfChannels", 1))) > 1:
        is_colour = components <= 4 and (dimension != 3 or shape[2] == 1)
        shape, roles = [components, *shape], [CHANNEL if is_colour else TIME, *roles]
    is_big_endian = _is_set(header, "BinaryDataByteOrderMSB") or _is_set(header, "ElementByteOrderMSB")
    dtype = np.dtype("<>"[is_big_endian] + TYPES[header["ElementType"].removeprefix("MET_").removesuffix("_ARRAY")])

    spacing = _numbers(header, ["ElementSpacing", "ElementSize"], np.ones(dimension))
    directions = _numbers(header, ["TransformMatrix", "Rotation", "Orientation"], np.eye(dimension)).T * spacing
    ijk_to_lps = np.eye(4)
    ijk_to_lps[:spatial, :spatial] = directions[:spatial, :spatial]
    ijk_to_lps[:spatial, 3] = _numbers(header, ["Offset", "Position", "Origin"], np.zeros(dimension))[:spatial]
    step = spacing[3] if dimension > 3 else 0.0
    return Grid(
        path=path,
        source="the MetaImage header",
        shape=shape[::-1],
        roles=roles[::-1],
        item_bytes=dtype.itemsize,
        open_slabs=partial(_open_slabs, path, header, data_start, dtype, shape[::-1]),
        ijk_to_ras=calibration.LPS_TO_RAS @ ijk_to_lps,
        timing=lambda count: calibration.even_timing(count, step, "", "the MetaImage time step", spacing[:3]),
    )


def _is_set(header: Mapping[str, str], key: str) -> bool:
    return header.get(key, "").lower() in ("true", "1")


def _numbers(header: Mapping[str, str], synonyms: list[str], default: np.ndarray) -> Any:
    given = [header[key] for key in synonyms if key in header]
    return np.array(given[0].split(), dtype=float).reshape(default.shape) if given else default


def _open_slabs(path: Path, header: Mapping[str, str], start: int, dtype: np.dtype, shape: list[int]) -> Slabs:
    name, skipped = header["ElementDataFile"], int(header.get("HeaderSize", 0))
    if name.startswith("LIST") or "%" in name or skipped < 0 or header.get("BinaryData", "").lower() == "false":
        raise FileError(path, "keeps its pixels as text, as slices or at an unstated offset; save it as one .mha file.")
    is_local = name.upper() == "LOCAL"
    file = (path if is_local else data_file(path, name)).open("rb")
    file.seek(skipped or start * is_local)
    return Slabs(path, _Inflating(file) if _is_set(header, "CompressedData") else file, dtype, shape)


class _Inflating:
    """A zlib stream as a file, which the standard library offers only for gzip."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._file, self._start, self.close = file, file.tell(), file.close
        self._inflater, self._position = isal_zlib.decompressobj(), 0

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        if position < self._position:
            self._file.seek(self._start)
            self._inflater, self._position = isal_zlib.decompressobj(), 0
        while self._position < position and self.read(min(position - self._position, CHUNK_BYTES)):
            pass

    def read(self, size: int) -> bytes:
        """At most `size` bytes, and none only at the end."""
        while not self._inflater.eof:
            compressed = self._inflater.unconsumed_tail or self._file.read(CHUNK_BYTES // 16)
            if inflated := self._inflater.decompress(compressed, size):
                self._position += len(inflated)
                return inflated
            if not compressed and not self._inflater.eof:
                raise EOFError
        return b""

    def readinto(self, buffer: np.ndarray) -> int:
        filled = 0
        while filled < len(buffer) and (inflated := self.read(len(buffer) - filled)):
            buffer[filled : filled + len(inflated)] = np.frombuffer(inflated, np.uint8)
            filled += len(inflated)
        return filled
