"""What users bring: files dropped on the window, and what other modules have put in the scene."""

import re

import av
import nibabel
import numpy as np
import pydicom.examples
import pytest
import slicer
from host.recordings import phantom, phantom_file
from PIL import Image

import echotrack
from echotrack.io.pixels import luminance


def doppler_video(path):
    rgb = np.repeat(phantom("fetal", 1)[0].frames[:6, ..., None], 3, axis=3)
    rgb[:, 80:100, 100:120], rgb[:, 80:100, 120:140] = (255, 0, 0), (0, 40, 255)
    with av.open(path, "w") as container:
        stream = container.add_stream("mpeg4", rate=25, width=256, height=192)
        for frame in [*(av.VideoFrame.from_ndarray(one, format="rgb24") for one in rgb), None]:
            container.mux(stream.encode(frame))
    return path


def test_a_dropped_doppler_video_opens_in_colour_and_is_tracked_from_the_files_own_grey(tee, fetal, tmp_path):
    path = doppler_video(tmp_path / "clip.mp4")
    tee.shell.select_module(tee.module)
    assert fetal.shell.drop(path) == []
    fetal.settle()
    assert fetal["trackButton"].isVisible()
    red, _, blue = fetal.shell.views["Red"].picture().astype(int).transpose(2, 0, 1)
    assert min((red - blue > 150).sum(), (blue - red > 150).sum()) > 500
    fetal.save_close_and_reopen(tmp_path / "scene.mrb")
    cine, recording = echotrack.read_cine(path), fetal.reading.recording
    assert np.array_equal([luminance(frame) for frame in recording.frames], cine.frames)
    assert np.array_equal(recording.colour_samples, cine.colour_samples)
    assert not recording.times_trusted
    assert fetal.logic.track().x_px == pytest.approx(echotrack.fetal.track(cine).x_px, abs=0, nan_ok=True)


def test_a_drop_is_ours_only_if_slicer_would_do_worse(fetal, tmp_path):
    (tmp_path / "notes.txt").write_text("words")
    for path in (tmp_path / "notes.txt", phantom_file(tmp_path, "fetal"), pydicom.examples.get_path("ct")):
        assert fetal.shell.drop(path) == ["left to Slicer"]
    (tmp_path / "cut.mp4").write_bytes(doppler_video(tmp_path / "clip.mp4").read_bytes()[:400])
    assert "cut.mp4" in fetal.shell.drop(tmp_path / "cut.mp4")[0]
    assert fetal.shell.drop(pydicom.examples.get_path("ybr_color")) == []
    assert fetal.reading.frame_count == 30


def test_a_file_whose_slices_are_frames_opens_as_a_cine(fetal, tmp_path):
    frames = phantom("fetal", 1)[0].frames
    nibabel.save(nibabel.Nifti1Image(frames.T, np.diag([-0.3, -0.3, 1, 1])), tmp_path / "cine_xyt.nii")
    fetal.click("openButton", choosing=tmp_path / "cine_xyt.nii")
    assert np.array_equal(list(fetal.reading.recording.frames), frames)


@pytest.mark.parametrize(
    ("module", "shape", "frame_count"),
    [
        ("FetalHeartTracker", (1, 40, 50), 1),
        ("FetalHeartTracker", (7, 40, 50), 7),
        ("TEEAnatomyTracker", (7, 40, 50), 1),
    ],
)
def test_a_single_volume_in_the_scene_becomes_a_recording_when_it_is_chosen(open_module, module, shape, frame_count):
    user = open_module(module)
    pixels = np.random.default_rng(0).integers(0, 900, shape, dtype=np.int16)
    volume = slicer.util.addVolumeFromArray(pixels, np.diag([-0.4, -0.4, 0.4, 1]), "scan")
    user.settle()
    assert user.logic.current is None
    user.choose("recordingBox", "scan")
    recording = user.reading.recording
    assert (user.reading.frame_count, recording.times_s) == (frame_count, None)
    assert np.array_equal(np.reshape(list(recording.frames), shape), pixels)
    assert recording.known_spacing_mm[:2] == pytest.approx([0.4, 0.4])
    assert user["recordingBox"].count == 1
    user.click("removeButton")
    assert np.array_equal(slicer.util.arrayFromVolume(volume), pixels)


@pytest.mark.parametrize("step", [0.04, 40.0])
def test_a_sequence_in_ms_keeps_its_times_even_if_they_are_really_seconds(tee, step):
    """As they are from SlicerHeart's Image3dAPI importer."""
    sequence, volume = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceNode"), slicer.vtkMRMLScalarVolumeNode()
    sequence.SetIndexUnit("ms")
    slicer.util.updateVolumeFromArray(volume, np.ones((4, 4, 4), np.uint8))
    for number in range(4):
        sequence.SetDataNodeAtValue(volume, str(812.5 + number * step))
    tee.settle()
    assert tee.reading.recording.fps == pytest.approx(25)


def test_a_long_recording_shows_its_first_frame_while_the_rest_arrives(fetal, monkeypatch):
    monkeypatch.setattr("echotrack.panel.work.PREVIEW_AFTER_S", 0)
    fetal.logic.sample(size=(160, 120), frame_count=2)
    first, view = fetal.reading, fetal.shell.views["Red"].logic.GetBackgroundLayer()
    fetal.logic.sample(frame_count=2000, wait=False)
    fetal.until(lambda: view.GetVolumeNode() is not first.volume)
    assert slicer.util.arrayFromVolume(view.GetVolumeNode()).shape[2] > 160
    fetal.click("cancelButton")
    assert view.GetVolumeNode() is first.volume


def test_a_refusal_names_the_panels_own_control_and_no_option(tee, tmp_path):
    volumes = phantom("tee", 1)[0].frames
    nibabel.save(nibabel.Nifti1Image(np.asarray(volumes).T, np.eye(4)), tmp_path / "no_spacing.nii")
    tee.click("openButton", choosing=doppler_video(tmp_path / "clip.mp4"))
    tee.click("openButton", choosing=tmp_path / "no_spacing.nii")
    with pytest.raises(echotrack.InputError) as refusal:
        tee.logic.track()
    from echotrack.panel import dialogs

    labels = [label.text for label in tee.shell.panels.findChildren(tee.shell.qt.QLabel)]
    wrong_kind, no_spacing = tee.shell.messages.pop(), dialogs.in_words(refusal.value)
    assert "Fetal Heart Tracker module" in wrong_kind
    assert "Input > Set" in no_spacing
    assert [text for text in (wrong_kind, no_spacing, *labels) if re.search(r"--[a-z]", text)] == []


def test_a_label_can_be_read_on_white_tissue(fetal, tmp_path):
    Image.new("L", (256, 192), 255).save(tmp_path / "white.png")
    fetal.click("openButton", choosing=tmp_path / "white.png")
    view = fetal.shell.views["Red"]
    view.resize(400, 300)
    fetal.logic.show()

    def dark_pixels():
        return (view.picture().max(axis=2) < 80).sum()

    bare = dark_pixels()
    fetal.logic.mark(x_px=128, y_px=96, radius_px=40, view="4C")
    assert dark_pixels() > bare + 100, "the caption lies on a dark plate"
