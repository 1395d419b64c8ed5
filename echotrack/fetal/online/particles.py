"""The particle filter of sections 4 and 5, with the three stages of re-weighting that its authors later used."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit

from echotrack.fetal.model.dynamics import Dynamics
from echotrack.fetal.model.features import cells_of
from echotrack.fetal.model.potentials import Observation, directions
from echotrack.fetal.parameters import NOMINAL_FPS, POOLING, FilterParameters

BPM = 2 * np.pi / 60  # in rad/s
SCOUTING_ROUNDS = 12  # frames, in which every place of the scan is tried once
RENEWED_PHASE_SPREAD = 0.7  # rad: about a ninth of a beat
POSITION_BANDWIDTH = 1 / 6  # radii; this and the next are those of the authors' program
ANGLE_BANDWIDTH = np.radians(41)
MEAN_SHIFT_STARTS, MEAN_SHIFT_STEPS = 12, 10


class Estimate(NamedTuple):
    """One frame's state in working pixels and radians. NaN is unknown; `view` is -1 where the heart is hidden."""

    view: int = -1
    x: float = np.nan
    y: float = np.nan
    orientation: float = np.nan
    phase: float = np.nan
    rate: float = np.nan  # rad/s
    confidence: float = np.nan


@dataclass(eq=False)
class Particles:
    """The six variables of Eq. 1, and which way round the image is, on which the view transitions depend."""

    hidden: np.ndarray
    view: np.ndarray
    xy: np.ndarray
    orientation: np.ndarray
    phase: np.ndarray
    rate: np.ndarray
    side: np.ndarray

    def taken(self, which: np.ndarray) -> "Particles":
        return Particles(*(values.take(which, axis=0) for values in vars(self).values()))


class ParticleFilter:
    def __init__(
        self, dynamics: Dynamics, parameters: FilterParameters, mask: np.ndarray, radius: float, seed: int | list[int]
    ) -> None:
        """`mask` (rows, cols) marks the scan, and `radius` is the heart's, both in working pixels."""
        rng, step = np.random.default_rng(seed), 2 * POOLING
        self.dynamics, self.parameters, self.radius, self.rng = dynamics, parameters, radius, rng
        self.lattice = rng.permutation(np.argwhere(mask[1::step, 1::step])[:, ::-1] * step + 1.0)
        self._steps = 0
        self.rate_limits = np.multiply(parameters.rate_limits_bpm, BPM)
        count = parameters.particles
        self.particles = Particles(
            rng.random(count) < parameters.hidden_fraction,
            rng.integers(len(dynamics.change_means), size=count),
            rng.choice(np.argwhere(mask)[:, ::-1].astype(float), count),
            rng.uniform(0, 2 * np.pi, count),
            rng.uniform(0, 2 * np.pi, count),
            self._prior_rates(count),
            rng.choice((-1.0, 1.0), count),
        )

    def step(
        self, observation: Observation, flow: np.ndarray | None, interval_s: float, anchor: Estimate | None = None
    ) -> Estimate:
        """The next frame's state. `flow` is (rows, cols, 2) cells, in working pixels since the frame before."""
        self.predict(flow, interval_s)
        self._scout(observation)
        self._weigh_views(observation)
        self._weigh_angles(observation)
        if anchor is not None:
            self.pin(anchor)
        return self.estimate()

    def predict(self, flow: np.ndarray | None, interval_s: float) -> None:
        """Algorithm 2. `flow` is how far the probe moved each cell."""
        now, parameters, rng = self.particles, self.parameters, self.rng
        count, elapsed = len(now.view), interval_s * NOMINAL_FPS
        reappearance = 1 - (1 - parameters.reappearance) ** elapsed
        disappearance = reappearance * parameters.hidden_fraction / (1 - parameters.hidden_fraction)  # Eq. 4
        self._renew()
        now.hidden = now.hidden ^ (rng.random(count) < np.where(now.hidden, reappearance, disappearance))

        views, before = len(self.dynamics.change_means), now.view.copy()
        noise = rng.standard_normal((count, 4))
        spreads = parameters.position_noise, parameters.position_noise, parameters.orientation_noise
        change = noise[:, :3] * np.sqrt(elapsed) * spreads
        switching = np.flatnonzero(rng.random(count) > parameters.same_view**elapsed) if views > 1 else np.arange(0)
        now.view[switching] = (before[switching] + rng.integers(1, max(views, 2), len(switching))) % views
        pairs = before[switching], now.view[switching]
        change[switching] = self.dynamics.change_means[pairs] + np.einsum(
            "nij,nj->ni", self.dynamics.change_factors[pairs], noise[switching, :3]
        )

        if flow is not None:
            now.xy += flow[cells_of(now.xy, (POOLING * flow.shape[0], POOLING * flow.shape[1]))]
        shift = self.radius * (change[:, 0] + 1j * now.side * change[:, 1]) * directions(now.orientation)
        now.xy.view(complex)[:, 0] += shift.conj()
        now.orientation += now.side * change[:, 2]
        now.phase += now.rate * interval_s + parameters.phase_noise * np.sqrt(elapsed) * rng.standard_normal(count)
        now.rate = np.clip(now.rate + parameters.rate_noise * np.sqrt(elapsed) * noise[:, 3], *self.rate_limits)

    def _renew(self) -> None:
        """Each variable gets a few fresh guesses, since resampling on the others thins its values out."""
        now, rng = self.particles, self.rng
        draws = rng.random((4, len(now.view))) < self.parameters.renewal
        turned, shifted, paced, flipped = map(np.flatnonzero, draws)
        now.orientation[turned] = rng.uniform(0, 2 * np.pi, len(turned))
        now.phase[shifted] += rng.normal(0, RENEWED_PHASE_SPREAD, len(shifted))
        now.rate[paced] = self._prior_rates(len(paced))
        now.side[flipped] *= -1

    def _scout(self, observation: Observation) -> None:
        """Moves a few particles to the best of some places, in turn all of them, so that no wrong lock is final."""
        now, rng, first = self.particles, self.rng, self._steps == 0
        places = self.lattice if first else self.lattice[self._steps % SCOUTING_ROUNDS :: SCOUTING_ROUNDS]
        self._steps += 1
        count = round(len(now.view) * (0.5 if first else self.parameters.scouts))
        if len(places) == 0 or count == 0:
            return
        probabilities = observation.view_probabilities(places).ravel()
        best = np.argsort(-probabilities, kind="stable")[: 12 if first else 2]
        scouts = rng.choice(len(now.view), count, replace=False)
        place, now.view[scouts] = np.divmod(rng.choice(best, count), len(self.dynamics.change_means))
        now.xy[scouts] = places[place] + rng.normal(0, POOLING / 2, (count, 2))
        now.orientation[scouts], now.hidden[scouts] = np.nan, False  # the forest will say which way they face

    def _prior_rates(self, count: int) -> np.ndarray:
        shape, scale = self.dynamics.rate_prior
        return np.clip(self.rng.gamma(shape, scale, count), *self.rate_limits)

    def _weigh_views(self, observation: Observation) -> None:
        now = self.particles
        weights = np.full(len(now.view), float(self.parameters.hidden_weight))
        seen = np.flatnonzero(~now.hidden)
        weights[seen] = observation.view_probabilities(now.xy.take(seen, axis=0))[np.arange(len(seen)), now.view[seen]]
        self.particles = now.taken(self._resampled(weights**self.parameters.sharpness + 1e-12))

    def _weigh_angles(self, observation: Observation) -> None:
        """Phase, then orientation, among the visible particles: hidden ones keep the share of the first stage."""
        now = self.particles
        visible = np.flatnonzero(~now.hidden)
        if len(visible) == 0:
            return
        views, (phase_fit, orientation_fit) = now.view[visible], np.empty((2, len(now.view)))
        for view in np.flatnonzero(np.bincount(views)).tolist():
            members = visible[views == view]
            phases, orientations, cells = observation.angles(now.xy.take(members, axis=0), view)
            unoriented = np.isnan(now.orientation[members])
            if unoriented.any():
                now.orientation[members[unoriented]] = orientations.mean()[cells[unoriented]]
            phase_fit[members] = phases.density(cells, now.phase[members])
            fit = orientations.density(cells, now.orientation[members]) + 1e-9
            usual_fit = (np.bincount(cells, fit) / np.bincount(cells))[cells]
            orientation_fit[members] = fit / usual_fit ** (1 - self.parameters.orientation_weight)
        order = np.arange(len(now.view))
        for fit in (phase_fit, orientation_fit):
            order[visible] = order[visible][self._resampled(fit[order[visible]])]
        self.particles = now.taken(order)

    def _resampled(self, weights: np.ndarray) -> np.ndarray:
        """Systematic resampling."""
        totals = np.cumsum(weights)
        pointers = (np.arange(len(weights)) + self.rng.random()) * (totals[-1] / len(weights))
        return np.searchsorted(totals[:-1], pointers)

    def pin(self, anchor: Estimate) -> None:
        """Give every particle the values that a person set. Their confidence is the visibility."""
        now = self.particles
        if np.isfinite(anchor.confidence):
            now.hidden[:] = anchor.confidence == 0
        if anchor.view >= 0:
            now.view[:] = anchor.view
        for name, value in ("xy", (anchor.x, anchor.y)), ("orientation", anchor.orientation), ("phase", anchor.phase):
            if np.isfinite(value).all():
                getattr(now, name)[:] = value

    def estimate(self) -> Estimate:
        """Majority visibility, majority view, then mean shift with flat kernels."""
        now = self.particles
        hidden_share = float(now.hidden.mean())
        if hidden_share > 0.5:
            return Estimate(confidence=hidden_share)
        view = int(np.bincount(now.view[~now.hidden]).argmax())
        members = np.flatnonzero(~now.hidden & (now.view == view))
        centre, near = mean_shift(now.xy.view(complex)[members, 0], POSITION_BANDWIDTH * self.radius)
        members = members[near]
        chord = 2 * np.sin(ANGLE_BANDWIDTH / 2)
        orientation, _ = mean_shift(directions(now.orientation[members]).astype(complex), chord)
        phase, in_step = mean_shift(directions(now.phase[members]).astype(complex), chord)
        angles = float(np.angle(orientation)), float(np.angle(phase))
        rate = now.rate[members[in_step]].mean()
        return Estimate(view, centre.real, centre.imag, *angles, rate, confidence=len(members) / len(now.view))


@njit(cache=True, nogil=True, fastmath=True)
def mean_shift(points: np.ndarray, bandwidth: float) -> tuple[complex, np.ndarray]:
    """The densest mode of points in the complex plane, and which of them lie within `bandwidth` of it."""
    near, most, mode = np.empty(len(points), np.bool_), 0, points[0]
    for start in range(0, len(points), len(points) // MEAN_SHIFT_STARTS + 1):
        count, mean = _gather_near(points, points[start], bandwidth, near)
        if count > most:
            most, mode = count, mean
    for _ in range(MEAN_SHIFT_STEPS):
        _, mean = _gather_near(points, mode, bandwidth, near)
        if mean == mode:
            break
        mode = mean
    return mode, near


@njit(cache=True, nogil=True, fastmath=True)
def _gather_near(points: np.ndarray, centre: complex, reach: float, near: np.ndarray) -> tuple[int, complex]:
    """Marks in `near` the points within reach, and returns their count and their mean."""
    count, x, y = 0, 0.0, 0.0
    for index in range(len(points)):
        point = points[index]
        inside = (point.real - centre.real) ** 2 + (point.imag - centre.imag) ** 2 <= reach**2
        near[index] = inside
        count, x, y = count + inside, x + inside * point.real, y + inside * point.imag
    return count, complex(x / count, y / count)
