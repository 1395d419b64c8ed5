import cv2
import numpy as np
import pytest

from echotrack.fetal import TEST_SEEDS, phantom


def test_the_test_set_is_frozen():
    """If this fails, the phantom has changed. It may become harder, never easier; measure the methods again."""
    cases = [phantom(seed) for seed in TEST_SEEDS]
    assert sum(len(truth) for _, truth in cases) == 3988
    assert sum(np.nansum(truth.x_px) for _, truth in cases) == pytest.approx(1057740, abs=1)
    pictures = np.array([cine.frames[10][:, :560] for cine, _ in cases])  # the legend's font is OpenCV's
    assert (pictures.mean(), pictures.std()) == pytest.approx((51.725, 53.63), abs=0.02)


def test_the_test_set_holds_every_view_both_mirrorings_and_stretches_without_a_heart():
    truths = [phantom(seed, size=(64, 48))[1] for seed in TEST_SEEDS]
    assert set(np.concatenate([truth.view for truth in truths])) == {"4C", "LVOT", "3V", ""}
    assert {np.nanmax(truth.mirrored) for truth in truths} == {0, 1}


def lung_speckle(cine, truth, frame, pose_frame):
    centre = (truth.x_px[pose_frame], truth.y_px[pose_frame])
    matrix = cv2.getRotationMatrix2D(centre, -truth.orientation_deg[pose_frame], 1)
    matrix[:, 2] += np.subtract((1.6 * truth.radius_px[pose_frame], 20), centre)
    patch = cv2.warpAffine(cine.frames[frame], matrix, (40, 40)).astype(float)
    return (patch - cv2.GaussianBlur(patch, (0, 0), 3)).ravel()


def test_speckle_moves_with_the_tissue_and_decorrelates():
    correlations = []
    for seed in range(8):
        scan = phantom(seed, planes=["4C"])
        patches = [lung_speckle(*scan, *frames) for frames in ((0, 0), (3, 3), (3, 0), (70, 70))]
        correlations.append(np.corrcoef(patches)[0, 1:])
    followed, left_behind, much_later = np.mean(correlations, axis=0)
    assert followed > 0.5
    assert max(left_behind, much_later) < followed - 0.1
