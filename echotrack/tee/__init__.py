"""Tracks the aortic annulus, or any landmarks, through 4D TEE. docs/tee-method.md describes the method."""

from echotrack.tee.evaluation import compare, cross_validate, evaluate
from echotrack.tee.phantoms.scan import TEST_SEEDS, phantom
from echotrack.tee.tracker import METHODS, Tracker, track
from echotrack.tee.training.training import train

__all__ = ["METHODS", "TEST_SEEDS", "Tracker", "compare", "cross_validate", "evaluate", "phantom", "track", "train"]
