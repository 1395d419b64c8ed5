"""The measurements of a 3D track, each declared once. docs/tee-method.md says how they are made."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from echotrack.measure.measurement import (
    DEGREES,
    MM,
    MM2,
    MM_S,
    PLAIN,
    RATIO,
    Measurement,
    Prominence,
    Unit,
    of_known,
    rounded,
    values_of,
)
from echotrack.measure.runs import consecutive
from echotrack.measure.tee_beats import Beat
from echotrack.measure.tee_landmarks import DOUBTFUL_CONFIDENCE
from echotrack.measure.tee_root import Root, curve_stem, further_landmarks, pairs
from echotrack.methods import KEY_FRAMES
from echotrack.tracks import HINGES, LandmarkTrack
from echotrack.tracks.landmarks import ANNULUS, JUNCTION, OUTFLOW_TRACT, SINUSES, TRACED

SD = "One standard uncertainty: from each point's own, and at a key frame also from the scatter between beats."
PERCENT = Unit("_percent", "%", 0)
CURVE_TITLES = {
    ANNULUS: "Annulus",
    OUTFLOW_TRACT: "Outflow tract",
    SINUSES: "Sinuses",
    JUNCTION: "Sinotubular junction",
}
_CURVE_PLACES = {
    ANNULUS: "the blood's edge in the plane of the hinges",
    OUTFLOW_TRACT: "the blood's edge 4 mm below the annulus",
    SINUSES: "the blood's edge where the sinuses are widest",
    JUNCTION: "the blood's edge at the waist above the sinuses",
}
_FEWEST_SYSTOLIC_INTERVALS = 3  # with fewer, a frame spans half of systole
TABLES, REPORT, PANEL, HEADLINE = Prominence

NO_SIDE = (
    "The ventricle's side could not be told from the anatomy or the leaflets, so there are no key frames. "
    "Mark end-diastole and end-systole."
)
NO_BEAT = "The root's motion shows no systole, so there are no key frames. If the recording has one, mark its frames."
TOO_FEW_VOLUMES = (
    "The volume rate is too low to tell end-diastole from mid-systole with confidence: systole spans fewer than "
    "three intervals."
)


class Series(NamedTuple):
    """A measurement that changes through the beat: a column of `Root`."""

    stem: str
    title: str
    unit: Unit
    definition: str

    def values(self, root: Root) -> tuple[np.ndarray, np.ndarray]:
        """Its column and that of its uncertainty."""
        unknown = np.full(len(root.landmarks.frames), np.nan)
        value, sd = (root.columns.get(self.stem + part + self.unit.suffix, unknown) for part in ("", "_sd"))
        return value, sd

    def at(self, key: str, prominence: Prominence = TABLES) -> Measurement[Root]:
        def pick(root: Root) -> tuple[float, float]:
            (value, sd), row = self.values(root), root.key_rows[key]
            if row is None:
                return np.nan, np.nan
            beats = value[[own for beat in root.beats if (own := getattr(beat, key)) is not None]]
            beats = beats[np.isfinite(beats)]
            return value[row], np.hypot(sd[row], np.std(beats, ddof=1) if len(beats) > 1 else 0)

        return self._taken(f"{key}_{self.stem}", f"{self.title}, {key.replace('_', '-')}", pick, prominence)

    def mean(self, prominence: Prominence = TABLES) -> Measurement[Root]:
        """All frames share an error, so its mean is the mean's error."""

        def pick(root: Root) -> tuple[float, float]:
            value, sd = self.values(root)
            return of_known(np.mean, value), of_known(np.mean, sd)

        return self._taken(f"mean_{self.stem}", f"{self.title}, mean", pick, prominence)

    def peak(self, stem: str, title: str, prominence: Prominence) -> Measurement[Root]:
        def pick(root: Root) -> tuple[float, float]:
            value, sd = self.values(root)
            return (np.nanmax(value), sd[np.nanargmax(value)]) if np.isfinite(value).any() else (np.nan, np.nan)

        return self._taken(stem, title, pick, prominence)

    def change(self, prominence: Prominence = TABLES) -> Measurement[Root]:
        def percent(root: Root) -> float:
            value = self.values(root)[0]
            if root.key_rows["end_systole"] is None:
                return np.nan
            return 100 * (np.nanmax(value) / np.nanmin(value) - 1) if np.isfinite(value).sum() > 1 else np.nan

        definition = f"The greatest value over the least, less 100%. {self.definition}"
        title = f"{self.title}, change through the beat"
        return Measurement(
            f"{self.stem}_change", title, PERCENT, definition, percent, decimals=1, prominence=prominence
        )

    def _taken(
        self, stem: str, title: str, pick: Callable[[Root], tuple[float, float]], prominence: Prominence
    ) -> Measurement[Root]:
        value, sd = (lambda root: pick(root)[0]), (lambda root: pick(root)[1])
        return Measurement(stem, title, self.unit, self.definition, value, sd=sd, uncertainty=SD, prominence=prominence)


DIAMETER = Series("hinge_circle_diameter", "Hinge-circle diameter", MM, "Of the circle through the three hinges.")
EXCURSION = Series(
    "excursion", "Excursion", MM, "The mean motion from end-diastole towards the ventricle, less the probe's drift."
)
TILT = Series("tilt", "Tilt", DEGREES, "Of the landmarks' plane or line, from end-diastole.")
VELOCITY = Series("velocity", "Velocity", MM_S, "Towards the ventricle. It needs frames at most 70 ms apart.")
# Of any closed curve: the end of its name and title, its unit, and what it is.
_CURVE_SIZES = (
    ("area", "area", MM2, "The area within {}, in the plane that fits it best."),
    ("perimeter", "perimeter", MM, "The length of {}."),
    ("min_diameter", "shortest diameter", MM, "The least width of {}, between parallel lines."),
    ("max_diameter", "longest diameter", MM, "The greatest width of {}, between parallel lines."),
    ("area_derived_diameter", "area-derived diameter", MM, "Of the circle with the area of {}."),
    ("perimeter_derived_diameter", "perimeter-derived diameter", MM, "Of the circle with the length of {}."),
    ("ellipticity", "ellipticity", RATIO, "The longest diameter over the shortest, of {}."),
)


def curve_sizes(name: str) -> list[Series]:
    """Area, perimeter, the shortest and longest diameter, the two derived diameters, and ellipticity."""
    title, place = CURVE_TITLES.get(name, f"Curve {name}"), _CURVE_PLACES.get(name, "the user's closed curve")
    return [
        Series(f"{curve_stem(name)}_{stem}", f"{title} {words}", unit, definition.format(place))
        for stem, words, unit, definition in _CURVE_SIZES
    ]


def landmark_sizes(names: Sequence[str]) -> list[Series]:
    titles = [name[:1].upper() + name[1:] for name in names]
    distances = [
        Series(
            f"{names[a]}_{names[b]}_distance", f"{titles[a]} to {names[b]}", MM, "The distance between two landmarks."
        )
        for a, b in pairs(names)
    ]
    heights = [
        Series(f"{names[n]}_height", f"{titles[n]} height", MM, "Above the plane of the hinges, towards the aorta.")
        for n in further_landmarks(names)
    ]
    return [DIAMETER, *heights, *distances]


def main_curve(contours: Sequence[str]) -> str | None:
    """The one to show first: a person who draws a curve wants that measured."""
    return next((name for name in contours if name not in TRACED), ANNULUS if ANNULUS in contours else None)


def sizes(landmarks: Sequence[str], contours: Sequence[str]) -> dict[Series, Prominence]:
    """Every size, and where it is shown. The traced curves' are always there, so that a cohort's columns match."""
    drawn = [name for name in contours if name not in TRACED]
    main = main_curve(contours)
    shown: dict[Series, Prominence] = {}
    for name in (*drawn, ANNULUS):
        first = (HEADLINE, PANEL, PANEL, PANEL) if name == main else (REPORT if name in contours else TABLES,) * 4
        shown |= dict(zip(curve_sizes(name), (*first, *[min(first[1], REPORT)] * 3), strict=True))
    for name in (OUTFLOW_TRACT, SINUSES, JUNCTION):
        area, _, shortest, longest, derived, *_ = curve_sizes(name)
        shown |= {area: TABLES, shortest: TABLES, longest: TABLES, derived: REPORT if name in contours else TABLES}
    for number, size in enumerate(landmark_sizes(landmarks)):
        if size is DIAMETER:
            shown[size] = TABLES if len(landmarks) < len(HINGES) else PANEL if main else HEADLINE
        else:
            shown[size] = TABLES if number > 12 else REPORT if main or number > 3 else PANEL
    return shown


def measurements(
    landmarks: Sequence[str], contours: Sequence[str] = (), *, has_systole: bool = True
) -> list[Measurement[Root]]:
    """Clinicians measure at mid-systole. Where that is not known, the mean stands in."""
    declared: list[Measurement[Root]] = [
        Measurement(
            "found", "Root found", PLAIN, "Whether any frame has a landmark or a curve.", lambda root: root.found
        )
    ]
    for size, shown in sizes(landmarks, contours).items():
        declared.append(size.mean(TABLES if has_systole else shown))
        declared += [size.at(key, shown if has_systole and key == "mid_systole" else TABLES) for key in KEY_FRAMES]
    for name in (*(name for name in contours if name not in TRACED), ANNULUS):
        area, *others = curve_sizes(name)
        declared += [area.change(REPORT if name in contours else TABLES), *(size.change() for size in others)]
    excursion_title = "Excursion"
    if landmarks and set(contours) - set(TRACED):  # or it would pass for that of the user's own curve
        excursion_title = "Aortic hinges' excursion" if ANNULUS in contours else "Landmarks' excursion"
    # fmt: off
    return [
        *declared,
        EXCURSION.peak("excursion", excursion_title, HEADLINE),
        TILT.peak("max_tilt", "Greatest tilt", REPORT),
        VELOCITY.peak("peak_velocity", "Peak velocity", REPORT),
        *(series.at(key) for key in KEY_FRAMES for series in (EXCURSION, TILT)),
        *(Measurement(f"{key}_frame", f"Frame of {key.replace('_', '-')}", PLAIN, "Proposed, or set by a person.",
                      partial(_key_frame, key)) for key in KEY_FRAMES),
        Measurement("beat_count", "Beats", PLAIN, "How many systoles the recording holds.",
                    lambda root: len(root.beats) or None, prominence=REPORT),
        Measurement("probe_drift", "Probe drift", MM, "How far the end-diastolic place moves between beats.",
                    lambda root: of_known(np.max, root.columns["probe_drift_mm"]), prominence=REPORT),
        Measurement("mean_confidence", "Mean confidence", RATIO, "The mean over frames and landmarks, from 0 to 1.",
                    _mean_confidence, prominence=REPORT),
    ]
    # fmt: on


def per_frame(track: LandmarkTrack, *, key_frames: Mapping[str, int | None] | None = None) -> dict[str, np.ndarray]:
    """Columns with a row for each frame. NaN is unknown; `x_sd_mm` is the standard uncertainty of `x_mm`."""
    return Root(track, key_frames).columns


def summarise(track: LandmarkTrack, *, key_frames: Mapping[str, int | None] | None = None) -> dict[str, Any]:
    """The measurements of a whole recording, as JSON values."""
    root = Root(track, key_frames)
    doubtful = root.landmarks.frames[(root.columns["confidence"] < DOUBTFUL_CONFIDENCE) & root.found]
    summary: dict[str, Any] = {
        "landmarks": root.landmarks.names,
        "contours": list(root.curves),
        "doubtful_stretches": consecutive(doubtful),
    }
    declared = measurements(root.landmarks.names, list(root.curves))
    summary |= values_of(declared, root)
    for key, (vector, unit) in product(KEY_FRAMES, (("centre", "_mm"), ("normal", ""))):
        row = root.key_rows[key]
        values = [None if row is None else rounded(root.columns[f"{vector}_{axis}{unit}"][row]) for axis in "ras"]
        summary[f"{key}_{vector}_ras{unit}"] = None if None in values else values
    summary["beats"] = [_beat_summary(root, beat) for beat in root.beats]
    summary["unknown"] = _why_unknown(root, summary) if root.found else {}
    summary |= {name: value for name, value in track.findings.items() if name != "valve_opening"}
    doubts = [doubt["message"] for doubt in track.findings.get("doubtful_anchors", [])]
    advice = " ".join(filter(None, [track.findings.get("advice"), *doubts, _beat_advice(root)]))
    return summary | ({"advice": advice} if advice else {})


def _key_frame(key: str, root: Root) -> int | None:
    row = root.key_rows[key]
    return None if row is None else root.landmarks.frames[row]


def _mean_confidence(root: Root) -> float | None:
    if not root.found:
        return None
    return root.landmarks.confidence.mean() if root.landmarks.confidence.any() else root.columns["confidence"].mean()


def _beat_summary(root: Root, beat: Beat) -> dict[str, Any]:
    frames, times_s = root.landmarks.frames, root.landmarks.times_s
    summary = {f"{key}_frame": None if row is None else int(frames[row]) for key, row in beat._asdict().items()}
    excursion, systole_s = (
        np.subtract(*own[[beat.end_systole, beat.end_diastole]]) for own in (root.columns["excursion_mm"], times_s)
    )
    summary |= {"systole_s": rounded(systole_s) if systole_s > 0 else None, "excursion_mm": rounded(excursion)}
    for size in (*curve_sizes(ANNULUS)[:4], DIAMETER):
        value = np.nan if beat.mid_systole is None else size.values(root)[0][beat.mid_systole]
        summary[f"mid_systole_{size.stem}{size.unit.suffix}"] = rounded(value)
    return summary


def _beat_advice(root: Root) -> str | None:
    first, last = root.key_rows["end_diastole"], root.key_rows["end_systole"]
    if np.isfinite(root.columns["centre_r_mm"]).sum() < 2:
        return None
    if first is None or last is None:
        return NO_SIDE if np.isnan(root.downwards).any() else NO_BEAT
    return TOO_FEW_VOLUMES if (last - first) % len(root.landmarks.frames) < _FEWEST_SYSTOLIC_INTERVALS else None


def _why_unknown(root: Root, summary: Mapping[str, Any]) -> dict[str, str]:
    """For the measurements that a page or the panel would show."""
    no_phase = "The recording has one frame." if len(root.landmarks.frames) == 1 else _beat_advice(root)
    lost = "A point that it needs is lost, or too doubtful to measure."
    reasons = {"excursion_mm": no_phase or lost, "max_tilt_deg": no_phase or "It needs two landmarks or three hinges."}
    reasons["peak_velocity_mm_s"] = no_phase or "It needs frame times at most 70 ms apart."
    reasons["probe_drift_mm"] = "It needs two beats."
    when = "mean" if root.key_rows["mid_systole"] is None else "mid_systole"
    for size in sizes(root.landmarks.names, list(root.curves)):
        level = next((name for name in TRACED if size in curve_sizes(name) and name not in root.curves), None)
        if not root.hinges and (level or size is DIAMETER):
            why = "It needs the three hinges: left, right and noncoronary."
        elif level:
            why = "It is not in view, or its edge is too faint to trace."
        else:
            why = lost
        reasons[f"{when}_{size.stem}{size.unit.suffix}"] = why
    return {name: why for name, why in reasons.items() if summary[name] is None}
