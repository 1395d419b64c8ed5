"""The tables of a 3D track. docs/formats.md defines their columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from echotrack.recordings import Volumes
from echotrack.tracks.table import TrackTable

HINGES = ("left", "right", "noncoronary")
# The curves that the tracker traces, from the ventricle upwards. A curve of any other name is the user's own.
OUTFLOW_TRACT, ANNULUS, SINUSES, JUNCTION = TRACED = (
    "outflow_tract",
    "aortic_annulus",
    "sinuses",
    "sinotubular_junction",
)
TRACED_POINTS = 16
RAS_COLUMNS = ("ras_r_mm", "ras_a_mm", "ras_s_mm")


class _PointTable(TrackTable):
    ANCHORS: ClassVar = {"position": RAS_COLUMNS}
    RECORDING = Volumes

    @classmethod
    def at(cls, frame: Any, ras_mm: Any, **given: Any) -> Self:
        """As `from_columns`, with the positions as one array (..., 3)."""
        return cls.from_columns(frame, **dict(zip(RAS_COLUMNS, np.reshape(ras_mm, (-1, 3)).T, strict=True)), **given)

    @property
    def ras_mm(self) -> np.ndarray:
        return np.column_stack([getattr(self, name) for name in RAS_COLUMNS])

    def pixel_indices(self, recording: Volumes) -> np.ndarray:
        return recording.to_ijk(self.ras_mm)


@dataclass(frozen=True, eq=False, kw_only=True)
class Contours(_PointTable):
    """A row for each frame, closed curve and control point. A cardinal spline joins the points, as in Slicer."""

    KEYS = ("frame", "contour", "point")

    contour: np.ndarray
    point: np.ndarray  # counts from 0 round the curve
    ras_r_mm: np.ndarray
    ras_a_mm: np.ndarray
    ras_s_mm: np.ndarray

    @classmethod
    def of_curve(cls, frame: int, name: str, points: np.ndarray | Sequence[Sequence[float]]) -> Self:
        """A curve (N, 3) that a person drew on one frame, as anchors."""
        count = len(points)
        if name in TRACED and count != TRACED_POINTS:
            name = f"drawn {name}"  # or its points would be taken for corrections of the traced curve's
        return cls.at([frame] * count, points, contour=name, point=np.arange(count)).all_anchored()

    @property
    def names(self) -> list[str]:
        """The curves, in order of first appearance."""
        return list(dict.fromkeys(self.contour))

    def curves_on(self, frame: int) -> dict[str, np.ndarray]:
        """The control points (N, 3) of each curve that is whole on that frame."""
        here = self.rows((self.frame == frame) & self.is_filled("position"))
        curves = {}
        for name in here.names:
            own = here.rows(here.contour == name)
            if len(own) >= 3 and len(own) == self.point_count(name):
                curves[name] = own.ras_mm[np.argsort(own.point)]
        return curves

    def point_count(self, name: str) -> int:
        return TRACED_POINTS if name in TRACED else int(self.point[self.contour == name].max()) + 1


@dataclass(frozen=True, eq=False, kw_only=True)
class LandmarkTrack(_PointTable):
    """A row for each frame and landmark of a volume sequence."""

    KEYS = ("frame", "landmark")
    COMPANIONS: ClassVar = {"contours": Contours}

    landmark: np.ndarray
    ras_r_mm: np.ndarray
    ras_a_mm: np.ndarray
    ras_s_mm: np.ndarray

    @property
    def names(self) -> list[str]:
        """The landmarks, in order of first appearance."""
        return list(dict.fromkeys(self.landmark))

    @property
    def contours(self) -> Contours:
        return self.companion("contours")
