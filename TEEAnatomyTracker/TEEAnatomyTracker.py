"""The TEE Anatomy Tracker module of 3D Slicer."""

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
from echotrack.scene.layouts import FOUR_UP  # noqa: E402

SAMPLE = "Aortic root phantom"
HELP = _("""
<p>Follows the three hinges of the aortic valve through a 4D transoesophageal echo, and measures the annulus.</p>
<ol>
<li><b>Open file</b>, or try the <b>Sample</b>.</li>
<li>Press <b>Track</b>. If no root is found, <b>Place</b> the hinges on any one frame, and they are followed.</li>
<li>Turn the slices to the <b>Annular plane</b> and <b>Play</b>. Drag whatever is wrong. What you set is an anchor:
it is kept, and the frames around it are tracked again.</li>
<li><b>Export</b> the track and the measurements.</li>
</ol>
""")


class TEEAnatomyTracker(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        ScriptedLoadableModule.__init__(self, parent)
        paper = "Scutaru, Robust anatomy detection using tracking algorithms in 4D echocardiography"
        describe(self, "tee", FOUR_UP, title="TEE Anatomy Tracker", help_text=HELP, paper=paper, sample=SAMPLE)


class TEEAnatomyTrackerWidget(PanelWidget):
    def create(self) -> Any:
        from TEEAnatomyTrackerLib.logic import TeeLogic
        from TEEAnatomyTrackerLib.panel import TeePanel

        return TeePanel(TeeLogic(SAMPLE), Path(self.resourcePath("UI/TEEAnatomyTracker.ui")))


class TEEAnatomyTrackerFileReader(FileReader):
    module, takes_volumes = "TEEAnatomyTracker", True


class TEEAnatomyTrackerTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        self.delayDisplay("Tracking a phantom. The first run takes a minute.")
        with self_test("TEEAnatomyTracker", size=64, frame_count=5) as logic:
            assert 15 < logic.reading.summary["mean_hinge_circle_diameter_mm"] < 35, "The annulus is no aorta's."
            moved = logic.reading.position("left") + 1
            logic.move("left", moved)
            logic.wait()
            assert (logic.reading.position("left") == moved).all(), "The anchor was not kept."
        self.delayDisplay("Test passed.")
