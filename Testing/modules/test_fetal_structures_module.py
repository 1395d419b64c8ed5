import numpy as np
import pytest
from host.recordings import open_with_true_track, phantom_file
from PySide6.QtTest import QTest

from echotrack import read_track


def world(user, x_px, y_px):
    return np.array([x_px, y_px, 0]) * -np.array(user.reading.volume.GetSpacing())


def structure(user, label):
    proxy = user.reading.layers["structures"].proxy
    labels = [proxy.GetNthControlPointLabel(index) for index in range(proxy.GetNumberOfControlPoints())]
    return user.marker("structures")[labels.index(label)]


def type_name(user, name):
    box = user.reach("pointBox")
    box.setFocus()
    box.lineEdit().selectAll()
    QTest.keyClicks(box, name)


def test_dragging_a_structure_or_an_outline_changes_its_measurement_and_all_of_it_is_kept(fetal, tmp_path):
    fetal.click("openButton", choosing=phantom_file(tmp_path, "fetal"))
    fetal.click("trackButton")
    fetal.press("C")
    fetal.logic.go(fetal.reading.summary["measured_frame"])
    before = fetal.reading.summary
    crux, mitral = fetal.marker("structures")[0], structure(fetal, "MV")
    fetal.drag(mitral, crux + 1.3 * (mitral - crux))
    assert fetal.reading.summary["mitral_width_mm"] / before["mitral_width_mm"] == pytest.approx(1.3, abs=0.05)

    # Moving one of eight points by a share of the radius changes the area by about a quarter of that share.
    handle, centre = fetal.marker("heart")[3], fetal.marker("heart").mean(axis=0)
    fetal.drag(handle, centre + 1.4 * (handle - centre))
    summary = fetal.reading.summary
    assert summary["cardiothoracic_area_ratio"] / before["cardiothoracic_area_ratio"] == pytest.approx(1.11, abs=0.03)
    assert f"{summary['cardiothoracic_area_ratio']:.2f}" in dict(fetal.reading.measurements())["Heart to chest, area"]

    type_name(fetal, "My dot 3")
    fetal.click("placePointButton", wait=False)
    fetal.click_view(world(fetal, 120, 100))
    fetal.settle()
    assert fetal.reading.state.anchors.anchor_count == 3
    assert np.isfinite(fetal.reading.track.companion("structures").path("My dot 3", np.arange(30))).all()

    tables = [table.to_csv() for table in fetal.reading.track.tables]
    fetal.click("exportButton", choosing=tmp_path / "out")
    assert [table.to_csv() for table in read_track(tmp_path / "out" / "track.csv").tables] == tables
    fetal.save_close_and_reopen(tmp_path / "scene.mrb")
    assert [table.to_csv() for table in fetal.reading.track.tables] == tables
    assert fetal.reading.summary["heart_area_mm2"] == summary["heart_area_mm2"] > 0
    fetal.choose("pointBox", "My dot 3")
    fetal.click("forgetPointButton")
    assert "My dot 3" not in fetal.reading.track.companion("structures").names


def test_an_outline_is_drawn_with_three_clicks_and_a_scale_bar_calibrates_it(fetal, tmp_path):
    open_with_true_track(fetal, tmp_path)
    fetal.choose("pointBox", "heart")
    fetal.press("A", wait=False)
    for x_px, y_px in ((80, 100), (180, 100), (125, 60)):
        fetal.click_view(world(fetal, x_px, y_px))
    fetal.settle()
    fetal.click("calibrateButton")
    fetal.click("scaleBarButton")
    assert "millimetres" in fetal.shell.messages.pop()
    fetal.type("scaleLengthBox", "30")
    fetal.click("scaleBarButton", wait=False)
    for y_px in (20, 170):
        fetal.click_view(world(fetal, 240, y_px))
    fetal.settle()
    assert fetal.reading.recording.mm_per_pixel == pytest.approx((0.2, 0.2), rel=0.01)
    assert fetal.reading.summary["heart_area_mm2"] == pytest.approx(np.pi * 10 * 8, rel=0.04)


def test_not_a_heart_anchors_the_circled_thing_as_hidden(fetal, tmp_path):
    truth = open_with_true_track(fetal, tmp_path)
    fetal.click("notAHeartButton")
    anchors = fetal.reading.state.anchors
    assert (anchors.anchored[0], anchors.visible[0], anchors.x_px[0]) == ("centre radius visible", 0, truth.x_px[0])
    assert len(fetal.marker("handles")) == 0
    assert not fetal["notAHeartButton"].isEnabled()
