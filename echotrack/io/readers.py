"""Reads a recording from whatever holds it. A format's library is imported only when a file needs it."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from echotrack.atomic import PathLike
from echotrack.errors import USE_TEE, FileError, InputError
from echotrack.io import calibration, limits
from echotrack.io.formats import catalogue
from echotrack.io.formats.base import Arrangement, as_named
from echotrack.io.lazy import LazyFrames
from echotrack.io.pixels import Window, colour_of
from echotrack.recordings import Cine, Recording, Volumes

Name = TypeVar("Name", Path, str)
Source = PathLike | Sequence[PathLike]
MOST_LABELS, FEWEST_GREY_LEVELS = 16, 64  # distinct values in a mask, and in speckle
SAMPLED_PIXELS = 50_000  # enough to count them


def read_recording(kind: str, source: Source) -> Recording:
    """`read_cine` for the kind "fetal", `read_volumes` for "tee"."""
    return read_cine(source) if kind == "fetal" else read_volumes(source)


def read_cine(source: Source) -> Cine:
    """A 2D recording from one file, or from a folder or list of files that are its frames.

    DICOM files are ordered by their own numbers and times, and others by name. Frames are decoded when they are asked
    for. Raises `InputError` for anything that is not a readable cine.
    """
    paths, is_sequence = _files(source)
    if len(paths) == 1:
        return _cine(paths[0], slices_are_frames=is_sequence)
    arrangement = _arrangement(paths)
    if arrangement.slices > 1:
        raise FileError(paths[0].parent, "holds the slices of a 3D volume, not the frames of a cine", USE_TEE)
    return _joined([paths[place] for place in arrangement.order], arrangement.timing, are_frames=True)


def read_volumes(source: Source) -> Volumes:
    """A 3D recording from one file, or from a folder or list of files with one volume or one DICOM slice each.

    Raises `InputError` for anything that is not a readable volume.
    """
    paths, _ = _files(source)
    if len(paths) == 1:
        return _volumes(paths[0])
    arrangement = _arrangement(paths)
    if arrangement.slices > 1:
        return arrangement.volumes(paths[0].parent, _joined(paths, calibration.no_timing(), are_frames=False).frames)
    paths = [paths[place] for place in arrangement.order]
    first = _volumes(paths[0])
    shape = (len(paths), *first.frames.shape[1:])
    limits.check_shape(paths[0].parent, shape[0], shape[1:])
    limits.check_memory(paths[0].parent, shape, 1)
    frames, ranges = np.empty(shape, np.uint8), []
    for number, path in enumerate(paths):
        one = _volumes(path) if number else first
        _require_one_like(path, one, first, np.allclose(one.ijk_to_ras, first.ijk_to_ras, atol=1e-3))
        frames[number] = one.frames[0]
        ranges.append(one.stored_range)
    levels = [_grey_levels(volume) for volume in frames]
    for path, own in zip(paths, levels, strict=True):
        _refuse_mask(path, own, max(levels))
    window = Window.spanning(ranges)
    for number, earlier in enumerate(ranges):
        frames[number] = window.reapply(frames[number], earlier)
    return replace(first, frames=frames, **arrangement.timing)


def natural_order(paths: Sequence[Name]) -> list[Name]:
    """frame2 before frame10."""
    return sorted(paths, key=lambda path: (re.sub(r"\d+", lambda run: run[0].zfill(40), str(path).lower()), path))


def files_under(folder: Path, *, unless_holding: Set[str] = frozenset()) -> Iterator[Path]:
    """Every file that is not hidden. Links to folders are followed, once each.

    A folder that holds all the names in `unless_holding` is passed over.
    """
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        is_wanted = os.path.realpath(parent) not in seen and not (unless_holding and unless_holding <= set(names))
        seen.add(os.path.realpath(parent))
        folders[:] = sorted(name for name in folders if is_wanted and not name.startswith((".", "__MACOSX")))
        yield from (Path(parent, name) for name in names if is_wanted and not name.startswith("."))


def _files(source: Source) -> tuple[list[Path], bool]:
    given = [Path(source)] if isinstance(source, str | os.PathLike) else [Path(path) for path in source]
    paths = [
        found
        for path in given
        for found in (filter(catalogue.is_recording, path.iterdir()) if path.is_dir() else [path])
    ]
    if not paths:
        raise FileError(given[0], "holds no frames; check the path.") if given else InputError("Give a recording.")
    return natural_order(paths), not isinstance(source, str | os.PathLike) or given[0].is_dir()


def _arrangement(paths: list[Path]) -> Arrangement:
    """A format's own order holds only if every file is in that format."""
    limits.check_shape(paths[0].parent, len(paths), [limits.MIN_SIDE] * 2)
    first = catalogue.format_of(paths[0])
    if first.arrange is as_named or any(catalogue.format_of(path) is not first for path in paths):
        return as_named(paths)
    with limits.decoding(paths[0].parent):
        return first.arrange(paths)


def _joined(paths: list[Path], timing: Mapping[str, Any], *, are_frames: bool) -> Cine:
    """Files of one image each, as a cine. A volume's outer slices are nearly empty, and must not be taken for masks."""
    first = _cine(paths[0])
    probed = (first, _cine(paths[len(paths) // 2]), _cine(paths[-1]))
    most_levels = max(_grey_levels(one.frames[0]) for one in probed)

    def read(number: int) -> Cine:
        cine = _cine(paths[number])
        _require_one_like(paths[number], cine, first, cine.mm_per_pixel == first.mm_per_pixel)
        if are_frames:
            _refuse_mask(paths[number], _grey_levels(cine.frames[0]), most_levels)
        return cine

    def rgb(number: int) -> np.ndarray:
        cine = read(number)
        return np.dstack([cine.frames[0]] * 3) if cine.colour_frames is None else cine.colour_frames[0]

    window = Window()
    if any(one.stored_range != window for one in probed):
        window = Window.spanning([read(number).stored_range for number in range(len(paths))])

    def grey(number: int) -> np.ndarray:
        cine = read(number)
        return window.reapply(cine.frames[0], cine.stored_range)

    colour = colour_of(paths[0], rgb, len(paths), timing["times_s"])
    return replace(first, frames=LazyFrames(paths[0], grey, len(paths)), **colour, **timing)


def _grey_levels(image: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(image.ravel()[:: image.size // SAMPLED_PIXELS | 1])))


def _refuse_mask(path: Path, levels: int, most_levels: int) -> None:
    """Public data sets keep label images among their frames. A blank frame, of one level, is no mask."""
    if 1 < levels <= MOST_LABELS and most_levels >= FEWEST_GREY_LEVELS:
        raise FileError(path, f"has only {levels} grey levels, so it is a mask and not a frame; leave it out.")


def _cine(path: Path, *, slices_are_frames: bool = False) -> Cine:
    with limits.decoding(path):
        return catalogue.format_of(path).read_cine(path, slices_are_frames)


def _volumes(path: Path) -> Volumes:
    with limits.decoding(path):
        return catalogue.format_of(path).read_volumes(path)


def _require_one_like(path: Path, one: Recording, first: Recording, same_geometry: bool) -> None:
    if len(one.frames) != 1:
        raise FileError(path, f"holds {len(one.frames)} frames, not one frame of a sequence; give it on its own.")
    if one.frames.shape != first.frames.shape or not same_geometry:
        raise FileError(path, "differs in size or geometry from the first frame; give the frames of one recording.")
