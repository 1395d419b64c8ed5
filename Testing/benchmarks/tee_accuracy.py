"""The TEE tracker's accuracy on the frozen test phantoms and, with ECHOTRACK_DATA set, on the real volumes."""

import os
from functools import partial
from pathlib import Path

import numpy as np
from tee.annulus_checks import simulated
from tee.real_checks import RealRoot, anchors_at, deformed, positions

from echotrack import read_volumes, tee
from echotrack.cases import Case, Table
from echotrack.io.models import read_model
from echotrack.measure.tee_landmarks import DOUBTFUL_CONFIDENCE, LOST_CONFIDENCE
from echotrack.tee.phantoms.scan import true_track

AXES = [((0, 1, 2), ()), ((0, 2, 1), ()), ((0, 1, 2), (1,)), ((0, 1, 2), (2,)), ((2, 1, 0), ()), ((1, 0, 2), (0,))]
# Three points on tissue in the mitral volume, as voxels (I, J, K).
MITRAL_POINTS = np.array([[60, 55, 52], [60, 105, 52], [90, 80, 72]])


def phantom_tables():

    def phantom(seed):
        return simulated(seed).volumes, true_track(simulated(seed))

    tables = tee.evaluate([Case(str(seed), partial(phantom, seed)) for seed in tee.TEST_SEEDS], model=read_model("tee"))
    rows = []
    for name, anchored in (("no anchors", False), ("anchors on frame 0", True)):
        errors, confidence = [], []
        for volumes, truth in map(phantom, tee.TEST_SEEDS):
            true = positions(truth)
            track = tee.track(volumes, anchors=anchors_at(0, true[0]) if anchored else None)
            free = ~track.is_anchored("position")
            errors += list(np.linalg.norm(positions(track) - true, axis=-1).ravel()[free])
            confidence += list(track.confidence[free])
        band = np.digitize(confidence, [LOST_CONFIDENCE, DOUBTFUL_CONFIDENCE])
        for label, chosen in (("all", band >= 0), ("sure", band == 2), ("doubtful", band == 1), ("lost", band == 0)):
            own = np.array(errors)[chosen]
            rows.append([name, label, 100 * chosen.mean(), *([own.mean(), own.max()] if len(own) else [None, None])])
    tables.append(Table("joint: error by confidence", ["start", "points", "percent", "mean_mm", "worst_mm"], rows))
    rootless = [tee.track(tee.phantom(seed, root=False, frame_count=4)[0]) for seed in tee.TEST_SEEDS]
    found = sum(bool(track.is_filled("position").any()) for track in rootless)
    return [*tables, Table("The test phantoms without their root", ["cases", "found"], [[len(rootless), found]])]


def real_tables(folder):
    root, mitral = RealRoot(folder), read_volumes(folder / "tee" / "mitral_volume.nii.gz")

    def deformation_errors(volumes, frame, points):
        moved = (deformed(volumes, frame, np.roll(points, seed, axis=0), seed) for seed in range(10, 16))
        return [
            np.linalg.norm(positions(tee.track(v, anchors=anchors_at(0, true[0]))) - true, axis=-1)[1:]
            for v, true in moved
        ]

    checks = {
        "to the ring, flow": root.ring_distances(partial(tee.track, method="flow")),
        "to the ring, joint": root.ring_distances(tee.track),
        "there and back": root.round_trips(tee.track),
        "after each of three beats, forwards": root.beat_returns(tee.track, 1),
        "after each of three beats, backwards": root.beat_returns(tee.track, -1),
        "known deformations of the root": deformation_errors(root.volumes, root.start, root.points),
        "known deformations of the mitral volume": deformation_errors(mitral, 0, mitral.to_ras(MITRAL_POINTS)),
    }
    unaided = {f"order {order}, flipped {flips}": root.found_unaided(tee.track, order, flips) for order, flips in AXES}
    return [
        Table(
            "Real volumes, from anchors",
            ["check", "mean_mm", "worst_mm"],
            [[name, np.mean(own), np.max(own)] for name, own in checks.items()],
        ),
        Table(
            "The real root with no anchors: worst over all frames",
            ["axes", *next(iter(unaided.values()))],
            [[name, *found.values()] for name, found in unaided.items()],
        ),
    ]


def run():
    folder = os.environ.get("ECHOTRACK_DATA")
    return phantom_tables() + (real_tables(Path(folder)) if folder else [])
