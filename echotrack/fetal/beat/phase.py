"""Cardiac phase over a whole clip: its own repetition times the beats, and the forests say where they start."""

import numpy as np
from scipy import ndimage

from echotrack.fetal.beat.chains import blurred_in_time, circular_posteriors

BINS = 48
PHASES = np.arange(BINS) * 2 * np.pi / BINS
SIMILARITY_WEIGHT = 3.0  # of the clip's own repetition, against the forests' log density
COMPARED_BEATS = 6  # either side of a frame
SYSTOLIC_SHARE_SPREAD = 0.06  # of the prior around the usual share
INDEPENDENT_FRAMES = 16  # in one beat: more than these only repeat each other


def unwrapped_phases(
    patches: np.ndarray, groups: np.ndarray, advances: np.ndarray, forests: np.ndarray, usual_systole: float
) -> np.ndarray:
    """The phase (frames,) in radians, unwrapped, from `patches` (frames, pixels).

    Only frames of one group >= 0 are compared. `advances` is the radians expected to pass before each frame,
    `forests` the log densities (frames, BINS), and `usual_systole` the share of a beat that systole should take.
    """
    period = 2 * np.pi / float(np.median(advances))
    similarity, transitions = _similarity(patches, groups, period), _transitions(advances)
    frame_weight = min(1, INDEPENDENT_FRAMES / period)
    phases, even = np.cumsum(advances), forests
    # Each round sharpens the clip's own picture of every moment of the beat, then turns the result to agree with the
    # forests. Until the end, phases run evenly through a beat, whatever share of it is systole.
    for forest_weight in (0, 0, 1, 1):
        evidence = frame_weight * (SIMILARITY_WEIGHT * _expected_similarity(similarity, phases) + forest_weight * even)
        phases = _posterior_phases(evidence, transitions, advances)
        systole = _systolic_share(forests, phases, usual_systole)
        even = forests[:, _bins(_with_systole(PHASES, systole))]
        phases += _phase_offset(even, phases, COMPARED_BEATS * period)
    return _with_systole(phases, systole)


def _bins(phases: np.ndarray) -> np.ndarray:
    return np.round(phases / (2 * np.pi) * BINS).astype(int) % BINS


def _with_systole(even_phases: np.ndarray, share: float) -> np.ndarray:
    """The paper's phase, which reaches pi at end-systole, when systole takes this share of a beat."""
    beats, part = np.divmod(even_phases / (2 * np.pi), 1)
    return 2 * np.pi * (beats + np.interp(part, (0, share, 1), (0, 0.5, 1)))


def _systolic_share(forests: np.ndarray, phases: np.ndarray, usual: float) -> float:
    """The share that fits the forests best, wherever the beat starts, near the `usual` one."""
    pooled = np.zeros((BINS, BINS))
    np.add.at(pooled, _bins(phases), forests)
    shares = np.arange(0.18, 0.65, 0.02)
    fits = np.array(
        [
            pooled[np.arange(BINS), _bins(_with_systole(PHASES + PHASES[:, None], share))].sum(axis=1).max()
            for share in shares
        ]
    )
    return float(shares[np.argmax(fits / np.sqrt(len(phases)) - ((shares - usual) / SYSTOLIC_SHARE_SPREAD) ** 2)])


def _phase_offset(forests: np.ndarray, phases: np.ndarray, reach: float) -> np.ndarray:
    """What to add to each phase so that, over `reach` frames either side, they fit the forests best."""
    by_turn = np.take_along_axis(np.exp(forests / 2), (_bins(phases)[:, None] + np.arange(BINS)) % BINS, axis=1)
    fit = blurred_in_time(by_turn, reach) + 0.5 * by_turn.mean(axis=0)
    weights = np.exp(2 * (fit - fit.max(axis=1, keepdims=True)) / (fit.std(axis=1, keepdims=True) + 1e-9))
    return np.unwrap(np.angle(weights @ np.exp(1j * PHASES) + 1e-6))


def _similarity(patches: np.ndarray, groups: np.ndarray, period: float) -> np.ndarray:
    """Correlations (frames, offsets) of what moves in each frame with frames half a beat to six beats away."""
    moving = np.zeros_like(patches)
    for group in np.unique(groups[groups >= 0]):
        members = (groups == group).astype(np.float32)[:, None]
        sums, counts = (blurred_in_time(values, 0.6 * period) for values in (patches * members, members))
        moving += members * (patches - sums / (counts + 1e-6))
    moving /= np.linalg.norm(moving, axis=1, keepdims=True) + 1e-6
    reach = min(int(COMPARED_BEATS * period), len(patches) - 1)
    similarity = np.full((len(patches), 2 * reach + 1), np.nan, np.float32)
    for lag in range(int(period / 2) + 1, reach + 1):
        comparable = (groups[lag:] == groups[:-lag]) & (groups[lag:] >= 0)
        similarity[:-lag, reach + lag] = similarity[lag:, reach - lag] = np.where(
            comparable, np.einsum("ij,ij->i", moving[lag:], moving[:-lag]), np.nan
        )
    return similarity


def _expected_similarity(similarity: np.ndarray, phases: np.ndarray) -> np.ndarray:
    """How like each frame is to the other frames at each phase, as (frames, BINS) of unit spread."""
    frames, offsets = np.nonzero(np.isfinite(similarity))
    slots = frames * BINS + _bins(phases)[frames + offsets - similarity.shape[1] // 2]
    sums, counts = (
        ndimage.gaussian_filter1d(
            np.bincount(slots, weights, len(phases) * BINS).reshape(-1, BINS).astype(float), BINS / 24, mode="wrap"
        )
        for weights in (similarity[frames, offsets], None)
    )
    expected = sums / (counts + 0.1)
    return expected / (expected[np.any(counts, axis=1)].std() + 0.05 if len(frames) else 1)


def _transitions(advances: np.ndarray) -> np.ndarray:
    """The chance of each step in bins. A broad part lets a beat come early or late."""
    fine = (np.arange(-4 * BINS, 4 * BINS) * 2 * np.pi / (8 * BINS) - advances[:, None] + np.pi) % (2 * np.pi) - np.pi
    spread = 0.2 * advances[:, None]
    density = np.exp(-0.5 * (fine / (spread + 0.01)) ** 2) + 0.02 * np.exp(-0.5 * (fine / (5 * spread + 0.05)) ** 2)
    # Sharing each fine step between its two bins keeps the mean advance true, even when it is below one bin.
    shared = ndimage.convolve1d(np.roll(density, -4 * BINS, axis=1), np.bartlett(17), mode="wrap")[:, ::8]
    return shared / shared.sum(axis=1, keepdims=True) + 1e-9


def _posterior_phases(evidence: np.ndarray, transitions: np.ndarray, advances: np.ndarray) -> np.ndarray:
    posteriors = circular_posteriors(np.exp(evidence - evidence.max(axis=1, keepdims=True)) + 1e-6, transitions)
    expected = np.cumsum(advances)
    return expected + np.unwrap(np.angle(posteriors @ np.exp(1j * PHASES) * np.exp(-1j * expected) + 1e-6))
