"""The structures on a page: drawn on each frame, with the lines that were measured, and the valves' excursion."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from echotrack.measure.fetal_structures import MEASUREMENTS, VALVES, FourChambers
from echotrack.measure.measurement import Summary
from echotrack.report import charts, drawing
from echotrack.report.colours import ANCHOR_COLOUR, CHEST_COLOUR, HEART_COLOUR, LINE_COLOUR, POINT_COLOUR
from echotrack.report.parts import Figure, PageParts
from echotrack.tracks import FetalTrack
from echotrack.tracks.fetal import short_name

COLOURS = [(POINT_COLOUR, "structure"), (HEART_COLOUR, "heart's outline"), (CHEST_COLOUR, "chest's outline")]
VALVE_INKS = (charts.INK, "#d95f02")
LINES = (
    "The axis is the angle between the line from the crux to the apex and the line from the spine through the "
    "chest's centre. MV and TV are the outer ends of the mitral and tricuspid valves, and DAo the descending aorta."
)


class StructureDrawing:
    """`to_picture` takes (..., 2) pixels of the recording to those of the picture."""

    def __init__(self, track: FetalTrack, pixel_aspect: float, to_picture: Callable[[np.ndarray], np.ndarray]) -> None:
        self._view, self._to_picture = FourChambers(track, [], None, pixel_aspect), to_picture
        structures = track.companion("structures")
        self._points = structures.rows(structures.is_filled("position"))

    def draw(self, picture: np.ndarray, row: int) -> None:
        """The outlines and points of a row of the track."""
        for curve, colour in ((self._view.chest[row], CHEST_COLOUR), (self._view.heart[row], HEART_COLOUR)):
            if np.isfinite(curve).all():
                drawing.polyline(picture, self._pixels(np.append(curve, curve[0])), colour, 1)
        for _, place, is_anchored in self._named_points(row):
            drawing.circle(picture, place, 3.5, (0, 0, 0), -1)
            drawing.circle(picture, place, 2.5, ANCHOR_COLOUR if is_anchored else POINT_COLOUR, -1)

    def measured(self, picture: np.ndarray, frame: int) -> Figure:
        """The same on a clean picture, with names and with every line that a measurement rests on."""
        view, row = self._view, self._view.track.frame.tolist().index(frame)
        for line in (*view.heart_lines[row], view.width_ends[row], view.chest_line[row]):
            if np.isfinite(line).all():
                drawing.polyline(picture, self._pixels(line), LINE_COLOUR, 1)
        self.draw(picture, row)
        for name, place, _ in self._named_points(row):
            drawing.label(picture, (place[0] + 6, place[1] - 6), short_name(name), POINT_COLOUR)
        return Figure("Measured frame", picture, LINES, frame)

    def _named_points(self, row: int) -> list[tuple[str, np.ndarray, bool]]:
        points = self._points
        own = np.flatnonzero(points.frame == self._view.track.frame[row])
        places = self._to_picture(np.column_stack([points.x_px[own], points.y_px[own]]))
        return list(zip(points.landmark[own], places, points.anchored[own] != "", strict=True))

    def _pixels(self, positions: np.ndarray) -> np.ndarray:
        return self._to_picture(np.column_stack([positions.real, positions.imag / self._view.pixel_aspect]))


def with_structures(
    parts: PageParts, measured: Figure, view: FourChambers, frames: np.ndarray, summary: Summary
) -> PageParts:
    """`parts`, and what the structures add to a page."""
    spreads = {one.name: one.spread_in_words(summary) for one in MEASUREMENTS if one.spread_in_words}
    return replace(
        parts,
        figures=[measured, *parts.figures],
        charts=[*parts.charts, *_excursion_charts(view, frames)],
        colours=[*parts.colours, *COLOURS],
        remarks={**parts.remarks, **spreads},
        methods=" ".join([parts.methods, *_methods(view)]),
    )


def _methods(view: FourChambers) -> list[str]:
    structures = view.track.companion("structures")
    if (structures.anchored[structures.is_filled("position")] != "").all():
        return ["The four-chamber structures were placed by a person."]
    sentences = ["A further network placed the four-chamber structures and the outlines of the heart and chest."]
    if view.good_beats:
        sentences.append(
            "They were followed through the beat by optical flow on a phase-averaged beat. Sizes were measured at "
            "end-diastole and valve excursions over systole, and are given as medians over the regular beats."
        )
    return sentences


def _excursion_charts(view: FourChambers, frames: np.ndarray) -> list[charts.Chart]:
    """One chart, or none where no valve was followed."""
    is_in_mm = np.isfinite(view.mm)
    curves = [view.travel(valve) * view.mm if is_in_mm else 100 * view.travel_share(valve) for valve in VALVES]
    if np.isfinite(curves).sum(axis=1).max() < 2:
        return []
    axes = charts.over_frames(frames, "mm" if is_in_mm else "% of ventricle", 2.0)
    for valve, curve, ink in zip(VALVES, curves, VALVE_INKS, strict=True):
        axes.plot(view.track.frame, curve, color=ink, linewidth=1.3, label=valve.removesuffix("_end"))
    measured = view.track.frame[view.measured_rows]
    axes.plot(measured, np.zeros(len(measured)), "|", color="#555555", markersize=9, label="measured frame")
    explanation = "How far each valve's outer end has come towards the apex. TAPSE and MAPSE are the rise in systole."
    return [charts.chart("Valve excursion", axes, explanation)]
