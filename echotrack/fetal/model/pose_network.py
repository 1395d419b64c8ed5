"""A small perceptron that judges a pose and says how to improve it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy  # its parts load when first used, which only training does here

from echotrack.fetal.model.pose_descriptor import describe, stepped

STEP_SCALE = np.array([0.2, 0.2, 0.3, 0.15], np.float32)  # an output of 1, in the units of `stepped`
LONGEST_STEP = 2.5  # outputs: training shows no longer ones
RECOGNISED, UNLIKELY = 1.0, -5.0  # log odds of a view
VIEW_WEIGHT = 0.7  # of a view's log odds beside the heart's, which rest on the same pixels
VIEW_STEP_WEIGHT, HEART_STEP_WEIGHT, MIRROR_WEIGHT = 0.5, 0.2, 0.3  # in the loss, against 1 for the classes


class Prediction(NamedTuple):
    """For each pose. The classes are the model's views, then a heart in any plane and at any orientation."""

    logits: np.ndarray  # (poses, classes): log odds of each view against none, and of a heart against none
    steps: np.ndarray  # (poses, classes, 4) towards the heart, were it of that class
    mirror_log_odds: np.ndarray  # (poses,)

    @classmethod
    def of(cls, outputs: np.ndarray) -> "Prediction":
        """Views onto a network's outputs, or onto their gradient."""
        classes = outputs.shape[1] // 5
        return cls(outputs[:, :classes], outputs[:, classes:-1].reshape(len(outputs), classes, 4), outputs[:, -1])

    @property
    def log_odds(self) -> np.ndarray:
        """Of each view, then of `other`, against no heart. A view comes before `other` only if it is recognised."""
        views, heart = self.logits[:, :-1], self.logits[:, -1:]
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

    def predict(self, maps: np.ndarray, which: np.ndarray, poses: np.ndarray) -> Prediction:
        """For poses (n, 4) on `maps[which]`, as `describe` takes them."""
        return Prediction.of(self.activations(describe(maps, which, poses))[-1])

    def predict_symmetric(self, maps: np.ndarray, which: np.ndarray, poses: np.ndarray) -> Prediction:
        """The mean of the predictions on the image and on its mirror image: steadier, and fair to both."""
        plain = self.predict(maps, which, poses)
        mirrored = Prediction.of(self.activations(describe(maps, which, poses, -np.ones(len(poses))))[-1])
        return Prediction(
            (plain.logits + mirrored.logits) / 2,
            (plain.steps + mirrored.steps * np.array([1, -1, -1, 1], np.float32)) / 2,
            (plain.mirror_log_odds - mirrored.mirror_log_odds) / 2,
        )


def view_probabilities(logits: np.ndarray) -> np.ndarray:
    """(poses, views), from a prediction's logits. What is left of 1 is the chance that the pose fits no view."""
    odds = np.exp(np.minimum(logits[:, :-1], 30))
    return odds / (1 + odds.sum(axis=1, keepdims=True))


def refined(poses: np.ndarray, prediction: Prediction) -> np.ndarray:
    """`poses` after a step towards the likeliest view or, if none is at all likely, towards any heart."""
    views = prediction.logits[:, :-1]
    classes = np.where(views.max(axis=1) >= UNLIKELY, views.argmax(axis=1), -1)
    return stepped(
        poses, np.clip(prediction.steps[np.arange(len(poses)), classes], -LONGEST_STEP, LONGEST_STEP) * STEP_SCALE
    )


class Targets(NamedTuple):
    """What the network should say of each pose. NaN leaves a value open."""

    classes: np.ndarray  # of the heart nearby
    on_view: np.ndarray  # 1 where the pose fits that heart's view, 0 where it fits no view
    on_heart: np.ndarray
    view_steps: np.ndarray
    heart_steps: np.ndarray
    mirrored: np.ndarray


def loss_gradient(outputs: np.ndarray, targets: Targets) -> np.ndarray:
    """Of cross-entropy on the logits and the mirroring, and of Huber's loss on the steps."""
    gradient = np.zeros_like(outputs)
    predicted, slope = Prediction.of(outputs), Prediction.of(gradient)
    rows = np.arange(len(outputs))
    slope.logits[:, :-1] = view_probabilities(predicted.logits)
    slope.logits[rows, targets.classes] -= np.nan_to_num(targets.on_view)
    slope.logits[np.isnan(targets.on_view)] = 0
    slope.logits[:, -1] = np.nan_to_num(scipy.special.expit(predicted.logits[:, -1]) - targets.on_heart)
    view_error = predicted.steps[rows, targets.classes] - targets.view_steps / STEP_SCALE
    heart_error = predicted.steps[:, -1] - targets.heart_steps / STEP_SCALE
    slope.steps[rows, targets.classes] += VIEW_STEP_WEIGHT * np.nan_to_num(view_error.clip(-1, 1))
    slope.steps[:, -1] += HEART_STEP_WEIGHT * np.nan_to_num(heart_error.clip(-1, 1))
    slope.mirror_log_odds[:] = MIRROR_WEIGHT * np.nan_to_num(
        scipy.special.expit(predicted.mirror_log_odds) - targets.mirrored
    )
    return gradient / len(outputs)
