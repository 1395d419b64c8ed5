"""The paper's measures of how one track agrees with another (section 7.4)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from echotrack.cases import Table
from echotrack.measure.fetal import landmarks_of_beat, shows_heart
from echotrack.tracks import HIDDEN, OBSCURED, FetalTrack

TOLERANCE = 0.25  # radii
MISSED = "missed"
ERROR_COLUMNS = [
    "Hearts missed or misnamed (%)",
    "Orientation error (degrees)",
    "Orientation error, (1 - cos) / 2",
    "Phase error (ms)",
    "Phase error, (1 - cos) / 2",
    "End-diastole error (ms)",
    "End-systole error (ms)",
]
RATE_COLUMNS = ["False positives (%)", "True positives (%)", "False positives, sparing obscured hearts (%)"]


@dataclass(frozen=True, eq=False)
class Score:
    """Of one run on one clip. A measure with no frames to go on is NaN."""

    # The paper's: the share of hearts that are wrong; (1 - cos) / 2 of orientation and of phase, on those that are
    # right; and the milliseconds from end-diastole and from end-systole.
    errors: np.ndarray
    rates: np.ndarray  # shares, in the order of RATE_COLUMNS
    confusion: dict[str, dict[str, float]]  # true view, then the share of its frames given each view
    wrong_share: float  # of the frames that plainly show a heart or show none
    distance_radii: float  # the mean, wherever both tracks see a heart
    orientation_deg: float  # the mean, on the hearts that are right
    phase_ms: float  # likewise

    @property
    def error_row(self) -> np.ndarray:
        """As ERROR_COLUMNS."""
        wrong, orientation, phase, *timing = self.errors
        return np.array([100 * wrong, self.orientation_deg, orientation, self.phase_ms, phase, *timing])

    @property
    def rate_row(self) -> np.ndarray:
        """As RATE_COLUMNS."""
        return 100 * self.rates


def score(truth: FetalTrack, result: FetalTrack, pixel_aspect: float = 1.0) -> Score:
    """On the frames that both tracks hold and `truth` labels."""
    timing = [_timing_error_ms(truth, result, phase) for phase in (0, np.pi)]
    _, true_rows, rows = np.intersect1d(truth.frame, result.frame, return_indices=True)
    radii = truth.radius_px[np.isfinite(truth.radius_px)]
    truth, result = truth.rows(true_rows), result.rows(rows)
    usual_radius = np.median(radii) if len(radii) else result.radius_px
    radius = np.where(np.isfinite(truth.radius_px), truth.radius_px, usual_radius)
    positive = shows_heart(truth) & (truth.visible != OBSCURED) & np.isfinite(truth.x_px) & (truth.view != "")
    negative, claimed = np.isin(truth.visible, (HIDDEN, OBSCURED)), shows_heart(result) & (result.visible != OBSCURED)
    distance = np.hypot(result.x_px - truth.x_px, (result.y_px - truth.y_px) * pixel_aspect)
    placed = claimed & (distance <= TOLERANCE * radius)
    right = placed & (result.view == truth.view)
    angles = np.radians(result.orientation_deg - truth.orientation_deg), result.phase_rad - truth.phase_rad
    errors = [mean(~right[positive]), *(mean((1 - np.cos(angle[positive & right])) / 2) for angle in angles), *timing]
    rates = [mean(claimed[negative]), mean(right[positive]), mean((claimed & ~right)[negative])]
    given = np.where(placed, result.view, MISSED)
    confusion = {
        view: {said: mean(given[positive & (truth.view == view)] == said) for said in set(given)}
        for view in set(truth.view[positive])
    }
    hidden = truth.visible == HIDDEN
    turn, lag = (mean(np.arccos(np.cos(angle[positive & right]))) for angle in angles)
    return Score(
        np.array(errors),
        np.array(rates),
        confusion,
        wrong_share=mean(np.where(hidden, claimed, ~right)[positive | hidden]),
        distance_radii=mean((distance / radius)[positive & claimed]),
        orientation_deg=float(np.degrees(turn)),
        phase_ms=1000 * lag / phase_speed(truth),
    )


def phase_speed(track: FetalTrack) -> float:
    """The mean of the phase's advance between neighbouring frames, in radians a second. NaN without times or a beat."""
    speeds = np.diff(track.phase_rad) % (2 * np.pi) / np.diff(track.time_s)
    return mean(speeds[np.diff(track.frame) == 1]) or np.nan


def _timing_error_ms(truth: FetalTrack, result: FetalTrack, phase: float) -> float:
    """From each true moment to the nearest one given. Beyond half a beat is a miss, not a timing error."""
    true_frames, frames = (np.concatenate([[], *landmarks_of_beat(track, phase)]) for track in (truth, result))
    timed = np.isfinite(truth.time_s)
    if len(true_frames) < 2 or len(frames) == 0 or timed.sum() < 2:
        return np.nan
    true_s, given_s = (np.interp(at, truth.frame[timed], truth.time_s[timed]) for at in (true_frames, np.round(frames)))
    gaps = np.abs(true_s[:, None] - given_s).min(axis=1)
    return 1000 * mean(gaps[gaps <= np.median(np.diff(true_s)) / 2])


def mean(values: Sequence[float] | np.ndarray) -> float:
    """Of the known values."""
    known = np.asarray(values, dtype=float)
    known = known[np.isfinite(known)]
    return float(known.mean()) if len(known) else np.nan


def averaged(rows: Sequence[np.ndarray]) -> list[str | float | None]:
    """Table cells in which each clip and run weighs the same."""
    return [None if np.isnan(value) else round(value, 4) for value in map(mean, np.transpose(rows))]


def confusion_table(title: str, scores: Sequence[Score]) -> Table:
    """A row for each true view, with the percentage of its frames that were given each name."""
    views = sorted({view for one in scores for view in one.confusion})
    given = {name for one in scores for row in one.confusion.values() for name in row}
    names = [*views, *sorted(given - {*views, MISSED}), MISSED]
    rows = []
    for view in views:
        shares = [one.confusion[view] for one in scores if view in one.confusion]
        rows.append([view, *averaged([100 * np.array([share.get(name, 0) for name in names]) for share in shares])])
    return Table(title, ["True view", *names], rows, chart="matrix")
