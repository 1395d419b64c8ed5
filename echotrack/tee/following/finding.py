"""Finds the root, or the model's other landmarks.

For the hinges, the boosting trees only propose places. The edge network squares each up with the annulus and says
which is a root, as it carries over to other scanners better than the trees' own verifier.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from echotrack.tee.contours.hinges import squared_up
from echotrack.tee.contours.naming import ORDER_SIDES, ORDERS, beam_log_odds, order_chances
from echotrack.tee.detection.localisation import Locator, RootDetection, spread
from echotrack.tee.detection.model import Model
from echotrack.tee.detection.shapes import handedness
from echotrack.tee.image.sampling import transform
from echotrack.tee.image.scans import Frame
from echotrack.threads import thread_map

FOUND_PROBABILITY = 0.8  # hearts without a root stay below it
_PLAIN_PROBABILITY = 0.95  # from which no wider search is made
_VERIFIER_FOR_ROOT = 0.7  # how far it counts beside the edge network, as it knows only the phantom's neighbours
_KEY_FRAMES = 4


class _Proposal(NamedTuple):
    log_odds: float
    frame: int
    hinges: np.ndarray
    side: float


def find_root(model: Model, frames: Sequence[Frame], threads: int | None) -> RootDetection | None:
    """By the first of the model's searches that is sure enough of one."""
    if not frames[0].inside[2].any():
        return None
    search = _find_hinges if model.on_edge else Locator.find
    roots = (search(locator, frames, threads) for locator in (model.locator, *model.fallbacks))
    return next((root for root in roots if root.probability >= FOUND_PROBABILITY), None)


def _find_hinges(locator: Locator, frames: Sequence[Frame], threads: int | None) -> RootDetection:
    def best_on(key: int, breadth: int = 1) -> _Proposal:
        poses = locator.propose(frames[key], breadth)
        sides = handedness(poses)
        hinges, log_odds = squared_up([frames[key]] * len(poses), transform(poses, locator.shape.mean), sides)
        best = int(log_odds.argmax())
        return _Proposal(log_odds[best], key, hinges[best], sides[best])

    def confirmed(proposals: list[_Proposal]) -> RootDetection:
        return _confirmed(locator, frames, max(proposals, key=lambda proposal: proposal.log_odds))

    first = list(thread_map(best_on, spread(len(frames), 2), threads))
    root = confirmed(first)
    if root.probability >= _PLAIN_PROBABILITY:
        return root
    return confirmed([*first, *thread_map(lambda key: best_on(key, 4), spread(len(frames), 3), threads)])


def _confirmed(locator: Locator, frames: Sequence[Frame], proposal: _Proposal) -> RootDetection:
    """Tries a proposal on several frames, since chance seldom repeats itself, and names its hinges."""
    keys = sorted({proposal.frame, *spread(len(frames), _KEY_FRAMES)})
    some, sides = [frames[key] for key in keys], np.full(len(keys), proposal.side)
    hinges, log_odds = squared_up(some, np.tile(proposal.hinges, (len(keys), 1, 1)), sides)
    clearest = np.argsort(-log_odds, kind="stable")[: len(keys) // 2 + 1]
    chances = order_chances([some[n] for n in clearest], hinges[clearest], proposal.side)
    poses = (locator.shape.pose(hinges[n, ORDERS], proposal.side * ORDER_SIDES) for n in clearest)
    verified = [logit(locator.verify(some[n], own)) for n, own in zip(clearest, poses, strict=True)]
    order = int(chances.argmax())
    as_from_oesophagus = beam_log_odds(hinges[clearest])[order]
    verifier = _VERIFIER_FOR_ROOT * np.mean(verified, axis=0).max()
    probability = expit(log_odds[clearest].mean() + verifier + as_from_oesophagus)
    points, side = hinges[clearest][:, ORDERS[order]], proposal.side * ORDER_SIDES[order]
    return RootDetection([keys[n] for n in clearest], points, side, probability, 1 - chances[order])
