"""A cine with the paper's circle and arrow on the heart, and with nothing shown but the scan."""

import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from echotrack.blanking.mask import Blanking
from echotrack.fetal.image.scan_area import doppler_pane, scan_area
from echotrack.measure.fetal import USUAL_LINE, MMode
from echotrack.measure.fetal_structures import FourChambers
from echotrack.measure.measurement import Summary
from echotrack.recordings import Cine
from echotrack.report import drawing
from echotrack.report.colours import ANCHOR_COLOUR, view_colour
from echotrack.report.fetal_page import fetal_parts
from echotrack.report.fetal_structures import StructureDrawing, with_structures
from echotrack.report.parts import PageParts
from echotrack.tracks import HIDDEN, OBSCURED, FetalTrack

LONGEST_SIDES = 520, 660  # pixels, of one pane and of two


class FetalOverlay:
    def __init__(self, cine: Cine, track: FetalTrack, m_mode_line: Sequence[float] | None = None) -> None:
        self.cine, self.track = cine, track
        self._rows = {frame - cine.first_frame: row for row, frame in enumerate(track.frame.tolist())}
        areas = _scan_areas(cine, track)
        self._blanking = Blanking(cine, *areas)
        area = self._blanking.area
        left, top, width, height = cv2.boundingRect(area.view(np.uint8)) if area.any() else (0, 0, *area.shape[::-1])
        self._crop = np.s_[top : top + height, left : left + width]
        zoom = LONGEST_SIDES[len(areas) - 1] / max(width, height * cine.pixel_aspect)
        self._size = max(1, round(width * zoom)), max(1, round(height * cine.pixel_aspect * zoom))
        self._corner, self._zoom = np.array([left, top]), np.array(self._size) / (width, height)
        self._m_mode, self._lines = MMode(track, cine.pixel_aspect, m_mode_line or USUAL_LINE), list[np.ndarray]()
        self._structures = StructureDrawing(track, cine.pixel_aspect, self.to_picture)

    def picture(self, index: int) -> np.ndarray:
        picture, row = self.scan(index), self._rows.get(index)
        if row is not None and self.track.visible[row] != HIDDEN and np.isfinite(self.track.x_px[row]):
            self._draw_heart(picture, row)
            self._structures.draw(picture, row)
        return picture

    def scan(self, index: int) -> np.ndarray:
        """That frame as the page shows it, blanked and with nothing drawn: (rows, cols, 3) RGB."""
        frame, shown = self._read_up_to(index)
        blanked = cv2.copyTo(frame[self._crop], shown[self._crop], np.zeros_like(frame[self._crop]))
        picture = cv2.resize(
            blanked, self._size, interpolation=cv2.INTER_AREA if self._zoom[0] < 0.6 else cv2.INTER_LINEAR
        )
        if not shown.any():
            drawing.label(picture, (10, len(picture) / 2), "Not shown: no scan was recognised.")
        return picture

    def to_picture(self, points_px: np.ndarray) -> np.ndarray:
        """(..., 2) x and y of the recording, as pixels of the picture."""
        return (points_px - self._corner + 0.5) * self._zoom - 0.5

    def page_parts(self, summary: Summary) -> PageParts:
        frames, frame = self.cine.frame_numbers, summary.get("measured_frame")
        parts = fetal_parts(self.track, frames, self.m_mode, summary)
        if frame is None:
            return parts
        measured = self._structures.measured(self.scan(frame - self.cine.first_frame), frame)
        return with_structures(parts, measured, FourChambers.of(self.track, summary), frames, summary)

    def m_mode(self) -> np.ndarray:
        self._read_up_to(len(self.cine.frames) - 1)
        return np.column_stack(self._lines)

    def _read_up_to(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """That frame as RGB, and its mask. The M-mode takes its lines on the way, so a clip is decoded once."""
        for at in range(min(len(self._lines), index), index + 1):
            colours = self.cine.colour_frames
            frame = cv2.cvtColor(self.cine.frames[at], cv2.COLOR_GRAY2RGB) if colours is None else colours[at]
            grey = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
            shown = self._blanking.shown(grey)
            if at == len(self._lines):
                self._lines.append(self._m_mode.line(grey * shown, self.cine.first_frame + at))
        return frame, shown

    def caption(self, index: int) -> str:
        track, row = self.track, self._rows.get(index)
        if row is None:
            return "not labelled"
        confidence = f"confidence {track.confidence[row]:.0%}" if np.isfinite(track.confidence[row]) else ""
        rate = f"{track.heart_rate_bpm[row]:.0f} bpm" if np.isfinite(track.heart_rate_bpm[row]) else ""
        heart = [track.view[row], "obscured" if track.visible[row] == OBSCURED else "", rate]
        seen = ["no heart"] if track.visible[row] == HIDDEN else heart
        return ", ".join(filter(None, [*seen, "set by a person" if track.anchored[row] else confidence]))

    def _draw_heart(self, picture: np.ndarray, row: int) -> None:
        track, colour = self.track, view_colour(self.track.view[row])
        centre = self.to_picture(np.array([track.x_px[row], track.y_px[row]]))
        radius, angle = track.radius_px[row] * self._zoom[0], math.radians(track.orientation_deg[row])
        if np.isfinite(radius):
            drawing.circle(picture, centre, radius, colour)
        if np.isfinite(radius) and np.isfinite(angle):
            along = radius * np.array([math.cos(angle), -math.sin(angle)])
            drawing.polyline(picture, [centre, centre + along], colour)
            # The head travels outwards in systole and back in diastole.
            phase = track.phase_rad[row] % math.tau if np.isfinite(track.phase_rad[row]) else math.pi
            tip = centre + along * (1 - math.cos(phase)) / 2
            behind, across = along * (-0.16 if phase <= math.pi else 0.16), 0.11 * along[::-1] * (1, -1)
            drawing.polyline(picture, [tip + behind + across, tip, tip + behind - across], colour)
        drawing.circle(
            picture, centre, 4 if track.anchored[row] else 2.5, ANCHOR_COLOUR if track.anchored[row] else colour, -1
        )


def _scan_areas(cine: Cine, track: FetalTrack) -> list[Any]:
    """The one that was tracked and, beside it, any colour Doppler pane."""
    tracked = track.findings.get("scan_area_px")
    beside = None if cine.colour_frames is None else doppler_pane(cine)
    return [scan_area(cine) if tracked is None else tracked, *([] if beside is None else [beside])]
