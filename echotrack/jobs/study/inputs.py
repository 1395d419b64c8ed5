"""From the paths that a user gave to named recordings."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from echotrack.atomic import PathLike
from echotrack.errors import FileError, InputError
from echotrack.io import readers
from echotrack.io.formats import catalogue
from echotrack.io.readers import natural_order
from echotrack.jobs.study.folder import REGISTER
from echotrack.results.stored import RECORD, THUMBNAIL, TRACK

ANCHORS_SUFFIX = ".anchors.csv"
DETACHED_HEADERS = (".mhd", ".nhdr")


@dataclass(frozen=True)
class Input:
    """One recording."""

    root: Path  # the inputs' common folder
    path: Path  # its file, or the folder or first file of a sequence
    frames: tuple[Path, ...] = ()  # the files of a sequence

    @property
    def name(self) -> str:
        return self.path.relative_to(self.root).as_posix()

    @property
    def source(self) -> Path | list[Path]:
        """What the readers take."""
        return list(self.frames) or self.path

    @property
    def files(self) -> list[Path]:
        """All that hold its pixels."""
        named = list(self.frames) or [self.path]
        headers = [path for path in named if path.suffix.lower() in DETACHED_HEADERS]
        with suppress(FileError):  # reading it will say what is wrong
            return named + [path for header in headers for path in catalogue.files_of(header)[1:]]
        return named

    @property
    def anchors_beside(self) -> Path | None:
        beside = self.path.with_name(self.path.name + ANCHORS_SUFFIX)
        return beside if beside.exists() else None


def find_inputs(
    given: Sequence[PathLike], *, as_sequence: bool = False, notify: Callable[[str], None] = lambda notice: None
) -> list[Input]:
    """Files are taken as they are. Folders are searched for recordings, past any results that they hold.

    `notify` hears of each file that looks like a recording and is not taken.
    """
    paths = [Path(os.path.abspath(path)) for path in given]  # noqa: PTH100, a link keeps its own name
    if as_sequence:
        frames = [path for one in paths for path in (_recordings_in(one) if one.is_dir() else [one])]
        first = paths[0] if paths[0].is_dir() else natural_order(paths)[0]
        inputs = [Input(first.parent, first, tuple(natural_order(frames)))] if frames else []
    else:
        try:
            root = Path(os.path.commonpath([path if path.is_dir() else path.parent for path in paths]))
        except ValueError as error:
            raise InputError("The inputs are on different drives; track those of one drive at a time.") from error
        files = {path for one in paths for path in (_search(one, notify) if one.is_dir() else [one])}
        inputs = [Input(root, path) for path in natural_order(list(files))]
    if not inputs:
        raise FileError(given[0], f"holds no recordings; give {catalogue.FORMAT_TITLES}.")
    return inputs


def files_under(folder: Path) -> Iterator[Path]:
    """Every file that is neither hidden nor part of a result, be that result whole or not."""
    for path in readers.files_under(folder, unless_holding={RECORD, TRACK}):
        if path.name != THUMBNAIL or not any((parent / REGISTER).exists() for parent in path.parents):
            yield path


def _search(folder: Path, notify: Callable[[str], None]) -> Iterator[Path]:
    for path in files_under(folder):
        if catalogue.is_recording(path):
            yield path
        elif problem := catalogue.why_not_read(path) if path.exists() else "is a link to nothing, and is passed over.":
            notify(f"{path} {problem}")


def _recordings_in(folder: Path) -> Iterator[Path]:
    return filter(catalogue.is_recording, folder.iterdir())
