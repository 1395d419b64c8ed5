"""A fetal track in the scene: the circle and arrow of Bridge et al., Fig. 7, with handles to drag."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from slicer.i18n import tr as _

from echotrack.corrections import filled_heart, overlaid, without
from echotrack.errors import InputError
from echotrack.io.lazy import LazyFrames
from echotrack.io.pixels import Window
from echotrack.kinds import FETAL
from echotrack.recordings import Cine
from echotrack.report.colours import view_colour
from echotrack.scene import calibration, fetal_structures
from echotrack.scene.charts import Curves, Facts, quantity
from echotrack.scene.layers import ANCHOR_MARKS, CURVE, POINTS, Figure, Style, set_colour
from echotrack.scene.layouts import ONE_SLICE
from echotrack.scene.reading import Drawing, Reading
from echotrack.tracks import HIDDEN, OBSCURED, VISIBLE, FetalTrack
from echotrack.tracks.fetal import OUTLINES, STRUCTURES

OUTLINE = Style("heart", CURVE, in_3d=False)
HANDLES = Style("handles", POINTS, glyph_scale=1.8, draggable=True, in_3d=False)
CAPTION = Style("caption", POINTS, glyph="Dash2D", glyph_scale=0.01, in_3d=False)
MARKS = replace(ANCHOR_MARKS, glyph_scale=5.0, in_3d=False)
CIRCLE_ROLES = ("outline", "handles", "caption")
HANDLE_WORDS = ("centre", "orientation", "radius")
SHORTEST_LINE_PX = 10
CIRCLE = np.exp(2j * np.pi * np.linspace(0, 1, 33))
BARB = 0.2 * np.exp(1j * np.radians(25))


class FetalReading(Reading[FetalTrack]):
    """Positions are worked out as complex numbers on square pixels with y upwards, where angles are as defined."""

    kind, layouts = FETAL, ONE_SLICE
    track_type = FetalTrack

    @property
    def row(self) -> FetalTrack:
        """The current frame's row, all unknown if the track has none."""
        return _row(self.track, self.frame)

    def grey_cine(self) -> Cine:
        """A quick grey view of the frames, good enough to draw. The worker makes the one that is tracked."""
        stored = self.recording.frames
        window = Window.of(Path("This sequence"), stored[:1])

        def grey(number: int) -> np.ndarray:
            frame = stored[number]
            return window.apply(frame if frame.ndim == 2 else frame[..., min(1, frame.shape[2] - 1)])

        return replace(self.recording, frames=LazyFrames(Path("This sequence"), grey, len(stored), keep=False))

    def anchor(self, anchors: FetalTrack) -> None:
        # A hidden heart has no other values, and any other value says that it is not hidden.
        kept = self.state.anchors
        hidden_before = set(kept.frame[kept.visible == HIDDEN])
        anchors = self.checked(anchors)
        for frame, visible in zip(anchors.frame, anchors.visible, strict=True):
            if visible == HIDDEN or frame in hidden_before:
                kept = without(kept, frame)
        unseen = np.isin(anchors.frame, self.track.frame[self.track.visible == HIDDEN]) & np.isnan(anchors.visible)
        seen = FetalTrack.from_columns(anchors.frame[unseen], visible=VISIBLE).all_anchored()
        self.edit(anchors=overlaid(overlaid(kept, seen), anchors))

    def drawing(self, track: FetalTrack) -> Drawing:
        heart = track.rows((track.visible != HIDDEN) & track.is_filled("centre") & track.is_filled("radius"))
        centre = (heart.x_px - 1j * heart.y_px * self._aspect)[:, None]
        has_direction = np.isfinite(heart.orientation_deg)
        reach = (heart.radius_px * np.exp(1j * np.radians(np.nan_to_num(heart.orientation_deg))))[:, None]
        # The arrowhead travels outwards in systole, and back in diastole. With no phase it rests at the tip.
        phase = np.where(np.isfinite(heart.phase_rad), heart.phase_rad % (2 * np.pi), np.pi)[:, None]
        head = 0.28 + 0.72 * (1 - np.cos(phase)) / 2
        back = np.where(phase <= np.pi, -1, 1)
        corners = np.hstack([head**0, head, head + back * BARB, head + back * BARB.conjugate(), head, 0 * head])
        arrow = fetal_structures.strokes(corners)
        arrow[~has_direction] = 1
        outline = self._ras(centre + reach * np.hstack([np.tile(CIRCLE, (len(heart), 1)), arrow]))
        left = np.where(heart.mirrored == 1, -1j, 1j)
        handles = self._ras(centre + reach * np.column_stack([0 * left, np.ones(len(heart)), left]))
        caption = self._ras(centre + heart.radius_px[:, None] * (-0.9 + 1.15j))
        anchored = np.column_stack([heart.is_anchored(word) for word in HANDLE_WORDS])
        sides = np.where(np.isfinite(heart.mirrored) & has_direction, "L", "").tolist()
        rows = list(enumerate(heart.frame.tolist()))
        marks = {frame: handles[row, anchored[row]] for row, frame in rows if anchored[row].any()}
        for frame, positions in fetal_structures.anchored_positions(track, self._aspect).items():
            marks[frame] = np.vstack([*marks.get(frame, ()), self._ras(np.conj(positions))])
        return {
            **fetal_structures.drawing(track, self._aspect, lambda positions: self._ras(positions.conj())),
            "outline": (OUTLINE, {frame: Figure(outline[row]) for row, frame in rows}),
            "caption": (CAPTION, {frame: Figure(caption[row], (_caption(heart, row),)) for row, frame in rows}),
            "handles": (HANDLES, {frame: Figure(handles[row], ("", "", sides[row])) for row, frame in rows}),
            "marks": (MARKS, {frame: Figure(points) for frame, points in marks.items()}),
        }

    def follow_frame(self) -> None:
        super().follow_frame()
        colour = view_colour(self.row.view[0])
        for role in self.layers.keys() & set(CIRCLE_ROLES):
            set_colour(self.layers[role].proxy, colour)

    def dragged_to(self, role: str, index: int, position: np.ndarray) -> FetalTrack:
        if role in fetal_structures.ROLES:
            return fetal_structures.dragged(self.track, self.frame, role, index, self.pixel(position))
        row = self.row
        placed = self.placed(self.frame, position, position)
        reach = self._plane(position) - (row.x_px[0] - 1j * row.y_px[0] * self._aspect)
        values = [
            {"x_px": placed.x_px, "y_px": placed.y_px},
            {"orientation_deg": np.degrees(np.angle(reach)) % 360},
            {"radius_px": max(abs(reach), 1.0)},
        ]
        return FetalTrack.from_columns(self.frame, **values[index]).all_anchored()

    def placed(self, frame: int, centre: np.ndarray, tip: np.ndarray) -> FetalTrack:
        """The anchor for a heart with its centre and the tip of its arrow at these RAS points."""
        middle = self._plane(centre)
        reach = self._plane(tip) - middle
        values: dict[str, Any] = {"x_px": middle.real, "y_px": -middle.imag / self._aspect, "visible": VISIBLE}
        if abs(reach) >= 1:
            values |= {"radius_px": abs(reach), "orientation_deg": np.degrees(np.angle(reach)) % 360}
        return FetalTrack.from_columns(frame, **values).all_anchored()

    def pixel(self, ras: np.ndarray) -> complex:
        """x + iy in the recording's pixels."""
        x, y = np.linalg.solve(calibration.ijk_to_ras(self.images), [*ras, 1])[:2]
        return complex(x, y)

    def outlined(self, frame: int, name: str, first: np.ndarray, second: np.ndarray, side: np.ndarray) -> FetalTrack:
        """The anchors for an ellipse with the ends of one axis, and a point at its full width, at these RAS points."""
        ends = [self._plane(ras).conjugate() for ras in (first, second, side)]
        if abs(ends[0] - ends[1]) < SHORTEST_LINE_PX:
            raise InputError(_("Those two ends are too close together; click at opposite sides of the outline."))
        points = fetal_structures.ellipse_through(*ends)
        return fetal_structures.outline_anchors(frame, name, points.real + 1j * points.imag / self._aspect)

    def spacing_from(self, first: np.ndarray, second: np.ndarray, length_mm: float) -> list[float]:
        """Millimetres for each pixel, x then y, if these RAS points are that far apart."""
        length_px = abs(self._plane(first) - self._plane(second))
        if length_px < SHORTEST_LINE_PX:
            raise InputError(_("Those two marks are too close together to calibrate with; choose marks far apart."))
        return [length_mm / length_px, length_mm / length_px * self._aspect]

    def forget(self, name: str) -> None:
        """Takes back every anchor of a point or an outline. A point that only they made known goes with them."""

        def others(table: Any) -> Any:
            return table.rows(np.array([key[1:2] != (name,) for key in table.row_keys()], dtype=bool))

        result = self.state.result
        if result is not None and name not in (*STRUCTURES, *OUTLINES):
            result = result.each_table(others)
        self.edit(anchors=self.state.anchors.each_table(others), result=result)

    def show(self, roles: Sequence[str], is_shown: bool) -> None:
        for display in self._displays(roles):
            display.SetVisibility2D(is_shown)

    def shows(self, roles: Sequence[str]) -> bool:
        return any(display.GetVisibility2D() for display in self._displays(roles))

    def _displays(self, roles: Sequence[str]) -> list[Any]:
        """A layer that the user has deleted has none, until the next change draws it again."""
        displays = (self.layers[role].proxy.GetDisplayNode() for role in roles if role in self.layers)
        return [display for display in displays if display is not None]

    def recalibrated(self, track: FetalTrack, recording: Any) -> FetalTrack:
        angle = np.radians(track.orientation_deg)
        stretched = np.degrees(np.arctan2(np.sin(angle) * recording.pixel_aspect / self._aspect, np.cos(angle))) % 360
        track = track if recording.pixel_aspect == self._aspect else replace(track, orientation_deg=stretched)
        if np.array_equal(recording.times_s, self.recording.times_s):
            return track
        # The other findings are in frames and pixels.
        findings = {name: value for name, value in track.findings.items() if name != "times_trusted"}
        return replace(track, heart_rate_bpm=np.full(len(track), np.nan), findings=findings)

    def filled_in(self) -> FetalTrack:
        if not self.state.anchors.is_anchored("centre").any():
            raise InputError(_("Place the heart on at least one frame first."))
        return filled_heart(self.state.anchors, self.excerpt.frame_numbers, self.excerpt.times_s)

    def own_recording(self) -> Cine:
        return calibration.cine_of(self.images)

    def curves(self) -> Curves:
        titles = {"tricuspid": _("Tricuspid excursion"), "mitral": _("Mitral excursion")}
        for unit, title in (("mm", _("mm towards the apex")), ("share", _("Share of the ventricle's length"))):
            valves = {f"{valve}_excursion_{unit}": titles[valve] for valve in titles}
            if any(np.isfinite(self.columns[name]).sum() > 1 for name in valves):
                return Curves(self.columns, valves, title)
        if np.isfinite(self.measured.heart_rate_bpm).any():
            return Curves(self.columns, {"heart_rate_bpm": _("Heart rate")}, _("Beats a minute"))
        return Curves(self.columns, {"phase_rad": _("Phase")}, _("Radians from end-diastole"))

    def on_this_frame(self) -> Facts:
        row = self.row
        if row.visible[0] == HIDDEN:
            return [(_("View"), _("heart hidden"))]
        half = _("systole") if row.phase_rad[0] < np.pi else _("diastole")
        phase = _("unknown") if np.isnan(row.phase_rad[0]) else half
        return [
            (_("View"), row.view[0] or _("unknown")),
            (_("Phase"), phase),
            (_("Confidence"), quantity(100 * row.confidence[0], "%")),
        ]

    @property
    def _aspect(self) -> float:
        return float(self.recording.pixel_aspect)

    def _ras(self, plane: np.ndarray) -> np.ndarray:
        matrix = calibration.ijk_to_ras(self.images)
        return np.stack([plane.real, -plane.imag / self._aspect], axis=-1) @ matrix[:3, :2].T + matrix[:3, 3]

    def _plane(self, ras: np.ndarray) -> complex:
        pixel = self.pixel(ras)
        return complex(pixel.real, -pixel.imag * self._aspect)


@lru_cache(maxsize=1)
def _row(track: FetalTrack, frame: int) -> FetalTrack:
    row = track.rows(slice(*np.searchsorted(track.frame, [frame, frame + 1])))
    return row if len(row) else FetalTrack.from_columns(frame)


def _caption(heart: FetalTrack, row: int) -> str:
    rate = heart.heart_rate_bpm[row]
    parts = [heart.view[row], f"{rate:.0f} bpm" if np.isfinite(rate) else ""]
    return "  ".join(filter(None, [*parts, "obscured" if heart.visible[row] == OBSCURED else ""]))
