"""Viterbi's algorithm: max-product belief propagation along a chain of frames, where it is exact."""

from collections.abc import Iterable, Sequence

import numpy as np


def most_probable_path(unary: Sequence[np.ndarray] | np.ndarray, pairwise: Iterable[np.ndarray]) -> np.ndarray:
    """The state (frames,) of each frame that maximises the summed log-potentials.

    `unary[t]` is (states at t,) and `pairwise[t]` (states at t, states at t + 1). Frames may differ in their states.
    """
    belief, came_from = unary[0], []
    for own, link in zip(unary[1:], pairwise, strict=True):
        messages = belief[:, None] + link
        came_from.append(messages.argmax(axis=0))
        belief = own + messages.max(axis=0)
    path = [belief.argmax()]
    for choices in reversed(came_from):
        path.append(choices[path[-1]])
    return np.array(path[::-1])
