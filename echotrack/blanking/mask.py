"""The mask that every shared picture of a cine goes through."""

from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageDraw

from echotrack.blanking.text import text_mask, text_on
from echotrack.recordings import Cine, sample_frames

JUDGED_SIDE_PX = 240
# Of the pixels that would be shown. Real scans have 0.58 and more.
LEAST_SPECKLED_SHARE = 0.3
# Speckle grows with brightness, and the noise of a camera or a frame grabber does not.
LEAST_SPECKLE, LEVELS_PER_SPECKLE = 2, 16  # grey levels


class Blanking:
    def __init__(self, cine: Cine, *scan_areas: Any) -> None:
        """Each area is a polygon of (x, y) pixels."""
        samples = sample_frames(cine)
        self.area = np.any([_within(cine, area) for area in scan_areas], axis=0)
        colours = () if cine.colour_samples is None else list(cine.colour_samples)
        scans = [frame for frame in samples if _is_scan(frame, self.area)]
        self.has_scan = bool(scans)
        self._lasting = self.area & ~text_mask(scans or samples, colours)

    def shown(self, frame: np.ndarray) -> np.ndarray:
        """(rows, cols) uint8 for one grey frame: 1 on the scan, 0 on text and on all else."""
        # Text may be typed during a clip, and a clip may show a form for a moment.
        mask = self._lasting & ~text_on(frame, already_blank=~self._lasting)
        return mask.view(np.uint8) * np.uint8(_is_scan(frame, mask))


def _within(cine: Cine, scan_area: Any) -> np.ndarray:
    """Inside both the polygon and the box that the file states."""
    polygon = Image.new("1", list(cine.frames.shape[:0:-1]))
    if len(scan_area) > 2:
        ImageDraw.Draw(polygon).polygon([(float(x), float(y)) for x, y in scan_area], fill=1)
    left, top, right, bottom = cine.stated_box or (0, 0, *polygon.size)
    within = np.zeros(cine.frames.shape[1:], bool)
    within[top : bottom + 1, left : right + 1] = True
    return within & np.array(polygon)


def _is_scan(frame: np.ndarray, mask: np.ndarray) -> bool:
    """Speckle varies both across and down. A form is flat, or varies one way at a border."""
    step = max(round(max(frame.shape) / JUDGED_SIDE_PX), 1)
    plain, inside = cv2.medianBlur(np.ascontiguousarray(frame[::step, ::step]), 5), mask[::step, ::step]
    across, down = (cv2.morphologyEx(plain, cv2.MORPH_GRADIENT, np.ones(shape, np.uint8)) for shape in ((1, 5), (5, 1)))
    is_speckled = cv2.min(across, down) >= np.maximum(LEAST_SPECKLE, plain // LEVELS_PER_SPECKLE)
    return bool(np.count_nonzero(is_speckled & inside) > LEAST_SPECKLED_SHARE * np.count_nonzero(inside))
