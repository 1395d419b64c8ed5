"""Tells a beating heart from a cord, an artery, breathing and chance: an additive model of a region's traits.

Each trait adds a piecewise linear term to the log odds, which is flat beyond the values that were learnt from.
"""

import json
from functools import cache

import numpy as np

from echotrack.fetal.finder import pulse
from echotrack.fetal.finder.picture import Sighting
from echotrack.io.models import BUNDLED

TRAITS = (*pulse.TRAITS, "looks like a heart", "in a trunk")
CAUTION = -1.0  # log odds: the terms were learnt from simulated motion, and real motion is more varied
PATH = BUNDLED / "finder_beat.json"


def traits(region: pulse.Region, close: Sighting) -> np.ndarray:
    """A value for each of TRAITS. `close` is the network's close look at the region."""
    return np.append(region.traits, (close.log_odds, close.trunk_log_odds))


def heart_log_odds(region: pulse.Region, close: Sighting) -> float:
    """That a region is a heart, which is never likelier than that its rate is steady."""
    terms = [np.interp(value, *_terms()[name]) for name, value in zip(TRAITS, traits(region, close), strict=True)]
    return float(min(sum(terms) + CAUTION, region.steadiness))


@cache
def _terms() -> dict[str, tuple[list[float], list[float]]]:
    """Each trait's knots, and the log odds at them."""
    return json.loads(PATH.read_text(encoding="utf-8"))
