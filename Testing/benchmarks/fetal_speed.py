"""The fetal methods' speed, in units of B: one Farneback call on the frame as the paper scales it, in the same run.

To time another program on the same clip, set ECHOTRACK_FETAL_PEER to its command, with {video} and {radius} in it.
"""

import os
import shlex
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import echotrack
from benchmarks.commands import seconds, timed
from benchmarks.fetal_phantoms import drawn
from echotrack import fetal
from echotrack.cases import Case, Table
from echotrack.fetal.motion import dense_flow
from echotrack.fetal.parameters import PAPER

RADIUS, FRAMES = 90, 300
WORK = (
    ("filter, radius given, 1 thread", 2, {"method": "filter", "radius": RADIUS, "threads": 1}),
    ("frame, radius given, 1 thread", 4, {"method": "frame", "radius": RADIUS, "threads": 1}),
    ("smooth, nothing given, 2 threads", 2.5, {"threads": 2}),
)


def write_video(path, cine):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), round(cine.fps), cine.frames.shape[:0:-1])
    for frame in cine.frames:
        writer.write(cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR))
    writer.release()


def track_file(video, options):
    return fetal.track(echotrack.read_cine(video), **options)


def track_command(video, *options, **how):
    return timed(
        "fetal", "track", video, "--out", video.with_name("out"), "--overwrite", "--no-report", *options, **how
    )


def tracking_rows(video, cine):
    small = [cv2.resize(frame, None, fx=30 / RADIUS, fy=30 / RADIUS) for frame in cine.frames[:2]]
    baseline = seconds(partial(dense_flow, *small), 200)
    rows = [["B", 1000 * baseline, 1, None, None, None]]
    for name, target, options in WORK:
        each = seconds(partial(track_file, video, options)) / FRAMES
        command = track_command(video, *(f"--{key}={value}" for key, value in options.items()))
        rows.append([name, 1000 * each, each / baseline, target, command.seconds, command.peak_bytes / 1e6])
    if peer := os.environ.get("ECHOTRACK_FETAL_PEER"):
        program = [word.format(video=video, radius=RADIUS) for word in shlex.split(peer)]
        for threads in (1, 2):
            limits = dict.fromkeys(("OMP_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), str(threads))
            cost = timed(program=program, env={**os.environ, **limits})
            each = cost.seconds / FRAMES
            rows.append(
                [
                    f"the peer, threads: {threads}",
                    1000 * each,
                    each / baseline,
                    None,
                    cost.seconds,
                    cost.peak_bytes / 1e6,
                ]
            )
    return rows


def correction_seconds(cine, truth):
    tracker, times = fetal.Tracker(cine, threads=2), []
    tracker.track()
    for frame in np.flatnonzero(truth.visible == 1)[20::80]:
        dragged = {"x_px": truth.x_px[[frame]] + 15, "anchored": np.array(["centre"], dtype=object)}
        times.append(seconds(partial(tracker.track, replace(truth.rows([frame]), **dragged)), 1))
    return max(times)


def training_seconds():
    """2,500 frames give 15,000 positive windows."""
    cases = [Case(str(seed), partial(drawn, seed, planes=("4C", "LVOT", "3V"), frame_count=80)) for seed in range(17)]
    for case in cases:
        case.load()
    return seconds(partial(fetal.train, cases, parameters=replace(PAPER, frames=2500), threads=2), 1)


def other_rows(video, cine, truth):
    first_run = track_command(video, env={**os.environ, "NUMBA_CACHE_DIR": str(video.with_name("kernels"))})
    return [
        ["tracking 300 frames again after a correction", correction_seconds(cine, truth), 1],
        ["training on 15,000 positives at the paper's parameters", training_seconds(), 28],
        ["start-up and one frame", min(track_command(video, "--frames", "0:0").seconds for _ in range(3)), 1.5],
        ["--help", timed("--help").seconds, 0.3],
        ["the very first run, while kernels compile", first_run.seconds, 45],
    ]


def run():
    cine, truth = drawn(fetal.TEST_SEEDS[0], radius=RADIUS, frame_count=FRAMES)
    columns = ["work", "ms a frame", "in B", "target in B", "whole command, s", "peak MB"]
    with tempfile.TemporaryDirectory() as folder:
        video = Path(folder) / "clip.mp4"
        write_video(video, cine)
        return [
            Table("Fetal tracking, 300 frames of 640x480, decoding included", columns, tracking_rows(video, cine)),
            Table("Other fetal work, 2 threads", ["work", "seconds", "target"], other_rows(video, cine, truth)),
        ]
