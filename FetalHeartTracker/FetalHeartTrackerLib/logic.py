"""What only the fetal module can do. docs/console.md describes each call."""

from collections.abc import Callable
from typing import Any

import numpy as np
from slicer.i18n import tr as _

from echotrack.errors import InputError
from echotrack.jobs.worker.client import Steps
from echotrack.panel.logic import TrackerLogic
from echotrack.scene import fetal_structures, placing
from echotrack.scene.layers import WHITE
from echotrack.tracks import HIDDEN, FetalTrack
from echotrack.tracks.fetal import FURTHER_STRUCTURES, OUTLINES, STRUCTURES, stored_name

from .m_mode import MModeReading


class FetalLogic(TrackerLogic[MModeReading]):
    reading_type = MModeReading
    tracker_options = (*TrackerLogic.tracker_options, "particles")

    def mark(self, frame: int | None = None, **values: Any) -> None:
        """Anchor columns of the track, such as `view="3V"` or `visible=0`, on a frame: by default the current one."""
        self.anchor(FetalTrack.from_columns(self.reading.frame if frame is None else frame, **values).all_anchored())

    def place(self, *, wait: bool = True) -> None:
        """Ask for two clicks in the image: the centre, and the tip of the arrow."""
        reading = self.reading
        prompts = [
            _("Click the heart's centre, as in the view's diagram"),
            _("Click the tip of the arrow, on the circle"),
        ]
        self._ask("review", prompts, lambda frame, *clicks: reading.anchor(reading.placed(frame, *clicks)), wait)

    def notAHeart(self) -> None:
        """Rule out the thing that is circled on this frame, wherever it shows."""
        row = self.reading.row
        if not row.is_filled("centre")[0]:
            raise InputError(_("Nothing is circled on this frame."))
        self.mark(visible=HIDDEN, x_px=row.x_px, y_px=row.y_px, radius_px=row.radius_px)

    def pointNames(self) -> list[str]:
        """The user's own points, then the structures and outlines that are found, then the others that are offered."""
        placed = self.current.track.companion("structures").names if self.current else []
        offered = [*STRUCTURES, *OUTLINES, *FURTHER_STRUCTURES]
        return [name for name in placed if name not in offered] + offered

    def point(self, name: str, x_px: float, y_px: float, frame: int | None = None) -> None:
        """Anchor a structure, or a point of any other name, on a frame: by default the current one."""
        frame = self.reading.frame if frame is None else frame
        self.anchor(fetal_structures.point_anchor(frame, _named(name), complex(x_px, y_px)))

    def placePoint(self, name: str, *, wait: bool = True) -> None:
        """Ask for a click on a point, or for three on the outline "heart" or "chest"."""
        reading, name = self.reading, _named(name)

        def outline(frame: int, *clicks: np.ndarray) -> None:
            reading.anchor(reading.outlined(frame, name, *clicks))

        def point(frame: int, click: np.ndarray) -> None:
            reading.anchor(fetal_structures.point_anchor(frame, name, reading.pixel(click)))

        if name in OUTLINES:
            prompts = [
                _("Click one end of the outline"),
                _("Click the opposite end"),
                _("Click one side, where it is widest"),
            ]
            self._ask("review", prompts, outline, wait)
        else:
            self._ask("review", [_("Click the point: {name}").format(name=name.replace("_", " "))], point, wait)

    def forgetPoint(self, name: str) -> None:
        """Remove the anchors of a point or an outline from every frame."""
        self.reading.forget(_named(name))
        self.bring_up_to_date()

    def scaleBar(self, length_mm: float, *, wait: bool = True) -> None:
        """Ask for two clicks on the scale bar, on marks that are `length_mm` apart, and take the spacing from them."""
        reading = self.reading
        if not 0 < length_mm < np.inf:
            raise InputError(_("Give the distance between the two marks, in millimetres."))
        prompts = [_("Click a mark on the scale bar"), _("Click the mark {length:g} mm away").format(length=length_mm)]

        def calibrate(_frame: int, first: np.ndarray, second: np.ndarray) -> None:
            reading.calibrate(spacing=reading.spacing_from(first, second, length_mm))

        self._ask("input", prompts, calibrate, wait)

    def best(self, view: str) -> int:
        """Go to the frame that shows a view best."""
        frame = self.reading.summary.get("best_frames", {}).get(view)
        if frame is None:
            raise InputError(_("The track has no {view} view.").format(view=view))
        self.go(frame)
        return int(frame)

    def mMode(self, frames: range | None = None) -> np.ndarray:
        """The grey levels along a line through the heart, as (samples, frames): by default all tracked frames."""
        reading = self.reading
        track = reading.measured if frames is None else reading.measured.rows(np.isin(reading.measured.frame, frames))
        return reading.m_mode(track)

    def _ask(self, section: str, prompts: list[str], use: Callable[..., None], wait: bool) -> None:
        """Waits for a click after each prompt, then calls `use` with the first click's frame and every position."""
        reading = self.reading

        def steps() -> Steps[None]:
            numbered = {str(number): (prompt, WHITE) for number, prompt in enumerate(prompts, start=1)}
            clicks = yield from placing.clicks(reading, numbered)
            if len(clicks) == len(prompts):
                frames, positions = zip(*clicks.values(), strict=True)
                use(frames[0], *positions)
                self.bring_up_to_date(reading)

        self.tasks.run(section, steps(), wait=wait, subject=reading)


def _named(text: str) -> str:
    if not text.strip():
        raise InputError(_("Choose a point, or type a name for it."))
    return stored_name(text)
