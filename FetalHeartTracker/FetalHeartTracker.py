"""The Fetal Heart Tracker module of 3D Slicer."""

import sys
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleTest

# An installed extension has the library beside this file. A checkout has it one folder up.
CHECKOUT = Path(__file__).absolute().parent.parent
if (CHECKOUT / "echotrack").is_dir() and str(CHECKOUT) not in sys.path:
    sys.path.insert(0, str(CHECKOUT))

from echotrack.panel.file_reader import FileReader  # noqa: E402
from echotrack.panel.module import PanelWidget, describe, self_test  # noqa: E402
from echotrack.scene.layouts import ONE_SLICE  # noqa: E402

SAMPLE = "Fetal heart phantom"
HELP = _("""
<p>Finds the fetal heart in a 2D ultrasound clip and follows its position, orientation, view and beat.</p>
<ol>
<li><b>Open file</b>, or try the <b>Sample</b>.</li>
<li>Press <b>Track</b>, then <b>Play</b>. The circle is cyan in the four-chamber view, green in the left outflow view
and yellow in the three-vessel view. The arrowhead points outwards in systole and inwards in diastole.</li>
<li>Drag whatever is wrong. What you set is an anchor: it is kept, and the frames around it are tracked again.</li>
<li><b>Export</b> the track and the measurements.</li>
</ol>
""")


class FetalHeartTracker(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        ScriptedLoadableModule.__init__(self, parent)
        paper = "Bridge, Ioannou and Noble, Medical Image Analysis 36 (2017)"
        describe(self, "fetal", ONE_SLICE, title="Fetal Heart Tracker", help_text=HELP, paper=paper, sample=SAMPLE)


class FetalHeartTrackerWidget(PanelWidget):
    def create(self) -> Any:
        from FetalHeartTrackerLib.logic import FetalLogic
        from FetalHeartTrackerLib.panel import FetalPanel

        return FetalPanel(FetalLogic(SAMPLE), Path(self.resourcePath("UI/FetalHeartTracker.ui")))


class FetalHeartTrackerFileReader(FileReader):
    module, takes_volumes = "FetalHeartTracker", False


class FetalHeartTrackerTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        self.delayDisplay("Tracking a phantom. The first run takes a minute.")
        with self_test("FetalHeartTracker", size=(320, 240), frame_count=80, planes=["4C"]) as logic:
            assert logic.reading.summary["heart_rate_bpm"] is not None, "No heart rate was measured."
            logic.mark(view="LVOT")
            logic.wait()
            assert logic.reading.row.view[0] == "LVOT", "The anchor was not kept."
        self.delayDisplay("Test passed.")
