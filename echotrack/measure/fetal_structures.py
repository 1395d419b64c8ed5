"""Measurements from a fetal track's structures and outlines. docs/measurements.md defines them."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property, lru_cache, partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from echotrack.measure.measurement import (
    DEGREES,
    MM,
    MM2,
    PLAIN,
    RATIO,
    Measurement,
    Prominence,
    Summary,
    Unit,
    of_known,
    values_of,
)
from echotrack.tracks.fetal import FOUR_CHAMBERS, OBSCURED, OUTLINE_POINTS, OUTLINES, STRUCTURES, FetalTrack

CURVE_POINTS = 64
# In beats, before end-diastole and after end-systole: the valves turn round a little before or after the marks.
LEAD_IN, LEAD_OUT = 0.2, 0.07
USUAL_SYSTOLE = 0.5
LEAST_KNOWN_SHARE = 0.75  # of a beat's frames, for it to have an excursion
ZOOM_RATIO = 1.2  # of the radius within a clip; beyond it, the scanner was zoomed and one spacing cannot hold
SLIGHT_ZOOM_RATIO = 1.08  # the same, if both the chest and the heart change by as much between end-diastoles
LEAST_BEAT_FRAMES = 7  # with fewer, a valve jumps too far to be followed, and its turning points are missed
VALVES = ("tricuspid_end", "mitral_end")
SPREAD = "The standard deviation between beats. It is not the error, since they share one plane and one set of points."


@cache
def _spline_weights(count: int) -> np.ndarray:
    """(OUTLINE_POINTS, count): the periodic cubic spline through evenly timed points is linear in them."""
    gaps = np.arange(count) * OUTLINE_POINTS / count - np.arange(OUTLINE_POINTS)[:, None]
    gaps = np.abs((gaps + OUTLINE_POINTS / 2) % OUTLINE_POINTS - OUTLINE_POINTS / 2)
    basis = (np.maximum(2 - gaps, 0) ** 3 - 4 * np.maximum(1 - gaps, 0) ** 3) / 6
    return np.linalg.solve(basis[:, :: count // OUTLINE_POINTS], basis)


def closed_curve(points: np.ndarray, count: int = CURVE_POINTS) -> np.ndarray:
    """(..., count) complex: the outline through (..., OUTLINE_POINTS) points. `count` is a multiple of that."""
    return points @ _spline_weights(count)


def _moments(curves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The area and the centroid of each closed curve."""
    following = np.roll(curves, -1, axis=-1)
    triangles = (curves.conj() * following).imag / 2
    area = triangles.sum(axis=-1)
    return np.abs(area), _over(((curves + following) * triangles).sum(axis=-1) / 3, area)


def _circumference(curves: np.ndarray) -> np.ndarray:
    return np.abs(np.roll(curves, -1, axis=-1) - curves).sum(axis=-1)


def _over(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """NaN where points that were dragged onto each other leave nothing to divide by."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(denominator != 0, numerator / denominator, np.nan)


def _range_ratio(sizes: np.ndarray) -> np.ndarray:
    """The large ones over the small ones, less a few outliers."""
    small, large = (np.asarray(of_known(partial(np.percentile, q=share), sizes)) for share in (5, 95))
    return _over(large, small)


class FourChambers:
    """The geometry on each frame of a track. Positions are x + iy in x pixels, with y down; NaN is unknown.

    `beats` are those of its summary. `pixel_aspect`, a pixel's height over its width, serves where there is no spacing.
    """

    def __init__(
        self,
        track: FetalTrack,
        beats: Sequence[Summary],
        mm_per_pixel: Sequence[float] | None,
        pixel_aspect: float = 1.0,
    ) -> None:
        self.track, self._beats, self._mm_per_pixel = track, beats, mm_per_pixel
        self.pixel_aspect = aspect = mm_per_pixel[1] / mm_per_pixel[0] if mm_per_pixel else pixel_aspect
        in_view = np.where(track.view == FOUR_CHAMBERS, 1, np.nan)
        structures, outlines = track.companion("structures"), track.companion("outlines")
        self.points = {name: structures.path(name, track.frame, aspect) * in_view for name in STRUCTURES}
        self.heart, self.chest = (
            closed_curve(outlines.path(name, track.frame, aspect)) * in_view[:, None] for name in OUTLINES
        )
        self.heart_area, _ = _moments(self.heart)
        self.chest_area, self.chest_centre = _moments(self.chest)
        septum = self.points["apex"] - self.points["crux"]
        self.direction = _over(septum, np.abs(septum))

    @classmethod
    def of(cls, track: FetalTrack, summary: Summary) -> "FourChambers":
        recording = summary["recording"]
        return cls(track, summary["beats"], recording["spacing_mm"], recording.get("pixel_aspect") or 1.0)

    @cached_property
    def is_zoomed(self) -> bool:
        rows = [row for row, _ in self.good_beats]
        outlines = [_range_ratio(np.sqrt(areas[rows])) for areas in (self.heart_area, self.chest_area)]
        radii_px = self.track.radius_px[self.track.view == FOUR_CHAMBERS]
        return bool(_range_ratio(radii_px) > ZOOM_RATIO or np.min(outlines) > SLIGHT_ZOOM_RATIO)

    @property
    def mm(self) -> float:
        """For each x pixel."""
        return self._mm_per_pixel[0] if self._mm_per_pixel and not self.is_zoomed else np.nan

    def distance(self, first: str, second: str) -> np.ndarray:
        return np.abs(self.points[first] - self.points[second])

    @cached_property
    def axis_deg(self) -> np.ndarray:
        return np.abs(np.angle(_over(self.direction, self.chest_centre - self.points["spine"]), deg=True))

    @cached_property
    def width_ends(self) -> np.ndarray:
        """(frames, 2): the heart's greatest width across the septum, as a line from one wall to the other."""
        local = self.heart * self.direction.conj()[:, None]
        sides = np.column_stack([local.imag.min(axis=1), local.imag.max(axis=1)])
        widest = np.nan_to_num(local.imag)
        level = np.take_along_axis(local.real, np.column_stack([widest.argmin(axis=1), widest.argmax(axis=1)]), axis=1)
        return (level.mean(axis=1, keepdims=True) + 1j * sides) * self.direction[:, None]

    @cached_property
    def width(self) -> np.ndarray:
        return np.abs(np.diff(self.width_ends)[:, 0])

    @cached_property
    def heart_lines(self) -> np.ndarray:
        """(frames, 4, 2): from the crux to the apex, the base and the end of each valve."""
        ends = np.column_stack([self.points[name] for name in ("apex", "base", *VALVES)])
        return np.stack(np.broadcast_arrays(self.points["crux"][:, None], ends), axis=-1)

    @property
    def chest_line(self) -> np.ndarray:
        """(frames, 2): from the spine through the chest's centre, to the front of the chest."""
        spine = self.points["spine"]
        forwards = _over(self.chest_centre - spine, np.abs(self.chest_centre - spine))
        return np.column_stack([spine, self.chest_centre + forwards * np.sqrt(self.chest_area / np.pi)])

    def depth(self, valve: str) -> np.ndarray:
        """How far a valve's outer end lies from the apex, along the heart's long axis."""
        axis = self.points["apex"] - self.points["base"]
        direction = np.where(np.isfinite(axis), _over(axis, np.abs(axis)), self.direction)
        return ((self.points["apex"] - self.points[valve]) * direction.conj()).real

    def ventricle_length(self, valve: str) -> np.ndarray:
        return np.abs(self.points["apex"] - (self.points["crux"] + self.points[valve]) / 2)

    @cached_property
    def good_beats(self) -> list[tuple[int, np.ndarray]]:
        """Each regular beat that is seen plainly: the row of its end-diastole, and the rows of its excursion."""
        track, beats = self.track, []
        plain = (track.view == FOUR_CHAMBERS) & (track.visible != OBSCURED)
        for beat in self._beats:
            elapsed = (track.frame - beat["end_diastole_frame"]) / beat["length_frames"]
            start = np.flatnonzero(elapsed == 0)
            systole = next(iter(elapsed[track.frame == beat["end_systole_frame"]]), USUAL_SYSTOLE)
            if len(start) and not beat["irregular"] and plain[(elapsed >= 0) & (elapsed <= systole)].all():
                beats.append((int(start[0]), np.flatnonzero((elapsed >= -LEAD_IN) & (elapsed <= systole + LEAD_OUT))))
        return beats

    @cached_property
    def measured_rows(self) -> np.ndarray:
        """The good beats' end-diastoles. Without any, the frame that shows most, as near end-diastole as may be."""
        known = np.isfinite(np.column_stack([*self.points.values(), self.heart_area, self.chest_area])).sum(axis=1)
        rows = [row for row, _ in self.good_beats if known[row]]
        if rows or not known.any():
            return np.array(rows, dtype=int)
        merit = known + np.nan_to_num(np.cos(self.track.phase_rad)) + np.nan_to_num(self.track.confidence) / 2
        return np.argmax(np.where(known > 0, merit, -np.inf), keepdims=True)

    @cached_property
    def shown_row(self) -> int | None:
        """The measured frame that is most like the others."""
        values = np.column_stack([self.axis_deg, self.heart_area, self.chest_area, self.width])[self.measured_rows]
        usual = np.array([of_known(np.median, column) for column in values.T])
        departures = np.nan_to_num(np.abs(_over(values, usual) - 1), nan=1).sum(axis=1)
        return int(self.measured_rows[departures.argmin()]) if len(departures) else None

    @property
    def has_too_few_frames(self) -> bool:
        return of_known(np.median, [beat["length_frames"] for beat in self._beats]) < LEAST_BEAT_FRAMES

    def excursions(self, valve: str) -> np.ndarray:
        """For each good beat, in x pixels."""
        whole = self.depth(valve) * (np.nan if self.has_too_few_frames else 1)
        depths = [whole[rows] for _, rows in self.good_beats]
        return np.array(
            [of_known(np.ptp, depth) if np.isfinite(depth).mean() >= LEAST_KNOWN_SHARE else np.nan for depth in depths]
        )

    def excursion_shares(self, valve: str) -> np.ndarray:
        return _over(self.excursions(valve), self.ventricle_length(valve)[[row for row, _ in self.good_beats]])

    def travel(self, valve: str) -> np.ndarray:
        """On each frame, how far a valve's end has come towards the apex from its usual place at end-diastole."""
        return of_known(np.median, self.depth(valve)[self.measured_rows]) - self.depth(valve)

    def travel_share(self, valve: str) -> np.ndarray:
        length = of_known(np.median, self.ventricle_length(valve)[self.measured_rows])
        return _over(self.travel(valve), np.asarray(length))


Values = Callable[[FourChambers], np.ndarray]
PANEL, REPORT = Prominence.PANEL, Prominence.REPORT


class Quantity(NamedTuple):
    """A measurement, before it is gathered over the beats."""

    stem: str
    title: str
    unit: Unit
    prominence: Prominence
    definition: str
    values: Values


# fmt: off
ON_EACH_FRAME = [
    Quantity("cardiac_axis", "Cardiac axis", DEGREES, PANEL,
             "The angle between the line from crux to apex and the line from the spine through the chest's centre.",
             attrgetter("axis_deg")),
    Quantity("cardiothoracic_area_ratio", "Heart to chest, area", RATIO, PANEL,
             "The area of the heart's outline over the chest's.",
             lambda view: _over(view.heart_area, view.chest_area)),
    Quantity("cardiothoracic_circumference_ratio", "Heart to chest, circumference", RATIO, REPORT,
             "The length of the heart's outline over the chest's.",
             lambda view: _over(_circumference(view.heart), _circumference(view.chest))),
    Quantity("heart_length", "Heart length", MM, REPORT, "From base to apex.",
             lambda view: view.distance("base", "apex") * view.mm),
    Quantity("heart_width", "Heart width", MM, REPORT, "The greatest width of the heart's outline, across the septum.",
             lambda view: view.width * view.mm),
    Quantity("heart_area", "Heart area", MM2, REPORT, "Within the heart's outline.",
             lambda view: view.heart_area * view.mm**2),
    Quantity("sphericity_index", "Sphericity", RATIO, PANEL, "The heart's length over its width.",
             lambda view: _over(view.distance("base", "apex"), view.width)),
    Quantity("mitral_width", "Mitral width", MM, REPORT, "From the crux to the mitral valve's outer end.",
             lambda view: view.distance("crux", "mitral_end") * view.mm),
    Quantity("tricuspid_width", "Tricuspid width", MM, REPORT, "From the crux to the tricuspid valve's outer end.",
             lambda view: view.distance("crux", "tricuspid_end") * view.mm),
    Quantity("tricuspid_mitral_ratio", "Tricuspid to mitral width", RATIO, REPORT, "One width over the other.",
             lambda view: _over(view.distance("crux", "tricuspid_end"), view.distance("crux", "mitral_end"))),
]
IN_EACH_BEAT = [
    Quantity("tapse", "TAPSE", MM, PANEL, "How far the tricuspid valve's outer end moves towards the apex in systole.",
             lambda view: view.excursions("tricuspid_end") * view.mm),
    Quantity("mapse", "MAPSE", MM, PANEL, "How far the mitral valve's outer end moves towards the apex in systole.",
             lambda view: view.excursions("mitral_end") * view.mm),
    Quantity("tapse_share", "TAPSE over ventricle", RATIO, REPORT,
             "TAPSE over the distance from the middle of the tricuspid valve to the apex at end-diastole.",
             lambda view: view.excursion_shares("tricuspid_end")),
    Quantity("mapse_share", "MAPSE over ventricle", RATIO, REPORT,
             "MAPSE over the distance from the middle of the mitral valve to the apex at end-diastole.",
             lambda view: view.excursion_shares("mitral_end")),
]
# fmt: on


def _over_beats(quantity: Quantity) -> list[Measurement[FourChambers]]:
    """A value's median and spread, and how many beats they rest on."""
    stem, title, unit, prominence, definition, _ = quantity
    values = lru_cache(maxsize=1)(quantity.values)  # the median, the spread and the count all ask

    def count(view: FourChambers) -> int | None:
        known = int(np.isfinite(values(view)).sum())
        return (known if view.good_beats else 0) if known else None

    def spread(view: FourChambers) -> float:
        return of_known(lambda known: np.std(known, ddof=1) if len(known) > 1 else np.nan, values(view))

    def spread_in_words(summary: Summary) -> str:
        beats, sd = summary.get(f"{stem}_beat_count"), summary.get(f"{stem}_sd{unit.suffix}")
        if sd is None:
            return "" if beats is None else "one beat" if beats else "one frame"
        decimals = unit.shown_decimals + 1
        return f"{beats} beats, SD {sd:.{decimals}f}" if round(sd, decimals) else f"{beats} beats, all alike"

    return [
        Measurement(
            stem,
            title,
            unit,
            definition,
            lambda view: of_known(np.median, values(view)),
            prominence=prominence,
            sd=spread,
            uncertainty=SPREAD,
            spread_in_words=spread_in_words,
        ),
        Measurement(f"{stem}_beat_count", f"{title}: beats", PLAIN, "The beats measured; 0 for a single frame.", count),
    ]


def _at_end_diastole(quantity: Quantity) -> Quantity:
    return quantity._replace(values=lambda view: quantity.values(view)[view.measured_rows])


MEASUREMENTS: list[Measurement[FourChambers]] = [
    *(one for quantity in ON_EACH_FRAME for one in _over_beats(_at_end_diastole(quantity))),
    *(one for quantity in IN_EACH_BEAT for one in _over_beats(quantity)),
    Measurement(
        "measured_frame",
        "Measured frame",
        PLAIN,
        "The end-diastole whose measurements are most like the other beats'.",
        lambda view: None if view.shown_row is None else view.track.frame[view.shown_row],
    ),
]


def summarise(view: FourChambers) -> dict[str, Any]:
    """The structures' part of `summary.json`."""
    values = values_of(MEASUREMENTS, view)
    return values | {
        "measured_frames": view.track.frame[view.measured_rows].tolist(),
        "unknown": {one.name: _why_unknown(one, view) for one in MEASUREMENTS if one.sd and values[one.name] is None},
    }


def _why_unknown(measurement: Measurement[FourChambers], view: FourChambers) -> str:
    rows = view.measured_rows
    if FOUR_CHAMBERS not in view.track.view:
        return "No frame shows the four-chamber view."
    if len(rows) == 0:
        return "No structures were found or placed."
    is_excursion = measurement.stem in (one.stem for one in IN_EACH_BEAT)
    if is_excursion and not view.good_beats:
        return "It takes a whole, regular beat in the four-chamber view."
    if is_excursion and view.has_too_few_frames:
        return f"It takes at least {LEAST_BEAT_FRAMES} frames a beat."
    if measurement.unit in (MM, MM2) and view.is_zoomed:
        return "The zoom changes within the clip, so one spacing cannot hold. Track the frames of one zoom."
    if measurement.unit in (MM, MM2) and np.isnan(view.mm):
        return "The spacing is unknown."
    if measurement.stem.startswith(("cardiac_axis", "cardiothoracic")) and np.isnan(view.chest_area[rows]).all():
        return "Too little of the chest is in view to outline it."
    return "A structure that it rests on is out of view, in shadow or unclear. It can be placed by hand."


def per_frame(view: FourChambers) -> dict[str, np.ndarray]:
    """The structures' columns of `frames.csv`, each with a value for each row of the track."""
    columns = {one.stem + one.unit.suffix: one.values(view) for one in ON_EACH_FRAME}
    for valve in VALVES:
        stem = valve.replace("_end", "_excursion")
        columns |= {f"{stem}_mm": view.travel(valve) * view.mm, f"{stem}_share": view.travel_share(valve)}
    return {name: values.round(3) for name, values in columns.items()}
