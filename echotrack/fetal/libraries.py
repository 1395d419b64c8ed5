"""Keeps BLAS and OpenCV to one thread, so that `threads` alone decides how many cores work."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import cv2
from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)  # making one scans every loaded library


@contextmanager
def single_threaded_libraries() -> Iterator[None]:
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with _controller().limit(limits=1):
            yield
    finally:
        cv2.setNumThreads(before)
