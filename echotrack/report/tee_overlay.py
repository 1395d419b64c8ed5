"""Slices through a volume sequence with its landmarks and curves: the annular plane, and a long axis."""

from collections.abc import Mapping

import numpy as np
from scipy import ndimage

from echotrack.measure.measurement import Summary
from echotrack.measure.tee import DIAMETER, EXCURSION, curve_sizes, main_curve
from echotrack.measure.tee_curves import spline
from echotrack.measure.tee_root import Root
from echotrack.recordings import Volumes
from echotrack.report import drawing
from echotrack.report.colours import ANCHOR_COLOUR, landmark_colour
from echotrack.report.parts import Figure, PageParts
from echotrack.report.tee_colours import contour_colour
from echotrack.report.tee_page import page_parts
from echotrack.tracks import LandmarkTrack
from echotrack.tracks.landmarks import ANNULUS, TRACED

SIDE = 320
FIELD_MM = 70.0
IN_PLANE_MM = 3.0
SCALE_BAR_MM = 10.0
LIGHT_GREY = (0.85, 0.85, 0.85)
GAP = np.zeros((SIDE, 4, 3), np.uint8)
MOST_LABELLED = 12


class TeeOverlay:
    """The annular plane follows the landmarks. The long axis stands still, so that the excursion shows."""

    def __init__(self, volumes: Volumes, track: LandmarkTrack, key_frames: Mapping[str, int] | None = None) -> None:
        self.volumes, self._track = volumes, track
        root = self._root = Root(track, key_frames)
        self._rows = {frame - volumes.first_frame: row for row, frame in enumerate(root.landmarks.frames.tolist())}
        self._anchors = track.anchors()
        self._curve = main_curve(list(root.curves))
        self._centres = np.column_stack([root.columns[f"centre_{axis}_mm"] for axis in "ras"])
        self._normals = np.column_stack([root.columns[f"normal_{axis}"] for axis in "ras"])
        points = root.landmarks.points[:, root.hinges or slice(None)]
        self._titles = "annular plane", "long axis"
        if self._curve and self._curve not in TRACED:
            points, self._titles = root.curves[self._curve].points, ("the curve's plane", "across the curve")
            self._centres, self._normals = points.mean(axis=1), _normals_of(points)
        if not np.isfinite(self._normals).any():
            self._titles = "across the beam", "along the beam"

        directions = volumes.ijk_to_ras[:3, :3].T / volumes.spacing_mm[:, None]
        sides = np.array(volumes.frames.shape[:0:-1])
        self._middle = _mean(self._centres, _mean(points.reshape(-1, 3), volumes.to_ras((sides - 1) / 2)))
        self._normal = _unit(_mean(self._normals, directions[2]), directions[2])
        has_plane = np.isfinite(self._normals).any()
        self._towards = _mean(points[:, 0], self._middle) - self._middle if has_plane else directions[0]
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
        level = _unit(self._towards - self._normal * (self._towards @ self._normal), across)
        short = self._slice(index, origin, across, np.cross(normal, across), self._titles[0])
        return self._side_by_side([short, self._slice(index, self._middle, level, self._normal, self._titles[1])])

    def page_parts(self, summary: Summary) -> PageParts:
        return page_parts(self._root, self._track, summary, self.volumes.frame_numbers, self._figures())

    def caption(self, index: int) -> str:
        row = self._rows.get(index)
        if row is None or np.isnan(self._centres[row]).all():
            return "no landmarks"
        shown = curve_sizes(self._curve)[0] if self._curve else DIAMETER, EXCURSION
        known = ((one, value) for one in shown if np.isfinite(value := one.values(self._root)[0][row]))
        return ", ".join(
            f"{one.title.lower()} {value:.{one.unit.shown_decimals}f} {one.unit.symbol}" for one, value in known
        )

    def _figures(self) -> list[Figure]:
        """At mid-systole, or else on the surest frame: a long axis through each hinge, and the other levels."""
        root, row = self._root, self._root.key_rows["mid_systole"]
        measured = np.isfinite(root.columns["hinge_circle_diameter_mm"])
        if not root.hinges or not measured.any():
            return []
        if row is None or not measured[row]:
            row = int((root.columns["confidence"] + measured).argmax())
        frame, normal = int(root.landmarks.frames[row]), np.array([root.columns[f"normal_{a}"][row] for a in "ras"])
        hinges, index = root.landmarks.points[row, root.hinges], frame - self.volumes.first_frame
        centre = hinges.mean(axis=0)
        spokes = [_unit(hinge - centre, normal) for hinge in hinges]
        names = [root.landmarks.names[n] for n in root.hinges]
        panes = [self._slice(index, centre - 6 * normal, *own) for own in zip(spokes, [normal] * 3, names, strict=True)]
        explanation = "Each hinge should lie at the lowest point of its cusp. Small dots are where the curves cross."
        figures = [Figure("A long axis through each hinge", self._side_by_side(panes), explanation, frame)]
        panes = []
        for name in TRACED:
            points = (
                root.curves[name].points[row] if name in root.curves and name != ANNULUS else np.full((1, 3), np.nan)
            )
            if np.isfinite(points).all():
                own = _normals_of(points[None])[0]
                own *= np.sign(own @ normal)
                across = _unit(spokes[0] - own * (spokes[0] @ own), spokes[0])
                panes.append(
                    self._slice(index, points.mean(axis=0), across, np.cross(own, across), name.replace("_", " "))
                )
        if panes:
            explanation = "Each curve should follow the blood's edge, outside the leaflets."
            figures.append(Figure("The other levels", self._side_by_side(panes), explanation, frame))
        return figures

    def _side_by_side(self, panes: list[np.ndarray]) -> np.ndarray:
        end = np.array([SIDE - 12.0, SIDE - 12])
        drawing.polyline(panes[-1], [end - (SCALE_BAR_MM / self._pixel_mm, 0), end], LIGHT_GREY)
        drawing.label(panes[-1], (SIDE - 60, SIDE - 20), f"{SCALE_BAR_MM:.0f} mm", LIGHT_GREY)
        return np.hstack([part for pane in panes for part in (GAP, pane)][1:])

    def _slice(self, index: int, origin: np.ndarray, right: np.ndarray, down: np.ndarray, title: str) -> np.ndarray:
        steps = (np.arange(SIDE) - (SIDE - 1) / 2) * self._pixel_mm
        start, after_right, after_down = self.volumes.to_ijk(np.array([origin, origin + right, origin + down]))[:, ::-1]
        kji = start + steps[:, None, None] * (after_down - start) + steps[:, None] * (after_right - start)
        grey = ndimage.map_coordinates(self.volumes.frames[index], np.moveaxis(kji, 2, 0), order=1)
        pane = np.dstack([grey] * 3)
        if (row := self._rows.get(index)) is not None:
            self._mark(pane, row, origin, np.array([right, down, np.cross(right, down)]))
        drawing.label(pane, (8, 18), title, LIGHT_GREY)
        return pane

    def _mark(self, pane: np.ndarray, row: int, origin: np.ndarray, axes: np.ndarray) -> None:
        def project(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """Pixels, and mm off the slice."""
            own = (points - origin) @ axes.T
            return own[:, :2] / self._pixel_mm + (SIDE - 1) / 2, own[:, 2]

        for name, curve in self._root.curves.items():
            if np.isfinite(curve.points[row]).all():
                places, depths = project(spline(curve.points[row]))
                # A saddle-shaped curve has no one plane, so its shadow on the best one is drawn.
                if (
                    np.abs(depths).max() < 0.25 * np.ptp(places, axis=0).min() * self._pixel_mm
                    and abs(depths.mean()) < 1.5
                ):
                    drawing.polyline(pane, [*places, places[0]], contour_colour(name), 1)
                elif np.ptp(depths) > 2 * IN_PLANE_MM:
                    for place in places[np.sign(depths) != np.sign(np.roll(depths, 1))]:
                        drawing.circle(pane, place, 2.5, contour_colour(name), -1)
        landmarks = self._root.landmarks
        for name, place, depth in zip(landmarks.names, *project(landmarks.points[row]), strict=False):
            if np.isfinite(depth):
                drawing.circle(pane, place, 4, landmark_colour(name), -1 if abs(depth) < IN_PLANE_MM else 1)
                if abs(depth) < IN_PLANE_MM and len(landmarks.names) <= MOST_LABELLED:
                    drawing.label(pane, (place[0] + 10, place[1] - 8), name, landmark_colour(name))
        for table in (self._anchors, self._anchors.contours):
            places, depths = project(table.ras_mm[table.frame == landmarks.frames[row]])
            for place in places[np.abs(depths) < IN_PLANE_MM]:
                drawing.circle(pane, place, 7, ANCHOR_COLOUR, 1)


def _normals_of(curves: np.ndarray) -> np.ndarray:
    """Of closed curves (T, P, 3), by the right-hand rule."""
    spokes = curves - curves.mean(axis=1, keepdims=True)
    areas = np.cross(spokes, np.roll(spokes, -1, axis=1)).sum(axis=1)
    return areas / (np.linalg.norm(areas, axis=1, keepdims=True) + 1e-9)


def _mean(vectors: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    known = vectors[np.isfinite(vectors).all(axis=1)]
    return known.mean(axis=0) if len(known) else otherwise


def _unit(vector: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    vector = vector if np.linalg.norm(vector) > 1e-6 else otherwise
    return vector / np.linalg.norm(vector)
