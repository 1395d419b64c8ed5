"""Adds a user's subjects to grown forests. The splits stay, and each leaf moves towards the samples that reach it.

A leaf that no sample reaches is unchanged, so what the user's cases do not show is not forgotten.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import i0e, i1e

from echotrack.fetal.model.forest import Forest
from echotrack.fetal.training.forests import concentration
from echotrack.fetal.training.samples import Windows

PRIOR_SUBJECTS = 1.0  # what a leaf already holds counts as this many subjects
HALF_SAY = 4.0  # a subject's samples in a leaf repeat each other: this many have half of its say there

Evidence = tuple[np.ndarray, np.ndarray, np.ndarray]


def updated_classifier(forest: Forest, views: Sequence[str], subjects: Sequence[Windows]) -> Forest:
    """`forest` is for the first of `views`, and the result for all of them. `subjects` has one item for each."""
    classes = np.array(["", *views], dtype=object)
    shares = np.pad(forest.values, ((0, 0), (0, len(classes) - forest.values.shape[1])))
    evidence = []
    for windows in subjects:
        one_hot = windows.views[:, None] == classes
        # Trees are grown on as much background as heart.
        background_weight = min(max(one_hot[:, 1:].sum(), 1) / max(one_hot[:, 0].sum(), 1), 1)
        weights = one_hot[:, 1:].any(axis=1) + background_weight * one_hot[:, 0]
        evidence.append((forest.leaves(windows.raw), weights[:, None], one_hot[:, None]))
    return replace(forest, values=_blended(shares, evidence).astype(np.float32))


def updated_regressor(forest: Forest, orders: np.ndarray, subjects: Sequence[Windows]) -> Forest:
    """`subjects` holds each one's windows on this forest's view. `orders` are the raw features' rotation orders."""
    values, features = forest.values.copy(), forest.values[:, 2].astype(int)
    phases: list[Evidence] = []
    offsets: list[Evidence] = []
    for windows in subjects:
        leaves = forest.leaves(windows.raw)
        directions = np.angle(np.take_along_axis(windows.raw, features[leaves], axis=1)) * orders[features[leaves]]
        for evidence, angles in (
            (phases, windows.phases[:, None]),
            (offsets, windows.orientations[:, None] - directions),
        ):
            evidence.append((leaves, np.isfinite(angles), np.exp(1j * np.nan_to_num(angles))[..., None]))
    for column, evidence in ((0, phases), (3, offsets)):
        mean, spread = values[:, column], values[:, column + 1]
        before = (i1e(spread) / i0e(spread) * np.exp(1j * mean))[:, None].astype(complex)
        after = _blended(before, evidence)[:, 0]
        moved = after != before[:, 0]
        mean[moved], spread[moved] = np.angle(after[moved]), concentration(np.abs(after[moved]))
    return replace(forest, values=values)


def _blended(values: np.ndarray, evidence: Sequence[Evidence]) -> np.ndarray:
    """`values` is (nodes, columns). Each subject's evidence is its samples' leaves (samples, trees), with weights
    and values, the latter with a last axis of columns, that broadcast to them."""
    pull, say = np.zeros_like(values), np.full(len(values), PRIOR_SUBJECTS)
    for leaves, weights, sample_values in evidence:
        counts = np.bincount(leaves.ravel(), np.broadcast_to(weights, leaves.shape).ravel(), len(values))
        shares = weights / (counts[leaves] + HALF_SAY)
        np.add.at(pull, leaves, shares[..., None] * (sample_values - values[leaves]))
        say += counts / (counts + HALF_SAY)
    return values + pull / say[:, None]
