import cv2
import numpy as np
import pytest

from echotrack.fetal import phantom, scan_area
from echotrack.fetal.image.probe import ProbeMotion
from echotrack.progress import silent
from echotrack.recordings import Cine


@pytest.fixture(scope="module")
def frames():
    return np.asarray(phantom(3, size=(320, 240), frame_count=4)[0].frames)


def holds(area, x, y):
    return cv2.pointPolygonTest(area.astype(np.float32), (x, y), False) >= 0


def test_text_banners_bars_and_traces_lie_outside_the_scan_area(frames):
    screens = np.pad(frames, ((0, 0), (40, 60), (40, 40)))
    screens[:, :28] = 70
    screens[:, 80:170, 6:26] = np.linspace(30, 250, 90)[:, None]
    trace = np.column_stack([np.arange(40, 360), 315 + 12 * np.sin(np.arange(320) / 6)]).astype(np.int32)
    for screen in screens:
        cv2.putText(screen, "Test^Name 1990-01-01", (60, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.5, 255)
        cv2.polylines(screen, [trace], False, 220, 2)
    area = scan_area(Cine(frames=screens))
    assert holds(area, 200, 160)
    assert not any(holds(area, *point) for point in [(150, 15), (16, 120), (200, 315), (340, 48)])


@pytest.mark.parametrize("axis", [1, 2])
@pytest.mark.parametrize("colour_first", [False, True])
def test_of_a_dual_display_only_the_grey_pane_is_used(frames, axis, colour_first):
    grey = np.repeat(frames[..., None], 3, axis=-1)
    colour = grey.copy()
    colour[::2, 110:130, 150:170] = (255, 30, 0)
    screens = np.concatenate([colour, grey] if colour_first else [grey, colour], axis=axis)
    area = scan_area(Cine(frames=screens.mean(axis=-1).astype(np.uint8), colour_samples=screens))
    centres = [(160, 120), (160, 360) if axis == 1 else (480, 120)]
    assert [holds(area, *centre) for centre in centres] == [not colour_first, colour_first]


def test_probe_motion_recovers_a_known_shift_and_turn(frames):
    matrix = cv2.getRotationMatrix2D((160, 120), 2, 1) + np.array([[0, 0, 4], [0, 0, -3]])
    mask = np.where(cv2.blur(frames[0], (15, 15)) > 0, 255, 0).astype(np.uint8)
    motion = ProbeMotion.of([frames[0], cv2.warpAffine(frames[0], matrix, (320, 240))], mask, 1, silent)
    moved = motion.carried(np.array([160.0, 120, 0, 20]), 0, 1)
    np.testing.assert_allclose(moved[:2], (164, 117), atol=0.3)
    assert np.degrees(moved[2]) == pytest.approx(2, abs=0.3)
