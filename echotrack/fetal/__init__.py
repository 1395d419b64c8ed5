"""Fetal heart tracking in 2D ultrasound cines, after Bridge, Ioannou and Noble (2017)."""

from echotrack.fetal.phantoms import TEST_SEEDS, phantom

__all__ = ["TEST_SEEDS", "phantom"]
