"""From the paths that a user gave to named recordings, and from those to the study's pseudonyms."""

import hashlib
import os
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from echotrack.atomic import PathLike
from echotrack.errors import FileError, InputError, blaming
from echotrack.io.datasets import check_subject
from echotrack.io.formats import catalogue
from echotrack.io.readers import natural_order
from echotrack.io.tables import Row, read_rows
from echotrack.results.stored import RECORD, TRACK

ANCHORS_SUFFIX = ".anchors.csv"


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
    def anchors_beside(self) -> Path | None:
        beside = self.path.with_name(self.path.name + ANCHORS_SUFFIX)
        return beside if beside.exists() else None


def find_inputs(given: Sequence[PathLike], *, as_sequence: bool = False) -> list[Input]:
    """Files are taken as they are. Folders are searched for recordings, past any results that they hold."""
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
        files = {path for one in paths for path in (_search(one) if one.is_dir() else [one])}
        inputs = [Input(root, path) for path in natural_order(list(files))]
    if not inputs:
        raise FileError(given[0], "holds no recordings; give DICOM, video, images, NRRD, NIfTI or MetaImage.")
    return inputs


def files_under(folder: Path) -> Iterator[Path]:
    """Every file that is neither hidden nor part of a result. Links to folders are followed, once each."""
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        is_new = os.path.realpath(parent) not in seen and not {RECORD, TRACK} <= set(names)
        seen.add(os.path.realpath(parent))
        folders[:] = sorted(name for name in folders if is_new and not name.startswith((".", "__MACOSX")))
        yield from (Path(parent, name) for name in names if is_new and not name.startswith("."))


def _search(folder: Path) -> Iterator[Path]:
    return filter(catalogue.is_recording, files_under(folder))


def _recordings_in(folder: Path) -> Iterator[Path]:
    return filter(catalogue.is_recording, folder.iterdir())


def name_digest(name: str) -> str:
    """Lets a pseudonymised study find a file again without storing its name."""
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:24]


def read_subjects(path: Path, inputs: Sequence[Input]) -> list[str]:
    """Each input's pseudonym. A row names a file or folder by its path, or by enough of its end to tell it apart."""
    rows: dict[tuple[str, ...], Row] = {}
    for row in read_rows(path, ["file", "subject"]):
        parts = _parts(row.text("file"))
        if not parts or not row.text("subject"):
            raise row.error("a file or its subject is empty; fill in both.")
        with blaming(f"{path} line {row.line}"):
            check_subject(row.text("subject"))
        if rows.setdefault(parts, row).text("subject") != row.text("subject"):
            raise row.error(f"this file has another subject on line {rows[parts].line}; keep one.")

    matches = []
    for one in inputs:
        parts, depth = _parts(one.path.as_posix()), len(_parts(one.root.as_posix()))
        # The file before its folders; the path from the common folder before any other ending.
        endings = ((start, end) for end in range(len(parts), 0, -1) for start in (depth, *range(end)))
        match = next(((start, end) for start, end in endings if parts[start:end] in rows), None)
        if match is None:
            raise FileError(path, f"does not list {one.name}; add a row for it or for its folder.")
        matches.append((parts[match[0] : match[1]], parts[: match[1]]))
    for key, places in Counter(key for key, _ in set(matches)).items():
        if places > 1:
            raise rows[key].error(f"{rows[key].text('file')} is the name of {places} files or folders; give its path.")
    return [rows[key].text("subject") for key, _ in matches]


def _parts(path: str) -> tuple[str, ...]:
    return PurePosixPath(unicodedata.normalize("NFKC", path).replace("\\", "/").casefold()).parts
