"""Clips as people export them, and the rhythm along a known route, for the rhythm's tests and benchmark."""

import json
from dataclasses import replace
from functools import cache

import numpy as np

import echotrack
from benchmarks import fetal_scans as scans
from echotrack import fetal
from echotrack.fetal.beat.rhythm import RhythmFinder
from echotrack.fetal.image.clip import Clip
from echotrack.fetal.image.series import smoothed
from echotrack.fetal.image.working_frames import Reduction
from echotrack.fetal.model.model import Model
from echotrack.io.models import read_model
from echotrack.measure.fetal import landmarks_of_beat, summarise
from echotrack.progress import silent
from echotrack.recordings import Cine, sample_frames
from echotrack.tracks import FetalTrack

DOPPLER_BEAT = 12  # frames


@cache
def bundled_model():
    return Model.from_file(read_model("fetal"))


@cache
def grey_pane(data):
    """The Doppler clip's grey pane, and the route that the tracker finds through the whole of it."""
    clip = echotrack.read_cine(data / "fetal" / "doppler_clip" / "clip.mp4")
    cine = Cine(frames=np.array([frame[:, : scans.PANE_WIDTH] for frame in clip.frames]), times_s=clip.times_s)
    route = fetal.track(cine)
    steadied = {name: smoothed(getattr(route, name), DOPPLER_BEAT) for name in ("x_px", "y_px", "orientation_deg")}
    return cine, replace(route, **steadied)


def four_chambers(seed, **options):
    cine, truth = fetal.phantom(seed, size=(256, 192), planes=["4C"], **options)
    return replace(cine, frames=np.asarray(cine.frames)), truth


def exported(cine, frames, *, true_times=False):
    """These frames of `cine`, with their own times or evenly timed."""
    times_s = cine.times_s[frames] if true_times else np.arange(len(frames)) / cine.fps
    return Cine(frames=cine.frames[frames], times_s=times_s)


def bigeminy(first, pairs):
    """Frames of the Doppler clip from `first` on, with every other beat shown in 9 frames."""
    pair = np.r_[0:DOPPLER_BEAT, DOPPLER_BEAT + np.round(np.arange(9) * DOPPLER_BEAT / 9).astype(int)]
    return (first + 2 * DOPPLER_BEAT * np.arange(pairs)[:, None] + pair).ravel()


def random_export(kind, rng):
    """Frames of the Doppler clip, and whether they keep their times."""
    start, length = rng.integers(60), rng.integers(3, 40)
    middle = start + rng.integers(25, 60)
    if kind in ("gap", "cut"):
        return np.r_[start:middle, middle + length : start + length + 100], kind == "gap"
    if kind == "freeze":
        return np.r_[start:middle, [middle] * length, middle : start + 100], False
    length = DOPPLER_BEAT if kind == "one-beat loop" else rng.integers(30, 70)
    return np.tile(rng.integers(210 - length) + np.arange(length), 3), False


class KnownRoute:
    """Times the beats along `route`, whose rows are the cine's frames, without searching for the heart."""

    def __init__(self, cine, route):
        model, self.route = bundled_model(), route
        reduction = Reduction.of(cine, sample_frames(cine)).scaled(model.radius_px / np.nanmedian(route.radius_px))
        self.finder = RhythmFinder(model, Clip.of(cine, reduction, 1, silent), 1, times_trusted=cine.times_trusted)
        centres = reduction.to_working(np.column_stack([route.x_px, route.y_px]))
        self.poses = np.column_stack([centres, np.radians(route.orientation_deg), np.full(len(route), model.radius_px)])

    def track(self, marks=None, oriented=True):
        """`marks` maps frames to phases."""
        count, marked = len(self.route), np.full(len(self.route), np.nan)
        marked[list(marks or {})] = list((marks or {}).values())
        rhythm = self.finder.along(self.poses, self.route.view, np.full(count, oriented), marked)
        return FetalTrack.from_columns(
            np.arange(count),
            time_s=self.finder.clip.times_s,
            visible=1,
            phase_rad=rhythm.phase_rad.round(3),
            heart_rate_bpm=rhythm.heart_rate_bpm.round(1),
            confidence=rhythm.confidence_limit,
            anchored=np.where(np.isfinite(marked), "phase", ""),
            findings=rhythm.findings,
        )


def landmark_errors_ms(truth, track, phase):
    """How late each true passing of `phase` is given. Those in the clip's first and last 50 ms are left out."""
    true_s, given_s = (
        np.interp(np.concatenate([[], *landmarks_of_beat(one, phase)]), truth.frame, truth.time_s)
        for one in (truth, track)
    )
    true_s = true_s[(true_s > 0.05) & (true_s < truth.time_s[-1] - 0.05)]
    if len(given_s) == 0:
        return np.full(len(true_s), np.nan)
    return 1000 * (given_s[np.abs(true_s[:, None] - given_s).argmin(axis=1)] - true_s)


def real_loops(data):
    """Each labelled loop's name, labels and summary."""
    folder = data / "fetal" / "clips"
    for name, labels in json.loads((folder / "labels.json").read_text()).items():
        if "end_diastole_frames" in labels:
            yield name, labels, summarise(fetal.track(echotrack.read_cine(folder / name)))


def loop_misses(labels, summary):
    """How many frames each labelled end-diastole and end-systole lies from the nearest one given."""
    return [
        np.abs(np.subtract(summary[name], frame)).min(initial=999)
        for name in ("end_diastole_frames", "end_systole_frames")
        for frame in labels[name]
    ]
