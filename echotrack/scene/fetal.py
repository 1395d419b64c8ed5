"""A fetal track in the scene: the circle and arrow of Bridge et al., Fig. 7, with handles to drag."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from echotrack.corrections import filled_heart, overlaid, without
from echotrack.errors import InputError
from echotrack.io.lazy import LazyFrames
from echotrack.io.pixels import Window
from echotrack.kinds import FETAL
from echotrack.recordings import Cine
from echotrack.report.colours import view_colour
from echotrack.scene import calibration
from echotrack.scene.charts import Curves, Facts, quantity
from echotrack.scene.layers import ANCHOR_MARKS, CURVE, POINTS, Figure, Style, set_colour
from echotrack.scene.layouts import ONE_SLICE
from echotrack.scene.reading import Drawing, Reading
from echotrack.tracks import HIDDEN, OBSCURED, VISIBLE, FetalTrack

OUTLINE = Style("heart", CURVE, in_3d=False)
HANDLES = Style("handles", POINTS, glyph_scale=1.8, draggable=True, in_3d=False)
CAPTION = Style("caption", POINTS, glyph="Dash2D", glyph_scale=0.01, in_3d=False)
MARKS = replace(ANCHOR_MARKS, glyph_scale=5.0, in_3d=False)
HANDLE_WORDS = ("centre", "orientation", "radius")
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
        # Slicer thins a line towards a sharp corner, so each stroke has a point just short of either end.
        starts, ends = corners[:, :-1, None], corners[:, 1:, None]
        arrow = (starts + (ends - starts) * np.array([0.02, 0.98])).reshape(len(heart), 10)
        arrow[~has_direction] = 1
        outline = self._ras(centre + reach * np.hstack([np.tile(CIRCLE, (len(heart), 1)), arrow]))
        left = np.where(heart.mirrored == 1, -1j, 1j)
        handles = self._ras(centre + reach * np.column_stack([0 * left, np.ones(len(heart)), left]))
        caption = self._ras(centre + heart.radius_px[:, None] * (-0.9 + 1.15j))
        anchored = np.column_stack([heart.is_anchored(word) for word in HANDLE_WORDS])
        sides = np.where(np.isfinite(heart.mirrored) & has_direction, "L", "").tolist()
        rows = list(enumerate(heart.frame.tolist()))
        return {
            "outline": (OUTLINE, {frame: Figure(outline[row]) for row, frame in rows}),
            "caption": (CAPTION, {frame: Figure(caption[row], (_caption(heart, row),)) for row, frame in rows}),
            "handles": (HANDLES, {frame: Figure(handles[row], ("", "", sides[row])) for row, frame in rows}),
            "marks": (
                MARKS,
                {frame: Figure(handles[row, anchored[row]]) for row, frame in rows if anchored[row].any()},
            ),
        }

    def follow_frame(self) -> None:
        super().follow_frame()
        colour = view_colour(self.row.view[0])
        for role in self.layers.keys() - {"marks"}:
            set_colour(self.layers[role].proxy, colour)

    def dragged_to(self, role: str, index: int, position: np.ndarray) -> FetalTrack:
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

    def recalibrated(self, track: FetalTrack, recording: Any) -> FetalTrack:
        angle = np.radians(track.orientation_deg)
        stretched = np.degrees(np.arctan2(np.sin(angle) * recording.pixel_aspect / self._aspect, np.cos(angle))) % 360
        track = track if recording.pixel_aspect == self._aspect else replace(track, orientation_deg=stretched)
        if np.array_equal(recording.times_s, self.recording.times_s):
            return track
        return replace(track, heart_rate_bpm=np.full(len(track), np.nan), findings={})

    def filled_in(self) -> FetalTrack:
        if not self.state.anchors.is_anchored("centre").any():
            raise InputError("Place the heart on at least one frame first.")
        return filled_heart(self.state.anchors, self.excerpt.frame_numbers, self.excerpt.times_s)

    def own_recording(self) -> Cine:
        return calibration.cine_of(self.images)

    def curves(self) -> Curves:
        if np.isfinite(self.measured.heart_rate_bpm).any():
            return Curves(self.columns, {"heart_rate_bpm": "Heart rate"}, "Beats a minute")
        return Curves(self.columns, {"phase_rad": "Phase"}, "Radians from end-diastole")

    def on_this_frame(self) -> Facts:
        row = self.row
        if row.visible[0] == HIDDEN:
            return [("View", "heart hidden")]
        phase = "unknown" if np.isnan(row.phase_rad[0]) else "systole" if row.phase_rad[0] < np.pi else "diastole"
        return [
            ("View", row.view[0] or "unknown"),
            ("Phase", phase),
            ("Confidence", quantity(100 * row.confidence[0], "%")),
        ]

    @property
    def _aspect(self) -> float:
        return float(self.recording.pixel_aspect)

    def _ras(self, plane: np.ndarray) -> np.ndarray:
        matrix = calibration.ijk_to_ras(self.images)
        return np.stack([plane.real, -plane.imag / self._aspect], axis=-1) @ matrix[:3, :2].T + matrix[:3, 3]

    def _plane(self, ras: np.ndarray) -> complex:
        x, y, _, _ = np.linalg.solve(calibration.ijk_to_ras(self.images), [*ras, 1])
        return complex(x, -y * self._aspect)


@lru_cache(maxsize=1)
def _row(track: FetalTrack, frame: int) -> FetalTrack:
    row = track.rows(slice(*np.searchsorted(track.frame, [frame, frame + 1])))
    return row if len(row) else FetalTrack.from_columns(frame)


def _caption(heart: FetalTrack, row: int) -> str:
    rate = heart.heart_rate_bpm[row]
    parts = [heart.view[row], f"{rate:.0f} bpm" if np.isfinite(rate) else ""]
    return "  ".join(filter(None, [*parts, "obscured" if heart.visible[row] == OBSCURED else ""]))
