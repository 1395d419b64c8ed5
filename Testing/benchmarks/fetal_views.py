"""Naming real views, and what training does to it. Needs ECHOTRACK_DATA."""

import os
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import echotrack
from benchmarks import fetal_scans as scans
from benchmarks import inputs
from echotrack import fetal
from echotrack.cases import Case, Table
from echotrack.recordings import Cine
from echotrack.tracks import FetalTrack


def chest_stills(data):
    return [echotrack.read_cine(path) for path in sorted((data / "fetal" / "chest_stills").glob("validation_*"))]


def views_of(stills, model=None):
    return np.array([fetal.track(still, model=model, threads=1).view[0] for still in stills])


def share_4c(stills, model=None):
    return np.mean(views_of(stills, model) == "4C")


def nudged(still, seed):
    """Nearly the same picture: turned by up to 2 degrees, shifted by up to 3 pixels, and with a little noise."""
    rng, image = np.random.default_rng(seed), still.frames[0]
    matrix = cv2.getRotationMatrix2D((image.shape[1] / 2, image.shape[0] / 2), rng.uniform(-2, 2), 1)
    matrix[:, 2] += rng.uniform(-3, 3, 2)
    noisy = cv2.warpAffine(image, matrix, image.shape[::-1]) * rng.normal(1, 0.04, image.shape)
    return Cine(frames=noisy.clip(0, 255).astype(np.uint8)[None])


def doppler_pane(data, columns):
    clip = echotrack.read_cine(data / "fetal" / "doppler_clip" / "clip.mp4")
    return Cine(frames=np.asarray(clip.frames)[:, :, columns].copy(), times_s=clip.times_s)


def doppler_case(data, view):
    """The Doppler clip's grey pane, labelled as `view` whatever it shows."""
    cine, (x, y) = doppler_pane(data, slice(scans.PANE_WIDTH)), scans.CRUX
    pose = {"x_px": x, "y_px": y, "radius_px": scans.RADIUS, "orientation_deg": scans.APEX_DEG}
    return cine, FetalTrack.from_columns(cine.frame_numbers, visible=1, view=view, **pose)


def stills_table(data, stills):
    views, again = views_of(stills), views_of([nudged(still, seed) for seed, still in enumerate(stills)])
    rows = [["validation chests called 4C", len(stills), np.mean(views == "4C")]]
    rows.append(["the same, whose view changes when nudged", len(stills), np.mean(views != again)])
    for path in sorted((data / "fetal" / "view_stills").glob("*.png")):
        called = views_of([nudged(echotrack.read_cine(path), seed) for seed in range(8)])
        counts = (
            f"{count} {view or 'no heart'}" for view, count in zip(*np.unique(called, return_counts=True), strict=True)
        )
        rows.append([f"the {path.stem} still, nudged", len(called), ", ".join(counts)])
    return Table("Views of stills", ["stills", "count", "result"], rows)


def clips_table(data):
    clips = {path.stem: echotrack.read_cine(path) for path in sorted((data / "fetal" / "clips").glob("loop_*.mp4"))}
    clips["the Doppler clip's colour pane"] = doppler_pane(data, slice(scans.PANE_WIDTH, None))
    rows = []
    for name, clip in clips.items():
        views = fetal.track(clip).view
        rows.append([name, np.mean(views == "4C"), int(np.sum(views[1:] != views[:-1]))])
    return Table("Views of four-chamber clips", ["clip", "frames called 4C", "changes of view"], rows)


def one_clip_table(data, stills):
    rows = []
    for view in ("4C", "LVOT", "other", "my own"):
        cine, labels = case = doppler_case(data, view)
        model = fetal.train([Case("a", lambda case=case: case)])
        rows.append([view, np.mean(fetal.track(cine, model=model).view == labels.view), share_4c(stills, model)])
    columns = ["its label", "its frames given that label", "validation chests called 4C"]
    return Table("After training on the Doppler clip alone", columns, rows)


def own_convention(seed):
    """A user who puts the centre 0.3 radii nearer to the apex."""
    cine, truth = inputs.drawn("fetal", seed)
    shift = 0.3 * truth.radius_px * np.exp(-1j * np.radians(truth.orientation_deg))
    return cine, replace(truth, x_px=truth.x_px + shift.real, y_px=truth.y_px + shift.imag)


def subjects_table(counts=(3, 6, 12)):
    loaded, rows = [own_convention(seed) for seed in range(max(counts))], []
    for count in counts:
        cases = [Case(str(seed), partial(loaded.__getitem__, seed)) for seed in range(count)]
        wall, processor = time.perf_counter(), time.process_time()
        fetal.train(cases, threads=2)
        errors = fetal.cross_validate(cases, threads=2).table.rows
        rows.append([count, time.perf_counter() - wall, time.process_time() - processor, *errors[1][1:3]])
    columns = ["subjects", "seconds", "CPU seconds", "position error (% of r), bundled", "trained"]
    return Table("Training and cross-validating on phantoms whose labels follow another convention", columns, rows)


def run():
    data = Path(os.environ["ECHOTRACK_DATA"])
    stills = chest_stills(data)
    return [stills_table(data, stills), clips_table(data), one_clip_table(data, stills), subjects_table()]
