"""The tables of a fetal track. docs/formats.md defines their columns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from echotrack.recordings import Cine
from echotrack.tracks.table import TrackTable

HIDDEN, VISIBLE, OBSCURED = 0, 1, 2
OTHER_VIEW = "other"
FOUR_CHAMBERS = "4C"
VIEWS = (FOUR_CHAMBERS, "LVOT", "3V", OTHER_VIEW)
# What is found in the four-chamber view. An outline is the closed spline through its points, which count from 1.
STRUCTURES = ("crux", "apex", "base", "mitral_end", "tricuspid_end", "spine", "descending_aorta")
OUTLINES, OUTLINE_POINTS = ("heart", "chest"), 8
# Names offered for a user's own points: the other structures that the authors of the fetal paper follow.
FURTHER_STRUCTURES = (
    *("mitral_centre", "tricuspid_centre", "aortic_valve", "aorta"),
    *("pulmonary_valve", "trachea", "superior_vena_cava"),
)
SHORT_NAMES = {"mitral_end": "MV", "tricuspid_end": "TV", "descending_aorta": "DAo", "superior_vena_cava": "SVC"}
UNKNOWN = complex(np.nan, np.nan)


def short_name(landmark: str) -> str:
    """What is written beside a point."""
    return SHORT_NAMES.get(landmark) or (landmark.replace("_", " ") if landmark in FURTHER_STRUCTURES else landmark)


def stored_name(text: str) -> str:
    """A point's name as a person typed it, or the offered name that it spells."""
    spelt = "_".join(text.lower().replace("center", "centre").split())
    return spelt if spelt in (*STRUCTURES, *FURTHER_STRUCTURES) else text.strip()


class _InPixels(TrackTable):
    RECORDING = Cine

    def pixel_indices(self, recording: Cine) -> np.ndarray:
        return np.column_stack([getattr(self, name) for name in ("x_px", "y_px")])


class _Points(_InPixels):
    ANCHORS: ClassVar = {"position": ("x_px", "y_px")}

    def _positions(self, rows: np.ndarray, frames: np.ndarray, pixel_aspect: float) -> np.ndarray:
        x, y = (getattr(self, name)[rows] for name in ("x_px", "y_px"))
        by_frame = np.full(max(self.frame.max(initial=0), frames.max(initial=0)) + 1, UNKNOWN)
        by_frame[self.frame[rows]] = x + 1j * y * pixel_aspect
        return by_frame[frames]


@dataclass(frozen=True, eq=False, kw_only=True)
class Structures(_Points):
    """A row for each frame and named point."""

    KEYS = ("frame", "landmark")

    landmark: np.ndarray
    x_px: np.ndarray
    y_px: np.ndarray

    @property
    def names(self) -> list[str]:
        """The points, in order of first appearance."""
        return list(dict.fromkeys(self.landmark))

    def path(self, name: str, frames: np.ndarray, pixel_aspect: float = 1.0) -> np.ndarray:
        """(frames,) x + iy, with y down and scaled to x's pixels. NaN where the point is unknown."""
        return self._positions(self.landmark == name, frames, pixel_aspect)


@dataclass(frozen=True, eq=False, kw_only=True)
class Outlines(_Points):
    """A row for each frame, outline and point on it."""

    KEYS = ("frame", "contour", "point")

    contour: np.ndarray
    point: np.ndarray
    x_px: np.ndarray
    y_px: np.ndarray

    def pixel_indices(self, recording: Cine) -> np.ndarray:
        """An outline may run beyond the image by the image's own size, and still counts as within it."""
        indices, size = super().pixel_indices(recording), np.array(recording.frames.shape[:0:-1])
        return np.where(np.abs(indices - size / 2) < 1.5 * size, indices.clip(0, size - 1), indices)

    def path(self, name: str, frames: np.ndarray, pixel_aspect: float = 1.0) -> np.ndarray:
        """(frames, OUTLINE_POINTS), as `Structures.path` gives each."""
        own = self.contour == name
        points = range(1, OUTLINE_POINTS + 1)
        return np.column_stack([self._positions(own & (self.point == n), frames, pixel_aspect) for n in points])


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
    COMPANIONS: ClassVar[Mapping[str, type[TrackTable]]] = {"structures": Structures, "outlines": Outlines}

    visible: np.ndarray
    view: np.ndarray
    x_px: np.ndarray
    y_px: np.ndarray
    radius_px: np.ndarray
    orientation_deg: np.ndarray
    mirrored: np.ndarray
    phase_rad: np.ndarray
    heart_rate_bpm: np.ndarray

    def on_every_frame(self, frames: np.ndarray) -> Self:
        """This track with exactly one row for each of these rising frame numbers, all unknown where it has none."""
        own, whole = self.on_frames(frames), self.from_columns(frames)
        for name in self.columns():
            getattr(whole, name)[np.searchsorted(frames, own.frame)] = getattr(own, name)
        return replace(whole, companions=own.companions)

    def consistent(self) -> Self:
        """A hidden heart has no other values, but for those that a person set."""
        is_hidden = self.visible == HIDDEN
        cleared: dict[str, Any] = {"heart_rate_bpm": np.where(is_hidden, np.nan, self.heart_rate_bpm)}
        for word in self.ANCHORS.keys() - {"visible"}:
            is_unknown = is_hidden & ~self.is_anchored(word)
            for name in self.ANCHORS[word]:
                cleared[name] = np.where(is_unknown, "" if name == "view" else np.nan, getattr(self, name))
        hidden_frames = self.frame[is_hidden]
        companions = {
            name: table.rows(~np.isin(table.frame, hidden_frames) | (table.anchored != ""))
            for name, table in self.companions.items()
        }
        return replace(self, companions=companions, **cleared)
