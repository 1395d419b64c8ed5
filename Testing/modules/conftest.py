import os
import sys
from pathlib import Path

import pytest
from host.shell import Shell


def pytest_collection_modifyitems(items):
    for item in items:  # desktop Slicer's Qt 5 has no other way to ask where the mouse is
        item.add_marker(pytest.mark.filterwarnings("ignore:.*QMouseEvent.pos"))


@pytest.fixture(scope="session")
def shell(tmp_path_factory):
    installed = os.environ.get("ECHOTRACK_INSTALLED_EXTENSION")
    shell = Shell(tmp_path_factory.mktemp("slicer"))
    shell.load_modules(installed and Path(installed))
    yield shell
    shell.quit()


@pytest.fixture
def open_module(shell, monkeypatch):
    """Qt and VTK print an exception in a callback and carry on. Here it fails the test, as does an unread dialog."""
    from host.user import User

    raised = []
    monkeypatch.setattr(sys, "excepthook", lambda kind, error, traceback: raised.append(error))
    shell.consents = True
    yield lambda name: User(shell, name)
    shell.scene.Clear(False)
    shell.scene.SetURL("")
    for widget in shell.widgets.values():
        widget.logic.cancel()
        widget.logic.scene.settings.clear()
        widget.logic.training = None
    shell.application.processEvents()
    unread, shell.messages[:] = list(shell.messages), []
    if raised:
        raise raised[0]
    assert not unread


@pytest.fixture
def fetal(open_module):
    return open_module("FetalHeartTracker")


@pytest.fixture
def tee(open_module):
    return open_module("TEEAnatomyTracker")
