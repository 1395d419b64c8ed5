"""A small perceptron that judges a pose and says how to improve it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from echotrack.fetal.patches import describe, stepped

STEP_SCALE = np.array([0.2, 0.2, 0.3, 0.15], np.float32)  # an output of 1, in the units of `stepped`


class Verdict(NamedTuple):
    """For each pose. The last class is a heart in some other plane."""

    log_odds: np.ndarray  # (poses, classes), against no heart
    steps: np.ndarray  # (poses, classes, 4) towards the heart, were it of that class
    mirror_log_odds: np.ndarray  # (poses,)

    @classmethod
    def of(cls, outputs: np.ndarray) -> "Verdict":
        """Views onto a network's outputs, or onto their gradient."""
        classes = outputs.shape[1] // 5
        return cls(outputs[:, :classes], outputs[:, classes:-1].reshape(len(outputs), classes, 4), outputs[:, -1])


@dataclass(frozen=True, eq=False)
class Network:
    """Each layer's weights, with its biases as the last row."""

    layers: list[np.ndarray]

    def activations(self, descriptors: np.ndarray) -> list[np.ndarray]:
        values = [descriptors]
        for depth, layer in enumerate(self.layers, start=1):
            summed = values[-1] @ layer[:-1]
            summed += layer[-1]
            values.append(summed if depth == len(self.layers) else np.maximum(summed, 0, out=summed))
        return values

    def gradients(self, values: list[np.ndarray], slope: np.ndarray) -> list[np.ndarray]:
        """Back-propagates the outputs' `slope` through `activations`, to a gradient for each layer."""
        gradients = [np.empty_like(layer) for layer in self.layers]
        for depth in reversed(range(len(self.layers))):
            np.matmul(values[depth].T, slope, out=gradients[depth][:-1])
            gradients[depth][-1] = slope.sum(axis=0)
            if depth:
                slope = (slope @ self.layers[depth][:-1].T) * (values[depth] > 0)
        return gradients

    def judge(self, maps: np.ndarray, which: np.ndarray, poses: np.ndarray) -> Verdict:
        return Verdict.of(self.activations(describe(maps, which, poses))[-1])

    def judge_both_ways(self, maps: np.ndarray, which: np.ndarray, poses: np.ndarray) -> Verdict:
        """The mean of the verdicts on the image and on its mirror image: steadier, and fair to both."""
        plain = self.judge(maps, which, poses)
        mirrored = Verdict.of(self.activations(describe(maps, which, poses, -np.ones(len(poses))))[-1])
        return Verdict(
            (plain.log_odds + mirrored.log_odds) / 2,
            (plain.steps + mirrored.steps * np.array([1, -1, -1, 1], np.float32)) / 2,
            (plain.mirror_log_odds - mirrored.mirror_log_odds) / 2,
        )


def improved(poses: np.ndarray, verdict: Verdict, classes: np.ndarray | None = None) -> np.ndarray:
    """`poses` after the steps for these classes, by default each pose's likeliest."""
    classes = verdict.log_odds.argmax(axis=1) if classes is None else classes
    return stepped(poses, np.clip(verdict.steps[np.arange(len(poses)), classes], -2.5, 2.5) * STEP_SCALE)


def loss_gradient(
    outputs: np.ndarray, classes: np.ndarray, verdicts: np.ndarray, steps: np.ndarray, mirrored: np.ndarray
) -> np.ndarray:
    """The gradient of cross-entropy on class and mirroring, and of Huber's loss on the step of the true class.

    `verdicts` is 1 where the pose is on a heart of its class, and 0 where it is on none. NaN targets are left out.
    """
    gradient = np.zeros_like(outputs)
    said, slope = Verdict.of(outputs), Verdict.of(gradient)
    rows = np.arange(len(outputs))
    odds = np.exp(np.minimum(said.log_odds, 30))
    slope.log_odds[:] = odds / (1 + odds.sum(axis=1, keepdims=True))
    slope.log_odds[rows, classes] -= np.nan_to_num(verdicts)
    slope.log_odds[np.isnan(verdicts)] = 0
    slope.steps[rows, classes] = 0.5 * np.nan_to_num(np.clip(said.steps[rows, classes] - steps / STEP_SCALE, -1, 1))
    slope.mirror_log_odds[:] = 0.3 * np.nan_to_num(expit(said.mirror_log_odds) - mirrored)
    return gradient / len(outputs)
