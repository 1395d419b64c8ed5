"""A track as Slicer's points, and back.

A point's notes give its frame. On a cine they also give a pixel's size, and the values that no position shows.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from echotrack.errors import FileError, Remedy
from echotrack.io.markups import Point
from echotrack.io.tables import Row
from echotrack.recordings import Recording
from echotrack.tracks import HIDDEN, HINGES, FetalTrack, LandmarkTrack, csv_cell
from echotrack.tracks.landmarks import RAS_COLUMNS

CENTRE, TIP = "centre", "tip"  # of a heart's arrow, which gives its radius and orientation
PIXEL = "pixel_mm"  # a note: a pixel's width and height, in the units of the positions
NOTED_COLUMNS = ("visible", "view", "mirrored", "phase_rad", "radius_px", "orientation_deg")
GIVE_RECORDING = Remedy("give the recording", "recording")


def points_in_space(track: LandmarkTrack) -> list[Point]:
    """The landmarks and, if they are all on one frame, that frame's curves."""
    placed = track.rows(track.is_filled("position"))
    rows = zip(placed.frame.tolist(), placed.landmark, placed.ras_mm, strict=True)
    points = [Point(name, ras_mm, {"frame": str(frame)}) for frame, name, ras_mm in rows]
    if (frame := _only_frame(track)) is not None:
        curves = track.companion("contours").curves_on(frame)
        points += [Point("", ras_mm, {"frame": str(frame)}, name) for name in curves for ras_mm in curves[name]]
    return _numbered(points)


def points_on_cine(track: FetalTrack, recording: Recording) -> list[Point]:
    """Each heart's centre and tip and, if there is only one frame, that frame's structures."""
    width, height = _pixel_of(recording)
    heart = track.rows(track.is_filled("centre") & ((track.visible != HIDDEN) | track.is_anchored("centre")))
    points = []

    def add(frame: int, label: str, x: float, y: float, **notes: str) -> None:
        place = {"frame": str(frame), PIXEL: f"{width!r} {height!r}"}
        points.append(Point(label, np.array([-x, -y, 0.0]), place | notes))

    for row, frame in enumerate(heart.frame.tolist()):
        x, y = heart.x_px[row] * width, heart.y_px[row] * height
        reach = heart.radius_px[row] * width * np.exp(1j * np.radians(heart.orientation_deg[row]))
        columns = NOTED_COLUMNS[:-2] if np.isfinite(reach) else NOTED_COLUMNS
        add(frame, CENTRE, x, y, **{name: cell for name in columns if (cell := csv_cell(getattr(heart, name)[row]))})
        if np.isfinite(reach):
            add(frame, TIP, x + reach.real, y - reach.imag)
    structures = track.companion("structures")
    if (frame := _only_frame(track)) is not None:
        for row in np.flatnonzero(structures.is_filled("position")).tolist():
            add(frame, structures.landmark[row], structures.x_px[row] * width, structures.y_px[row] * height)
    return _numbered(points)


def on_frames(path: Path, points: Sequence[Point], given: int | None, default: int | None) -> list[Point]:
    """The points under their plain names, each with its frame in its notes.

    Points on several frames keep their own. Otherwise `given` comes before the file's own, and that before `default`.
    """
    points = _from_first_release(path, points)
    own = {point.notes["frame"] for point in points if "frame" in point.notes}
    if len(own) > 1:
        if bare := [point.label for point in points if "frame" not in point.notes]:
            raise FileError(path, f"has points on several frames, and does not say which {bare[0]} is on; delete it.")
        return [replace(point, label=point.label.removesuffix(f" {point.notes['frame']}")) for point in points]
    named = re.fullmatch(r"frame-(\d+)\.mrk\.json", path.name)
    frame = next((one for one in (given, *own, named and named[1], default) if one is not None), None)
    if frame is None:
        raise FileError(path, "does not say which frame its points are on", Remedy("give the frame", "anchor_frame"))
    return [replace(point, notes={**point.notes, "frame": str(frame)}) for point in points]


def pixel_size(path: Path, points: Sequence[Point], recording: Recording | None) -> tuple[float, float] | None:
    """A pixel's width and height in the units of the positions, or None if the points are not on a cine."""
    if noted := [point.notes[PIXEL] for point in points if PIXEL in point.notes]:
        width, height = map(float, noted[0].split())
        if not (width > 0 and height > 0):
            raise FileError(path, "gives its pixels no size; export it again.")
        return width, height
    if recording is not None:
        return _pixel_of(recording) if len(recording.AXES) == 2 else None
    if all(point.label in (CENTRE, TIP) and point.ras_mm[2] == 0 for point in points):
        raise FileError(path, "places a heart in millimetres, and does not say how large a pixel is", GIVE_RECORDING)
    return None


def landmark_rows(path: Path, points: Sequence[Point]) -> list[Row]:
    positions = (dict(zip(RAS_COLUMNS, point.ras_mm, strict=True)) for point in points)
    return [_row(path, point, landmark=point.label, **at) for point, at in zip(points, positions, strict=True)]


def cine_rows(path: Path, points: Sequence[Point], pixel: tuple[float, float]) -> tuple[list[Row], list[Row]]:
    """The rows of a fetal track, and of its structures."""
    width, height = pixel
    tips = {point.notes["frame"]: point for point in points if point.label.lower() == TIP}
    hearts, structures = [], []
    for point in points:
        position = {"x_px": -point.ras_mm[0] / width, "y_px": -point.ras_mm[1] / height}
        if point.label.lower() in (CENTRE, "center"):
            values: dict[str, float | str] = {name: point.notes.get(name, "") for name in NOTED_COLUMNS}
            if tip := tips.pop(point.notes["frame"], None):
                leftwards, upwards, _ = tip.ras_mm - point.ras_mm
                reach = complex(-leftwards, upwards) / width
                values |= {"radius_px": abs(reach), "orientation_deg": np.degrees(np.angle(reach)) % 360}
            hearts.append(_row(path, point, **position, **values))
        elif point.label.lower() != TIP:
            structures.append(_row(path, point, landmark=point.label, **position))
    for tip in tips.values():
        raise _row(path, tip).error("this tip has no centre; add one, or delete the tip.")
    return hearts, structures


def _row(path: Path, point: Point, **values: float | str) -> Row:
    counted_as, number = point.place
    if not np.isfinite(point.ras_mm).all():
        raise FileError(path, f"{counted_as} {number}: the point lacks a coordinate; fill it in, or delete the point.")
    cells = {name: value if isinstance(value, str) else repr(float(value)) for name, value in values.items()}
    return Row(path, number, {"frame": point.notes["frame"], **cells}, counted_as=counted_as)


def _pixel_of(recording: Recording) -> tuple[float, float]:
    width, height = np.abs(np.diag(recording.ijk_to_ras)[:2]).tolist()
    return width, height


def _only_frame(track: FetalTrack | LandmarkTrack) -> int | None:
    frames = {frame for table in track.tables for frame in table.frame.tolist()}
    return frames.pop() if len(frames) == 1 else None


def _numbered(points: list[Point]) -> list[Point]:
    """Where there are several frames, a label ends with its frame, for the person who reads the list."""
    if len({point.notes["frame"] for point in points}) == 1:
        return points
    return [replace(point, label=f"{point.label} {point.notes['frame']}") for point in points]


def _from_first_release(path: Path, points: Sequence[Point]) -> Sequence[Point]:
    """Version 0.1.0 wrote no notes, so there only the end of a label gives the frame."""
    matches = [found for point in points if not point.notes and (found := re.fullmatch(r"(.+) (\d+)", point.label))]
    names = [match[1] for match in matches]
    repeats_our_names = len(set(names)) < len(names) and set(names) <= {*HINGES, CENTRE, TIP}
    if len(matches) < len(points) or not (path.name == "track.mrk.json" or repeats_our_names):
        return points
    return [replace(one, label=match[1], notes={"frame": match[2]}) for one, match in zip(points, matches, strict=True)]
