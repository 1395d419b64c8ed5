import importlib.util
import os
import signal
import stat
import zipfile
from pathlib import Path

import pytest
import slicer
from host.recordings import assert_same_track, open_with_true_track, phantom_file

import echotrack
from echotrack.jobs.worker.exchange import Call
from echotrack.scene.sequences import data_nodes


def test_a_correction_gives_the_track_of_a_cold_run(open_module, tmp_path):
    for module in ("FetalHeartTracker", "TEEAnatomyTracker"):
        user = open_module(module)
        kind = user.logic.kind.name
        path = phantom_file(tmp_path, kind)
        user.logic.track(user.logic.open(path))
        user.logic.go(3)
        if kind == "fetal":
            user.logic.mark(x_px=user.reading.row.x_px + 3, y_px=user.reading.row.y_px)
        else:
            user.logic.move("left", user.reading.position("left") + 1)
        user.settle()
        read = echotrack.read_cine if kind == "fetal" else echotrack.read_volumes
        assert_same_track(user.reading.track, getattr(echotrack, kind).track(read(path), anchors=user.reading.track))


@pytest.mark.parametrize("tells_vtk", [True, False])
def test_frames_go_back_to_the_worker_only_if_they_changed_since_opening(fetal, tmp_path, monkeypatch, tells_vtk):
    passed, write = [], Call.writing_frames
    monkeypatch.setattr(Call, "writing_frames", lambda call, frames: passed.append(call) or write(call, frames))
    fetal.logic.open(phantom_file(tmp_path, "fetal"))
    assert fetal.logic.track().visible.all()
    assert not passed
    for node in data_nodes(fetal.reading.images)[1:4]:
        slicer.util.arrayFromVolume(node)[:] = 0
        if tells_vtk:
            slicer.util.arrayFromVolumeModified(node)
    assert not fetal.logic.track().visible[1:4].any()
    assert len(passed) == 1


def test_corrections_made_while_tracking_are_all_kept(tee, tmp_path):
    tee.logic.track(tee.logic.open(phantom_file(tmp_path, "tee")))
    for frame in range(3):
        tee.logic.go(frame)
        tee.logic.move("right", tee.reading.position("right") + 0.5)
        tee.tick()
    tee.settle()
    assert_same_track(tee.reading.state.result.anchors().rows([0, 1, 2]), tee.reading.track.anchors())
    assert not tee.reading.state.stale


def test_cancel_leaves_the_scene_as_it_was_and_the_worker_warm(fetal):
    fetal.logic.sample(size=(160, 120), frame_count=2)
    process, nodes = fetal.logic.work.worker.process, slicer.mrmlScene.GetNumberOfNodes()
    fetal.logic.sample(frame_count=2000, wait=False)
    fetal.until(lambda: fetal["progressLabel"].text == "Reading frames")
    fetal.click("cancelButton")
    assert not fetal["progressRow"].isVisible()
    assert slicer.mrmlScene.GetNumberOfNodes() == nodes
    fetal.logic.sample(size=(160, 120), frame_count=2)
    worker = fetal.logic.work.worker
    assert worker.process is process
    assert [path.name for path in worker.exchange.iterdir()] == ["log"]  # no image is left behind
    assert stat.S_IMODE(worker.exchange.stat().st_mode) == 0o700


def test_a_worker_that_dies_gives_a_message_and_the_next_click_works(tee, tmp_path):
    open_with_true_track(tee, tmp_path)
    state, worker = tee.reading.state, tee.logic.work.worker
    exchange = worker.exchange
    (python,) = Path(f"/proc/{worker.process.pid}/task/{worker.process.pid}/children").read_text().split()
    os.kill(int(python), signal.SIGSTOP)  # so that it cannot answer first
    tee.click("trackButton", wait=False)
    tee.tick()
    os.kill(int(python), signal.SIGKILL)
    tee.settle()
    assert "background process stopped" in tee.shell.messages.pop()
    assert tee.reading.state is state
    assert not exchange.exists()
    tee.click("trackButton")
    assert tee.reading.state.source == "tracker"


def test_closing_the_scene_stops_the_tracking(fetal, tmp_path):
    fetal.click("openButton", choosing=phantom_file(tmp_path, "fetal"))
    fetal.click("trackButton", wait=False)
    fetal.tick()
    fetal.close_scene()
    assert not slicer.util.getNodesByClass("vtkMRMLMarkupsNode")


def test_missing_libraries_install_with_consent_where_only_the_worker_sees_them(fetal, tmp_path, monkeypatch):
    from echotrack.panel import work

    with zipfile.ZipFile(tmp_path / "absent_library-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("absent_library.py", "")
        wheel.writestr(
            "absent_library-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: absent-library\nVersion: 1.0\n"
        )
        wheel.writestr(
            "absent_library-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr("absent_library-1.0.dist-info/RECORD", "")
    (tmp_path / "needs.txt").write_text("absent-library>=1\n")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    monkeypatch.setattr(work, "REQUIREMENTS", tmp_path / "needs.txt")
    monkeypatch.setattr(fetal.logic, "work", work.Work("fetal"))
    folder = fetal.logic.work.worker.private_packages
    assert folder.is_relative_to(os.environ["XDG_DATA_HOME"]), "local data, which on Windows does not roam"
    try:
        for fetal.shell.consents in (False, True):
            fetal.click("openButton", choosing=phantom_file(tmp_path, "fetal"))
            question = fetal.shell.messages.pop()
            assert all(fact in question for fact in ("absent-library", f"{work.INSTALLED_MB} MB", str(folder)))
            assert (folder / "absent_library.py").exists() == fetal.shell.consents == (fetal.logic.current is not None)
    finally:
        fetal.logic.work.worker.stop()
    assert importlib.util.find_spec("absent_library") is None
