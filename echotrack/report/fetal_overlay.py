"""A cine with the paper's circle and arrow on the heart, and nothing from outside the scan area."""

import math
from typing import Any

import cv2
import numpy as np

from echotrack.cases import Table
from echotrack.io.datasets import scan_mask
from echotrack.measure.fetal import MMode
from echotrack.measure.measurement import (
    Summary,
)
from echotrack.recordings import Cine
from echotrack.report import charts, drawing
from echotrack.report.colours import ANCHOR_COLOUR, view_colour
from echotrack.report.recording_page import PageParts
from echotrack.report.words import heading
from echotrack.tracks import HIDDEN, OBSCURED, FetalTrack

LONGEST_SIDE = 520
LEGEND = (
    "The circle's colour is the view. The line points along the heart's orientation; its arrowhead "
    "travels outwards in systole and inwards in diastole."
)


class FetalOverlay:
    def __init__(self, cine: Cine, track: FetalTrack) -> None:
        self.cine, self.track = cine, track
        self._rows = {frame - cine.first_frame: row for row, frame in enumerate(track.frame.tolist())}
        self.mask = scan_mask(cine, _scan_area(cine, track))
        left, top, width, height = cv2.boundingRect(self.mask) if self.mask.any() else (0, 0, *self.mask.shape[::-1])
        self._crop = np.s_[top : top + height, left : left + width]
        zoom = LONGEST_SIDE / max(width, height * cine.pixel_aspect)
        self._size = max(1, round(width * zoom)), max(1, round(height * cine.pixel_aspect * zoom))
        self._corner, self._zoom = np.array([left, top]), np.array(self._size) / (width, height)
        self._m_mode, self._lines = MMode(track, cine.pixel_aspect), list[np.ndarray]()

    def picture(self, index: int) -> np.ndarray:
        grey = self._read_up_to(index)[self._crop] * self.mask[self._crop]
        smoothing = cv2.INTER_AREA if self._zoom[0] < 0.6 else cv2.INTER_LINEAR
        picture = cv2.cvtColor(cv2.resize(grey, self._size, interpolation=smoothing), cv2.COLOR_GRAY2RGB)
        row = self._rows.get(index)
        if row is not None and self.track.visible[row] != HIDDEN and np.isfinite(self.track.x_px[row]):
            self._draw_heart(picture, row)
        return picture

    def page_parts(self, summary: Summary) -> PageParts:
        track, numbers, figures = self.track, self.cine.frame_numbers, []
        if len(numbers) > 1:
            figures.append(charts.timeline(track, numbers, summary["doubtful_stretches"]))
        if len(numbers) > 1 and summary["found"]:
            figures.append(charts.m_mode(self.m_mode(), numbers, summary))
        if np.isfinite(track.heart_rate_bpm).sum() > 1:
            figures.append(charts.rate(track, numbers, summary["beats"]))
        tables = [
            Table(title, list(map(heading, items[0])), [list(item.values()) for item in items])
            for title, items in (("Views", summary["view_stretches"]), ("Beats", summary["beats"]))
            if items
        ]
        stills = {f"Best {view}": frame for view, frame in summary["best_frames"].items()}
        return PageParts(LEGEND, figures, stills, tables)

    def m_mode(self) -> np.ndarray:
        self._read_up_to(len(self.cine.frames) - 1)
        return np.column_stack(self._lines)

    def _read_up_to(self, index: int) -> np.ndarray:
        """That frame. The M-mode takes its line from each on the way, so that a long clip is decoded only once."""
        for at in range(min(len(self._lines), index), index + 1):
            frame, number = self.cine.frames[at], self.cine.first_frame + at
            if at == len(self._lines):
                self._lines.append(self._m_mode.line(frame, number) * self._m_mode.line(self.mask, number))
        return frame

    def caption(self, index: int) -> str:
        track, row = self.track, self._rows.get(index)
        if row is None:
            return "not labelled"
        if track.visible[row] == HIDDEN:
            return "no heart"
        parts = [track.view[row], "obscured" if track.visible[row] == OBSCURED else ""]
        if np.isfinite(track.heart_rate_bpm[row]):
            parts.append(f"{track.heart_rate_bpm[row]:.0f} bpm")
        if np.isfinite(track.phase_rad[row]):
            parts.append("systole" if track.phase_rad[row] % math.tau < math.pi else "diastole")
        return ", ".join(filter(None, [*parts, "anchored" if track.anchored[row] else ""]))

    def _draw_heart(self, picture: np.ndarray, row: int) -> None:
        track, colour = self.track, view_colour(self.track.view[row])
        centre = (np.array([track.x_px[row], track.y_px[row]]) - self._corner + 0.5) * self._zoom - 0.5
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


def _scan_area(cine: Cine, track: FetalTrack) -> Any:
    if track.findings.get("scan_area_px") is not None:
        return track.findings["scan_area_px"]
    from echotrack.fetal import scan_area

    return scan_area(cine)
