"""Paints anatomy, given as a list of soft-edged ellipses, at any set of points."""

from typing import NamedTuple

import numpy as np
from numba import njit


class Part(NamedTuple):
    """An ellipse, in heart radii and radians. Lung has an echo of 1. Later parts cover earlier ones."""

    along: float
    across: float
    half_length: float
    half_width: float
    angle: float
    echo: float
    loss_db: float = 0.0  # for each radius that the beam travels through it
    hollow: float = 0.0  # the share of its size that is left unpainted, for a shell


def strip(start: tuple[float, float], end: tuple[float, float], half_width: float, echo: float) -> Part:
    """A long ellipse between two points."""
    step = np.subtract(end, start)
    middle = np.add(start, step / 2)
    half_length = np.hypot(*step) / 2 + half_width / 2
    return Part(middle[0], middle[1], half_length, half_width, np.arctan2(step[1], step[0]), echo)


def moved(parts: list[Part], along: float, across: float, turn: float) -> list[Part]:
    """`parts` turned about the origin and then shifted."""
    cos, sin = np.cos(turn), np.sin(turn)
    return [
        part._replace(
            along=along + cos * part.along - sin * part.across,
            across=across + sin * part.along + cos * part.across,
            angle=part.angle + turn,
        )
        for part in parts
    ]


def paint(parts: list[Part], along: np.ndarray, across: np.ndarray, echo: np.ndarray, loss_db: np.ndarray) -> None:
    """Paint over the 2D arrays `echo` and `loss_db`, whose elements lie at (`along`, `across`)."""
    _paint(np.array(parts, dtype=np.float32), along, across, echo, loss_db)


@njit(cache=True, nogil=True, fastmath=True)
def _paint(parts: np.ndarray, along: np.ndarray, across: np.ndarray, echo: np.ndarray, loss_db: np.ndarray) -> None:
    zero, one, edge = np.float32(0), np.float32(1), np.float32(0.04)
    for part in parts:
        centre_along, centre_across, half_length, half_width, angle, level, loss, hollow = part
        cos, sin = np.cos(angle), np.sin(angle)
        sharpness = min(half_length, half_width) / edge
        inner = hollow if hollow > 0 else np.float32(-9)
        for row in range(along.shape[0]):
            for col in range(along.shape[1]):
                first, second = along[row, col] - centre_along, across[row, col] - centre_across
                length, width = (cos * first + sin * second) / half_length, (cos * second - sin * first) / half_width
                reach = np.sqrt(length * length + width * width)
                cover = min(max(min(one - reach, reach - inner) * sharpness + np.float32(0.5), zero), one)
                echo[row, col] += cover * (level - echo[row, col])
                loss_db[row, col] += cover * (loss - loss_db[row, col])
