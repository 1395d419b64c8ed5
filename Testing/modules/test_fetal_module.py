from dataclasses import replace

import numpy as np
import pydicom.examples
import pytest
import slicer
from host.recordings import assert_same_track, open_with_true_track, phantom, phantom_file

import echotrack
from echotrack.io.pixels import cine_pixels


def pixels_of(user, colour):
    """Where the red view shows a colour, as x and y upwards."""
    picture = user.shell.views["Red"].picture()[::-1].astype(int)
    return np.argwhere(np.abs(picture - colour).max(axis=2) < 40)[:, ::-1]


def world(user, x_px, y_px):
    return np.array([x_px, y_px, 0]) * -np.array(user.reading.volume.GetSpacing())


def test_the_circle_is_drawn_round_the_heart_in_its_views_colour_and_not_where_it_is_hidden(fetal, tmp_path):
    truth = open_with_true_track(fetal, tmp_path)
    view = fetal.shell.views["Red"]
    centre = view.pixel(world(fetal, truth.x_px[0], truth.y_px[0]))[:2]
    radius = view.pixel(world(fetal, truth.x_px[0] + truth.radius_px[0], truth.y_px[0]))[0] - centre[0]
    cyan = pixels_of(fetal, (0, 255, 255))
    assert np.median(np.linalg.norm(cyan - centre, axis=1)) == pytest.approx(radius, abs=2)
    tip = view.pixel(fetal.marker("handles")[1])[:2] - centre
    assert np.degrees(np.arctan2(tip[1], tip[0])) % 360 == pytest.approx(truth.orientation_deg[0] % 360)
    fetal.press("3")
    assert len(pixels_of(fetal, (0, 255, 255))) == 0 < len(pixels_of(fetal, (255, 255, 0)))
    assert fetal.reading.layers["caption"].proxy.GetNthControlPointLabel(0).startswith("3V")
    fetal.press("H")
    picture = view.picture()
    assert (picture == picture[..., :1]).all()
    fetal.press(".")
    assert len(pixels_of(fetal, (0, 255, 255)))


@pytest.mark.parametrize(("phase", "outwards"), [(0.5 * np.pi, True), (1.5 * np.pi, False)])
def test_the_arrowhead_points_outwards_in_systole_and_inwards_in_diastole(fetal, tmp_path, phase, outwards):
    open_with_true_track(fetal, tmp_path)
    fetal.logic.mark(phase_rad=phase)
    head, barb = np.linalg.norm(fetal.marker("outline")[[-8, -7]] - fetal.marker("handles")[0], axis=1)
    assert (head > barb) == outwards


def test_each_handle_and_key_anchors_just_its_own_value(fetal, tmp_path):
    truth = open_with_true_track(fetal, tmp_path)
    centre, tip, side = fetal.marker("handles")
    fetal.drag(tip, tip)
    assert not len(fetal.reading.state.anchors)  # a click is not a drag
    fetal.drag(side, centre + 1.3 * (side - centre))
    assert fetal.reading.row.radius_px[0] == pytest.approx(1.3 * truth.radius_px[0], abs=1)
    for frame, (key, word) in enumerate({"2": "view", "O": "visible", "M": "mirrored", "S": "phase"}.items(), start=1):
        fetal.press(".")
        fetal.press(key)
        assert (fetal.reading.frame, fetal.reading.row.anchored[0]) == (frame, word)
    track = fetal.reading.track
    assert (track.view[1], track.visible[2], track.mirrored[3], track.phase_rad[4]) == (
        "LVOT",
        2,
        1 - truth.mirrored[3],
        np.pi,
    )
    fetal.press("X")
    assert list(fetal.reading.state.anchors.anchored) == ["radius", "view", "visible", "mirrored"]


def test_a_drag_out_of_the_image_is_refused_and_springs_back(fetal, tmp_path):
    open_with_true_track(fetal, tmp_path)
    centre = fetal.marker("handles")[0]
    fetal.drag(centre, world(fetal, 100, -6))
    assert "outside the image" in fetal.shell.messages.pop()
    assert fetal.marker("handles")[0] == pytest.approx(centre)


def test_a_clip_can_be_annotated_wholly_by_hand(fetal, tmp_path):
    fetal.click("openButton", choosing=phantom_file(tmp_path, "fetal"))
    for frame, x in ((0, 100), (20, 140)):
        fetal.click_strip(fetal.panel.review.timeline, frame)
        fetal.press("P", wait=False)
        fetal.click_view(world(fetal, x, 90))
        fetal.click_view(world(fetal, x, 60))
        fetal.settle()
        fetal.press("1")
        fetal.press("D")
    fetal.click("fillButton")
    row = fetal.reading.track.rows([10])
    assert [row.x_px[0], row.radius_px[0], row.orientation_deg[0]] == pytest.approx([120, 30, 90], abs=2)
    assert (row.view[0], row.phase_rad[0]) == ("4C", pytest.approx(np.pi))
    assert row.heart_rate_bpm[0] == pytest.approx(60 * fetal.reading.recording.fps / 20, rel=0.01)


def test_the_timeline_and_m_mode_lead_to_doubtful_and_best_frames(fetal, tmp_path):
    truth = open_with_true_track(fetal, tmp_path)
    assert "No frame is doubtful" in fetal["doubtfulButton"].toolTip
    confidence = np.full(len(truth), 0.9)
    confidence[[7, 8, 9, 20, 21, 22]] = 0.2, 0.1, 0.2, 0.1, 0.2, 0.2
    replace(truth, confidence=confidence).save(tmp_path / "doubt.csv")
    fetal.click("importButton", choosing=tmp_path / "doubt.csv")
    for frame in (8, 20, 8):
        fetal.press("N")
        assert fetal.reading.frame == frame
    fetal.choose("bestFrameBox", "4C")
    assert fetal.reading.frame == fetal.reading.summary["best_frames"]["4C"]
    fetal.click_strip(fetal.panel.mMode, 17)
    assert fetal.reading.frame == 17
    assert fetal.logic.mMode().std() > 10
    for is_shown in (False, True):
        fetal.click("mModeBox")
        assert fetal.panel.mMode.isVisible() == is_shown
    fetal.shell.select_module("TEEAnatomyTracker")
    assert not fetal.panel.mMode.isVisible()


def test_a_cine_from_the_dicom_module_gets_its_calibration_back_from_its_file(fetal, tmp_path):
    dataset = pydicom.dcmread(pydicom.examples.get_path("ybr_color"))
    dataset.PixelSpacing, dataset.FrameTime = [0.2, 0.3], 40
    del dataset.SequenceOfUltrasoundRegions
    dataset.save_as(tmp_path / "IM0001")
    fetal.shell.dicom_files["1.2.3"] = str(tmp_path / "IM0001")
    # As Slicer's image sequence plugin builds it: colour frames, frame numbers and 1 mm pixels.
    sequence = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceNode", "US")
    sequence.SetIndexUnit("")
    volume = slicer.vtkMRMLVectorVolumeNode()
    volume.SetIJKToRASDirections(-1, 0, 0, 0, -1, 0, 0, 0, 1)
    volume.SetAttribute("DICOM.instanceUIDs", "1.2.3")
    for number, frame in enumerate(dataset.pixel_array):
        slicer.util.updateVolumeFromArray(volume, frame[None])
        sequence.SetDataNodeAtValue(volume, str(number))
    fetal.settle()
    assert fetal["calibrationLabel"].text == "Spacing 0.3 x 0.2 mm\n25 frames a second"
    assert "DICOM PixelSpacing" in fetal["calibrationLabel"].toolTip
    assert fetal.reading.volume.GetSpacing()[:2] == pytest.approx([0.3, 0.2])  # so that Slicer's ruler agrees
    fetal.logic.mark(x_px=150, y_px=120, radius_px=40, orientation_deg=90)
    assert fetal.marker("handles")[1] == pytest.approx([-45, -12, 0])  # 40 wide pixels are 60 short ones
    track = fetal.logic.track()
    cine = echotrack.read_cine(tmp_path / "IM0001")
    cine = replace(cine, **cine_pixels(tmp_path, dataset.pixel_array, cine.times_s))  # decoded as the scene's were
    assert_same_track(track, echotrack.fetal.track(cine, anchors=track))


def test_a_new_frame_rate_never_leaves_the_old_heart_rate_on_show(fetal, tmp_path):
    fetal.click("openButton", choosing=phantom_file(tmp_path, "fetal"))
    fetal.click("trackButton")
    rate, fps = fetal.reading.summary["heart_rate_bpm"], phantom("fetal", 1)[0].fps
    fetal.logic.calibrate(fps=1.2 * fps)
    assert np.isnan(fetal.reading.track.heart_rate_bpm).all()
    fetal.settle()
    assert fetal.reading.summary["heart_rate_bpm"] == pytest.approx(1.2 * rate, rel=0.05)
    assert "given by the user" in fetal["sourcesLabel"].text
