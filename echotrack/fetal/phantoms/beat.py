"""A heart's rhythm, and how it moves the tissue.

Heart coordinates are in radii from the crux: `along` runs to the apex and `across` to the heart's left.
"""

from dataclasses import dataclass

import numpy as np

RHYTHMS = ("sinus", "block", "flutter", "ectopic", "bigeminy", "dropped")


@dataclass(frozen=True)
class Instant:
    phase_rad: float
    rate_bpm: float
    ventricles: float  # contraction, from 0 at end-diastole to 1 at end-systole
    atria: float
    inflow: float  # how far the atrioventricular valves are open
    outflow: float


@dataclass(frozen=True)
class Rhythm:
    end_diastoles_s: np.ndarray
    systoles_s: np.ndarray
    atrial_starts_s: np.ndarray
    atrial_systole_s: float
    early_filling: float  # the share of the ventricles' filling that precedes the atria's push

    def at(self, time_s: float) -> Instant:
        beat = np.searchsorted(self.end_diastoles_s, time_s, side="right") - 1
        elapsed, systole = time_s - self.end_diastoles_s[beat], self.systoles_s[beat]
        length = self.end_diastoles_s[beat + 1] - self.end_diastoles_s[beat]
        since_atrial = time_s - self.atrial_starts_s[np.searchsorted(self.atrial_starts_s, time_s) - 1]
        atria = np.sin(np.pi * min(since_atrial / self.atrial_systole_s, 1)) ** 2
        if elapsed < systole:
            part = elapsed / systole
            return Instant(np.pi * part, 60 / length, _ease(part), atria, 0.0, _ease(5 * min(part - 0.1, 1 - part)))
        part = (elapsed - systole) / (length - systole)
        filled = self.early_filling * _ease(part / 0.6) + (1 - self.early_filling) * _ease((part - 0.4) / 0.6)
        inflow = _ease(5 * min(part - 0.08, 1 - part)) * (1 - 0.35 * np.exp(-(((part - 0.52) / 0.12) ** 2)))
        return Instant(np.pi * (1 + part), 60 / length, 1 - filled, atria, inflow, 0.0)


def random_rhythm(rng: np.random.Generator, duration_s: float, kind: str, rate_bpm: float | None = None) -> Rhythm:
    """`rate_bpm` is the ventricles'. In `block` the atria keep their own rate; in `flutter`, twice the ventricles'.

    `ectopic` has one early beat half-way, and `dropped` one missing there. In `bigeminy` every other beat is early.
    """
    usual = {"block": rng.uniform(45, 85), "flutter": rng.uniform(180, 240)}.get(kind, rng.normal(144, 15))
    period = 60 / (rate_bpm or usual)
    count = int((duration_s + 4) / period) + 4
    lengths = period * (1 + 0.03 * np.sin(np.arange(count) * 0.4 + rng.uniform(0, 7)) + rng.normal(0, 0.008, count))
    systoles = np.full(count, min(rng.uniform(0.44, 0.54) * period, 0.32))
    half_way = int((duration_s / 2 + 2) / period)
    if kind == "ectopic":
        lengths[half_way : half_way + 2] *= (0.7, 1.3)
    elif kind == "dropped":
        lengths[half_way] *= 2
    elif kind == "bigeminy":
        lengths *= np.resize((0.8, 1.2), count)
    starts = np.cumsum(lengths) - lengths - 2 - rng.uniform(0, period)
    if kind == "block":
        atrial_period = 60 / rng.uniform(125, 155)
        atrial = np.arange(starts[0], starts[-1], atrial_period)
    elif kind == "flutter":
        atrial_period = period / 2
        atrial = np.sort(np.concatenate([starts, starts + lengths / 2]))
    else:
        atrial_period = period
        atrial = starts - 0.24 * period
    return Rhythm(starts, systoles, atrial, max(0.45 * atrial_period, 0.14), rng.uniform(0.35, 0.6))


@dataclass(frozen=True)
class Squeeze:
    """How far one heart moves, in radii."""

    descent: float  # of the valve plane, towards the apex
    narrowing: float
    atrial: float
    rocking: float  # the right side descends further than the left

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Squeeze":
        return cls(rng.uniform(0.1, 0.26), rng.uniform(0.15, 0.5), rng.uniform(0.15, 0.35), rng.uniform(0, 0.5))

    def to_rest(
        self, along: np.ndarray, across: np.ndarray, ventricles: float, atria: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Where the tissue now at these heart coordinates lies at rest."""
        inside = np.exp(-((across * across * 0.9) ** 2))
        valve_plane = np.exp(-(((along - 0.1) / 0.6) ** 2)) * inside
        sides = 0.7 + 0.6 * np.abs(across) - self.rocking * across
        ventricular = np.exp(-(((along - 0.65) / 0.5) ** 2)) * inside
        atrial = np.exp(-(((along + 0.5) / 0.35) ** 2)) * inside
        squeeze = float(self.narrowing * ventricles), float(self.atrial * atria - 0.1 * ventricles)
        return (
            along - float(self.descent * ventricles) * valve_plane * sides - float(0.3 * self.atrial * atria) * atrial,
            across * (1 + squeeze[0] * ventricular + squeeze[1] * atrial),
        )


def _ease(fraction: float) -> float:
    return float(np.sin(np.pi / 2 * min(max(fraction, 0), 1)) ** 2)
