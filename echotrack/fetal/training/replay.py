"""Keeps a network from forgetting: while it learns a user's cases, it must repeat its old answers to descriptors like
those that it first learnt from (generative replay; the old answers are distilled into it).

The bundled file holds a mixture of Gaussians over those descriptors, and no image.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.special import expit

from echotrack.fetal.model.pose_network import (
    HEART_STEP_WEIGHT,
    MIRROR_WEIGHT,
    VIEW_STEP_WEIGHT,
    Prediction,
    view_probabilities,
)

DIMENSIONS = 192  # principal axes; what lies beyond them is drawn as independent noise
CLUSTERS = 4  # in each group of descriptors
CLUSTERING_ROUNDS = 10
LOGIT_WEIGHT, RULED_OUT = 0.2, -3.0  # in the loss; and the log odds below which a view may drift


@dataclass(frozen=True, eq=False)
class DescriptorMixture:
    axes: np.ndarray  # (DIMENSIONS, descriptor size)
    noise: np.ndarray  # the spread of each of a descriptor's values, off the axes
    shares: np.ndarray  # of each component
    means: np.ndarray  # (components, DIMENSIONS)
    factors: np.ndarray  # (components, DIMENSIONS, DIMENSIONS): Cholesky factors of the covariances

    @classmethod
    def fit(cls, descriptors: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> "DescriptorMixture":
        """To descriptors (n, size). No component mixes two `groups`, such as the views."""
        axes = linalg.eigh(descriptors.T @ descriptors)[1][:, -DIMENSIONS:].T
        points = descriptors @ axes.T
        clusters = [part for group in np.unique(groups) for part in _k_means(points[groups == group], rng)]
        ridge = 1e-3 * np.eye(DIMENSIONS)
        factors = np.array([np.linalg.cholesky(np.cov(cluster.T, bias=True) + ridge) for cluster in clusters])
        means = np.array([cluster.mean(axis=0) for cluster in clusters])
        shares = np.array([len(cluster) for cluster in clusters]) / len(points)
        noise = (descriptors - points @ axes).std(axis=0)
        return cls(axes.astype(np.float16), noise, shares, means.astype(np.float16), factors.astype(np.float16))

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """(count, descriptor size) float32, component by component."""
        parts = [
            mean + rng.standard_normal((size, len(mean)), dtype=np.float32) @ factor.T.astype(np.float32)
            for size, mean, factor in zip(rng.multinomial(count, self.shares), self.means, self.factors, strict=True)
        ]
        noise = self.noise * rng.standard_normal((count, len(self.noise)), dtype=np.float32)
        return np.concatenate(parts) @ self.axes.astype(np.float32) + noise


def _k_means(points: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    clusters = np.array_split(rng.permutation(points), min(CLUSTERS, len(points)))
    for _ in range(CLUSTERING_ROUNDS):
        centres = np.array([cluster.mean(axis=0) for cluster in clusters])
        nearest = ((centres**2).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1)
        clusters = [points[nearest == index] for index in np.unique(nearest)]
    return clusters


def distillation_gradient(outputs: np.ndarray, old_outputs: np.ndarray) -> np.ndarray:
    """Of the loss of `loss_gradient`, with the old network's probabilities and steps as its targets."""
    gradient = np.zeros_like(outputs)
    new, old, slope = Prediction.of(outputs), Prediction.of(old_outputs), Prediction.of(gradient)
    slope.logits[:, :-1] = view_probabilities(new.logits) - view_probabilities(old.logits)
    # Probabilities near 1 would let a view's lead wear away unnoticed.
    drift = np.maximum(new.logits, RULED_OUT) - np.maximum(old.logits, RULED_OUT)
    slope.logits[:, :-1] += LOGIT_WEIGHT * drift[:, :-1].clip(-1, 1)
    slope.logits[:, -1] = expit(new.logits[:, -1]) - expit(old.logits[:, -1])
    rows, likeliest = np.arange(len(outputs)), old.logits[:, :-1].argmax(axis=1)
    errors = (new.steps - old.steps).clip(-1, 1)
    slope.steps[rows, likeliest] = VIEW_STEP_WEIGHT * errors[rows, likeliest]
    slope.steps[:, -1] = HEART_STEP_WEIGHT * errors[:, -1]
    slope.mirror_log_odds[:] = MIRROR_WEIGHT * (expit(new.mirror_log_odds) - expit(old.mirror_log_odds))
    return gradient / len(outputs)
