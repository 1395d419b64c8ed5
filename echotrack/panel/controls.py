"""Small helpers over Qt widgets, in the idioms that Slicer's PythonQt accepts."""

import html
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from echotrack.panel import dialogs
from echotrack.panel.keys import Keys

Widget = Any  # PythonQt's classes carry no type information


class Form:
    """The widgets of a Qt Designer file, as attributes."""

    def __init__(self, path: Path, keys: Keys) -> None:
        self.widget = slicer.util.loadUI(str(path))
        self._widgets = slicer.util.childWidgetVariables(self.widget)
        self._tips: dict[str, str] = {}
        self._missing: dict[str, str] = {}
        self._keys = keys

    def __getattr__(self, name: str) -> Widget:
        return getattr(self._widgets, name)

    def on_click(self, button: Widget, action: Callable[[], object], *keys: str) -> None:
        """The keys press the button, and so work only while it is enabled."""

        def clicked() -> None:
            # Leaving a box commits what was typed in it, and gives the keys back to the shortcuts.
            typing_in = qt.QApplication.focusWidget()
            if isinstance(typing_in, (qt.QLineEdit, qt.QAbstractSpinBox, qt.QComboBox)):
                typing_in.clearFocus()
            action()

        connect(button.clicked, clicked)
        for key in keys:
            self._keys.add(key, button.click)
        if keys:
            button.setToolTip(f"{button.toolTip} " + _("Key: {keys}").format(keys=" / ".join(keys)))

    def require(self, widget: Widget, *conditions: tuple[object, str]) -> str:
        """Enable `widget` if every condition holds. Otherwise its tooltip starts with what is missing."""
        missing = next((reason for holds, reason in conditions if not holds), "")
        name = widget.objectName
        if self._missing.get(name) == missing:
            return missing
        self._missing[name], tip = missing, self._tips.setdefault(name, widget.toolTip)
        widget.setEnabled(not missing)
        widget.setToolTip(f"<p><b>{html.escape(missing)}</b></p><p>{tip}</p>" if missing else f"<p>{tip}</p>")
        return missing


def connect(signal: Any, action: Callable[[], object]) -> None:
    """Call `action` with no arguments, whatever the signal sends, and show bad input in a dialog."""

    def slot(*_: object) -> None:
        with dialogs.showing_errors():
            action()

    signal.connect(slot)


@contextmanager
def silently(widget: Widget) -> Iterator[Widget]:
    was_blocked = widget.blockSignals(True)
    try:
        yield widget
    finally:
        widget.blockSignals(was_blocked)


def set_choices(box: Widget, texts: Sequence[str], chosen: int | None = None) -> None:
    """Fill a combo box. With no `chosen`, the choice stays where it is."""
    with silently(box):
        index = max(box.currentIndex, 0) if chosen is None else chosen
        if [box.itemText(row) for row in range(box.count)] != list(texts):
            box.clear()
            box.addItems(list(texts))
        box.setCurrentIndex(min(index, len(texts) - 1))


def say(label: Widget, text: str) -> None:
    """Show text on a label, which takes no room when it has none."""
    label.setText(text)
    label.setVisible(bool(text))


def html_table(rows: Sequence[Sequence[object]], *, header: Sequence[str] = ()) -> str:
    def cell(text: object, column: int) -> str:
        escaped = html.escape(str(text))
        bold = column and not header
        return f'<td style="padding-right: 10px">{f"<b>{escaped}</b>" if bold else escaped}</td>'

    titles = "".join(f'<th align="left" style="padding-right: 10px">{html.escape(title)}</th>' for title in header)
    body = "".join(f"<tr>{''.join(cell(text, column) for column, text in enumerate(row))}</tr>" for row in rows)
    return f'<table cellspacing="1">{f"<tr>{titles}</tr>" if header else ""}{body}</table>' if rows else ""
