from itertools import product

import numpy as np

from echotrack.fetal.beat.chains import circular_posteriors
from echotrack.viterbi import most_probable_path


def test_viterbi_equals_brute_force():
    rng = np.random.default_rng(0)
    for _ in range(10):
        scores, costs = rng.normal(size=(5, 3)), rng.normal(size=(4, 3, 3)).astype(np.float32)
        totals = {
            path: scores[range(5), path].sum() - costs[range(4), path[:-1], path[1:]].sum()
            for path in product(range(3), repeat=5)
        }
        assert tuple(most_probable_path(scores, -costs)) == max(totals, key=totals.get)


def test_forward_backward_equals_brute_force():
    likelihoods, advances = np.random.default_rng(1).random((2, 4, 5))
    expected = np.zeros((4, 5))
    for path in product(range(5), repeat=4):
        expected[range(4), path] += likelihoods[range(4), path].prod() * advances[range(1, 4), np.diff(path) % 5].prod()
    np.testing.assert_allclose(circular_posteriors(likelihoods, advances), expected / expected[0].sum())
