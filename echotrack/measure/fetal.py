"""Measurements from a fetal track."""

from collections.abc import Iterable, Sequence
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
M_MODE_SAMPLES = 256
NOWHERE = -9.0  # pixels
# An M-mode line's ends, top first: each in radii towards the apex, then to the heart's left. This one is slanted by
# 35 degrees, so that it crosses a ventricle and the opposite atrium.
USUAL_LINE = (1.15, 0.8, -1.15, -0.8)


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
                lambda heart: heart.rhythm.frames_per_beat, decimals=2, prominence=Prominence.REPORT),
    Measurement("atrial_frames_per_beat", "Frames an atrial beat", FRAMES, "Given with the atrial rate.",
                lambda heart: heart.rhythm.atrial_frames_per_beat, decimals=1),
    Measurement("beat_count", "Beats", PLAIN, "Whole beats, from one end-diastole to the next. A loop's count once.",
                lambda heart: len(heart.rhythm.beats), prominence=Prominence.REPORT),
    Measurement("irregular_beat_count", "Irregular beats", PLAIN,
                "Beats clearly 15% off the median of their neighbours. Unknown with fewer than two beats.",
                lambda heart: heart.rhythm.irregular_count(), prominence=Prominence.PANEL),
    Measurement("views_seen", "Views seen", PLAIN, "In the order in which they first appear.",
                lambda heart: ", ".join(filter(None, dict.fromkeys(heart.views))) or None,
                prominence=Prominence.REPORT),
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


def m_mode(cine: Cine, track: FetalTrack, line: Sequence[float] = USUAL_LINE) -> np.ndarray:
    """(samples, frames) uint8 along a line that moves with the heart. Black where the heart is hidden."""
    ends = MMode(track, cine.pixel_aspect, line).ends_on(cine.frame_numbers.tolist())
    return grey_between(ends, cine.frames, cine.frames.shape[1:])


class MMode:
    """Positions are x + iy, in the recording's pixels."""

    def __init__(self, track: FetalTrack, pixel_aspect: float, line: Sequence[float] = USUAL_LINE) -> None:
        heart = track.rows(shows_heart(track) & np.isfinite(track.x_px + track.radius_px))
        self._rows = {frame: row for row, frame in enumerate(heart.frame.tolist())}
        self._centres = heart.x_px + 1j * heart.y_px
        angles = np.radians(np.nan_to_num(heart.orientation_deg, nan=90))
        self._apex, left = (
            heart.radius_px * (np.cos(angle) - 1j * np.sin(angle) / pixel_aspect)
            for angle in (angles, angles + np.pi / 2)
        )
        self._left = np.where(heart.mirrored == 1, -left, left)
        ends = self._centres + np.reshape(line, (2, 2)) @ [self._apex, self._left]
        self.ends = dict(zip(self._rows, ends.T, strict=True))

    def in_heart(self, number: int, position: complex) -> list[float]:
        """A position on frame `number`, in radii towards the apex and to the heart's left."""
        row = self._rows[number]
        axes, offset = np.array([self._apex[row], self._left[row]]), position - self._centres[row]
        return list(np.linalg.solve([axes.real, axes.imag], [offset.real, offset.imag]))

    def ends_on(self, numbers: Iterable[int]) -> np.ndarray:
        """(frames, 2), top first. Where there is no heart, they lie outside the picture."""
        return np.array([self.ends.get(number, (NOWHERE, NOWHERE)) for number in numbers], complex)

    def line(self, frame: np.ndarray, number: int) -> np.ndarray:
        """(M_MODE_SAMPLES,) uint8, from the (rows, cols) uint8 picture of frame `number`."""
        return grey_between(self.ends_on([number]), [frame], frame.shape)[:, 0]


def grey_between(ends: np.ndarray, frames: Iterable[np.ndarray], shape: Sequence[int]) -> np.ndarray:
    """(M_MODE_SAMPLES, frames) uint8 from `frames` of `shape` (rows, cols), by bilinear sampling; black outside them.

    Slicer's process has no OpenCV, and SciPy takes a quarter of a second to load.
    """
    points = np.linspace(ends[:, 0], ends[:, 1], M_MODE_SAMPLES, axis=1).astype(np.complex64)
    rows, down = _neighbours(points.imag, shape[0])
    columns, across = _neighbours(points.real, shape[1])
    places = zip(frames, rows[:, :, None], columns[:, None], strict=True)
    corners = np.array([frame[row, column] for frame, row, column in places])
    return (corners * down[:, :, None] * across[:, None]).sum(axis=(1, 2)).round().astype(np.uint8).T


def _neighbours(positions: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The pixels (frames, 2, samples) on either side of `positions` (frames, samples), and their weights."""
    pixels = np.clip(np.floor(positions)[:, None] + np.array([[0], [1]], np.float32), -1, size)
    weights = (1 - np.abs(positions[:, None] - pixels)) * ((pixels >= 0) & (pixels < size))
    return pixels.clip(0, size - 1).astype(np.int32), weights
