"""The default trackers' speed on one recording each, in about two minutes."""

import tempfile
from pathlib import Path

from benchmarks import fetal_speed, tee_speed
from benchmarks.inputs import drawn, write_video, write_volumes
from benchmarks.targets import COLUMNS, Row, Unit
from benchmarks.timing import alone, track_command
from echotrack.cases import Table


def fetal_rows(folder):
    frames = fetal_speed.FRAMES
    cine = drawn("fetal", fetal_speed.SEEDS[0], radius=fetal_speed.RADIUS, frame_count=frames)[0]
    video, unit = write_video(folder / "clip.mp4", cine), Unit("B", fetal_speed.baseline(cine))
    yield Row("B", unit.seconds, unit=unit)
    taken, peak_bytes = alone(fetal_speed._tracking_seconds, [video], {"threads": 2})
    yield Row("Fetal default, a frame", taken / frames, peak_bytes, 1.5, unit)
    for work, flags, most in (("as a whole command", ["--no-report"], 2), ("with its report", [], None)):
        cost = track_command("fetal", video, *flags, "--threads=2")
        yield Row(f"  {work}", cost.seconds / frames, cost.peak_bytes, most, unit)


def tee_rows(folder):
    volumes = drawn("tee", tee_speed.SEEDS[0], size=tee_speed.SIZE, frame_count=tee_speed.FRAMES)[0]
    path, unit = write_volumes(folder / "tee.seq.nrrd", volumes), Unit("C", tee_speed.baseline(volumes.frames[0]))
    yield Row("C", unit.seconds, unit=unit)
    for work, most, reading in (("TEE default, a volume", 1 / 6, False), ("  with reading its file", 0.35, True)):
        taken, peak_bytes = alone(tee_speed._tracking_seconds, [path], reading=reading)
        yield Row(work, taken / tee_speed.FRAMES, peak_bytes, most, unit)


def run():
    with tempfile.TemporaryDirectory() as folder:
        rows = [*fetal_rows(Path(folder)), *tee_rows(Path(folder))]
    return [Table("Speed, on two threads", COLUMNS, [row.cells() for row in rows])]
