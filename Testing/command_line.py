"""Runs the command as a user does, on phantoms small enough to be quick."""

import csv
import json
import signal
import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np

import echotrack
from echotrack.cli import main


@cache
def small_phantom(kind, seed=1):
    if kind == "fetal":
        recording, truth = echotrack.fetal.phantom(seed, size=(192, 160), frame_count=36, radius=28, planes=["4C"])
    else:
        recording, truth = echotrack.tee.phantom(seed, size=56, frame_count=5)
    return replace(recording, frames=np.asarray(recording.frames)), truth


def run(*arguments):
    """The exit status, from this process."""
    try:
        return main(list(map(str, arguments)))
    except SystemExit as stop:
        return stop.code


def start(*arguments, **how):
    # A test run in a shell's background ignores Ctrl-C, and a child would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    return subprocess.Popen([sys.executable, "-m", "echotrack", *map(str, arguments)], text=True, **how)


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def summary_in(folder):
    return json.loads((folder / "summary.json").read_text())


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
