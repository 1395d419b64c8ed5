"""Fetal heart tracking in 2D ultrasound and aortic hinge tracking in 4D TEE.

Everything loads on first use: Slicer's own process imports this package, and must not pay for numba or OpenCV.
"""

import importlib
from typing import TYPE_CHECKING, Any

from echotrack.errors import Cancelled, InputError
from echotrack.version import __version__

if TYPE_CHECKING:
    from echotrack import fetal, tee
    from echotrack.io.readers import read_cine, read_volumes
    from echotrack.io.track_files import read_track

__all__ = ["Cancelled", "InputError", "__version__", "fetal", "read_cine", "read_track", "read_volumes", "tee"]

_HOMES = {"read_cine": "io.readers", "read_volumes": "io.readers", "read_track": "io.track_files"}


def __getattr__(name: str) -> Any:
    if name in ("fetal", "tee"):
        return importlib.import_module(f"echotrack.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"echotrack.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'echotrack' has no attribute {name!r}")
