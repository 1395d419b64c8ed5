from dataclasses import replace

import numpy as np
import pytest

from echotrack.fetal import phantom
from echotrack.fetal.model.dynamics import Dynamics
from echotrack.fetal.online.particles import ParticleFilter, mean_shift
from echotrack.fetal.parameters import FilterParameters

VIEWS = ("4C", "LVOT", "3V")


@pytest.fixture(scope="module")
def dynamics():
    return Dynamics.fit([(phantom(seed, size=(64, 48), planes=VIEWS)[1], 1.0) for seed in range(30)], VIEWS)


def new_filter(dynamics, **parameters):
    parameters = FilterParameters(particles=20000, **parameters)
    return ParticleFilter(dynamics, parameters, np.ones((50, 50), np.uint8), 24, 0)


@pytest.mark.parametrize(("hidden_fraction", "fps"), [(0.3, 30), (0.3, 75), (0.1, 25)])
def test_the_hidden_fraction_settles_at_q_h(dynamics, hidden_fraction, fps):
    engine = new_filter(dynamics, hidden_fraction=hidden_fraction)
    engine.particles.hidden[:] = True
    for _ in range(30):
        engine.predict(None, 1 / fps)
    assert engine.particles.hidden.mean() == pytest.approx(hidden_fraction, abs=0.01)


def test_particles_move_with_the_flow_and_their_phase_with_their_rate(dynamics):
    engine = new_filter(dynamics, same_view=1, renewal=0)
    before = engine.particles.taken(np.arange(20000))
    engine.predict(np.full((50, 50, 2), (3, -2), np.float32), 0.04)
    np.testing.assert_allclose((engine.particles.xy - before.xy).mean(axis=0), (3, -2), atol=0.03)
    assert np.mean(engine.particles.phase - before.phase - 0.04 * before.rate) == pytest.approx(0, abs=0.005)


@pytest.mark.parametrize("side", [1, -1])
def test_a_change_of_view_moves_and_turns_as_the_labels_did(dynamics, side):
    engine = new_filter(dynamics, same_view=0, renewal=0)
    now = engine.particles
    now.view[:], now.xy[:], now.orientation[:], now.side[:] = 1, 0, np.pi / 2, side
    engine.predict(None, 1 / 30)
    arrived = now.view == 2
    assert np.mean(now.orientation[arrived] - np.pi / 2) == pytest.approx(-1.1 * side, abs=0.1)
    # With the apex up the screen, the heart's left is the screen's left unless the image is mirrored.
    assert now.xy[arrived, 0].mean() == pytest.approx(-0.22 * 24 * side, abs=1.2)


def test_the_rate_prior_is_learnt_from_the_labels():
    tracks = [phantom(seed, size=(64, 48), planes=["4C"], rate_bpm=100 + 4 * (seed % 11))[1] for seed in range(22)]
    shape, scale = Dynamics.fit([(replace(track), 1.0) for track in tracks], VIEWS).rate_prior
    np.testing.assert_allclose(np.array([shape * scale, shape**0.5 * scale]) * 60 / (2 * np.pi), (120, 12.6), atol=2)


def test_mean_shift_finds_the_denser_cluster_and_not_the_mean():
    rng = np.random.default_rng(0)
    points = rng.permutation(np.concatenate([rng.normal(0, 1, 400), rng.normal(30, 1, 600)])) + 5j
    mode, near = mean_shift(points, 4)
    assert mode == pytest.approx(30 + 5j, abs=0.2)
    assert near.sum() == 600
