"""What NRRD, NIfTI and MetaImage share: an array on a grid, which may be a cine or a sequence of volumes."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from echotrack.atomic import stamp
from echotrack.errors import SLICES_AS_FRAMES, USE_TEE, FileError
from echotrack.io import calibration, limits
from echotrack.io.formats.base import IS_3D, Format, refuse_as_2d
from echotrack.io.lazy import LazyFrames
from echotrack.io.pixels import Window, cine_pixels, volume_pixels
from echotrack.recordings import Cine, Frames, Volumes

TIME, CHANNEL, SPACE = "time", "channel", "space"
MAX_HEADER_BYTES = 16 * 2**20
# Reaching the end of a compressed file means inflating all of it, and training opens each case several times.
_FOUND_WHOLE: set[object] = set()


def data_file(header: Path, name: str) -> Path:
    """The file in which a detached header says that its pixels are."""
    if not (header.parent / name).is_file():
        raise FileError(header, "names a data file that is missing; keep the two files together.")
    return header.parent / name


def plus_timing(header: Mapping[str, Any]) -> dict[str, Any] | None:
    """The times of a sequence from the PLUS toolkit, which stamps each frame in the header. None for any other file."""
    found = ((re.fullmatch(r"Seq_Frame(\d+)_Timestamp", key), value) for key, value in header.items())
    stamps_s = {int(match[1]): float(value) for match, value in found if match}
    times_s = [stamps_s[number] for number in sorted(stamps_s)]
    return calibration.timing(times_s, "the PLUS time stamps") if times_s else None


def if_counted(timing: dict[str, Any], count: int) -> dict[str, Any]:
    """Times that a header lists, if it lists one for each frame."""
    if timing["times_s"] is None or len(timing["times_s"]) == count:
        return timing
    return calibration.no_timing(f"{timing['time_source']} number {len(timing['times_s'])}, for {count} frames")


class Slabs:
    """An array in a stream, perhaps a compressed one, read along its slowest axis. Reading in order is fast."""

    def __init__(self, path: Path, stream: Any, dtype: np.dtype, shape: Sequence[int]) -> None:
        """`stream` stands at the first value, and is closed with this object."""
        self._path, self._stream, self._start = path, stream, stream.tell()
        self._dtype, self._count, self._shape = dtype, shape[0], tuple(shape[1:])

    def __call__(self, number: int) -> np.ndarray:
        slab = np.empty(self._shape, self._dtype)
        self._stream.seek(self._start + number * slab.nbytes)
        if self._stream.readinto(slab.reshape(-1).view(np.uint8)) != slab.nbytes:
            raise FileError(self._path, limits.DAMAGED)
        if number == self._count - 1:
            self._stream.read(1)  # a decompressor checks its checksum only at the end
        return slab.astype(self._dtype.newbyteorder("="), copy=False)

    def __del__(self) -> None:
        self._stream.close()


@dataclass(frozen=True)
class Grid:
    """A file's header. Nothing else is read until the header has passed the limits."""

    path: Path
    source: str  # the header's name, for users
    shape: Sequence[int]  # as stored, slowest axis first
    roles: Sequence[str]  # TIME, CHANNEL or SPACE for each axis
    item_bytes: int
    open_slabs: Callable[[], Callable[[int], np.ndarray]]
    ijk_to_ras: np.ndarray
    timing: Callable[[int], dict[str, Any]]  # given the number of frames
    times_trusted: bool = True
    detached: str = ""  # the file that holds the pixels, if it is another

    def cine(self, slices_are_frames: bool) -> Cine:
        roles, space = list(self.roles), self._axes(SPACE)
        flat = [axis for axis in space if self.shape[axis] == 1]
        if len(space) == 3 and not flat:
            if any(self.shape[axis] > 1 for axis in self._axes(TIME)):
                raise FileError(self.path, IS_3D, USE_TEE)
            if not slices_are_frames:
                raise FileError(self.path, "holds one 3D volume, not a 2D cine", SLICES_AS_FRAMES)
            roles[space[0]] = TIME
        plane = [axis for axis in space if roles[axis] == SPACE and axis not in flat[: len(space) - 2]]
        stored = self._frames(roles, plane)
        timing = self.timing(len(stored))
        steps = np.linalg.norm(self.ijk_to_ras[:3, :3], axis=0)
        y_mm, x_mm = (steps[space[::-1].index(axis)] for axis in plane)
        spacing = calibration.pixel_spacing(float(f"{x_mm:.7g}"), float(f"{y_mm:.7g}"), self.source)
        pixels = cine_pixels(self.path, stored, timing["times_s"])
        return Cine(**pixels, **timing, times_trusted=self.times_trusted, **spacing)

    def volumes(self) -> Volumes:
        space = self._axes(SPACE)
        if len(space) < 3 or any(self.shape[axis] == 1 for axis in space):
            refuse_as_2d(self.path)
        stored = self._frames(self.roles, space)
        window = Window.of(self.path, stored)
        frames = volume_pixels(self.path, stored, window)
        geometry = calibration.voxel_geometry(self.ijk_to_ras, self.source)
        return Volumes(frames=frames, stored_range=window, **geometry, **self.timing(len(frames)))

    def _axes(self, role: str) -> list[int]:
        return [axis for axis, own in enumerate(self.roles) if own == role]

    def _frames(self, roles: Sequence[str], space: list[int]) -> Frames:
        """(T, *space) or (T, *space, channels), in the stored type."""
        time = [axis for axis, role in enumerate(roles) if role == TIME and self.shape[axis] != 1]
        channel = [axis for axis in self._axes(CHANNEL) if self.shape[axis] != 1]
        if len(time) > 1 or len(channel) > 1 or len(space) not in (2, 3) or any(self.shape[c] > 4 for c in channel):
            raise FileError(self.path, "has axes other than space, time and colour; save one sequence in each file.")
        count = math.prod(self.shape[axis] for axis in time)
        limits.check_shape(self.path, count, [self.shape[axis] for axis in space])
        if min(self.shape) < 1:
            raise FileError(self.path, limits.DAMAGED)
        order = [*time, *space, *channel]
        order += [axis for axis in range(len(self.shape)) if axis not in order]
        shape = [count, *(self.shape[axis] for axis in space + channel)]

        if time == [0] and len(space) == 2:
            slabs = self.open_slabs()
            frames = LazyFrames(
                self.path, lambda at: slabs(at)[None].transpose(order).reshape(shape[1:]), count, keep=False
            )
            self._check_whole(frames)
            return frames
        limits.check_memory(self.path, shape, self.item_bytes)
        slabs = self.open_slabs()
        whole = np.empty([self.shape[axis] for axis in order], slabs(0).dtype)
        as_stored = whole.transpose(np.argsort(order))
        for number in range(self.shape[0]):
            as_stored[number] = slabs(number)
        return whole.reshape(shape)

    def _check_whole(self, frames: Frames) -> None:
        """A file that is cut short fails now, not after the tracking."""
        pixels = self.path.parent / self.detached if self.detached else self.path
        version = pixels.absolute(), stamp(self.path), stamp(pixels)
        if version not in _FOUND_WHOLE:
            frames[-1]
            _FOUND_WHOLE.add(version)


def grid_format(title: str, suffixes: tuple[str, ...], signature: bytes, read: Callable[[Path], Grid]) -> Format:
    """The record of a format whose header `read` turns into a `Grid`."""
    return Format(
        title,
        suffixes,
        signature,
        read_cine=lambda path, slices_are_frames: read(path).cine(slices_are_frames),
        read_volumes=lambda path: read(path).volumes(),
        data_files=lambda path: [data_file(path, name)] if (name := read(path).detached) else [],
    )
