"""The phantom's heart: an aortic root among its neighbours, as echo strength at any point.

Tissue coordinates are millimetres for an annulus of radius 12. The origin is the annulus's centre; x points to the
left cusp's side, y to the right cusp and z up the aorta. Everything is tissue, and chambers are carved out of it.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

RADIUS = 12.0
NOISE_CELLS = 16

# Capsules: two ends, then a radius. The order is relied on below.
_CHAMBERS = np.array(
    [
        [8, -36, -8, -2, -35, 8, 21],  # left atrium
        [2, -27, -9, 6, -12, -30, 16],  # mitral inflow
        [5, -9, -29, 16, 2, -70, 19],  # left ventricle
        [-35, -6, -12, -33, -6, 12, 19],  # right atrium
        [-30, 8, -16, -14, 36, -44, 16],  # right ventricle
        [-22, 21, -10, 2, 29, 3, 14],  # its outflow tract
        [2, 29, 3, 24, 19, 20, 13],
        [24, 20, 22, 24, -8, 40, 11],  # pulmonary trunk
        [24, -12, 42, -30, -26, 38, 9],  # right pulmonary artery
        [22, -26, 2, 36, -6, 4, 7],  # left atrial appendage
        [-29, -8, 14, -27, -8, 60, 9],  # superior vena cava
        [-8, -19, 22, 14, -17, 20, 2.5],  # transverse sinus
    ],
    dtype=float,
)
_LEFT_ATRIUM, _INFLOW, _LEFT_VENTRICLE, _FIRST_RIGHT, _LAST_RIGHT = 0, 1, 2, 3, 7


class Heart(NamedTuple):
    commissures: np.ndarray  # 4 rising angles; the cusps between them are right, noncoronary and left
    bulges: np.ndarray  # of each sinus
    notch: float  # how far the wall comes back in between two sinuses; little in a bicuspid root
    mobility: np.ndarray  # of each leaflet, 0 to 1
    ellipticity: float
    sinus_height: float
    commissure_height: float
    coaptation_height: float
    belly: float
    junction_radius: float
    aorta_radius: float
    aorta_bend: np.ndarray
    outflow_bend: np.ndarray
    wall: float
    septum: float
    leaflet: float  # half of its thickness
    chambers: np.ndarray
    mitral: np.ndarray  # rows: centre, towards the back, across, towards the ventricle
    calcium: np.ndarray  # rows: centre, radius
    noise: np.ndarray  # periodic; three channels bend the chambers and one varies the echo
    roughness: float
    patchiness: float
    blood_echo: float
    muscle_echo: float
    fat: float  # how brightly the tissue around the aorta echoes, from muscle (0) to wall (1)
    wall_echo: float
    leaflet_echo: float
    has_root: bool


def random_heart(rng: np.random.Generator, has_root: bool) -> Heart:
    uniform = rng.uniform
    commissures = np.radians(rng.normal([30, 150, 270], 7))
    chambers = _CHAMBERS.copy()
    chambers[:, :6] += rng.normal(0, 2.2, (len(chambers), 6)) + np.tile(rng.normal(0, 1.5, (len(chambers), 3)), 2)
    chambers[:, 6] *= uniform(0.8, 1.2, len(chambers))
    chambers[_LAST_RIGHT + 1 :, 6] *= rng.random(len(chambers) - _LAST_RIGHT - 1) < 0.75
    chambers[_FIRST_RIGHT + 2 : _LAST_RIGHT, 6] *= uniform(0.7, 1.25)
    lean = np.radians(uniform(25, 60))
    back, inflow = np.array([0, -np.cos(lean), -np.sin(lean)]), np.array([0, np.sin(lean), -np.cos(lean)])
    mitral_centre = np.array([uniform(0, 6), -RADIUS - 1, uniform(-7, -3)]) + 15 * back
    chambers[_INFLOW] = [*(mitral_centre - 7 * inflow), *(mitral_centre + 16 * inflow), uniform(15, 17)]
    stenotic = rng.random() < 0.35
    lumps = rng.integers(2, 7) if stenotic else rng.integers(0, 2)
    around, out = uniform(0, 2 * np.pi, lumps), uniform(3, RADIUS, lumps)
    calcium = [out * np.cos(around), out * np.sin(around), uniform(2, 10, lumps), uniform(1.2, 3, lumps)]
    height = uniform(17, 25)
    dilation = uniform(0, 1) ** 2
    return Heart(
        commissures=np.append(commissures, commissures[0] + 2 * np.pi),
        bulges=(uniform(2.2, 4.5) + 2.5 * dilation) * uniform(0.75, 1.25, 3),
        notch=min(uniform(0.3, 1.5), 1.0),
        mobility=uniform(0.25, 0.8, 3) if stenotic else uniform(0.75, 1, 3),
        ellipticity=uniform(0, 0.13),
        sinus_height=height,
        commissure_height=height * uniform(0.7, 0.9),
        coaptation_height=uniform(3.5, 9),
        belly=uniform(0, 3),
        junction_radius=uniform(11.5, 14) + 3.5 * dilation,
        aorta_radius=uniform(13, 16) + 4 * dilation,
        aorta_bend=rng.normal([-0.002, 0], 0.003),
        outflow_bend=rng.normal([0.1, -0.15], 0.15),
        wall=uniform(1.6, 3.4),
        septum=uniform(6, 12),
        leaflet=uniform(0.7, 1.3) if stenotic else uniform(0.45, 0.85),
        chambers=chambers,
        mitral=np.array([mitral_centre, back, [1, 0, 0], inflow]),
        calcium=np.column_stack(calcium),
        noise=rng.standard_normal((NOISE_CELLS,) * 3 + (4,)),
        roughness=uniform(1, 3),
        patchiness=uniform(0.4, 1.0),
        blood_echo=10 ** (uniform(-36, -22) / 20),
        muscle_echo=10 ** (uniform(-19, -7) / 20),
        fat=uniform(0, 0.7),
        wall_echo=10 ** (uniform(-9, -1) / 20),
        leaflet_echo=10 ** (uniform(-8, 0) / 20) if stenotic else 10 ** (uniform(-19, -4) / 20),
        has_root=has_root,
    )


def hinges(heart: Heart) -> np.ndarray:
    """The lowest point of each leaflet's attachment: left, right, noncoronary."""
    angles = ((heart.commissures[:-1] + heart.commissures[1:]) / 2)[[2, 0, 1]]
    radii = RADIUS * (1 + heart.ellipticity * np.cos(2 * angles))
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles), np.zeros(3)])


@njit(cache=True, nogil=True, fastmath=True)
def smooth_noise(table: np.ndarray, x: float, y: float, z: float) -> tuple[float, float, float, float]:
    """The four channels of a periodic table, interpolated."""
    i, j, k = int(np.floor(x)), int(np.floor(y)), int(np.floor(z))
    x, y, z = x - i, y - j, z - k
    a = b = c = d = 0.0
    for corner in range(8):
        di, dj, dk = corner & 1, corner >> 1 & 1, corner >> 2
        weight = (x if di else 1 - x) * (y if dj else 1 - y) * (z if dk else 1 - z)
        ci, cj, ck = (i + di) & (NOISE_CELLS - 1), (j + dj) & (NOISE_CELLS - 1), (k + dk) & (NOISE_CELLS - 1)
        a += weight * table[ci, cj, ck, 0]
        b += weight * table[ci, cj, ck, 1]
        c += weight * table[ci, cj, ck, 2]
        d += weight * table[ci, cj, ck, 3]
    return a, b, c, d


@njit(cache=True, nogil=True, fastmath=True)
def _ramp(value: float) -> float:
    return min(max(value, 0.0), 1.0)


@njit(cache=True, nogil=True, fastmath=True)
def _to_segment(x: float, y: float, z: float, dx: float, dy: float, dz: float) -> float:
    """The distance from (x, y, z) to the segment from the origin to (dx, dy, dz)."""
    along = _ramp((x * dx + y * dy + z * dz) / (dx * dx + dy * dy + dz * dz + 1e-9))
    return np.sqrt((x - along * dx) ** 2 + (y - along * dy) ** 2 + (z - along * dz) ** 2)


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _root(heart: Heart, x: float, y: float, z: float, opening: float) -> tuple[float, float]:
    """Signed distances to the wall of the outflow tract, root and aorta, and to the aortic leaflets."""
    above, below = max(z - 8, 0.0) ** 2, max(-z, 0.0)
    x -= heart.aorta_bend[0] * above + heart.outflow_bend[0] * below
    y -= heart.aorta_bend[1] * above + heart.outflow_bend[1] * below
    out = np.sqrt(x * x + y * y) + 1e-6
    annulus = RADIUS * (1 + heart.ellipticity * (x * x - y * y) / out**2 * _ramp(1 - z / 15))
    rise = _ramp(z / heart.sinus_height)
    wall = annulus + (heart.junction_radius - RADIUS) * rise + max(below - 6, 0.0) * 0.15 + max(below - 24, 0.0) * -1.5
    wall += (heart.aorta_radius - heart.junction_radius) * _ramp((z - heart.sinus_height) / 14)
    if not (-3 < z < heart.sinus_height and out < 32):
        return out - wall, 99.0
    angle = (np.arctan2(y, x) - heart.commissures[0]) % (2 * np.pi) + heart.commissures[0]
    cusp = int(angle > heart.commissures[1]) + int(angle > heart.commissures[2])
    half = (heart.commissures[cusp + 1] - heart.commissures[cusp]) / 2
    side = min(abs(angle - heart.commissures[cusp] - half) / half, 1.0)  # 0 at the hinge, 1 at a commissure
    attached = heart.commissure_height * (1 - np.sqrt(1 - 0.97 * side**2)) / 0.83
    up = _ramp((z - 0.6 * attached) / (heart.sinus_height - 0.6 * attached)) ** 0.8
    between = (1 - heart.notch) * (heart.bulges[0] + heart.bulges[1] + heart.bulges[2]) / 3
    wall += (heart.bulges[cusp] + (between - heart.bulges[cusp]) * side**2.5) * 4 * up * (1 - up)

    # In each half-plane through the axis, a leaflet is two segments: attachment to belly, and belly to free edge.
    opened = opening * heart.mobility[cusp]
    base = annulus + (heart.junction_radius - RADIUS) * attached / heart.sinus_height + 0.5
    edge_out = opened * (0.88 - 0.1 * side) * RADIUS
    edge_z = heart.coaptation_height + np.sqrt(opened) * (0.8 * heart.commissure_height - heart.coaptation_height)
    belly_out, belly_z = (base + edge_out) / 2, (attached + edge_z) / 2 - heart.belly * (1 - opened)
    leaflet = min(
        _to_segment(out - base, z - attached, 0.0, belly_out - base, belly_z - attached, 0.0),
        _to_segment(out - belly_out, z - belly_z, 0.0, edge_out - belly_out, edge_z - belly_z, 0.0),
    )
    seam_z = heart.coaptation_height + (heart.commissure_height - heart.coaptation_height) * (out / base) ** 2
    if edge_out * 1.2 <= out < base and abs(z - seam_z + 1) < 3.5:
        leaflet = min(leaflet, (1 - side) * half * out)
    return out - wall, leaflet - heart.leaflet


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _to_mitral_leaflets(heart: Heart, x: float, y: float, z: float, opening: float) -> float:
    axes = heart.mitral
    x, y, z = x - axes[0, 0], y - axes[0, 1], z - axes[0, 2]
    back, down = y * axes[1, 1] + z * axes[1, 2], y * axes[3, 1] + z * axes[3, 2]
    if abs(x) > 19:
        return 99.0
    rim = 16 * np.sqrt(1 - (x / 20) ** 2)
    front = _to_segment(back + rim, down, 0.0, rim * (1.35 - 0.95 * opening), rim * (0.35 + opening), 0.0)
    rear = _to_segment(back - rim, down, 0.0, rim * (0.5 * opening - 0.65), rim * (0.35 + 0.4 * opening), 0.0)
    return min(front, rear) - 0.9


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def tissue_at(
    heart: Heart, x: float, y: float, z: float, aortic_opening: float, mitral_opening: float
) -> tuple[float, float, float]:
    """How far the point is inside tissue (negative in blood), that tissue's echo, and how calcified it is."""
    bend_x, bend_y, bend_z, patch = smooth_noise(heart.noise, x / 13, y / 13, z / 13)
    ripple, grain, _, _ = smooth_noise(heart.noise, x / 4.5 + 5, y / 4.5, z / 4.5)
    lumen, leaflets = _root(heart, x, y, z, aortic_opening) if heart.has_root else (99.0, 99.0)
    lumen += (0.9 * bend_x + 0.4 * ripple) * _ramp((abs(z) - 1) / 14)  # the annulus stays where `hinges` says
    px, py, pz = x + heart.roughness * bend_x, y + heart.roughness * bend_y, z + heart.roughness * bend_z
    atrium = ventricle = right = others = 99.0
    ends = heart.chambers
    for n in range(len(ends)):
        dx, dy, dz = ends[n, 3] - ends[n, 0], ends[n, 4] - ends[n, 1], ends[n, 5] - ends[n, 2]
        distance = _to_segment(px - ends[n, 0], py - ends[n, 1], pz - ends[n, 2], dx, dy, dz) - ends[n, 6]
        if n <= _INFLOW:
            atrium = min(atrium, distance)
        elif n == _LEFT_VENTRICLE:
            ventricle = distance + ripple
        elif n <= _LAST_RIGHT:
            right = min(right, distance + ripple)
        else:
            others = min(others, distance)
    wall = heart.wall * (1 + 0.2 * bend_y)
    curtain = wall - lumen - 2 * max(-z - 7, 0.0)  # it ends where the anterior mitral leaflet takes over
    left_heart = min(max(atrium, curtain), max(ventricle, curtain))
    septum = wall + (heart.septum - wall) * _ramp((1 - z) / 14) * _ramp((x + y + 16) / 16)
    right = max(right, septum - lumen, heart.septum - ventricle, 1.3 * wall - atrium)
    inside = min(lumen, left_heart, right, max(others, wall - lumen, 2 - right))
    fibrous = max(_ramp(1.5 - lumen / (1.5 * wall)) * _ramp(1 + z / 12), 0.6 * _ramp(1 - atrium / 4))
    outside_heart = _ramp(z / 12 + 0.3) * heart.fat + _ramp((inside - 7) / 3) * 0.3 * _ramp(bend_z + 0.5)
    echo = heart.muscle_echo + (heart.wall_echo - heart.muscle_echo) * max(fibrous, outside_heart)
    if -leaflets > inside:
        inside, echo = -leaflets, heart.leaflet_echo
    mitral = _to_mitral_leaflets(heart, x + 0.5 * bend_x, y + 0.7 * bend_y, z + 0.7 * bend_z, mitral_opening)
    if -mitral > inside:
        inside, echo = -mitral, 0.8 * heart.wall_echo
    calcified = 0.0
    for n in range(len(heart.calcium) if heart.has_root and lumen < 3 else 0):
        shift = 1 + 0.25 * aortic_opening
        squared = (x - shift * heart.calcium[n, 0]) ** 2 + (y - shift * heart.calcium[n, 1]) ** 2
        depth = heart.calcium[n, 3] + 0.6 * ripple - np.sqrt(squared + (z - heart.calcium[n, 2]) ** 2)
        if depth > max(inside, -1.0):
            inside, echo, calcified = depth, 1.2, _ramp(depth + 0.5)
    return inside, echo * np.exp(heart.patchiness * (patch + 0.6 * grain)), calcified
