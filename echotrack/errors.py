"""The errors that callers are meant to handle."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple


class Remedy(NamedTuple):
    """What the user can do, in words that suit every interface, and the setting that does it.

    A setting is a keyword of the library, such as "spacing", or the name of the kind that would take the recording.
    """

    action: str
    setting: str


OVERWRITE = Remedy("write elsewhere, or allow it to be replaced", "overwrite")
GIVE_SPACING = Remedy("give its true spacing in millimetres", "spacing")
USE_FETAL, USE_TEE = Remedy("track it as a 2D cine", "fetal"), Remedy("track it as 4D TEE", "tee")
SLICES_AS_FRAMES = Remedy("track it as TEE or, if its slices are frames in time, as a sequence", "as_sequence")
ANOTHER_FOLDER = Remedy("choose another folder for the results", "out")


class InputError(ValueError):
    """Bad input, in one sentence that is fit to show to a user.

    A message never names an option or a button. Where a setting mends the fault, the message is the cause alone,
    with no full stop, and `remedy` completes it.
    """

    def __init__(self, message: str, remedy: Remedy | None = None) -> None:
        super().__init__(message, remedy)
        self.message, self.remedy = message, remedy

    def worded(self, control_of: Callable[[str], str | None] = lambda setting: None) -> str:
        """The sentence, with an interface's own name for the remedy's setting if it has one."""
        if self.remedy is None:
            return self.message
        control = control_of(self.remedy.setting)
        return f"{self.message}; {self.remedy.action}{f' ({control})' if control else ''}."

    def __str__(self) -> str:
        return self.worded()


class Cancelled(Exception):
    """Raised by a progress callback to stop the work that called it."""


class FileError(InputError):
    """Bad input in one file. `problem` continues the sentence that the file's name starts, and never repeats it."""

    def __init__(self, path: object, problem: str, remedy: Remedy | None = None) -> None:
        super().__init__(f"{path} {problem}", remedy)
        self.path, self.problem, self.args = path, problem, (path, problem, remedy)

    def about(self, subject: str) -> "FileError":
        """This error with other words in place of the path, which may name a patient."""
        return FileError(subject, self.problem, self.remedy)


@contextmanager
def blaming(path: object) -> Iterator[None]:
    """Name `path` in the input errors of this block that name no file."""
    try:
        yield
    except FileError:
        raise
    except InputError as error:
        cause = error.message[:1].lower() + error.message[1:]
        raise FileError(path, f"cannot be used: {cause}", error.remedy) from error
