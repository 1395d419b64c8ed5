"""The observation potentials of section 6, for one frame, computed only at the cells that are asked about."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numba import njit

from echotrack.fetal.model.features import cells_of
from echotrack.fetal.model.forest import Forest
from echotrack.fetal.model.model import Model

LEAST_POWER = 1e-30  # of a feature that has a direction: a fast square root of a subnormal number is infinite


def directions(angles: np.ndarray) -> np.ndarray:
    """exp(i angles) as complex64, in which precision NumPy's sine is ten times as fast."""
    single, unit = angles.astype(np.float32), np.empty(angles.shape, np.complex64)
    unit.real, unit.imag = np.cos(single), np.sin(single)
    return unit


class Mixtures(NamedTuple):
    """For each of some cells, the von Mises distributions that a forest's trees give an angle."""

    resultants: np.ndarray  # the mean's direction, times the concentration
    log_scales: np.ndarray

    @classmethod
    def of(cls, means: np.ndarray, concentrations: np.ndarray) -> "Mixtures":
        log_scales = -np.log(np.i0(concentrations))
        return cls(concentrations.astype(np.float32) * directions(means), log_scales.astype(np.float32))

    def density(self, cells: np.ndarray, angles: np.ndarray) -> np.ndarray:
        """Eq. 19 averaged over the trees, relative to a uniform density."""
        return _density(self.resultants, self.log_scales, cells, directions(angles))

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
    orientations = _turned(offsets.resultants.take(leaves), raw, features.take(leaves), orders)
    phase = Mixtures(phases.resultants.take(leaves), phases.log_scales.take(leaves))
    return phase, Mixtures(orientations, offsets.log_scales.take(leaves))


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
        return self._raw.take(slots, axis=0), inverse

    def view_probabilities(self, xy: np.ndarray) -> np.ndarray:
        """Eq. 16, as (points, views)."""
        raw, inverse = self.raw_at(xy)
        return self.model.view_forest.mean(raw).take(inverse, axis=0)[:, 1:]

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
def _density(resultants: np.ndarray, log_scales: np.ndarray, cells: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """`angles` are given as `directions`."""
    density = np.empty(len(cells))
    for index in range(len(cells)):
        cell, direction = cells[index], angles[index]
        total = 0.0
        for tree in range(resultants.shape[1]):
            resultant = resultants[cell, tree]
            alignment = resultant.real * direction.real + resultant.imag * direction.imag
            total += np.exp(alignment + log_scales[cell, tree])
        density[index] = total / resultants.shape[1]
    return density


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _turned(offsets: np.ndarray, raw: np.ndarray, chosen: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """Turns each offset, in place, by the direction of its chosen feature, whose order is 1 or -1."""
    for cell in range(len(offsets)):
        for tree in range(offsets.shape[1]):
            feature = raw[cell, chosen[cell, tree]]
            power = feature.real**2 + feature.imag**2
            if power > LEAST_POWER:
                length = np.sqrt(power)
                offsets[cell, tree] *= complex(feature.real, orders[chosen[cell, tree]] * feature.imag) / length
    return offsets
