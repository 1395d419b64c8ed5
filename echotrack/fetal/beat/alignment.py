"""Where each picture lies in its beat, from its likeness to the neighbouring beats.

Positions are in cycles from an arbitrary moment of the beat. Only pictures of one scene are compared.
"""

from typing import NamedTuple

import numpy as np

from echotrack.fetal.beat.chains import blurred_in_time, circular_posteriors
from echotrack.measure.runs import stretches

BINS = 64
CYCLE = np.arange(BINS) / BINS
ROUNDS = 3
TEMPLATE_BEATS = 4.0  # the spread of the beats that make a template: a freehand picture changes within a few more
BACKGROUND_BEATS = 0.5  # the spread in time of what counts as the unmoving picture
DEMODULATION_BEATS = 0.45  # the spread in time of the first guess
SHORT_PIECE_BEATS = 2.5
INDEPENDENT_PIXELS = 14.0  # how many a patch is worth as evidence
INDEPENDENT_FRAMES = 16  # in one beat: more than these only repeat each other
# The step from one picture to the next, over the usual one: a share, a mean and a spread for each of three kinds.
STEPS = ((0.75, 1.0, 0.22), (0.1, 0.3, 0.25), (0.15, 1.3, 1.0))  # steady, in a pause, and hurried
JUMP_CHANCE = 0.003


class Pictures(NamedTuple):
    """The fresh pictures of a beating heart, in order."""

    patches: np.ndarray  # (pictures, pixels)
    scenes: np.ndarray  # a number for each sight of one view
    advances: np.ndarray  # cycles expected since the picture before
    cuts: np.ndarray  # nothing is known of the time since the picture before

    @property
    def step(self) -> float:
        """The usual advance."""
        return float(np.median(self.advances))

    @property
    def pieces(self) -> np.ndarray:
        """A number for each run of one scene without a cut."""
        return np.cumsum(self.cuts | (np.diff(self.scenes, prepend=-1) != 0))


class Alignment(NamedTuple):
    """For each picture."""

    cycles: np.ndarray
    spread: np.ndarray  # the standard deviation of `cycles`
    match: np.ndarray  # the correlation of what moves in it with the other beats at that moment


def first_guess(pictures: Pictures) -> np.ndarray:
    """Cycles from the motion at the beat's own frequency, against the pattern that it has had in the nearby beats."""
    step = pictures.step
    moving = pictures.patches - _blurred(pictures.patches, pictures.scenes, BACKGROUND_BEATS / step)
    steady = np.cumsum(pictures.advances)
    carrier = np.exp(2j * np.pi * steady).astype(np.complex64)[:, None]
    pieces = pictures.pieces
    analytic = _blurred((moving / carrier).view(np.float32), pieces, DEMODULATION_BEATS / step).view(np.complex64)
    analytic *= carrier / (np.linalg.norm(analytic, axis=1, keepdims=True) + 1e-6)
    patterns = np.zeros((pictures.scenes.max() + 1, moving.shape[1]), np.complex64)
    angles = np.zeros(len(moving))
    # The pass backwards only learns the patterns with which the pass forwards starts.
    for index in [*reversed(range(len(moving))), *range(len(moving))]:
        pattern = patterns[pictures.scenes[index]]
        angles[index] = np.angle(np.vdot(pattern, analytic[index]))
        pattern *= 1 - step / TEMPLATE_BEATS
        pattern += analytic[index] * np.exp(-1j * angles[index])
    # The filter needs room: a short piece is taken to beat steadily.
    for first, last in stretches(pieces):
        piece = slice(first, last + 1)
        if steady[last] - steady[first] < SHORT_PIECE_BEATS:
            angles[piece] = np.angle(carrier[piece, 0] * np.vdot(carrier[piece, 0], np.exp(1j * angles[piece])))
    return unwrapped(angles / (2 * np.pi), pictures)


def align(pictures: Pictures, cycles: np.ndarray, prior: np.ndarray | float = 0.0) -> Alignment:
    """Improves `cycles`, by turns making a template of the beat and placing each picture in it by forward-backward.

    A beat may take any time. `prior` is other evidence, as log densities (pictures, BINS).
    """
    step, transitions = pictures.step, _transitions(pictures)
    worth = min(1, INDEPENDENT_FRAMES * step)
    expected = np.zeros_like(pictures.patches)
    for _ in range(ROUNDS):
        moving = pictures.patches - _blurred(pictures.patches - expected, pictures.scenes, BACKGROUND_BEATS / step)
        distances, expected = _against_other_beats(moving, pictures.scenes, cycles, step)
        evidence = worth * (prior - INDEPENDENT_PIXELS / 2 * np.log(distances))
        likelihoods = np.exp(evidence - evidence.max(axis=1, keepdims=True)) + 1e-6
        resultants = circular_posteriors(likelihoods, transitions) @ np.exp(2j * np.pi * CYCLE)
        found = unwrapped(np.angle(resultants) / (2 * np.pi), pictures)
        # Two beats that are each aligned to the other would swap places, so a small move goes only part of the way.
        change = (found - cycles + 0.5) % 1 - 0.5
        cycles = found - np.where(np.abs(change) < 0.1, change / 3, 0)
    spread = np.sqrt(-2 * np.log(np.abs(resultants).clip(1e-6, 1 - 1e-6))) / (2 * np.pi)
    return Alignment(cycles, spread, correlations(moving, expected))


def correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of each row with its partner."""
    return (first * second).sum(axis=1) / (np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1) + 1e-6)


def mean_beat(patches: np.ndarray, cycles: np.ndarray, step: float) -> np.ndarray:
    """(BINS, pixels): the mean patch at each moment of the beat. Pictures lie `step` cycles apart."""
    return _weighted_means(patches, _nearness(_from_bins(cycles), step))


def _from_bins(cycles: np.ndarray) -> np.ndarray:
    """(BINS, pictures): how far apart they are round the beat."""
    apart = (CYCLE[:, None] - cycles % 1).astype(np.float32)
    return np.abs(apart - np.round(apart))


def _nearness(apart: np.ndarray, step: float) -> np.ndarray:
    return np.exp(-0.5 * np.minimum(np.square(apart / max(0.4 * step, 1.2 / BINS)), 28))


def _weighted_means(patches: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32) @ patches


def bins_of(cycles: np.ndarray) -> np.ndarray:
    return np.round(cycles * BINS).astype(int) % BINS


def _blurred(values: np.ndarray, scenes: np.ndarray, spread: float) -> np.ndarray:
    blurred = np.empty(values.shape, np.float32)
    for scene in np.unique(scenes):
        blurred[scenes == scene] = blurred_in_time(values[scenes == scene], spread)
    return blurred


def unwrapped(cycles: np.ndarray, pictures: Pictures) -> np.ndarray:
    """With whole cycles added, so that each step is as near as can be to the one expected."""
    expected = np.cumsum(pictures.advances)
    return expected + np.unwrap(cycles - expected, period=1)


def _against_other_beats(
    moving: np.ndarray, scenes: np.ndarray, cycles: np.ndarray, step: float
) -> tuple[np.ndarray, np.ndarray]:
    """Squared distances (pictures, BINS) to the template that the beats around make, and that template's patch at
    each picture's present place. A scene that was seen for one beat only says nothing."""
    distances, expected = np.ones((len(cycles), BINS)), np.zeros_like(moving)
    beats, apart, powers = np.floor(cycles), _from_bins(cycles), np.einsum("ij,ij->i", moving, moving)
    nearness, is_near = _nearness(apart, step), apart < max(1.5 * step, 0.1)
    for scene, beat in np.unique(np.column_stack([scenes, beats]), axis=0):
        own = np.flatnonzero((scenes == scene) & (beats == beat))
        others = np.flatnonzero((scenes == scene) & (beats != beat) & (np.abs(beats - beat) < 2.5 * TEMPLATE_BEATS))
        if len(others) == 0:
            continue
        weights = np.exp(-0.5 * ((beats[others] - beat) / TEMPLATE_BEATS) ** 2)
        template = _weighted_means(moving[others], nearness[:, others] * weights.astype(np.float32))
        squares = powers[own, None] + np.einsum("ij,ij->i", template, template)
        found = squares - 2 * moving[own] @ template.T + 1e-3 * squares + 1e-6
        # Where the other beats were not seen, a picture is taken to fit as well as a usual one does.
        seen = np.count_nonzero(is_near[:, others], axis=1) > 0
        covered = own[seen[bins_of(cycles[own])]]
        distances[own] = np.where(seen, found, found.min(axis=1, keepdims=True))
        expected[covered] = template[bins_of(cycles[covered])]
    return distances, expected


def _transitions(pictures: Pictures) -> np.ndarray:
    """The chance (pictures, BINS) of each step in bins."""
    fine = 8  # parts of a bin
    parts = np.arange(fine * BINS) / fine
    advances, rows = np.unique(pictures.advances.round(4).clip(1e-4), return_inverse=True)
    advances = advances[:, None]
    steps = parts / BINS - np.round(parts / BINS - advances)
    density = sum(
        share / spread * np.exp(-0.5 * np.minimum(((steps / advances - mean) / spread) ** 2, 100))
        for share, mean, spread in STEPS
    ) * (steps > -0.3 * advances)
    # Sharing each fine step between its two bins keeps the mean advance true, even when it is below one bin.
    shared = (density @ np.maximum(1 - BINS * _from_bins(parts / BINS), 0).T)[rows]
    return np.where(pictures.cuts[:, None], 1, shared / shared.sum(axis=1, keepdims=True) + JUMP_CHANCE / BINS)
