import ast
import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
import tomllib
from pathlib import Path

import pytest
from host.shell import CHECKOUT, MODULES

from echotrack.jobs.worker.packages import listed

SHIPPED_WITH_SLICER = {"numpy", "pillow", "pydicom", "scipy", "simpleitk"}
# PySide accepts these, and the host cannot refuse them; PythonQt does not.
NOT_IN_PYTHONQT = r"QSignalBlocker|qt\.Signal|qt\.Slot|\w+(Changed|activated)\[|\.finished\.connect|checkState\("


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extension") / "qt-scripted-modules"
    script = CHECKOUT / "Testing/host/install.cmake"
    subprocess.run(["cmake", f"-DSOURCE={CHECKOUT}", f"-DDESTINATION={folder}", "-P", script], check=True)
    return folder


def test_slicers_own_process_loads_little_at_start_up_and_never_what_slicer_lacks(tmp_path):
    """It runs both self-tests, and so compiles most of the kernels that the next test borrows."""
    script = """
        import sys, pathlib
        from host.shell import Shell
        from host.user import User
        shell = Shell(pathlib.Path(sys.argv[1]))
        for lacking in ("numba", "cv2", "nrrd", "nibabel", "jinja2", "tqdm", "matplotlib"):
            sys.modules[lacking] = None
        shell.load_modules()
        assert "echotrack.panel.logic" not in sys.modules
        shell.scene.SetSceneXMLString('<MRML><ScriptedModule id="a" singletonTag="EchoTrack-tee"/></MRML>')
        shell.scene.SetLoadFromXMLString(True)
        shell.scene.Import()
        assert list(shell.widgets) == ["TEEAnatomyTracker"], "a saved scene wakes its own module"
        for name in ("FetalHeartTracker", "TEEAnatomyTracker"):
            getattr(sys.modules[name], name + "Test")().runTest()
        import echotrack.io.formats.dicom, echotrack.io.track_files
        shell.quit()
        assert not shell.messages and not shell.scene.GetFirstNodeByClass("vtkMRMLSequenceNode")
    """
    command = [sys.executable, "-c", textwrap.dedent(script), tmp_path]
    run = subprocess.run(command, cwd=CHECKOUT / "Testing", capture_output=True, text=True, check=False)
    assert (run.returncode, "Traceback" in run.stderr) == (0, False), run.stderr[-4000:]


def test_the_whole_job_runs_from_the_installed_layout(installed, tmp_path):
    # Compiled kernels are lent from the checkout, with the file times that they are valid for.
    for source in (CHECKOUT / "echotrack").rglob("*.py"):
        shutil.copystat(source, installed / source.relative_to(CHECKOUT))
    for kernel in (CHECKOUT / "echotrack").rglob("*.nb[ic]"):
        (installed / kernel.relative_to(CHECKOUT)).parent.mkdir(exist_ok=True)
        shutil.copy(kernel, installed / kernel.relative_to(CHECKOUT))
    command = [sys.executable, "-P", "-m", "pytest", Path(__file__).with_name("test_whole_job.py"), "-q"]
    command += ["-o", f"pythonpath='{installed}' Testing", "-p", "no:cacheprovider", f"--basetemp={tmp_path}/run"]
    environment = {**os.environ, "ECHOTRACK_INSTALLED_EXTENSION": str(installed)}
    run = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert (run.returncode, "3 passed" in run.stdout) == (0, True), run.stdout[-4000:]


def test_the_manual_is_installed_with_its_pictures(installed):
    for name in ("tutorial-fetal.md", "tutorial-tee.md"):
        pictures = re.findall(r"!\[.*?\]\((.*?)\)", (installed / "docs" / name).read_text())
        assert [picture for picture in pictures if not (installed / "docs" / picture).is_file()] == []


def test_slicer_finds_exactly_the_two_modules_in_either_layout(installed):
    """By Slicer's rules: a dropped folder is searched one level down, and every `.py` in a module folder is loaded."""
    folders = [CHECKOUT, *(path for path in CHECKOUT.iterdir() if not (path / "__init__.py").exists())]
    found = [
        path
        for folder in folders
        for path in folder.glob("*.py")
        for node in ast.parse(path.read_text()).body
        if isinstance(node, ast.ClassDef) and node.name == path.stem
        if "ScriptedLoadableModule" in [base.id for base in node.bases]
    ]
    assert sorted(path.stem for path in found) == sorted(MODULES)
    assert sorted(path.stem for folder in found for path in folder.parent.glob("*.py")) == sorted(MODULES)
    assert sorted(path.stem for path in installed.glob("*.py")) == sorted(MODULES)


def test_sample_data_lists_both_phantoms_and_opens_their_modules(tee, fetal):
    assert set(tee.shell.samples) == {"Fetal heart phantom", "Aortic root phantom"}
    tee.shell.samples["Aortic root phantom"]()
    assert (tee["progressRow"].isVisible(), fetal["trackButton"].isVisible()) == (True, False)


def test_slicer_installs_what_the_library_needs_and_it_does_not_ship():
    needed = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"]
    lacking = [line for line in needed if re.split("[<>=]", line)[0] not in SHIPPED_WITH_SLICER]
    assert sorted(listed(CHECKOUT / "Resources/EchoTrackRequirements.txt")) == sorted(lacking)


def test_the_catalogue_entry_and_its_pictures_match_the_cmake_file():
    cmake = (CHECKOUT / "CMakeLists.txt").read_text()
    entry = json.loads((CHECKOUT / "Resources" / f"{re.search(r'project[(](.*)[)]', cmake)[1]}.json").read_text())
    assert f'"{entry["scm_url"].removesuffix(".git")}"' in cmake
    assert entry["scm_url"].endswith("/SlicerEchoTrack.git")
    pictures = re.findall(r"https://[^$\s]+/SlicerEchoTrack/main/(\S+?\.png)", cmake)  # its checker expands no variable
    assert [(CHECKOUT / path).is_file() for path in pictures] == [True] * 3


def test_the_host_holds_qt_to_pythonqts_rules(shell):
    label = shell.qt.QLabel("word")
    assert label.text == "word"
    with pytest.raises(TypeError):
        label.text()
    with pytest.raises(AttributeError):
        label.stray = 1
    with pytest.raises(ValueError, match="keywords"):
        shell.qt.QLabel(text="word")


def test_the_panels_use_no_idiom_that_only_pyside_accepts():
    sources = [path for folder in ("echotrack/panel", *MODULES) for path in (CHECKOUT / folder).rglob("*.py")]
    assert [path.name for path in sources if re.search(NOT_IN_PYTHONQT, path.read_text())] == []


def test_the_modules_own_errors_can_be_translated():
    folders = ["echotrack/panel", "echotrack/scene", "FetalHeartTracker", "TEEAnatomyTracker"]
    sources = [path.read_text("utf-8") for folder in folders for path in (CHECKOUT / folder).rglob("*.py")]
    assert sum("InputError(_(" in source for source in sources) > 5
    assert [bare for source in sources for bare in re.findall(r'InputError\(\s*f?".*', source)] == []
