"""The TEE rows of the speed table."""

from functools import partial
from importlib.metadata import distributions

import numpy as np

import echotrack
from benchmarks.inputs import drawn, write_volumes
from benchmarks.targets import Row, Unit, correction_rows
from benchmarks.timing import alone, seconds, timed, track_command

FRAMES, SIZE = 19, (224, 176, 176)
SEEDS = (7201, 7202, 7203, 7204, 7205)
TRAINING_CASES = 100


def rows(folder):
    paths, unit = _inputs(folder)
    yield Row("C: three cumulative sums over a volume", unit.seconds, unit=unit)
    for work, most, reading in (("TEE default, a volume", 1 / 6, False), ("  with reading its file", 0.35, True)):
        taken, peak_bytes = alone(_tracking_seconds, paths, reading=reading)
        yield Row(work, taken / FRAMES, peak_bytes, most, unit)
    cost = track_command("tee", paths[0], "--no-report", "--threads=2")
    yield Row(f"  as a whole command, {FRAMES} volumes", cost.seconds, cost.peak_bytes)
    yield from correction_rows("tee", "TEE", paths[0])


def method_rows(folder):
    paths, unit = _inputs(folder)
    taken, peak_bytes = alone(_tracking_seconds, paths, method="composite")
    yield Row("TEE composite, no anchors, 2 threads, a volume", taken / FRAMES, peak_bytes, 1 / 3, unit)
    taken, peak_bytes = alone(_tracking_seconds, paths, anchored=True)
    peer = alone(_elastix_seconds, paths[0])[0] * (FRAMES - 1) if any(distributions(name="itk-elastix")) else None
    yield Row(f"TEE from anchors, learning included, {FRAMES} volumes", taken, peak_bytes, 30, unit, peer, 100)
    cases = folder / "tee-dataset"
    timed("tee", "phantom", "--out", cases, "--count", TRAINING_CASES, "--seed", 1000)
    training = timed("tee", "train", cases, "--out", folder / "model.npz", "--no-evaluate", "--threads", 2)
    yield Row(f"TEE training, {TRAINING_CASES} cases, 2 threads", training.seconds, training.peak_bytes, 300)


def _inputs(folder):
    paths = []
    for seed in SEEDS:
        volumes, truth = drawn("tee", seed, size=SIZE, frame_count=FRAMES)
        paths.append(write_volumes(folder / f"{seed}.seq.nrrd", volumes))
        truth.rows(truth.frame == 0).all_anchored().save(f"{paths[-1]}.csv")
    return paths, Unit("C", baseline(volumes.frames[0]))


def baseline(volume):
    return seconds(lambda: volume.cumsum(0, np.uint32).cumsum(1, np.uint32).cumsum(2, np.uint32), 15)


def _tracking_seconds(paths, *, anchored=False, reading=False, **options):
    def one(path):
        held = None if reading else echotrack.read_volumes(path)
        anchors = echotrack.read_track(f"{path}.csv") if anchored else None

        def track():
            found = echotrack.tee.track(held or echotrack.read_volumes(path), anchors=anchors, threads=2, **options)
            assert np.isfinite(found.ras_mm).all(), "giving up early would be quick"

        return seconds(track, 7)

    return np.mean([one(path) for path in paths])


def _elastix_seconds(path):
    """One pair of volumes, rigid then B-spline with the default parameters, as Slicer's Sequence Registration does."""
    import itk

    volumes = echotrack.read_volumes(path)
    itk.MultiThreaderBase.SetGlobalDefaultNumberOfThreads(2)
    fixed, moving = (itk.image_from_array(volumes.frames[t].astype(np.float32)) for t in (0, 3))
    parameters = itk.ParameterObject.New()
    for image, transform in ((fixed, "rigid"), (moving, "bspline")):
        image.SetSpacing(volumes.spacing_mm.tolist())
        parameters.AddParameterMap(parameters.GetDefaultParameterMap(transform))
    register = partial(itk.elastix_registration_method, parameter_object=parameters, log_to_console=False)
    return seconds(partial(register, fixed, moving), 1)
