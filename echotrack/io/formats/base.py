"""What a file format declares. Its module imports its library only inside the functions that read."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np

from echotrack.errors import USE_FETAL, FileError
from echotrack.io import calibration, limits
from echotrack.recordings import Cine, Frames, Volumes

GZIP_SIGNATURE = b"\x1f\x8b"
IS_3D = "holds 3D volumes, not a 2D cine"


def refuse_as_2d(path: Path) -> NoReturn:
    raise FileError(path, "is a 2D recording, not a volume", USE_FETAL)


class Arrangement(NamedTuple):
    """How several files, or the images in one, make one recording."""

    order: list[int]  # by time and, within a volume, by slice
    timing: Mapping[str, Any]
    slices: int = 1  # in each volume, where the images are slices
    geometry: Mapping[str, Any] = {}  # of those volumes

    def volumes(self, path: Path, images: Frames) -> Volumes:
        """From grey `images`, (N, rows, cols) in the order in which they are stored."""
        shape = (len(self.order) // self.slices, self.slices, *images.shape[1:])
        limits.check_shape(path, shape[0], shape[1:])
        limits.check_memory(path, shape, 1)
        return Volumes(frames=images[np.array(self.order)].reshape(shape), **self.timing, **self.geometry)


def as_named(paths: Sequence[Path]) -> Arrangement:
    return Arrangement(list(range(len(paths))), calibration.no_timing())


class Format(NamedTuple):
    """One kind of file that holds recordings."""

    title: str  # as it stands in a sentence
    suffixes: tuple[str, ...]  # a file with one of these but without the signature is damaged
    signature: bytes  # a regular expression for the first bytes: scanners often give DICOM no extension
    read_cine: Callable[[Path, bool], Cine]  # given whether the user says that a volume's slices are frames
    read_volumes: Callable[[Path], Volumes] = refuse_as_2d
    arrange: Callable[[Sequence[Path]], Arrangement] = as_named  # given several files, in natural order
    data_files: Callable[[Path], list[Path]] = lambda path: []  # those that a detached header names
