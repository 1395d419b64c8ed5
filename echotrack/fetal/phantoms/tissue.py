"""The pieces that every plane of a simulated heart is built from. Lengths are in heart radii."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from echotrack.fetal.phantoms.painting import Part, strip

WALL = 0.06  # the thickness of a vessel's wall
TUBE_SEGMENTS = 7


@dataclass(frozen=True)
class Tissue:
    """One heart's echoes, and the generator of its shapes."""

    muscle: float
    blood: float
    bright: float
    rng: np.random.Generator

    def varied(self, part: Part) -> Part:
        length, width, echo = self.rng.normal(1, (0.05, 0.07, 0.12))
        return part._replace(
            half_length=part.half_length * length, half_width=part.half_width * width, echo=part.echo * echo
        )

    def chamber(self, along: float, across: float, half_length: float, half_width: float, angle: float = 0) -> Part:
        return Part(along, across, half_length, half_width, angle, self.blood, -2)

    def leaflet(self, hinge: tuple[float, float], length: float, closed: float, opened: float, opening: float) -> Part:
        angle = closed + (opened - closed) * opening
        tip = (hinge[0] + length * np.cos(angle), hinge[1] + length * np.sin(angle))
        return strip(hinge, tip, 0.035, self.bright * (0.8 - 0.45 * opening))

    def tube(self, curve: Sequence[complex], first_half_width: float, last_half_width: float) -> "Tube":
        """A vessel cut along its length. `curve` is a quadratic Bezier's three points, as along + i across."""
        share = np.linspace(0, 1, TUBE_SEGMENTS + 1)
        middle = (1 - share) ** 2 * curve[0] + 2 * share * (1 - share) * curve[1] + share**2 * curve[2]
        half_widths = first_half_width + (last_half_width - first_half_width) * share
        sideways = 1j * np.exp(1j * np.angle(np.gradient(middle)))
        walls = []
        for side in (-1, 1):
            edge, echo = middle + side * sideways * (half_widths + WALL / 2), self.bright * self.rng.uniform(0.5, 1.2)
            for start, end in pairwise(edge):
                wall = strip((start.real, start.imag), (end.real, end.imag), 0.75 * WALL, echo)
                walls.append(wall._replace(half_length=1.6 * wall.half_length))
        lumen = []
        for (start, end), half_width in zip(pairwise(middle), half_widths[1:], strict=True):
            centre, half_length = (start + end) / 2, max(abs(end - start), half_width)
            lumen.append(self.chamber(centre.real, centre.imag, half_length, half_width, float(np.angle(end - start))))
        return Tube(walls, lumen)


@dataclass(frozen=True)
class Tube:
    """Where two vessels join, paint both their walls before either's lumen."""

    walls: list[Part]
    lumen: list[Part]


def vessel(lumen: Part, wall_echo: float) -> list[Part]:
    """A vessel cut across: its wall, then its lumen."""
    wall = lumen._replace(half_length=lumen.half_length + WALL, half_width=lumen.half_width + WALL, echo=wall_echo)
    return [wall, lumen]
