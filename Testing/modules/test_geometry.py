"""What is measured is what the scene shows, whatever other modules do to it."""

from dataclasses import replace

import numpy as np
import pytest
import slicer
from host.recordings import open_with_true_track, phantom

import echotrack
from echotrack.io.datasets import write_sequence
from echotrack.scene.sequences import data_nodes


def crop_in_place(user, corner):
    """As Crop Volume Sequence does: frame by frame through a browser of its own, with events in between."""
    images = user.reading.images
    browser = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode")
    browser.SetAndObserveMasterSequenceNodeID(images.GetID())
    for node in data_nodes(images):
        user.settle()
        matrix = slicer.util.vtkMatrixFromArray(np.eye(4))
        node.GetIJKToRASMatrix(matrix)
        node.SetOrigin(matrix.MultiplyPoint([*corner, 1])[:3])
        i, j, k = corner
        slicer.util.updateVolumeFromArray(node, slicer.util.arrayFromVolume(node)[k:, j:, i:].copy())
    proxy = browser.GetProxyNode(images)
    slicer.mrmlScene.RemoveNode(browser)
    slicer.mrmlScene.RemoveNode(proxy)
    user.settle()


def test_a_sequence_that_is_cropped_in_place_is_tracked_where_it_now_lies(tee, tmp_path):
    truth, whole = open_with_true_track(tee, tmp_path), phantom("tee", 1)[0]
    tee.logic.move("left", truth.ras_mm[0] + 1, frame=0)
    crop_in_place(tee, (6, 4, 2))
    assert tee.reading.recording.to_ras(np.zeros(3)) == pytest.approx(whole.to_ras(np.array([6, 4, 2])), abs=1e-3)
    assert tee.reading.state.anchors.ras_mm[0] == pytest.approx(truth.ras_mm[0] + 1)
    assert "Track again" in tee["outcomeLabel"].text
    tee.logic.unanchor(0)
    tee.logic.anchor(truth.on_frames([0]).all_anchored())
    assert np.linalg.norm(tee.logic.track().ras_mm - truth.ras_mm, axis=1).mean() < 3


def test_a_fetal_track_stays_on_the_heart_through_a_crop(fetal, tmp_path):
    truth = open_with_true_track(fetal, tmp_path)
    handles = fetal.marker("handles")
    crop_in_place(fetal, (20, 10, 0))
    assert fetal.marker("handles") == pytest.approx(handles, abs=1e-3)
    assert fetal.reading.track.x_px == pytest.approx(truth.x_px - 20, abs=0.01)


@pytest.mark.parametrize("saves_changes", [False, True])
def test_a_spacing_typed_in_the_volumes_module_holds_for_every_frame_and_can_be_undone(tee, tmp_path, saves_changes):
    open_with_true_track(tee, tmp_path)
    reading = tee.reading
    diameter, spacing = reading.summary["mean_hinge_circle_diameter_mm"], np.array(reading.volume.GetSpacing())
    reading.browser.SetSaveChanges(reading.images, saves_changes)
    reading.volume.SetSpacing(1.5 * spacing)
    tee.press(".")
    assert tee.reading.volume.GetSpacing() == pytest.approx(1.5 * spacing)
    assert tee.reading.summary["mean_hinge_circle_diameter_mm"] == pytest.approx(1.5 * diameter, abs=0.01)
    tee.press("Z")
    assert tee.reading.volume.GetSpacing() == pytest.approx(spacing)


def test_what_a_script_does_to_the_frames_is_noticed_and_frames_that_differ_are_refused(tee, tmp_path):
    truth = open_with_true_track(tee, tmp_path)
    nodes = data_nodes(tee.reading.images)
    for node in nodes:
        node.SetOrigin(np.add(node.GetOrigin(), [10, 0, 0]))
    assert tee.reading.track.ras_mm == pytest.approx(np.add(truth.ras_mm, [10, 0, 0]), abs=0.01)
    nodes[3].SetSpacing(0.3, 0.3, 0.3)
    with pytest.raises(echotrack.InputError, match="differ in size, spacing or position"):
        tee.logic.track()


def test_a_left_handed_recording_keeps_its_place_when_slicer_reverses_its_slices(tee, tmp_path):
    recording = phantom("tee", 1)[0]
    matrix = recording.ijk_to_ras * [1, 1, -np.sign(np.linalg.det(recording.ijk_to_ras)), 1]
    write_sequence(tmp_path / "left.seq.nrrd", replace(recording, ijk_to_ras=matrix))
    tee.click("openButton", choosing=tmp_path / "left.seq.nrrd")
    point = tee.reading.recording.to_ras(np.array([28, 30, 20]))
    tee.logic.move("left", point)
    tee.save_close_and_reopen(tmp_path / "scene.mrb")
    i, j, k = tee.reading.recording.to_ijk(tee.reading.position("left")).round().astype(int)
    assert tee.reading.position("left") == pytest.approx(point)
    assert np.array_equal(tee.reading.recording.frames[0][k, j], recording.frames[0][20, 30])
    assert i == 28
