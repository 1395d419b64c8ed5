"""Writing a file whole or not at all."""

import filecmp
import os
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from echotrack.errors import OVERWRITE, FileError

PathLike = str | os.PathLike[str]
# On Windows a virus scanner, an indexer or a sync client holds a new file for a moment, and a rename then fails.
WINDOWS_FILE_IN_USE = (5, 32)  # access denied; sharing violation
RETRY_PAUSES_S = (0.01, 0.05, 0.1, 0.3, 0.5)


@contextmanager
def replacing(path: PathLike, *, overwrite: bool = True, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path with the same suffixes, which replaces `path` if the block succeeds.

    Without `overwrite`, a file that is already there and differs is kept, and is an error. A file that can be made
    again need not be `durable`, which waits for the disk.
    """
    target = Path(path)
    if target.is_dir():
        raise FileError(path, "is a folder; give a file's name.")
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".{uuid.uuid4().hex[:8]}.{target.name}")
    try:
        yield temporary
        if not overwrite and target.exists() and not filecmp.cmp(temporary, target, shallow=False):
            raise FileError(target, "already exists", OVERWRITE)
        if durable:
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
        rename(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


def write_files(folder: Path, files: Mapping[str, bytes], *, overwrite: bool = True, durable: bool = True) -> None:
    """Write every file in full before replacing any, so that a full disk changes nothing. The first goes in last."""
    with ExitStack() as stack:
        for name, content in files.items():
            stack.enter_context(replacing(folder / name, overwrite=overwrite, durable=durable)).write_bytes(content)


def rename(source: PathLike, target: PathLike) -> None:
    """Over any file that is there."""
    for pause_s in RETRY_PAUSES_S:
        try:
            os.replace(source, target)  # noqa: PTH105
            return
        except PermissionError as error:
            if getattr(error, "winerror", None) not in WINDOWS_FILE_IN_USE:
                raise
        time.sleep(pause_s)
    os.replace(source, target)  # noqa: PTH105


def stamp(path: PathLike) -> tuple[int, ...] | None:
    """Changes whenever the file does. None if there is none."""
    try:
        state = os.stat(path)  # noqa: PTH116, a study takes thousands of these
    except OSError:
        return None
    return state.st_size, state.st_mtime_ns, state.st_ctime_ns, state.st_ino


def read_bytes(path: PathLike) -> bytes:
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123, likewise
        return file.readall()
