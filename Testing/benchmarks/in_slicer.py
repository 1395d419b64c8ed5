"""A module on the Slicer test host. A process can start the host only once, so use this through `timing.alone`."""

import os
import tempfile
import timeit
from contextlib import contextmanager
from pathlib import Path

MODULES = {"fetal": "FetalHeartTracker", "tee": "TEEAnatomyTracker"}


@contextmanager
def slicer_shell():
    os.environ["QT_LOGGING_RULES"] = "default.warning=false"  # the offscreen platform warns at every resize
    from host.shell import Shell

    with tempfile.TemporaryDirectory() as home:
        shell = Shell(Path(home))
        try:
            yield shell
        finally:
            shell.quit()
    assert not shell.messages, shell.messages


@contextmanager
def slicer_user(kind):
    from host.user import User

    with slicer_shell() as shell:
        shell.load_modules()
        user = User(shell, MODULES[kind])
        user.logic.configure(threads=2)
        yield user


def correct(logic, anchor):
    """From a marker's drop until its new track is drawn."""
    logic.anchor(anchor)
    logic.wait()


def training_seconds(kind, dataset):
    with slicer_user(kind) as user:
        user.logic.configure(dataset=dataset)
        return timeit.timeit(user.logic.train, number=1)
