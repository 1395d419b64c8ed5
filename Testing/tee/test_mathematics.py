"""Each fast kernel against a naive version, and each solver against a known answer."""

from itertools import product

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from echotrack.recordings import Volumes
from echotrack.tee.detection import boosting, features
from echotrack.tee.detection.landmarks import Candidates
from echotrack.tee.detection.shapes import Shape
from echotrack.tee.following import belief, flow
from echotrack.tee.following.registration import GaussianWindow, Template
from echotrack.tee.image import sampling, scans
from echotrack.tee.image.contrast import contrast_pyramid
from echotrack.viterbi import most_probable_path


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def volume(rng):
    return rng.integers(0, 256, (30, 33, 36), dtype=np.uint8)


def frames_of(*volumes):
    frames = np.clip(volumes, 1, 255).astype(np.uint8)
    return scans.prepare(Volumes(frames=frames, ijk_to_ras=np.eye(4))).frames


@pytest.fixture(scope="module")
def texture():
    noise = np.random.default_rng(1).standard_normal((72, 72, 72))
    return 120 + sum(ndimage.gaussian_filter(noise, sigma) * 120 * sigma**1.5 for sigma in (1.5, 3, 6))


def test_the_integral_volume_equals_three_cumulative_sums(volume):
    assert np.array_equal(features.integral_volume(volume)[1:, 1:, 1:], volume.cumsum(0).cumsum(1).cumsum(2))


@pytest.mark.parametrize("step_mm", [1, 2])
def test_haar_features_equal_differences_of_box_means(volume, rng, step_mm):
    pool, voxels = features.haar_pool(rng, 60, 10, step_mm), rng.integers(11, 18, (7, 3))
    fast = features.Haar(volume, pool, step_mm).at(voxels)(np.arange(60), np.arange(7))

    def mean(box, voxel):
        low, high = voxel + box // step_mm
        return volume[tuple(map(slice, low, high))].mean()

    naive = np.array([[mean(first, voxel) - mean(second, voxel) for voxel in voxels] for first, second in pool])
    assert np.abs(fast + 0.5 - np.clip(naive / 4 + 32, 0.5, 63.5)).max() <= 0.501


def test_steerable_features_turn_with_the_pose(volume, rng):
    pool = features.steerable_pool(rng, 200, np.zeros((1, 3))) / 3
    centre, quarter_turn = np.array([28.0, 32, 36]), np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])

    def values(coarse, pose):
        return features.steerable(scans.Frame((coarse, coarse), ()), pool, pose[None])(np.arange(200), np.arange(1))

    plain = values(volume, sampling.affine(np.eye(3), centre))
    turned = np.ascontiguousarray(np.rot90(volume, axes=(1, 2)))
    assert np.array_equal(plain, values(turned, sampling.affine(quarter_turn, np.array([28.0, 2 * 35 - 36, 32]))))
    assert plain.std() > 10


def test_sampling_equals_scipys_linear_interpolation(volume, rng):
    pose = sampling.affine(Rotation.random(None, rng).as_matrix(), np.array([15.0, 16, 17]))
    offsets = rng.uniform(-8, 8, (100, 3))
    naive = ndimage.map_coordinates(volume.astype(float), sampling.transform(pose, offsets).T, order=1)
    assert sampling.sample(volume, pose[None], sampling.by_axis(offsets), 0.0)[0] == pytest.approx(naive, abs=1e-3)


def test_shrinking_equals_a_tent_filter_on_each_axis(volume):
    steps, naive = np.array([2.0, 2.7, 0.8]), volume.astype(float)
    for step in steps:
        centres = np.arange(0, len(naive) - 1 + 1e-9, step)
        tent = np.maximum(max(step, 1) - np.abs(centres[:, None] - np.arange(len(naive))), 0)
        naive = np.tensordot(naive, tent / tent.sum(axis=1, keepdims=True), (0, 1))
    errors = sampling.shrink(volume, steps) - naive
    assert np.abs(errors).max() <= 1.5  # each of the three passes rounds
    assert abs(errors.mean()) < 0.2


def test_local_contrast_equals_its_definition(texture):
    frame = frames_of(texture)[0]
    fine, coarse, inside = frame.levels[0], frame.levels[1], frame.inside[1] > 0

    def local_mean(values):
        return ndimage.uniform_filter(values * inside, 5) / (ndimage.uniform_filter(1.0 * inside, 5) + 1e-9)

    mean = local_mean(1.0 * coarse)
    scale = 50 / (local_mean(np.abs(coarse - mean)) + 8)
    mean, scale = (ndimage.map_coordinates(field, np.indices(fine.shape) / 2, order=1) for field in (mean, scale))
    core = (slice(12, -12),) * 3
    fast = contrast_pyramid(fine, coarse, frame.inside[1])[0]
    assert np.abs(fast - np.clip(128 + (fine - mean) * scale, 0, 255))[core].max() < 1.1


def rings(rng, count):
    """Two classes that no single threshold separates, among features that are noise."""
    values = rng.integers(0, boosting.BINS, (12, count), dtype=np.uint8)
    return values, np.abs(np.hypot(values[3] - 32.0, values[7] - 32.0) - 18) < 6


def test_the_boosting_tree_learns_a_ring_and_its_posterior_is_tus_sum(rng):
    tree = boosting.grow(*rings(rng, 6000), (6, 12, 12), rng, cascade=0)
    values, positive = rings(rng, 1500)
    posterior = tree.posterior(lambda wanted, samples: values[wanted][:, samples], np.arange(1500))

    def naive(node, sample):
        cells = ((sample[node.features] > node.thresholds) * 2 ** np.arange(boosting.QUESTIONS)).sum(axis=1)
        q = 1 / (1 + np.exp(-2 * (node.bias + node.votes[np.arange(len(cells)), cells].sum(dtype=float))))
        left, right = node.children
        below_left = naive(left, sample) if left and q <= 0.5 + boosting.OVERLAP else node.shares[0]
        below_right = naive(right, sample) if right and q >= 0.5 - boosting.OVERLAP else node.shares[1]
        return (1 - q) * below_left + q * below_right

    assert all(tree.children)
    assert posterior[:200] == pytest.approx([naive(tree, sample) for sample in values.T[:200]])
    assert np.mean((posterior > 0.5) == positive) > 0.93


def test_belief_propagation_equals_brute_force(rng):
    for _ in range(20):
        sizes = rng.integers(1, 5, 5)
        unary = [rng.normal(size=size) for size in sizes]
        pairwise = [rng.normal(size=pair) for pair in np.column_stack([sizes[:-1], sizes[1:]])]
        scores = {
            path: sum(own[s] for own, s in zip(unary, path, strict=True))
            + sum(link[path[t], path[t + 1]] for t, link in enumerate(pairwise))
            for path in product(*map(range, sizes))
        }
        assert tuple(most_probable_path(unary, pairwise)) == max(scores, key=scores.get)


def test_selection_prefers_a_steady_path_to_one_frames_best_candidate():
    frames = [Candidates(np.array([[[40.0 * (t == 2), 0, 0], [0, 1, 0]]]), np.array([[0.9, 0.5]])) for t in range(5)]
    points, _ = belief.select(frames, np.full(4, 0.05))
    assert points[:, 0, 1].tolist() == [0, 0, 1, 0, 0]


def test_joint_selection_gives_no_spot_to_two_names_and_keeps_a_fast_motion():
    triangle = np.array([[0.0, 0, 0], [20, 0, 0], [10, 17, 0]])
    predicted = triangle + np.array([0, 8, 0])[:, None, None] * [0, 0, 1]
    # Every name likes the first landmark's spot best, and also has a candidate that stays where it began.
    found = [
        Candidates(np.stack([at[[0, 0, 0]], triangle, at], axis=1) + 0.2, np.tile([0.95, 0.7, 0.6], (3, 1)))
        for at in predicted
    ]
    points, _ = belief.select_together(found, predicted, np.full(2, 0.14))
    assert np.abs(points - predicted).max() < 0.5


@pytest.mark.parametrize("shift", [(0.3, -0.4, 0.2), (2.5, 1.0, -3.2), (-5.0, 4.0, 4.5)])
def test_lucas_kanade_recovers_a_known_shift(texture, rng, shift):
    points = rng.uniform(28, 44, (6, 3))
    moved, match = flow.lucas_kanade(*frames_of(texture, ndimage.shift(texture, shift, mode="mirror")), points)
    assert np.abs(moved - points - shift).max() < 0.15
    assert match.min() > 0.95


def test_the_fusion_loop_weighs_tracker_against_detector_and_feeds_back(texture):
    still, start = frames_of(texture, texture, texture), np.full((1, 3), 36.0)
    track, _ = flow.follow(still, 0, start, (np.full((3, 1, 3), [36.0, 36, 37]), np.ones((3, 1))), 0.7)
    assert track[:, 0, 2] - 36 == pytest.approx([0, 0.3, 0.51], abs=0.01)


def test_registration_recovers_an_affine_warp_through_a_change_of_gain_and_a_shadow(texture):
    centre, linear = np.full(3, 36.0), Rotation.from_rotvec([0.05, -0.04, 0.06]).as_matrix() * 1.03
    truth, back = sampling.affine(linear, np.array([37.5, 34, 37])), np.linalg.inv(linear)
    moved = 0.7 * ndimage.affine_transform(texture, back, centre - back @ truth[:, 3], mode="mirror")
    moved[30:, 40:52, 40:52] = 5
    before, after = frames_of(texture, moved)
    origin = sampling.affine(np.eye(3), centre)
    fit = Template(GaussianWindow(1, 3, 12, 10, 0.04), [before], [origin]).align(after, origin)
    assert np.abs(sampling.transform(fit.warp - truth, 12 * np.eye(3))).max() < 0.3


@pytest.mark.parametrize("mirror", [1, -1])
def test_the_pose_of_landmarks_follows_any_similarity(rng, mirror):
    shape, points = Shape(np.arange(3), rng.normal(0, 10, (3, 3))), rng.normal(0, 10, (3, 3))
    change = sampling.affine(Rotation.random(None, rng).as_matrix() * [1.3, 1.3, 1.3 * mirror], rng.normal(0, 9, 3))
    probes = rng.normal(0, 10, (5, 3))
    expected = sampling.transform(change, sampling.transform(shape.pose(points, 1.0), probes))
    assert sampling.transform(shape.pose(sampling.transform(change, points), mirror), probes) == pytest.approx(
        expected, abs=1e-4
    )
