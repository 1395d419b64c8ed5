"""What only the fetal module can do. docs/console.md describes each call."""

from typing import Any

import numpy as np

from echotrack.errors import InputError
from echotrack.jobs.worker.client import Steps
from echotrack.measure.fetal import m_mode
from echotrack.panel.logic import TrackerLogic
from echotrack.scene import placing
from echotrack.scene.fetal import FetalReading
from echotrack.scene.layers import WHITE
from echotrack.tracks import FetalTrack

PROMPTS = {
    "centre": ("Click the heart's centre, as in the view's diagram", WHITE),
    "tip": ("Click the tip of the arrow, on the circle", WHITE),
}


class FetalLogic(TrackerLogic[FetalReading]):
    reading_type = FetalReading
    tracker_options = (*TrackerLogic.tracker_options, "particles")

    def mark(self, frame: int | None = None, **values: Any) -> None:
        """Anchor columns of the track, such as `view="3V"` or `visible=0`, on a frame: by default the current one."""
        self.anchor(FetalTrack.from_columns(self.reading.frame if frame is None else frame, **values).all_anchored())

    def place(self, *, wait: bool = True) -> None:
        """Ask for two clicks in the image: the centre, and the tip of the arrow."""
        self.tasks.run("review", self._placing(self.reading), wait=wait, subject=self.reading)

    def best(self, view: str) -> int:
        """Go to the frame that shows a view best."""
        frame = self.reading.summary.get("best_frames", {}).get(view)
        if frame is None:
            raise InputError(f"The track has no {view} view.")
        self.go(frame)
        return int(frame)

    def mMode(self, frames: range | None = None) -> np.ndarray:
        """The grey levels along a line through the heart, as (samples, frames): by default all tracked frames."""
        reading = self.reading
        track = reading.measured if frames is None else reading.measured.rows(np.isin(reading.measured.frame, frames))
        return m_mode(reading.grey_cine().excerpt((track.frame[0], track.frame[-1])), track)

    def _placing(self, reading: FetalReading) -> Steps[None]:
        clicks = yield from placing.clicks(reading, PROMPTS)
        if len(clicks) == len(PROMPTS):
            (frame, centre), (_, tip) = clicks.values()
            reading.anchor(reading.placed(frame, centre, tip))
            self.bring_up_to_date(reading)
