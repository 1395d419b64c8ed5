"""Two slices through a volume sequence with its landmarks: the annular plane, and a long axis."""

from collections.abc import Mapping

import numpy as np
from scipy import ndimage

from echotrack.cases import Table
from echotrack.measure.measurement import (
    Summary,
)
from echotrack.measure.tee import EXCURSION, TILT, per_frame, sizes
from echotrack.measure.tee_landmarks import Landmarks
from echotrack.methods import KEY_FRAMES
from echotrack.recordings import Volumes
from echotrack.report import charts, drawing
from echotrack.report.colours import ANCHOR_COLOUR, landmark_colour
from echotrack.report.parts import PageParts
from echotrack.report.words import heading
from echotrack.tracks import LandmarkTrack

SIDE = 320
FIELD_MM = 70.0
IN_PLANE_MM = 3.0
SCALE_BAR_MM = 10.0
LIGHT_GREY = (0.85, 0.85, 0.85)
LEGEND = "A hollow dot is a landmark that lies off the slice. "
ANNULUS_LEGEND = (
    "In the long axis, excursion is downwards. "
    "The hinge circle passes through three points: it is not the annulus's true size, nor a prosthesis size."
)


class TeeOverlay:
    """The annular plane follows the landmarks. The long axis stands still, so that the excursion shows."""

    def __init__(self, volumes: Volumes, track: LandmarkTrack, key_frames: Mapping[str, int] | None = None) -> None:
        self.volumes, self._landmarks = volumes, Landmarks.of(track)
        self.columns = per_frame(track, key_frames=key_frames)
        self._rows = {frame - volumes.first_frame: row for row, frame in enumerate(self._landmarks.frames.tolist())}
        anchors = track.anchors()
        self._anchored = set(zip(anchors.frame.tolist(), anchors.landmark, strict=True))
        self._centres = np.column_stack([self.columns[f"centre_{axis}_mm"] for axis in "ras"])
        self._normals = np.column_stack([self.columns[f"normal_{axis}"] for axis in "ras"])

        directions = volumes.ijk_to_ras[:3, :3].T / volumes.spacing_mm[:, None]
        sides = np.array(volumes.frames.shape[:0:-1])
        points = self._landmarks.points
        self._middle = _mean(self._centres, _mean(points.reshape(-1, 3), volumes.to_ras((sides - 1) / 2)))
        self.has_plane = bool(np.isfinite(self._normals).any())
        self._normal = _unit(_mean(self._normals, directions[2]), directions[2])
        self._towards = _mean(points[:, 0], self._middle) - self._middle if self.has_plane else directions[0]
        reach_mm = np.nanmax(np.abs(points - self._middle)) if np.isfinite(points).any() else None
        field_mm = (sides * volumes.spacing_mm).max() if reach_mm is None else max(FIELD_MM, 2.5 * reach_mm)
        self._pixel_mm = field_mm / SIDE

    def picture(self, index: int) -> np.ndarray:
        row = self._rows.get(index)
        centre, normal = self._middle, self._normal
        if row is not None and np.isfinite(self._centres[row]).all():
            centre, normal = self._centres[row], _unit(self._normals[row], normal)
        across = _unit(self._towards - normal * (self._towards @ normal), np.cross(normal, np.roll(normal, 1)))
        # Moving only along the normal keeps sideways motion visible.
        origin = self._middle + normal * ((centre - self._middle) @ normal)
        short = self._slice(index, origin, across, np.cross(normal, across))
        level = _unit(self._towards - self._normal * (self._towards @ self._normal), across)
        long = self._slice(index, self._middle, level, self._normal)
        titles = ("annular plane", "long axis") if self.has_plane else ("across the beam", "along the beam")
        for pane, title in zip((short, long), titles, strict=True):
            drawing.label(pane, (8, 18), title, LIGHT_GREY)
        end = np.array([SIDE - 12.0, SIDE - 12])
        drawing.polyline(long, [end - (SCALE_BAR_MM / self._pixel_mm, 0), end], LIGHT_GREY)
        drawing.label(long, (SIDE - 60, SIDE - 20), f"{SCALE_BAR_MM:.0f} mm", LIGHT_GREY)
        return np.hstack([short, np.zeros((SIDE, 4, 3), np.uint8), long])

    def page_parts(self, summary: Summary) -> PageParts:
        lengths = sizes(summary["landmarks"])
        plotted = [EXCURSION, *(lengths[:1] if self.has_plane else lengths[1:2])]
        curves = [
            charts.curve(self.columns, one.stem, one.title, self.volumes.frame_numbers, summary)
            for one in plotted
            if np.isfinite(self.columns[f"{one.stem}_mm"]).sum() > 1
        ]
        rows = [["Frame", *(summary[f"{key}_frame"] for key in KEY_FRAMES)]]
        rows += [
            [one.title, *(one.at(key).shown(summary) for key in KEY_FRAMES)] for one in (*lengths, EXCURSION, TILT)
        ]
        keys = {heading(key): summary[f"{key}_frame"] for key in KEY_FRAMES if summary[f"{key}_frame"] is not None}
        tables = [Table("At the key frames", ["", *map(heading, KEY_FRAMES)], rows)] if keys else []
        return PageParts(LEGEND + ANNULUS_LEGEND * self.has_plane, curves, keys, tables)

    def caption(self, index: int) -> str:
        row = self._rows.get(index)
        if row is None or np.isnan(self._landmarks.points[row]).all():
            return "no landmarks"
        values = {"hinge circle": "hinge_circle_diameter_mm", "excursion": "excursion_mm"}
        known = {name: self.columns[key][row] for name, key in values.items() if np.isfinite(self.columns[key][row])}
        return ", ".join(f"{name} {value:.1f} mm" for name, value in known.items())

    def _slice(self, index: int, origin: np.ndarray, right: np.ndarray, down: np.ndarray) -> np.ndarray:
        steps = (np.arange(SIDE) - (SIDE - 1) / 2) * self._pixel_mm
        start, after_right, after_down = self.volumes.to_ijk(np.array([origin, origin + right, origin + down]))[:, ::-1]
        kji = start + steps[:, None, None] * (after_down - start) + steps[:, None] * (after_right - start)
        grey = ndimage.map_coordinates(self.volumes.frames[index], np.moveaxis(kji, 2, 0), order=1)
        pane = np.dstack([grey] * 3)
        if (row := self._rows.get(index)) is not None:
            for name, point in zip(self._landmarks.names, self._landmarks.points[row], strict=False):
                if np.isfinite(point).all():
                    x, y, depth = np.array([right, down, np.cross(right, down)]) @ (point - origin)
                    place = np.array([x, y]) / self._pixel_mm + (SIDE - 1) / 2
                    drawing.circle(pane, place, 5, landmark_colour(name), -1 if abs(depth) < IN_PLANE_MM else 1)
                    if (self.volumes.first_frame + index, name) in self._anchored:
                        drawing.circle(pane, place, 8, ANCHOR_COLOUR, 1)
                    if abs(depth) < IN_PLANE_MM:
                        drawing.label(pane, (place[0] + 10, place[1] - 8), name, landmark_colour(name))
        return pane


def _mean(vectors: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    known = vectors[np.isfinite(vectors).all(axis=1)]
    return known.mean(axis=0) if len(known) else otherwise


def _unit(vector: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    vector = vector if np.linalg.norm(vector) > 1e-6 else otherwise
    return vector / np.linalg.norm(vector)
