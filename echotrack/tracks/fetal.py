"""The tables of a fetal track. docs/formats.md defines their columns."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from echotrack.recordings import Cine
from echotrack.tracks.table import TrackTable

HIDDEN, VISIBLE, OBSCURED = 0, 1, 2
OTHER_VIEW = "other"
VIEWS = ("4C", "LVOT", "3V", OTHER_VIEW)


class _InPixels(TrackTable):
    RECORDING = Cine

    def pixel_indices(self, recording: Cine) -> np.ndarray:
        return np.column_stack([getattr(self, name) for name in ("x_px", "y_px")])


@dataclass(frozen=True, eq=False, kw_only=True)
class Structures(_InPixels):
    """A row for each frame and named point."""

    ANCHORS: ClassVar = {"position": ("x_px", "y_px")}
    KEYS = ("frame", "landmark")

    landmark: np.ndarray
    x_px: np.ndarray
    y_px: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class FetalTrack(_InPixels):
    """A row for each frame of a cine."""

    ANCHORS: ClassVar = {
        "centre": ("x_px", "y_px"),
        "radius": ("radius_px",),
        "orientation": ("orientation_deg",),
        "view": ("view",),
        "visible": ("visible",),
        "phase": ("phase_rad",),
        "mirrored": ("mirrored",),
    }
    COMPANIONS: ClassVar = {"structures": Structures}

    visible: np.ndarray
    view: np.ndarray
    x_px: np.ndarray
    y_px: np.ndarray
    radius_px: np.ndarray
    orientation_deg: np.ndarray
    mirrored: np.ndarray
    phase_rad: np.ndarray
    heart_rate_bpm: np.ndarray

    def consistent(self) -> Self:
        """A hidden heart has no other values, but for those that a person set."""
        is_hidden = self.visible == HIDDEN
        cleared: dict[str, Any] = {"heart_rate_bpm": np.where(is_hidden, np.nan, self.heart_rate_bpm)}
        for word in self.ANCHORS.keys() - {"visible"}:
            is_unknown = is_hidden & ~self.is_anchored(word)
            for name in self.ANCHORS[word]:
                cleared[name] = np.where(is_unknown, "" if name == "view" else np.nan, getattr(self, name))
        return replace(self, **cleared)
