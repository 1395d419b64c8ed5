"""What passes between Slicer and its worker: a folder per call, inside a folder that only this user can read.

Slicer writes the request, then sends the call's name on the worker's input. The worker appends progress and ends with
the reply. Nobody waits on a pipe and Slicer needs no thread, which its event loop would starve.
"""

import json
import pickle
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from echotrack.atomic import rename

# A stage's name and the fraction of it that is done, or None where that cannot be told.
Status = tuple[str, float | None]


@dataclass(frozen=True)
class Call:
    folder: Path

    def put(self, name: str, value: Any) -> None:
        partial = self.folder / f"{name}.partial"
        partial.write_bytes(pickle.dumps(value))
        rename(partial, self.folder / name)

    def has(self, name: str) -> bool:
        return (self.folder / name).exists()

    def get(self, name: str) -> Any:
        return pickle.loads((self.folder / name).read_bytes())

    def report(self, status: Status) -> None:
        with (self.folder / "progress").open("a") as file:
            print(json.dumps(status), file=file)

    def status(self) -> Status | None:
        """The last whole line of progress."""
        if not self.has("progress"):
            return None
        with (self.folder / "progress").open("rb") as file:
            file.seek(max(0, file.seek(0, 2) - 2048))
            lines = file.read().split(b"\n")[:-1]
        return tuple(json.loads(lines[-1])) if lines else None

    def writing_frames(self, frames: Iterable[np.ndarray]) -> Iterator[None]:
        """Write frames of one shape and type, yielding after each. The other side may read them meanwhile."""
        with (self.folder / "frames").open("wb") as file:
            for number, frame in enumerate(frames):
                if number == 0:
                    self.put("layout", (frame.shape, frame.dtype))
                file.write(np.ascontiguousarray(frame).data)
                file.flush()
                yield

    def frames_written(self) -> int:
        if not self.has("layout"):
            return 0
        shape, dtype = self.get("layout")
        return int((self.folder / "frames").stat().st_size // (np.prod(shape) * dtype.itemsize))

    def frames(self) -> Generator[np.ndarray, None, None]:
        """Ask for no more than `frames_written`."""
        shape, dtype = self.get("layout")
        with (self.folder / "frames").open("rb") as file:
            while file.readinto(frame := np.empty(shape, dtype)):
                yield frame
