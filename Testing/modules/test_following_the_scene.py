"""What both modules share, seen through either."""

import numpy as np
import pytest
import slicer
from host.recordings import assert_same_track, open_with_true_track, phantom_file
from PySide6 import QtWidgets

CONTROLS = (QtWidgets.QAbstractButton, QtWidgets.QComboBox, QtWidgets.QAbstractSpinBox, QtWidgets.QSlider)
BOTH = pytest.mark.parametrize("module", ["FetalHeartTracker", "TEEAnatomyTracker"])


def node_ids():
    return {node.GetID() for node in slicer.mrmlScene.GetNodes() if not node.GetSingletonTag()}


@BOTH
def test_every_control_has_a_tooltip_and_a_disabled_one_says_what_is_missing(open_module, module):
    user = open_module(module)
    controls = [control for kind in CONTROLS for control in user.panel.widget.findChildren(kind)]
    assert len(controls) > 50
    assert [control.name for control in controls if not control.toolTip] == []
    disabled = [control for control in controls if not control.isEnabled()]
    assert user["trackButton"] in disabled
    assert [control.name for control in disabled if not control.toolTip.startswith("<p><b>")] == []


@BOTH
def test_the_panel_offers_the_librarys_methods(open_module, module):

    user = open_module(module)
    assert set(user.panel.methods) == set(user.logic.kind.library().METHODS)
    assert next(iter(user.panel.methods)) == user.logic.kind.library().METHODS[0]


@BOTH
def test_removing_a_recording_leaves_none_of_its_nodes(open_module, module, tmp_path):
    user = open_module(module)
    before = node_ids()
    open_with_true_track(user, tmp_path)
    user.logic.remove()
    user.settle()
    assert node_ids() <= before
    assert user["recordingBox"].currentText == "No recording yet"


def test_each_recording_keeps_its_own_track_and_only_its_overlay_shows(fetal, tmp_path):
    open_with_true_track(fetal, tmp_path, 1)
    first = fetal.reading
    fetal.press("3")
    fetal.press("Space")
    open_with_true_track(fetal, tmp_path, 2)
    second = fetal.reading
    assert not len(second.state.anchors)
    assert [one.layers["outline"].proxy.GetDisplayVisibility() for one in (first, second)] == [False, True]
    first.images.SetName("<b>renamed")
    fetal.settle()
    fetal.choose("recordingBox", "<b>renamed")
    assert (fetal.reading.track.view[0], first.browser.GetPlaybackActive()) == ("3V", False)
    assert [one.layers["outline"].proxy.GetDisplayVisibility() for one in (first, second)] == [True, False]
    outline = first.layers["outline"].proxy
    slicer.mrmlScene.RemoveNode(first.images)
    fetal.settle()
    assert (fetal.reading, fetal.logic.scene.recordings) == (second, [second.images])
    assert not slicer.mrmlScene.IsNodePresent(outline)


def test_no_overlay_stays_behind_on_an_image_that_the_user_puts_on_screen(fetal, tmp_path):
    open_with_true_track(fetal, tmp_path)
    other = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
    for volume in (other, fetal.reading.volume):
        slicer.util.setSliceViewerLayers(background=volume)
        fetal.settle()
        assert {node.GetDisplayVisibility() for node in fetal.reading.markups()} == {volume is not other}


def test_deleted_overlay_nodes_come_back_with_the_next_change(fetal, tmp_path):
    open_with_true_track(fetal, tmp_path)
    before = fetal.marker("outline")
    slicer.mrmlScene.RemoveNode(fetal.reading.layers["outline"].sequence)
    for proxy in fetal.reading.markups():
        slicer.mrmlScene.RemoveNode(proxy)
    slicer.mrmlScene.RemoveNode(fetal.reading.charts.measurements)
    fetal.press(".")
    fetal.press(",")
    fetal.press("1")
    assert fetal.marker("outline") == pytest.approx(before)
    assert len(fetal.marker("handles")) == 3
    assert len(slicer.util.getNodesByClass("vtkMRMLMarkupsCurveNode")) == 1


def test_the_table_and_plot_follow_the_frame(tee, tmp_path):
    open_with_true_track(tee, tmp_path)
    tee.click("chartsButton")
    tee.click_strip(tee.panel.review.timeline, 3)
    table = slicer.util.getNodesByClass("vtkMRMLTableViewNode")[0].GetTableNode()
    shown = {table.GetCellText(row, 0): table.GetCellText(row, 1) for row in range(table.GetNumberOfRows())}
    chart = slicer.util.getNodesByClass("vtkMRMLPlotViewNode")[0].GetPlotChartNode()
    _, diameter, cursor = (chart.GetNthPlotSeriesNode(index) for index in range(3))
    plotted = slicer.util.arrayFromTableColumn(diameter.GetTableNode(), diameter.GetYColumnName())
    assert (shown["This frame"], shown[diameter.GetName()]) == ("3", f"{plotted[3]:.1f} mm")
    assert slicer.util.arrayFromTableColumn(cursor.GetTableNode(), "frame").tolist() == [3, 3]
    tee.click("chartsButton")


def test_a_scene_merged_into_itself_gives_two_separate_readings(tee, tmp_path):
    open_with_true_track(tee, tmp_path)
    track = tee.reading.track
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "scene.mrb"), False)
    tee.settle()
    first, second = tee.logic.scene.recordings
    tee.logic.select(second)
    tee.logic.move("left", tee.reading.position("left") + 1)
    tee.logic.select(first)
    assert_same_track(tee.reading.track, track)


def test_bad_input_gets_a_message_and_changes_nothing(fetal, tmp_path):
    open_with_true_track(fetal, tmp_path)
    before, state = node_ids(), fetal.reading.state
    (tmp_path / "empty.dcm").touch()
    (tmp_path / "far.csv").write_text("frame,view\n999,4C\n")
    for button, path, words in (
        ("openButton", tmp_path / "empty.dcm", "empty"),
        ("openButton", phantom_file(tmp_path, "tee"), "TEE"),
        ("importButton", tmp_path / "far.csv", "999"),
        ("chooseModelButton", tmp_path / "far.csv", "not a model"),
    ):
        fetal.click(button, choosing=path)
        assert words in fetal.shell.messages.pop()
    assert (node_ids(), fetal.reading.state, fetal.logic.settings["model"]) == (before, state, None)


def test_an_export_replaces_files_only_with_consent(fetal, tmp_path):
    open_with_true_track(fetal, tmp_path)
    (tmp_path / "track.csv").write_text("mine")
    for fetal.shell.consents in (False, True):
        fetal.click("exportButton", choosing=tmp_path)
        assert "Replace" in fetal.shell.messages.pop()
        assert ((tmp_path / "track.csv").read_text() == "mine") != fetal.shell.consents


def test_keys_act_only_in_the_module_on_screen(open_module, tmp_path):
    fetal = open_module("FetalHeartTracker")
    open_with_true_track(fetal, tmp_path)
    tee = open_module("TEEAnatomyTracker")
    open_with_true_track(tee, tmp_path)
    tee.press("D")
    assert tee.reading.state.key_frames == {"end_diastole": 0}
    assert not len(fetal.reading.state.anchors)
    assert not np.any([node.GetDisplayVisibility() for node in fetal.reading.markups()])
