"""Finds text that is burnt into a picture.

A beam is wider than a pixel, so echoes fade gently from side to side. Letters do not: a line of text is a row of
sharp, upright edges, close together. In a clip it also stays put, which shows it even where it is as bright as tissue.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import cv2
import numpy as np

# Set on training stills with printed names, and on the same stills without them.
UPRIGHT_PX = 3  # the least height of a stroke's edge
FAINTEST_STEP, CLEAREST_STEP = 14, 70  # grey levels: the least that is looked for, and what always counts
ECHO_PERCENTILE, SHARPER_THAN_ECHOES = 97, 1.8  # a stroke's edge is this many times the echoes' sharp ones
FAINT_SHARE = 0.55  # of that, for the rest of a line that has been found
LEAST_EDGES = 7  # that one row of pixels crosses: two or three letters
LONGEST_GAP_PX = 20  # between the strokes of a word, in a picture of `USUAL_SIDE_PX`
USUAL_SIDE_PX = 800
QUIET_BESIDE = 0.4  # a row just above a line, and one just below, cross at most this share of its edges
DARK = 16  # grey levels; fluid and the background say nothing of the echoes


class Box(NamedTuple):
    """Pixels; the right and the bottom are not included."""

    left: int
    top: int
    right: int
    bottom: int


def text_mask(
    frames: Sequence[np.ndarray], colour_frames: Sequence[np.ndarray] = (), *, already_blank: np.ndarray | None = None
) -> np.ndarray:
    """(rows, cols) bool, true over each line of text. `frames` are grey and `colour_frames` RGB: a few of one cine."""
    mask = np.zeros(frames[0].shape, bool)
    for picture in _telling_pictures(frames, colour_frames):
        for box in text_lines(picture, already_blank):
            mask[max(box.top, 0) : box.bottom, max(box.left, 0) : box.right] = True
    return mask


def _telling_pictures(frames: Sequence[np.ndarray], colour_frames: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    yield from frames  # text may come and go
    if len(frames) > 1:
        yield from (np.min(frames, axis=0), np.max(frames, axis=0))  # what stays put, over the least of the tissue
    if len(colour_frames):
        # Coloured text shows best in its brightest channel, or by its colour alone. Doppler's colours come and go.
        brightest, darkest = (
            np.array([reduce(pick, cv2.split(frame)) for frame in colour_frames]) for pick in (cv2.max, cv2.min)
        )
        yield from (brightest.min(axis=0), (brightest - darkest).min(axis=0))


def text_lines(picture: np.ndarray, already_blank: np.ndarray | None = None) -> Iterator[Box]:
    """A box round each line of text in a (rows, cols) uint8 picture, with a margin."""
    edges = _upright_edges(picture)
    echoes = edges[::3, ::3][picture[::3, ::3] > DARK]
    usual = float(np.percentile(echoes, ECHO_PERCENTILE)) if len(echoes) else 0.0
    least = float(np.clip(SHARPER_THAN_ECHOES * usual, FAINTEST_STEP, CLEAREST_STEP))
    sharp = _starts(edges > least) if already_blank is None else _starts((edges > least) & ~already_blank)
    gap = round(LONGEST_GAP_PX * max(max(picture.shape) / USUAL_SIDE_PX, 0.75))
    # A run of one row's edges is kept only if it is long, so that stray echoes join no lines together.
    crowd = cv2.boxFilter(sharp, -1, (4 * gap + 1, 1), normalize=False, borderType=cv2.BORDER_CONSTANT)
    crowded = sharp & (crowd >= LEAST_EDGES)
    if not crowded.any():
        return
    faint = _starts(edges > FAINT_SHARE * least)
    words = cv2.morphologyEx(crowded, cv2.MORPH_CLOSE, np.ones((3, 2 * gap + 1), np.uint8))
    for left, top, width, height, _ in cv2.connectedComponentsWithStats(words)[2][1:].tolist():
        box = Box(left, top, left + width, top + height)
        if _is_line(sharp, faint, box):
            yield _whole_line(faint, box)


def _upright_edges(picture: np.ndarray) -> np.ndarray:
    """The step from left to right that lasts for `UPRIGHT_PX` rows, in grey levels."""
    padded, column = cv2.copyMakeBorder(picture, 0, 0, 1, 1, cv2.BORDER_REPLICATE), np.ones((UPRIGHT_PX, 1), np.uint8)
    before, after = padded[:, :-2], padded[:, 2:]
    rising, falling = (
        cv2.morphologyEx(step, cv2.MORPH_OPEN, column)
        for step in (cv2.subtract(after, before), cv2.subtract(before, after))
    )
    return cv2.max(rising, falling)


def _starts(is_edge: np.ndarray) -> np.ndarray:
    """uint8, 1 where an edge begins in its row."""
    starts = is_edge.copy()
    starts[:, 1:] &= ~is_edge[:, :-1]
    return starts.view(np.uint8)


def _is_line(sharp: np.ndarray, faint: np.ndarray, box: Box) -> bool:
    """Several rows cross many edges. Unlike a patch of crisp speckle, they end abruptly."""
    if box.bottom - box.top < UPRIGHT_PX:
        return False
    columns = slice(box.left, box.right)
    crossed, faintly = sharp[box.top : box.bottom, columns].sum(axis=1), faint[:, columns].sum(axis=1)
    reach = 2 * UPRIGHT_PX
    beside = faintly[max(box.top - reach, 0) : box.top + 1], faintly[box.bottom - 1 : box.bottom + reach]
    quiet = [0 if len(rows) <= reach else rows.min() for rows in beside]  # the picture's edge is quiet
    is_crowded = np.sort(crossed)[-UPRIGHT_PX] >= LEAST_EDGES
    return bool(is_crowded and max(quiet) <= QUIET_BESIDE * faintly[box.top : box.bottom].max())


def _whole_line(edges: np.ndarray, box: Box) -> Box:
    """Follow a line both ways, through letters that are fainter against their tissue."""
    height = box.bottom - box.top
    is_stroke = edges[box.top : box.bottom].sum(axis=0) >= max(UPRIGHT_PX, height // 3)
    columns, reach = np.flatnonzero(is_stroke), 2 * max(height, 8)
    left, right = box.left, box.right
    for column in columns[columns >= right].tolist():
        right = column if column - right <= reach else right
    for column in columns[columns < left][::-1].tolist():
        left = column if left - column <= reach else left
    margin = 3 + min(height, 24) // 2
    return Box(left - reach // 2, box.top - margin, right + reach // 2, box.bottom + margin)
