"""The widget that holds a panel: it wraps rows to fit any width and font, and lets the wheel scroll past its boxes."""

from collections.abc import Callable
from typing import Any

import qt

NARROWEST_PX = 240
INDENT_PX = 8  # a section's left and right margins
LABEL_CHARACTERS = 18  # the least room that is left to a label which wraps


class Fitting(qt.QWidget):
    def __init__(self) -> None:
        qt.QWidget.__init__(self)
        self.on_visible: list[Callable[[bool], None]] = []
        self._rows: list[Row] = []
        self.setLayout(qt.QVBoxLayout())
        self.layout().setContentsMargins(0, 0, 0, 0)
        self.setMinimumWidth(NARROWEST_PX)
        self.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Preferred)

    def hold(self, form: Any) -> None:
        """Take a finished form."""
        self.layout().addWidget(form)
        self._rows = [Row(line) for line in form.findChildren(qt.QHBoxLayout) if _is_whole_width(line)]
        for layout in form.findChildren(qt.QFormLayout):
            layout.setRowWrapPolicy(qt.QFormLayout.WrapLongRows)
        for kind in (qt.QAbstractSpinBox, qt.QComboBox, qt.QSlider):
            for control in form.findChildren(kind):
                if control.focusPolicy == qt.Qt.WheelFocus:
                    control.setFocusPolicy(qt.Qt.StrongFocus)
                control.installEventFilter(self)

    def fit(self) -> None:
        for row in self._rows:
            row.fit(self.width - INDENT_PX)

    def eventFilter(self, control: Any, event: Any) -> bool:
        if event.type() != qt.QEvent.Wheel or control.hasFocus():
            return False
        event.ignore()  # so that it goes on to the scrolling area
        return True

    def resizeEvent(self, event: Any) -> None:
        self.fit()

    def showEvent(self, event: Any) -> None:
        for listener in self.on_visible:
            listener(True)

    def hideEvent(self, event: Any) -> None:
        for listener in self.on_visible:
            listener(False)


class Row:
    """A horizontal layout whose widgets go on to further lines. If it holds layouts, they are stacked instead."""

    def __init__(self, line: Any) -> None:
        self._lines, self._column = [line], line.parent()
        self._widgets = [line.itemAt(index).widget() for index in range(line.count())]
        self._line_numbers = [0] * len(self._widgets)

    def fit(self, width: int) -> None:
        first = self._lines[0]
        if None in self._widgets:
            needed = sum(first.itemAt(index).sizeHint().width() + first.spacing for index in range(first.count()))
            first.setDirection(qt.QBoxLayout.LeftToRight if needed <= width else qt.QBoxLayout.TopToBottom)
            return
        numbers, number, used = [], 0, 0
        for needed in map(_needed_width, self._widgets):
            if used and needed and used + needed > width:
                number, used = number + 1, 0
            used += needed and needed + first.spacing
            numbers.append(number)
        if numbers != self._line_numbers:
            for widget, old, new in zip(self._widgets, self._line_numbers, numbers, strict=True):
                self._lines[old].removeWidget(widget)
                self._line(new).addWidget(widget)
            self._line_numbers = numbers

    def _line(self, number: int) -> Any:
        if number == len(self._lines):
            column, line = self._column, qt.QHBoxLayout()
            line.setSpacing(self._lines[0].spacing)
            above = [column.itemAt(index).layout() for index in range(column.count())].index(self._lines[-1])
            column.insertLayout(above + 1, line)
            self._lines.append(line)
        return self._lines[number]


def _is_whole_width(line: Any) -> bool:
    column = line.parent()
    return isinstance(column, qt.QVBoxLayout) and isinstance(column.parent(), qt.QWidget)


def _needed_width(widget: Any) -> int:
    if widget.isHidden():
        return 0
    if isinstance(widget, qt.QLabel) and widget.wordWrap:
        longest_word = widget.property("minimumSizeHint").width()
        return int(max(longest_word, LABEL_CHARACTERS * widget.fontMetrics().averageCharWidth()))
    return int(max(widget.property("sizeHint").width(), widget.minimumWidth))
