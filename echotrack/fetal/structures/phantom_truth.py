"""Where a four-chamber phantom's structures truly are."""

from dataclasses import replace

import numpy as np

from echotrack.fetal.phantoms.painting import Part
from echotrack.fetal.phantoms.scan import SimulatedScan
from echotrack.fetal.structures.columns import Columns, Paths
from echotrack.fetal.structures.ellipses import Ellipse
from echotrack.tracks.fetal import FOUR_CHAMBERS, OUTLINE_POINTS, FetalTrack

# In heart coordinates, along + i across: the leaflets' hinges in `anatomy`.
CRUX, MITRAL_END, TRICUSPID_END = 0.02, -0.02 + 0.66j, 0.06 - 0.7j
MUSCLE = 1  # its place among the heart's parts. The pericardium before it is varied apart, and may lie hidden under it
RIBS, VERTEBRAL_BODY, DESCENDING_AORTA = 2, -5, -1  # their places among the chest's parts
ITERATIONS = 40


def true_positions(scan: SimulatedScan, frame: int) -> np.ndarray:
    """(23,) x + iy in pixels, y down: the seven structures, then the points of the heart's and the chest's outline."""
    wall = _ellipse(scan.fetus.heart(FOUR_CHAMBERS, scan.instants[frame])[MUSCLE])
    chest = scan.chests[FOUR_CHAMBERS]
    spine, aorta = (_ellipse(chest[index]).centre for index in (VERTEBRAL_BODY, DESCENDING_AORTA))
    structures = [CRUX, *wall.crossings(CRUX, 1), MITRAL_END, TRICUSPID_END, spine, aorta]
    wanted = np.concatenate([structures, wall.rim(OUTLINE_POINTS), _ellipse(chest[RIBS]).rim(OUTLINE_POINTS)])
    along_on_screen, side = scan.radius * np.exp(1j * scan.angles[frame]), 1 - 2 * scan.mirrored
    screen, misses = np.full((1, len(wanted)), scan.centres[frame]), wanted
    # The simulator maps the screen to the anatomy. Half steps invert that even where the beat squeezes it most.
    for _ in range(ITERATIONS):
        screen = screen + along_on_screen * (misses.real + 1j * side * misses.imag) / 2
        along, across = scan.at_rest(frame, screen.astype(np.complex64))
        misses = wanted - (along + 1j * across)
    return screen[0].conj()


def true_track(scan: SimulatedScan) -> FetalTrack:
    """The phantom's true track, with both companions."""
    track = scan.truth()
    positions = np.array([true_positions(scan, frame) for frame in track.frame])
    return replace(track, companions=Columns().companions(track, Paths(positions, np.ones(positions.shape))))


def _ellipse(part: Part) -> Ellipse:
    return Ellipse(complex(part.along, part.across), part.half_length, part.half_width, np.exp(1j * part.angle))
