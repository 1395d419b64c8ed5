"""The worker's side: a process that stays warm and runs one job at a time for a Slicer module."""

import os
import queue
import shutil
import sys
import threading
import time
import traceback
from pathlib import Path
from typing import Any, TextIO

from echotrack.errors import Cancelled, InputError
from echotrack.jobs.worker.exchange import Call
from echotrack.jobs.worker.jobs import Jobs
from echotrack.progress import Progress

REPORT_EVERY_S = 0.05


def serve(exchange: Path, kind: str) -> None:
    # On Windows, loading a compiled library hangs while a thread reads descriptor 0, so listen on a copy.
    requests = os.fdopen(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    names: queue.SimpleQueue[str] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, names, exchange), daemon=True).start()
    jobs = Jobs(kind)
    while True:
        call = Call(exchange / names.get())
        call.put("reply", _answer(jobs, call))


def _listen(requests: TextIO, names: queue.SimpleQueue[str], exchange: Path) -> None:
    """The end of input means that Slicer has stopped us, or has died: leave at once, and leave no images behind."""
    for line in requests:
        names.put(line.strip())
    shutil.rmtree(exchange, ignore_errors=True)
    os._exit(0)


def _answer(jobs: Jobs, call: Call) -> tuple[str, Any]:
    job, arguments = call.get("request")
    jobs.call, jobs.progress = call, _progress_of(call)
    try:
        return "result", getattr(jobs, job)(**arguments)
    except Cancelled:
        return "cancelled", None
    except InputError as error:
        return "refused", error
    except OSError as error:
        return "refused", InputError(f"{error}; check the folder's permissions and free space.")
    except Exception:
        print(traceback.format_exc(), file=sys.stderr, flush=True)
        return "fault", traceback.format_exc()


def _progress_of(call: Call) -> Progress:
    last_stage, last_time = "", 0.0

    def progress(stage: str, fraction: float | None) -> None:
        nonlocal last_stage, last_time
        if stage == last_stage and time.monotonic() - last_time < REPORT_EVERY_S:
            return
        last_stage, last_time = stage, time.monotonic()
        if call.has("cancel"):
            raise Cancelled
        call.report((stage, None if fraction is None else float(fraction)))

    return progress
