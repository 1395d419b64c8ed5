"""The fetal rows of the speed table."""

import os
import shlex
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

import echotrack
from benchmarks.inputs import drawn, write_video
from benchmarks.targets import Row, Unit, waiting_rows
from benchmarks.timing import alone, seconds, timed, track_command
from echotrack.fetal.parameters import PAPER, WINDOW_PX
from echotrack.io.datasets import read_dataset
from echotrack.io.tk import write_tk
from echotrack.threads import hold_libraries_to_one_thread

RADIUS, FRAMES = 90, 300
SEEDS = (7201, 7202, 7203)
TRAINING_CLIPS, TRAINING_DRAWS = 18, 2700  # a drawn frame gives 6 positives, and a view keeps at most 5,000


def rows(folder):
    cines = [drawn("fetal", seed, radius=RADIUS, frame_count=FRAMES)[0] for seed in SEEDS]
    videos = [write_video(folder / f"{seed}.mp4", cine) for seed, cine in zip(SEEDS, cines, strict=True)]
    unit = Unit("B", baseline(cines[0]))
    yield Row("B: one Farneback call at the paper's scale", unit.seconds, unit=unit)
    for work, most, peer, options in (
        ("filter, radius given, 1 thread", 2, "FILTER", {"method": "filter", "radius": RADIUS, "threads": 1}),
        ("default, 2 threads", 2.5, "FILTER", {"threads": 2}),
        ("frame, radius given, 1 thread", 4, "FRAME", {"method": "frame", "radius": RADIUS, "threads": 1}),
    ):
        taken, peak_bytes = alone(_tracking_seconds, videos, options)
        peers = [peer_seconds(peer, options["threads"], video=video, radius=RADIUS) for video in videos]
        peer_each = np.mean(peers) / FRAMES if all(peers) else None
        yield Row(f"Fetal {work}, a frame", taken / FRAMES, peak_bytes, most, unit, peer_each)
        if options.get("method") == "filter":
            flags = [f"--{name}={value}" for name, value in options.items()]
            costs = [track_command("fetal", video, "--no-report", *flags) for video in videos]
            each = np.mean([cost.seconds for cost in costs]) / FRAMES
            yield Row("  the same as a whole command", each, costs[0].peak_bytes, None, unit, peer_each)
    dataset = write_authors_dataset(folder / "fetal-dataset")
    taken, peak_bytes = alone(_training_seconds, dataset)
    peer = peer_seconds("TRAIN", 2, dataset=dataset)
    yield Row("Fetal training, 15,000 positives, 2 threads", taken, peak_bytes, peer_seconds=peer, least_lead=3)
    yield from waiting_rows("fetal", "Fetal", videos[0])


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
