"""Tracks the aortic hinges, or any landmarks, through 4D TEE. docs/tee-method.md describes the method."""

from echotrack.tee.phantoms import TEST_SEEDS, phantom

__all__ = ["TEST_SEEDS", "phantom"]
