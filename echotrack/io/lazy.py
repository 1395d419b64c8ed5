"""Frames that are decoded when asked for, so that a long clip is never held in memory."""

import copy
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from echotrack.errors import FileError
from echotrack.io.limits import decoding

# Trackers and reports pass over a clip several times. One of up to this size is decoded only once.
CACHE_BYTES = 320 * 2**20


class LazyFrames:
    """Reads like a read-only array with time first. A slice is lazy too. Any thread may use it."""

    def __init__(self, path: Path, read: Callable[[int], np.ndarray], count: int, *, keep: bool = True) -> None:
        """`read` gives a frame by its number, and is called by one thread at a time."""
        self._path, self._read, self._numbers = path, read, range(count)
        self._lock = threading.Lock()
        self._cache: dict[int, np.ndarray] = {}
        with decoding(path):
            first = self._cache[0] = np.ascontiguousarray(read(0))
        self._frame_shape, self.dtype = first.shape, first.dtype
        fitting = CACHE_BYTES // first.nbytes if keep else 0
        # Little is saved on a much longer clip, and its tracker needs the memory.
        self._capacity = fitting if count <= 2 * fitting else fitting // 8

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self._frame_shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return len(self._numbers)

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self._frame, self._numbers)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[np.arange(len(self))], dtype=dtype)

    def __getitem__(self, index: Any) -> Any:
        which, within = (index[0], index[1:]) if isinstance(index, tuple) else (index, ())
        if which is Ellipsis:
            which, within = slice(None), index if within else (Ellipsis,)
        if isinstance(which, int | np.integer):
            return self._frame(self._numbers[which])[within]
        if isinstance(which, slice) and not within:
            part = copy.copy(self)
            part._numbers = self._numbers[which]
            return part
        numbers = np.asarray(self._numbers)[which]
        picked = np.empty((len(numbers), *self._cache[0][within].shape), self.dtype)
        for place in np.argsort(numbers, kind="stable"):
            picked[place] = self._frame(int(numbers[place]))[within]
        return picked

    def _frame(self, number: int) -> np.ndarray:
        frame = self._cache.get(number)
        if frame is None:
            problem = f"is damaged or cut short at frame {number}; copy or export it again."
            with self._lock, decoding(self._path, problem):
                frame = np.ascontiguousarray(self._read(number))
                if frame.shape != self._frame_shape:
                    raise FileError(self._path, problem)
                if len(self._cache) >= self._capacity:
                    return frame
                self._cache[number] = frame
        return frame.copy()  # a caller may draw on it
