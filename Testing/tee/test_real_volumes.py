from functools import partial

import numpy as np
import pytest
from tee.real_checks import RealRoot, anchors_at, deformed, positions

from echotrack import tee


@pytest.fixture(scope="module")
def root(real_data):
    return RealRoot(real_data)


def test_flow_alone_follows_the_ring(root):
    assert root.ring_distances(partial(tee.track, method="flow")).mean() < 1.2


def test_three_anchors_follow_the_ring(root):
    distances = root.ring_distances(tee.track)
    assert distances.mean() <= 1.0
    assert distances.max() <= 2.0


def test_tracking_back_from_any_frame_returns_to_the_anchors(root):
    assert root.round_trips(tee.track).max() <= 1.5


@pytest.mark.parametrize("direction", [1, -1])
def test_three_noisy_beats_do_not_drift(root, direction):
    assert root.beat_returns(tee.track, direction).max() <= 1.0


@pytest.mark.parametrize(("order", "flips"), [((0, 1, 2), ()), ((0, 2, 1), ()), ((0, 1, 2), (2,)), ((2, 0, 1), (0, 1))])
def test_the_root_is_found_with_no_anchors_however_its_axes_lie(root, order, flips):
    found = root.found_unaided(tee.track, order, flips)
    assert found["wall_mm"] <= 5
    assert found["ring_mm"] <= 8
    assert 14 <= found["nearest_mm"] <= found["farthest_mm"] <= 32
    assert found["angle_deg"] <= 20


@pytest.mark.parametrize("seed", range(2))
def test_a_known_deformation_is_recovered_past_a_flapping_sheet_and_a_shadow(root, seed):
    volumes, true = deformed(root.volumes, root.start, np.roll(root.points, seed, axis=0), seed)
    errors = np.linalg.norm(positions(tee.track(volumes, anchors=anchors_at(0, true[0]))) - true, axis=-1)
    assert errors.mean() <= 0.7
    assert errors.max() <= 2.5
