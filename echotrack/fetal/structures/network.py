"""The bundled network's looks at a four-chamber view. Positions are as in `tissue`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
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
WINDOW_CHEST_RADIUS_PX, WINDOW_HEART_RADIUS_PX = 60, 46  # in a wide look, and in a close one
SOURCE_PX = 288  # a window is cut from a picture 1.2 times as fine and 1.5 times as wide, so that it may be turned
SOURCE_WIDTH = 1.5
USUAL_CHEST_RADII = 2.1  # in heart radii, with a margin for a chest whose centre is not yet known
CHEST_RADII_LIMITS, HEART_RADII_LIMITS = (1.2, 3.5), (0.6, 1.6)  # of an outline that frames a look, in tracked radii
NEAR = 0.2  # heart radii. A point's confidence is the chance that it lies so near
PEAK_REACHES = 3  # times `NEAR`; cells further from a map's peak have no say in its place
LEAST_CONFIDENCE = 0.2
# On FOCUS's validation stills the network draws hearts 5% smaller in area than their authors did, and chests true.
HEART_ENLARGEMENT = 1.02  # in length
SAME_OUTLINE = 0.85  # overlap, as intersection over union
# For each outline: how far out its rim is tried, and the share of that which must be in the scan. A heart that is cut
# is drawn shrunk into the picture, so it needs room. The ribs' shadows hide the chest's rim itself.
ROOM_IN_SCAN = ((1.05, 0.9), (0.9, 0.65))
EDGE_CLEARANCE = 0.12  # radii. A point that lies beyond the scan's edge tends to be put just inside it
VALVE_ENDS = [STRUCTURES.index("mitral_end"), STRUCTURES.index("tricuspid_end")]
CRUX, APEX, BASE = map(STRUCTURES.index, ("crux", "apex", "base"))
HEART, CHEST = map(OUTLINES.index, ("heart", "chest"))
IN_CHEST = [STRUCTURES.index("spine"), STRUCTURES.index("descending_aorta")]  # a close look may miss them
_STEPS = np.arange(WINDOW_PX // MAP_STRIDE) * MAP_STRIDE + (MAP_STRIDE - WINDOW_PX) / 2
CELLS = (_STEPS + 1j * _STEPS[:, None]).ravel()  # from the window's middle


class Sighting(NamedTuple):
    """(23,) each: the structures, then the points of each outline. A position is NaN where it is unknown."""

    positions: np.ndarray
    confidences: np.ndarray


class Looks(NamedTuple):
    """The network's maps of one window: (looks, 9, 40, 40) chances, for the outlines and then the points."""

    maps: np.ndarray
    framing: Similarity  # from `CELLS` to the scene

    def outline(self, index: int, enlargement: float = 1.0) -> Ellipse | None:
        found = _ellipse(self.maps[:, index].mean(axis=0), self.framing)
        return found and found.mapped(enlargement, (1 - enlargement) * found.centre)

    def points(self, radius: float) -> Sighting:
        places, chances = _points(self.maps[:, len(OUTLINES) :].mean(axis=0), NEAR * radius / abs(self.framing.factor))
        return Sighting(self.framing(places), chances)

    def joined_by(self, other: "Looks") -> "Looks":
        """With those of a wider window, as this one would show them."""
        from_cells = Similarity(MAP_STRIDE, CELLS[0])
        to_other = from_cells.then(self.framing).then(other.framing.inverse).then(from_cells.inverse)
        size, flags = self.maps.shape[2:], cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        maps = np.array(
            [[cv2.warpAffine(one, to_other.matrix, size, flags=flags) for one in look] for look in other.maps]
        )
        maps[:, len(OUTLINES) :] *= abs(to_other.factor) ** 2
        return Looks(np.concatenate([self.maps, maps]), self.framing)


@cache
def _network() -> OnnxNetwork:
    return OnnxNetwork(MODEL)


def sighting(
    pictures: Pictures, frames: Sequence[tuple[int, Similarity]], centre: complex, radius: float, looks: int
) -> Sighting:
    """What several frames of one scene show together. Each comes with the motion from that scene to itself.

    `centre` and `radius` are the heart's. A first look finds the chest, which frames `looks` wide ones. They find the
    heart, which frames as many close ones: those have more detail, and no chest to guess the heart's size from.
    """
    look = partial(_looks, pictures, frames)
    chest_frame, heart_frame = Ellipse.circle(centre, USUAL_CHEST_RADII * radius), Ellipse.circle(centre, radius)
    first = look(chest_frame, WINDOW_CHEST_RADIUS_PX, 1)
    chest_frame = _plausible(first.outline(CHEST), centre, np.multiply(CHEST_RADII_LIMITS, radius)) or chest_frame
    wide = look(chest_frame, WINDOW_CHEST_RADIUS_PX, looks)
    heart_frame = _plausible(wide.outline(HEART), centre, np.multiply(HEART_RADII_LIMITS, radius)) or heart_frame
    close = look(heart_frame, WINDOW_HEART_RADIUS_PX, looks).joined_by(wide)

    places, chances = close.points(radius)
    places[IN_CHEST], chances[IN_CHEST] = (values[IN_CHEST] for values in wide.points(radius))
    crux, septum = places[CRUX], places[APEX] - places[CRUX]
    outlines, to_frame = (close.outline(HEART, HEART_ENLARGEMENT), wide.outline(CHEST)), frames[0][1]
    heart, chest = (
        one if one and one.reach(crux) < 1 and _has_room(one, *room, pictures, to_frame) else None
        for one, room in zip(outlines, ROOM_IN_SCAN, strict=True)
    )
    agreements = _agreement(close.maps[:, HEART]), _agreement(wide.maps[:, CHEST])
    if heart and septum and agreements[HEART] >= LEAST_CONFIDENCE:
        # Little marks the base but the septum's line and the wall, which are both known better.
        places[BASE] = heart.crossings(crux, septum)[1]
        chances[BASE] = min(chances[CRUX], chances[APEX], agreements[HEART])
    around = places[:, None] + Ellipse.circle(0, EDGE_CLEARANCE * radius).rim(8)
    places[~pictures.in_scan(to_frame(around)).all(axis=1)] = np.nan
    rims = [one.rim(OUTLINE_POINTS, septum) if one else np.full(OUTLINE_POINTS, np.nan) for one in (heart, chest)]
    found = Sighting(np.concatenate([places, *rims]), np.append(chances, np.repeat(agreements, OUTLINE_POINTS)))
    found.positions[found.confidences < LEAST_CONFIDENCE] = np.nan
    return found


def _plausible(outline: Ellipse | None, centre: complex, limits: np.ndarray) -> Ellipse | None:
    """The circle that frames an outline, with its radius within `limits`, if it lies round the tracked heart."""
    if outline is None or abs(outline.centre - centre) > outline.radius:
        return None
    return Ellipse.circle(outline.centre, float(np.clip(outline.radius, *limits)))


def _looks(
    pictures: Pictures, frames: Sequence[tuple[int, Similarity]], around: Ellipse, radius_px: float, looks: int
) -> Looks:
    """The looks are shared among the frames, and each is turned or mirrored anew."""
    framing = Similarity(around.radius / radius_px, around.centre)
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
    return Looks(np.array(maps), framing)


def _window(pictures: Pictures, frame: int, framing: Similarity) -> np.ndarray:
    side = max(round(SOURCE_WIDTH * WINDOW_PX * abs(framing.factor)), 1)
    corner = framing.shift - side * (0.5 + 0.5j)
    source, to_source = pictures.cut(Square(frame, round(corner.real), round(corner.imag), side), SOURCE_PX)
    from_window = Similarity(1, -(WINDOW_PX - 1) * (0.5 + 0.5j)).then(framing).then(to_source)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(source, from_window.matrix, (WINDOW_PX, WINDOW_PX), flags=flags).astype(np.float32)


def _points(maps: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """Each structure's place in the window and its chance. The valves' ends lie on opposite sides of the septum."""
    peaks = [_peak(chances, reach) for chances in maps]
    (crux, _), (apex, _) = peaks[:2]
    clockwise = (((CELLS - crux) * np.conj(apex - crux)).imag > 0).reshape(maps.shape[1:])
    mitral, tricuspid = maps[VALVE_ENDS]
    leaning = mitral - tricuspid
    mitral_side = clockwise if leaning[clockwise].sum() > leaning[~clockwise].sum() else ~clockwise
    for index, side in zip(VALVE_ENDS, (mitral_side, ~mitral_side), strict=True):
        # Either map says where a valve's end lies, but only its own says that it has this name.
        peaks[index] = _peak((mitral + tricuspid) * side, reach)[0], _peak(maps[index] * side, reach)[1]
    places, chances = zip(*peaks, strict=True)
    return np.array(places), np.array(chances)


def _peak(chances: np.ndarray, reach: float) -> tuple[complex, float]:
    """The middle of the likeliest neighbourhood, by mean shift, and the chance that it holds the point."""
    place = CELLS[cv2.blur(chances, (3, 3)).argmax()]
    around = np.abs(CELLS - place) < PEAK_REACHES * reach + MAP_STRIDE
    cells, chances = CELLS[around], chances.ravel()[around]
    for _ in range(3):
        weights = chances * np.exp(-((np.abs(cells - place) / (1.5 * reach)) ** 4)) + 1e-30
        place = weights @ cells / weights.sum()
    return place, float(chances @ np.clip((reach - np.abs(cells - place)) / MAP_STRIDE + 0.5, 0, 1))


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


def _has_room(outline: Ellipse, reach: float, least_share: float, pictures: Pictures, motion: Similarity) -> bool:
    rim = outline.centre + reach * (outline.rim(48) - outline.centre)
    return bool(pictures.in_scan(motion(rim)).mean() >= least_share)


def _agreement(masks: np.ndarray) -> float:
    """The share of the looks that drew the same outline as all did together, by Laplace's rule of succession."""
    together = masks.mean(axis=0)
    overlaps = np.minimum(masks, together).sum(axis=(1, 2)) / (np.maximum(masks, together).sum(axis=(1, 2)) + 1e-9)
    return (np.count_nonzero(overlaps > SAME_OUTLINE) + 1) / (len(masks) + 2)
