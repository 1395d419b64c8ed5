"""How a cohort scales from one core to two, and what a report costs."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.inputs import drawn, write_video
from benchmarks.timing import timed
from echotrack.cases import Table

CLIPS = 16


def run():
    with tempfile.TemporaryDirectory() as scratch:
        scans, out = Path(scratch, "scans"), Path(scratch, "out")
        cine, _ = drawn("fetal", 3, frame_count=120, planes=["4C"])
        for number in range(CLIPS):
            write_video(scans / f"{number}.mp4", cine, 300 + number)  # files that are the same count once

        def best(*arguments, repeats=3):
            costs = [timed(*arguments) for _ in range(repeats)]
            return np.min([(cost.seconds, cost.cpu_seconds) for cost in costs], axis=0)

        one_clip = ("fetal", "track", scans / "0.mp4", "--out", out, "--overwrite")
        with_report, without = best(*one_clip), best(*one_clip, "--no-report")
        cohort = ("fetal", "track", scans, "--out")
        one_core, two_cores = (best(*cohort, f"{out}{cores}", "--threads", cores, repeats=1) for cores in (1, 2))
        rows = [
            [f"{CLIPS} clips on one core", *one_core, None],
            [f"{CLIPS} clips on two cores", *two_cores, None],
            ["one core over two (a ratio)", *(one_core / two_cores), "at least 1.7"],
            ["resuming the finished cohort", *best(*cohort, f"{out}2"), None],
            ["one clip with its report", *with_report, None],
            ["the report's share", *(with_report - without), "under 3"],
        ]
    columns = ["work", "seconds", "CPU seconds", "target"]
    return [Table("Cohorts of 10-second clips: about 300 frames of 640x480, MP4", columns, rows)]
