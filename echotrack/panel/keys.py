"""The panel's keys. Most are single letters that make anchors, so each acts only when it plainly is meant for us."""

from collections.abc import Callable
from functools import partial
from typing import Any

import qt
import slicer

from echotrack.panel.session import Session
from echotrack.scene import views

SNAP = "S"  # Slicer's own key for moving the point under the mouse onto the slice


class Keys:
    def __init__(self, panel: Any, logic: Session[Any]) -> None:
        self._panel, self._logic = panel, logic
        self._shortcuts: dict[str, Any] = {}

    def add(self, key: str, action: Callable[[], object], when: Callable[[], object] = lambda: True) -> None:
        # The main window's, so that they work over the views even when the panel is undocked.
        shortcut = self._shortcuts[key] = qt.QShortcut(qt.QKeySequence(key), slicer.util.mainWindow() or self._panel)
        shortcut.setEnabled(False)
        pressed = partial(self._pressed, key, action, when)
        shortcut.activated.connect(lambda *_: pressed())

    def listen(self, listening: bool) -> None:
        for shortcut in self._shortcuts.values():
            shortcut.setEnabled(listening)
        self._let_go()

    def _pressed(self, key: str, action: Callable[[], object], when: Callable[[], object]) -> None:
        if key == SNAP and views.is_mouse_on_a_point_to_snap():
            was_dragging = self._holds_a_point()
            self._pass_on(key)
            if not was_dragging:
                self._let_go()
        elif self._has_attention() and self._logic.is_on_screen and when():
            action()
        else:
            self._pass_on(key)

    def _holds_a_point(self) -> bool:
        return self._logic.current is not None and self._logic.current.is_dragging

    def _let_go(self) -> None:
        """Slicer's snap starts a drag and never ends it. Ending it makes the move an anchor."""
        if self._logic.current is not None and self._holds_a_point():
            self._logic.current.drags.drop()

    def _has_attention(self) -> bool:
        application = qt.QApplication
        in_our_window = application.activeWindow() in (slicer.util.mainWindow(), self._panel.window())
        in_a_list = isinstance(application.focusWidget(), (qt.QAbstractItemView, qt.QMenuBar))
        return in_our_window and not in_a_list and application.activePopupWidget() is None

    def _pass_on(self, key: str) -> None:
        """Give the key to whoever would have had it without our shortcut."""
        focus = qt.QApplication.focusWidget()
        code = getattr(qt.Qt, f"Key_{key}", None)
        if focus is None or code is None:
            return
        self._shortcuts[key].setEnabled(False)
        for kind in (qt.QEvent.KeyPress, qt.QEvent.KeyRelease):
            text = key.lower() if len(key) == 1 else ""
            qt.QApplication.sendEvent(focus, qt.QKeyEvent(kind, code, qt.Qt.NoModifier, text))
        self._shortcuts[key].setEnabled(True)
