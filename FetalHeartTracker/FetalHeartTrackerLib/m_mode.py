"""The M-mode's line on the image. It moves with the heart, and its ends can be dragged."""

from dataclasses import replace

import numpy as np

from echotrack.measure.fetal import USUAL_LINE, MMode, m_mode
from echotrack.scene import calibration
from echotrack.scene.fetal import FetalReading
from echotrack.scene.layers import LINE, POINTS, Figure, Style
from echotrack.scene.reading import Drawing
from echotrack.tracks import FetalTrack

ROLE = "m_mode"
STYLE = Style("M-mode line", LINE, (1.0, 0.6, 0.2), glyph="Square2D", glyph_scale=2.0, draggable=True, in_3d=False)
# A curve that can be dragged takes the clicks all along it, and this one runs through the heart's centre handle.
LINE_ROLE, LINE_STYLE = "m_mode_line", replace(STYLE, draggable=False)
ENDS_STYLE = replace(STYLE, title="M-mode ends", class_name=POINTS)
SHORTEST_LINE = 0.2  # radii


class MModeReading(FetalReading):
    @property
    def m_mode_line(self) -> list[float]:
        return list(self.state.m_mode_line or USUAL_LINE)

    def m_mode(self, track: FetalTrack) -> np.ndarray:
        """The grey levels along the line, as (samples, frames) uint8, over the frames of `track`."""
        return m_mode(self.grey_cine().excerpt((track.frame[0], track.frame[-1])), track, self.m_mode_line)

    def m_mode_ends(self, frames: range) -> np.ndarray:
        return MMode(self.measured, self.recording.pixel_aspect, self.m_mode_line).ends_on(frames)

    def show_m_mode_line(self, is_shown: bool) -> None:
        self.show([ROLE, LINE_ROLE], is_shown)

    def drawing(self, track: FetalTrack) -> Drawing:
        matrix = calibration.ijk_to_ras(self.images)
        lines = MMode(track, self.recording.pixel_aspect, self.m_mode_line)
        positions = lines.ends_on(lines.ends).view(float).reshape(-1, 2, 2) @ matrix[:3, :2].T + matrix[:3, 3]
        figures = dict(zip(lines.ends, map(Figure, positions), strict=True))
        return {**super().drawing(track), LINE_ROLE: (LINE_STYLE, figures), ROLE: (ENDS_STYLE, figures)}

    def dragged_to(self, role: str, index: int, position: np.ndarray) -> FetalTrack:
        return FetalTrack.from_columns([]) if role == ROLE else super().dragged_to(role, index, position)

    def dropped(self, role: str, index: int, position: np.ndarray) -> None:
        """The line is no anchor: moving it leaves the track as it is."""
        if role != ROLE:
            super().dropped(role, index, position)
            return
        x, y, _, _ = np.linalg.solve(calibration.ijk_to_ras(self.images), [*position, 1])
        ends = np.reshape(self.m_mode_line, (2, 2))
        ends[index] = MMode(self.row, self.recording.pixel_aspect).in_heart(self.frame, complex(x, y))
        if np.linalg.norm(ends[0] - ends[1]) >= SHORTEST_LINE:
            self.edit(m_mode_line=ends.ravel().tolist(), stale=self.state.stale)
