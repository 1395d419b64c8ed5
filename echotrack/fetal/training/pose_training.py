"""Trains the pose network on crops, with fresh poses at every step and its own mistakes as hard negatives."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numba import njit

from echotrack.fetal.model.pose_descriptor import DESCRIPTOR_SIZE, describe, stepped, steps_between
from echotrack.fetal.model.pose_network import Network, Targets, loss_gradient, refined
from echotrack.fetal.training.augmentation import CROP_PX
from echotrack.fetal.training.samples import Crop
from echotrack.progress import Progress, reporting
from echotrack.threads import thread_map

HIDDEN_WIDTHS = (256, 128)
LEARNING_RATE = 1.5e-3
FINE_TUNING_RATE = 3e-4  # for hidden layers that have already learnt from many more subjects
BATCH = 256
PASSES = 80  # poses shown for each crop
MINING_ROUNDS = 16
DROPOUT = 0.15  # the share of a descriptor's points that are hidden
TURNED_SHARE = 0.15  # of the poses near a heart, shown at any orientation, as a search starts
# Errors of position (radii), turn (radians) and log size: within which a pose fits, beyond which it does not, and from
# within which it should step to the right place.
VIEW_LIMITS = np.array([[0.24, 0.38, 0.2], [0.42, 0.7, 0.36], [0.6, 0.8, 0.45]])
HEART_LIMITS = np.array([[0.35, np.inf, 0.24], [0.7, np.inf, 0.45], [0.8, np.inf, 0.5]])


def new_network(class_count: int, rng: np.random.Generator) -> Network:
    widths = (DESCRIPTOR_SIZE, *HIDDEN_WIDTHS, 5 * class_count + 1)
    layers = [rng.normal(0, inputs**-0.5, (inputs + 1, outputs)) for inputs, outputs in pairwise(widths)]
    layers[-1] *= 0.1
    return Network([layer.astype(np.float32) for layer in layers])


def adapted(network: Network, its_classes: Sequence[str], classes: Sequence[str], rng: np.random.Generator) -> Network:
    """A copy of `network` with outputs for `classes`. Those that it already has keep their weights."""
    head = new_network(len(classes), rng).layers[-1]
    old_head = network.layers[-1]
    for index, name in enumerate(classes):
        if name in its_classes:
            old = its_classes.index(name)
            head[:, index] = old_head[:, old]
            head[:, len(classes) + 4 * index :][:, :4] = old_head[:, len(its_classes) + 4 * old :][:, :4]
    head[:, -1] = old_head[:, -1]
    return Network([*(layer.copy() for layer in network.layers[:-1]), head])


class PoseTrainer:
    def __init__(
        self, crops: Sequence[Crop], classes: Sequence[str], radius_px: float, rng: np.random.Generator
    ) -> None:
        self.rng, self.radius_px, self.view_count = rng, radius_px, len(classes) - 1
        self.maps = np.array([crop.maps for crop in crops])
        self.truths = np.array([crop.pose for crop in crops])
        self.classes = np.array([classes.index(crop.view) if crop.view else 0 for crop in crops])
        self.mirrored = np.array([crop.mirrored for crop in crops])
        central = np.abs(self.truths[:, :2] - CROP_PX / 2).max(axis=1) < CROP_PX / 4
        self.hearts = np.flatnonzero(central & (np.abs(np.log(self.truths[:, 3] / radius_px)) < 0.3))
        self.hard_crops, self.hard_poses = self._anywhere(BATCH)

    def fit(self, network: Network, hidden_rate: float, threads: int | None, progress: Progress) -> Network:
        """Adam with a cosine schedule. Changes `network` in place."""
        steps = max(PASSES * len(self.maps) // BATCH, 400)
        rates = [hidden_rate] * len(HIDDEN_WIDTHS) + [LEARNING_RATE]
        moments = [np.zeros((2, *layer.shape), np.float32) for layer in network.layers]
        for step in reporting(range(steps), steps, "Training the pose network", progress):
            if step % (steps // MINING_ROUNDS) == 0 and step:
                self._mine(network, threads)
            pace = min(1, (step + 1) / 100) * (1 + np.cos(np.pi * step / steps)) / 2
            gradients = self._gradients(network, threads)
            for layer, slope, moment, rate in zip(network.layers, gradients, moments, rates, strict=True):
                _adam(layer.ravel(), slope.ravel(), moment.reshape(2, -1), np.float32(rate * pace))
        return network

    def _gradients(self, network: Network, threads: int | None) -> list[np.ndarray]:
        hard = self.rng.integers(len(self.hard_crops), size=BATCH // 4)
        mined = self.hard_crops[hard], self.hard_poses[hard]
        parts = [self._near_hearts(5 * BATCH // 8), self._anywhere(BATCH // 8), mined]
        crops, poses = (np.concatenate(column) for column in zip(*parts, strict=True))
        sides = self.rng.choice((-1.0, 1.0), len(crops))
        # Dropping whole points keeps the network from memorising the speckle of single images.
        kept = (self.rng.random((BATCH, 1, DESCRIPTOR_SIZE // 4), dtype=np.float32) > DROPOUT) / np.float32(1 - DROPOUT)
        targets = self._targets(crops, poses, sides)

        def gradients(rows: slice) -> list[np.ndarray]:
            descriptors = describe(self.maps, crops[rows], poses[rows], sides[rows])
            descriptors.reshape(len(descriptors), 4, -1)[:] *= kept[rows]
            values = network.activations(descriptors)
            slope = loss_gradient(values[-1], Targets(*(column[rows] for column in targets)))
            return network.gradients(values, slope / 2)

        # Always two halves, so that the sums do not depend on the number of threads.
        first, second = thread_map(gradients, (slice(BATCH // 2), slice(BATCH // 2, None)), threads)
        return [np.add(one, other, out=one) for one, other in zip(first, second, strict=True)]

    def _targets(self, crops: np.ndarray, poses: np.ndarray, sides: np.ndarray) -> Targets:
        steps = steps_between(poses, self.truths[crops])
        steps[:, 1:3] *= sides[:, None]
        distances = np.hypot(steps[:, 0], steps[:, 1])
        # A heart labelled without an orientation is matched at any.
        errors = np.column_stack([np.nan_to_num(distances, nan=np.inf), np.abs(np.nan_to_num(steps[:, 2:]))])

        def within(limits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            fits = np.select([(errors < limits[0]).all(axis=1), (errors > limits[1]).any(axis=1)], [1.0, 0.0], np.nan)
            return fits, np.where((errors < limits[2]).all(axis=1, keepdims=True), steps, np.nan)

        (on_view, view_steps), (on_heart, heart_steps) = within(VIEW_LIMITS), within(HEART_LIMITS)
        other = self.classes[crops] == self.view_count
        on_view[other], view_steps[other], heart_steps[:, 2] = 0, np.nan, 0
        mirrored = np.where(on_view == 1, np.abs(self.mirrored[crops] - (sides < 0)), np.nan)
        return Targets(self.classes[crops], on_view, on_heart, view_steps, heart_steps, mirrored)

    def _near_hearts(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        crops = self.rng.choice(self.hearts, count)
        poses = self.truths[crops]
        turned = np.isnan(poses[:, 2]) | (self.rng.random(count) < TURNED_SHARE)
        poses[:, 2] = np.where(turned, self.rng.uniform(0, 2 * np.pi, count), poses[:, 2])
        spread = self.rng.choice((0.4, 1.0, 1.9), (count, 1), p=(0.4, 0.35, 0.25))
        return crops, stepped(poses, self.rng.normal(0, (0.13, 0.13, 0.2, 0.1), (count, 4)) * spread)

    def _anywhere(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        centres = self.rng.uniform(0.27 * CROP_PX, 0.73 * CROP_PX, (count, 2))
        radii = self.radius_px * np.exp(self.rng.normal(0, 0.1, count))
        crops = self.rng.integers(len(self.maps), size=count)
        return crops, np.column_stack([centres, self.rng.uniform(0, 2 * np.pi, count), radii])

    def _mine(self, network: Network, threads: int | None) -> None:
        """Climb from random poses, as the search does, and keep the most convincing wrong ends."""

        def climb(start: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            crops, poses = start
            for share in (2, 2):
                prediction = network.predict(self.maps, crops, poses)
                best = np.argsort(-prediction.log_odds.max(axis=1))[: len(crops) // share]
                crops, poses = crops[best], refined(poses, prediction)[best]
            targets = self._targets(crops, poses, np.ones(len(crops)))
            logits = network.predict(self.maps, crops, poses).logits
            errors = np.maximum(
                np.where(targets.on_view == 0, logits[:, :-1].max(axis=1), -np.inf),
                np.where(targets.on_heart == 0, logits[:, -1], -np.inf),
            )
            inside = np.abs(poses[:, :2] - CROP_PX / 2).max(axis=1) < 0.3 * CROP_PX
            return crops[inside], poses[inside], errors[inside]

        starts = [self._anywhere(1024) for _ in range(3 * len(self.maps) // 1024 + 1)]
        crops, poses, log_odds = map(np.concatenate, zip(*thread_map(climb, starts, threads), strict=True))
        worst = np.argsort(-log_odds)[: len(self.maps) // 4]
        self.hard_crops = np.concatenate([crops[worst], self.hard_crops[: len(self.maps)]])
        self.hard_poses = np.concatenate([poses[worst], self.hard_poses[: len(self.maps)]])


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _adam(weights: np.ndarray, slopes: np.ndarray, moments: np.ndarray, rate: np.float32) -> None:
    mean, power = moments[0], moments[1]
    decay, tiny = np.float32(1) - rate * np.float32(0.15), np.float32(1e-14)
    for index in range(len(weights)):
        slope = slopes[index] + tiny  # keeps the moments of unused weights out of the slow subnormal range
        mean[index] += np.float32(0.1) * (slope - mean[index])
        power[index] += np.float32(0.01) * (slope * slope - power[index])
        weights[index] = weights[index] * decay - rate * mean[index] / (np.sqrt(power[index]) + np.float32(1e-8))
