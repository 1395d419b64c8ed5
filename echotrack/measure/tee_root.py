"""Everything that a 3D track shows, frame by frame. tee.py declares the measurements that are taken from it."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from echotrack.errors import InputError
from echotrack.measure.tee_beats import Beat, find_beats, mid_systole, probe_drift, side_from_leaflets
from echotrack.measure.tee_curves import Curve
from echotrack.measure.tee_landmarks import Landmarks, plane_landmarks
from echotrack.methods import KEY_FRAMES
from echotrack.tracks import LandmarkTrack
from echotrack.tracks.landmarks import ANNULUS, OUTFLOW_TRACT, TRACED

# Systole lasts about 0.3 s. With fewer than four or five frames in it, differences miss the peak velocity.
LONGEST_INTERVAL_FOR_VELOCITY_S = 0.07
MOST_PAIRED = 8  # landmarks whose distances from each other are all measured; of more, only the hinges' are


def annulus(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, Any]:
    """The centre, unit normal and diameter of the circle through three points, (..., 3, 3). NaN if they are in line.

    The normal follows the right-hand rule.
    """
    first, second, third = np.moveaxis(np.asarray(points, dtype=float), -2, 0)
    a, b = first - third, second - third
    across = np.cross(a, b)
    aa, bb, squared = ((vector**2).sum(axis=-1, keepdims=True) for vector in (a, b, across))
    squared = np.where(squared > (0.02 * np.maximum(aa, bb)) ** 2, squared, np.nan)
    spoke = np.cross(aa * b - bb * a, across) / (2 * squared)
    return third + spoke, across / np.sqrt(squared), 2 * np.linalg.norm(spoke, axis=-1)


def curve_stem(name: str) -> str:
    """What a curve's measurements start with. A user's own never passes for part of the aortic root."""
    return "annulus" if name == ANNULUS else name if name in TRACED else f"curve_{name}"


def pairs(names: Sequence[str]) -> list[tuple[int, int]]:
    return list(combinations(range(len(names)) if len(names) <= MOST_PAIRED else plane_landmarks(names) or [], 2))


def further_landmarks(names: Sequence[str]) -> list[int]:
    """Those that have a height above the hinges' plane."""
    hinges = plane_landmarks(names)
    return [n for n in range(len(names)) if n not in hinges] if hinges else []


class Root:
    """`columns` have a row for each frame. NaN is unknown, and `x_sd_mm` is the standard uncertainty of `x_mm`."""

    def __init__(self, track: LandmarkTrack, key_frames: Mapping[str, int | None] | None = None) -> None:
        landmarks = self.landmarks = Landmarks.of(track)
        self.found = any(table.is_filled("position").any() for table in track.tables)
        self.curves = {name: Curve.of(track.contours, name, landmarks.frames) for name in track.contours.names}
        self.hinges = plane_landmarks(landmarks.names) if self._has_landmarks() else None
        self._unknown = np.full(len(landmarks.frames), np.nan)
        self._opening = _opening(track, landmarks.frames)
        self._moving, self._moving_error_mm = self._what_moves()
        self._plane, self._plane_sd = self._hinge_plane()
        self.key_rows = _chosen_rows(key_frames or {}, landmarks.frames)
        self.downwards = self._towards_ventricle(track.findings.get("towards_ventricle_ras"))
        self.beats: list[Beat] = []
        self.drift = np.zeros((len(landmarks.frames), 3))
        if np.isfinite(self.downwards).all():
            self._find_beats()
        self.columns = self._timing() | self._geometry() | self._motion() | self._curve_sizes()

    def _what_moves(self) -> tuple[np.ndarray, np.ndarray]:
        """The points (T, N, 3) whose mean is the root's place, and their errors."""
        if self.curves and not self._has_landmarks():
            curve = next(iter(self.curves.values()))
            return curve.points, curve.error_mm * np.sqrt(3)
        chosen = self.hinges or slice(None)
        return self.landmarks.points[:, chosen], self.landmarks.error_mm[:, chosen]

    def _hinge_plane(self) -> tuple[np.ndarray, np.ndarray]:
        """The circle's centre, normal and diameter as (T, 7), and their standard deviations."""
        if not self.hinges:
            plane = np.column_stack([self._moving.mean(axis=1), *[self._unknown] * 4])
            return plane, np.column_stack([*[self._middle_sd()] * 3, *[self._unknown] * 4])
        # Sigma points, since the diameter is far from linear in a hinge that is several millimetres off.
        nudges = np.vstack([np.eye(9), -np.eye(9)]).reshape(18, 1, 3, 3) * self._moving_error_mm[..., None]
        centre, normal, diameter = annulus(np.concatenate([self._moving[None], self._moving + nudges]))
        planes = np.concatenate([centre, normal, diameter[..., None]], axis=-1)
        return planes[0], np.linalg.norm(planes[1:] - planes[0], axis=0) / np.sqrt(6)

    def _middle_sd(self) -> np.ndarray:
        """Along any one direction."""
        sd = np.linalg.norm(self._moving_error_mm, axis=1) / self._moving.shape[1] / np.sqrt(3)
        return np.where(np.isnan(self._moving).any(axis=(1, 2)), np.nan, sd)

    def _towards_ventricle(self, from_anatomy: Sequence[float] | None) -> np.ndarray:
        """A unit vector, or NaN. A person's key frames decide first, then the anatomy, then the leaflets."""
        path = self._moving.mean(axis=1)
        rows = np.flatnonzero(np.isfinite(path[:, 0]))
        if len(rows) == 0:
            return np.full(3, np.nan)
        normals = self._plane[np.isfinite(self._plane[:, 3]), 3:6]
        if len(normals):
            axis = np.median(normals * np.sign(normals @ normals[0])[:, None], axis=0)
            axis /= np.linalg.norm(axis)
        else:
            axis = np.linalg.svd(path[rows] - path[rows].mean(axis=0), full_matrices=False)[2][0]
        height, start, end = path @ axis, self.key_rows["end_diastole"], self.key_rows["end_systole"]
        evidence = [
            height[end] - height[start] if start in rows and end in rows else 0,
            0 if from_anatomy is None else axis @ from_anatomy,
            self._side_from_curves(height, axis),
            side_from_leaflets(height[rows], self._opening[rows]),
            height[rows].mean() - height[start] if start in rows else 0,
            height[end] - height[rows].mean() if end in rows else 0,
        ]
        return axis * next((np.sign(side) for side in evidence if side), np.nan)

    def _side_from_curves(self, height: np.ndarray, axis: np.ndarray) -> float:
        """The traced levels keep the anatomy's word in a track that was read from its tables alone."""
        levels = [name for name in self.curves if name in TRACED and name != ANNULUS]
        offsets = (self.curves[name].points.mean(axis=1) @ axis - height for name in levels)
        return sum(
            np.nansum(own) * (1 if name == OUTFLOW_TRACT else -1) for name, own in zip(levels, offsets, strict=True)
        )

    def _find_beats(self) -> None:
        """Also fills in the key frames that the user left open, from the beat that is nearest to the others."""
        path, keys = self._moving.mean(axis=1), self.key_rows
        rows = np.flatnonzero(np.isfinite(path[:, 0]))
        opening = self._opening[rows]
        self.drift[rows] = probe_drift(path[rows], self.landmarks.frames[rows], self.downwards, opening)
        height = (path - self.drift)[rows] @ self.downwards
        times_s = self.landmarks.times_s
        duration_s = np.ptp(times_s) * len(times_s) / max(len(times_s) - 1, 1)
        for first, middle, last in find_beats(height, opening, duration_s):
            self.beats.append(Beat(int(rows[first]), None if middle is None else int(rows[middle]), int(rows[last])))
        chosen = {key: row for key, row in keys.items() if row is not None}

        def misfit(beat: Beat) -> float:
            apart = (abs(row - (getattr(beat, key) or beat.end_diastole)) for key, row in chosen.items())
            return sum(apart) + 0.5 * (beat.mid_systole is None)

        if self.beats:
            keys |= min(self.beats, key=misfit)._asdict()
            # The root may have gone farther on a lost frame, so a turning point beside one is unknown.
            lost = np.flatnonzero(np.isnan(path[:, 0]))
            for key in ("end_diastole", "end_systole"):
                if keys[key] in (np.append(lost - 1, lost + 1) % len(path)).tolist():
                    keys[key] = None
            keys |= chosen
        if chosen and "mid_systole" not in chosen and keys["end_diastole"] in rows and keys["end_systole"] in rows:
            first, last = np.searchsorted(rows, np.array([keys["end_diastole"], keys["end_systole"]]))
            middle = mid_systole(first, last, height, opening)
            keys["mid_systole"] = None if middle is None else int(rows[middle])

    def _timing(self) -> dict[str, np.ndarray]:
        beat = self._unknown.copy()
        for number, own in enumerate(self.beats, start=1):
            beat[own.end_diastole if own.end_diastole < own.end_systole else 0 :] = number
        # Without landmarks, a frame is as sure as its curves.
        sure = [self.landmarks.confidence.min(axis=1, initial=1)] if self._has_landmarks() or not self.curves else []
        sure += [curve.confidence for name, curve in self.curves.items() if name == ANNULUS or name not in TRACED]
        return {
            "frame": self.landmarks.frames,
            "time_s": self.landmarks.times_s,
            "confidence": np.min(sure or [self._unknown], axis=0),
            "beat": beat,
            "valve_opening": self._opening,
        }

    def _has_landmarks(self) -> bool:
        return bool(self.landmarks.confidence.any())

    @property
    def _normals(self) -> np.ndarray:
        """(T, 3), towards the ventricle; where its side is unknown, by the right-hand rule."""
        normals = self._plane[:, 3:6]
        return normals * np.where(normals @ self.downwards < 0, -1, 1)[:, None]

    def _geometry(self) -> dict[str, np.ndarray]:
        names, points, error = self.landmarks.names, self.landmarks.points, self.landmarks.error_mm / np.sqrt(3)
        columns: dict[str, np.ndarray] = {}
        for n, axis in enumerate("ras"):
            columns |= {f"centre_{axis}_mm": self._plane[:, n], f"centre_{axis}_sd_mm": self._plane_sd[:, n]}
        columns |= {f"normal_{axis}": self._normals[:, n] for n, axis in enumerate("ras")}
        columns["normal_sd_deg"] = np.degrees(np.linalg.norm(self._plane_sd[:, 3:6], axis=1))
        for a, b in pairs(names):
            distance = np.linalg.norm(points[:, a] - points[:, b], axis=1)
            columns |= _column(f"{names[a]}_{names[b]}_distance", "_mm", distance, np.hypot(error[:, a], error[:, b]))
        columns |= _column("hinge_circle_diameter", "_mm", self._plane[:, 6], self._plane_sd[:, 6])
        for n in further_landmarks(names):
            columns |= self._height(f"{names[n]}_height", points[:, n], error[:, n])
        return columns

    def _height(self, stem: str, points: np.ndarray, sd: np.ndarray) -> dict[str, np.ndarray]:
        """Of `points` (T, 3) above the hinges' plane, towards the aorta."""
        away = points - self._moving.mean(axis=1)
        height = -(away * self._normals).sum(axis=1) if np.isfinite(self.downwards).all() else self._unknown
        lever = np.sqrt(np.maximum((away**2).sum(axis=1) - height**2, 0))
        tilting = lever * np.linalg.norm(self._plane_sd[:, 3:6], axis=1) / np.sqrt(2)
        return _column(stem, "_mm", height, np.sqrt(sd**2 + self._middle_sd() ** 2 + tilting**2))

    def _motion(self) -> dict[str, np.ndarray]:
        """From end-diastole, with the errors of different frames taken as independent."""
        origin, times_s = self.key_rows["end_diastole"], self.landmarks.times_s
        path, path_sd = self._moving.mean(axis=1) - self.drift, self._middle_sd()
        excursion = tilt = velocity = excursion_sd = tilt_sd = velocity_sd = self._unknown
        if origin is not None:
            others = np.arange(len(path)) != origin
            pointer, pointer_sd = self._normals, np.linalg.norm(self._plane_sd[:, 3:6], axis=1) / np.sqrt(2)
            downwards = pointer[origin] if np.isfinite(pointer[origin] + self.downwards).all() else self.downwards
            excursion, excursion_sd = (path - path[origin]) @ downwards, np.hypot(path_sd, path_sd[origin]) * others
            if self._moving.shape[1] == 2:
                pointer = self._moving[:, 1] - self._moving[:, 0]
                pointer_sd = 2 * path_sd / np.maximum(np.linalg.norm(pointer, axis=1), 1)
            sine = np.linalg.norm(np.cross(pointer, pointer[origin]), axis=1)
            tilt = np.degrees(np.arctan2(sine, pointer @ pointer[origin]))
            tilt_sd = np.degrees(np.hypot(pointer_sd, pointer_sd[origin])) * others
        intervals = np.diff(times_s)
        if len(path) >= 3 and np.all((intervals > 0) & (intervals <= LONGEST_INTERVAL_FOR_VELOCITY_S)):
            before, after = (np.clip(np.arange(len(path)) + step, 0, len(path) - 1) for step in (-1, 1))
            velocity = np.gradient(path @ self.downwards, times_s)
            velocity_sd = np.hypot(path_sd[before], path_sd[after]) / (times_s[after] - times_s[before])
        return (
            _column("excursion", "_mm", excursion, excursion_sd)
            | _column("tilt", "_deg", tilt, tilt_sd)
            | _column("velocity", "_mm_s", velocity, velocity_sd)
            | {"probe_drift_mm": np.linalg.norm(self.drift, axis=1) if len(self.beats) > 1 else self._unknown}
        )

    def _curve_sizes(self) -> dict[str, np.ndarray]:
        columns: dict[str, np.ndarray] = {}
        for name, curve in self.curves.items():
            columns |= {f"{curve_stem(name)}_{size}": values for size, values in curve.sizes().items()}
        return columns


def _column(stem: str, unit: str, values: np.ndarray, sd: np.ndarray) -> dict[str, np.ndarray]:
    return {stem + unit: values, f"{stem}_sd{unit}": np.where(np.isnan(values), np.nan, sd)}


def _opening(track: LandmarkTrack, frames: np.ndarray) -> np.ndarray:
    by_frame = dict(track.findings.get("valve_opening") or [])
    return np.array([by_frame.get(frame, np.nan) for frame in frames.tolist()], dtype=float)


def _chosen_rows(chosen: Mapping[str, int | None], frames: np.ndarray) -> dict[str, int | None]:
    rows: dict[str, int | None] = dict.fromkeys(KEY_FRAMES)
    for name, frame in chosen.items():
        if name not in rows or (frame is not None and frame not in frames):
            raise InputError(f"{name} at frame {frame} is not one of {', '.join(KEY_FRAMES)} on a tracked frame.")
        rows[name] = None if frame is None else int(np.searchsorted(frames, frame))
    return rows
