"""Every dialog that the modules show."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from echotrack.errors import Cancelled, InputError
from echotrack.jobs.worker.client import WorkerError

TITLE = "EchoTrack"
DOCS = Path(__file__).absolute().parents[2] / "docs"  # the same place in a checkout and in an installed extension
PAGE_SIZE_PX = (900, 700)
# Where the panel has the setting of a remedy.
CONTROLS = {
    **dict.fromkeys(("spacing", "fps", "frames"), _("Input > Set")),
    **dict.fromkeys(("method", "threads"), _("Advanced")),
    "as_sequence": _("Open file, choosing all of them"),
    "fetal": _("the Fetal Heart Tracker module"),
    "tee": _("the TEE Anatomy Tracker module"),
}


def in_words(error: Exception) -> str:
    return error.worded(CONTROLS.get) if isinstance(error, InputError) else str(error)


def show_page(name: str, parent: Any) -> None:
    """A page of the manual, in a window of its own. Links lead on to the other pages."""
    page = qt.QTextBrowser(parent)
    page.setWindowFlags(qt.Qt.Window)
    page.setAttribute(qt.Qt.WA_DeleteOnClose)
    page.setWindowTitle(TITLE)
    page.setOpenExternalLinks(True)
    page.setSearchPaths([str(DOCS)])
    page.setSource(qt.QUrl.fromLocalFile(str(DOCS / name)))
    page.resize(*PAGE_SIZE_PX)
    page.show()


def tell(text: str) -> None:
    slicer.util.messageBox(text, windowTitle=TITLE, icon=qt.QMessageBox.Information, textFormat=qt.Qt.PlainText)


def show_error(error: Exception) -> None:
    if isinstance(error, InputError | OSError):
        text, details = in_words(error), {}
    elif isinstance(error, WorkerError):
        text, details = str(error), {"detailedText": error.details}
    else:
        text, details = (
            _("EchoTrack met a fault of its own."),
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
