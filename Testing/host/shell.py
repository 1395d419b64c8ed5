"""The application shell: every stand-in for desktop Slicer is in this file."""

import importlib.util
import os
import re
import shlex
import sys
import types
import unittest
from pathlib import Path

import slicer
import slicer.util
import vtk

from host import engine, qt_rules

CHECKOUT = Path(__file__).parents[2]
MODULES = ("FetalHeartTracker", "TEEAnatomyTracker")


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent, self.moduleName = parent, type(self).__name__


class ScriptedLoadableModuleWidget:
    def __init__(self, parent):
        self.moduleName = type(self).__name__.removesuffix("Widget")
        self.parent, self.layout = parent, parent.layout()

    def setup(self):
        """The desktop adds its developer tools here."""

    def resourcePath(self, name):
        return str(Path(sys.modules[self.moduleName].__file__).parent / "Resources" / name)


class ScriptedLoadableModuleTest(unittest.TestCase):
    def delayDisplay(self, message):
        """The desktop shows the message for a moment."""


class Shell:
    """One Slicer. There can be only one in a process."""

    def __init__(self, home: Path):
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
        os.environ["XDG_DATA_HOME"] = str(home)
        qt = self.qt = sys.modules["qt"] = qt_rules.build()
        self.application = qt.QApplication([])
        self.application.setStyle("Fusion")
        self.window, self.panels = qt.QMainWindow(), qt.QWidget()
        self.panels.setLayout(qt.QVBoxLayout())
        self.panels.layout().setContentsMargins(0, 0, 0, 0)
        self.window.setCentralWidget(self.panels)
        self.window.resize(440, 800)
        slicer.mrmlScene, self.logic, self.logics = engine.start(home)
        self.scene = slicer.mrmlScene
        self.views = {name: engine.SliceView(self.logic, name) for name in engine.SLICES}
        self.views["3D"] = engine.ThreeDView(self.logic)
        self.widgets, self.samples, self.dicom_files = {}, {}, {}
        self.answers, self.messages, self.opened, self._on_startup = [], [], [], []
        self.consents = True
        self._stand_in_for_application(home)
        self._stand_in_for_dialogs()
        self.scene.AddObserver(self.scene.NodeAboutToBeRemovedEvent, _remove_from_hierarchy)
        self._playback = qt.QTimer()
        self._playback.timeout.connect(self.logics["Sequences"].UpdateAllProxyNodes)
        self._playback.start(20)

    def load_modules(self, installed=None):
        """As Slicer does at start-up: from a checkout, or from the one folder of an installed extension."""
        for name in MODULES:
            path = (installed or CHECKOUT / name) / f"{name}.py"
            sys.path.append(str(path.parent))
            spec = importlib.util.spec_from_file_location(name, path)
            source = sys.modules[name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(source)
            setattr(slicer.modules, name.lower(), getattr(source, name)(types.SimpleNamespace(path=str(path))))
        self.window.show()
        for callback in self._on_startup:
            callback()

    def widget(self, name):
        if name not in self.widgets:
            holder = self.qt.QWidget()
            holder.setLayout(self.qt.QVBoxLayout())
            holder.hide()
            self.panels.layout().addWidget(holder)
            self.widgets[name] = getattr(sys.modules[name], f"{name}Widget")(holder)
            self.widgets[name].setup()
        return self.widgets[name]

    def select_module(self, name):
        chosen = self.widget(name)
        for widget in sorted(self.widgets.values(), key=lambda widget: widget is chosen):
            widget.parent.setVisible(widget is chosen)
        self.window.activateWindow()
        chosen.enter()
        return chosen

    def drop(self, path):
        """As Add Data does: the highest bid wins, and Slicer's volume reader bids for any file. Gives the errors."""
        errors = []
        messages = types.SimpleNamespace(AddMessage=lambda kind, text: errors.append(text))
        parent = types.SimpleNamespace(userMessages=lambda: messages, loadedNodes=[])
        readers = [getattr(sys.modules[name], f"{name}FileReader")(parent) for name in MODULES]
        best = max(readers, key=lambda reader: reader.canLoadFileConfidence(str(path)))
        if best.canLoadFileConfidence(str(path)) < 0.6:
            return ["left to Slicer"]
        assert best.load({"fileName": str(path)}) == bool(parent.loadedNodes) != bool(errors)
        return errors

    def save_data(self, folder):
        """File > Save Data as it comes: a `.mrml` with a file for each node, by the dialog's rules. Gives the files."""
        self.scene.SetRootDirectory(str(folder))
        self.scene.SetURL(str(folder / "scene.mrml"))
        written = []
        for node in slicer.util.getNodesByClass("vtkMRMLStorableNode"):
            if not node.GetSaveWithScene() or not node.AddDefaultStorageNode() or node.GetStorageNode() is None:
                continue
            storage = node.GetStorageNode()
            extension = f".{storage.GetDefaultWriteFileExtension()}"
            name = re.sub(r"[^A-Za-z0-9 \-_.()$!~#'%^{}]", "", node.GetName()).strip()
            while name.endswith(extension):
                name = name.removesuffix(extension)
            written.append(folder / f"{name}{extension}")
            storage.ResetFileNameList()
            storage.SetFileName(str(written[-1]))
            storage.WriteData(node)
        assert self.scene.Commit()
        return written

    def quit(self):
        for widget in self.widgets.values():
            widget.cleanup()

    def _stand_in_for_application(self, home):
        base_classes = (ScriptedLoadableModule, ScriptedLoadableModuleWidget, ScriptedLoadableModuleTest)
        _add_module("slicer.ScriptedLoadableModule", **{cls.__name__: cls for cls in base_classes})
        _add_module(
            "SampleData", SampleDataLogic=types.SimpleNamespace(registerCustomSampleDataSource=self._add_sample)
        )
        slicer.app = types.SimpleNamespace(
            applicationLogic=lambda: self.logic,
            connect=lambda signal, callback: {"startupCompleted()": self._on_startup}[signal].append(callback),
        )
        slicer.modules = types.SimpleNamespace(
            **{name.lower(): types.SimpleNamespace(logic=lambda one=one: one) for name, one in self.logics.items()}
        )
        slicer.modules.sequences.showSequenceBrowser = lambda browser: True
        slicer.dicomDatabase = types.SimpleNamespace(fileForInstance=lambda uid: self.dicom_files.get(uid, ""))
        slicer.util.mainWindow = lambda: self.window
        slicer.util.selectModule = self.select_module
        slicer.util.getModuleLogic = lambda name: self.widget(name).logic
        # Like the real PythonSlicer, a launcher that stays between Slicer and Python.
        launcher = home / "PythonSlicer"
        launcher.write_text(f'#!/bin/sh\n{shlex.quote(sys.executable)} "$@"\nexit $?\n')
        launcher.chmod(0o755)
        os.environ["PATH"] = f"{home}{os.pathsep}{os.environ['PATH']}"

    def _stand_in_for_dialogs(self):
        def message_box(text, **options):
            self.messages.append(f"{text}\n{options.get('detailedText', '')}".strip())
            return self.qt.QMessageBox.Ok if self.consents else self.qt.QMessageBox.Cancel

        def answer(*_):
            return str(self.answers.pop(0))

        slicer.util.messageBox = message_box
        self.qt.QDesktopServices = types.SimpleNamespace(openUrl=lambda url: self.opened.append(url.toLocalFile()))
        self.qt.QFileDialog = types.SimpleNamespace(
            getOpenFileName=answer,
            getSaveFileName=answer,
            getExistingDirectory=answer,
            getOpenFileNames=lambda *_: (answer(),),
        )

    def _add_sample(self, *, sampleName, uris, customDownloader, **_):
        assert isinstance(uris, str)  # Sample Data fails without one
        self.samples[sampleName] = lambda: customDownloader(None)


@vtk.calldata_type(vtk.VTK_OBJECT)
def _remove_from_hierarchy(scene, event, node):
    """The desktop's Subject Hierarchy plugin logic does this."""
    if not scene.IsClosing() and not node.IsA("vtkMRMLSubjectHierarchyNode"):
        hierarchy = scene.GetSubjectHierarchyNode()
        if item := hierarchy.GetItemByDataNode(node):
            hierarchy.RemoveItem(item, False, False)


def _add_module(name, **members):
    sys.modules[name] = types.ModuleType(name)
    vars(sys.modules[name]).update(members)


_add_module("slicer.i18n", tr=lambda text: text)  # now, so that a test's file can import from echotrack.scene
