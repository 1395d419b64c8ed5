"""Writing a file whole or not at all."""

import filecmp
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from echotrack.errors import OVERWRITE, FileError

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike, *, overwrite: bool = True) -> Iterator[Path]:
    """Yield a temporary path with the same suffixes, which replaces `path` if the block succeeds.

    Without `overwrite`, a file that is already there and differs is kept, and is an error.
    """
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".{uuid.uuid4().hex[:8]}.{target.name}")
    try:
        yield temporary
        if not overwrite and target.exists() and not filecmp.cmp(temporary, target, shallow=False):
            raise FileError(target, "already exists", OVERWRITE)
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def write_files(folder: Path, files: Mapping[str, bytes], *, overwrite: bool = True) -> None:
    """Write every file in full before replacing any, so that a full disk changes nothing. The first goes in last."""
    with ExitStack() as stack:
        for name, content in files.items():
            stack.enter_context(replacing(folder / name, overwrite=overwrite)).write_bytes(content)
