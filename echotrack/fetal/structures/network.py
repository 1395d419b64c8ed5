"""The bundled network's close look at a four-chamber view. Positions are as in `tissue`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from echotrack.fetal.finder.onnx_network import OnnxNetwork
from echotrack.fetal.image.series import chance_of
from echotrack.fetal.structures.ellipses import Ellipse
from echotrack.fetal.structures.motion import Similarity
from echotrack.fetal.structures.tissue import Pictures, Square
from echotrack.io.models import BUNDLED
from echotrack.tracks.fetal import OUTLINE_POINTS, OUTLINES, STRUCTURES

MODEL = BUNDLED / "structures.onnx"
WINDOW_PX, MAP_STRIDE = 160, 4
WINDOW_CHEST_RADIUS_PX = 60
SOURCE_PX = 288  # a window is cut from a picture 1.2 times as fine and 1.5 times as wide, so that it may be turned
SOURCE_WIDTH = 1.5
USUAL_CHEST_RADII = 2.1  # in heart radii, with a margin for a chest whose centre is not yet known
CHEST_RADII_LIMITS = (1.2, 3.5)
# In chest radii. A point's confidence is the chance that it lies so near; about 0.2 heart radii.
NEAR = 0.11
LEAST_CONFIDENCE = 0.2
SAME_OUTLINE = 0.85  # overlap, as intersection over union
LEAST_RIM_IN_SCAN = 0.65  # of an outline. With less, an ellipse is a guess
RIM_MARGIN = 0.9  # a rim counts as seen where the tissue this far out is, as the ribs' shadows hide the rim itself
VALVE_ENDS = [STRUCTURES.index("mitral_end"), STRUCTURES.index("tricuspid_end")]
_STEPS = np.arange(WINDOW_PX // MAP_STRIDE) * MAP_STRIDE + (MAP_STRIDE - WINDOW_PX) / 2
CELLS = (_STEPS + 1j * _STEPS[:, None]).ravel()  # from the window's middle


class Sighting(NamedTuple):
    """(23,) each: the structures, then the points of each outline. A position is NaN where it is unknown."""

    positions: np.ndarray
    confidences: np.ndarray


@cache
def _network() -> OnnxNetwork:
    return OnnxNetwork(MODEL)


def sighting(
    pictures: Pictures, frames: Sequence[tuple[int, Similarity]], centre: complex, radius: float, looks: int
) -> Sighting:
    """What several frames of one scene show together. Each comes with the motion from that scene to itself.

    `centre` and `radius` are the heart's. A first look finds the chest, which then frames the other `looks`.
    """
    framing = Similarity(USUAL_CHEST_RADII * radius / WINDOW_CHEST_RADIUS_PX, centre)
    chest = _ellipse(_maps(pictures, frames, framing, max(looks // 4, 1)).mean(axis=0)[1], framing)
    if chest is not None and abs(chest.centre - centre) < chest.radius:
        chest_radius = np.clip(chest.radius, *np.multiply(CHEST_RADII_LIMITS, radius))
        framing = Similarity(chest_radius / WINDOW_CHEST_RADIUS_PX, chest.centre)
    maps = _maps(pictures, frames, framing, looks)
    places, chances = _points(maps.mean(axis=0)[len(OUTLINES) :])
    positions, confidences = [framing(places)], [chances]
    crux, apex = positions[0][:2]
    for masks in maps.swapaxes(0, 1)[: len(OUTLINES)]:
        outline = _ellipse(masks.mean(axis=0), framing)
        if (
            outline is None
            or outline.reach(crux) > 1
            or _share_in_scan(outline, pictures, frames[0][1]) < LEAST_RIM_IN_SCAN
        ):
            positions.append(np.full(OUTLINE_POINTS, np.nan))
        else:
            positions.append(outline.rim(OUTLINE_POINTS, towards=apex - crux))
        confidences.append(np.full(OUTLINE_POINTS, _agreement(masks)))
    found = Sighting(np.concatenate(positions), np.concatenate(confidences))
    found.positions[found.confidences < LEAST_CONFIDENCE] = np.nan
    return found


def _maps(pictures: Pictures, frames: Sequence[tuple[int, Similarity]], framing: Similarity, looks: int) -> np.ndarray:
    """(looks, 9, 40, 40) chances. The looks are shared among the frames, and each is turned or mirrored anew."""
    maps = []
    for look in range(looks):
        frame, motion = frames[(2 * look + 1) * len(frames) // (2 * looks)]
        turns, mirrored = (0, 0, 2, 2, 1, 1, 3, 3)[look % 8], look % 2
        window = np.rot90(_window(pictures, frame, framing.then(motion)), turns)
        logits = _network().run(np.ascontiguousarray(window[:, ::-1] if mirrored else window)[None, None])[0]
        logits = np.rot90(logits[..., ::-1] if mirrored else logits, -turns, axes=(1, 2))
        outlines, points = logits[: len(OUTLINES)], logits[len(OUTLINES) :]
        # A point is in one of the cells or, with a logit of 0, cannot be seen.
        highest = np.maximum(points.max(axis=(1, 2), keepdims=True), 0)
        odds = np.exp(points - highest)
        chances = odds / (odds.sum(axis=(1, 2), keepdims=True) + np.exp(-highest))
        maps.append(np.concatenate([chance_of(outlines), chances]))
    return np.array(maps)


def _window(pictures: Pictures, frame: int, framing: Similarity) -> np.ndarray:
    side = max(round(SOURCE_WIDTH * WINDOW_PX * abs(framing.factor)), 1)
    corner = framing.shift - side * (0.5 + 0.5j)
    source, to_source = pictures.cut(Square(frame, round(corner.real), round(corner.imag), side), SOURCE_PX)
    from_window = Similarity(1, -(WINDOW_PX - 1) * (0.5 + 0.5j)).then(framing).then(to_source)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(source, from_window.matrix, (WINDOW_PX, WINDOW_PX), flags=flags).astype(np.float32)


def _points(maps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each structure's place in the window and its chance. The valves' ends lie on opposite sides of the septum."""
    peaks = list(map(_peak, maps))
    (crux, _), (apex, _) = peaks[:2]
    clockwise = (((CELLS - crux) * np.conj(apex - crux)).imag > 0).reshape(maps.shape[1:])
    mitral, tricuspid = maps[VALVE_ENDS]
    leaning = mitral - tricuspid
    mitral_side = clockwise if leaning[clockwise].sum() > leaning[~clockwise].sum() else ~clockwise
    for index, side in zip(VALVE_ENDS, (mitral_side, ~mitral_side), strict=True):
        peaks[index] = _peak(maps[index] * side)
    places, chances = zip(*peaks, strict=True)
    return np.array(places), np.array(chances)


def _peak(chances: np.ndarray) -> tuple[complex, float]:
    """The middle of the likeliest neighbourhood, by mean shift, and the chance that it holds the point."""
    place = CELLS[cv2.blur(chances, (3, 3)).argmax()]
    reach = NEAR * WINDOW_CHEST_RADIUS_PX
    for _ in range(3):
        weights = chances.ravel() * np.exp(-((np.abs(CELLS - place) / (1.5 * reach)) ** 4)) + 1e-30
        place = weights @ CELLS / weights.sum()
    return place, float(chances.ravel() @ np.clip((reach - np.abs(CELLS - place)) / MAP_STRIDE + 0.5, 0, 1))


def _ellipse(chances: np.ndarray, framing: Similarity) -> Ellipse | None:
    fine = cv2.resize(chances, (2 * WINDOW_PX,) * 2, interpolation=cv2.INTER_CUBIC)
    contours, _ = cv2.findContours((fine > 0.5).astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    if not contours:
        return None
    rim = max(contours, key=len)[:, 0]
    rim = rim[((rim > 0) & (rim < len(fine) - 1)).all(axis=1)]  # the window's edge is not the outline's
    if len(rim) < WINDOW_PX // 2:
        return None
    fitted = Ellipse.through(rim[:, 0] + 1j * rim[:, 1])
    # A contour runs through the last pixels inside, half a pixel short of the edge.
    fitted = replace(fitted, half_length=fitted.half_length + 0.5, half_width=fitted.half_width + 0.5)
    return fitted.mapped(*Similarity(0.5, -(len(fine) - 1) * (0.25 + 0.25j)).then(framing))


def _share_in_scan(outline: Ellipse, pictures: Pictures, motion: Similarity) -> float:
    rim = outline.centre + RIM_MARGIN * (outline.rim(48) - outline.centre)
    return float(pictures.in_scan(motion(rim)).mean())


def _agreement(masks: np.ndarray) -> float:
    """The share of the looks that drew the same outline as all did together, by Laplace's rule of succession."""
    together = masks.mean(axis=0)
    overlaps = np.minimum(masks, together).sum(axis=(1, 2)) / (np.maximum(masks, together).sum(axis=(1, 2)) + 1e-9)
    return (np.count_nonzero(overlaps > SAME_OUTLINE) + 1) / (len(masks) + 2)
