"""The fetal methods' speed, in units of B: one Farneback call on the frame as the paper scales it, in the same run."""

import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import echotrack
from benchmarks.fetal_phantoms import drawn
from echotrack import fetal
from echotrack.cases import Case, Table
from echotrack.fetal.motion import dense_flow
from echotrack.fetal.parameters import PAPER

RADIUS, FRAMES = 90, 300


def best_seconds(work, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def write_video(path, cine):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*"mp4v"), round(cine.fps), cine.frames.shape[:0:-1])
    for frame in cine.frames:
        writer.write(cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR))
    writer.release()


def correction_seconds(cine, truth):
    tracker, times = fetal.Tracker(cine, threads=2), []
    tracker.track()
    for frame in np.flatnonzero(truth.visible == 1)[20::80]:
        anchor = replace(
            truth.rows([frame]), x_px=truth.x_px[[frame]] + 15, anchored=np.array(["centre"], dtype=object)
        )
        times.append(best_seconds(partial(tracker.track, anchor), 1))
    return max(times)


def run():
    cine, truth = drawn(fetal.TEST_SEEDS[0], radius=RADIUS, frame_count=FRAMES)
    small = [cv2.resize(frame, None, fx=30 / RADIUS, fy=30 / RADIUS) for frame in cine.frames[:2]]
    baseline = best_seconds(lambda: dense_flow(*small), 100)
    rows = [["B", 1000 * baseline, 1, None]]
    with tempfile.TemporaryDirectory() as folder:
        video = Path(folder) / "clip.mp4"
        write_video(video, cine)
        for name, target, options in (
            ("filter, radius given, 1 thread", 2, {"method": "filter", "radius": RADIUS, "threads": 1}),
            ("frame, radius given, 1 thread", 4, {"method": "frame", "radius": RADIUS, "threads": 1}),
            ("smooth, nothing given, 2 threads", 2.5, {"threads": 2}),
        ):
            seconds = best_seconds(lambda options=options: fetal.track(echotrack.read_cine(video), **options)) / FRAMES
            rows.append([name, 1000 * seconds, seconds / baseline, target])
    cases = [Case(str(seed), partial(drawn, seed, planes=("4C", "LVOT", "3V"), frame_count=80)) for seed in range(17)]
    for case in cases:
        case.load()
    training = best_seconds(lambda: fetal.train(cases, parameters=replace(PAPER, frames=2500), threads=2), 1)
    return [
        Table("Fetal tracking, 640x480, decoding included", ["work", "ms a frame", "in B", "target in B"], rows),
        Table(
            "Other fetal work, 2 threads",
            ["work", "seconds", "target"],
            [
                ["tracking 300 frames again after a correction", correction_seconds(cine, truth), 1],
                ["training on 15,000 positives at the paper's parameters", training, 28],
            ],
        ),
    ]
