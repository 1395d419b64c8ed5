"""Runs long work in small steps between Qt's events, one task after another, so that the panel never freezes."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import qt
from slicer.i18n import tr as _

from echotrack.errors import Cancelled
from echotrack.jobs.worker.client import Steps
from echotrack.jobs.worker.exchange import Status

TICK_MS = 5
STEP_S = 0.03  # the longest that work keeps the user waiting


@dataclass(eq=False)
class Task:
    section: str  # the part of the panel that shows its progress
    steps: Steps[Any]
    subject: object = None  # the reading that it works on
    awaited: bool = False
    status: Status = (_("Starting"), None)
    cancelled: bool = False
    result: Any = None
    error: Exception | None = None


def paced(steps: Any, stage: str, total: int) -> Steps[None]:
    """Run through `steps`, which are short, giving way to the user every few hundredths of a second."""
    deadline = time.monotonic() + STEP_S
    for done, _step in enumerate(steps, start=1):
        if time.monotonic() > deadline:
            yield stage, done / total
            deadline = time.monotonic() + STEP_S


class Tasks:
    def __init__(self, on_change: Callable[[], None], on_error: Callable[[Exception], None]) -> None:
        self.queue: list[Task] = []
        self._on_change, self._on_error = on_change, on_error
        self._stepping = False
        self._timer = qt.QTimer()
        self._timer.setInterval(TICK_MS)
        self._timer.timeout.connect(self._step)

    def run(self, section: str, steps: Steps[Any], *, wait: bool, subject: object = None) -> Any:
        """With `wait`, give the result or raise the error; Slicer stays responsive meanwhile."""
        task = Task(section, steps, subject, awaited=wait)
        self.queue.append(task)
        self._timer.start()
        self._on_change()
        if not wait:
            return None
        self._spin_while(lambda: task in self.queue)
        if task.error is not None:
            raise task.error
        return task.result

    def wait(self, section: str | None = None) -> None:
        self._spin_while(lambda: self.is_busy(section))

    def is_busy(self, section: str | None = None) -> bool:
        return any(section in (None, task.section) for task in self.queue)

    def cancel(self, which: Callable[[Task], bool] = lambda task: True) -> None:
        for task in filter(which, list(self.queue)):
            task.cancelled = True
            if not (self._stepping and task is self.queue[0]):
                self._abandon(task)

    def _spin_while(self, busy: Callable[[], bool]) -> None:
        while busy():
            qt.QCoreApplication.processEvents(qt.QEventLoop.WaitForMoreEvents)

    def _step(self) -> None:
        # A step may show a dialog, whose event loop ticks the timer again.
        if self._stepping or not self.queue:
            return
        task = self.queue[0]
        self._stepping = True
        try:
            status = next(task.steps)
        except StopIteration as end:
            task.result = end.value
            self._finish(task)
        except Exception as error:
            task.error = error
            self._finish(task)
        else:
            if task.cancelled:
                self._abandon(task)
            elif status not in (None, task.status):
                task.status = status or task.status
                self._on_change()
        finally:
            self._stepping = False
        if task.error is not None and not task.awaited and not isinstance(task.error, Cancelled):
            self._on_error(task.error)

    def _abandon(self, task: Task) -> None:
        task.steps.close()
        task.error = Cancelled()
        self._finish(task)

    def _finish(self, task: Task) -> None:
        self.queue.remove(task)
        if not self.queue:
            self._timer.stop()
        self._on_change()
