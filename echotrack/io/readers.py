"""Reads a recording from whatever holds it. A format's library is imported only when a file needs it."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from echotrack.atomic import PathLike
from echotrack.errors import FileError, InputError
from echotrack.io import calibration, limits
from echotrack.io.formats import catalogue
from echotrack.io.lazy import LazyFrames
from echotrack.io.pixels import Window, sample_colour
from echotrack.recordings import Cine, Recording, Volumes

Name = TypeVar("Name", Path, str)
Source = PathLike | Sequence[PathLike]


def read_recording(kind: str, source: Source) -> Recording:
    """`read_cine` for the kind "fetal", `read_volumes` for "tee"."""
    return read_cine(source) if kind == "fetal" else read_volumes(source)


def read_cine(source: Source) -> Cine:
    """A 2D recording from one file, or from a folder or list of files that are its frames, in natural order.

    Frames are decoded when they are asked for. Raises `InputError` for anything that is not a readable cine.
    """
    paths, is_sequence = _files(source)
    first = _cine(paths[0], slices_are_frames=is_sequence)
    if len(paths) == 1:
        return first
    limits.check_shape(paths[0].parent, len(paths), first.frames.shape[1:])

    def read(number: int) -> Cine:
        cine = _cine(paths[number])
        _require_one_like(paths[number], cine, first, cine.mm_per_pixel == first.mm_per_pixel)
        return cine

    def rgb(number: int) -> np.ndarray:
        cine = read(number)
        return np.dstack([cine.frames[0]] * 3) if cine.colour_samples is None else cine.colour_samples[0]

    window = Window()
    if first.stored_range != window:
        window = Window.spanning([read(number).stored_range for number in range(len(paths))])

    def grey(number: int) -> np.ndarray:
        cine = read(number)
        return window.reapply(cine.frames[0], cine.stored_range)

    frames = LazyFrames(paths[0], grey, len(paths))
    return replace(first, frames=frames, colour_samples=sample_colour(rgb, len(paths), None), **calibration.no_timing())


def read_volumes(source: Source) -> Volumes:
    """A 3D recording from one file, or from a folder or list of files with one volume each, in natural order.

    Raises `InputError` for anything that is not a readable volume.
    """
    paths, _ = _files(source)
    first = _volumes(paths[0])
    if len(paths) == 1:
        return first
    shape = (len(paths), *first.frames.shape[1:])
    limits.check_shape(paths[0].parent, shape[0], shape[1:])
    limits.check_memory(paths[0].parent, shape, 1)
    frames, ranges = np.empty(shape, np.uint8), []
    for number, path in enumerate(paths):
        one = _volumes(path) if number else first
        _require_one_like(path, one, first, np.allclose(one.ijk_to_ras, first.ijk_to_ras, atol=1e-3))
        frames[number] = one.frames[0]
        ranges.append(one.stored_range)
    window = Window.spanning(ranges)
    for number, earlier in enumerate(ranges):
        frames[number] = window.reapply(frames[number], earlier)
    return replace(first, frames=frames, **calibration.no_timing())


def natural_order(paths: Sequence[Name]) -> list[Name]:
    """frame2 before frame10."""
    return sorted(paths, key=lambda path: (re.sub(r"\d+", lambda run: run[0].zfill(40), str(path).lower()), path))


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
