"""Simulated fetal cines with their true tracks."""

from echotrack.fetal.phantoms.scan import TEST_SEEDS, phantom

__all__ = ["TEST_SEEDS", "phantom"]
