"""Every speed target, against baselines and peers timed in the same run. docs/speed.md gives the method."""

import tempfile
from pathlib import Path

from benchmarks import fetal_speed, tee_speed
from benchmarks.targets import COLUMNS, Row
from benchmarks.timing import timed
from echotrack.cases import Table


def run():
    with tempfile.TemporaryDirectory() as folder:
        rows = [*fetal_speed.rows(Path(folder)), *tee_speed.rows(Path(folder))]
    helped = timed("--help")
    rows.append(Row("--help", helped.seconds, helped.peak_bytes, 0.3))
    return [Table("Speed", COLUMNS, [row.cells() for row in rows])]
