"""What a file format declares. Its module imports its library only inside the functions that read."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, NoReturn

from echotrack.errors import USE_FETAL, FileError
from echotrack.recordings import Cine, Volumes

IS_3D = "holds 3D volumes, not a 2D cine"


def refuse_as_2d(path: Path) -> NoReturn:
    raise FileError(path, "is a 2D recording, not a volume", USE_FETAL)


class Format(NamedTuple):
    """One kind of file that holds recordings."""

    title: str  # as it stands in a sentence
    suffixes: tuple[str, ...]  # a file with one of these but without the signature is damaged
    signature: bytes  # a regular expression for the first bytes: scanners often give DICOM no extension
    read_cine: Callable[[Path, bool], Cine]  # given whether the user says that a volume's slices are frames
    read_volumes: Callable[[Path], Volumes] = refuse_as_2d
