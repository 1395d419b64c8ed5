"""The fetal rows of the speed table."""

import os
import shlex
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

import echotrack
from benchmarks.inputs import drawn, write_video
from benchmarks.targets import Row, Unit, correction_rows
from benchmarks.timing import alone, seconds, timed, track_command
from echotrack.fetal.parameters import PAPER, WINDOW_PX
from echotrack.io.datasets import read_dataset
from echotrack.io.tk import write_tk
from echotrack.threads import hold_libraries_to_one_thread

RADIUS, FRAMES = 90, 300
SEEDS = (7201, 7202, 7203)
TRAINING_CLIPS, TRAINING_DRAWS = 18, 2700  # a drawn frame gives 6 positives, and a view keeps at most 5,000
FILTER = {"method": "filter", "radius": RADIUS}


def rows(folder):
    videos, unit = _inputs(folder)
    yield Row("B: one Farneback call at the paper's scale", unit.seconds, unit=unit)
    taken, peak_bytes = alone(_tracking_seconds, videos, {"threads": 2})
    yield Row("Fetal default, a frame", taken / FRAMES, peak_bytes, 1.5, unit)
    yield Row("  as a whole command", *_command(videos, "--no-report", "--threads=2"), 2, unit)
    yield Row("  with its report", *_command(videos, "--threads=2"), None, unit)
    runs = [track_command("fetal", videos[0], "--no-report", "--frames=0:0") for _ in range(3)]
    yield Row("  the command on one frame", min(run.seconds for run in runs), runs[0].peak_bytes, 1.5)
    yield Row("  --help", timed("--help").seconds, None, 0.3)
    for threads in (1, 2):
        flags = [f"--{name}={value}" for name, value in {**FILTER, "threads": threads}.items()]
        work, peer = f"Fetal filter as a whole command, threads: {threads}", _peer_frame_s(threads, videos)
        yield Row(work, *_command(videos, "--no-report", *flags), None, unit, peer, least_lead=6)
    yield from correction_rows("fetal", "Fetal", videos[0])


def method_rows(folder):
    videos, unit = _inputs(folder)
    for method, most in (("filter", 2), ("frame", 4)):
        taken, peak_bytes = alone(_tracking_seconds, videos, {"method": method, "radius": RADIUS, "threads": 1})
        yield Row(f"Fetal {method}, radius given, 1 thread, a frame", taken / FRAMES, peak_bytes, most, unit)
    dataset = write_authors_dataset(folder / "fetal-dataset")
    taken, peak_bytes = alone(_training_seconds, dataset)
    peer = peer_seconds("TRAIN", 2, dataset=dataset)
    yield Row("Fetal training, 15,000 positives, 2 threads", taken, peak_bytes, peer_seconds=peer, least_lead=3)


def _inputs(folder):
    cines = [drawn("fetal", seed, radius=RADIUS, frame_count=FRAMES)[0] for seed in SEEDS]
    videos = [write_video(folder / f"{seed}.mp4", cine) for seed, cine in zip(SEEDS, cines, strict=True)]
    return videos, Unit("B", baseline(cines[0]))


def _command(videos, *flags):
    """Seconds a frame, and peak memory. Like the peer, it is timed once on each clip."""
    track_command("fetal", videos[0], "--frames=0:59", *flags)  # compiles
    costs = [track_command("fetal", video, *flags) for video in videos]
    return np.mean([cost.seconds for cost in costs]) / FRAMES, max(cost.peak_bytes for cost in costs)


def _peer_frame_s(threads, videos):
    times = [peer_seconds("FILTER", threads, video=video, radius=RADIUS) for video in videos]
    return np.mean(times) / FRAMES if all(times) else None


def baseline(cine):
    small = [cv2.resize(frame, None, fx=WINDOW_PX / RADIUS, fy=WINDOW_PX / RADIUS) for frame in cine.frames[:2]]
    return seconds(partial(cv2.calcOpticalFlowFarneback, *small, None, 0.5, 1, 10, 1, 7, 1.5, 0), 200)


def peer_seconds(name, threads, **fields):
    """None unless the environment gives the peer's command."""
    if command := os.environ.get(f"ECHOTRACK_PEER_{name}"):
        limits = dict.fromkeys(("OMP_NUM_THREADS", "OPENCV_FOR_THREADS_NUM", "OPENCV_FFMPEG_THREADS"), str(threads))
        program = [word.format(**fields) for word in shlex.split(command)]
        return timed(program=program, env={**os.environ, **limits}).seconds
    return None


def write_authors_dataset(folder):
    """Clips with `.tk` labels, which both programs read."""
    for seed in range(TRAINING_CLIPS):
        cine, truth = drawn("fetal", seed, planes=("4C", "LVOT", "3V"), frame_count=80)
        path = write_video(folder / f"subject{seed}_1.avi", cine)
        write_tk(path.with_suffix(".tk"), truth, cine.frames.shape[1:])
    return folder


def _tracking_seconds(videos, options):
    def track(video):
        echotrack.fetal.track(echotrack.read_cine(video), **options)

    hold_libraries_to_one_thread(decoding_threads=options["threads"])
    return np.mean([seconds(partial(track, video)) for video in videos])


def _training_seconds(dataset):
    parameters = replace(PAPER, frames=TRAINING_DRAWS)
    return seconds(lambda: echotrack.fetal.train(read_dataset(dataset, "fetal"), parameters=parameters, threads=2), 1)
