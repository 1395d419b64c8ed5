"""Grows classification forests (section 6.2) and circular regression forests (6.3) with orientation models (6.4)."""

from collections.abc import Callable

import numpy as np
from numba import njit

from echotrack.fetal.model.features import Features, split_value
from echotrack.fetal.model.forest import Forest
from echotrack.fetal.parameters import ForestParameters
from echotrack.progress import Progress, reporting
from echotrack.threads import thread_map

BINS = 16
SPLIT_SAMPLES = 2000  # more samples than this do not change which split is best
MAX_CONCENTRATION = 25.0  # of a leaf's von Mises distribution: a spread of 11 degrees


class Grower:
    """Its methods take raw features, (samples, features) complex, and a label for each sample; angles in radians."""

    def __init__(
        self, parameters: ForestParameters, rng: np.random.Generator, threads: int | None, progress: Progress
    ) -> None:
        self.parameters, self.rng, self.threads, self.progress = parameters, rng, threads, progress

    def classifier(self, features: Features, raw: np.ndarray, labels: np.ndarray, trees: int) -> Forest:
        """Its leaves hold the share of each class."""
        one_hot = np.eye(labels.max() + 1, dtype=np.float32)[labels]

        def shares(leaves: np.ndarray, node_count: int) -> np.ndarray:
            counts = _leaf_sums(leaves, one_hot, node_count)
            return np.round(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1) * 256) / 256

        return self._grow(features, raw, one_hot, False, shares, trees)

    def regressor(self, features: Features, raw: np.ndarray, phases: np.ndarray, orientations: np.ndarray) -> Forest:
        """Its leaves hold the phase's mean and concentration, then a raw feature's index, and the mean and
        concentration of the orientation less that feature's direction. Labels may be NaN."""
        turning = np.flatnonzero(np.abs(features.orders) == 1)
        directions = np.angle(raw[:, turning]) * features.orders[turning]
        angles = np.column_stack([phases, orientations[:, None] - directions])
        units = np.nan_to_num(np.exp(1j * angles)).astype(np.complex64, order="C")
        known = np.isfinite(angles).astype(np.float32, order="C")

        def von_mises(leaves: np.ndarray, node_count: int) -> np.ndarray:
            counts = _leaf_sums(leaves, known, node_count)
            # Two samples' worth of doubt keeps a small leaf from being sure.
            means = _leaf_sums(leaves, units.view(np.float32), node_count).view(np.complex64) / (counts + 2)
            best = 1 + np.abs(means[:, 1:]).argmax(axis=1)
            offset = means[np.arange(node_count), best]
            columns = [np.angle(means[:, 0]), concentration(np.abs(means[:, 0])), turning[best - 1]]
            return np.column_stack([*columns, np.angle(offset), concentration(np.abs(offset))]).astype(np.float16)

        # Without phase labels the trees cluster by orientation instead, which still serves the orientation model.
        target = phases if np.isfinite(phases).any() else angles[:, 1]
        moments = np.column_stack([target * 0 + 1, *(wave(n * target) for n in (1, 2) for wave in (np.cos, np.sin))])
        moments = np.nan_to_num(moments).astype(np.float32)
        return self._grow(features, raw, moments, True, von_mises, self.parameters.trees)

    def _grow(
        self,
        features: Features,
        raw: np.ndarray,
        statistics: np.ndarray,
        circular: bool,
        leaf_values: Callable[[np.ndarray, int], np.ndarray],
        trees: int,
    ) -> Forest:
        parameters, splits = self.parameters, features.splits
        survey = _split_values(raw[self.rng.permutation(len(raw))[:1000]], splits)
        quantiles = np.quantile(survey, np.arange(1, BINS) / BINS, axis=0).T
        edges = quantiles.astype(np.float16).astype(np.float32, order="C")
        chunks = np.array_split(raw, 16)
        codes = np.concatenate(list(thread_map(lambda chunk: _binned(chunk, splits, edges), chunks, self.threads)))
        min_gain = parameters.min_phase_gain if circular else parameters.min_class_gain

        def grow_tree(rng: np.random.Generator) -> Forest:
            bag = rng.permutation(len(raw))[: max(1, round(parameters.sample_share * len(raw)))]
            rows, thresholds = [[0, 0, 0, 0]], [0.0]
            pending = [(0, bag, 0)]
            while pending:
                node, samples, depth = pending.pop()
                if depth == parameters.max_depth or len(samples) < parameters.min_node_size:
                    continue
                tried = np.sort(rng.integers(len(splits), size=max(1, round(parameters.feature_share * len(splits)))))
                gain, split, edge = best_split(codes, statistics, samples[:SPLIT_SAMPLES], tried, circular)
                if gain < min_gain:
                    continue
                rows[node], thresholds[node] = [*splits[split], len(rows)], edges[split, edge]
                right = codes[samples, split] > edge
                pending += [(len(rows), samples[~right], depth + 1), (len(rows) + 1, samples[right], depth + 1)]
                rows += [[0, 0, 0, 0]] * 2
                thresholds += [0.0] * 2
            shape = np.zeros(1, np.int32), np.array(rows, np.int32), np.array(thresholds, np.float32)
            # Leaves are fitted to every sample, so half of what they see played no part in choosing the splits.
            leaves = Forest(*shape, np.empty(0)).leaves(raw)[:, 0]
            return Forest(*shape, leaf_values(leaves, len(rows)).astype(np.float32))

        grown = thread_map(grow_tree, self.rng.spawn(trees), self.threads)
        return Forest.joined(list(reporting(grown, trees, "Growing trees", self.progress)))


def concentration(resultant: np.ndarray) -> np.ndarray:
    """The von Mises concentration with this mean resultant length (Banerjee et al.'s approximation), capped."""
    return np.minimum(resultant * (2 - resultant**2) / (1 - resultant**2 + 1e-9), MAX_CONCENTRATION)


@njit(cache=True, nogil=True, fastmath=True)
def best_split(
    codes: np.ndarray, statistics: np.ndarray, samples: np.ndarray, tried: np.ndarray, circular: bool
) -> tuple[float, int, int]:
    """The gain, the value and the bin edge of the best split among the values `tried`."""
    width = statistics.shape[1]
    histograms = np.zeros((len(tried), BINS, width), np.float32)
    for sample in samples:
        for index in range(len(tried)):
            code = codes[sample, tried[index]]
            for column in range(width):
                histograms[index, code, column] += statistics[sample, column]
    total = histograms[0].sum(axis=0)
    count_logs = np.arange(len(samples) + 1) * np.log(np.arange(len(samples) + 1) + 1e-12)
    whole = impurity(total, count_logs, circular)
    best = (0.0, 0, 0)
    left, right = np.empty_like(total), np.empty_like(total)
    for index in range(len(tried)):
        left[:] = 0
        for edge in range(BINS - 1):
            for column in range(width):
                left[column] += histograms[index, edge, column]
                right[column] = total[column] - left[column]
            gain = whole - impurity(left, count_logs, circular) - impurity(right, count_logs, circular)
            if gain > best[0]:
                best = (gain, tried[index], edge)
    return (best[0] if circular else best[0] / len(samples)), best[1], best[2]


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def impurity(sums: np.ndarray, count_logs: np.ndarray, circular: bool) -> float:
    """For classes, the count times the entropy (Eq. 15). For angles, the sum of ((1 - cos d) / 2)^2 about their mean
    (Eq. 18), which follows from the count and the first two circular moments."""
    if circular:
        count, cos, sin, cos_double, sin_double = sums[0], sums[1], sums[2], sums[3], sums[4]
        squared = cos * cos + sin * sin + 1e-12
        second_moment = (cos_double * (cos * cos - sin * sin) + 2 * sin_double * cos * sin) / squared
        return (1.5 * count - 2 * np.sqrt(squared) + 0.5 * second_moment) / 4
    size, entropy = 0, 0.0
    for column in range(len(sums)):
        size += int(sums[column])
        entropy -= count_logs[int(sums[column])]
    return entropy + count_logs[size]


@njit(cache=True, nogil=True)
def _split_values(raw: np.ndarray, splits: np.ndarray) -> np.ndarray:
    values = np.empty((len(raw), len(splits)), np.float32)
    for cell in range(len(raw)):
        features = raw[cell]
        for index in range(len(splits)):
            values[cell, index] = split_value(features, splits[index, 0], splits[index, 1], splits[index, 2])
    return values


@njit(cache=True, nogil=True)
def _binned(raw: np.ndarray, splits: np.ndarray, edges: np.ndarray) -> np.ndarray:
    codes = np.zeros((len(raw), len(splits)), np.uint8)
    for cell in range(len(raw)):
        values = _split_values(raw[cell : cell + 1], splits)[0]
        for index in range(len(splits)):
            code = 0
            for edge in range(BINS - 1):
                code += values[index] > edges[index, edge]
            codes[cell, index] = code
    return codes


@njit(cache=True, nogil=True)
def _leaf_sums(leaves: np.ndarray, values: np.ndarray, node_count: int) -> np.ndarray:
    sums = np.zeros((node_count, values.shape[1]), np.float32)
    for sample in range(len(leaves)):
        for column in range(values.shape[1]):
            sums[leaves[sample], column] += values[sample, column]
    return sums
