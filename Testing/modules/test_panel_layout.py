"""The panel is short, fits a narrow dock, and says nothing that has stopped being true."""

import pytest
from host.recordings import open_with_true_track
from PySide6 import QtCore, QtGui, QtWidgets

from echotrack.measure.measurement import Prominence

BOTH = pytest.mark.parametrize("module", ["FetalHeartTracker", "TEEAnatomyTracker"])
LAPTOP_PX = 450  # what Slicer's toolbars, logo and data probe leave of a screen 768 high


@pytest.fixture
def resizing(shell):
    font = shell.application.font()
    yield lambda points: shell.application.setFont(QtGui.QFont("DejaVu Sans", points))
    shell.application.setFont(font)
    shell.panels.setMinimumSize(0, 0)
    shell.panels.setMaximumSize(10_000, 10_000)


def corner(user, control):
    return control.mapTo(user.panel.widget, QtCore.QPoint(control.width, control.height))


@BOTH
def test_accept_and_the_results_are_in_sight_and_nothing_is_cut_off(open_module, module, tmp_path, resizing):
    user = open_module(module)
    open_with_true_track(user, tmp_path)
    (tmp_path / "scans").mkdir()
    user.logic.worklist.choose(tmp_path / "scans")
    resizing(9)
    user.narrow_panel(400)
    assert user["acceptButton"].isVisible()
    assert corner(user, user["acceptButton"]).y() < corner(user, user["resultsLabel"]).y() < LAPTOP_PX
    caveat = user["modelLabel"]
    assert caveat.heightForWidth(caveat.width) < 2 * caveat.fontMetrics().height()
    unfolding = ["calibrateButton", "allResultsButton", "trainHeader", "worklistHeader", "advancedHeader"]
    folded = [user[name] for name in unfolding if not user[name].isChecked()]
    for button in folded:
        button.click()
    resizing(13)
    user.narrow_panel(300)
    controls = [one for one in user.panel.widget.findChildren(QtWidgets.QWidget) if one.isVisible()]
    boxes = [one for one in controls if isinstance(one, (QtWidgets.QAbstractButton, QtWidgets.QAbstractSpinBox))]
    worded = boxes + [one for one in controls if isinstance(one, QtWidgets.QLabel) and one.text]
    cut_off = [one.name for one in controls if corner(user, one).x() > 300]
    cut_off += [one.name for one in worded if one.width < one.minimumSizeHint().width()]
    cut_off += [one.name for one in boxes if one.height < one.minimumSizeHint().height() - 4]
    for button in folded:
        button.click()
    user.logic.worklist.study = None
    assert cut_off == []
    assert "own" not in [one.text for one in boxes]


@BOTH
def test_all_lists_every_measurement_with_its_definition_and_why_any_is_unknown(open_module, module, tmp_path):
    user = open_module(module)
    open_with_true_track(user, tmp_path)
    summary, label = user.reading.summary, user["resultsLabel"]
    declared = [one for one in user.logic.kind.measurements(summary) if one.prominence >= Prominence.REPORT]
    assert 0 < label.text.count("<tr>") <= 6
    summary |= {declared[-1].name: None, "unknown": {declared[-1].name: "a <shadow> hides it"}}
    user.click("allResultsButton")
    assert label.text.count("<tr>") == len(declared)
    assert "unknown. a &lt;shadow&gt; hides it" in label.text
    label.linkHovered.emit(declared[0].name)
    assert declared[0].definition in QtGui.QTextDocumentFragment.fromHtml(label.toolTip).toPlainText()
    user.click("allResultsButton")


def test_the_note_of_an_export_goes_when_the_track_changes(fetal, tmp_path):
    open_with_true_track(fetal, tmp_path)
    fetal.click("exportButton", choosing=tmp_path)
    assert fetal["exportLabel"].isVisible()
    fetal.press("3")
    assert not fetal["exportLabel"].isVisible()


@BOTH
def test_the_tutorial_opens_from_the_panel(open_module, module):
    user = open_module(module)
    user.click("tutorialButton")
    page = user.panel.widget.findChild(QtWidgets.QTextBrowser)
    words = page.toPlainText()
    page.close()
    assert "Track" in words
    assert "##" not in words
