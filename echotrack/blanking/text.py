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
ECHO_PERCENTILE = 97  # gives the echoes' sharp edges
FAINT_SHARE = 0.55  # of a stroke's least step, for the rest of a line that has been found
USUAL_SIDE_PX = 800
QUIET_BESIDE = 0.4  # a row just above a line, and one just below, cross at most this share of its edges
TALLEST_SHARE = 0.2  # of the picture's longer side; anything taller is tissue between upright borders
DARK = 16  # grey levels; fluid and the background say nothing of the echoes


class Sign(NamedTuple):
    """One way to tell a line of text."""

    sharper_than_echoes: float  # a stroke's edge is this many times the echoes' sharp ones
    steps: tuple[int, int]  # grey levels: the least that is looked for, and what always counts
    least_edges: int  # that one row of pixels crosses
    least_rows: int  # that cross so many
    longest_gap_px: int  # between the strokes of a word, in a picture of `USUAL_SIDE_PX`


SIGNS = (
    Sign(1.8, (14, 70), least_edges=7, least_rows=3, longest_gap_px=20),  # many strokes, however faint
    Sign(3.0, (60, 160), least_edges=3, least_rows=6, longest_gap_px=10),  # a short name, in clear strokes
    Sign(3.0, (60, 160), least_edges=6, least_rows=16, longest_gap_px=60),  # large or widely spaced letters
)


class Box(NamedTuple):
    """Pixels; the right and the bottom are not included."""

    left: int
    top: int
    right: int
    bottom: int


def text_mask(frames: Sequence[np.ndarray], colour_frames: Sequence[np.ndarray] = ()) -> np.ndarray:
    """(rows, cols) bool, true over each line of text. `frames` are grey and `colour_frames` RGB: a few of one cine."""
    return reduce(np.logical_or, map(text_on, _telling_pictures(frames, colour_frames)))


def text_on(picture: np.ndarray, already_blank: np.ndarray | None = None) -> np.ndarray:
    """The like mask from one grey picture as it is."""
    mask = np.zeros(picture.shape, bool)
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


def text_lines(picture: np.ndarray, already_blank: np.ndarray | None) -> Iterator[Box]:
    """A box round each line of text in a (rows, cols) uint8 picture, with a margin."""
    edges = _upright_edges(picture)
    echoes = edges[::3, ::3][picture[::3, ::3] > DARK]
    usual = float(np.percentile(echoes, ECHO_PERCENTILE)) if len(echoes) else 0.0
    searched = edges if already_blank is None else edges * ~already_blank
    for sign in SIGNS:
        least = float(np.clip(sign.sharper_than_echoes * usual, *sign.steps))
        if searched.max() > least:
            yield from _lines(_starts(searched > least), edges, least, sign)


def _lines(sharp: np.ndarray, edges: np.ndarray, least: float, sign: Sign) -> Iterator[Box]:
    gap = round(sign.longest_gap_px * max(max(sharp.shape) / USUAL_SIDE_PX, 0.75))
    # A run of one row's edges is kept only if it is long, so that stray echoes join no lines together.
    crowd = cv2.boxFilter(sharp, -1, (4 * gap + 1, 1), normalize=False, borderType=cv2.BORDER_CONSTANT)
    crowded = sharp & (crowd >= sign.least_edges)
    if not crowded.any():
        return
    faint = _starts(edges > FAINT_SHARE * least)
    words = cv2.morphologyEx(crowded, cv2.MORPH_CLOSE, np.ones((3, 2 * gap + 1), np.uint8))
    for left, top, width, height, _ in cv2.connectedComponentsWithStats(words)[2][1:].tolist():
        box = Box(left, top, left + width, top + height)
        if _is_line(sharp, faint, box, sign):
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


def _is_line(sharp: np.ndarray, faint: np.ndarray, box: Box, sign: Sign) -> bool:
    """Several rows cross many edges. Unlike a patch of crisp speckle, they end abruptly."""
    if not sign.least_rows <= box.bottom - box.top <= TALLEST_SHARE * max(sharp.shape):
        return False
    columns = slice(box.left, box.right)
    crossed, faintly = sharp[box.top : box.bottom, columns].sum(axis=1), faint[:, columns].sum(axis=1)
    reach = 2 * UPRIGHT_PX
    beside = faintly[max(box.top - reach, 0) : box.top + 1], faintly[box.bottom - 1 : box.bottom + reach]
    quiet = [0 if len(rows) <= reach else rows.min() for rows in beside]  # the picture's edge is quiet
    is_crowded = np.sort(crossed)[-sign.least_rows] >= sign.least_edges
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
