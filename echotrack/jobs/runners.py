"""Runs jobs in this process, in one process a core, or on a Dask cluster. Each yields outcomes as they finish."""

import multiprocessing
import os
import shutil
import signal
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from multiprocessing import resource_tracker
from multiprocessing.connection import wait
from typing import Any, TypeVar

from echotrack.cases import Mapper
from echotrack.errors import InputError
from echotrack.jobs.single import Job, Outcome, run_job
from echotrack.progress import Progress
from echotrack.threads import hold_libraries_to_one_thread, thread_count

HEARTBEAT_S = 0.25
CONNECT_TIMEOUT_S = 15
PROCESS_DIED = "its process died, perhaps for lack of memory"

Result = TypeVar("Result")
Outcomes = Iterator[tuple[Job, Outcome]]


def run_locally(
    jobs: Sequence[Job], threads: int | None, progress: Progress, heartbeat: Callable[[], None]
) -> Outcomes:
    """`heartbeat` is called while waiting, and may raise to cancel. A lone job reports to `progress` instead."""
    if not jobs:
        return
    if len(jobs) == 1:
        yield jobs[0], run_job(replace(jobs[0], threads=threads, announces_compiling=True), progress)
        return
    with _lanes(min(thread_count(threads), len(jobs))) as lanes:
        waiting = deque(replace(job, threads=thread_count(threads) // len(lanes)) for job in jobs)
        running: dict[Any, tuple[_Lane, Job]] = {}

        def start_next(lane: _Lane) -> None:
            if waiting:
                job = waiting.popleft()
                lane.start(partial(run_job, replace(job, announces_compiling=lane is lanes[0])))
                running[lane.pipe] = lane, job

        for lane in lanes:
            start_next(lane)
        while running:
            heartbeat()
            for pipe in wait(list(running), HEARTBEAT_S):
                lane, job = running.pop(pipe)
                outcome = lane.finish() or Outcome.failed(job, PROCESS_DIED)
                start_next(lane)
                yield job, outcome


@contextmanager
def in_another_process(work: Callable[[], Result]) -> Iterator[Callable[[], Result]]:
    """Starts `work`, and gives a function that waits for its result. If the process dies, that does the work itself."""
    with _lanes(1) as (lane,):
        lane.start(work)
        yield lambda: lane.finish() or work()


@contextmanager
def _lanes(count: int) -> Iterator[list["_Lane"]]:
    # A pool would lose every running job when one crashes, and could not stop them on request.
    # A process that is killed cannot remove a decoder's temporary frame, which no one has blanked.
    scratch = tempfile.mkdtemp(prefix="echotrack-")
    lanes = [_Lane(scratch) for _ in range(count)]
    try:
        yield lanes
    finally:
        for lane in lanes:
            lane.close()
        shutil.rmtree(scratch, ignore_errors=True)


class _Lane:
    """A process that does one piece of work at a time, and is replaced if it dies."""

    def __init__(self, scratch: str) -> None:
        self._scratch = scratch
        self.pipe: Any = None
        self._process: Any = None

    def start(self, work: Callable[[], Any]) -> None:
        if self._process is None or not self._process.is_alive():
            context = multiprocessing.get_context("spawn")
            self.pipe, theirs = context.Pipe()
            self._process = context.Process(target=_serve, args=(theirs, self._scratch), daemon=True)
            with _interrupts_held():
                self._process.start()
            theirs.close()
        with suppress(OSError):  # `finish` reports a process that has died
            self.pipe.send(work)

    def finish(self) -> Any:
        """What the work returned, or None if the process died."""
        try:
            return self.pipe.recv()
        except (EOFError, OSError):
            self.close()
            return None

    def close(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self.pipe.close()


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """A child inherits this, so Ctrl-C cannot give it a traceback while it is still importing."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    resource_tracker.ensure_running()  # starting that would lift the mask
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _serve(pipe: Any, scratch: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    tempfile.tempdir = scratch
    threading.Thread(target=_exit_with_parent, args=(scratch,), daemon=True).start()
    hold_libraries_to_one_thread()
    try:
        while True:
            work = pipe.recv()
            pipe.send(work())
    except (EOFError, OSError):  # the parent has gone
        shutil.rmtree(scratch, ignore_errors=True)


def _exit_with_parent(scratch: str) -> None:
    multiprocessing.parent_process().join()  # type: ignore[union-attr]
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(1)


def run_on_cluster(jobs: Sequence[Job], address: str, heartbeat: Callable[[], None]) -> Outcomes:
    """The workers must see the recordings at the same paths. Dask gives a dead worker's job to another."""
    with _client(address) as client:
        import distributed

        futures = {client.submit(run_job, replace(job, threads=1), pure=False): job for job in jobs}
        for future in distributed.as_completed(list(futures), loop=client.loop):
            heartbeat()
            job = futures.pop(future)
            try:
                outcome = future.result()
            except distributed.KilledWorker:
                outcome = Outcome.failed(job, PROCESS_DIED)
            future.release()
            yield job, outcome


@contextmanager
def cluster_mapper(address: str | None) -> Iterator[Mapper]:
    """A `map` that runs on the cluster at `address`, or the built-in one."""
    if address is None:
        yield map
        return
    with _client(address) as client:

        def mapper(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
            futures = [client.submit(function, item, pure=False) for item in items]
            return (future.result() for future in futures)

        yield mapper


@contextmanager
def _client(address: str) -> Iterator[Any]:
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise InputError('A cluster needs Dask; in the checkout, run pip install ".[cluster]".') from error
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}; check the address, and that it runs.") from error
    with client:
        try:
            yield client
        except KilledWorker as error:
            raise InputError("The cluster's workers keep dying, perhaps for lack of memory; give them more.") from error
        except Exception as error:
            # What Dask raises depends on the moment at which the scheduler is lost.
            if isinstance(error, CancelledError) or client.status != "running":
                raise InputError(f"The Dask scheduler at {address} went away; run this again to go on.") from error
            raise
