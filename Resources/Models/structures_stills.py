"""What the structures' network learns from: FOCUS's ellipses, model-labelled points, and phantoms."""

import csv
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from structures_examples import Chest

from echotrack.fetal.phantoms.scan import SimulatedScan
from echotrack.fetal.structures.ellipses import Ellipse
from echotrack.fetal.structures.phantom_truth import true_positions
from echotrack.measure.fetal_structures import closed_curve
from echotrack.tracks.fetal import FOUR_CHAMBERS, OUTLINES, STRUCTURES

# In pixels. `septum` is a point on the ventricular septum near the apex. An empty cell could not be made out.
POINT_LABELS = Path(__file__).with_name("structures_points.csv")
# Likewise for routine chest stills, with the apex itself. -9999 is outside the scan.
CHEST_POINT_LABELS = Path(__file__).with_name("structures_chest_points.csv")
OUT_OF_VIEW = -9999 - 9999j
LABELLED = ("crux", "septum", "mitral_end", "tricuspid_end", "spine", "descending_aorta")


def _rows(path: Path) -> dict[str, dict[str, str]]:
    with path.open() as file:
        return {row.pop("image"): row for row in csv.DictReader(file)}


def focus_stills(data: Path) -> list[Chest]:
    """The training stills, less those whose chambers are outlined, which are for testing."""
    folder = data / "fetal" / "four_chamber_stills"
    for_testing = {path.stem for path in (data / "fetal" / "outlines").glob("*.png")}
    points = _rows(POINT_LABELS)
    return [
        _chest(folder / name, row | points[name])
        for name, row in _rows(folder / "labels.csv").items()
        if row["split"] == "training" and Path(name).stem not in for_testing
    ]


def _chest(path: Path, row: dict[str, str]) -> Chest:
    def ellipse(*columns: str) -> Ellipse:
        x, y, half_length, half_width, degrees = (float(row[column]) for column in columns)
        return Ellipse(complex(x, y), half_length, half_width, np.exp(-1j * np.radians(degrees)))

    heart = ellipse("heart_x", "heart_y", "heart_semi_major", "heart_semi_minor", "apex_deg")
    chest = ellipse("thorax_x", "thorax_y", "thorax_a", "thorax_b", "thorax_a_deg")
    crux, septum, *others = (_point(row, name) for name in LABELLED)
    apex, base = heart.crossings(crux, septum - crux)
    return Chest(
        cv2.imread(str(path), cv2.IMREAD_GRAYSCALE), heart, chest, np.array([crux, apex, base, *others])
    ).shrunk()


def _point(row: dict[str, str], name: str) -> complex:
    return complex(float(row[f"{name}_x"] or "nan"), float(row[f"{name}_y"] or "nan"))


def routine_stills(data: Path) -> list[Chest]:
    """FETAL_PLANES_DB's, from several scanners and often cut or shadowed. They have points, but no outlines."""
    chests = []
    for name, row in _rows(CHEST_POINT_LABELS).items():
        crux, apex, mitral, tricuspid, *others = (_point(row, name) for name in (STRUCTURES[:2] + STRUCTURES[3:]))
        # The usual proportions, in lengths from crux to apex, frame the window.
        length, direction = abs(apex - crux), (apex - crux) / abs(apex - crux)
        left = (crux - tricuspid) / abs(crux - tricuspid)
        heart = Ellipse(crux + 0.18 * length * direction, 0.82 * length, 0.63 * length, direction)
        chest = Ellipse(crux + length * (0.2 * left - 0.25 * direction), 1.4 * length, 1.4 * length, 1)
        image = cv2.imread(str(data / "fetal" / "chest_stills" / name), cv2.IMREAD_GRAYSCALE)
        points = np.array([crux, apex, np.nan, mitral, tricuspid, *others])
        chests.append(Chest(image, heart, chest, points, outlined=False).shrunk())
    return chests


def phantom_still(seed: int) -> Chest:
    """One frame of a phantom, at any phase of the beat."""
    scan = SimulatedScan(seed, (400, 300), 1, None, "sinus", None, [FOUR_CHAMBERS])
    truth = true_positions(scan, 0)
    points, rims = truth[: len(STRUCTURES)], truth[len(STRUCTURES) :].reshape(len(OUTLINES), -1)
    image = scan.draw(0)
    grey = np.pad(cv2.dilate(image, np.ones((3, 3), np.uint8)), 400)  # outside the fan it is 0
    in_fan = grey[400 + points.imag.round().astype(int), 400 + points.real.round().astype(int)] > 0
    return Chest(image, *map(Ellipse.through, closed_curve(rims)), np.where(in_fan, points, OUT_OF_VIEW)).shrunk()


def zoomed_in(chest: Chest, rng: np.random.Generator) -> Chest:
    """As a sonographer frames the heart alone: everything beyond a box around it is black."""
    heart = chest.heart
    near, far = (heart.radius * complex(*rng.uniform(0.85, 1.6, 2)) for _ in range(2))
    first, last = heart.centre - near, heart.centre + far

    def inside(points: np.ndarray) -> np.ndarray:
        return (
            (points.real > first.real)
            & (points.real < last.real)
            & (points.imag > first.imag)
            & (points.imag < last.imag)
        )

    rows, cols = np.indices(chest.image.shape)
    points = np.where(inside(chest.points) | np.isnan(chest.points), chest.points, OUT_OF_VIEW)
    return replace(chest, image=chest.image * inside(cols + 1j * rows), points=points)
