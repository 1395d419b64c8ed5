"""Every dialog that the modules show."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import qt
import slicer

from echotrack.errors import Cancelled, InputError
from echotrack.jobs.worker.client import WorkerError

TITLE = "EchoTrack"
# Where the panel has the setting of a remedy.
CONTROLS = {
    **dict.fromkeys(("spacing", "fps", "frames"), "Input > Set"),
    **dict.fromkeys(("method", "threads"), "Advanced"),
    "fetal": "the Fetal Heart Tracker module",
    "tee": "the TEE Anatomy Tracker module",
}


def show_error(error: Exception) -> None:
    if isinstance(error, InputError | OSError):
        text, details = error.worded(CONTROLS.get) if isinstance(error, InputError) else str(error), {}
    elif isinstance(error, WorkerError):
        text, details = str(error), {"detailedText": error.details}
    else:
        text, details = (
            "EchoTrack met a fault of its own.",
            {"detailedText": "".join(traceback.format_exception(error))},
        )
    # Slicer's own errorDisplay would copy the message, and a file name in it may be a patient's, to the log.
    slicer.util.messageBox(text, windowTitle=TITLE, icon=qt.QMessageBox.Warning, textFormat=qt.Qt.PlainText, **details)


@contextmanager
def showing_errors() -> Iterator[None]:
    """Bad input gets a dialog. A fault of ours goes on to Slicer's console and log."""
    try:
        yield
    except (InputError, OSError, WorkerError) as error:
        show_error(error)
    except Cancelled:
        pass


def confirm(question: str) -> bool:
    buttons = qt.QMessageBox.Ok | qt.QMessageBox.Cancel
    answer = slicer.util.messageBox(
        question, windowTitle=TITLE, icon=qt.QMessageBox.Question, textFormat=qt.Qt.PlainText, standardButtons=buttons
    )
    return bool(answer == qt.QMessageBox.Ok)


def choose_files(caption: str) -> list[Path]:
    return [Path(name) for name in qt.QFileDialog.getOpenFileNames(slicer.util.mainWindow(), caption)]


def choose_file(caption: str, patterns: str) -> Path | None:
    name = qt.QFileDialog.getOpenFileName(slicer.util.mainWindow(), caption, "", patterns)
    return Path(name) if name else None


def choose_new_file(caption: str, suggestion: str, patterns: str) -> Path | None:
    name = qt.QFileDialog.getSaveFileName(slicer.util.mainWindow(), caption, suggestion, patterns)
    return Path(name) if name else None


def choose_folder(caption: str) -> Path | None:
    name = qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), caption)
    return Path(name) if name else None
