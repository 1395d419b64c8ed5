import cv2
import numpy as np
import pytest
from scipy import ndimage, special

from echotrack.fetal.image import series


@pytest.mark.parametrize("shape", [(1,), (2, 5), (40,), (40, 1, 3)])
def test_filters_along_frames_equal_scipys(shape):
    values, same = np.random.default_rng(0).normal(size=shape), np.testing.assert_allclose
    same(series.smoothed(values, 3.1), ndimage.gaussian_filter1d(values, 3.1, axis=0, mode="nearest"))
    same(series.smoothed(values, 2, cv2.BORDER_REFLECT), ndimage.gaussian_filter1d(values, 2, axis=0))
    same(series.moving_mean(values, 6), ndimage.uniform_filter1d(values, 6, axis=0))
    same(series.closed(values, 5), ndimage.grey_closing(values, size=(5, *[1] * (len(shape) - 1)), mode="nearest"))
    same(series.moving_extreme(values, 2, highest=True), ndimage.maximum_filter1d(values, 5, axis=0))
    same(series.moving_extreme(values, 2, highest=False), ndimage.minimum_filter1d(values, 5, axis=0))
    same(series.chance_of(300 * values), special.expit(300 * values))


def test_the_distance_from_marked_frames():
    assert list(series.frames_from(np.array([0, 0, 1, 0, 0, 0, 1], bool))) == [2, 1, 0, 1, 2, 1, 0]
    assert np.isinf(series.frames_from(np.zeros(3, bool))).all()
