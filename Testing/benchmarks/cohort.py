"""How a cohort scales from one core to two, what a report costs, and how soon the command starts."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.commands import timed, write_clips
from echotrack.cases import Table

CLIPS = 16


def run():
    with tempfile.TemporaryDirectory() as scratch:
        scans, out = Path(scratch, "scans"), Path(scratch, "out")
        still = Path(scratch, "one-frame.mp4")
        write_clips({still: 1} | {scans / f"{number}.mp4": 300 for number in range(CLIPS)}, (640, 480))

        def best(*arguments, repeats=3):
            costs = [timed(*arguments) for _ in range(repeats)]
            return np.min([(cost.seconds, cost.cpu_seconds) for cost in costs], axis=0)

        one_clip = ("fetal", "track", scans / "0.mp4", "--out", out, "--overwrite")
        with_report, without = best(*one_clip), best(*one_clip, "--no-report")
        one_frame = best("fetal", "track", still, "--out", f"{still}.out", "--overwrite", "--no-report")
        cohort = ("fetal", "track", scans, "--out")
        one_core, two_cores = (best(*cohort, f"{out}{cores}", "--threads", cores, repeats=1) for cores in (1, 2))
        rows = [
            [f"{CLIPS} clips on one core", *one_core, None],
            [f"{CLIPS} clips on two cores", *two_cores, None],
            ["one core over two (a ratio)", *(one_core / two_cores), "at least 1.7"],
            ["resuming the finished cohort", *best(*cohort, f"{out}2"), None],
            ["one clip with its report", *with_report, None],
            ["the report's share", *(with_report - without), "under 3"],
            ["start to exit, on a one-frame clip", *one_frame, "at most 1.5"],
            ["--help", *best("--help"), "at most 0.3"],
        ]
    columns = ["work", "seconds", "CPU seconds", "target"]
    return [Table("Cohorts of 10-second clips: 300 frames of 640x480, MP4", columns, rows)]
