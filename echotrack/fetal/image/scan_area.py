"""Finds the part of the screen that shows the grey scan."""

from collections.abc import Sequence

import cv2
import numpy as np

from echotrack.fetal.image.series import moving_mean
from echotrack.recordings import Cine, sample_frames

SEARCH_SIZE = 320  # pixels along the longer side
FROZEN_SHARE = 0.25  # of a live picture's change, which a frozen one's compression noise stays below


def scan_area(cine: Cine) -> np.ndarray:
    """A convex polygon of (x, y) pixels around the scan, without text, scale bars, traces or a Doppler pane."""
    return find_scan_area(sample_frames(cine), cine.colour_samples)


def doppler_pane(cine: Cine) -> np.ndarray | None:
    """The like polygon round the colour copy of the scan, where the screen shows two."""
    frames = sample_frames(cine)
    grey = _grey_pane(frames, cine.colour_samples, _search_size(frames[0]))
    return None if grey.all() else _outline(frames, ~grey)


def find_scan_area(frames: Sequence[np.ndarray], colour_samples: np.ndarray | None = None) -> np.ndarray:
    return _outline(frames, _grey_pane(frames, colour_samples, _search_size(frames[0])))


def _search_size(frame: np.ndarray) -> tuple[int, int]:
    shrink = min(1.0, SEARCH_SIZE / max(frame.shape))
    return max(round(frame.shape[1] * shrink), 1), max(round(frame.shape[0] * shrink), 1)


def _outline(frames: Sequence[np.ndarray], pane: np.ndarray) -> np.ndarray:
    (rows, cols), size = frames[0].shape, _search_size(frames[0])
    # Eroding before shrinking wipes out strokes of text, which would otherwise blur into grey blocks.
    stroke = np.ones((2 * round(max(rows, cols) / 480) + 1,) * 2, np.uint8)
    solid = [
        cv2.resize(cv2.morphologyEx(frame, cv2.MORPH_OPEN, stroke), size, interpolation=cv2.INTER_AREA)
        for frame in frames
    ]
    brightest = np.max(solid, axis=0)
    black, white = np.percentile(brightest, (3, 99))
    lit = brightest > black + max(0.03 * (white - black), 1)
    lit &= ~_flat(brightest) & pane
    # Scale bars and traces are thin; the scan is not.
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (11, 11))
    body = cv2.morphologyEx(lit.astype(np.uint8), cv2.MORPH_OPEN, disc, borderType=cv2.BORDER_CONSTANT, borderValue=0)
    _, pieces, statistics, centroids = cv2.connectedComponentsWithStats(body)
    areas = statistics[1:, cv2.CC_STAT_AREA]
    if len(areas) == 0:
        return np.array([[0, 0], [cols - 1, 0], [cols - 1, rows - 1], [0, rows - 1]], dtype=float)
    # Bars and labels that survive are smaller pieces at the screen's edge. Tissue cut off by fluid lies further in.
    inland = (np.abs(centroids[1:] / size - 0.5) < 0.38).all(axis=1)
    kept = np.isin(pieces, 1 + np.flatnonzero(areas >= np.where(inland, 0.08, 0.8) * areas.max()))
    corners = cv2.convexHull(np.argwhere(kept)[:, ::-1].astype(np.int32))[:, 0]
    return np.round((corners + 0.5) * (cols / size[0], rows / size[1]) - 0.5, 1)


def _flat(image: np.ndarray) -> np.ndarray:
    """Banners and coloured backgrounds: large patches of one grey level, which speckle never makes."""
    even = cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)) == 0
    _, pieces, statistics, _ = cv2.connectedComponentsWithStats(even.astype(np.uint8))
    large = 1 + np.flatnonzero(statistics[1:, cv2.CC_STAT_AREA] > 0.01 * image.size)
    return cv2.dilate(np.isin(pieces, large).astype(np.uint8), np.ones((5, 5), np.uint8)) > 0


def _grey_pane(frames: Sequence[np.ndarray], colour_samples: np.ndarray | None, size: tuple[int, int]) -> np.ndarray:
    """Everything, unless the screen shows one scan twice; then the live copy, or that with less colour flow."""
    small = np.array([cv2.resize(frame, size, interpolation=cv2.INTER_AREA) for frame in frames], dtype=np.float32)
    kept = np.ones(small.shape[1:], dtype=bool)
    if colour_samples is None:
        flow = small.std(axis=0)
    else:
        colours = np.array([cv2.resize(sample, size, interpolation=cv2.INTER_AREA) for sample in colour_samples])
        saturation = np.ptp(colours, axis=-1).astype(np.float32)
        flow = saturation.std(axis=0) if len(colours) > 1 else saturation[0]
    for images, pane, pane_flow in ((small, kept, flow), (small.swapaxes(1, 2), kept.T, flow.T)):
        seam = _seam(images[0])
        if seam is not None:
            first_is_grey = np.sum(pane_flow[:, :seam] ** 2) <= np.sum(pane_flow[:, seam:] ** 2)
            first, second = _usual_change(images[..., :seam]), _usual_change(images[..., seam:])
            if min(first, second) < FROZEN_SHARE * max(first, second):
                first_is_grey = first > second
            pane[:, slice(seam, None) if first_is_grey else slice(seam)] = False
            break
    return kept


def _usual_change(images: np.ndarray) -> float:
    """Of the brighter pixels, among which colour flow is the exception."""
    level = images.mean(axis=0)
    return float(np.median(images.std(axis=0)[level >= np.median(level)]))


def _seam(image: np.ndarray) -> int | None:
    """The column between two copies of one scan that lie side by side."""
    rows, cols = image.shape
    if min(rows, cols) < 48:
        return None
    detail = cv2.GaussianBlur(image, (0, 0), 0.8) - cv2.GaussianBlur(image, (0, 0), 2.5)
    detail = np.sign(detail - detail.mean(axis=1, keepdims=True)) * (cv2.erode(image, np.ones((3, 3), np.uint8)) > 2)
    band, start, stop, nearest = slice(rows // 5, -rows // 5), cols // 6, 2 * cols // 5, cols // 2 - cols // 12
    match = cv2.matchTemplate(detail[band, nearest:], detail[band, start:stop], cv2.TM_CCORR_NORMED)[0]
    if match.max() - np.median(match) < 0.35:
        return None
    shift = nearest + int(match.argmax()) - start
    # A column of the first copy matches the one `shift` to its right, so the seam is the gap near that run's end.
    matching = moving_mean((detail[:, :-shift] * detail[:, shift:]).sum(axis=0), 5)
    middle = int(np.average(np.arange(len(matching)), weights=np.maximum(matching, 0))) + shift // 2
    nearby = np.arange(middle - cols // 16, min(middle + cols // 16, cols))
    return int(nearby[np.argmin(image[:, nearby].mean(axis=0))])
