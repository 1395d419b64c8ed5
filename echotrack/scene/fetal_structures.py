"""A fetal track's structures and outlines in the scene, and the anchors that dragging or placing them makes.

Positions are complex, x + iy in x pixels with y down.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from echotrack.measure.fetal_structures import FourChambers
from echotrack.report.colours import CHEST_COLOUR, HEART_COLOUR, LINE_COLOUR, POINT_COLOUR
from echotrack.scene.layers import CLOSED_CURVE, CURVE, POINTS, Figure, Style
from echotrack.scene.reading import Drawing
from echotrack.tracks.fetal import OUTLINE_POINTS, FetalTrack, Outlines, Structures, short_name

POINT_STYLE = Style("structures", POINTS, POINT_COLOUR, glyph_scale=1.5, text_scale=2.4, draggable=True, in_3d=False)
OUTLINE_STYLES = {
    name: Style(f"{name} outline", CLOSED_CURVE, colour, glyph_scale=1.2, draggable=True, in_3d=False)
    for name, colour in (("heart", HEART_COLOUR), ("chest", CHEST_COLOUR))
}
LINE_STYLES = {
    role: Style(title, CURVE, LINE_COLOUR, glyph_scale=1.0, in_3d=False)
    for role, title in (("heartLines", "measured lines"), ("chestLine", "spine line"))
}
UNLABELLED = ("crux", "apex", "base", "spine", "descending_aorta")  # plain from their lines; words would hide the heart
ROLES = ("structures", *OUTLINE_STYLES, *LINE_STYLES)


def strokes(corners: np.ndarray) -> np.ndarray:
    """A path through (..., corners). Slicer thins a line towards a sharp corner, so each stroke stops just short."""
    starts, ends = corners[..., :-1, None], corners[..., 1:, None]
    return (starts + (ends - starts) * np.array([0.02, 0.98])).reshape(*corners.shape[:-1], 2 * corners.shape[-1] - 2)


def drawing(track: FetalTrack, pixel_aspect: float, to_ras: Callable[[np.ndarray], np.ndarray]) -> Drawing:
    frames, structures = track.frame, track.companion("structures")

    def where_whole(paths: np.ndarray) -> dict[int, Figure]:
        whole = np.isfinite(paths).all(axis=1)
        return dict(zip(frames[whole].tolist(), map(Figure, to_ras(paths[whole])), strict=True))

    names = np.array(["" if name in UNLABELLED else short_name(name) for name in structures.names], dtype=object)
    paths = np.array([structures.path(name, frames, pixel_aspect) for name in structures.names]).T
    points = {
        frame: Figure(places[known], tuple(names[known]))
        for frame, places, known in zip(frames.tolist(), to_ras(paths), np.isfinite(paths), strict=False)
        if known.any()
    }
    layers = {"structures": (POINT_STYLE, points)}
    for name, style in OUTLINE_STYLES.items():
        layers[name] = style, where_whole(track.companion("outlines").path(name, frames, pixel_aspect))
    view = FourChambers(track, [], None, pixel_aspect)
    # One path runs out from the crux and back along each line. A line whose end is unknown has no length.
    lines = np.where(np.isfinite(view.heart_lines), view.heart_lines, view.heart_lines[..., :1])
    layers["heartLines"] = LINE_STYLES["heartLines"], where_whole(strokes(lines.reshape(len(frames), 8)))
    layers["chestLine"] = LINE_STYLES["chestLine"], where_whole(view.chest_line)
    return layers


def anchored_positions(track: FetalTrack, pixel_aspect: float) -> dict[int, list[complex]]:
    """On each of the track's frames that has any, the points that a person set."""
    positions: dict[int, list[complex]] = {}
    for table in track.companions.values():
        own = table.rows((table.anchored != "") & np.isin(table.frame, track.frame))
        for frame, x, y in zip(own.frame.tolist(), own.x_px, own.y_px, strict=True):
            positions.setdefault(frame, []).append(complex(x, y * pixel_aspect))
    return positions


def dragged(track: FetalTrack, frame: int, role: str, index: int, pixel: complex) -> FetalTrack:
    """The anchor for a layer's point, dropped at x + iy in the recording's pixels."""
    if role in OUTLINE_STYLES:
        return outline_anchors(frame, role, np.array([pixel]), first=index + 1)
    structures = track.companion("structures")
    shown = set(structures.landmark[(structures.frame == frame) & structures.is_filled("position")])
    return point_anchor(frame, [name for name in structures.names if name in shown][index], pixel)


def point_anchor(frame: int, name: str, pixel: complex) -> FetalTrack:
    point = Structures.from_columns(frame, landmark=name, x_px=pixel.real, y_px=pixel.imag)
    return replace(FetalTrack.from_columns([]), companions={"structures": point.all_anchored()})


def outline_anchors(frame: int, name: str, pixels: np.ndarray, first: int = 1) -> FetalTrack:
    numbers = first + np.arange(len(pixels))
    points = Outlines.from_columns(
        [frame] * len(pixels), contour=name, point=numbers, x_px=pixels.real, y_px=pixels.imag
    )
    return replace(FetalTrack.from_columns([]), companions={"outlines": points.all_anchored()})


def ellipse_through(first: complex, second: complex, side: complex) -> np.ndarray:
    """An outline's points, clockwise from `first`: an axis ends there and at `second`, and `side` gives the width."""
    centre, half_length = (first + second) / 2, (first - second) / 2
    flatness = abs(((side - centre) / half_length).imag)
    angles = np.arange(OUTLINE_POINTS) * 2 * np.pi / OUTLINE_POINTS
    return centre + half_length * (np.cos(angles) + 1j * flatness * np.sin(angles))
