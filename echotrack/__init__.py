"""Fetal heart tracking in 2D ultrasound and aortic hinge tracking in 4D TEE.

Everything loads on first use: Slicer's own process imports this package, and must not pay for numba or OpenCV.
"""

from typing import TYPE_CHECKING

from echotrack.errors import Cancelled, InputError
from echotrack.on_first_use import names_from
from echotrack.version import __version__

if TYPE_CHECKING:
    from echotrack import fetal, tee
    from echotrack.io.readers import read_cine, read_volumes
    from echotrack.io.track_files import read_track

__all__ = ["Cancelled", "InputError", "__version__", "fetal", "read_cine", "read_track", "read_volumes", "tee"]

__getattr__ = names_from(
    __name__,
    {
        "fetal": "fetal",
        "tee": "tee",
        "read_cine": "io.readers",
        "read_volumes": "io.readers",
        "read_track": "io.track_files",
    },
)
