"""Times work, and the command as a user runs it, with its peak memory."""

import multiprocessing
import resource
import subprocess
import sys
import tempfile
import timeit
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_bytes: float
    errors: str  # what the program wrote to its standard error


def seconds(work, repeats=3):
    return min(timeit.repeat(work, number=1, repeat=repeats))


def alone(function, *arguments, **options):
    """`function`'s result, and the peak memory of the fresh process that ran it or of that one's largest child."""
    # A process's peak starts from its parent's, so a small server stands between this one and the work.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(_with_peak, partial(function, *arguments, **options)).result()


def timed(*arguments, program=(sys.executable, "-m", "echotrack"), **how):
    (taken, cpu_seconds, errors), peak_bytes = alone(_run, [*map(str, [*program, *arguments])], **how)
    return Cost(taken, cpu_seconds, peak_bytes, errors)


def track_command(kind, path, *options, **how):
    with tempfile.TemporaryDirectory() as out:  # in a study that has it already, nothing would be tracked
        return timed(kind, "track", path, "--out", out, *options, **how)


def _with_peak(work):
    result = work()
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return result, peak * (1 if sys.platform == "darwin" else 1024)


def _run(command, **how):
    began = timeit.default_timer()
    done = subprocess.run(command, capture_output=True, text=True, check=False, **how)
    taken, used = timeit.default_timer() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode:
        raise RuntimeError(f"{command} ended with {done.returncode}: {done.stdout[-4000:]}{done.stderr[-4000:]}")
    return taken, used.ru_utime + used.ru_stime, done.stderr
