"""The points that are followed, as the columns of one array and as the rows of a track's two companions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from echotrack.tracks.fetal import FOUR_CHAMBERS, OUTLINE_POINTS, OUTLINES, STRUCTURES, FetalTrack, Outlines, Structures

STANDARD = (*STRUCTURES, *np.repeat(OUTLINES, OUTLINE_POINTS).tolist())
# These are often in shadow and the beat does not move them, so they go with the tissue around the heart.
WITH_CHEST = ("spine", "descending_aorta", "chest")


@dataclass(frozen=True, eq=False)
class Paths:
    """Each is (frames, points). A position is x + iy in x pixels with y down, or NaN where it is unknown."""

    positions: np.ndarray
    confidences: np.ndarray

    @classmethod
    def unknown(cls, frame_count: int, point_count: int) -> "Paths":
        return cls(np.full((frame_count, point_count), np.nan, complex), np.zeros((frame_count, point_count)))


class Columns:
    """One for each structure, then for each point of each outline, then for each other name that is given."""

    def __init__(self, names: Sequence[str] = (), pixel_aspect: float = 1.0) -> None:
        self._aspect = pixel_aspect
        self._further = [name for name in dict.fromkeys(names) if name not in STRUCTURES]
        self.names = np.array([*STANDARD, *self._further], dtype=object)
        self.is_standard = np.arange(len(self)) < len(STANDARD)
        self.on_outline = self.is_standard & np.isin(self.names, OUTLINES)
        self.with_chest = self.is_standard & np.isin(self.names, WITH_CHEST)

    def __len__(self) -> int:
        return len(self.names)

    def positions(self, track: FetalTrack, frames: np.ndarray) -> np.ndarray:
        """(frames, columns), from the track's companions."""
        structures, outlines = track.companion("structures"), track.companion("outlines")
        sources = (structures, STRUCTURES), (outlines, OUTLINES), (structures, self._further)
        return np.column_stack([table.path(name, frames, self._aspect) for table, names in sources for name in names])

    def companions(self, track: FetalTrack, paths: Paths) -> dict[str, Structures | Outlines]:
        """`paths` has a row for each of the track's. A point that was sought and not found has a row of unknowns."""
        known = np.isfinite(paths.positions)
        sought = (paths.confidences > 0) | (self.is_standard & (track.view == FOUR_CHAMBERS)[:, None])
        rows, columns = np.nonzero(known | (sought & ~self.on_outline))
        positions = paths.positions[rows, columns]
        measured = {
            "x_px": positions.real,
            "y_px": positions.imag / self._aspect,
            "confidence": paths.confidences[rows, columns],
        }
        values: dict[str, Any] = {
            name: np.where(known[rows, columns], column, np.nan).round(2) for name, column in measured.items()
        }
        values |= {"frame": track.frame[rows], "time_s": track.time_s[rows]}
        names, on_outline = self.names[columns], self.on_outline[columns]
        numbers = (columns - len(STRUCTURES)) % OUTLINE_POINTS + 1
        return {
            "structures": Structures.from_columns(landmark=names, **values).rows(~on_outline),
            "outlines": Outlines.from_columns(contour=names, point=numbers, **values).rows(on_outline),
        }
