"""The fetal module's own controls: the view keys, the beat marks and the M-mode."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import qt
from slicer.i18n import tr as _

from echotrack.panel.controls import Widget, connect, set_choices, silently
from echotrack.panel.input_section import NO_RECORDING
from echotrack.panel.panel import Panel
from echotrack.panel.review_section import NO_TRACK
from echotrack.panel.strip import BACKGROUND, Mark, StripView
from echotrack.report.colours import view_colour
from echotrack.scene import fetal_structures
from echotrack.scene.fetal import CIRCLE_ROLES, FetalReading
from echotrack.tracks import HIDDEN, OBSCURED, OTHER_VIEW, VISIBLE
from echotrack.tracks.fetal import stored_name

from .logic import FetalLogic
from .m_mode import MModeReading

ICONS = Path(__file__).parent.parent / "Resources" / "Icons"
DIASTOLE, SYSTOLE = (1.0, 0.45, 0.4), (0.45, 0.75, 1.0)
BEAT_SIGNS = {False: "", True: " !", None: " ?"}  # by whether a beat is irregular
M_MODE_FRAMES = 240  # more would squeeze the beats together


class FetalPanel(Panel[FetalLogic, FetalReading]):
    def build(self) -> None:
        own, logic = self.own, self.logic
        self.viewButtons = {
            "4C": own.fourChamberButton,
            "LVOT": own.outflowButton,
            "3V": own.threeVesselButton,
            OTHER_VIEW: own.otherViewButton,
        }
        for key, (view, button) in enumerate(self.viewButtons.items(), start=1):
            button.setIcon(qt.QIcon(str(ICONS / f"FetalView-{view}.svg")))
            own.on_click(button, partial(logic.mark, view=view), str(key))
        own.on_click(own.placeButton, lambda: logic.place(wait=False), "P")
        own.on_click(own.hiddenButton, partial(self._toggleVisibility, HIDDEN), "H")
        own.on_click(own.notAHeartButton, logic.notAHeart)
        own.on_click(own.obscuredButton, partial(self._toggleVisibility, OBSCURED), "O")
        own.on_click(own.mirrorButton, lambda: logic.mark(mirrored=logic.reading.row.mirrored[0] != 1), "M")
        own.on_click(own.endDiastoleButton, lambda: logic.mark(phase_rad=0), "D")
        own.on_click(own.endSystoleButton, lambda: logic.mark(phase_rad=np.pi), "S")
        own.on_click(own.placePointButton, lambda: logic.placePoint(own.pointBox.currentText, wait=False), "A")
        own.on_click(own.forgetPointButton, lambda: logic.forgetPoint(own.pointBox.currentText))
        self._layerButtons = [
            (own.circleButton, CIRCLE_ROLES, "C"),
            (own.structuresButton, fetal_structures.ROLES, "U"),
        ]
        for button, roles, letter in self._layerButtons:
            own.on_click(button, partial(self._showLayers, button, roles), letter)
        self.ui.calibrationForm.layout().insertWidget(0, own.scaleBar)
        own.on_click(own.scaleBarButton, lambda: logic.scaleBar(own.scaleLengthBox.value, wait=False))
        connect(own.bestFrameBox.currentIndexChanged, self._goToBest)
        connect(own.radiusBox.valueChanged, lambda: logic.calibrate(radius=own.radiusBox.value or None))
        self.bind(particles=own.particlesBox)
        self.mModeView = StripView("M-mode", self.widget, own.mModeBox, logic.go)
        self.mMode = self.mModeView.strip
        own.on_click(own.mModeBox, self._refresh)
        self._mModeOf: object = None
        self._mModeDrawn: tuple[object, np.ndarray] | None = None

    def refresh(self) -> None:
        own, reading = self.own, self.logic.current
        marks = own.hiddenButton, own.obscuredButton, own.mirrorButton, own.endDiastoleButton, own.endSystoleButton
        for control in (*self.viewButtons.values(), *marks, own.radiusBox, own.pointBox, own.forgetPointButton):
            own.require(control, (reading, NO_RECORDING))
        isPlacing = any(map(self.logic.tasks.is_busy, ("review", "input")))
        for button in (own.placeButton, own.placePointButton, own.scaleBarButton):
            own.require(button, (reading, NO_RECORDING), (not isPlacing, _("Click in the image.")))
        self._showPointNames()
        for button, roles, _key in self._layerButtons:
            isDrawn = reading and reading.layers.keys() & set(roles)
            own.require(button, (reading, NO_RECORDING), (isDrawn, NO_TRACK))
            button.setChecked(bool(reading and reading.shows(roles)))
        self._bestViews = list(reading.summary.get("best_frames", {})) if reading else []
        set_choices(own.bestFrameBox, [_("Best frame of…"), *self._bestViews], 0)
        own.require(own.bestFrameBox, (reading, NO_RECORDING), (self._bestViews, NO_TRACK))
        with silently(own.radiusBox):
            own.radiusBox.setValue(reading.state.options.get("radius", 0) if reading else 0)
        self._hasMMode = reading is not None and reading.summary.get("found", False) and len(reading.measured) > 1
        own.require(own.mModeBox, (reading, NO_RECORDING), (self._hasMMode, NO_TRACK))
        self._hasMMode = self._hasMMode and own.mModeBox.isChecked()
        self.mModeView.refresh()
        if reading is not None:
            reading.show_m_mode_line(self._hasMMode)

    def follow(self) -> None:
        own, reading = self.own, self.logic.current
        row = reading and reading.row
        for view, button in self.viewButtons.items():
            button.setChecked(bool(row and row.view[0] == view))
        own.hiddenButton.setChecked(bool(row and row.visible[0] == HIDDEN))
        own.obscuredButton.setChecked(bool(row and row.visible[0] == OBSCURED))
        isCircled = row and row.visible[0] != HIDDEN and row.is_filled("centre")[0]
        own.require(own.notAHeartButton, (reading, NO_RECORDING), (isCircled, _("Nothing is circled on this frame.")))
        if reading is not None and self._hasMMode:
            self._showMMode(reading)

    def band(self, reading: FetalReading) -> tuple[np.ndarray, Sequence[Mark]]:
        colours = np.tile(BACKGROUND, (reading.frame_count, 1))
        seen = reading.track.rows(reading.track.visible != HIDDEN)
        for view in set(seen.view):
            colours[seen.frame[seen.view == view]] = view_colour(view)
        colours[seen.frame[seen.visible == OBSCURED]] *= 0.55
        return colours, []

    def _showMMode(self, reading: MModeReading) -> None:
        """A long clip is shown a page at a time."""
        frames = range(reading.measured.frame[0], reading.measured.frame[-1] + 1)
        start = (reading.frame - frames.start) // M_MODE_FRAMES * M_MODE_FRAMES
        start = max(min(start, len(frames) - M_MODE_FRAMES), 0)
        page = frames[start : start + M_MODE_FRAMES]
        if self._mModeOf != (reading.state, page):
            self._mModeOf = reading.state, page
            summary = reading.summary
            odd = {beat["end_diastole_frame"]: BEAT_SIGNS[beat["irregular"]] for beat in summary["beats"]}
            marks = [
                (frame, f"D{odd.get(frame, '')}", DIASTOLE) for frame in summary["end_diastole_frames"] if frame in page
            ]
            marks += [(frame, "S", SYSTOLE) for frame in summary["end_systole_frames"] if frame in page]
            self.mMode.show_picture(self._mModePicture(reading, page), page, marks)
        self.mMode.show_frame(reading.frame)

    def _mModePicture(self, reading: MModeReading, page: range) -> np.ndarray:
        """Most corrections leave the line where it was, and the picture with it."""
        source = reading.node.GetID(), reading.images.GetMTime(), page, reading.m_mode_ends(page).tobytes()
        if self._mModeDrawn is None or self._mModeDrawn[0] != source:
            grey = self.logic.mMode(page)
            grey = np.interp(range(256), [0, max(np.percentile(grey, 99), 1)], [0, 255]).astype(np.uint8)[grey]
            # A dark margin at the top holds the marks.
            grey = np.vstack([np.zeros((len(grey) // 12, len(page)), np.uint8), grey])
            self._mModeDrawn = source, np.dstack([grey] * 3)
        return self._mModeDrawn[1]

    def _showPointNames(self) -> None:
        """What the user has typed stays."""
        box = self.own.pointBox
        typed = box.currentText
        set_choices(
            box,
            [
                name.replace("_", " ") if stored_name(name.replace("_", " ")) == name else name
                for name in self.logic.pointNames()
            ],
        )
        if typed and typed != box.currentText:
            box.setEditText(typed)

    def _showLayers(self, button: Widget, roles: Sequence[str]) -> None:
        self.logic.reading.show(roles, button.isChecked())

    def _toggleVisibility(self, state: int) -> None:
        self.logic.mark(visible=VISIBLE if self.logic.reading.row.visible[0] == state else state)

    def _goToBest(self) -> None:
        view = self._bestViews[self.own.bestFrameBox.currentIndex - 1]
        with silently(self.own.bestFrameBox):
            self.own.bestFrameBox.setCurrentIndex(0)
        self.logic.best(view)
