"""Regions that move at a steady rate, from temporal spectra of the stabilised clip.

Periods are counted in frames, since a video's stated rate is often not the scanner's.
"""

from collections.abc import Iterator
from functools import cache
from itertools import chain
from typing import NamedTuple

import cv2
import numpy as np

from echotrack.fetal.finder.drift import blurred, without_drift
from echotrack.fetal.finder.picture import apart
from echotrack.fetal.image.clip import Clip
from echotrack.fetal.image.series import moving_extreme, moving_mean
from echotrack.fetal.image.working_frames import resized
from echotrack.threads import thread_map

MAP_EXTENT = 80  # pixels: a heart of 4% of the scan is six across
WINDOW, HOP, FEWEST_SAMPLES = 64, 44, 16  # frames that are sampled
PERIODS = {1: (3.0, 26.0), 3: (7.0, 26.0)}  # in samples, by the frames between samples: 3 to 78 frames in all
TAPERED = 0.15  # of a window, at each end: any more would blur the rate of a clip of two beats
FEWEST_BEATS = 2.2  # in a window
RADII = (0.045, 0.09, 0.18)  # of the scan, from which a region's size is refined
MOST_REGIONS = 3  # in a window
SAME_PERIOD = 0.15  # in log
MOST_CONFIRMATION = 3.0  # log odds of steadiness from the next window: chance seldom keeps a place and a rate
LEAST_PROMINENCE = 3.0  # times the power at the rates to either side; motion at no steady rate seldom reaches that
# A rate is as likely steady as not at either of these, which limbs and sweeps stay below. The weights give log odds.
STEADY_PROMINENCE, PROMINENCE_WEIGHT = 8.0, 5.0
STEADY_REPETITION, REPETITION_WEIGHT = 0.45, 15.0
# A beat is no sine wave, so twice its rate stands out too. Chance gives the first ratio, and the second is plenty.
OVERTONES, OVERTONE_WEIGHT = (1.6, 6.0), 3.0
ACTIVE_SHARES = (0.25, 0.6)  # of a region's mean motion, between which it counts as still and as moving
LEAST_DEPTH = 0.005  # of the grey level; a video codec's key frames make a still picture pulse by less
NOISE_FLOOR = 0.01  # squared grey levels a frame, about what rounding to 8 bits leaves
AROUND_WEIGHT = 0.5  # of the power around a place, against its own
TRAITS = (
    "prominence",
    "compactness",
    "moving share",
    "phase spread",
    "depth",
    "size",
    "elongation",
    "surround",
    "hollow",
)


class Region(NamedTuple):
    frames: np.ndarray  # of its window
    middle: int  # the frame in which it lies at `place`
    period: float  # in frames
    place: np.ndarray  # x, y, 0 and radius, in the clip's working pixels
    activity: np.ndarray  # for each of `frames`, from 0 while it is still to 1 while it moves as much as usual
    traits: np.ndarray  # a value for each of TRAITS
    steadiness: float  # the log odds that it keeps a rate, and has not just happened to move to and fro

    def trait(self, name: str) -> float:
        return self.traits[TRAITS.index(name)]


def beating_regions(clip: Clip, threads: int | None, wanted: np.ndarray | None = None) -> list[Region]:
    """The most periodic compact regions, hearts or not, of each stretch of a clip that holds a `wanted` frame."""
    windows = [one for one in _windows(len(clip)) if wanted is None or wanted[one.start : one.stop].any()]
    if not windows:
        return []
    small = clip.scaled(MAP_EXTENT / clip.reduction.extent_px, threads)
    zoom = clip.reduction.scale / small.reduction.scale
    found = list(thread_map(lambda frames: _Spectra(small, frames).regions(), windows, threads))

    def with_hints(index: int) -> list[Region]:
        beside = [
            at for at in (index - 1, index + 1) if 0 <= at < len(windows) and _adjoin(windows[at], windows[index])
        ]
        return _continued(small, windows[index], found[index], [region for at in beside for region in found[at]])

    regions = list(chain.from_iterable(thread_map(with_hints, range(len(windows)), threads)))
    for region in regions:
        region.place[:2] = clip.reduction.to_working(small.reduction.to_recording(region.place[:2]))
        region.place[3] *= zoom
    return regions


def _windows(count: int) -> Iterator[range]:
    for step in PERIODS:
        span = min(count, step * WINDOW)
        if span >= step * FEWEST_SAMPLES:
            for start in np.linspace(0, count - span, -(-(count - span) // (step * HOP)) + 1).astype(int):
                yield range(start, start + span, step)


def _adjoin(first: range, second: range) -> bool:
    return first.step == second.step and max(first.start, second.start) < min(first.stop, second.stop)


def _continued(small: Clip, frames: range, own: list[Region], beside: list[Region]) -> list[Region]:
    """A window's regions, with what beats steadily in the windows beside it sought here too, and counted surer."""
    own, middle, support = list(own), frames[len(frames) // 2], [0.0] * len(own)
    spectra = cache(lambda: _Spectra(small, frames))
    for hint in (region for region in beside if region.steadiness > 0):
        expected = hint._replace(place=small.probe.carried(hint.place, hint.middle, middle))
        if not any(_alike(region, expected) for region in own):
            again = spectra().region_like(expected)
            if again and _alike(again, expected):
                own, support = [*own, again], [*support, 0.0]
        support = [
            max(given, min(hint.steadiness, MOST_CONFIRMATION) * _alike(region, expected))
            for region, given in zip(own, support, strict=True)
        ]
    return [region._replace(steadiness=region.steadiness + given) for region, given in zip(own, support, strict=True)]


def _alike(first: Region, second: Region) -> bool:
    return bool(apart(first.place, second.place) < 1 and abs(np.log(first.period / second.period)) < SAME_PERIOD)


def _is_worth_judging(region: Region) -> bool:
    return bool(region.trait("prominence") > np.log(LEAST_PROMINENCE) and region.trait("depth") > np.log(LEAST_DEPTH))


class _Spectra:
    """Of the changes between the frames of one window, as its middle frame sees them."""

    def __init__(self, small: Clip, frames: range) -> None:
        self.frames, self.middle, self.length = frames, frames[len(frames) // 2], len(frames)
        self.inside = cv2.erode(small.reduction.mask, np.ones((3, 3), np.uint8), borderValue=0) > 0
        stabilised = np.array([self._stabilised(small, frame) for frame in frames])
        self.level = small.frames[self.middle].astype(np.float32)
        changes = np.diff(stabilised, axis=0, prepend=stabilised[:1])
        changes[np.isnan(changes)] = 0
        # Jolts, cuts and changes of gain would spread over every frequency.
        changes -= changes.mean(axis=(1, 2), keepdims=True)
        changes = without_drift(changes, stabilised)
        sizes = changes.std(axis=(1, 2), keepdims=True) + np.float32(1e-6)
        self.changes = changes * np.minimum(1, 1.5 * np.percentile(sizes, 70) / sizes)
        self.spectra = np.tensordot(_waves(self.length), self.changes, 1)  # the real parts, then the imaginary
        self.power = self.spectra[0] ** 2 + self.spectra[1] ** 2
        self.pixels = np.arange(self.level.shape[1]) + 1j * np.arange(self.level.shape[0])[:, None]

    def _stabilised(self, small: Clip, frame: int) -> np.ndarray:
        turn = small.probe.turns[frame] / small.probe.turns[self.middle]
        shift = small.probe.shifts[frame] - turn * small.probe.shifts[self.middle]
        matrix = np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])
        image = cv2.GaussianBlur(small.frames[frame].astype(np.float32), (3, 3), 0.7)
        image[~self.inside] = np.nan
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(image, matrix, small.reduction.size, flags=flags, borderValue=(np.nan,))

    def _valleys(self, power: np.ndarray, bins: np.ndarray) -> np.ndarray:
        """The power at half and at one and a half times each rate, where a beat and its harmonics have none."""
        return (power[bins // 2] + power[np.minimum(3 * bins // 2, self.length)]) / 2 + NOISE_FLOOR

    def regions(self) -> list[Region]:
        shortest, longest = PERIODS[self.frames.step]
        longest = min(longest, self.length / FEWEST_BEATS)
        bins = np.arange(round(2 * self.length / longest), round(2 * self.length / shortest) + 1)
        halved = np.array([resized(plane, np.floor_divide(plane.shape[::-1], 2).tolist()) for plane in self.power])
        scores = np.empty((len(RADII), len(bins), *halved.shape[1:]), np.float32)
        for score, radius in zip(scores, np.multiply(RADII, MAP_EXTENT / 2), strict=True):
            inner, outer = blurred(halved, 0.55 * radius), blurred(halved[bins], 1.6 * radius)
            score[:] = inner[bins] / (self._valleys(inner, bins) + AROUND_WEIGHT * outer)
        centres = 2 * self.pixels[: halved.shape[1], : halved.shape[2]] + 0.5 + 0.5j
        found: list[Region] = []
        for _ in range(MOST_REGIONS):
            size, rate, row, col = np.unravel_index(scores.argmax(), scores.shape)
            if scores[size, rate, row, col] < 1 or not self.inside.any():
                break
            region = self._described(bins[rate], centres[row, col], RADII[size] * MAP_EXTENT)
            if _is_worth_judging(region) and not any(_alike(region, other) for other in found):
                found.append(region)
            spent = np.abs(centres - complex(*region.place[:2])) < 2.2 * region.place[3]
            scores[..., spent | (np.abs(centres - centres[row, col]) < 2.2 * RADII[size] * MAP_EXTENT / 2)] = 0
        return found

    def region_like(self, expected: Region) -> Region | None:
        centre, radius = complex(*expected.place[:2]), expected.place[3]
        disc = np.abs(self.pixels - centre) < radius
        if not (disc & self.inside).any():
            return None
        rates = round(2 * self.length * self.frames.step / expected.period) + np.arange(-1, 2)
        region = self._described(rates[self.power[rates][:, disc].mean(axis=1).argmax()], centre, radius)
        return region if _is_worth_judging(region) else None

    def _described(self, rate: int, centre: complex, radius: float) -> Region:
        power = self.power[rate]
        valleys = self._valleys(self.power, rate + np.arange(-1, 2)).mean(axis=0)
        amplitude = np.sqrt(np.maximum(cv2.blur(power - valleys, (3, 3)), 0))
        for _ in range(4):
            near = amplitude * (np.abs(self.pixels - centre) < 1.6 * radius)
            weights = np.maximum(near - 0.25 * near.max(), 0) + 1e-9 * (np.abs(self.pixels - centre) < radius)
            centre = np.average(self.pixels, weights=weights)
            spread = np.average(np.abs(self.pixels - centre) ** 2, weights=weights)
            radius = max(1.6 * np.sqrt(spread), 1.5)  # a beating disc's edge lies at 1.4, and its wall beyond
        distance = np.abs(self.pixels - centre) / radius
        disc, wall, ring = distance < 1, (distance > 1.1) & (distance < 2), (distance > 1.4) & (distance < 3)
        own, motion = power[disc].mean() + NOISE_FLOOR, (1, 1j) @ self.spectra[:, rate, disc]
        around = self.level[wall & self.inside] if (wall & self.inside).any() else self.level[disc]
        gain_of_differencing = 2 * np.sin(np.pi * rate / (2 * self.length))
        traits = [
            np.log(own / valleys[disc].mean()),
            np.log(own / (np.sum(power[ring]) / max(np.sum(ring & self.inside), 1) + NOISE_FLOOR)),
            np.abs(motion).mean() ** 2 / own,  # much of a heart moves, but of a cord only its arteries' walls
            1 - np.abs(np.mean(motion**2)) / own,  # an artery moves all at once, and a heart's parts in turn
            np.log(np.sqrt(own / self.length) / gain_of_differencing / (around.mean() + 20)),
            np.log(radius / MAP_EXTENT),
            np.abs(np.average((self.pixels - centre) ** 2, weights=weights)) / (spread + 1e-6),
            np.percentile(around, 25) / 255,  # a cord floats in black fluid
            np.log((around.mean() + 20) / (self.level[disc].mean() + 20)),
        ]
        steadiness = max(
            PROMINENCE_WEIGHT * (traits[0] - np.log(STEADY_PROMINENCE)) + OVERTONE_WEIGHT * self._overtone(disc, rate),
            REPETITION_WEIGHT * (self._repetition(disc, rate) - STEADY_REPETITION),
        )
        frames = np.arange(self.frames.start, self.frames.stop)
        place = np.array([centre.real, centre.imag, 0, radius])
        return Region(
            frames,
            self.middle,
            2 * self.length * self.frames.step / rate,
            place,
            self._activity(disc, rate, frames),
            np.array(traits),
            steadiness,
        )

    def _overtone(self, disc: np.ndarray, rate: int) -> float:
        """The log of the prominence of twice the rate over what chance gives; 0 if the frames are too few to tell."""
        if 5 * rate // 2 > self.length:
            return 0.0
        power = self.power[:, disc].mean(axis=1) + NOISE_FLOOR
        prominence = power[2 * rate - 1 : 2 * rate + 2].max() / power[[3 * rate // 2, 5 * rate // 2]].mean()
        return float(np.log(np.clip(prominence, 1, OVERTONES[1]) / OVERTONES[0]))

    def _repetition(self, disc: np.ndarray, rate: int) -> float:
        """The correlation of changes one period apart, which tells more than a spectrum can from two or three beats."""
        changes, period = self.changes[1:, disc], 2 * self.length / rate
        changes = changes - changes.mean(axis=0)
        lags = range(max(round(0.85 * period), 2), round(1.15 * period) + 1)
        sizes = [np.linalg.norm(changes[lag:]) * np.linalg.norm(changes[:-lag]) + 1e-6 for lag in lags]
        return max(np.vdot(changes[lag:], changes[:-lag]) / size for lag, size in zip(lags, sizes, strict=True))

    def _activity(self, disc: np.ndarray, rate: int, frames: np.ndarray) -> np.ndarray:
        """A window is long, so its word counts only while the region really moves."""
        energy = np.mean(self.changes[1:, disc] ** 2, axis=1)
        period = 2 * self.length / rate
        # A mean over a beat spreads motion into the still frames beside it, so each frame takes the least one nearby.
        over_a_beat = moving_extreme(moving_mean(energy, round(period)), round(period / 4), highest=False)
        return np.interp(
            frames, self.frames[1:], np.interp(over_a_beat / (energy.mean() + 1e-9), ACTIVE_SHARES, (0, 1))
        )


@cache
def _waves(length: int) -> np.ndarray:
    """(2, rates, samples): the Fourier transform, tapered and padded to twice the length, as a real matrix."""
    from_end = np.minimum(np.arange(length), np.arange(length)[::-1]) + 0.5
    taper = np.minimum(from_end / (TAPERED * length), 1)
    waves = np.fft.rfft(np.diag(taper / np.linalg.norm(taper)), 2 * length, axis=0)
    return np.array([waves.real, waves.imag], np.float32)
