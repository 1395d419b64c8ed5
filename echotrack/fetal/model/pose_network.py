"""A small perceptron that judges a pose and says how to improve it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from echotrack.fetal.model.pose_descriptor import describe, stepped

STEP_SCALE = np.array([0.2, 0.2, 0.3, 0.15], np.float32)  # an output of 1, in the units of `stepped`
RECOGNISED, UNLIKELY = 1.0, -5.0  # log odds of a view
VIEW_WEIGHT = 0.7


class Verdict(NamedTuple):
    """For each pose. The classes are the model's views, then a heart in any plane and at any orientation."""

    beliefs: np.ndarray  # (poses, classes): log odds of each view against none, and of a heart against none
    steps: np.ndarray  # (poses, classes, 4) towards the heart, were it of that class
    mirror_log_odds: np.ndarray  # (poses,)

    @classmethod
    def of(cls, outputs: np.ndarray) -> "Verdict":
        """Views onto a network's outputs, or onto their gradient."""
        classes = outputs.shape[1] // 5
        return cls(outputs[:, :classes], outputs[:, classes:-1].reshape(len(outputs), classes, 4), outputs[:, -1])

    @property
    def log_odds(self) -> np.ndarray:
        """Of each view, then of `other`, against no heart. A view comes before `other` only if it is recognised."""
        views, heart = self.beliefs[:, :-1], self.beliefs[:, -1:]
        return np.hstack([heart + VIEW_WEIGHT * (views - RECOGNISED), heart])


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
            (plain.beliefs + mirrored.beliefs) / 2,
            (plain.steps + mirrored.steps * np.array([1, -1, -1, 1], np.float32)) / 2,
            (plain.mirror_log_odds - mirrored.mirror_log_odds) / 2,
        )


def improved(poses: np.ndarray, verdict: Verdict) -> np.ndarray:
    """`poses` after a step towards the likeliest view or, if none is at all likely, towards any heart."""
    views = verdict.beliefs[:, :-1]
    classes = np.where(views.max(axis=1) >= UNLIKELY, views.argmax(axis=1), -1)
    return stepped(poses, np.clip(verdict.steps[np.arange(len(poses)), classes], -2.5, 2.5) * STEP_SCALE)


class Lesson(NamedTuple):
    """What the network should say of each pose. NaN leaves a value open."""

    classes: np.ndarray  # of the heart nearby
    on_view: np.ndarray  # 1 where the pose fits that heart's view, 0 where it fits no view
    on_heart: np.ndarray
    view_steps: np.ndarray
    heart_steps: np.ndarray
    mirrored: np.ndarray


def loss_gradient(outputs: np.ndarray, lesson: Lesson) -> np.ndarray:
    """Of cross-entropy on the beliefs and the mirroring, and of Huber's loss on the steps."""
    gradient = np.zeros_like(outputs)
    said, slope = Verdict.of(outputs), Verdict.of(gradient)
    rows = np.arange(len(outputs))
    odds = np.exp(np.minimum(said.beliefs[:, :-1], 30))
    slope.beliefs[:, :-1] = odds / (1 + odds.sum(axis=1, keepdims=True))
    slope.beliefs[rows, lesson.classes] -= np.nan_to_num(lesson.on_view)
    slope.beliefs[np.isnan(lesson.on_view)] = 0
    slope.beliefs[:, -1] = np.nan_to_num(expit(said.beliefs[:, -1]) - lesson.on_heart)
    for classes, steps, weight in ((lesson.classes, lesson.view_steps, 0.5), (-1, lesson.heart_steps, 0.2)):
        slope.steps[rows, classes] += weight * np.nan_to_num(
            np.clip(said.steps[rows, classes] - steps / STEP_SCALE, -1, 1)
        )
    slope.mirror_log_odds[:] = 0.3 * np.nan_to_num(expit(said.mirror_log_odds) - lesson.mirrored)
    return gradient / len(outputs)
