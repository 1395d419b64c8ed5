"""Max-product belief propagation along the chain of frames (the paper's Eq. 2 to 5), where it is exact."""

from collections.abc import Sequence

import numpy as np

from echotrack.tee.detection.landmarks import Candidates
from echotrack.viterbi import most_probable_path

_TYPICAL_SPEED_MM_S = 70.0  # of the root in early systole: 12 mm in a sixth of a second


def select(candidates: Sequence[Candidates], intervals_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The paper's selection, each landmark on its own: points (T, N, 3) and their probabilities (T, N).

    The unary potential is the odds, since the probabilities of all good candidates crowd just below 1.
    """
    points = np.array([frame.points for frame in candidates])
    probability = np.array([frame.probability for frame in candidates])
    step_mm = 1 + _TYPICAL_SPEED_MM_S * intervals_s[:, None, None]
    paths = []
    for own, chance in zip(points.swapaxes(0, 1), probability.swapaxes(0, 1), strict=True):
        squared = ((own[:-1, :, None] - own[1:, None]) ** 2).sum(axis=-1)
        paths.append(
            most_probable_path(list(np.log((chance + 1e-9) / (1.0001 - chance))), list(-squared / (2 * step_mm**2)))
        )
    chosen = np.arange(len(points))[:, None], np.arange(len(paths)), np.transpose(paths)
    return points[chosen], probability[chosen]


def select_together(
    candidates: Sequence[Candidates], predicted: np.ndarray, intervals_s: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Selection with one state for all landmarks, and links that expect the image's motion instead of none.

    `predicted` (T, N, 3) is that motion's own track. It gives the shape to keep, and stands in for a landmark that has
    no good candidate, with probability 0.
    """
    states = [_joint_states(frame, expected) for frame, expected in zip(candidates, predicted, strict=True)]
    departures = [points - expected for (points, _, _), expected in zip(states, predicted, strict=True)]
    links = [
        -np.log1p(((before[:, None] - after) ** 2).sum(axis=-1) / (1.2 + 8 * min(interval, 0.2)) ** 2).sum(axis=-1)
        for before, after, interval in zip(departures, departures[1:], intervals_s, strict=False)
    ]
    path = most_probable_path([score for _, _, score in states], links)
    chosen = [(points[state], probability[state]) for (points, probability, _), state in zip(states, path, strict=True)]
    return np.array([points for points, _ in chosen]), np.array([probability for _, probability in chosen])


def _joint_states(frame: Candidates, expected: np.ndarray, kept: int = 48) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The best ways to give every landmark one of its modes, built up a landmark at a time."""
    points, probability, score = np.empty((1, 0, 3)), np.empty((1, 0)), np.zeros(1)
    for landmark in range(len(expected)):
        modes, chances = _modes(frame.points[landmark], frame.probability[landmark])
        modes, chances = np.vstack([modes, expected[landmark]]), np.append(chances, 0)
        apart = np.linalg.norm(points[:, None] - modes[:, None], axis=-1)
        usual = np.linalg.norm(expected[:landmark] - expected[landmark], axis=-1)
        strain = np.where(apart < usual / 2, np.inf, ((apart - usual) / 2.5) ** 2 / 2).sum(axis=-1)
        scores = score[:, None] + np.log(chances + 0.05) - strain
        state, mode = np.unravel_index(np.argsort(-scores, axis=None, kind="stable")[:kept], scores.shape)
        points = np.concatenate([points[state], modes[mode, None]], axis=1)
        probability, score = np.column_stack([probability[state], chances[mode]]), scores[state, mode]
    return points, probability, score


def _modes(points: np.ndarray, probability: np.ndarray, count: int = 4) -> tuple[np.ndarray, np.ndarray]:
    """The centres of the best clusters of candidates, which lie between voxels, and each one's top probability."""
    squared = ((points[:, None] - points) ** 2).sum(axis=-1)
    free, peaks = np.ones(len(points), bool), list[int]()
    while free.any() and len(peaks) < count:
        peaks.append(int(free.argmax()))
        free &= squared[peaks[-1]] > 3.5**2
    odds = (probability + 1e-9) / (1.02 - probability)
    weights = odds * np.exp(-squared[peaks] / (2 * 2.5**2))
    return weights @ points / weights.sum(axis=1, keepdims=True), probability[peaks]
