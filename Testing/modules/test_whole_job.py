"""The whole job by clicks and drags. test_packaging.py runs this file again on the installed layout."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from host.recordings import assert_same_track, phantom, phantom_file

import echotrack

INSTALLED = os.environ.get("ECHOTRACK_INSTALLED_EXTENSION")
# The checkout takes the real recordings where there are any, and the installed layout takes phantoms.
REAL = None if INSTALLED or not os.environ.get("ECHOTRACK_DATA") else Path(os.environ["ECHOTRACK_DATA"])


def correct_and_undo(user, role, shift):
    automatic, start = user.reading.track, user.marker(role)[0]
    user.drag(start, start + shift)
    track = user.reading.track
    assert not user.reading.state.stale
    assert user.marker(role)[0] == pytest.approx(start + shift, abs=np.linalg.norm(shift) / 4)
    assert (track.anchored != "").sum() == (automatic.anchored != "").sum() + 1
    assert np.isclose(user.marker("marks"), user.marker(role)[0]).all(axis=1).any()
    user.press("Z")
    assert_same_track(user.reading.track, automatic)
    assert user.marker(role)[0] == pytest.approx(start)
    user.drag(start, start + shift)
    assert_same_track(user.reading.track, track)


def export_save_and_reopen(user, role, folder):
    track, frame, marker = user.reading.track, user.reading.frame, user.marker(role)
    user.type("seedBox", "7")
    user.click("exportButton", choosing=folder / "out")
    assert_same_track(echotrack.read_track(folder / "out/track.csv"), track)
    summary = json.loads((folder / "out/summary.json").read_text())
    assert (summary["found"], summary["anchor_count"]) == (True, len(track.anchors()))
    assert summary["model"]["sha256"]
    assert set(echotrack.read_track(folder / f"out/frame-{frame}.mrk.json").frame) == {frame}

    assert user.shell.scene.WriteToMRB(str(folder / "scene.mrb"))
    user.close_scene()
    assert not user["trackButton"].isEnabled()
    user.logic.configure(seed=None)
    assert user.shell.scene.ReadFromMRB(str(folder / "scene.mrb"))
    user.settle()
    assert_same_track(user.reading.track, track)
    assert (user.reading.frame, user["seedBox"].value) == (frame, 7)
    assert user.marker(role) == pytest.approx(marker)
    user.press(".")
    assert user.marker(role) != pytest.approx(marker)


def train_and_use(user, folder):
    (folder / "dataset").mkdir()
    user.click("datasetButton", choosing=folder / "dataset")
    user.type("subjectEdit", "S01")
    user.click("addButton")
    assert user["datasetLabel"].text == "dataset: 1 case of 1 subject"
    anchors, name = user.reading.state.anchors, user["recordingBox"].currentText
    if INSTALLED:  # cross-validation, which needs a second subject, is slow enough to do only once
        user.click("openButton", choosing=phantom_file(folder, user.logic.kind.name, 2))
        user.click("trackButton")
        user.type("subjectEdit", "S02")
        user.click("addButton")
        user.choose("recordingBox", name)
    user.click("trainButton")
    assert ("Cross-validated" if INSTALLED else "second subject") in user["trainingLabel"].text
    bundled = user.reading.state.provenance["model"]["sha256"]
    user.click("useModelButton")
    user.click("trackButton")
    assert user.reading.summary["found"]
    assert user.reading.state.provenance["model"]["sha256"] != bundled
    assert_same_track(user.reading.state.anchors, anchors)


def test_the_library_comes_from_the_layout_under_test(shell):
    assert Path(echotrack.__file__).parent.parent == Path(INSTALLED or Path(__file__).parents[2])


def test_the_whole_fetal_job(fetal, tmp_path):
    clip = REAL / "fetal/doppler_clip/clip.mp4" if REAL else phantom_file(tmp_path, "fetal")
    fetal.click("openButton", choosing=clip)
    if REAL:
        fetal.click("calibrateButton")
        fetal.type("lastFrameBox", "59")
        fetal.click("applyCalibrationButton")
    fetal.click("trackButton")
    fetal.click_strip(fetal.panel.review.timeline, 12)
    row, truth = fetal.reading.row, phantom("fetal", 1)[1].rows([12])
    x, y, radius = (175, 235, 58) if REAL else (truth.x_px[0], truth.y_px[0], truth.radius_px[0])
    assert np.hypot(row.x_px[0] - x, row.y_px[0] - y) < radius / 2
    assert "bpm" in fetal["resultsLabel"].text
    centre, tip, _ = fetal.marker("handles")
    correct_and_undo(fetal, "handles", (tip - centre) / 6)
    export_save_and_reopen(fetal, "handles", tmp_path)
    train_and_use(fetal, tmp_path)


def test_the_whole_tee_job(tee, tmp_path):
    scan = REAL / "tee/aortic_root/volumes.nii.gz" if REAL else phantom_file(tmp_path, "tee")
    tee.click("openButton", choosing=scan)
    tee.click("trackButton")
    assert 15 < tee.reading.summary["mean_hinge_circle_diameter_mm"] < 35
    assert "Hinge-circle diameter" in tee["resultsLabel"].text
    tee.click_strip(tee.panel.review.timeline, 2)
    tee.click("alignButton")
    left, right = (f"landmark-{name.encode().hex()}" for name in ("left", "right"))
    correct_and_undo(tee, left, (tee.marker(right)[0] - tee.marker(left)[0]) / 12)
    export_save_and_reopen(tee, left, tmp_path)
    train_and_use(tee, tmp_path)
