import numpy as np
import pytest

from echotrack.fetal.model.features import REAL
from echotrack.fetal.model.forest import Forest
from echotrack.fetal.model.pose_descriptor import DESCRIPTOR_SIZE
from echotrack.fetal.model.pose_network import Prediction
from echotrack.fetal.training.leaf_updates import updated_classifier, updated_regressor
from echotrack.fetal.training.pose_training import new_network, widened
from echotrack.fetal.training.replay import DescriptorMixture, distillation_gradient
from echotrack.fetal.training.samples import Windows


def stump(left, right):
    """One tree, which sends a positive first feature to the right."""
    nodes = np.array([[REAL, 0, 0, 1], [0, 0, 0, 0], [0, 0, 0, 0]], np.int32)
    return Forest(np.zeros(1, np.int32), nodes, np.zeros(3, np.float32), np.array([left, left, right], np.float32))


def subject(count, view, phase=np.nan, orientation=np.nan):
    raw = np.tile(np.complex64([1, 1j]), (count, 1))
    return Windows(raw, np.full(count, view, object), np.full(count, phase), np.full(count, orientation))


def test_a_leaf_moves_further_for_more_subjects_than_for_more_frames_and_others_stay():
    forest = stump((0.2, 0.8), (1, 0))
    one, three = (
        updated_classifier(forest, ["4C", "own"], subjects).values
        for subjects in ([subject(3000, "own")], [subject(100, "own")] * 3)
    )
    np.testing.assert_allclose(one[1:], [[0.2, 0.8, 0], [0.5, 0, 0.5]], atol=0.01)
    np.testing.assert_allclose(three[1:], [[0.2, 0.8, 0], [0.25, 0, 0.75]], atol=0.01)


def test_a_leaf_takes_the_users_angles_and_keeps_those_that_are_not_labelled():
    leaf, orders = (1, 4, 1, 0.5, 4), np.array([0, 1])
    phased = updated_regressor(stump(leaf, leaf), orders, [subject(100, "4C", phase=2)] * 30).values
    assert phased[2, 0] == pytest.approx(2, abs=0.05)
    np.testing.assert_array_equal([phased[1, 2:], phased[2, 2:]], [leaf[2:]] * 2)
    turned = updated_regressor(stump(leaf, leaf), orders, [subject(100, "4C", orientation=1)] * 30).values
    assert turned[2, 3] == pytest.approx(1 - np.pi / 2, abs=0.05)
    np.testing.assert_array_equal(turned[2, :3], leaf[:3])


def test_a_widened_network_answers_as_before_and_sees_no_new_view():
    rng = np.random.default_rng(0)
    network, descriptors = new_network(3, rng), rng.standard_normal((5, DESCRIPTOR_SIZE), dtype=np.float32)
    old, new = (Prediction.of(one.activations(descriptors)[-1]) for one in (network, widened(network, 5)))
    np.testing.assert_allclose(new.logits[:, [0, 1, 2, 5]], old.logits, atol=1e-5)
    np.testing.assert_allclose(new.steps[:, [0, 1, 2, 5]], old.steps, atol=1e-5)
    np.testing.assert_allclose(new.mirror_log_odds, old.mirror_log_odds, atol=1e-5)
    assert new.logits[:, 3:5].max() < -5


def test_distillation_leads_back_to_the_old_answers():
    old = np.random.default_rng(0).normal(size=(1, 21))
    outputs = old + 1
    for _ in range(2000):
        outputs -= distillation_gradient(outputs, old)
    np.testing.assert_allclose(Prediction.of(outputs).logits, Prediction.of(old).logits, atol=0.01)
    np.testing.assert_allclose(Prediction.of(outputs).steps[:, -1], Prediction.of(old).steps[:, -1], atol=0.01)


def test_replayed_descriptors_keep_the_groups_apart_and_in_proportion():
    rng = np.random.default_rng(0)
    groups = np.repeat([0, 1], [1500, 500])
    descriptors = (rng.normal(0, 0.5, (2000, 220)) + 2 * groups[:, None]).astype(np.float32)
    drawn = DescriptorMixture.fit(descriptors, groups, rng).sample(4000, rng)
    second = drawn.mean(axis=1) > 1
    assert second.mean() == pytest.approx(0.25, abs=0.04)
    assert (drawn[second].mean(), drawn[second].std()) == pytest.approx((2, 0.5), abs=0.05)
