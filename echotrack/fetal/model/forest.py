"""Decision forests as flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit

from echotrack.fetal.model.features import split_value


@dataclass(frozen=True, eq=False)
class Forest:
    """A row of `nodes` holds the arguments of `split_value`, then the left child (0 at a leaf); the right follows."""

    roots: np.ndarray
    nodes: np.ndarray
    thresholds: np.ndarray
    values: np.ndarray  # a row for each node; only the leaves' are read

    def leaves(self, raw: np.ndarray) -> np.ndarray:
        """The leaf, (cells, trees), that each cell reaches."""
        return _descend(raw, self.roots, self.nodes, self.thresholds)

    def mean(self, raw: np.ndarray) -> np.ndarray:
        """The leaves' values, (cells, values), averaged over the trees. `raw` is (cells, features) complex."""
        return _average(self.leaves(raw), self.values)

    def check(self, feature_count: int, value_count: int) -> None:
        """Raise ValueError unless every path stays inside the arrays and ends."""
        count, children = len(self.nodes), self.nodes[:, 3]
        shapes = self.nodes.shape, self.thresholds.shape, self.values.shape
        if not (
            shapes == ((count, 4), (count,), (count, value_count))
            and self.nodes.dtype == self.roots.dtype == np.int32
            and min(self.nodes.min(), self.roots.min()) >= 0
            and self.roots.max() < count
            and self.nodes[:, 1:3].max() < feature_count
            and np.all((children == 0) | ((children > np.arange(count)) & (children < count - 1)))
        ):
            raise ValueError("not a forest")

    @classmethod
    def joined(cls, forests: Sequence["Forest"]) -> "Forest":
        """One forest of all their trees."""
        starts = np.cumsum([0] + [len(forest.nodes) for forest in forests[:-1]])
        nodes = np.concatenate([forest.nodes for forest in forests])
        shifts = np.repeat(starts, [len(forest.nodes) for forest in forests])
        nodes[:, 3] += np.where(nodes[:, 3] > 0, shifts, 0)
        roots = np.concatenate([forest.roots + start for forest, start in zip(forests, starts, strict=True)])
        thresholds = np.concatenate([forest.thresholds for forest in forests])
        return cls(roots.astype(np.int32), nodes, thresholds, np.concatenate([forest.values for forest in forests]))


@njit(cache=True, nogil=True)
def _descend(raw: np.ndarray, roots: np.ndarray, nodes: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    leaves = np.empty((len(raw), len(roots)), np.int32)
    for cell in range(len(raw)):
        features = raw[cell]
        at, descending = leaves[cell], True
        for tree in range(len(roots)):  # a slice assignment takes seconds to compile
            at[tree] = roots[tree]
        # All trees take one step together, so the processor overlaps their waits for memory.
        while descending:
            descending = False
            for tree in range(len(roots)):
                node = np.uint32(at[tree])
                left = nodes[node, 3]
                if left:
                    value = split_value(features, nodes[node, 0], np.uint32(nodes[node, 1]), np.uint32(nodes[node, 2]))
                    at[tree], descending = left + (value > thresholds[node]), True
    return leaves


@njit(cache=True, nogil=True)
def _average(leaves: np.ndarray, values: np.ndarray) -> np.ndarray:
    total = np.zeros((len(leaves), values.shape[1]), np.float32)
    for cell in range(len(leaves)):
        for leaf in leaves[cell]:
            for column in range(values.shape[1]):
                total[cell, column] += values[leaf, column] / leaves.shape[1]
    return total
