"""Measurements of the aortic annulus from a landmark track. docs/tee-method.md says what each one means."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np

from echotrack.errors import InputError
from echotrack.measure.measurement import (
    DEGREES,
    MM,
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
from echotrack.measure.tee_landmarks import Landmarks
from echotrack.methods import KEY_FRAMES
from echotrack.tracks import LandmarkTrack

SD = "One standard uncertainty, propagated from each landmark's."
DOUBTFUL_CONFIDENCE = 0.6
# Systole lasts about 0.3 s. With fewer than four or five frames in it, differences miss the peak velocity.
LONGEST_INTERVAL_FOR_VELOCITY_S = 0.07
SMALLEST_BEAT_MM = 2.0  # with less motion than this, no phase of the beat can be told


def annulus(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, Any]:
    """The centre, unit normal and diameter of the circle through three points, (..., 3, 3). NaN if they are in line.

    The normal follows the right-hand rule. More than three points give the best-fitting plane and circle.
    """
    points = np.asarray(points, dtype=float)
    middle = points.mean(axis=-2, keepdims=True)
    _, spread, axes = np.linalg.svd(np.nan_to_num(points - middle), full_matrices=False)
    spread = np.where(spread[..., 1:2] > 0.02 * spread[..., :1], spread, np.nan)
    flat = (points - middle) @ axes[..., :2, :].swapaxes(-1, -2)
    squares = (flat**2).sum(axis=-1, keepdims=True)
    centre = (flat * squares).sum(axis=-2) / (2 * spread[..., :2] ** 2)
    turning = np.cross(points - middle, np.roll(points - middle, -1, axis=-2)).sum(axis=-2)
    diameter = 2 * np.sqrt(squares.mean(axis=(-1, -2)) + (centre**2).sum(axis=-1))
    side = np.sign((axes[..., 2, :] * turning).sum(axis=-1) * diameter)
    return (
        middle[..., 0, :] + (centre[..., None] * axes[..., :2, :]).sum(axis=-2),
        axes[..., 2, :] * side[..., None],
        diameter,
    )


class Root:
    """What the measurements are taken from."""

    def __init__(self, track: LandmarkTrack, key_frames: Mapping[str, int | None] | None) -> None:
        self.landmarks, self.found = Landmarks.of(track), bool(track.is_filled("position").any())
        self.key_rows, downwards = _beat(self.landmarks, track, key_frames)
        self.columns = _columns(self.landmarks, self.key_rows, downwards)

    def at(self, key: str, name: str, like: str = "") -> Any:
        row = self.key_rows[key]
        return None if row is None else self.columns[name][row]

    def mean(self, name: str, like: str) -> float:
        """Over the frames where column `like` is known. All frames share an error, so its mean is the mean's error."""
        return of_known(np.mean, self.columns[name][np.isfinite(self.columns[like])])

    def at_peak(self, name: str, like: str) -> float | None:
        """On the frame where column `like` is greatest."""
        return self.columns[name][np.nanargmax(self.columns[like])] if np.isfinite(self.columns[like]).any() else None


class Series(NamedTuple):
    """A measurement that changes through the beat: a column of `_measure`."""

    stem: str
    title: str
    unit: Unit
    definition: str

    def taken(self, stem: str, title: str, pick: Callable[..., Any], prominence: Prominence) -> Measurement[Root]:
        """The one value that `pick` takes from the column, with its uncertainty."""
        name = self.stem + self.unit.suffix
        value, sd = (partial(pick, name=column, like=name) for column in (name, _sd(name)))
        return Measurement(stem, title, self.unit, self.definition, value, sd=sd, uncertainty=SD, prominence=prominence)

    def at(self, key: str, prominence: Prominence = Prominence.TABLES) -> Measurement[Root]:
        title = f"{self.title}, {key.replace('_', '-')}"
        return self.taken(f"{key}_{self.stem}", title, partial(Root.at, key=key), prominence)


DIAMETER = Series("hinge_circle_diameter", "Hinge-circle diameter", MM, "Of the circle through the three hinges.")
EXCURSION = Series("excursion", "Excursion", MM, "The landmarks' mean motion from end-diastole, towards the ventricle.")
TILT = Series("tilt", "Tilt", DEGREES, "Of the landmarks' plane or line, from end-diastole.")
VELOCITY = Series("velocity", "Velocity", MM_S, "Towards the ventricle. It needs frames at most 70 ms apart.")


def sizes(landmarks: Sequence[str]) -> list[Series]:
    pairs = [
        Series(f"{a}_{b}_distance", f"{a[:1].upper()}{a[1:]} to {b}", MM, "The distance between two landmarks.")
        for a, b in combinations(landmarks, 2)
    ]
    return [DIAMETER, *pairs]


def measurements(landmarks: Sequence[str], *, has_systole: bool = True) -> list[Measurement[Root]]:
    """Clinicians measure at mid-systole. Where the motion does not tell when that is, the mean stands in."""
    declared: list[Measurement[Root]] = [
        Measurement("found", "Root found", PLAIN, "Whether any frame has a landmark.", lambda root: root.found)
    ]
    for number, size in enumerate(sizes(landmarks)):
        shown = Prominence.HEADLINE if size is DIAMETER else Prominence.PANEL if number <= 6 else Prominence.TABLES
        mean, systolic = (Prominence.TABLES, shown) if has_systole else (shown, Prominence.TABLES)
        declared.append(size.taken(f"mean_{size.stem}", f"{size.title}, mean", Root.mean, mean))
        declared += [size.at(key, systolic if key == "mid_systole" else Prominence.TABLES) for key in KEY_FRAMES]
    # fmt: off
    return [
        *declared,
        EXCURSION.taken("excursion", "Excursion", Root.at_peak, Prominence.HEADLINE),
        TILT.taken("max_tilt", "Greatest tilt", Root.at_peak, Prominence.PANEL),
        VELOCITY.taken("peak_velocity", "Peak velocity", Root.at_peak, Prominence.PANEL),
        *(series.at(key) for key in KEY_FRAMES for series in (EXCURSION, TILT)),
        *(Measurement(f"{key}_frame", f"Frame of {key.replace('_', '-')}", PLAIN, "Proposed, or set by a person.",
                      partial(Root.at, key=key, name="frame")) for key in KEY_FRAMES),
        Measurement("mean_confidence", "Mean confidence", RATIO, "The mean over frames and landmarks, from 0 to 1.",
                    lambda root: root.landmarks.confidence.mean() if root.found else None,
                    prominence=Prominence.REPORT),
    ]
    # fmt: on


def per_frame(track: LandmarkTrack, *, key_frames: Mapping[str, int | None] | None = None) -> dict[str, np.ndarray]:
    """Columns with a row for each frame. NaN is unknown; `x_sd_mm` is the standard uncertainty of `x_mm`."""
    return Root(track, key_frames).columns


def summarise(track: LandmarkTrack, *, key_frames: Mapping[str, int | None] | None = None) -> dict[str, Any]:
    """The measurements of a whole recording, as JSON values."""
    root = Root(track, key_frames)
    doubtful = root.landmarks.frames[(root.columns["confidence"] < DOUBTFUL_CONFIDENCE) & root.found]
    summary: dict[str, Any] = {"landmarks": root.landmarks.names, "doubtful_stretches": consecutive(doubtful)}
    summary |= values_of(measurements(root.landmarks.names), root)
    for key, (vector, unit) in product(KEY_FRAMES, (("centre", "_mm"), ("normal", ""))):
        values = [rounded(root.at(key, f"{vector}_{axis}{unit}")) for axis in "ras"]
        summary[f"{key}_{vector}_ras{unit}"] = None if None in values else values
    return {**summary, **track.findings}


def _beat(
    landmarks: Landmarks, track: LandmarkTrack, chosen: Mapping[str, int | None] | None
) -> tuple[dict[str, int | None], np.ndarray]:
    """The row of each key frame, and the direction of the ventricle."""
    keys: dict[str, int | None] = dict.fromkeys(KEY_FRAMES)
    for name, frame in (chosen or {}).items():
        if name not in keys or (frame is not None and frame not in landmarks.frames):
            raise InputError(f"{name} at frame {frame} is not one of {', '.join(KEY_FRAMES)} on a tracked frame.")
        keys[name] = None if frame is None else int(np.searchsorted(landmarks.frames, frame))
    centres = landmarks.points.mean(axis=1)
    rows = np.flatnonzero(np.isfinite(centres).all(axis=1))
    if len(rows) == 0:
        return keys, np.full(3, np.nan)
    path = centres[rows] - centres[rows].mean(axis=0)
    axis = np.linalg.svd(path, full_matrices=False)[2][0]
    if len(landmarks.names) >= 3:
        normals = annulus(landmarks.points[rows])[1]
        axis = normals[np.isfinite(normals[:, 0])][0] if np.isfinite(normals).any() else axis
    height = path @ axis
    if keys["end_diastole"] in rows and keys["end_systole"] in rows:
        side = (centres[keys["end_systole"]] - centres[keys["end_diastole"]]) @ axis
    elif track.findings.get("towards_ventricle_ras") is not None:
        side = axis @ track.findings["towards_ventricle_ras"]
    elif keys["end_diastole"] in rows:
        side = -(centres[keys["end_diastole"]] - centres[rows].mean(axis=0)) @ axis
    else:
        side = (height**3).sum()  # the root lingers near its diastolic place and only visits the systolic one
    if side < 0:
        axis, height = -axis, -height
    if np.ptp(height) >= SMALLEST_BEAT_MM:
        _propose(keys, rows, height)
    return keys, axis


def _propose(keys: dict[str, int | None], rows: np.ndarray, height: np.ndarray) -> None:
    """Fill in the key frames that the user left open. Systole is the first full descent towards the ventricle."""
    span = np.ptp(height)
    if keys["end_diastole"] is None:
        at_rest = height <= height.min() + 0.15 * span
        if keys["end_systole"] is None:
            descended = np.flatnonzero(np.logical_or.accumulate(at_rest) & (height >= height.max() - 0.2 * span))
            at_rest[descended.min(initial=len(rows)) :] = False
        elif at_rest[rows < keys["end_systole"]].any():
            at_rest &= rows < keys["end_systole"]
        start = int(np.flatnonzero(at_rest)[-1])
        while start > 0 and height[start - 1] < height[start]:
            start -= 1
        keys["end_diastole"] = int(rows[start])
    first = min(int(np.searchsorted(rows, keys["end_diastole"] or 0)), len(rows) - 1)
    if keys["end_systole"] is None:
        following = np.roll(np.arange(len(rows)), -first)
        peak = int(np.argmax(height[following] >= height.max() - 0.2 * span))
        while peak + 1 < len(rows) and height[following[peak + 1]] > height[following[peak]]:
            peak += 1
        keys["end_systole"] = int(rows[following[peak]])
    last = min(int(np.searchsorted(rows, keys["end_systole"] or 0)), len(rows) - 1)
    if keys["mid_systole"] is None and first < last:
        keys["mid_systole"] = int(rows[np.abs(rows - (rows[first] + rows[last]) / 2).argmin()])
    elif keys["mid_systole"] is None:
        # Systole is split over the recording's two ends: take its frame nearest to half of the descent.
        systole = np.r_[first : len(rows), : last + 1]
        keys["mid_systole"] = int(rows[systole[np.abs(height[systole] - (height[first] + height[last]) / 2).argmin()]])


def _columns(landmarks: Landmarks, keys: Mapping[str, int | None], downwards: np.ndarray) -> dict[str, np.ndarray]:
    columns = {
        "frame": landmarks.frames,
        "time_s": landmarks.times_s,
        "confidence": landmarks.confidence.min(axis=1, initial=1),
    }
    values = _measure(landmarks, landmarks.points, keys["end_diastole"], downwards)
    # First-order propagation, one coordinate at a time, with the other frames' errors taken as independent.
    variances = {name: np.zeros(len(landmarks.frames)) for name in values}
    rows = np.arange(len(landmarks.frames))
    is_origin = rows == keys["end_diastole"]
    for moved in (is_origin, *(~is_origin & (rows % 3 == third) for third in range(3))):
        for landmark, axis in np.ndindex(len(landmarks.names), 3):
            nudged = landmarks.points.copy()
            nudged[moved, landmark, axis] += 0.01 * landmarks.error_mm[moved, landmark] / np.sqrt(3)
            for name, value in _measure(landmarks, nudged, keys["end_diastole"], downwards).items():
                variances[name] += ((value - values[name]) / 0.01) ** 2
    for name, value in values.items():
        columns[name] = value
        if not name.startswith("normal"):
            columns[_sd(name)] = np.sqrt(variances[name])
    columns["normal_sd_deg"] = np.degrees(np.sqrt(np.sum([variances[f"normal_{axis}"] for axis in "ras"], axis=0)))
    return columns


def _measure(
    landmarks: Landmarks, points: np.ndarray, origin: int | None, downwards: np.ndarray
) -> dict[str, np.ndarray]:
    count, names = len(points), landmarks.names
    unknown = np.full(count, np.nan)
    middle = points.mean(axis=1)
    centre, normal, diameter = annulus(points) if len(names) >= 3 else (middle, middle * np.nan, unknown)
    normal = normal * np.where(normal @ downwards < 0, -1, 1)[:, None]
    values = {f"centre_{axis}_mm": centre[:, n] for n, axis in enumerate("ras")}
    values |= {f"normal_{axis}": normal[:, n] for n, axis in enumerate("ras")}
    for a, b in combinations(range(len(names)), 2):
        values[f"{names[a]}_{names[b]}_distance_mm"] = np.linalg.norm(points[:, a] - points[:, b], axis=1)
    values |= {"hinge_circle_diameter_mm": diameter, "excursion_mm": unknown, "tilt_deg": unknown}
    if origin is not None:
        downwards = normal[origin] if np.isfinite(normal[origin]).all() else downwards
        values["excursion_mm"] = (middle - middle[origin]) @ downwards
        pointer = points[:, 1] - points[:, 0] if len(names) == 2 else normal
        sine = np.linalg.norm(np.cross(pointer, pointer[origin]), axis=1)
        values["tilt_deg"] = np.degrees(np.arctan2(sine, pointer @ pointer[origin]))
    intervals = np.diff(landmarks.times_s)
    dense = count >= 3 and np.all((intervals > 0) & (intervals <= LONGEST_INTERVAL_FOR_VELOCITY_S))
    values["velocity_mm_s"] = np.gradient(middle @ downwards, landmarks.times_s) if dense else unknown
    return values


def _sd(name: str) -> str:
    unit = next(unit for unit in ("_mm_s", "_mm", "_deg") if name.endswith(unit))
    return f"{name.removesuffix(unit)}_sd{unit}"
