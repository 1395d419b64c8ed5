import cv2
import numpy as np
import pytest
from scipy import ndimage

from echotrack.fetal.image.flow import Flow
from echotrack.fetal.image.working_frames import resized
from echotrack.fetal.parameters import POOLING


def speckle(shape):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal(shape), 1.5)
    return np.clip(128 + 40 * noise / noise.std(), 0, 255).astype(np.uint8)


def test_flow_tells_a_moving_part_from_a_moving_probe():
    before = speckle((151, 200))
    after = np.roll(before, (-1, 2), axis=(0, 1))
    after[66:84, 90:108] = np.roll(before, (1, 2), axis=(0, 1))[66:84, 90:108]
    flow = Flow.between(before, after)
    assert flow.own.shape == (151 // POOLING, 200 // POOLING, 2)
    np.testing.assert_allclose(flow.bulk[12, 12], (2, -1), atol=0.2)
    np.testing.assert_allclose(flow.own[12, 12], (0, 0), atol=0.3)
    np.testing.assert_allclose(flow.own[75 // POOLING, 99 // POOLING], (0, 2), atol=0.5)


@pytest.mark.parametrize("size", [(500, 370), (320, 240), (171, 128), (70, 53), (200, 31)])
def test_shrinking_averages_as_opencvs_area_method_does(size):
    image = speckle((479, 641))
    expected = cv2.resize(image, size, interpolation=cv2.INTER_AREA).astype(float)
    assert np.std(resized(image, size) - expected) < 0.08 * expected.std()
