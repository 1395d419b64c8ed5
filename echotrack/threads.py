"""Spreads kernels that release the GIL over threads.

numba's own `parallel=True` aborts the process when two threads enter it on some platforms, and compiles slowly.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

from echotrack.errors import InputError, Remedy

Item = TypeVar("Item")
Result = TypeVar("Result")

ITEMS_AHEAD = 4
MOST_DECODING_THREADS = 8  # each holds frames of its own, and more gain little
_decoding_threads: int | None = None


def thread_count(threads: int | None) -> int:
    """`threads`, or one for each core that this process may run on."""
    if threads is not None and threads < 1:
        raise InputError(f"There cannot be {threads} threads", Remedy("give at least 1", "threads"))
    if threads is None and hasattr(os, "sched_getaffinity"):  # a cluster's scheduler grants only some of the cores
        return len(os.sched_getaffinity(0))
    return threads or os.cpu_count() or 1


def thread_map(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int | None, *, together: int = 1
) -> Iterator[Result]:
    """Like `map`, in order. It reads only a little ahead, so memory stays flat and cancelling is quick.

    Items that take well under a millisecond go to a thread several `together`.
    """
    workers = thread_count(threads)
    if together > 1:
        rest = iter(items)
        batches = iter(lambda: list(islice(rest, together)), [])
        yield from chain.from_iterable(thread_map(lambda batch: list(map(function, batch)), batches, threads))
        return
    if workers == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def made_ahead(items: Iterable[Item], threads: int | None) -> Iterator[Item]:
    """The same items, made in order by a second thread while the caller uses the earlier ones."""
    if thread_count(threads) == 1:
        yield from items
        return
    singly = ([item] for item in items)  # so that an empty list can mark the end
    with ThreadPoolExecutor(1) as pool:
        pending = deque(pool.submit(lambda: next(singly, [])) for _ in range(ITEMS_AHEAD))
        while made := pending.popleft().result():
            pending.append(pool.submit(lambda: next(singly, [])))
            yield from made


def decoding_threads() -> int:
    """How many threads a video decoder may start."""
    return min(thread_count(_decoding_threads), MOST_DECODING_THREADS)


def hold_libraries_to_one_thread(decoding_threads: int = 1) -> None:
    """For a process of our own, before it imports them: `threads` is then the whole of its parallelism."""
    global _decoding_threads
    _decoding_threads = decoding_threads
    for name in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(name, "1")
