"""Times the command as a user runs it, and writes the long recordings that it is timed on."""

import subprocess
import sys
import timeit
from dataclasses import dataclass
from itertools import cycle, islice

import cv2
import numpy as np

import echotrack

# A child's peak memory starts from its parent's, so a small process stands between this one and the command.
MEASURE = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
peak_bytes = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(time.perf_counter() - began, used.ru_utime + used.ru_stime, peak_bytes)
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_bytes: float


def seconds(work, repeats=3):
    return min(timeit.repeat(work, number=1, repeat=repeats))


def timed(*arguments, program=(sys.executable, "-m", "echotrack"), **how):
    command = [sys.executable, "-c", MEASURE, *map(str, [*program, *arguments])]
    return Cost(*map(float, subprocess.run(command, check=True, stdout=subprocess.PIPE, **how).stdout.split()))


def write_clips(lengths, size, seed=3):
    """MP4 files of one phantom's first 120 frames, repeated. `lengths` maps each path to its number of frames."""
    cine, _ = echotrack.fetal.phantom(seed, size=size, frame_count=120, planes=["4C"])
    frames = np.asarray(cine.frames)
    for path, count in lengths.items():
        path.parent.mkdir(exist_ok=True)
        writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 30, size, isColor=False)
        for frame in islice(cycle(frames), count):
            writer.write(frame)
        writer.release()
