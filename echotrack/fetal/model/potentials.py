"""The observation potentials of section 6, for one frame, computed only at the cells that are asked about."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numba import njit

from echotrack.fetal.model.features import cells_of
from echotrack.fetal.model.forest import Forest
from echotrack.fetal.model.model import Model


class Mixtures(NamedTuple):
    """For each of some cells, the von Mises distributions that a forest's trees give an angle."""

    resultants: np.ndarray  # the mean's direction, times the concentration
    log_scales: np.ndarray

    @classmethod
    def of(cls, means: np.ndarray, concentrations: np.ndarray) -> "Mixtures":
        log_scales = -np.log(np.i0(concentrations))
        return cls((concentrations * np.exp(1j * means)).astype(np.complex64), log_scales.astype(np.float32))

    def density(self, cells: np.ndarray, angles: np.ndarray) -> np.ndarray:
        """Eq. 19 averaged over the trees, relative to a uniform density."""
        return _density(self.resultants, self.log_scales, cells, np.exp(1j * angles).astype(np.complex64))

    def mean(self) -> np.ndarray:
        """Each cell's mean angle, in radians."""
        return np.angle(self.resultants.sum(axis=1))


@lru_cache(maxsize=16)
def _by_node(forest: Forest) -> tuple[Mixtures, Mixtures, np.ndarray]:
    """A regressor's values, ready for use: of the phase, of the orientation's offset, and the feature it is from."""
    phase, phase_concentration, chosen, offset, offset_concentration = forest.values.T
    return Mixtures.of(phase, phase_concentration), Mixtures.of(offset, offset_concentration), chosen.astype(np.int64)


def angle_mixtures(forest: Forest, raw: np.ndarray, orders: np.ndarray) -> tuple[Mixtures, Mixtures]:
    """Of the phase, and of the orientation (Eq. 21), in radians: (cells, trees) for `raw` of (cells, features)."""
    leaves, (phases, offsets, features) = forest.leaves(raw), _by_node(forest)
    orientations = _turned(offsets.resultants[leaves], raw, features[leaves], orders)
    phase = Mixtures(phases.resultants[leaves], phases.log_scales[leaves])
    return phase, Mixtures(orientations, offsets.log_scales[leaves])


class Observation:
    """One frame. A cell's features are computed when first needed, and kept for the later stages."""

    def __init__(self, model: Model, shape: tuple[int, ...], planes: np.ndarray) -> None:
        self.model, self.shape, self.planes = model, shape, planes
        self._slots = np.full(self.planes.shape[1:], -1)
        self._raw = np.empty((0, len(model.features.orders)), np.complex64)

    def raw_at(self, xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The raw features of the distinct cells under these points, and each point's row among them."""
        slots, inverse, new_rows, new_cols = _claim_slots(self._slots, len(self._raw), *cells_of(xy, self.shape))
        if len(new_rows):
            self._raw = np.concatenate([self._raw, self.model.features.at(self.planes, new_rows, new_cols)])
        return self._raw[slots], inverse

    def view_probabilities(self, xy: np.ndarray) -> np.ndarray:
        """Eq. 16, as (points, views)."""
        raw, inverse = self.raw_at(xy)
        return self.model.view_forest.mean(raw)[inverse, 1:]

    def angles(self, xy: np.ndarray, view: int) -> tuple[Mixtures, Mixtures, np.ndarray]:
        """The mixtures of phase and orientation, and each point's cell in them."""
        raw, inverse = self.raw_at(xy)
        return *angle_mixtures(self.model.phase_forests[view], raw, self.model.features.orders), inverse


@njit(cache=True, nogil=True)
def _claim_slots(
    slots: np.ndarray, taken: int, rows: np.ndarray, cols: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Gives each cell that has no slot the next free one. Returns the distinct cells' slots, each cell's place among
    those, and the rows and columns of the cells that were new."""
    places = np.full(taken + len(rows), -1)
    distinct, inverse = np.empty(len(rows), np.int64), np.empty(len(rows), np.int64)
    new = np.empty((2, len(rows)), np.int64)
    count = added = 0
    for point in range(len(rows)):
        row, col = rows[point], cols[point]
        if slots[row, col] < 0:
            slots[row, col], new[0, added], new[1, added] = taken + added, row, col
            added += 1
        slot = slots[row, col]
        if places[slot] < 0:
            places[slot], distinct[count] = count, slot
            count += 1
        inverse[point] = places[slot]
    return distinct[:count], inverse, new[0, :added], new[1, :added]


@njit(cache=True, nogil=True, fastmath=True)
def _density(resultants: np.ndarray, log_scales: np.ndarray, cells: np.ndarray, directions: np.ndarray) -> np.ndarray:
    density = np.zeros(len(cells))
    for index in range(len(cells)):
        cell, direction = cells[index], directions[index]
        for tree in range(resultants.shape[1]):
            resultant = resultants[cell, tree]
            alignment = resultant.real * direction.real + resultant.imag * direction.imag
            density[index] += np.exp(alignment + log_scales[cell, tree])
    return density / resultants.shape[1]


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _turned(offsets: np.ndarray, raw: np.ndarray, chosen: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """Turns each offset, in place, by the direction of its chosen feature, whose order is 1 or -1."""
    for cell in range(len(offsets)):
        for tree in range(offsets.shape[1]):
            feature = raw[cell, chosen[cell, tree]]
            length = np.sqrt(feature.real**2 + feature.imag**2)
            if length > 0:
                offsets[cell, tree] *= complex(feature.real, orders[chosen[cell, tree]] * feature.imag) / length
    return offsets
