"""How a cohort scales from one core to two, what a report costs, and how soon the command starts."""

import sys
import tempfile
from pathlib import Path

from benchmarks.commands import timed, write_clips
from echotrack.cases import Table

CLIPS = 24


def run():
    with tempfile.TemporaryDirectory() as scratch:
        scans, out = Path(scratch, "scans"), Path(scratch, "out")
        write_clips({scans / f"{number}.mp4": 300 for number in range(CLIPS)}, (640, 480))

        def best(*arguments, repeats=3):
            return min(timed(*arguments).seconds for _ in range(repeats))

        one_clip = ("fetal", "track", scans / "0.mp4", "--out", out, "--overwrite")
        with_report, without = best(*one_clip), best(*one_clip, "--no-report")
        one_frame = best(*one_clip, "--no-report", "--frames", "0:0")
        cohort = ("fetal", "track", scans, "--out", out)
        one_core, two_cores = (best(*cohort, "--overwrite", "--threads", threads, repeats=1) for threads in (1, 2))
        rows = [
            [f"{CLIPS} clips on one core, s", one_core, None],
            [f"{CLIPS} clips on two cores, s", two_cores, None],
            ["speed-up", one_core / two_cores, "at least 1.7"],
            ["resuming the finished cohort, s", best(*cohort), None],
            ["one clip with its report, s", with_report, None],
            ["the report's share, s", with_report - without, "under 3"],
            ["start to exit, tracking one frame, s", one_frame, "at most 1.5"],
            ["--help, s", best("--help"), "at most 0.3"],
            ["Python doing nothing, s", timed(program=[sys.executable, "-c", "pass"]).seconds, None],
        ]
    return [Table("Cohorts of 10-second clips: 300 frames of 640x480, MP4", ["work", "measured", "target"], rows)]
