import json

import numpy as np
from host.recordings import open_with_true_track

from echotrack.scene import export


def test_the_m_modes_line_is_dragged_follows_the_heart_and_is_saved(fetal, tmp_path):
    open_with_true_track(fetal, tmp_path)
    if not fetal["mModeBox"].isChecked():
        fetal.click("mModeBox")
    usual, centre = fetal.logic.mMode(), fetal.marker("handles")[0]
    top, bottom = fetal.marker("m_mode")
    target = top + 0.4 * (fetal.marker("handles")[1] - centre)
    fetal.drag(top, target)
    np.testing.assert_allclose(fetal.marker("m_mode"), [target, bottom], atol=0.6)
    assert not len(fetal.reading.state.anchors)
    assert not fetal.reading.state.stale
    dragged = fetal.logic.mMode()
    np.testing.assert_array_equal(dragged[-1], usual[-1])
    assert np.abs(dragged[:50].astype(int) - usual[:50]).mean() > 5

    fetal.logic.go(20)
    reach = np.linalg.norm(fetal.marker("m_mode")[0] - fetal.marker("handles")[0])
    np.testing.assert_allclose(reach, np.linalg.norm(target - centre), atol=0.6)
    fetal.save_close_and_reopen(tmp_path / "scene.mrb")
    np.testing.assert_array_equal(fetal.logic.mMode(), dragged)

    # The summary takes the line to a study's report, and back to whoever opens the case next.
    fetal.logic.export(tmp_path / "exported")
    summary = json.loads((tmp_path / "exported" / "summary.json").read_text())
    fetal.reading.edit(m_mode_line=None)
    export.restore(fetal.reading, fetal.reading.track, summary)
    np.testing.assert_array_equal(fetal.logic.mMode(), dragged)

    view = fetal.shell.views["Red"]
    with_line = view.picture()
    fetal.click("mModeBox")
    assert (view.picture() != with_line).any(axis=2).sum() > 50
    fetal.click("mModeBox")
    assert fetal.reading.layers["m_mode"].proxy.GetDisplayNode().GetVisibility2D()
