"""Measurements from a fetal track."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from echotrack.measure.beats import DOUBTFUL_CONFIDENCE, loop_frames, runs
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
    values_of,
)
from echotrack.measure.rhythm import Rhythm
from echotrack.measure.runs import stretches
from echotrack.recordings import Cine
from echotrack.tracks import HIDDEN, OBSCURED, FetalTrack

NO_HEART = "No heart was found. If there is one, mark its centre on a frame and track again."
M_MODE_SAMPLES = 160
M_MODE_REACH = 1.4  # radii either side


def shows_heart(track: FetalTrack) -> np.ndarray:
    return (track.visible != HIDDEN) & ((track.visible > HIDDEN) | np.isfinite(track.x_px))


class Heart:
    """What the measurements are taken from."""

    def __init__(self, track: FetalTrack, mm_per_pixel: Sequence[float] | None, times_trusted: bool | None) -> None:
        self.track = track = track.rows(np.argsort(track.frame, kind="stable"))
        self.seen = shows_heart(track)
        self.views = np.where(self.seen, track.view, "")
        self.rhythm = Rhythm(track, times_trusted)
        self.radius_px = round(of_known(np.median, track.radius_px[self.seen]), 2)
        self.radius_mm = self.radius_px * mm_per_pixel[0] if mm_per_pixel else None


# fmt: off
MEASUREMENTS: list[Measurement[Heart]] = [
    Measurement("found", "Heart found", PLAIN, "Whether any frame shows a heart.", lambda heart: heart.seen.any()),
    Measurement("heart_rate", "Heart rate", BPM, "The ventricles' rate, from the mean length of their beats.",
                lambda heart: heart.rhythm.rate_bpm, decimals=1, prominence=Prominence.HEADLINE),
    Measurement("check_frame_rate", "Frame rate needs checking", PLAIN,
                "A video's stated frame rate implies under 100 or over 180 bpm.",
                lambda heart: heart.rhythm.check_frame_rate),
    Measurement("atrial_rate", "Atrial rate", BPM, "Given only where the atria were clearly seen to beat faster.",
                lambda heart: heart.rhythm.atrial_rate_bpm, decimals=1, prominence=Prominence.PANEL),
    Measurement("frames_per_beat", "Frames a beat", FRAMES, "The mean length of the beats.",
                lambda heart: heart.rhythm.frames_per_beat, decimals=2, prominence=Prominence.PANEL),
    Measurement("atrial_frames_per_beat", "Frames an atrial beat", FRAMES, "Given with the atrial rate.",
                lambda heart: heart.rhythm.atrial_frames_per_beat, decimals=1),
    Measurement("beat_count", "Beats", PLAIN, "Whole beats, from one end-diastole to the next. A loop's count once.",
                lambda heart: len(heart.rhythm.beats), prominence=Prominence.PANEL),
    Measurement("irregular_beat_count", "Irregular beats", PLAIN,
                "Beats clearly 15% off the median of their neighbours. Unknown with fewer than two beats.",
                lambda heart: heart.rhythm.irregular_count(), prominence=Prominence.PANEL),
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


def summarise(
    track: FetalTrack, *, mm_per_pixel: Sequence[float] | None = None, times_trusted: bool | None = None
) -> dict[str, Any]:
    """The measurements of `summary.json`, and the lists that they rest on.

    `times_trusted` is the recording's. Without it, the track says whether its times were a video's.
    """
    heart = Heart(track, mm_per_pixel, times_trusted)
    track, views, rhythm = heart.track, heart.views, heart.rhythm
    found = heart.seen.any() or rhythm.beats
    advice = " ".join(rhythm.advice()) if found else NO_HEART
    own_advice = track.findings.get("advice", "")
    advice = advice if own_advice in advice else f"{own_advice} {advice}".strip()
    return {
        **track.findings,
        **({"advice": advice} if advice else {}),
        **values_of(MEASUREMENTS, heart),
        "unknown": rhythm.unknown() if found else {"heart_rate_bpm": "No heart was found."},
        "beats": rhythm.beats,
        "end_diastole_frames": rhythm.frames_at(0),
        "end_systole_frames": rhythm.frames_at(np.pi),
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
    return [run.passings(phase) for run in runs(track, loop_frames(track))]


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
