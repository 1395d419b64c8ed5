import numpy as np
import pytest
from scipy import ndimage, special

from echotrack.fetal.model.pose_descriptor import describe, edge_maps, stepped, steps_between
from echotrack.fetal.model.pose_network import STEP_SCALE, Network, Prediction, Targets, loss_gradient


def test_back_propagation_equals_the_slope_of_the_loss():
    rng = np.random.default_rng(0)
    network, inputs = Network([rng.normal(size=(7, 5)), rng.normal(0, 0.3, (6, 16))]), rng.normal(size=(4, 6))
    view_steps, heart_steps = rng.normal(0, 0.2, (2, 4, 4))
    targets = Targets(
        np.array([0, 1, 1, 0]),
        np.array([1.0, 1, 0, 0]),
        np.array([1.0, 1, 1, 0]),
        view_steps,
        heart_steps,
        np.array([1.0, 0, 1, 0]),
    )

    def loss():
        predicted, rows = Prediction.of(network.activations(inputs)[-1]), np.arange(4)
        total = np.sum(
            np.log1p(np.exp(predicted.logits[:, :-1]).sum(axis=1))
            - targets.on_view * predicted.logits[rows, targets.classes]
        )
        for weight, log_odds, target in (
            (1, predicted.logits[:, -1], targets.on_heart),
            (0.3, predicted.mirror_log_odds, targets.mirrored),
        ):
            total += weight * np.sum(np.logaddexp(0, log_odds) - target * log_odds)
        total += 0.5 * special.huber(1, predicted.steps[rows, targets.classes] - view_steps / STEP_SCALE).sum()
        return (total + 0.2 * special.huber(1, predicted.steps[:, -1] - heart_steps / STEP_SCALE).sum()) / 4

    values = network.activations(inputs)
    for layer, gradient in zip(
        network.layers, network.gradients(values, loss_gradient(values[-1], targets)), strict=True
    ):
        for index in np.ndindex(layer.shape):
            before = loss()
            layer[index] += 1e-6
            assert (loss() - before) / 1e-6 == pytest.approx(gradient[index], abs=1e-3)


def test_a_descriptor_follows_its_pose_through_a_turn_and_a_mirror():
    noise = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal((140, 140)), 3)
    image = np.clip(128 + 500 * noise, 0, 255).astype(np.uint8)

    def described(image, pose, side=1):
        return describe(edge_maps(np.ascontiguousarray(image))[None], np.zeros(1), np.array([pose]), np.array([side]))

    plain = described(image, (64, 72, 0.4, 24))
    np.testing.assert_allclose(described(np.rot90(image), (72, 139 - 64, 0.4 + np.pi / 2, 24)), plain, atol=0.06)
    np.testing.assert_allclose(described(image[:, ::-1], (139 - 64, 72, np.pi - 0.4, 24), -1), plain, atol=0.06)
    assert np.abs(described(image, (64, 72, 1.0, 24)) - plain).mean() > 0.3


def test_steps_between_undoes_stepped():
    rng = np.random.default_rng(1)
    poses, steps = rng.uniform(1, 50, (9, 4)), rng.normal(0, 0.5, (9, 4))
    np.testing.assert_allclose(steps_between(poses, stepped(poses, steps)), steps)
