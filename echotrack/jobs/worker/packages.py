"""The libraries that only the worker needs. They go in a private folder, so Slicer's own packages stay as they are."""

import hashlib
import importlib
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from importlib import metadata
from pathlib import Path

import numpy as np

from echotrack.atomic import rename
from echotrack.errors import InputError
from echotrack.progress import Progress


def private_folder(parent: Path, requirements: Path) -> Path:
    """A folder of its own for each Python, NumPy and list of requirements, so that an upgrade installs afresh."""
    identity = f"{sysconfig.get_platform()} {sys.version_info[:2]} {np.__version__} {requirements.read_text()}"
    return parent / hashlib.sha256(identity.encode()).hexdigest()[:12]


def listed(requirements: Path) -> list[str]:
    return [line for line in requirements.read_text().splitlines() if line.strip() and not line.startswith("#")]


def missing(requirements: Path) -> list[str]:
    """The names of the requirements that this process cannot use."""
    from packaging.requirements import Requirement

    absent = []
    for requirement in map(Requirement, listed(requirements)):
        try:
            if not requirement.specifier.contains(metadata.version(requirement.name), prereleases=True):
                absent.append(requirement.name)
            elif requirement.name == "numba":
                # Another extension's numba may be there and yet refuse Slicer's NumPy.
                importlib.import_module("numba")
        except ImportError:
            absent.append(requirement.name)
    return absent


def install(requirements: Path, folder: Path, progress: Progress) -> None:
    """Install wheels into `folder`, whole or not at all."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(prefix="installing-", dir=folder.parent))
    # pip may choose an older NumPy to suit numba, but never one newer than Slicer's SciPy was released for.
    limit = staging / "constraints.txt"
    limit.write_text(f"numpy<={np.__version__}\n")
    command = [sys.executable, "-m", "pip", "install", "--only-binary=:all:", "--no-input", "--no-warn-conflicts"]
    command += ["--target", str(staging / "packages"), "-r", str(requirements), "-c", str(limit)]
    try:
        _run_pip(command, progress)
        shutil.rmtree(folder, ignore_errors=True)
        rename(staging / "packages", folder)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _run_pip(command: list[str], progress: Progress) -> None:
    flags = getattr(subprocess, "CREATE_NO_WINDOW", 0)
    errors = []
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace", creationflags=flags
    ) as pip:
        try:
            for line in pip.stdout or ():
                words = line.split()
                if line.startswith("ERROR"):
                    errors.append(" ".join(words[1:]))
                elif words[:1] in (["Collecting"], ["Installing"]):
                    name = re.split("[<>=!~]", words[1])[0]
                    progress(f"Downloading {name}" if words[0] == "Collecting" else "Installing", 0.0)
        except BaseException:
            pip.terminate()
            raise
    if pip.returncode:
        cause = errors[-1] if errors else f"pip ended with status {pip.returncode}"
        raise InputError(
            f"The libraries could not be installed ({cause}); check the internet connection and try again."
        )
