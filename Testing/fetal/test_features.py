import cv2
import numpy as np
import pytest
from scipy import ndimage

from echotrack.fetal.model.features import REACH, cells_of, features_for, field_channels, pooled, split_value
from echotrack.fetal.parameters import PAPER, POOLING, FeatureParameters

SIZE = 123  # the middle pixel is the middle of a cell
FEATURES = features_for(FeatureParameters())


def scene(seed=0):
    rng = np.random.default_rng(seed)
    image, *velocity = (ndimage.gaussian_filter(rng.standard_normal((SIZE, SIZE)), 4) for _ in range(3))
    return np.clip(128 + 600 * image, 0, 255).astype(np.uint8), (300 * np.dstack(velocity)).astype(np.float32)


def turned(image, velocity, degrees):
    matrix = cv2.getRotationMatrix2D((SIZE // 2, SIZE // 2), degrees, 1)
    image, velocity = (
        cv2.warpAffine(array, matrix, (SIZE, SIZE), flags=cv2.INTER_CUBIC) for array in (image, velocity)
    )
    return image, (velocity @ matrix[:, :2].T).astype(np.float32)


def planes_of(image, velocity):
    return FEATURES.planes(image, pooled(velocity, POOLING))


def at_centre(image, velocity):
    return FEATURES.at(planes_of(image, velocity), *cells_of(np.full((1, 2), SIZE // 2), image.shape))[0]


# A quarter turn is exact. Other angles meet the grid, on which the innermost ring is under three cells wide.
@pytest.mark.parametrize(("degrees", "tolerance"), [(90, 1e-3), (37, 0.1), (-112, 0.1)])
def test_a_feature_turns_as_its_order_says(degrees, tolerance):
    before, after = at_centre(*scene()), at_centre(*turned(*scene(), degrees))
    for kind in (FEATURES.is_motion, ~FEATURES.is_motion):
        expected = (before * np.exp(1j * FEATURES.orders * np.radians(degrees)))[kind]
        turning = FEATURES.orders[kind] != 0
        assert np.linalg.norm((after[kind] - expected)[turning]) < 3 * tolerance * np.linalg.norm(expected[turning])
        assert np.linalg.norm(after[kind] - expected) < tolerance * np.linalg.norm(expected)


def test_what_forests_split_on_does_not_turn():
    before, after = at_centre(*scene()), at_centre(*turned(*scene(), 90))
    values = np.array([[split_value(raw, *split) for split in FEATURES.splits] for raw in (before, after)])
    np.testing.assert_allclose(values[0], values[1], atol=0.01)


def test_the_papers_parameters_give_54_raw_and_294_derived_features_for_each_representation():
    features = features_for(PAPER.features)
    assert (len(features.orders), len(features.splits)) == (2 * 54, 2 * 294)


def test_channels_equal_their_definition():
    right, down = np.random.default_rng(1).standard_normal((2, 5, 7)).astype(np.float32)
    channels = field_channels(right, down, 3)
    for harmonic in (1, 2, 3):
        expected = np.hypot(right, down) * np.exp(-1j * harmonic * np.arctan2(-down, right))
        np.testing.assert_allclose(channels[2 * harmonic - 1] + 1j * channels[2 * harmonic], expected, atol=1e-5)


def test_features_equal_the_plain_sum_over_the_window():
    planes, row, col = planes_of(*scene()), 17, 3
    window = planes[:, row : row + 2 * REACH + 1, col : col + 2 * REACH + 1]
    down, right = np.mgrid[-REACH : REACH + 1, -REACH : REACH + 1]
    distance, step = np.hypot(down, right), REACH / 4
    expected = []
    for harmonic, channel in enumerate([window[6], window[7] + 1j * window[8], window[9] + 1j * window[10]]):
        for ring in range(4):
            profile = np.maximum(0, 1 - np.abs(distance - ring * step) / step)
            for order in range(-3 if harmonic else 0, 4):
                basis = profile * np.exp(1j * order * np.arctan2(-down, right)) * ((distance > 0) | (order == 0))
                expected.append(np.sum(basis * channel) / profile.sum())
    found = FEATURES.at(planes, np.array([row]), np.array([col]))[0, FEATURES.is_motion]
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_the_fft_gives_what_the_windows_give_up_to_the_edges():
    image, velocity = scene()
    planes = planes_of(image[:90], velocity[:90])
    rows, cols = 2 * np.indices((15, 21)).reshape(2, -1)
    np.testing.assert_allclose(FEATURES.on_lattice(planes), FEATURES.at(planes, rows, cols), atol=2e-4)
