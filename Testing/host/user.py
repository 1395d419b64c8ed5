"""A user of one module, who has only the mouse and the keyboard."""

import time

import numpy as np
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QKeySequence
from PySide6.QtTest import QTest

PATIENCE_S = 300


class User:
    def __init__(self, shell, module):
        self.shell, self.module = shell, module
        self.widget = shell.select_module(module)
        self.logic, self.panel = self.widget.logic, self.widget.panel
        self["calibrateButton"].setChecked(False)  # the panel outlives a test, which may leave this form open
        self.settle()

    def __getitem__(self, name):
        """A control of the panel."""
        return getattr(self.panel.own, name, None) or getattr(self.panel.ui, name)

    @property
    def reading(self):
        return self.logic.reading

    def click(self, name, *, choosing=None, wait=True):
        """`choosing` answers the file dialog that the click opens."""
        control = self.reach(name)
        self.shell.answers[:] = [] if choosing is None else [choosing]
        QTest.mouseClick(control, Qt.LeftButton, pos=QPoint(8, control.height // 2))
        self.settle(wait)

    def press(self, key, *, wait=True):
        QTest.keySequence(self.shell.window, QKeySequence(key))
        self.settle(wait)

    def type(self, name, text):
        """Like most people, this user does not press Enter afterwards."""
        control = self.reach(name)
        control.setFocus()
        control.selectAll()
        QTest.keyClick(control, Qt.Key_Delete)
        QTest.keyClicks(control, text)
        self.settle()

    def choose(self, name, text):
        box = self.reach(name)
        box.setCurrentIndex(next(row for row in range(box.count) if box.itemText(row).startswith(text)))
        self.settle()

    def click_strip(self, strip, frame):
        QTest.mouseClick(strip, Qt.LeftButton, pos=QPoint(strip.x_of(frame), 5))
        self.settle()

    def click_view(self, ras, view="Red", button="Left"):
        self.tick()
        for event in ("MouseMoveEvent", f"{button}ButtonPressEvent", f"{button}ButtonReleaseEvent"):
            self.shell.views[view].mouse(event, ras)
        self.tick()

    def drag(self, start, end, view="Red", *, wait=True):
        mouse = self.shell.views[view].mouse
        mouse("MouseMoveEvent", start)
        mouse("LeftButtonPressEvent", start)
        for point in np.linspace(start, end, 4)[1:]:
            mouse("MouseMoveEvent", point)
        mouse("LeftButtonReleaseEvent", end)
        self.settle(wait)

    def marker(self, role):
        """The world positions of what a layer of the overlay shows now."""
        proxy = self.reading.layers[role].proxy
        return np.array([proxy.GetNthControlPointPositionWorld(n) for n in range(proxy.GetNumberOfControlPoints())])

    def reach(self, name):
        """Unfold the control's section, as a user would have to. It must then be there to use."""
        control = self[name]
        for section in ("train", "worklist", "advanced"):
            if self[f"{section}Body"].isAncestorOf(control) and not self[f"{section}Header"].isChecked():
                self.click(f"{section}Header", wait=False)
        assert control.isVisible(), f"{name} is not on screen"
        assert control.isEnabled(), f"{name} is disabled: {control.toolTip}"
        return control

    def narrow_panel(self, width):
        """Give the panel this width, and the height that it then asks for."""
        panels = self.shell.panels
        panels.setFixedWidth(width)
        for _ in range(12):  # a new size passes up through one level of widgets at a time
            self.settle()
            panels.setFixedHeight(panels.layout().totalHeightForWidth(width))

    def tick(self):
        QTest.qWait(25)

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            assert time.monotonic() < deadline, "the panel is stuck"
            time.sleep(0.004)
            self.shell.application.processEvents()

    def settle(self, wait=True):
        self.shell.application.processEvents()
        if wait:
            self.until(lambda: not self.logic.tasks.queue)
        self.shell.application.processEvents()

    def save_close_and_reopen(self, path):
        assert self.shell.scene.WriteToMRB(str(path))
        self.close_scene()
        assert self.shell.scene.ReadFromMRB(str(path))
        self.settle()

    def close_scene(self):
        self.shell.scene.Clear(False)
        self.settle()
