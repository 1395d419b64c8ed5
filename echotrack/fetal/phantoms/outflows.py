"""The outflow views as sonographers take them: each is a family of planes, with vessels that bend, branch and join.

Coordinates are the view's own, in heart radii: `along` its orientation, and `across` to the fetus's left. The sizes
are those of a normal heart, whose pulmonary artery is about a fifth of its width, and wider than the aorta.
"""

import numpy as np

from echotrack.fetal.phantoms.beat import Instant
from echotrack.fetal.phantoms.painting import Part, strip
from echotrack.fetal.phantoms.tissue import Tissue, vessel


def _near(tissue: Tissue, point: complex, spread: float) -> complex:
    return point + complex(*tissue.rng.normal(0, spread, 2))


def _round_vessel(tissue: Tissue, at: complex, half_width: float, stretch: float = 1.0, angle: float = 0) -> list[Part]:
    lumen = tissue.chamber(at.real, at.imag, half_width * stretch, half_width, angle)
    return vessel(lumen, tissue.bright * tissue.rng.uniform(0.4, 1))


def _thymus(tissue: Tissue) -> Part:
    along, half_length, half_width, echo = tissue.rng.uniform((0.3, 0.5, 0.6, 0.5), (0.6, 0.8, 0.95, 1))
    return Part(along, -0.35, half_length, half_width, 0, echo)


def _calibres(tissue: Tissue, now: Instant) -> tuple[float, float, float]:
    """Half the widths of the pulmonary artery, the aorta and the superior vena cava."""
    pulmonary = tissue.rng.uniform(0.15, 0.26) * (1 + 0.15 * now.ventricles)
    return pulmonary, pulmonary * tissue.rng.uniform(0.7, 1), pulmonary * tissue.rng.uniform(0.45, 0.7)


def three_in_a_row(tissue: Tissue, now: Instant) -> list[Part]:
    """The pulmonary trunk along its length, with the aorta and the vena cava cut across beside it."""
    rng = tissue.rng
    pulmonary, aorta, cava = _calibres(tissue, now)
    front, fork = complex(rng.uniform(0.25, 0.8), rng.normal(-0.04, 0.05)), _near(tissue, -0.4, 0.06)
    spinal = _near(tissue, -1.05 - 0.2j, 0.1)
    tubes = [tissue.tube((front, _near(tissue, 0.05j, 0.04), fork), pulmonary * rng.uniform(0.9, 1.2), pulmonary)]
    if rng.random() < 0.65:  # the duct
        tubes.append(tissue.tube((fork, (fork + spinal) / 2 + 0.08j, spinal), 0.8 * pulmonary, 0.6 * pulmonary))
    if rng.random() < 0.45:  # the right pulmonary artery, which passes behind the aorta
        end = _near(tissue, -0.62 - 1j * rng.uniform(0.5, 1), 0.06)
        tubes.append(tissue.tube((fork + 0.1, fork - 0.2 - 0.15j, end), 0.55 * pulmonary, 0.075))
    row = np.exp(1j * rng.uniform(-2.05, -1.55))
    aorta_at = (pulmonary + aorta + rng.uniform(0.06, 0.16)) * row
    cava_at = aorta_at + (aorta + cava + rng.uniform(0.06, 0.16)) * row * np.exp(1j * rng.normal(-0.1, 0.2))
    appendage = tissue.chamber(0.35, cava_at.imag + 0.1, rng.uniform(0.15, 0.35), 0.14, rng.uniform(0, 1))
    return [
        _thymus(tissue),
        *[appendage] * (rng.random() < 0.25),
        *_round_vessel(tissue, spinal, 0.7 * aorta),
        *_round_vessel(tissue, cava_at, cava, rng.uniform(1, 1.4)),
        *_round_vessel(tissue, aorta_at, aorta, rng.uniform(1, 1.6), rng.normal(-0.4, 0.3)),
        *(part for tube in tubes for part in tube.walls),
        *(part for tube in tubes for part in tube.lumen),
        tissue.leaflet((0.7 * front.real, pulmonary), pulmonary, -1.6, -2.9, now.outflow),
    ]


def three_vessels_and_trachea(tissue: Tissue, now: Instant) -> list[Part]:
    """The duct and the aortic arch meet in a V, to the left of the trachea."""
    rng = tissue.rng
    pulmonary, aorta, cava = _calibres(tissue, now)
    joint, front = _near(tissue, -0.95 - 0.12j, 0.09), complex(rng.uniform(0.3, 0.85), rng.normal(-0.04, 0.05))
    duct = tissue.tube((front, _near(tissue, -0.15 + 0.07j, 0.04), joint), pulmonary, 0.65 * pulmonary)
    arch_front = complex(rng.uniform(-0.1, 0.35), -(pulmonary + aorta + rng.uniform(0.08, 0.3)))
    arch_end = joint + (arch_front - joint) * rng.uniform(0, 0.35)
    arch_middle = _near(tissue, (arch_front + arch_end) / 2, 0.05)
    arch = tissue.tube((arch_front, arch_middle, arch_end), 0.9 * aorta, 0.65 * aorta)
    cava_at = arch_front - rng.uniform(0.05, 0.35) - 1j * (aorta + cava + rng.uniform(0.04, 0.14))
    trachea_at = _near(tissue, (arch_front + joint) / 2 - 0.2 - 1j * (aorta + 0.14), 0.04)
    return [
        _thymus(tissue),
        *vessel(Part(trachea_at.real, trachea_at.imag, 0.065, 0.065, 0, 0.25), tissue.bright),
        *_round_vessel(tissue, cava_at, cava, rng.uniform(1, 1.5)),
        *duct.walls,
        *arch.walls,
        *duct.lumen,
        *arch.lumen,
    ]


def aortic_outflow(tissue: Tissue, now: Instant) -> list[Part]:
    """What lies behind the ventricles, from the five-chamber plane (a `tilt` of 0) to the long axis (1).

    The aorta leaves the left ventricle towards the right shoulder. Its front wall continues the septum, and its back
    wall the mitral valve. As the probe tilts it lengthens, and the right atrium leaves the plane.
    """
    rng = tissue.rng
    tilt, half_width = rng.uniform(0.15, 1), rng.uniform(0.13, 0.2) * (1 + 0.1 * now.ventricles)
    heading = -np.exp(1j * (rng.uniform(0.25, 0.6) + 0.4 * tilt))
    length, bend = 0.45 + 0.75 * tilt, np.exp(1j * rng.normal(-0.15, 0.25))
    root = _near(tissue, 0, 0.02)
    aorta = tissue.tube(
        (root - 0.08 * heading, root + length / 2 * heading, root + length * heading * bend), half_width, half_width
    )
    tract = tissue.tube((0.62 + 0.34j, root - 0.3 * heading, root), 0.24, half_width)
    front_wall, back_wall = (root + side * 1j * heading * (half_width + 0.03) for side in (1, -1))
    right_atrium = tissue.chamber(-0.2, -0.68, 0.36 * (1.05 - tilt) + 0.07, 0.25 * (1.05 - tilt) + 0.07)
    left_atrium = tissue.chamber(-0.45, 0.4, rng.uniform(0.25, 0.4), rng.uniform(0.16, 0.3), rng.normal(0.5, 0.3))
    return [
        Part(-0.2, -0.45, rng.uniform(0.3, 0.55), 0.4, 0, tissue.muscle * rng.uniform(1, 1.8)),
        *[right_atrium] * (tilt < 0.7),
        *vessel(left_atrium, tissue.muscle * 1.5),
        *tract.lumen,
        *aorta.walls,
        strip((0.6, -0.02), (front_wall.real, front_wall.imag), 0.07, tissue.muscle * rng.uniform(1.5, 3)),
        *aorta.lumen,
        tissue.leaflet((back_wall.real, back_wall.imag), 0.36, 1.0, 0.2, now.inflow),
        tissue.leaflet((root.real, root.imag), 0.09, float(np.angle(heading)), 0, now.outflow),
    ]


def aortic_arch(tissue: Tissue, now: Instant) -> list[Part]:
    """A sagittal plane, in which the aorta rises from the middle of the heart and turns down in front of the spine."""
    rng = tissue.rng
    half_width, top = rng.uniform(0.12, 0.18), _near(tissue, -0.5 + 0.95j, 0.1)
    rising = tissue.tube((0.1, 0.15 + 0.9j, top), half_width, half_width)
    falling = tissue.tube((top, _near(tissue, -1.1 + 0.9j, 0.08), -1 - 1.3j), half_width, 0.8 * half_width)
    return [
        Part(0.25, -0.3, 0.7, 0.65, 0, tissue.muscle),
        tissue.chamber(0.4, -0.4, rng.uniform(0.25, 0.5), rng.uniform(0.3, 0.5), rng.uniform(0, 3)),
        tissue.chamber(-0.42, -0.25, 0.25, rng.uniform(0.2, 0.4)),
        *_round_vessel(tissue, -0.4 + 0.45j, 0.08),
        *rising.walls,
        *falling.walls,
        *rising.lumen,
        *falling.lumen,
        tissue.leaflet((0.25, 0.1), 0.25, 3.1, 1.8, now.outflow),
    ]
