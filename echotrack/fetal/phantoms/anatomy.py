"""One fetus in cross-section, plane by plane, in the heart coordinates of `beat`. Lung has an echo of about 1."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from echotrack.fetal.phantoms.beat import Instant
from echotrack.fetal.phantoms.outflows import aortic_arch, aortic_outflow, three_in_a_row, three_vessels_and_trachea
from echotrack.fetal.phantoms.painting import Part, moved, strip
from echotrack.fetal.phantoms.tissue import Tissue, vessel

# In the order of a sweep from the stomach towards the head.
SWEEP = ("abdomen", "4C", "LVOT", "3V", "neck")
OTHER_PLANES = ("RVOT", "short axis", "two chambers", "arch")
# The sweep's own LVOT and 3V are plain, and frozen with the test set. These planes show the same views more truly.
VIEW_OF_PLANE = {"aortic outflow": "LVOT", "3VV": "3V", "3VT": "3V"}
# How far a plane's tissue moves, if less than the ventricles'.
BEATING = {"abdomen": 0.05, "neck": 0.05, "3V": 0.3, "3VV": 0.3, "3VT": 0.2, "arch": 0.5}


@dataclass(frozen=True)
class Fetus:
    seed: int
    beam_angle: float  # the beam's direction at the heart: thin walls along it fade

    def view_pose(self, plane: str) -> tuple[float, float, float]:
        """The centre (along, across) and the orientation that the paper defines for a view."""
        mean, spread = {
            "LVOT": ((0.04, 0.02, 0.0), (0.04, 0.04, 0.12)),
            "3V": ((-0.04, 0.24, -1.1), (0.08, 0.08, 0.19)),
        }.get(VIEW_OF_PLANE.get(plane, plane), ((0, 0, 0), (0, 0, 0)))
        along, across, turn = self._random(plane + " pose").normal(mean, spread)
        return along, across, turn

    def chest(self, plane: str) -> list[Part]:
        """Everything but the heart."""
        rng = self._random("chest")
        size, squash = rng.uniform(1.7, 2.1), rng.uniform(0.88, 1.12)
        forwards = -rng.normal(0.78, 0.14)
        offset = size * rng.uniform(0.28, 0.42) * np.exp(1j * (forwards + rng.uniform(0.15, 0.6) + np.pi))
        muscle, lung, bone = rng.uniform(0.35, 0.9), rng.uniform(0.8, 1.3), rng.uniform(4, 9)
        parts = [
            Part(0, 0, size * 1.17, size * squash * 1.17, 0, rng.uniform(0.8, 2.2)),
            Part(0, 0, size * 1.12, size * squash * 1.12, 0, muscle),
            Part(0, 0, size * 1.02, size * squash * 1.02, 0, rng.uniform(0.8, 1.8), hollow=0.96),
            Part(0, 0, size * 0.92, size * squash * 0.92, 0, 0.7 * lung if plane == "abdomen" else lung),
        ]
        rng = self._random(plane + " chest")
        for side in (-1, 1):
            start = rng.uniform(0.3, 1.0)
            while start < 2.75:
                end = min(start + rng.uniform(0.15, 1.3), 2.8)
                corners = np.linspace(start, end, 2 + int((end - start) / 0.15)) * side
                points = np.column_stack([np.cos(corners), squash * np.sin(corners)]) * size * 0.97
                for first, second in pairwise(points):
                    rib = strip(first, second, 0.065, bone)
                    parts.append(rib._replace(half_length=rib.half_length * 1.5, loss_db=rng.uniform(15, 45)))
                start = end + rng.uniform(0.15, 0.6)
        spine = -0.72 * size
        parts += [
            Part(spine - 0.2, 0, 0.45, 0.42, 0, 0.5 * muscle),
            Part(spine, 0, 0.15, 0.19, 0, bone, 40),
            Part(spine - 0.42, 0.27, 0.17, 0.09, 0.7, bone, 40),
            Part(spine - 0.42, -0.27, 0.17, 0.09, -0.7, bone, 40),
            *vessel(Part(spine + 0.36, 0.2, 0.13, 0.13, 0, 0.05), 1.7),
        ]
        if plane == "abdomen":
            stomach = rng.uniform((-0.3, 0.6, 0.35, 0.25, -1), (0.4, 1.1, 0.8, 0.5, 1))
            parts += [
                *vessel(Part._make([*stomach, 0.04, -3, 0]), 1.2),
                *vessel(Part(rng.uniform(0.3, 0.9), -0.2, rng.uniform(0.2, 0.6), 0.1, rng.normal(0, 0.5), 0.06), 1.4),
            ]
        return moved(parts, 0.2 + offset.real, offset.imag, forwards)

    def heart(self, plane: str, now: Instant) -> list[Part]:
        """The heart and great vessels at rest, but for the valves and the vessels' pulse."""
        if plane in ("abdomen", "neck"):
            return []
        rng = self._random("heart")
        muscle, blood, bright = rng.uniform(0.25, 0.75), rng.uniform(0.03, 0.13), rng.uniform(1.2, 3.0)
        tissue = Tissue(muscle, blood, bright, self._random(plane + " heart"))
        build = {"4C": _four_chambers, "LVOT": _left_outflow, "3V": _three_vessels, "RVOT": _right_outflow}
        build |= {"short axis": _short_axis, "two chambers": _two_chambers, "arch": aortic_arch}
        build |= {"aortic outflow": _tilted_outflow, "3VV": three_in_a_row, "3VT": three_vessels_and_trachea}
        parts = moved(build[plane](tissue, now), *self.view_pose(plane))
        return [self._insonated(tissue.varied(part), blood) for part in parts]

    def _insonated(self, part: Part, blood: float) -> Part:
        if part.half_width > 0.06:
            return part
        facing = np.sin(part.angle - self.beam_angle) ** 2
        return part._replace(echo=blood + (part.echo - blood) * (0.35 + 0.65 * facing))

    def _random(self, purpose: str) -> np.random.Generator:
        # The same fetus must get the same shapes on every frame.
        return np.random.default_rng([self.seed, *purpose.encode()])


def _ventricles(tissue: Tissue) -> list[Part]:
    return [
        Part(0.25, 0, 1.08, 0.88, 0, tissue.bright * 0.6),
        Part(0.25, 0, 1.04, 0.84, 0, tissue.muscle),
        tissue.chamber(0.42, 0.36, 0.7, 0.27, -0.2),
        tissue.chamber(0.32, -0.38, 0.58, 0.29, 0.2),
        Part(0.82, -0.26, 0.12, 0.18, 0.3, tissue.muscle),  # the moderator band
        Part(0.55, 0.47, 0.13, 0.06, -0.2, tissue.muscle * tissue.rng.uniform(0.7, 2.5)),  # a papillary muscle
        strip((0.1, 0), (1.1, 0), 0.075, tissue.muscle * tissue.rng.uniform(1.2, 3)),
    ]


def _four_chambers(tissue: Tissue, now: Instant) -> list[Part]:
    return [
        *_ventricles(tissue),
        tissue.chamber(-0.38, 0.31, 0.37, 0.33),
        tissue.chamber(-0.33, -0.37, 0.41, 0.38),
        strip((0.15, 0), (-0.22, 0), 0.055, tissue.bright),
        strip((-0.55, 0), (-0.8, 0), 0.04, tissue.bright * 0.8),
        tissue.leaflet((-0.58, 0.02), 0.25, 0.2, 0.8, 1 - now.atria),  # the flap of the oval foramen
        Part(-0.02, 0.72, 0.1, 0.12, 0, tissue.bright * 0.7),
        Part(0.04, -0.76, 0.1, 0.12, 0, tissue.bright * 0.7),
        tissue.leaflet((-0.02, 0.04), 0.33, 1.5, 0.25, now.inflow),
        tissue.leaflet((-0.02, 0.66), 0.3, -1.5, -0.4, now.inflow),
        tissue.leaflet((0.06, -0.04), 0.33, -1.5, -0.25, now.inflow),
        tissue.leaflet((0.06, -0.7), 0.34, 1.5, 0.4, now.inflow),
    ]


def _left_outflow(tissue: Tissue, now: Instant) -> list[Part]:
    slant = tissue.rng.uniform(0.25, 0.85)
    aorta = [
        *vessel(tissue.chamber(-0.35, 0, 0.62, 0.17 + 0.02 * now.ventricles), tissue.bright),
        tissue.chamber(0.3, 0.02, 0.36, 0.15),
        tissue.leaflet((0, 0.16), 0.16, -1.6, -2.9, now.outflow),
        tissue.leaflet((0, -0.16), 0.16, 1.6, 2.9, now.outflow),
    ]
    return [
        *_ventricles(tissue),
        Part(-0.25, -0.5, tissue.rng.uniform(0.35, 0.65), 0.36, 0, tissue.muscle * 1.2),
        tissue.chamber(-0.38, 0.4, 0.34, tissue.rng.uniform(0.18, 0.3), 0.4),
        *moved(aorta, 0, 0, slant),
        tissue.leaflet((-0.05, 0.22), 0.36, 1.2, 0.1, now.inflow),
    ]


def _tilted_outflow(tissue: Tissue, now: Instant) -> list[Part]:
    return [*_ventricles(tissue), *aortic_outflow(tissue, now)]


def _three_vessels(tissue: Tissue, now: Instant) -> list[Part]:
    pulse = 1 + 0.22 * now.ventricles
    stretch, arch = tissue.rng.uniform(0.45, 0.85), tissue.rng.uniform(1, 3)
    return [
        Part(0.25, -0.3, 0.85, 0.8, 0, 0.5 + 0.4 * tissue.muscle),  # the thymus
        *vessel(tissue.chamber(-0.55, 0.03, 0.5, 0.13 * pulse), tissue.bright * 0.7),  # the duct
        *vessel(tissue.chamber(0.12, 0, stretch, 0.22 * pulse), tissue.bright * 0.8),
        tissue.chamber(-0.45, 0.03, 0.4, 0.12 * pulse),
        *vessel(tissue.chamber(-0.06, -0.5, 0.18 * arch * pulse, 0.18 * pulse, -0.45), tissue.bright * 0.8),
        *vessel(tissue.chamber(-0.12, -0.92, 0.13, 0.13), tissue.bright * 0.6),
        *vessel(Part(-0.55, -0.6, 0.05, 0.05, 0, 0.2), tissue.bright * 0.8),  # the trachea
        tissue.leaflet((0.42, 0.17), 0.17, -1.6, -2.9, now.outflow),
        tissue.leaflet((0.42, -0.17), 0.17, 1.6, 2.9, now.outflow),
    ]


def _right_outflow(tissue: Tissue, now: Instant) -> list[Part]:
    ventricle = tissue.rng.uniform(0.3, 0.5)
    return [
        Part(0.2, 0, 0.95, 0.8, 0, tissue.muscle),
        tissue.chamber(0.6, -0.15, ventricle, 0.6, 0.3),
        *vessel(tissue.chamber(-0.1, 0.35, 0.65, 0.19, -0.2), tissue.bright * 0.8),
        tissue.chamber(0.4, 0.2, 0.3, 0.2, -0.4),
        tissue.chamber(-0.62, 0.1, 0.35, 0.09, 1.1),
        tissue.chamber(-0.2, -0.62, 0.9 * ventricle, 0.24),
        *vessel(tissue.chamber(-0.08, -0.12, 0.17, 0.17), tissue.bright),
        tissue.leaflet((0.2, 0.45), 0.3, -1.7, -2.9, now.outflow),
    ]


def _short_axis(tissue: Tissue, now: Instant) -> list[Part]:
    return [
        Part(0, 0, 0.9, 0.8, 0, tissue.muscle),
        tissue.chamber(0.38, 0, 0.36, 0.62),
        *vessel(tissue.chamber(-0.25, 0, 0.42, 0.42), tissue.muscle * 1.5),
        tissue.leaflet((-0.25, -0.3), 0.55, 1.5, 1.0, now.inflow),
    ]


def _two_chambers(tissue: Tissue, now: Instant) -> list[Part]:
    width = tissue.rng.uniform(0.35, 0.6)
    return [
        Part(0.1, 0, 1.05, width + 0.2, 0, tissue.muscle),
        tissue.chamber(0.4, 0, 0.6, width * 0.9),
        tissue.chamber(-0.45, 0.1, 0.42, width),
        tissue.leaflet((0, width), width, -1.5, -0.3, now.inflow),
        tissue.leaflet((0, -width), width, 1.5, 0.3, now.inflow),
    ]


def cord(along: float, across: float, size: float, pulse: float = 0.0) -> list[Part]:
    """The umbilical cord cut across: a vein and two arteries."""
    artery = 0.3 * size * (1 + pulse)
    parts = [
        Part(0, 0, size, size, 0, 0.6),
        *vessel(Part(0.4 * size, 0, 0.45 * size, 0.45 * size, 0, 0.04), 1.6),
        *vessel(Part(-0.4 * size, 0.38 * size, artery, artery, 0, 0.04), 1.6),
        *vessel(Part(-0.4 * size, -0.38 * size, artery, artery, 0, 0.04), 1.6),
    ]
    return moved(parts, along, across, along + across)
