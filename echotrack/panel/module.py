"""What both modules' entry files share. Slicer imports this at start-up, so it loads nothing more until it must."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget

from echotrack.scene.layouts import Layouts

ACKNOWLEDGEMENT = _("A research tool, not a medical device. It implements the method of {paper}.")
MORE_HELP = _("<p>Rest the mouse on any control for help, or press <b>Tutorial</b> in the Track section.</p>")


def describe(module: Any, kind: str, layouts: Layouts, *, title: str, help_text: str, paper: str, sample: str) -> None:
    """Fill in what Slicer shows of a module, and hook it into the application once that has started."""
    parent = module.parent
    parent.title = title
    parent.categories = ["Cardiac"]
    parent.dependencies = ["Sequences", "Markups", "Plots", "Tables", "VolumeRendering"]
    parent.contributors = ["The EchoTrack contributors"]
    parent.helpText = help_text + MORE_HELP
    parent.acknowledgementText = ACKNOWLEDGEMENT.format(paper=paper)
    icon = Path(parent.path).parent / "Resources" / "Icons" / f"{module.moduleName}.svg"

    def hook_in() -> None:
        layouts.register()
        _hook_in(module.moduleName, kind, sample, icon)

    # A module that is dragged into a running Slicer has missed the start-up signal.
    window = slicer.util.mainWindow()
    if window is not None and window.isVisible():
        qt.QTimer.singleShot(0, hook_in)
    else:
        slicer.app.connect("startupCompleted()", hook_in)


def _hook_in(name: str, kind: str, sample: str, icon: Path) -> None:
    def load_sample(_source: object) -> None:
        slicer.util.selectModule(name)
        slicer.util.getModuleLogic(name).sample(wait=False)

    def wake_for_saved_tracks(*_: object) -> None:
        """The logic colours the overlay and turns drags into anchors, even if the panel is never opened."""
        if slicer.mrmlScene.GetSingletonNode(f"EchoTrack-{kind}", "vtkMRMLScriptedModuleNode") is not None:
            slicer.util.getModuleLogic(name)

    slicer.mrmlScene.AddObserver(slicer.mrmlScene.EndImportEvent, wake_for_saved_tracks)
    wake_for_saved_tracks()
    try:
        from SampleData import SampleDataLogic
    except ImportError:  # the user has disabled that module
        return
    SampleDataLogic.registerCustomSampleDataSource(
        category="EchoTrack",
        sampleName=sample,
        uris=f"echotrack:{kind}",  # required, but never fetched: the sample is simulated here
        fileNames=sample,
        nodeNames=sample,
        customDownloader=load_sample,
        thumbnailFileName=str(icon),
    )


@contextmanager
def self_test(name: str, **phantom: Any) -> Iterator[Any]:
    """A module's logic with a small phantom tracked and drawn. The rest of the user's scene is left as it was."""
    logic = slicer.util.getModuleLogic(name)
    logic.track(logic.sample(**phantom))
    try:
        assert logic.reading.summary["found"], "Nothing was found in the phantom."
        assert any(node.GetNumberOfControlPoints() for node in logic.reading.markups()), "Nothing was drawn."
        yield logic
    finally:
        logic.remove()


class PanelWidget(ScriptedLoadableModuleWidget):
    logic: Any = None

    def create(self) -> Any:
        """The module's panel, with its logic."""
        raise NotImplementedError

    def setup(self) -> None:
        ScriptedLoadableModuleWidget.setup(self)
        self.panel = self.create()
        self.logic = self.panel.logic
        self.layout.addWidget(self.panel.widget)

    def enter(self) -> None:
        self.logic.work.worker.start()  # it warms up while the user looks for a file
        self.logic.enter()

    def cleanup(self) -> None:
        if self.logic is not None:
            self.logic.close()
