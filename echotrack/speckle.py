"""The ultrasound image model that both phantoms use.

Images are formed in beam space: axis 0 is depth and the other axes are beam angles. A blur that is even there
widens with depth once the phantom converts the image to a fan or a pyramid, as a real beam does.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage


@dataclass(frozen=True)
class Scanner:
    """Lengths are in beam-space samples; levels are in decibels above an echogenicity of 1."""

    pulse_sigma: float
    beam_sigma: float
    gain_db: float
    dynamic_range_db: float  # from black to white; 0 dB is white at no gain
    noise_db: float
    smoothing_sigma: float  # the scanner's speckle reduction
    gamma: float


def scatterers(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Complex scatterer amplitudes of unit power. Sampled at tissue coordinates, they give speckle that moves."""
    return (rng.standard_normal((*shape, 2), dtype=np.float32) * np.float32(0.5**0.5)).view(np.complex64)[..., 0]


def decorrelate(field: np.ndarray, correlation: float | np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """`field` mixed with fresh scatterers, as when tissue passes through the beam."""
    kept = np.asarray(correlation, dtype=np.float32)
    return kept * field + np.sqrt(1 - kept**2) * scatterers(rng, field.shape)


def form_image(
    amplitude: np.ndarray,
    echogenicity: np.ndarray,
    loss_db: np.ndarray,
    scanner: Scanner,
    rng: np.random.Generator,
) -> np.ndarray:
    """Grey levels from 0 to 255, as float32, in beam space.

    `amplitude` is the complex scatterer field and `echogenicity` the tissue's echo strength. `loss_db` is what each
    sample takes from the beam beyond the scanner's depth compensation: positive casts a shadow, negative enhances.
    """
    transmitted = np.exp(np.cumsum(loss_db, axis=0, dtype=np.float32) * np.float32(-np.log(10) / 20))
    sigmas = [scanner.pulse_sigma] + [scanner.beam_sigma] * (amplitude.ndim - 1)
    noise = scatterers(rng, amplitude.shape) * np.float32(10 ** (scanner.noise_db / 20))
    echo = ndimage.gaussian_filter(amplitude * echogenicity * transmitted + noise, sigmas, truncate=2.5)
    # Blurring white scatterers divides their power by the area of the point spread function.
    power = (echo.real**2 + echo.imag**2) * np.float32(np.prod(2 * np.sqrt(np.pi) * np.array(sigmas)))
    if scanner.smoothing_sigma > 0:
        power = ndimage.gaussian_filter(np.sqrt(power), scanner.smoothing_sigma, truncate=2.5) ** 2
    level = 1 + (10 * np.log10(power + np.float32(1e-12)) + scanner.gain_db) / scanner.dynamic_range_db
    return 255 * np.clip(level, 0, 1) ** np.float32(scanner.gamma)
