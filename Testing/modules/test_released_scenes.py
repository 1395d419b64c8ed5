"""The scenes that 0.1.0 saved open with their track, anchors and settings, and the work goes on."""

import pytest
from released import FIRST_RELEASE, assert_holds, assert_keeps

import echotrack


def reopened(user, kind, **settings):
    assert user.shell.scene.ReadFromMRB(str(FIRST_RELEASE / f"{kind}-scene.mrb"))
    user.settle()
    assert_holds(user.reading.track, FIRST_RELEASE / f"{kind}-export/track.csv")
    assert user.logic.settings.items() >= {"seed": 7, "threads": 1, **settings}.items()
    assert (user.reading.frame, user.reading.recording.fps) == (2, pytest.approx(25))
    return echotrack.read_track(FIRST_RELEASE / f"tracks/{kind}-anchors.csv")


def test_a_fetal_scene(fetal, tmp_path):
    anchors = reopened(fetal, "fetal", particles=500)
    fetal.logic.mark(frame=12, view="3V")
    fetal.logic.wait()
    fetal.save_close_and_reopen(tmp_path / "again.mrb")
    assert_keeps(fetal.reading.track, anchors)
    assert list(fetal.reading.track.view[[5, 12]]) == ["LVOT", "3V"]


def test_a_tee_scene(tee, tmp_path):
    anchors = reopened(tee, "tee", fusion_weight=0.4)
    assert tee.reading.summary["mid_systole_frame"] == 2
    tee.logic.go(0)
    moved = tee.reading.position("left") + 1.0
    tee.logic.move("left", moved)
    tee.logic.wait()
    tee.save_close_and_reopen(tmp_path / "again.mrb")
    assert_keeps(tee.reading.track, anchors)
    assert tee.reading.position("left") == pytest.approx(moved)
    assert tee.reading.summary["mid_systole_frame"] == 2
