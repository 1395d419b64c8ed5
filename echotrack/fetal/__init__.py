"""Fetal heart tracking in 2D ultrasound cines, after Bridge, Ioannou and Noble (2017)."""

from typing import TYPE_CHECKING

from echotrack.fetal.image.scan_area import scan_area
from echotrack.fetal.tracker import METHODS, Tracker, track
from echotrack.on_first_use import names_from

if TYPE_CHECKING:
    from echotrack.fetal.cross_validation import cross_validate
    from echotrack.fetal.evaluation import compare, evaluate
    from echotrack.fetal.live import LiveFilter
    from echotrack.fetal.phantoms import TEST_SEEDS, phantom
    from echotrack.fetal.training.training import train

__all__ = [
    "METHODS",
    "TEST_SEEDS",
    "LiveFilter",
    "Tracker",
    "compare",
    "cross_validate",
    "evaluate",
    "phantom",
    "scan_area",
    "track",
    "train",
]

# Tracking should not wait for these, nor for the parts of SciPy that they need.
__getattr__ = names_from(
    __name__,
    {
        "TEST_SEEDS": "phantoms",
        "LiveFilter": "live",
        "compare": "evaluation",
        "cross_validate": "cross_validation",
        "evaluate": "evaluation",
        "phantom": "phantoms",
        "train": "training.training",
    },
)
