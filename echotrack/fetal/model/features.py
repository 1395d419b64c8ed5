"""Rotation-invariant features (Liu et al. 2014), as in section 6.1 of the paper.

A raw feature f_mjk correlates the basis U_jk with the channel c_m. Turning the image anticlockwise by t multiplies
it by exp(i (k - m) t). Forests split on values, made of one or two raw features, that turning leaves unchanged.
"""

from functools import cache, lru_cache
from itertools import combinations

import cv2
import numpy as np
import scipy  # its parts load when first used, which only `frame` does here
from numba import njit

from echotrack.fetal.parameters import POOLING, REACH, FeatureParameters

MODULUS, REAL, IMAGINARY, COUPLED_REAL, COUPLED_IMAGINARY = range(5)
BATCH = 64  # windows gathered at once, so that they stay in the cache
DARK_LEVEL = 0.08  # added to a window's mean level before dividing by it, so that noise in the dark stays small


class Features:
    """The layout of one parameter set's features, and their computation."""

    def __init__(self, parameters: FeatureParameters) -> None:
        self.parameters = parameters
        self.basis = _real_basis(parameters.rings, parameters.max_order)
        self.support = np.nonzero(np.any(self.basis != 0, axis=0))
        self.weights = np.ascontiguousarray(self.basis[:, self.support[0], self.support[1]].T)
        self.raw_terms, self.orders, sources = _raw_layout(parameters)
        self.is_motion = np.array(sources) == "motion"
        self.splits = _split_layout(self.raw_terms, self.orders, sources, parameters.couple_across)

    def planes(self, frame: np.ndarray, velocity: np.ndarray | None = None) -> np.ndarray:
        """The channels of a working frame as real planes, (planes, rows, cols) in cells with a margin of `REACH`.

        `velocity` is for each cell, in pixels a second, y down. Plane 0 is always intensity, by which features are
        normalised.
        """
        image = frame.astype(np.float32) * np.float32(1 / 255)
        harmonics, channels = self.parameters.harmonics, [pooled(image, POOLING)]
        rows, cols = channels[0].shape
        if "gradient" in self.parameters.representations:
            channels += [pooled(channel, POOLING) for channel in field_channels(*gradient(image), harmonics)]
        if "motion" in self.parameters.representations:
            right, down = np.zeros((2, rows, cols), np.float32) if velocity is None else cv2.split(velocity)
            channels += list(field_channels(right, down, harmonics))
        planes = np.zeros((len(channels), rows + 2 * REACH, cols + 2 * REACH), np.float32)
        planes[:, REACH:-REACH, REACH:-REACH] = channels
        return planes

    def at(self, planes: np.ndarray, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """Raw features, (cells, features) complex, of only these cells."""
        offsets = self.support[0] * planes.shape[2] + self.support[1]
        corners = rows * planes.shape[2] + cols
        flat = planes.reshape(len(planes), -1)
        products = np.empty((len(corners) * len(planes), self.weights.shape[1]), np.float32)
        for start in range(0, len(corners), BATCH):
            windows = _gather(flat, corners[start : start + BATCH], offsets.astype(np.uint32))
            np.matmul(windows, self.weights, out=products[start * len(planes) :][: len(windows)])
        return _combine(products.reshape(len(corners), len(planes), self.weights.shape[1]), self.raw_terms)

    def on_lattice(self, planes: np.ndarray) -> np.ndarray:
        """Raw features of every second cell of every second row, row by row, through the FFT."""
        rows, cols = planes.shape[1] - 2 * REACH, planes.shape[2] - 2 * REACH
        # One margin is enough: the transform wraps round, and the margin on either side is zero.
        half, width = scipy.fft.next_fast_len((rows + REACH + 1) // 2), scipy.fft.next_fast_len(cols + REACH, real=True)
        spectra = _basis_spectra(self.parameters.rings, self.parameters.max_order, (2 * half, width))
        products = np.empty((len(planes), len(spectra), (rows + 1) // 2, (cols + 1) // 2), np.float32)
        for index, spectrum in enumerate(scipy.fft.rfft2(planes[:, REACH:-REACH, REACH:-REACH], (2 * half, width)) / 2):
            # Folding a spectrum in two keeps every second row of its image.
            folded = spectra[:, :half] * spectrum[:half] + spectra[:, half:] * spectrum[half:]
            products[index] = scipy.fft.irfft2(folded, (half, width))[:, : (rows + 1) // 2, :cols:2]
        by_cell = products.reshape(len(planes), len(spectra), -1).transpose(2, 0, 1)
        return _combine(np.ascontiguousarray(by_cell), self.raw_terms)


@cache
def features_for(parameters: FeatureParameters) -> Features:
    return Features(parameters)


@njit(cache=True, nogil=True)
def cells_of(xy: np.ndarray, frame_shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the cells that hold these working pixels, or the nearest cells."""
    rows, cols = np.empty(len(xy), np.int64), np.empty(len(xy), np.int64)
    for point in range(len(xy)):
        rows[point] = min(max(int((xy[point, 1] + 0.5) / POOLING), 0), frame_shape[0] // POOLING - 1)
        cols[point] = min(max(int((xy[point, 0] + 0.5) / POOLING), 0), frame_shape[1] // POOLING - 1)
    return rows, cols


def cell_centres(rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    return (np.column_stack([cols, rows]) + 0.5) * POOLING - 0.5


def gradient(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return cv2.Sobel(image, cv2.CV_32F, 1, 0), cv2.Sobel(image, cv2.CV_32F, 0, 1)


def pooled(image: np.ndarray, block: int) -> np.ndarray:
    rows, cols = image.shape[0] // block, image.shape[1] // block
    return cv2.resize(image[: rows * block, : cols * block], (cols, rows), interpolation=cv2.INTER_AREA)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def field_channels(right: np.ndarray, down: np.ndarray, harmonics: int) -> np.ndarray:
    """c_0, then the real and imaginary parts of c_m = a exp(-i m b), for length a and anticlockwise angle b."""
    channels = np.empty((1 + 2 * harmonics, *right.shape), np.float32)
    for row in range(right.shape[0]):
        x, y, length = right[row], down[row], channels[0, row]
        for col in range(len(x)):
            length[col] = np.sqrt(x[col] * x[col] + y[col] * y[col]) + np.float32(1e-12)
        real, imaginary = length, np.zeros_like(length)
        for harmonic in range(harmonics):
            next_real, next_imaginary = channels[1 + 2 * harmonic, row], channels[2 + 2 * harmonic, row]
            for col in range(len(x)):
                next_real[col] = (real[col] * x[col] - imaginary[col] * y[col]) / length[col]
                next_imaginary[col] = (real[col] * y[col] + imaginary[col] * x[col]) / length[col]
            real, imaginary = next_real, next_imaginary
    return channels


@njit(cache=True, nogil=True, inline="always", error_model="numpy")
def split_value(raw: np.ndarray, kind: int, first: int | np.uint32, second: int | np.uint32) -> np.float32:
    """One rotation-invariant value from one cell's raw features."""
    # Written as arithmetic, because branches on the kind would be mispredicted at every other node.
    coupled = np.float32(kind >= COUPLED_REAL)
    one, other = raw[first], raw[second]
    other_real, other_imaginary = coupled * other.real + (np.float32(1) - coupled), coupled * other.imag
    real = one.real * other_real + one.imag * other_imaginary
    imaginary = one.imag * other_real - one.real * other_imaginary
    length = np.sqrt(real * real + imaginary * imaginary)
    part = np.float32(kind == MODULUS) * length + np.float32((kind == REAL) | (kind == COUPLED_REAL)) * real
    part += np.float32((kind == IMAGINARY) | (kind == COUPLED_IMAGINARY)) * imaginary
    return part / (coupled * (length + np.float32(1e-20)) + (np.float32(1) - coupled))


@njit(cache=True, nogil=True)
def _gather(flat_planes: np.ndarray, corners: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    windows = np.empty((len(corners) * len(flat_planes), len(offsets)), np.float32)
    for cell in range(len(corners)):
        for plane in range(len(flat_planes)):
            source, window = flat_planes[plane, corners[cell] :], windows[cell * len(flat_planes) + plane]
            for index in range(len(offsets)):
                window[index] = source[offsets[index]]
    return windows


@njit(cache=True, nogil=True)
def _combine(products: np.ndarray, raw_terms: np.ndarray) -> np.ndarray:
    """Complex features from the products of real planes with real basis functions."""
    raw = np.empty((len(products), len(raw_terms)), np.complex64)
    for cell in range(len(products)):
        sums = products[cell]
        gain = np.float32(1 / (sums[0, -1] + DARK_LEVEL))
        for index in range(len(raw_terms)):
            plane, is_complex, function, order_sign, follows_gain = raw_terms[index]
            real, imaginary = sums[plane, function], order_sign * sums[plane, function + 1]
            if is_complex:
                real -= order_sign * sums[plane + 1, function + 1]
                imaginary += sums[plane + 1, function]
            raw[cell, index] = complex(real, imaginary) * (gain if follows_gain else 1)
    return raw


def _real_basis(rings: int, max_order: int) -> np.ndarray:
    """For each ring: U_j0, then the real and imaginary parts of U_jk for k > 0. Last, the window's plain mean."""
    down, right = np.mgrid[-REACH : REACH + 1, -REACH : REACH + 1]
    distance, angle = np.hypot(right, down), np.arctan2(-down, right)
    functions = []
    for ring in range(rings):
        profile = np.maximum(0, 1 - np.abs(distance * rings / REACH - ring))
        profile /= profile.sum()
        functions.append(profile)
        for order in range(1, max_order + 1):
            functions += [profile * wave(order * angle) * (distance > 0) for wave in (np.cos, np.sin)]
    return np.array([*functions, (distance < REACH) / np.sum(distance < REACH)], dtype=np.float32)


@lru_cache(maxsize=16)
def _basis_spectra(rings: int, max_order: int, shape: tuple[int, int]) -> np.ndarray:
    basis = _real_basis(rings, max_order)
    wrapped = np.zeros((len(basis), *shape), np.float32)
    functions, rows, cols = np.indices(basis.shape)
    np.add.at(wrapped, (functions, (rows - REACH) % shape[0], (cols - REACH) % shape[1]), basis)
    return np.conj(scipy.fft.rfft2(wrapped))


def _raw_layout(parameters: FeatureParameters) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """For each raw feature: its terms for `_combine`, its rotation order and its representation."""
    channels = [("intensity", 0, 0)] if "intensity" in parameters.representations else []
    fields: list[str] = [name for name in ("gradient", "motion") if name in parameters.representations]
    for index, name in enumerate(fields):
        first = 1 + index * (1 + 2 * parameters.harmonics)
        channels += [(name, harmonic, first + max(2 * harmonic - 1, 0)) for harmonic in range(parameters.harmonics + 1)]
    terms, orders, sources = [], [], []
    for name, harmonic, plane in channels:
        for ring in range(parameters.rings):
            for order in range(-parameters.max_order if harmonic else 0, parameters.max_order + 1):
                function = ring * (1 + 2 * parameters.max_order) + max(2 * abs(order) - 1, 0)
                terms.append((plane, harmonic > 0, function, np.sign(order), name != "motion"))
                orders.append(order - harmonic)
                sources.append(name)
    return np.array(terms, dtype=np.int32), np.array(orders), sources


def _split_layout(raw_terms: np.ndarray, orders: np.ndarray, sources: list[str], couple_across: bool) -> np.ndarray:
    """The arguments of `split_value` for every value that a forest may split on."""
    splits = []
    for index, order in enumerate(orders):
        kinds = [MODULUS] if order else [REAL, IMAGINARY] if raw_terms[index, 1] else [REAL]
        splits += [(kind, index, index) for kind in kinds]
    for first, second in combinations(range(len(orders)), 2):
        if orders[first] == orders[second] != 0 and (couple_across or sources[first] == sources[second]):
            splits += [(COUPLED_REAL, first, second), (COUPLED_IMAGINARY, first, second)]
    return np.array(splits, dtype=np.int32)
