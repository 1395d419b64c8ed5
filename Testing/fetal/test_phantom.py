import numpy as np
import pytest

from echotrack.fetal import TEST_SEEDS, phantom


def test_the_test_set_is_frozen():
    """If this fails, the phantom has changed. It may become harder, never easier; measure the methods again."""
    cases = [phantom(seed) for seed in TEST_SEEDS]
    assert sum(len(truth) for _, truth in cases) == 3988
    assert sum(np.nansum(truth.x_px) for _, truth in cases) == pytest.approx(1057740, abs=1)
    pictures = np.array([cine.frames[10] for cine, _ in cases])
    assert (pictures.mean(), pictures.std()) == pytest.approx((47.87, 53.26), abs=0.02)


def test_the_test_set_holds_every_view_both_mirrorings_and_stretches_without_a_heart():
    truths = [phantom(seed, size=(64, 48))[1] for seed in TEST_SEEDS]
    assert set(np.concatenate([truth.view for truth in truths])) == {"4C", "LVOT", "3V", ""}
    assert {np.nanmax(truth.mirrored) for truth in truths} == {0, 1}


def test_speckle_moves_with_the_tissue_and_decorrelates():
    cine, truth = phantom(1, planes=["4C"])

    def speckle(frame):
        x, y = round(truth.x_px[frame]), round(truth.y_px[frame] + 1.3 * truth.radius_px[frame])
        patch = cine.frames[frame][y - 15 : y + 15, x - 15 : x + 15].astype(float)
        return (patch - patch.mean(axis=1, keepdims=True)).ravel()

    soon, later = (np.corrcoef(speckle(0), speckle(frame))[0, 1] for frame in (1, 80))
    assert 0.6 < soon < 0.99
    assert later < soon - 0.2
