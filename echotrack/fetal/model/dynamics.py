"""What the labels say of change: view transitions (sections 5.1.3, 5.1.4) and the rate prior (5.2)."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from echotrack.fetal.scoring import phase_speed
from echotrack.tracks import FetalTrack

LONGEST_GAP = 15  # frames of a sweep that may lie unlabelled between two views
FEWEST_EXAMPLES = 20  # of a change of view or of a rate, to estimate its spread within about a sixth
VAGUE_CHANGE = (0.2, 0.2, 0.8)  # radii, radii, radians: about the size of the changes in the paper's scans
USUAL_RATE = (50.7, 0.297)  # gamma shape and scale in rad/s, for labels with no timing: 144 +- 20 bpm


@dataclass(frozen=True, eq=False)
class Dynamics:
    """Indexed by (view before, view after). A change is (along, across, turn), in radii and radians, unmirrored."""

    change_means: np.ndarray  # (views, views, 3)
    change_factors: np.ndarray  # (views, views, 3, 3): Cholesky factors of the covariance
    rate_prior: np.ndarray  # gamma shape and scale, in rad/s

    @classmethod
    def fit(
        cls, tracks: Sequence[tuple[FetalTrack, float]], views: Sequence[str], start: "Dynamics | None" = None
    ) -> "Dynamics":
        """From each track with its recording's pixel aspect.

        `start` is for the first of `views`. What it knows stays, wherever the tracks show too little.
        """
        changes: dict[tuple[str, str], list[np.ndarray]] = defaultdict(list)
        for track, aspect in tracks:
            has_pose = np.isfinite(track.x_px + track.orientation_deg + track.radius_px)
            rows = track.rows(np.isin(track.view, views) & has_pose)
            view_changes = (rows.view[1:] != rows.view[:-1]) & (np.diff(rows.frame) <= LONGEST_GAP)
            for row in np.flatnonzero(view_changes).tolist():
                for before, after in ((row, row + 1), (row + 1, row)):
                    changes[rows.view[before], rows.view[after]].append(_change(rows, before, after, aspect))
        means, factors = np.zeros((len(views), len(views), 3)), np.zeros((len(views), len(views), 3, 3))
        for first, second in permutations(range(len(views)), 2):
            seen = np.reshape(changes[views[first], views[second]], (-1, 3))
            pair = first, second
            if start and max(pair) < len(start.change_means) and len(seen) < FEWEST_EXAMPLES:
                means[pair], factors[pair] = start.change_means[pair], start.change_factors[pair]
            else:
                means[pair], factors[pair] = _gaussian(seen)
        rate_prior = _rate_prior([track for track, _ in tracks], start.rate_prior if start else np.array(USUAL_RATE))
        return cls(means, factors, rate_prior)


def wrapped(angle: np.ndarray) -> np.ndarray:
    """The same angle, from -pi to pi."""
    return (angle + np.pi) % (2 * np.pi) - np.pi


def _change(track: FetalTrack, before: int, after: int, aspect: float) -> np.ndarray:
    start, end = np.radians(track.orientation_deg[[before, after]])
    step = complex(track.x_px[after] - track.x_px[before], (track.y_px[before] - track.y_px[after]) * aspect)
    step *= np.exp(-1j * start) / track.radius_px[before]
    side = -1 if track.mirrored[before] == 1 else 1
    return np.array([step.real, side * step.imag, side * wrapped(end - start)])


def _gaussian(changes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Maximum likelihood, plus one vague observation, so that a transition seen once or never stays possible."""
    mean = np.zeros(3)
    if len(changes):
        mean = np.append(changes[:, :2].mean(axis=0), np.angle(np.exp(1j * changes[:, 2]).sum()))
    residuals = changes - mean
    residuals[:, 2] = wrapped(residuals[:, 2])
    scatter = residuals.T @ residuals + np.diag(VAGUE_CHANGE) ** 2
    scatter[2, :2] = scatter[:2, 2] = 0  # Eq. 2 takes position and orientation to be independent
    return mean, np.linalg.cholesky(scatter / (len(changes) + 1))


def _rate_prior(tracks: Sequence[FetalTrack], usual: np.ndarray) -> np.ndarray:
    rates = [rate for rate in map(phase_speed, tracks) if np.isfinite(rate)]
    if len(rates) < FEWEST_EXAMPLES:
        return usual
    mean = np.mean(rates)
    variance = max(np.var(rates), (0.05 * mean) ** 2)
    return np.array([mean**2 / variance, variance / mean])
