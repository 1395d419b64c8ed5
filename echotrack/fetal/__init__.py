"""Fetal heart tracking in 2D ultrasound cines, after Bridge, Ioannou and Noble (2017)."""

from echotrack.fetal.cross_validation import cross_validate
from echotrack.fetal.evaluation import compare, evaluate
from echotrack.fetal.image.scan_area import scan_area
from echotrack.fetal.live import LiveFilter
from echotrack.fetal.phantoms import TEST_SEEDS, phantom
from echotrack.fetal.tracker import METHODS, Tracker, track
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
