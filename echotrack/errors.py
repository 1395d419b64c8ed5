"""The errors that callers are meant to handle."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Bad input. The message is one sentence with the cause and the remedy, fit to show to a user."""


class Cancelled(Exception):
    """Raised by a progress callback to stop the work that called it."""


class FileError(InputError):
    """Bad input in one file. `problem` continues the sentence that the file's name starts, and never repeats it."""

    def __init__(self, path: object, problem: str) -> None:
        super().__init__(path, problem)
        self.path, self.problem = path, problem

    def __str__(self) -> str:
        return f"{self.path} {self.problem}"


@contextmanager
def blaming(path: object) -> Iterator[None]:
    """Name `path` in the input errors of this block that name no file."""
    try:
        yield
    except FileError:
        raise
    except InputError as error:
        message = str(error)
        raise FileError(path, f"cannot be used: {message[:1].lower()}{message[1:]}") from error
