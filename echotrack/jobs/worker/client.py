"""Slicer's side of the worker. Calls are generators that never block: step them until they return."""

import shutil
import subprocess
import tempfile
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from echotrack.jobs.worker.exchange import Call, Status

Result = TypeVar("Result")
# Work in small steps. Each yields a status, or None to keep the last one. Closing the generator cancels the work.
Steps = Generator[Status | None, None, Result]

# How long a cancelled job may run on before its worker is replaced.
CANCEL_GRACE_S = 3.0


class WorkerError(RuntimeError):
    """The worker died or met a fault of ours. `details` is for a bug report."""

    def __init__(self, message: str, details: str) -> None:
        super().__init__(message)
        self.details = details


class Worker:
    def __init__(self, python: str, kind: str, private_packages: Path) -> None:
        self._python, self._kind, self.private_packages = python, kind, private_packages
        self.process: subprocess.Popen[str] | None = None
        self.exchange: Path
        self._abandoned: tuple[Call, float] | None = None

    def start(self) -> None:
        """Start the process, unless it is running and the system has not cleared its temporary folder away."""
        if self.process is not None and self.process.poll() is None and self.exchange.is_dir():
            return
        self.stop()
        self.exchange = Path(tempfile.mkdtemp(prefix="echotrack-"))
        script = Path(__file__).with_name("start.py")
        with (self.exchange / "log").open("wb") as log:
            self.process = subprocess.Popen(
                [self._python, str(script), str(self.exchange), str(self.private_packages), self._kind],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                text=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )

    def stop(self) -> None:
        """The worker leaves when its input closes. Killing it would end only PythonSlicer's launcher."""
        if self.process is None or self.process.stdin is None:
            return
        with suppress(OSError):
            self.process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(1)
        shutil.rmtree(self.exchange, ignore_errors=True)
        self.process, self._abandoned = None, None

    def call(self, job: str, **arguments: Any) -> Steps[Any]:
        """Run a method of `jobs.Jobs`."""
        yield from self.ready()
        with self.new_call() as call:
            return (yield from self.run(call, job, **arguments))

    def ready(self) -> Steps[None]:
        """Wait until there is a worker with nothing to do."""
        if self._abandoned is not None:
            call, deadline = self._abandoned
            while not call.has("reply") and time.monotonic() < deadline:
                yield None
            if not call.has("reply"):
                self.stop()
            shutil.rmtree(call.folder, ignore_errors=True)
            self._abandoned = None
        self.start()

    @contextmanager
    def new_call(self) -> Iterator[Call]:
        """A call's folder, for jobs that take or give frames."""
        call = Call(Path(tempfile.mkdtemp(dir=self.exchange)))
        try:
            yield call
        finally:
            if call.has("request") and not call.has("reply"):
                call.put("cancel", None)
                self._abandoned = call, time.monotonic() + CANCEL_GRACE_S
            else:
                shutil.rmtree(call.folder, ignore_errors=True)

    def run(self, call: Call, job: str, **arguments: Any) -> Steps[Any]:
        process = self.process
        assert process is not None
        call.put("request", (job, arguments))
        with suppress(OSError):  # a dead worker is reported below
            print(call.folder.name, file=process.stdin, flush=True)
        while not call.has("reply"):
            if process.poll() is not None:
                log = (self.exchange / "log").read_text(errors="replace")
                self.stop()
                raise WorkerError(
                    "EchoTrack's background process stopped, perhaps for lack of memory. Nothing in the scene has "
                    "changed; try again, with fewer frames if it recurs.",
                    f"Exit status {process.returncode}\n{log[-4000:]}",
                )
            yield call.status()
        outcome, value = call.get("reply")
        if outcome == "refused":
            raise value
        if outcome == "fault":
            raise WorkerError("EchoTrack met a fault of its own. Nothing in the scene has changed.", value)
        return value
