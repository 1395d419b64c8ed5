"""A key or a turn of the wheel changes something only where the user means it to."""

import slicer
from host.recordings import open_with_true_track
from PySide6 import QtCore, QtGui, QtWidgets
from PySide6.QtTest import QTest


class Listener(QtWidgets.QWidget):
    """Has the focus, as a slice view has while the mouse is over it, and hands keys to Slicer's interactor."""

    def __init__(self, user):
        super().__init__(user.shell.window)
        self.heard, self.interactor = [], user.shell.views["Red"].interactor
        self.show()
        self.setFocus()

    def keyPressEvent(self, event):
        self.heard.append(event.text())
        self.interactor.SetKeyEventInformation(0, 0, event.text() or "\0", 1, event.text())
        self.interactor.InvokeEvent("KeyPressEvent")


def test_keys_do_nothing_in_a_list_a_menu_another_window_or_over_another_volume(fetal, tmp_path):
    open_with_true_track(fetal, tmp_path)
    state, window = fetal.reading.state, fetal.shell.window
    menu, dialog = QtWidgets.QMenu(window), QtWidgets.QDialog(window)
    menu.addAction("&Delete")
    for show, hide in (
        (fetal["recordingBox"].showPopup, fetal["recordingBox"].hidePopup),
        (menu.show, menu.hide),
        (lambda: (dialog.show(), dialog.activateWindow()), dialog.hide),
    ):
        show()
        fetal.tick()
        QTest.keyClick(fetal.shell.application.activePopupWidget() or dialog, "3")
        hide()
        window.activateWindow()
        fetal.tick()
        assert fetal.reading.state is state
    slicer.util.setSliceViewerLayers(background=slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode"))
    view = Listener(fetal)
    fetal.press("3")
    view.close()
    assert (fetal.reading.state, view.heard) == (state, ["3"])
    fetal.logic.show()
    fetal.press("3")
    assert fetal.reading.track.view[0] == "3V"


def test_s_snaps_the_point_under_the_mouse_and_otherwise_marks_end_systole(tee, tmp_path):
    open_with_true_track(tee, tmp_path)
    red, left, view = tee.shell.views["Red"], tee.reading.position("left"), Listener(tee)
    normal = slicer.util.arrayFromVTKMatrix(red.node.GetSliceToRAS())[:3, 2]
    red.node.JumpSliceByCentering(*(left + 3 * normal))
    red.picture()
    red.mouse("MouseMoveEvent", left)
    tee.press("S")
    assert (view.heard, tee.reading.state.key_frames) == (["s"], {})
    assert 2.9 < (tee.reading.state.anchors.ras_mm[0] - left) @ normal < 3.1
    red.mouse("MouseMoveEvent", left + 40)
    tee.press("S")
    view.close()
    assert tee.reading.state.key_frames == {"end_systole": 0}


def test_escape_ends_placing(fetal, tmp_path):
    open_with_true_track(fetal, tmp_path)
    state = fetal.reading.state
    fetal.click("placeButton", wait=False)
    fetal.click_view(fetal.marker("handles")[0] + 9)
    fetal.press("Escape")
    assert fetal["placeButton"].isEnabled()
    assert fetal.reading.state is state


def test_the_wheel_changes_a_box_only_once_it_has_the_focus(fetal, tmp_path):
    def turn_wheel(control):
        where, keys = QtCore.QPointF(5, 5), (QtCore.Qt.NoButton, QtCore.Qt.NoModifier)
        for notch in (QtCore.QPoint(0, 120), QtCore.QPoint(0, -240), QtCore.QPoint(0, 240)):
            event = QtGui.QWheelEvent(where, where, QtCore.QPoint(), notch, *keys, QtCore.Qt.NoScrollPhase, False)
            fetal.shell.application.sendEvent(control, event)
            yield control.property("currentIndex") or control.property("value") or 0

    open_with_true_track(fetal, tmp_path)
    for name in ("radiusBox", "seedBox", "methodBox"):
        assert not any(turn_wheel(fetal.reach(name)))
        assert fetal[name].focusPolicy != QtCore.Qt.WheelFocus  # or Qt would give it the focus first
    fetal["seedBox"].setFocus()
    assert any(turn_wheel(fetal["seedBox"]))
    fetal["seedBox"].clearFocus()
    fetal.click("advancedHeader")
