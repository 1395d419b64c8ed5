import numpy as np
import pytest
from scipy import stats

from echotrack.fetal.model.features import features_for, split_value
from echotrack.fetal.model.potentials import Mixtures, angle_mixtures
from echotrack.fetal.parameters import FeatureParameters, ForestParameters
from echotrack.fetal.training.forests import BINS, Grower, best_split, concentration
from echotrack.progress import silent

FEATURES = features_for(FeatureParameters(("intensity",), rings=2, max_order=2))


def random_raw(rng, count):
    return rng.standard_normal((count, len(FEATURES.orders), 2), dtype=np.float32).view(np.complex64)[..., 0]


def grower(threads=1):
    return Grower(ForestParameters(trees=4, feature_share=0.6), np.random.default_rng(0), threads, silent)


def entropy_sum(labels):
    return len(labels) * stats.entropy(np.bincount(labels)) if len(labels) else 0


def circular_sum(angles):
    return np.sum(((1 - np.cos(angles - stats.circmean(angles))) / 2) ** 2) if len(angles) else 0


@pytest.mark.parametrize("circular", [False, True])
def test_the_best_split_equals_a_search_by_the_papers_equations(circular):
    rng = np.random.default_rng(0)
    codes = rng.integers(BINS, size=(300, 6), dtype=np.uint8)
    if circular:
        labels, cost = rng.vonmises(codes[:, 4] * 0.2, 2), circular_sum
        statistics = np.column_stack(
            [np.ones(300), np.cos(labels), np.sin(labels), np.cos(2 * labels), np.sin(2 * labels)]
        )
    else:
        labels, cost = (codes[:, 4] + rng.integers(6, size=300)) // 7, entropy_sum
        statistics = np.eye(3)[labels]
    gains = {
        (value, edge): cost(labels) - cost(labels[codes[:, value] <= edge]) - cost(labels[codes[:, value] > edge])
        for value in range(6)
        for edge in range(BINS - 1)
    }
    gain, *split = best_split(codes, statistics.astype(np.float32), np.arange(300), np.arange(6), circular)
    assert tuple(split) == max(gains, key=gains.get)
    assert gain == pytest.approx(max(gains.values()) / (1 if circular else 300), rel=1e-3)


def test_a_classifier_learns_a_rule_and_its_kernel_equals_a_walk_down_each_tree():
    rng = np.random.default_rng(1)
    raw, fresh = random_raw(rng, 3000), random_raw(rng, 200)

    def rule(raw):
        return (np.abs(raw[:, 1]) > 1.2) * (1 + (np.real(raw[:, 2] * np.conj(raw[:, 5])) > 0))

    forest = grower().classifier(FEATURES, raw, rule(raw), 4)
    assert np.mean(forest.mean(fresh).argmax(axis=1) == rule(fresh)) > 0.9
    for features, leaves in zip(fresh[:20], forest.leaves(fresh), strict=False):
        for node, leaf in zip(forest.roots, leaves, strict=True):
            while forest.nodes[node, 3]:
                node = forest.nodes[node, 3] + (
                    split_value(features, *forest.nodes[node, :3]) > forest.thresholds[node]
                )
            assert node == leaf
    np.testing.assert_array_equal(forest.values, grower(threads=2).classifier(FEATURES, raw, rule(raw), 4).values)


def test_a_regressor_recovers_phase_across_the_wrap_and_orientation_from_a_turning_feature():
    raw = random_raw(np.random.default_rng(2), 4000)
    phases, orientations = np.angle(raw[:, 2] * np.conj(raw[:, 5])) + np.pi, np.angle(raw[:, 4]) + 1
    forest = grower().regressor(FEATURES, raw[200:], phases[200:], orientations[200:])
    phase, orientation = angle_mixtures(forest, raw[:200], FEATURES.orders)
    assert np.cos(phase.mean() - phases[:200]).mean() > 0.95
    assert np.cos(orientation.mean() - orientations[:200]).mean() > 0.99
    vanishing = raw[:200] * np.logspace(-24, -18, 200, dtype=np.float32)[:, None]  # as in a picture with no motion
    assert np.isfinite(angle_mixtures(forest, vanishing, FEATURES.orders)[1].resultants).all()


def test_leaves_are_von_mises_distributions():
    angles = np.linspace(-3, 3, 7)
    expected = np.pi * (stats.vonmises.pdf(angles, 2, 1) + stats.vonmises.pdf(angles, 25, -2))
    np.testing.assert_allclose(
        Mixtures.of(np.array([[1.0, -2]]), np.array([[2.0, 25]])).density(np.zeros(7, int), angles), expected, rtol=1e-4
    )
    resultant = np.abs(np.exp(1j * np.random.default_rng(0).vonmises(0, 4, 20000)).mean())
    assert concentration(resultant) == pytest.approx(4, rel=0.08)
