"""The TEE tracker's speed against the baseline C and, where `itk-elastix` is installed, against Elastix."""

import os
import tempfile
from functools import partial
from importlib.metadata import distributions
from pathlib import Path

import numpy as np
from tee.real_checks import anchors_at, positions

from benchmarks.commands import seconds, timed
from echotrack import tee
from echotrack.cases import Table

FRAMES, SIZE = 19, (224, 176, 176)
SEEDS = (700, 701, 702)


def baseline_c(volume):
    return seconds(lambda: volume.cumsum(0, np.uint32).cumsum(1, np.uint32).cumsum(2, np.uint32), 7)


def correction_seconds(volumes, true):
    """Tracking again after one hinge of an automatic track is dragged."""
    tracker = tee.Tracker(volumes, threads=2)
    tracker.track()
    return min(seconds(partial(tracker.track, anchors_at(t, true[t, :1], ["left"])), 1) for t in (5, 9, 13))


def elastix_seconds(volumes):
    """One pair of volumes, rigid then B-spline with the default parameters, as Slicer's Sequence Registration does."""
    if not any(distributions(name="itk-elastix")):
        return None
    import itk

    itk.MultiThreaderBase.SetGlobalDefaultNumberOfThreads(2)
    fixed, moving = (itk.image_from_array(volumes.frames[t].astype(np.float32)) for t in (0, 3))
    parameters = itk.ParameterObject.New()
    for image, transform in ((fixed, "rigid"), (moving, "bspline")):
        image.SetSpacing(volumes.spacing_mm.tolist())
        parameters.AddParameterMap(parameters.GetDefaultParameterMap(transform))
    register = partial(itk.elastix_registration_method, parameter_object=parameters, log_to_console=False)
    return seconds(partial(register, fixed, moving), 1)


def tracking_rows():
    recordings = [tee.phantom(seed, size=SIZE, frame_count=FRAMES) for seed in SEEDS]
    recordings = [(volumes, positions(truth)) for volumes, truth in recordings]
    c = baseline_c(recordings[0][0].frames[0])

    def track(volumes, true, anchored=False, **options):
        return seconds(lambda: tee.track(volumes, anchors=anchors_at(0, true[0]) if anchored else None, **options))

    def mean(work, **options):
        return float(np.mean([work(*recording, **options) for recording in recordings]))

    anchored = mean(track, anchored=True, threads=2)
    measured = [
        ("C: three cumulative sums", c, None),
        ("joint, no anchors, 2 threads, a volume", mean(track, threads=2) / FRAMES, "C/6 = 0.167 C"),
        ("joint, no anchors, 1 thread, a volume", mean(track, threads=1) / FRAMES, None),
        ("composite, 2 threads, a volume", mean(track, method="composite", threads=2) / FRAMES, "C/3 = 0.333 C"),
        ("composite, 1 thread, a volume", mean(track, method="composite", threads=1) / FRAMES, None),
        (f"joint from anchors, learning included, {FRAMES} volumes", anchored, "30 C"),
        (f"again after one correction, {FRAMES} volumes", mean(correction_seconds), "1000 ms"),
    ]
    if peer := elastix_seconds(recordings[0][0]):
        times = peer * (FRAMES - 1) / anchored
        measured.append((f"Elastix, 2 threads, a volume: {times:.0f} times ours from anchors", peer, "100 times"))
    return [[work, 1000 * taken, taken / c, target] for work, taken, target in measured]


def command_rows(folder, cases=100):
    """Whole processes, as a user runs them."""
    timed("tee", "phantom", "--out", folder / "cases", "--count", cases, "--seed", 1000)
    recording = next(path for path in sorted((folder / "cases").glob("*/*")) if path.suffix != ".csv")
    track = ("tee", "track", recording, "--out", folder / "out", "--overwrite", "--no-report", "--threads", 2)
    first_run = timed(*track, env={**os.environ, "NUMBA_CACHE_DIR": str(folder / "kernels")})
    train = timed("tee", "train", folder / "cases", "--out", folder / "model.npz", "--no-evaluate", "--threads", 2)
    costs = [
        ("the very first run, while kernels compile", first_run, "45 s"),
        (
            "start-up and one volume",
            min((timed(*track, "--frames", "0:0") for _ in range(3)), key=lambda cost: cost.seconds),
            "1.5 s",
        ),
        ("one recording", timed(*track), None),
        (f"training on {cases} cases, every frame labelled", train, "300 s"),
    ]
    return [[work, cost.seconds, cost.peak_bytes / 1e6, target] for work, cost, target in costs]


def run():
    tracking = Table("TEE tracking at 176x176x224", ["work", "ms", "in_C", "target"], tracking_rows())
    with tempfile.TemporaryDirectory() as folder:
        return [
            tracking,
            Table("TEE commands, 2 threads", ["work", "seconds", "peak_MB", "target"], command_rows(Path(folder))),
        ]
