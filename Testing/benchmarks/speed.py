"""Every speed target in one table, beside baselines and peers timed in the same run. docs/speed.md gives the method."""

import os
from pathlib import Path

from benchmarks import fetal_speed, large_study, slicer_modules, tee_speed
from benchmarks.in_slicer import slicer_user, training_seconds
from benchmarks.targets import Row, Unit, table
from benchmarks.timing import alone, timed, track_command
from echotrack.jobs.compiling import COMPILING

FEW_SUBJECTS, MANY_SUBJECTS, FEW_SUBJECTS_S = 6, 60, 40
STUDY_SIZE, STUDY_TARGETS_S = 2000, (2, 10, 10)
REAL_SCANS = (
    ("fetal", "A real Doppler clip of 7 s", "fetal/doppler_clip/clip.mp4"),
    ("fetal", "A real clip of 35 s with no heart", "fetal/clips/limbs_no_heart.mp4"),
    ("tee", "A real root of 7 volumes", "tee/aortic_root/volumes.nii.gz"),
)
CPU_MINUTE = Unit("CPU min", 60.0)


def real_rows(folder):
    """Whole commands on real scans, as they are, if `ECHOTRACK_DATA` is set."""
    for kind, title, name in REAL_SCANS if "ECHOTRACK_DATA" in os.environ else ():
        path = Path(os.environ["ECHOTRACK_DATA"], name)
        cost = min((track_command(kind, path, "--threads=2") for _ in range(2)), key=lambda cost: cost.seconds)
        yield Row(f"{title}, with its report", cost.seconds, cost.peak_bytes)


def long_cine_rows(folder):
    times, peak_bytes = alone(_long_cine_times)
    for work, taken_ms, most_ms in times:
        yield Row(work, taken_ms / 1000, peak_bytes, most_ms and most_ms / 1000)


def _long_cine_times():
    with slicer_user("fetal") as user:
        return list(slicer_modules.long_cine_rows(user))


def training_rows(folder):
    for count in (FEW_SUBJECTS, MANY_SUBJECTS):
        dataset = folder / f"{count}-subjects"
        timed("fetal", "phantom", "--out", dataset, "--count", count, "--seed", 7301)
        taken, peak_bytes = alone(training_seconds, "fetal", dataset)
        most = FEW_SUBJECTS_S * count / FEW_SUBJECTS
        yield Row(f"Train and cross-validate in Slicer, {count} fetal subjects", taken, peak_bytes, most)


def study_rows(folder):
    times, peak_bytes = alone(large_study.times, STUDY_SIZE)
    for (work, taken, _), most in zip(times, STUDY_TARGETS_S, strict=True):
        yield Row(f"A study of {STUDY_SIZE:,}: {work}", taken, peak_bytes, most)


def demo_rows(folder):
    uncompiled = {**os.environ, "NUMBA_CACHE_DIR": str(folder / "kernels")}
    first, second = (timed("demo", "--threads=2", cwd=folder, env=uncompiled) for _ in range(2))
    assert (first.errors.count(COMPILING), second.errors.count(COMPILING)) == (1, 0)
    yield Row("The first demo, while kernels compile", first.seconds, first.peak_bytes, 25)
    yield Row("  the second", second.seconds, second.peak_bytes)


def suite_rows(folder):
    cost = timed(program=[Path(__file__).parents[1] / "run"])
    yield Row("Testing/run", cost.cpu_seconds, cost.peak_bytes, 11, CPU_MINUTE)


PARTS = (fetal_speed.rows, tee_speed.rows, real_rows, long_cine_rows, training_rows, study_rows, demo_rows, suite_rows)


def run(parts=PARTS):
    return [table("Speed", parts)]
