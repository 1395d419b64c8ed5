"""Where a sequence's voxels lie. Slicer's other modules can crop or move them under a track."""

import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _

from echotrack.errors import InputError
from echotrack.scene.nodes import Node
from echotrack.scene.sequences import data_nodes

# The grid that a sequence's calibration and track were made on.
GRID = "EchoTrack.Grid"
TOLERANCE = 1e-4  # a saved scene keeps six digits


@dataclass(frozen=True, eq=False)
class Grid:
    ijk_to_ras: np.ndarray  # (4, 4)
    size: tuple[int, ...]  # voxels along I, J and K; empty if unknown

    @classmethod
    def of(cls, volume: Node) -> "Grid":
        matrix, image = vtk.vtkMatrix4x4(), volume.GetImageData()
        volume.GetIJKToRASMatrix(matrix)
        return cls(slicer.util.arrayFromVTKMatrix(matrix), () if image is None else image.GetDimensions())

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.ijk_to_ras[:3, :3], axis=0)

    def with_spacing(self, spacing: np.ndarray) -> "Grid":
        return replace(self, ijk_to_ras=self.ijk_to_ras * [*(spacing / self.spacing), 1])

    def equals(self, other: "Grid") -> bool:
        return self.size == other.size and is_close(self.ijk_to_ras, other.ijk_to_ras)

    def equals_but_for_spacing(self, other: "Grid") -> bool:
        return self.with_spacing(other.spacing).equals(other)

    def has_voxels_of(self, other: "Grid") -> bool:
        """Moved or turned, but not resampled. Slicer reverses a left-handed volume's slices when it reads a scene."""
        return self.size == other.size and np.linalg.det(self.ijk_to_ras @ other.ijk_to_ras) > 0


def is_close(first: Any, second: Any) -> bool:
    return bool((np.abs(np.subtract(first, second)) <= TOLERANCE * (1 + np.abs(second))).all())


def shared_by_frames(sequence: Node) -> Grid:
    grids = [Grid.of(node) for node in data_nodes(sequence)]
    first, sizes = grids[0], {one.size for one in grids}
    if len(sizes) > 1 or not is_close(first.ijk_to_ras, [one.ijk_to_ras for one in grids]):
        raise InputError(
            _("The frames of this sequence differ in size, spacing or position; crop or resample them all alike.")
        )
    return first


def remembered(sequence: Node) -> Grid | None:
    stored = json.loads(sequence.GetAttribute(GRID) or "null")
    return stored and Grid(np.array(stored["ijk_to_ras"]), tuple(stored["size"]))


def remember(sequence: Node) -> Grid:
    grid = Grid.of(sequence.GetNthDataNode(0))
    sequence.SetAttribute(GRID, json.dumps({"ijk_to_ras": grid.ijk_to_ras.tolist(), "size": grid.size}))
    return grid


def move_frames(sequence: Node, grid: Grid) -> None:
    matrix = slicer.util.vtkMatrixFromArray(grid.ijk_to_ras)
    for node in data_nodes(sequence):
        node.SetIJKToRASMatrix(matrix)
    sequence.StorableModified()
    sequence.Modified()


def resampled(track: Any, old: Grid, new: Grid) -> Any:
    """The same places in the scan, on a new grid. Millimetres stay as they are; pixels are counted afresh."""
    changes: dict[str, Any] = {"companions": {name: resampled(one, old, new) for name, one in track.companions.items()}}
    to_new = np.linalg.solve(new.ijk_to_ras, old.ijk_to_ras)
    linear, shift = to_new[:2, :2], to_new[:2, 3:]
    if "x_px" in track.columns():
        changes["x_px"], changes["y_px"] = linear @ [track.x_px, track.y_px] + shift
    if "radius_px" in track.columns():
        angle = np.radians(track.orientation_deg)  # on square pixels, with y upwards
        in_mm = new.spacing[:2, None] * linear / old.spacing[:2]
        across, down = in_mm @ [np.cos(angle), -np.sin(angle)]
        changes["orientation_deg"] = np.degrees(np.arctan2(-down, across)) % 360
        changes["radius_px"] = track.radius_px * old.spacing[0] / new.spacing[0]
        changes["mirrored"] = track.mirrored if np.linalg.det(linear) > 0 else 1 - track.mirrored
    return replace(track, **changes)
