"""Saving a scene destroys nothing, and it opens again anywhere."""

import shutil

import numpy as np
import pytest
import slicer
from host.recordings import assert_same_track, open_with_true_track, phantom, phantom_file
from released import FIRST_RELEASE


def assert_saves_apart(user, folder, *sources):
    before = [source.read_bytes() for source in sources]
    names = [path.name.lower() for path in user.shell.save_data(folder)]
    assert sorted(names) == sorted(set(names))
    assert [source.read_bytes() for source in sources] == before


def reopen(user, path):
    user.close_scene()
    slicer.mrmlScene.SetURL(str(path))
    assert slicer.mrmlScene.Connect()
    user.settle()


def test_save_data_into_the_scans_own_folder_keeps_every_scan_and_every_frame(tee, tmp_path):
    """The last two names are one and the same to Slicer's dialog."""
    scan, (recording, truth) = phantom_file(tmp_path, "tee"), phantom("tee", 1)
    sources = [tmp_path / name for name in ("tee.seq.nrrd", "tee.nrrd", "é1.seq.nrrd", "ü1.seq.nrrd")]
    truth.on_frames([0]).save(tmp_path / "points.csv")
    for source in sources:
        shutil.copy(scan, source)
        tee.click("openButton", choosing=source)
    tee.click("importButton", choosing=tmp_path / "points.csv")
    for name in ("Left", "frame", "中", "心"):
        tee.logic.move(name, truth.ras_mm[0] + 1)
    tee.settle()
    track = tee.reading.track
    assert_saves_apart(tee, tmp_path, *sources)
    reopen(tee, tmp_path / "scene.mrml")
    assert [images.GetNumberOfDataNodes() for images in tee.logic.scene.recordings] == [5] * 4
    assert np.array_equal(list(tee.reading.recording.frames), recording.frames)
    assert_same_track(tee.reading.track, track)


@pytest.mark.parametrize(
    ("module", "kind", "scan"),
    [("FetalHeartTracker", "fetal", "ward-a/IM0001.seq.nrrd"), ("TEEAnatomyTracker", "tee", "theatre-a/root.seq.nrrd")],
)
def test_a_scene_of_the_first_release_is_made_safe_when_it_opens(open_module, tmp_path, module, kind, scan):
    user = open_module(module)
    source = shutil.copy(FIRST_RELEASE / "scans" / kind / scan, tmp_path)
    assert slicer.mrmlScene.ReadFromMRB(str(FIRST_RELEASE / f"{kind}-scene.mrb"))
    user.settle()
    assert not user.reading.state.stale
    assert_saves_apart(user, tmp_path, tmp_path / source)


def test_a_scene_saved_with_the_table_and_plot_names_no_layout_of_ours_and_gets_them_back(fetal, tmp_path):
    open_with_true_track(fetal, tmp_path)
    layout = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLLayoutNode")
    layout.AddMaximizedViewNode(fetal.shell.views["Red"].node)
    fetal.click("chartsButton")
    assert layout.GetNumberOfMaximizedViewNodes() == 0
    fetal.shell.save_data(tmp_path)
    assert "<Layout" not in (tmp_path / "scene.mrml").read_text()
    fetal.click("chartsButton")
    assert layout.GetSaveWithScene()
    reopen(fetal, tmp_path / "scene.mrml")
    assert fetal["chartsButton"].isChecked()
    fetal.click("chartsButton")


def test_each_recording_has_one_folder_and_the_panel_removes_it(fetal, tmp_path):
    def tree():
        hierarchy, tops = slicer.mrmlScene.GetSubjectHierarchyNode(), []
        hierarchy.GetItemChildren(hierarchy.GetSceneItemID(), tops)
        return {hierarchy.GetItemName(item): hierarchy.GetNumberOfItemChildren(item) for item in tops}

    for subject in (1, 2):
        open_with_true_track(fetal, tmp_path, subject)
    fetal.press("3")
    fetal.save_close_and_reopen(tmp_path / "scene.mrb")
    first, second = (images.GetName() for images in fetal.logic.scene.recordings)
    assert list(tree()) == [first, second]
    assert tree()[second] > 3 + 2 * len(fetal.reading.layers)  # each has a sequence and a proxy
    for fetal.shell.consents in (False, True):
        fetal.click("removeButton")
        assert "your corrections" in fetal.shell.messages.pop()
        assert (second in tree()) != fetal.shell.consents
    fetal.click("removeButton")
    assert tree() == {}
