"""The tables of a 3D track. docs/formats.md defines their columns."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from echotrack.recordings import Volumes
from echotrack.tracks.table import TrackTable

HINGES = ("left", "right", "noncoronary")


@dataclass(frozen=True, eq=False, kw_only=True)
class LandmarkTrack(TrackTable):
    """A row for each frame and landmark of a volume sequence."""

    ANCHORS: ClassVar = {"position": ("ras_r_mm", "ras_a_mm", "ras_s_mm")}
    KEYS = ("frame", "landmark")
    RECORDING = Volumes

    landmark: np.ndarray
    ras_r_mm: np.ndarray
    ras_a_mm: np.ndarray
    ras_s_mm: np.ndarray

    @property
    def names(self) -> list[str]:
        """The landmarks, in order of first appearance."""
        return list(dict.fromkeys(self.landmark))

    @property
    def ras_mm(self) -> np.ndarray:
        return np.column_stack([self.ras_r_mm, self.ras_a_mm, self.ras_s_mm])

    def pixel_indices(self, recording: Volumes) -> np.ndarray:
        return recording.to_ijk(self.ras_mm)
