"""Measurements from a fetal track."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from echotrack.measure.measurement import (
    BPM,
    FRAMES,
    MM,
    PIXELS,
    PLAIN,
    RATIO,
    Measurement,
    Prominence,
    of_known,
    rounded,
    values_of,
)
from echotrack.measure.runs import stretches
from echotrack.recordings import Cine
from echotrack.tracks import HIDDEN, OBSCURED, FetalTrack

NO_HEART = "No heart was found. If there is one, mark its centre on a frame and track again."
DOUBTFUL_CONFIDENCE = 0.5
IRREGULAR_SHARE = 0.15  # by which an early or late beat differs from the median of those around it
ERRATIC_SHARE = 0.1  # of steps that run backwards, beyond which phases give no beats
M_MODE_SAMPLES = 160
M_MODE_REACH = 1.4  # radii either side


def shows_heart(track: FetalTrack) -> np.ndarray:
    return (track.visible != HIDDEN) & ((track.visible > HIDDEN) | np.isfinite(track.x_px))


class Heart:
    """What the measurements are taken from."""

    def __init__(self, track: FetalTrack, mm_per_pixel: Sequence[float] | None) -> None:
        self.track = track = track.rows(np.argsort(track.frame, kind="stable"))
        self.seen = shows_heart(track)
        self.views = np.where(self.seen, track.view, "")
        self.diastoles, self.systoles = landmarks_of_beat(track, 0), landmarks_of_beat(track, np.pi)
        self.beats = _beats(track, self.diastoles, self.systoles)
        self.radius_px = round(of_known(np.median, track.radius_px[self.seen]), 2)
        self.radius_mm = self.radius_px * mm_per_pixel[0] if mm_per_pixel else None

    def rate_bpm(self) -> float:
        beat_s = of_known(np.mean, [beat["length_s"] or None for beat in self.beats])
        return 60 / beat_s if np.isfinite(beat_s) else of_known(np.mean, self.track.heart_rate_bpm[self.seen])

    def frames_per_beat(self) -> float:
        lengths = [beat["length_frames"] for beat in self.beats]
        return of_known(np.mean, lengths or [self.track.findings.get("frames_per_beat")])


# fmt: off
MEASUREMENTS: list[Measurement[Heart]] = [
    Measurement("found", "Heart found", PLAIN, "Whether any frame shows a heart.", lambda heart: heart.seen.any()),
    Measurement("heart_rate", "Heart rate", BPM, "The ventricles' rate, from the mean length of the whole beats.",
                Heart.rate_bpm, decimals=1, prominence=Prominence.HEADLINE),
    Measurement("atrial_rate", "Atrial rate", BPM, "Given only where the atria were seen to beat faster.",
                lambda heart: heart.track.findings.get("atrial_rate_bpm"), decimals=1, prominence=Prominence.PANEL),
    Measurement("frames_per_beat", "Frames a beat", FRAMES, "The mean length of the whole beats.",
                Heart.frames_per_beat, decimals=2, prominence=Prominence.PANEL),
    Measurement("atrial_frames_per_beat", "Frames an atrial beat", FRAMES, "Given with the atrial rate.",
                lambda heart: heart.track.findings.get("atrial_frames_per_beat"), decimals=1),
    Measurement("beat_count", "Beats", PLAIN, "Whole beats, from one end-diastole to the next.",
                lambda heart: len(heart.beats), prominence=Prominence.PANEL),
    Measurement("irregular_beat_count", "Irregular beats", PLAIN, "Beats 15% off the median of their neighbours.",
                lambda heart: sum(beat["irregular"] for beat in heart.beats), prominence=Prominence.PANEL),
    Measurement("views_seen", "Views seen", PLAIN, "In the order in which they first appear.",
                lambda heart: ", ".join(filter(None, dict.fromkeys(heart.views))) or None, prominence=Prominence.PANEL),
    Measurement("visible_share", "Share of frames with a heart", RATIO, "Obscured frames count.",
                lambda heart: of_known(np.mean, heart.seen)),
    Measurement("tracking_radius", "Tracking radius", PIXELS, "The median radius of the circle that is drawn.",
                lambda heart: heart.radius_px, decimals=2),
    Measurement("tracking_radius", "Tracking radius", MM, "The median radius of the circle that is drawn.",
                lambda heart: heart.radius_mm, decimals=2, prominence=Prominence.REPORT),
    Measurement("mean_confidence", "Mean confidence", RATIO, "The mean over all frames, from 0 to 1.",
                lambda heart: of_known(np.mean, heart.track.confidence), prominence=Prominence.REPORT),
]
# fmt: on


def summarise(track: FetalTrack, *, mm_per_pixel: Sequence[float] | None = None) -> dict[str, Any]:
    """The measurements of `summary.json`, and the lists that they rest on."""
    heart = Heart(track, mm_per_pixel)
    track, views = heart.track, heart.views
    return {
        **({} if heart.seen.any() else {"advice": NO_HEART}),
        **track.findings,
        **values_of(MEASUREMENTS, heart),
        "beats": heart.beats,
        "end_diastole_frames": [round(frame) for run in heart.diastoles for frame in run],
        "end_systole_frames": [round(frame) for run in heart.systoles for frame in run],
        "view_stretches": [
            {"view": views[first], "first_frame": int(track.frame[first]), "last_frame": int(track.frame[last])}
            for first, last in stretches(views)
            if views[first]
        ],
        "best_frames": {view: _best_frame(track, views == view) for view in dict.fromkeys(views) if view},
        "mm_per_pixel": list(mm_per_pixel) if mm_per_pixel else None,
        "doubtful_stretches": [
            track.frame[[*run]].tolist() for run in stretches(track.confidence < DOUBTFUL_CONFIDENCE, True)
        ],
    }


def landmarks_of_beat(track: FetalTrack, phase: float) -> list[np.ndarray]:
    """For each unbroken sight of the heart, the fractional frames at which it passes `phase`."""
    known = np.flatnonzero(np.isfinite(track.phase_rad) & (track.visible != HIDDEN))
    # A gap between a person's marks is bridged. One that the tracker left, or that hides the heart, is not.
    marked = (track.is_anchored("phase") | np.isnan(track.confidence))[known]
    joined = (np.diff(track.frame[known]) == 1) | (marked[1:] & marked[:-1])
    joined &= np.diff(np.cumsum(track.visible == HIDDEN)[known]) == 0
    passings = []
    for rows in np.split(known, np.flatnonzero(~joined) + 1) if len(known) else []:
        frames, steps = track.frame[rows], np.diff(track.phase_rad[rows])
        # Between neighbouring frames the phase takes the short way. Between a person's sparse marks it only advances.
        steps = np.where(
            np.diff(frames) == 1, (steps + np.pi / 2) % (2 * np.pi) - np.pi / 2, 2 * np.pi - (-steps) % (2 * np.pi)
        )
        # Phases guessed frame by frame jump about, and counting their turns would give a plausible wrong rate.
        if np.sum((steps < -0.2) | ((steps > np.pi) & (np.diff(frames) == 1))) > ERRATIC_SHARE * len(steps):
            continue
        cycles = np.maximum.accumulate(np.cumsum([track.phase_rad[rows[0]] - phase, *steps])) / (2 * np.pi)
        wholes = np.arange(np.ceil(cycles[0] - 1e-3), np.floor(cycles[-1] + 1e-3) + 1)
        passed = np.interp(wholes, cycles, frames)
        # Nothing is made up across a gap in the phase.
        passings.append(passed[np.isin(np.round(passed), frames)])
    return passings


def _beats(track: FetalTrack, diastoles: list[np.ndarray], systoles: list[np.ndarray]) -> list[dict[str, Any]]:
    timed = np.isfinite(track.time_s)
    beats = []
    for starts, ends in zip(diastoles, systoles, strict=True):
        for start, following in pairwise(starts):
            inside = ends[(ends > start) & (ends < following)]
            times_s = (
                np.interp([start, following], track.frame[timed], track.time_s[timed]) if timed.sum() > 1 else [np.nan]
            )
            beats.append(
                {
                    "end_diastole_frame": round(start),
                    "end_systole_frame": round(inside[0]) if len(inside) else None,
                    "length_frames": round(float(following - start), 2),
                    "length_s": rounded(of_known(np.ptp, times_s), 4),
                }
            )
    lengths = np.array([beat["length_s"] or beat["length_frames"] for beat in beats])
    usual = [np.median(lengths[max(index - 3, 0) : index + 4]) for index in range(len(beats))]
    return [
        beat | {"irregular": bool(abs(length / typical - 1) > IRREGULAR_SHARE)}
        for beat, length, typical in zip(beats, lengths, usual, strict=True)
    ]


def _best_frame(track: FetalTrack, rows: np.ndarray) -> int:
    """The surest frame, and among equals the one nearest end-diastole, when the chambers are largest."""
    merit = (
        np.nan_to_num(track.confidence, nan=1)
        + 0.01 * np.nan_to_num(np.cos(track.phase_rad))
        - (track.visible == OBSCURED)
    )
    return int(track.frame[np.where(rows, merit, -np.inf).argmax()])


def m_mode(cine: Cine, track: FetalTrack) -> np.ndarray:
    """(samples, frames) uint8 along a line that moves with the heart, apex at the top. Black where it is hidden."""
    return np.column_stack(list(map(MMode(track, cine.pixel_aspect).line, cine.frames, cine.frame_numbers)))


class MMode:
    def __init__(self, track: FetalTrack, pixel_aspect: float) -> None:
        heart = track.rows(shows_heart(track) & np.isfinite(track.x_px + track.radius_px))
        self._rows = {frame: row for row, frame in enumerate(heart.frame.tolist())}
        # The line is slanted, so that it crosses a ventricle and the opposite atrium.
        slant = np.where(heart.mirrored == 1, -35, 35)
        angles = np.radians(np.nan_to_num(heart.orientation_deg + slant, nan=90))[:, None]
        steps = np.linspace(M_MODE_REACH, -M_MODE_REACH, M_MODE_SAMPLES) * heart.radius_px[:, None]
        self._x = np.round(heart.x_px[:, None] + steps * np.cos(angles)).astype(int)
        self._y = np.round(heart.y_px[:, None] - steps * np.sin(angles) / pixel_aspect).astype(int)

    def line(self, frame: np.ndarray, number: int) -> np.ndarray:
        line = np.zeros(M_MODE_SAMPLES, np.uint8)
        if (row := self._rows.get(number)) is not None:
            x, y = self._x[row], self._y[row]
            inside = (x >= 0) & (x < frame.shape[1]) & (y >= 0) & (y < frame.shape[0])
            line[inside] = frame[y[inside], x[inside]]
        return line
