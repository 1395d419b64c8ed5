"""The annulus against its truth, on phantoms, simulations from CT and the real root. Shared by tests and benchmark."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
from scipy import ndimage
from tee.real_checks import positions

from echotrack import read_track, read_volumes
from echotrack.measure.tee_curves import closed_curve_sizes, spline
from echotrack.measure.tee_root import annulus
from echotrack.tee.phantoms.scan import WALL_HEIGHTS, simulate

SIZES = {"area": "_mm2", "perimeter": "_mm", "min_diameter": "_mm", "max_diameter": "_mm"}
CT_SIMULATIONS = ("plain", "calcified", "drifting")
GREY_MAPS = {
    "gamma 0.5": lambda grey: 255 * (grey / 255) ** 0.5,
    "gamma 2": lambda grey: 255 * (grey / 255) ** 2,
    "reject 55": lambda grey: grey - 55,
    "gain 1.8": lambda grey: grey * 1.8,
}
simulated = cache(simulate)


def true_sizes(simulation, level="annulus"):
    """The columns of `closed_curve_sizes` for one level of a phantom's wall."""
    wall, zero = simulation.wall, int(np.flatnonzero(WALL_HEIGHTS == 0)[0])
    below = np.linalg.norm(wall[0].mean(axis=1) - wall[0, zero].mean(axis=0), axis=1)[:zero]
    rows = {
        "annulus": zero,
        "outflow_tract": np.abs(below - 4).argmin(),
        "sinuses": zero + closed_curve_sizes(wall[0, zero : simulation.junction])["area_mm2"].argmax(),
        "sinotubular_junction": simulation.junction,
    }
    return closed_curve_sizes(wall[:, rows[level]])


@cache
def ct_simulation(folder, name):
    """Its volumes, true hinges (T, 3, 3), and each frame's true phase and sizes as columns."""
    stem = folder / "tee" / "ct_simulations" / name
    volumes, frames = read_volumes(f"{stem}.nii.gz"), json.loads(stem.with_suffix(".json").read_text())["frames"]
    truth = {key: np.array([frame[key] for frame in frames]) for key in frames[0]}
    return replace(volumes, frames=np.asarray(volumes.frames)), positions(read_track(f"{stem}.truth.csv")), truth


def hinge_errors(track, true):
    """Each hinge's distance from its true place (T, 3), and the part of it that lies across the ring."""
    misses, outwards = positions(track) - true, true - annulus(true)[0][:, None]
    outwards /= np.linalg.norm(outwards, axis=-1, keepdims=True)
    return np.linalg.norm(misses, axis=-1), np.abs((misses * outwards).sum(axis=-1))


def size_errors(columns, truth, level="annulus"):
    """For each of `SIZES`: the measured value less the true one, the true one and the stated SD, on every frame."""
    return {
        stem: (
            columns[f"{level}_{stem}{unit}"] - truth[stem + unit],
            truth[stem + unit],
            columns[f"{level}_{stem}_sd{unit}"],
        )
        for stem, unit in SIZES.items()
    }


def regreyed(volumes, change):
    table = np.rint(np.clip(change(np.arange(256.0)), 0, 255)).astype(np.uint8)
    return replace(volumes, frames=table[np.asarray(volumes.frames)])


def cropped(volumes, centre, side_mm):
    middle, half = volumes.to_ijk(centre), side_mm / 2 / volumes.spacing_mm
    low, high = np.maximum(np.rint(middle - half), 0).astype(int), np.rint(middle + half).astype(int)
    ijk_to_ras = volumes.ijk_to_ras.copy()
    ijk_to_ras[:3, 3] = volumes.to_ras(low)
    frames = np.asarray(volumes.frames)[:, low[2] : high[2], low[1] : high[1], low[0] : high[0]]
    return replace(volumes, frames=np.ascontiguousarray(frames), ijk_to_ras=ijk_to_ras)


def jolted(volumes, hinges, mm=14):
    """The recording and its true hinges, if the probe had slipped sideways by `mm` half-way through."""
    frames, moved, half = np.array(volumes.frames), hinges.copy(), len(hinges) // 2 + 1
    inwards = np.sign(frames.shape[3] / 2 - volumes.to_ijk(hinges[0])[:, 0].mean())
    voxels = int(inwards * round(mm / volumes.spacing_mm[0]))
    frames[half:] = np.maximum(np.roll(frames[half:], voxels, axis=3), 1) * frames.any(axis=0)
    moved[half:] += voxels * volumes.ijk_to_ras[:3, 0]
    return replace(volumes, frames=frames), moved


def named_rightly(track, true):
    """Whether each hinge lies nearest to the true one of its name."""
    apart = np.linalg.norm(positions(track)[:, :, None] - true[:, None], axis=-1).mean(axis=0)
    return bool(np.isfinite(apart).all() and (apart.argmin(axis=1) == range(3)).all())


def to_inner_edge(root, track):
    """From the traced annulus to where the wall's label begins, along rays from its centre, as (T, rays).

    NaN where a ray meets no label.
    """
    distances, steps = [], np.arange(4, 24, 0.1)
    for frame, label in enumerate(root.labels):
        line = spline(track.contours.curves_on(frame)["aortic_annulus"])[::4]
        spokes = line - line.mean(axis=0)
        radii = np.linalg.norm(spokes, axis=1)
        rays = line.mean(axis=0) + (spokes / radii[:, None])[:, None] * steps[:, None]
        kji = np.moveaxis(root.volumes.to_ijk(rays)[..., ::-1], -1, 0)
        in_wall = ndimage.map_coordinates((label > 0).astype(float), kji, order=1) >= 0.5
        distances.append(np.where(in_wall.any(axis=1), radii - steps[in_wall.argmax(axis=1)], np.nan))
    return np.array(distances)
