"""Ellipses in the image. Positions are complex, x + iy in pixels with y down."""

from dataclasses import dataclass

import cv2
import numpy as np


@dataclass(frozen=True)
class Ellipse:
    centre: complex
    half_length: float
    half_width: float
    direction: complex  # of the length, with modulus 1

    @classmethod
    def circle(cls, centre: complex, radius: float) -> "Ellipse":
        return cls(centre, radius, radius, 1)

    @classmethod
    def through(cls, points: np.ndarray) -> "Ellipse":
        """The best fit to at least five points."""
        centre, (length, width), degrees = cv2.fitEllipseDirect(
            np.column_stack([points.real, points.imag]).astype(np.float32)
        )
        return cls(complex(*centre), length / 2, width / 2, np.exp(1j * np.radians(degrees)))

    @property
    def radius(self) -> float:
        """That of the circle with the same area."""
        return float(np.sqrt(self.half_length * self.half_width))

    def reach(self, points: np.ndarray) -> np.ndarray:
        """How far out each point lies: 0 at the centre and 1 on the ellipse."""
        local = (points - self.centre) / self.direction
        return np.hypot(local.real / self.half_length, local.imag / self.half_width)

    def crossings(self, inside: complex, heading: complex) -> tuple[complex, complex]:
        """Where the line through a point inside leaves the ellipse: along `heading`, and against it."""
        local = np.array([inside - self.centre, heading]) / self.direction
        start, step = local.real / self.half_length + 1j * local.imag / self.half_width
        middle = -(start * step.conjugate()).real / abs(step) ** 2
        half_chord = np.sqrt(middle**2 + (1 - abs(start) ** 2) / abs(step) ** 2)
        return inside + (middle + half_chord) * heading, inside + (middle - half_chord) * heading

    def rim(self, count: int, towards: complex | None = None) -> np.ndarray:
        """`count` points clockwise around the ellipse. The first lies `towards` from the centre, or on its length."""
        heading = 1 if towards is None else towards / self.direction
        first = np.arctan2(heading.imag / self.half_width, heading.real / self.half_length)
        angles = first + np.arange(count) * 2 * np.pi / count
        return self.centre + self.direction * (
            self.half_length * np.cos(angles) + 1j * self.half_width * np.sin(angles)
        )

    def mapped(self, factor: complex, shift: complex = 0) -> "Ellipse":
        """The ellipse after z -> factor * z + shift."""
        scale = abs(factor)
        return Ellipse(
            factor * self.centre + shift,
            scale * self.half_length,
            scale * self.half_width,
            self.direction * factor / scale,
        )
