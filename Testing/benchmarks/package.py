"""Installs the package in clean environments, as a wheel and from a git URL, and times the very first run."""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import timed
from echotrack.cases import Table

CHECKOUT = Path(__file__).resolve().parents[2]
COLUMNS = ["from", "first run, s", "its CPU s", "second run, s", "its CPU s"]


def run():
    with tempfile.TemporaryDirectory() as scratch:
        _pip(sys.executable, "wheel", "--no-deps", "--wheel-dir", scratch, CHECKOUT)
        sources = {"wheel": next(Path(scratch).glob("*.whl")), "git URL": f"git+{CHECKOUT.as_uri()}"}
        rows = [[name, *_first_runs(source, Path(scratch, f"the {name}'s é"))] for name, source in sources.items()]
    return [Table("`echotrack demo` after a clean install", COLUMNS, rows)]


def _first_runs(source, home):
    subprocess.run([sys.executable, "-m", "venv", home / "venv"], check=True)
    _pip(home / "venv" / "bin" / "python", "install", source)
    runs = [timed("demo", program=[home / "venv" / "bin" / "echotrack"], cwd=home) for _ in range(2)]
    assert len(list(home.glob("echotrack-demo/*/overlay.gif"))) == 2
    return [value for cost in runs for value in (cost.seconds, cost.cpu_seconds)]


def _pip(python, *arguments):
    subprocess.run([python, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments], check=True)
