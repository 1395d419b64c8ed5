"""A picture with time along it, a cursor on the current frame, and labelled marks. A click goes to that frame."""

import base64
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import qt
import slicer

from echotrack.report.colours import ANCHOR_COLOUR, DOUBT_COLOUR, Colour, as_hex
from echotrack.scene.reading import Reading

Mark = tuple[int, str, Colour]  # a frame, a short label, and its colour
BACKGROUND = (0.11, 0.11, 0.13)
CONFIDENCE_COLOUR = (0.55, 0.6, 0.66)
BAND_ROWS, CONFIDENCE_ROWS, ANCHOR_ROWS = 12, 20, 8
VIEW_HEIGHT_PX = 220


class Strip(qt.QWidget):
    def __init__(self, holder: Any, on_click: Callable[[int], None], is_scan: bool = False) -> None:
        """Fills `holder`, an empty widget, and takes its tooltip. A scan is smoothed; a chart keeps its edges."""
        qt.QWidget.__init__(self)
        self._on_click, self._is_scan = on_click, is_scan
        self._pixmap = qt.QPixmap()
        self._frames = range(0)
        self._marks: Sequence[Mark] = ()
        self._current = 0
        self.setCursor(qt.QCursor(qt.Qt.PointingHandCursor))
        self.setToolTip(holder.toolTip)
        holder.layout().addWidget(self)

    def show_picture(self, picture: np.ndarray, frames: range, marks: Sequence[Mark] = ()) -> None:
        """`picture` is (rows, len(frames), 3) uint8."""
        header = f"P6 {picture.shape[1]} {picture.shape[0]} 255\n".encode()
        # PythonQt may end a byte string at its first zero, and base 64 has none.
        self._pixmap.loadFromData(qt.QByteArray.fromBase64(base64.b64encode(header + picture.tobytes())))
        self._frames, self._marks = frames, marks
        self.update()

    def show_frame(self, frame: int) -> None:
        self._current = frame
        self.update()

    def x_of(self, frame: int) -> int:
        return int((frame - self._frames.start + 0.5) * self.width / len(self._frames))

    def paintEvent(self, event: Any) -> None:
        painter = qt.QPainter(self)
        painter.fillRect(0, 0, self.width, self.height, qt.QColor(as_hex(BACKGROUND)))
        if self._frames:
            painter.setRenderHint(qt.QPainter.SmoothPixmapTransform, self._is_scan)
            painter.drawPixmap(0, 0, self.width, self.height, self._pixmap)
            free_from = 0
            for frame, label, colour in sorted(self._marks):
                x = self.x_of(frame)
                painter.fillRect(x - 1, 0, 2, 14, qt.QColor(as_hex(colour)))
                if x >= free_from:
                    painter.setPen(qt.QColor(as_hex(colour)))
                    painter.drawText(x + 3, 12, label)
                    free_from = x + 10 * len(label)
            x, length = self.x_of(self._current), self.height * 5 // 6  # short of the timeline's anchors
            painter.fillRect(x - 2, 0, 4, length, qt.QColor("#000000"))
            painter.fillRect(x - 1, 0, 2, length, qt.QColor("#ffffff"))
        painter.end()

    def mousePressEvent(self, event: Any) -> None:
        if self._frames:
            column = int(event.pos().x() * len(self._frames) / self.width)
            self._on_click(self._frames[min(max(column, 0), len(self._frames) - 1)])

    def mouseMoveEvent(self, event: Any) -> None:
        self.mousePressEvent(event)


class StripView:
    """A strip in a view of its own under the images, which the user can enlarge or move."""

    def __init__(self, title: str, panel: Any, button: Any, on_click: Callable[[int], None]) -> None:
        """It shows while `button` is checked and enabled, and `panel` is on screen."""
        self._panel, self._button = panel, button
        window = slicer.util.mainWindow()
        self.dock, holder = qt.QDockWidget(title, window), qt.QWidget()
        self.dock.setObjectName(f"EchoTrack {title}")
        # The button closes it, and so is never out of step.
        self.dock.setFeatures(qt.QDockWidget.DockWidgetMovable | qt.QDockWidget.DockWidgetFloatable)
        holder.setLayout(qt.QVBoxLayout())
        holder.layout().setContentsMargins(0, 0, 0, 0)
        holder.setMinimumHeight(VIEW_HEIGHT_PX)
        self.strip = Strip(holder, on_click, True)
        self.dock.setWidget(holder)
        self.dock.hide()
        if window is not None:
            window.addDockWidget(qt.Qt.BottomDockWidgetArea, self.dock)
        panel.on_visible.append(lambda _: self.refresh())

    def refresh(self) -> None:
        self.dock.setVisible(self._panel.isVisible() and self._button.isEnabled() and self._button.isChecked())


def timeline(reading: Reading[Any], band: np.ndarray) -> np.ndarray:
    """From the top: `band`, a colour for each frame; confidence, orange where it is doubtful; and the anchors."""
    count, track = reading.frame_count, reading.measured
    confidence = np.full(count, np.nan)
    np.fmin.at(confidence, track.frame, track.confidence)
    colours = np.tile(CONFIDENCE_COLOUR, (count, 1))
    for first, last in reading.summary.get("doubtful_stretches", []):
        colours[first : last + 1] = DOUBT_COLOUR
    # A doubtful frame keeps a stub of a bar, however low its confidence.
    heights = np.where(np.isnan(confidence), 0, np.maximum(confidence * CONFIDENCE_ROWS, 3))
    is_bar = np.arange(CONFIDENCE_ROWS, 0, -1)[:, None] <= heights
    anchored = np.zeros(count, bool)
    for table in reading.track.tables:
        anchored[table.frame[table.anchored != ""]] = True
    # On a long clip, widen each anchor so that it outlives the picture's shrinking.
    anchored = np.convolve(anchored, np.ones(count // 100 * 2 + 1), "same") > 0
    gap = np.broadcast_to(BACKGROUND, (2, count, 3))
    rows = [
        np.broadcast_to(band, (BAND_ROWS, count, 3)),
        gap,
        np.where(is_bar[..., None], colours, BACKGROUND),
        gap,
        np.broadcast_to(np.where(anchored[:, None], ANCHOR_COLOUR, BACKGROUND), (ANCHOR_ROWS, count, 3)),
    ]
    return (255 * np.concatenate(rows)).round().astype(np.uint8)
