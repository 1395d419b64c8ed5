"""Every feature through the library, the command and Slicer's logic, on small and large inputs. Takes 3 GB of disk."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import echotrack
from benchmarks.in_slicer import correct, slicer_user, training_seconds
from benchmarks.inputs import corrections, drawn, write_video, write_volumes
from benchmarks.timing import alone, seconds, timed, track_command
from echotrack.cases import Table
from echotrack.io.datasets import add_case, read_dataset
from echotrack.io.models import read_model
from echotrack.io.readers import read_recording
from echotrack.threads import hold_libraries_to_one_thread

SEED = 7301
# A phantom's options, and the number of frames that it is repeated to.
RECORDINGS = {
    "fetal": {
        "320x240x60": ({"size": (320, 240), "frame_count": 60, "planes": ["4C"]}, 60),
        "640x480x300": ({"frame_count": 300}, 300),
        "1280x960x1800": ({"size": (1280, 960), "frame_count": 300}, 1800),
    },
    "tee": {
        "64x64x64x7": ({"size": 64, "frame_count": 7}, 7),
        "176x176x224x19": ({"size": (224, 176, 176), "frame_count": 19}, 19),
        "256x256x256x60": ({"size": 256}, 60),
    },
}
SUBJECTS = (2, 6)


def run():
    tables = []
    for kind, recordings in RECORDINGS.items():
        with tempfile.TemporaryDirectory() as scratch:
            paths = [_write(kind, Path(scratch, name), *how) for name, how in recordings.items()]
            columns = [_tracking(kind, path, paths[0]) for path in paths]
            tables.append(_table(f"{kind}: seconds for one recording, 2 threads", list(recordings), columns))
            columns = [_learning(kind, Path(scratch, f"dataset{count}"), count) for count in SUBJECTS]
            names = [f"{count} subjects" for count in SUBJECTS]
            tables.append(_table(f"{kind}: seconds for a dataset, 2 threads", names, columns))
    return tables


def _write(kind, stem, options, count):
    recording = drawn(kind, SEED, **options)[0]
    write, suffix = (write_video, ".mp4") if kind == "fetal" else (write_volumes, ".seq.nrrd")
    return write(stem.with_suffix(suffix), recording, count)


def _table(title, names, columns):
    rows = [[*key, *(column[key] for column in columns)] for key in columns[0]]
    return Table(title, ["interface", "work", *names], rows)


def _once(work, *arguments, **options):
    return seconds(partial(work, *arguments, **options), 1)


def _keyed(**interfaces):
    return {(interface, work): taken for interface, times in interfaces.items() for work, taken in times.items()}


def _tracking(kind, path, warm_up):
    library, _ = alone(_library, kind, path, warm_up)
    slicer, _ = alone(_slicer, kind, path, warm_up)
    return _keyed(library=library, command=_command(kind, path), Slicer=slicer)


def _library(kind, path, warm_up):
    hold_libraries_to_one_thread(decoding_threads=2)
    method, times = getattr(echotrack, kind), {}
    for name in method.METHODS:
        method.track(read_recording(kind, warm_up), method=name)
    times["read every frame"] = _once(lambda: sum(1 for _ in read_recording(kind, path).frames))
    for name in reversed(method.METHODS):
        recording = read_recording(kind, path)
        tracker = method.Tracker(recording, method=name, threads=2)
        times[f"track, {name}"] = _once(tracker.track)
        track = tracker.track()
        times[f"correct, {name}"] = np.mean([_once(tracker.track, anchor) for anchor in corrections(track)])
    times["add to a dataset"] = _once(add_case, f"{path}.library", "subject", recording, track)
    corrections(track, 1)[0].save(f"{path}.csv")
    return times


def _command(kind, path):
    track = partial(track_command, kind, path, "--threads=2")
    with_report = track()
    return {
        "inspect": timed("inspect", path).seconds,
        "track": track("--no-report").seconds,
        "track from an anchor": track("--no-report", f"--anchors={path}.csv").seconds,
        "track, with the report": with_report.seconds,
        "its peak memory, in GB": with_report.peak_bytes / 1e9,
    }


def _slicer(kind, path, warm_up):
    hold_libraries_to_one_thread(decoding_threads=2)
    with slicer_user(kind) as user:
        logic = user.logic
        logic.track(logic.open(warm_up))
        user.close_scene()
        times = {"open": _once(logic.open, path), "track": _once(logic.track)}
        times["correct"] = np.mean([_once(correct, logic, anchor) for anchor in corrections(logic.reading.track)])
        times["undo"] = _once(logic.undo)
        times["export"] = _once(logic.export, f"{path}.export")
        times["import"] = _once(logic.load, f"{path}.export/track.csv")
        times["M-mode" if kind == "fetal" else "annular plane"] = _once(logic.mMode if kind == "fetal" else logic.align)
        logic.configure(dataset=f"{path}.slicer")
        times["add to a dataset"] = _once(logic.add, "subject")
        return times


def _learning(kind, dataset, count):
    command = {
        "phantom": timed(kind, "phantom", "--out", dataset, "--count", count, "--seed", SEED, "--threads=2"),
        "train": timed(kind, "train", dataset, "--out", f"{dataset}.npz", "--no-evaluate", "--threads=2"),
        "evaluate a model": timed(kind, "evaluate", dataset, "--model=bundled", "--threads=2"),
    }
    return _keyed(
        library=alone(_library_learning, kind, dataset)[0],
        command={work: cost.seconds for work, cost in command.items()},
        Slicer={"train and cross-validate": alone(training_seconds, kind, dataset)[0]},
    )


def _library_learning(kind, dataset):
    method, cases = getattr(echotrack, kind), read_dataset(dataset, kind)
    return {
        "train": _once(method.train, cases, threads=2),
        "evaluate a model": _once(method.evaluate, cases, model=read_model(kind), threads=2),
    }
