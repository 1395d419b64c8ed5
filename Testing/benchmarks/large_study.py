"""What a large pseudonymised study costs to open, search and accept. Its clips are tiny, and its results are not."""

import tempfile
import time
from pathlib import Path

from command_line import small_phantom

from echotrack.atomic import write_files
from echotrack.cases import Table
from echotrack.jobs.study import Study
from echotrack.jobs.study.enrolment import enrol
from echotrack.jobs.study.inputs import find_inputs
from echotrack.jobs.study.review import second_copy
from echotrack.jobs.study.subjects import Subject
from echotrack.kinds import FETAL
from echotrack.results.stored import TRACK_TABLES, result_files
from echotrack.results.summary import build_summary


def find(study):
    for name in study.entries:
        study.source(name)


def accept_each(study, observer="first"):
    for case in study.cases():
        study.save_reading(case.name, observer, status="accepted")


def accept_in_a_batch(study):
    with study.batch():
        accept_each(study)


def tracked_study(home, size):
    cine, track = small_phantom("fetal")
    files = result_files(track, build_summary(FETAL, track, cine, None, {}))
    files |= second_copy({name: files[name] for name in TRACK_TABLES if name in files})
    for number in range(size):
        write_files(home / "scans" / str(number), {"clip.nrrd": f"NRRD0005 {number}".encode()}, durable=False)
    study = Study(home / "study", create="fetal")
    enrol(study, find_inputs([home / "scans"]), [Subject(f"S{number}", {}) for number in range(size)])
    for name in study.entries:
        write_files(study.folder / name, files, durable=False)
    return study.folder


def times(size):
    """Each work's title, seconds and CPU seconds."""
    rows = []
    for works in (
        {"find every recording": find, "accept all, in a batch": accept_in_a_batch},
        {"accept all, one by one": accept_each},
    ):
        with tempfile.TemporaryDirectory() as scratch:
            folder = tracked_study(Path(scratch), size)
            for title, work in works.items():
                began, began_cpu = time.perf_counter(), time.process_time()
                work(Study(folder))
                rows.append([title, time.perf_counter() - began, time.process_time() - began_cpu])
    return rows


def run(sizes=(500, 2000)):
    rows = [[size, *row] for size in sizes for row in times(size)]
    return [Table("A pseudonymised study", ["recordings", "work", "seconds", "CPU seconds"], rows)]
