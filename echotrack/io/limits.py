"""What the readers refuse, from a header alone, before they allocate anything."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from echotrack.errors import Cancelled, FileError, InputError

MAX_FRAMES = 100_000
MAX_FRAME_SIDE = 8192
MAX_VOLUMES = 5000
MAX_VOLUME_SIDE = 1024
MAX_BYTES_IN_MEMORY = 16 * 2**30
MAX_TABLE_BYTES = 64 * 2**20
MAX_MODEL_BYTES = 2 * 2**30
MIN_SIDE = 8

DAMAGED = "is damaged or cut short; copy or export it again."


def check_shape(path: Path, count: int, sides: Sequence[int]) -> None:
    """Refuse `count` frames (two `sides`) or volumes (three) that lie outside the limits."""
    most, longest = (MAX_FRAMES, MAX_FRAME_SIDE) if len(sides) == 2 else (MAX_VOLUMES, MAX_VOLUME_SIDE)
    size = " x ".join(map(str, reversed(sides)))
    if count < 1:
        raise FileError(path, "holds no frames; export it again.")
    if count > most:
        raise FileError(path, f"has {count:,} frames and the limit is {most:,}; export it in parts.")
    if max(sides) > longest:
        raise FileError(path, f"is {size} and the limit is {longest} a side; crop or shrink it.")
    if min(sides) < MIN_SIDE:
        raise FileError(path, f"is {size}, too small to hold a heart; export it at full size.")


def check_memory(path: Path, shape: Sequence[int], item_bytes: int) -> None:
    if (needed := math.prod(map(int, shape)) * item_bytes) > MAX_BYTES_IN_MEMORY:
        limit = MAX_BYTES_IN_MEMORY // 2**30
        raise FileError(path, f"holds {needed / 2**30:.0f} GiB and the limit is {limit}; export it in parts.")


@contextmanager
def decoding(path: Path, problem: str = DAMAGED) -> Iterator[None]:
    """Turn whatever a format library raises on bad bytes into one sentence.

    The library's own text is left out, because it can quote a header and with it a patient's name.
    """
    try:
        yield
    except (InputError, Cancelled, ImportError, MemoryError):
        raise
    except FileNotFoundError as error:
        raise FileError(path, "does not exist, or a data file that it names does not; check the path.") from error
    except (PermissionError, IsADirectoryError) as error:
        raise FileError(path, "cannot be opened; check that it is a file that you may read.") from error
    except Exception as error:
        raise FileError(path, problem) from error
