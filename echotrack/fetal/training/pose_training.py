"""Trains the pose network on crops, with fresh poses at every step and its own mistakes as hard negatives."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
from numba import njit

from echotrack.fetal.model.pose_descriptor import DESCRIPTOR_SIZE, describe, stepped, steps_between
from echotrack.fetal.model.pose_network import Network, Targets, loss_gradient, refined
from echotrack.fetal.training.augmentation import CROP_PX
from echotrack.fetal.training.replay import DescriptorMixture, distillation_gradient
from echotrack.fetal.training.samples import Crop
from echotrack.progress import Progress, reporting
from echotrack.threads import thread_map
from echotrack.tracks import OTHER_VIEW

HIDDEN_WIDTHS = (256, 128)
LEARNING_RATE = 1.5e-3
FINE_TUNING_RATE = 5e-4  # for hidden layers that have already learnt from many more subjects
HALF_BATCH = 128
PASSES, FINE_TUNING_PASSES = 100, 25  # poses shown for each crop
FEWEST_STEPS, WARM_UP_STEPS = 300, 50
MINING_ROUNDS, FINE_TUNING_MINING_ROUNDS = 16, 4
MINING_BATCH = 1024
DROPOUT = 0.15  # the share of a descriptor's points that are hidden
TURNED_SHARE = 0.15  # of the poses near a heart, shown at any orientation, as a search starts
JITTER = (0.13, 0.13, 0.2, 0.1)  # of a pose near a heart, in the units of `stepped`
UNSEEN_LOG_ODDS = -6.0  # of a view that a network has yet to learn
REPLAYED = 8192  # descriptors
REPLAY_SUBJECTS = 8  # replay weighs as much as this many of the user's subjects
# Errors of position (radii), turn (radians) and log size: within which a pose fits, beyond which it does not, and from
# within which it should step to the right place.
VIEW_LIMITS = np.array([[0.24, 0.38, 0.2], [0.42, 0.7, 0.36], [0.6, 0.8, 0.45]])
HEART_LIMITS = np.array([[0.35, np.inf, 0.24], [0.7, np.inf, 0.45], [0.8, np.inf, 0.5]])

Gradient = Callable[[Network], list[np.ndarray]]  # of the loss on half a batch, for each layer


def new_network(view_count: int, rng: np.random.Generator) -> Network:
    widths = (DESCRIPTOR_SIZE, *HIDDEN_WIDTHS, 5 * (view_count + 1) + 1)
    layers = [rng.normal(0, inputs**-0.5, (inputs + 1, outputs)) for inputs, outputs in pairwise(widths)]
    layers[-1] *= 0.1
    return Network([layer.astype(np.float32) for layer in layers])


def widened(network: Network, view_count: int) -> Network:
    """A copy of `network` with outputs for this many views. It sees none of those that follow its own."""
    head = network.layers[-1]
    old_count = head.shape[1] // 5 - 1
    added = view_count - old_count
    # The last class, which is any heart, stays last among the logits and among the steps.
    head = np.insert(head, [old_count] * added + [5 * old_count + 1] * 4 * added, 0, axis=1)
    head[-1, old_count:view_count] = UNSEEN_LOG_ODDS
    return Network([*(layer.copy() for layer in network.layers[:-1]), np.ascontiguousarray(head)])


class PoseTrainer:
    """Teaches a network whose classes are `views`, then any heart. `radius_px` is the heart's usual one in a crop."""

    def __init__(
        self,
        crops: Sequence[Crop],
        views: Sequence[str],
        radius_px: float,
        rng: np.random.Generator,
        threads: int | None,
        progress: Progress,
    ) -> None:
        self.rng, self.radius_px, self.threads, self.progress = rng, radius_px, threads, progress
        self.view_count, classes = len(views), [*views, OTHER_VIEW]
        self.maps = np.array([crop.maps for crop in crops])
        self.truths = np.array([crop.pose for crop in crops])
        self.classes = np.array([classes.index(crop.view) if crop.view else 0 for crop in crops])
        self.mirrored = np.array([crop.mirrored for crop in crops])
        self.hearts = np.flatnonzero(np.isfinite(self.truths[:, 0]))
        self.hard_crops, self.hard_poses = self._anywhere(HALF_BATCH)

    def fit(self) -> Network:
        """A network from random weights."""
        network, steps = new_network(self.view_count, self.rng), PASSES * len(self.maps) // (2 * HALF_BATCH)
        return self._descend(network, LEARNING_RATE, steps, MINING_ROUNDS, self._on_crops)

    def fine_tune(self, start: Network, replay: DescriptorMixture, subjects: int) -> Network:
        """A copy of `start` that also knows the crops, which are of this many `subjects`."""
        network, descriptors = widened(start, self.view_count), replay.sample(REPLAYED, self.rng)
        old_outputs = network.activations(descriptors)[-1]
        weight = np.float32(REPLAY_SUBJECTS / subjects)

        def gradient(rows: np.ndarray, network: Network) -> list[np.ndarray]:
            values = network.activations(descriptors[rows])
            return network.gradients(values, weight * distillation_gradient(values[-1], old_outputs[rows]))

        def on_replay() -> Gradient:
            return partial(gradient, self.rng.integers(REPLAYED, size=HALF_BATCH))

        steps = FINE_TUNING_PASSES * len(self.maps) // HALF_BATCH
        return self._descend(network, FINE_TUNING_RATE, steps, FINE_TUNING_MINING_ROUNDS, on_replay)

    def mixture(self, count: int) -> DescriptorMixture:
        """Fitted to `count` descriptors like those of training: of each view, near each class, and of nothing."""
        crops, poses = map(np.concatenate, zip(*(self._poses() for _ in range(count // HALF_BATCH)), strict=True))
        targets = self._targets(crops, poses, np.ones(len(crops)))
        near = np.where(targets.on_heart != 0, self.view_count + targets.classes, -1)
        groups = np.where(targets.on_view == 1, targets.classes, near)
        return DescriptorMixture.fit(describe(self.maps, crops, poses), groups, self.rng)

    def _descend(
        self, network: Network, hidden_rate: float, steps: int, mining_rounds: int, other_half: Callable[[], Gradient]
    ) -> Network:
        """Adam with a cosine schedule, in place. Half of each batch is of the crops, and half from `other_half`."""
        steps, rates = max(steps, FEWEST_STEPS), [hidden_rate] * len(HIDDEN_WIDTHS) + [LEARNING_RATE]
        moments = [np.zeros((2, *layer.shape), np.float32) for layer in network.layers]
        for step in reporting(range(steps), steps, "Training the pose network", self.progress):
            if step % (steps // mining_rounds + 1) == 0 and step:
                self._mine(network)
            pace = min(1, (step + 1) / WARM_UP_STEPS) * (1 + np.cos(np.pi * step / steps)) / 2
            # Always two halves, so that the sums do not depend on the number of threads.
            halves = thread_map(lambda gradient: gradient(network), (self._on_crops(), other_half()), self.threads)
            for layer, first, second, moment, rate in zip(network.layers, *halves, moments, rates, strict=True):
                first += second
                _adam(layer.ravel(), first.ravel(), moment.reshape(2, -1), np.float32(rate * pace))
        return network

    def _on_crops(self) -> Gradient:
        (crops, poses), sides = self._poses(), self.rng.choice((-1.0, 1.0), HALF_BATCH)
        # Dropping whole points keeps the network from memorising the speckle of single images.
        kept = self.rng.random((HALF_BATCH, 1, DESCRIPTOR_SIZE // 4), dtype=np.float32) > DROPOUT
        targets = self._targets(crops, poses, sides)

        def gradient(network: Network) -> list[np.ndarray]:
            descriptors = describe(self.maps, crops, poses, sides)
            descriptors.reshape(HALF_BATCH, 4, -1)[:] *= kept / np.float32(1 - DROPOUT)
            values = network.activations(descriptors)
            return network.gradients(values, loss_gradient(values[-1], targets))

        return gradient

    def _poses(self) -> tuple[np.ndarray, np.ndarray]:
        """Half a batch, with each pose's crop: most are near a heart, some are past mistakes, and a few anywhere."""
        hard = self.rng.integers(len(self.hard_crops), size=3 * HALF_BATCH // 16)
        mined = self.hard_crops[hard], self.hard_poses[hard]
        parts = [self._near_hearts(3 * HALF_BATCH // 4, TURNED_SHARE), self._anywhere(HALF_BATCH // 16), mined]
        crops, poses = map(np.concatenate, zip(*parts, strict=True))
        return crops, poses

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

    def _near_hearts(self, count: int, turned_share: float) -> tuple[np.ndarray, np.ndarray]:
        crops = self.rng.choice(self.hearts, count)
        poses = self.truths[crops]
        turned = np.isnan(poses[:, 2]) | (self.rng.random(count) < turned_share)
        poses[:, 2] = np.where(turned, self.rng.uniform(0, 2 * np.pi, count), poses[:, 2])
        spread = self.rng.choice((0.4, 1.0, 1.9), (count, 1), p=(0.4, 0.35, 0.25))
        return crops, stepped(poses, self.rng.normal(0, JITTER, (count, 4)) * spread)

    def _anywhere(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        centres = self.rng.uniform(0.27 * CROP_PX, 0.73 * CROP_PX, (count, 2))
        radii = self.radius_px * np.exp(self.rng.normal(0, 0.1, count))
        crops = self.rng.integers(len(self.maps), size=count)
        return crops, np.column_stack([centres, self.rng.uniform(0, 2 * np.pi, count), radii])

    def _mine(self, network: Network) -> None:
        """Climb as the search does, from any orientation on a heart or from anywhere. Keep the surest wrong ends."""

        def climb(start: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            crops, poses = start
            for _ in range(2):
                prediction = network.predict(self.maps, crops, poses)
                best = np.argsort(-prediction.logits[:, :-1].max(axis=1))[: len(crops) // 2]
                crops, poses = crops[best], refined(poses, prediction)[best]
            targets = self._targets(crops, poses, np.ones(len(crops)))
            logits = network.predict(self.maps, crops, poses).logits
            errors = np.where(targets.on_view == 0, logits[:, :-1].max(axis=1), -np.inf)
            inside = np.abs(poses[:, :2] - CROP_PX / 2).max(axis=1) < 0.3 * CROP_PX
            return crops[inside], poses[inside], errors[inside]

        starts = [
            self._anywhere(MINING_BATCH) if batch % 4 == 3 else self._near_hearts(MINING_BATCH, 1)
            for batch in range(2 * len(self.maps) // MINING_BATCH + 1)
        ]
        crops, poses, log_odds = map(np.concatenate, zip(*thread_map(climb, starts, self.threads), strict=True))
        worst = np.argsort(-log_odds)[: len(self.maps) // 6 + 1]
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
