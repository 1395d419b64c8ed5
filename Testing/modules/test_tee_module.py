import numpy as np
import pytest
import slicer
import vtk
from host.recordings import open_with_true_track, phantom, phantom_file

from echotrack.report.colours import landmark_colour
from echotrack.tracks import HINGES


def hinges(user):
    return np.array([user.marker(f"landmark-{name.encode().hex()}")[0] for name in HINGES])


def place(user, points):
    user.click("placeButton", wait=False)
    for point in points:
        user.until(lambda: user["progressLabel"].text.startswith("Click"))
        user.shell.views["Red"].node.JumpSliceByOffsetting(*point)
        user.click_view(point)


def test_three_guided_clicks_are_followed_through_the_beat(tee, tmp_path):
    truth = phantom("tee", 1)[1]
    tee.click("openButton", choosing=phantom_file(tmp_path, "tee"))
    tee.press(".")
    points = truth.ras_mm[truth.frame == 1]
    place(tee, points)
    tee.settle()
    assert hinges(tee) == pytest.approx(points, abs=0.5)
    placed = hinges(tee)
    tee.click("trackButton")
    assert hinges(tee) == pytest.approx(placed)
    assert np.linalg.norm(tee.reading.track.ras_mm - truth.ras_mm, axis=1).mean() < 2.5


def test_a_right_click_ends_placing_and_two_hinges_give_no_plane(tee, tmp_path):
    truth = phantom("tee", 1)[1]
    tee.click("openButton", choosing=phantom_file(tmp_path, "tee"))
    place(tee, truth.ras_mm[:2])
    tee.click_view(truth.ras_mm[1], button="Right")
    tee.settle()
    assert tee.reading.state.anchors.names == ["left", "right"]
    assert "needs three hinges" in tee["alignButton"].toolTip
    assert not slicer.util.getNodes("Placing")


def test_the_slices_keep_to_the_annulus_under_the_volumes_transform(tee, tmp_path):
    truth = open_with_true_track(tee, tmp_path)
    turn = vtk.vtkTransform()
    turn.Translate(30, -10, 5)
    turn.RotateWXYZ(40, 1, 2, 3)
    transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    transform.SetMatrixTransformToParent(turn.GetMatrix())
    tee.reading.volume.SetAndObserveTransformNodeID(transform.GetID())
    tee.press("A")
    tee.press("Space")
    tee.until(lambda: tee.reading.frame > 0)
    tee.press("Space")
    own = truth.ras_mm[truth.frame == tee.reading.frame]
    assert hinges(tee) == pytest.approx(np.array([turn.TransformPoint(point) for point in own]))
    assert [tee.shell.views["Red"].pixel(point)[2] for point in hinges(tee)] == pytest.approx([0] * 3, abs=1e-6)
    left, right, _ = hinges(tee)
    tee.drag(left, left + (right - left) / 10)
    assert tee.reading.position("left") == pytest.approx(own[0] + (own[1] - own[0]) / 10, abs=0.3)


def test_the_hinges_show_in_their_colours_through_solid_tissue(tee, tmp_path):
    open_with_true_track(tee, tmp_path)
    tee.logic.show()
    tee["thresholdSlider"].setValue(0)
    view = tee.shell.views["3D"]
    view.resize(240, 200)
    picture = view.picture().astype(float)
    hue = picture / (picture.max(axis=2, keepdims=True) + 1e-9)
    for name in HINGES:
        colour = np.array(landmark_colour(name))
        assert ((np.abs(hue - colour / colour.max()).max(axis=2) < 0.15) & (picture.max(axis=2) > 90)).sum() > 10, name
    assert (picture[..., 0] > 1.3 * picture[..., 2] + 20).mean() > 0.1  # the tissue is there too


def test_swapping_two_names_anchors_them_and_can_be_undone(tee, tmp_path):
    open_with_true_track(tee, tmp_path)
    before = hinges(tee)
    tee.choose("swapBox", "left and noncoronary")
    tee.click("swapButton")
    assert hinges(tee) == pytest.approx(before[::-1])
    assert len(tee.reading.state.anchors) == 3
    tee.click("undoButton")
    assert hinges(tee) == pytest.approx(before)


def test_a_marked_key_frame_overrules_the_proposal_until_it_is_pressed_again(tee, tmp_path):
    open_with_true_track(tee, tmp_path)
    proposed = tee.reading.summary["mid_systole_frame"]
    tee.logic.go((proposed or 0) + 1)
    tee.press("M")
    assert tee.reading.summary["mid_systole_frame"] == tee.reading.frame
    assert tee["midSystoleButton"].isChecked()
    tee.press("M")
    assert tee.reading.summary["mid_systole_frame"] == proposed


def test_a_rendering_that_was_turned_off_stays_off_for_the_next_recording(tee, tmp_path):
    tee.click("openButton", choosing=phantom_file(tmp_path, "tee"))
    tee.click("renderBox")
    tee.click("openButton", choosing=phantom_file(tmp_path, "tee", 2))
    assert [node.GetVisibility() for node in slicer.util.getNodesByClass("vtkMRMLVolumeRenderingDisplayNode")] == [0, 0]


def test_trajectories_come_and_go(tee, tmp_path):
    truth = open_with_true_track(tee, tmp_path)
    tee.click("trajectoriesBox")
    path = slicer.util.arrayFromMarkupsControlPoints(slicer.util.getNode("* left path"))
    assert path == pytest.approx(truth.ras_mm[truth.landmark == "left"])
    tee.click("trajectoriesBox")
    assert not slicer.util.getNodes("* path")


def test_a_volume_with_no_spacing_is_not_tracked_until_it_is_given(tee, tmp_path):
    sequence = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceNode", "bare")
    volume = slicer.vtkMRMLScalarVolumeNode()
    slicer.util.updateVolumeFromArray(volume, phantom("tee", 1)[0].frames[0].astype(np.int16))
    sequence.SetDataNodeAtValue(volume, "0")
    tee.settle()
    tee.logic.move("left", [10, 10, 10])
    assert "spacing is unknown" in tee["trackButton"].toolTip
    tee.click("exportButton", choosing=tmp_path)
    assert "spacing is unknown" in tee.shell.messages.pop()
    tee.click("calibrateButton")
    for box, value in (("spacingX", "0.5"), ("spacingY", "0.6"), ("spacingZ", "0.7")):
        tee.type(box, value)
    tee.click("applyCalibrationButton")
    assert tee["trackButton"].isEnabled()
    assert tee.reading.volume.GetSpacing() == pytest.approx((0.5, 0.6, 0.7))
    assert tee.reading.position("left") == pytest.approx([5, 6, 7])  # still on its voxel
    tee.click("undoButton")
    assert tee.reading.volume.GetSpacing() == pytest.approx((1, 1, 1))


def test_dragging_the_annulus_anchors_that_point_and_changes_its_area(tee, tmp_path):
    tee.click("openButton", choosing=phantom_file(tmp_path, "tee"))
    tee.click("trackButton")
    tee.press("A")
    before, area = tee.marker(f"contour-{b'aortic_annulus'.hex()}"), tee.reading.summary["mean_annulus_area_mm2"]
    farthest = np.linalg.norm(before[:, None] - hinges(tee), axis=-1).min(axis=1).argmax()
    target = before[farthest] + (before[farthest] - before.mean(axis=0)) / 4
    tee.drag(before[farthest], target)
    tee.settle()
    anchors = tee.reading.state.anchors.contours
    assert anchors.row_keys() == [(0, "aortic_annulus", farthest)]
    assert tee.reading.track.contours.curves_on(0)["aortic_annulus"][farthest] == pytest.approx(target, abs=0.4)
    assert tee.reading.summary["mean_annulus_area_mm2"] > area + 8
    tee.click("undoButton")
    assert tee.reading.summary["mean_annulus_area_mm2"] == area


def test_a_closed_curve_in_the_scene_is_tracked_measured_and_exported(tee, tmp_path):
    truth = phantom("tee", 1)[1]
    tee.click("openButton", choosing=phantom_file(tmp_path, "tee"))
    tee.click("curveButton")
    assert "Draw a closed curve" in tee.shell.messages.pop()
    curve = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsClosedCurveNode", "mitral")
    slicer.util.updateMarkupsControlPointsFromArray(curve, truth.ras_mm[:3])
    tee.click("curveButton")
    tee.click("trackButton")
    assert tee.reading.track.contours.curves_on(0)["mitral"] == pytest.approx(truth.ras_mm[:3])
    assert tee.reading.track.contours.curves_on(4)["mitral"] == pytest.approx(truth.ras_mm[-3:], abs=2.5)
    tee.click("exportButton", choosing=tmp_path)
    assert "curve_mitral_area_mm2" in (tmp_path / "frames.csv").read_text()
    assert ",mitral," in (tmp_path / "contours.csv").read_text()
