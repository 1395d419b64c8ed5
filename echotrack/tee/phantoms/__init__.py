"""Simulated 4D TEE with known hinges."""

from echotrack.tee.phantoms.scan import TEST_SEEDS, phantom

__all__ = ["TEST_SEEDS", "phantom"]
