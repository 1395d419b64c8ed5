"""The phantom's heart: an aortic root among its neighbours, as echo strength at any point.

Tissue coordinates are millimetres for an annulus of radius 12. The origin is the annulus's centre; x points to the
left cusp's side, y to the right cusp and z up the aorta. Everything is tissue, and chambers are carved out of it.
"""

from typing import NamedTuple

import numpy as np

from echotrack.tee.image.kernels import inlined, kernel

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
    outline: np.ndarray  # (3, 2): the cosine and sine of the annulus's second to fourth harmonics, over its radius
    outflow_oval: float  # how much more oval the outflow tract is than the annulus
    outflow_flare: float
    septal_bulge: np.ndarray  # its direction's x and y, scaled to its height, and its distance below the annulus
    lean: np.ndarray  # of the sinuses' axis from the annulus's normal, as slopes along x and y
    pocket: float  # an exponent: the smaller, the lower and more abruptly a sinus bulges
    coronaries: np.ndarray  # rows: a point in the lumen, the direction outwards, and the radius
    sinus_height: float
    commissure_height: float
    coaptation_height: float
    belly: float
    junction_radius: float
    aorta_radius: float
    aorta_bend: np.ndarray
    outflow_bend: np.ndarray
    wall: float
    curtain: float  # the wall's thickness towards the left atrium
    septum: float
    septum_reach: np.ndarray  # the height where it starts to thicken, over what length, and how far round it wraps
    atrial_septum: float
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
    far_echo: float  # of what lies deeper than a wall or the left ventricle's muscle, relative to the rest
    wall_echo: float
    leaflet_echo: float
    has_root: bool


def random_heart(rng: np.random.Generator, has_root: bool) -> Heart:
    uniform = rng.uniform
    among = rng.spawn(1)[0]  # how the root sits among its neighbours
    turn = among.normal(0.05, 0.22)  # roots lie rotated on the heart's base, by up to 25 degrees either way
    commissures = np.radians(rng.normal([30, 150, 270], 8)) + turn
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
    # On CT the short diameter, from the curtain to the septum, is 0.7 to 0.95 of the long one.
    oval, long_axis = uniform(0.02, 0.18), rng.normal(0, 0.3)
    outline = rng.normal([[0.0, 0], [0, -0.015], [0.0, 0]], [[0.0], [0.018], [0.009]])
    outline[0] = oval * np.cos(2 * long_axis), oval * np.sin(2 * long_axis)
    bulge, towards = uniform(0, 6) * rng.random(), rng.normal(1.5, 0.5)
    ostia = rng.normal([-0.5, 1.6], 0.25) + turn
    outwards = np.column_stack([np.cos(ostia), np.sin(ostia), rng.normal(0, 0.25, 2)])
    origins = outwards * [10, 10, 0] + np.outer(height * uniform(0.55, 0.85, 2), [0, 0, 1])
    wall = uniform(1.5, 3.4)
    return Heart(
        commissures=np.append(commissures, commissures[0] + 2 * np.pi),
        bulges=(uniform(2.2, 5) + 2.5 * dilation) * uniform(0.75, 1.25, 3),
        notch=min(uniform(0.3, 1.5), 1.0),
        mobility=uniform(0.25, 0.8, 3) if stenotic else uniform(0.75, 1, 3),
        outline=outline,
        outflow_oval=uniform(0, 0.9),
        outflow_flare=uniform(0, 0.4),
        septal_bulge=np.array([bulge * np.cos(towards), bulge * np.sin(towards), uniform(9, 16)]),
        lean=rng.normal(0, 0.1, 2),
        pocket=uniform(0.5, 0.95),
        coronaries=np.column_stack([origins, outwards, uniform(0.5, 2.6, 2)]),
        sinus_height=height,
        commissure_height=height * uniform(0.7, 0.9),
        coaptation_height=uniform(3, 12),
        belly=uniform(-0.8, 3) + max(among.uniform(-6, 3), 0),  # some leaflets sag through the annular plane
        junction_radius=uniform(11, 14) + 3.5 * dilation,
        aorta_radius=uniform(13, 16) + 4 * dilation,
        aorta_bend=rng.normal([-0.002, 0], 0.003),
        outflow_bend=rng.normal([0.1, -0.1], 0.2),
        wall=wall,
        curtain=wall * uniform(0.45, 1),
        septum=uniform(6, 14) * max(among.uniform(0.6, 1.45), 1),
        septum_reach=np.array([1, 14, 16]) + np.array([7, -7, 28]) * among.random() * among.uniform(0.4, 1, 3),
        atrial_septum=1.3 * wall + 9 * among.random() ** 3,
        leaflet=uniform(0.7, 1.5) if stenotic else uniform(0.4, 1.0),
        chambers=chambers,
        mitral=np.array([mitral_centre, back, [1, 0, 0], inflow]),
        calcium=np.column_stack(calcium),
        noise=rng.standard_normal((NOISE_CELLS,) * 3 + (4,)),
        roughness=uniform(1, 3),
        patchiness=uniform(0.1, 1.0),
        blood_echo=10 ** (uniform(-42, -22) / 20),
        muscle_echo=10 ** (uniform(-19, -5) / 20),
        fat=uniform(0, 0.7),
        far_echo=10 ** (min(uniform(-30, 40), 0) / 20),
        wall_echo=10 ** (uniform(-9, -1) / 20),
        leaflet_echo=10 ** (uniform(-8, 0) / 20) if stenotic else 10 ** (uniform(-19, -1) / 20),
        has_root=has_root,
    )


def hinge_angles(heart: Heart) -> np.ndarray:
    """The middle of each cusp, where its attachment is lowest: left, right, noncoronary."""
    return ((heart.commissures[:-1] + heart.commissures[1:]) / 2)[[2, 0, 1]]


@inlined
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


@inlined
def _ramp(value: float) -> float:
    return min(max(value, 0.0), 1.0)


@inlined
def _to_segment(x: float, y: float, z: float, dx: float, dy: float, dz: float) -> float:
    """The distance from (x, y, z) to the segment from the origin to (dx, dy, dz)."""
    along = _ramp((x * dx + y * dy + z * dz) / (dx * dx + dy * dy + dz * dz + 1e-9))
    return np.sqrt((x - along * dx) ** 2 + (y - along * dy) ** 2 + (z - along * dz) ** 2)


@inlined
def _axis(heart: Heart, z: float) -> tuple[float, float]:
    """The middle of the lumen at a height."""
    above, far_above, below = max(z, 0.0), max(z - 8, 0.0) ** 2, max(-z, 0.0)
    return (
        heart.lean[0] * above + heart.aorta_bend[0] * far_above + heart.outflow_bend[0] * below,
        heart.lean[1] * above + heart.aorta_bend[1] * far_above + heart.outflow_bend[1] * below,
    )


@inlined
def _root(heart: Heart, x: float, y: float, z: float, opening: float) -> tuple[float, float]:
    """Signed distances to the wall of the outflow tract, root and aorta, and to the aortic leaflets."""
    middle_x, middle_y = _axis(heart, z)
    x, y, below = x - middle_x, y - middle_y, max(-z, 0.0)
    out = np.sqrt(x * x + y * y) + 1e-6
    c, s = x / out, y / out
    c2, s2, outline = c * c - s * s, 2 * c * s, heart.outline
    uneven = (outline[0, 0] * c2 + outline[0, 1] * s2) * (1 + heart.outflow_oval * _ramp(below / 8))
    uneven += outline[1, 0] * (c2 * c - s2 * s) + outline[1, 1] * (s2 * c + c2 * s)
    uneven += outline[2, 0] * (c2 * c2 - s2 * s2) + outline[2, 1] * 2 * c2 * s2
    annulus = RADIUS * (1 + uneven * _ramp(1 - z / 15))
    wall = annulus + (heart.junction_radius - RADIUS) * _ramp(z / heart.sinus_height)
    wall += max(below - 4, 0.0) * heart.outflow_flare - 1.5 * max(below - 24, 0.0)
    septal = max(heart.septal_bulge[0] * c + heart.septal_bulge[1] * s, 0.0)
    wall -= septal * _ramp(1 - (below / heart.septal_bulge[2] - 1) ** 2) ** 2
    wall += (heart.aorta_radius - heart.junction_radius) * _ramp((z - heart.sinus_height) / 14)
    if not (-6 < z < heart.sinus_height and out < 26):
        return out - wall, 99.0
    angle = (np.arctan2(y, x) - heart.commissures[0]) % (2 * np.pi) + heart.commissures[0]
    cusp = int(angle > heart.commissures[1]) + int(angle > heart.commissures[2])
    half = (heart.commissures[cusp + 1] - heart.commissures[cusp]) / 2
    side = min(abs(angle - heart.commissures[cusp] - half) / half, 1.0)  # 0 at the hinge, 1 at a commissure
    attached = heart.commissure_height * (1 - np.sqrt(1 - 0.97 * side**2)) / 0.83
    up = _ramp((z - 0.6 * attached) / (heart.sinus_height - 0.6 * attached)) ** heart.pocket
    between = (1 - heart.notch) * (heart.bulges[0] + heart.bulges[1] + heart.bulges[2]) / 3
    wall += (heart.bulges[cusp] + (between - heart.bulges[cusp]) * side**2.5) * 4 * up * (1 - up)

    # In each half-plane through the axis, a leaflet is two segments: attachment to belly, and belly to free edge.
    opened = opening * heart.mobility[cusp]
    base = annulus + (heart.junction_radius - RADIUS) * attached / heart.sinus_height + 0.5
    edge_out = opened * (0.88 - 0.1 * side) * min(annulus, RADIUS)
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


@inlined
def _roughness(bend: float, ripple: float, z: float) -> float:
    """What the noise adds to the distance from the root's wall. It leaves the annulus smooth."""
    return (0.9 * bend + 0.4 * ripple) * _ramp((abs(z) - 1) / 14)


@kernel
def wall_points(heart: Heart, heights: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """The blood's edge in the outflow tract, root and aorta, leaflets apart: (heights, angles, 3)."""
    points = np.empty((len(heights), len(angles), 3))
    for level, z in enumerate(heights):
        middle_x, middle_y = _axis(heart, z)
        for ray, angle in enumerate(angles):
            out = RADIUS
            for _ in range(4):
                x, y = middle_x + out * np.cos(angle), middle_y + out * np.sin(angle)
                bend = smooth_noise(heart.noise, x / 13, y / 13, z / 13)[0]
                ripple = smooth_noise(heart.noise, x / 4.5 + 5, y / 4.5, z / 4.5)[0]
                out -= _root(heart, x, y, z, 0.0)[0] + _roughness(bend, ripple, z)
            points[level, ray, 0], points[level, ray, 1], points[level, ray, 2] = x, y, z
    return points


@inlined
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


@inlined
def tissue_at(
    heart: Heart, x: float, y: float, z: float, aortic_opening: float, mitral_opening: float
) -> tuple[float, float, float]:
    """How far the point is inside tissue (negative in blood), that tissue's echo, and how calcified it is."""
    bend_x, bend_y, bend_z, patch = smooth_noise(heart.noise, x / 13, y / 13, z / 13)
    ripple, grain, _, _ = smooth_noise(heart.noise, x / 4.5 + 5, y / 4.5, z / 4.5)
    lumen, leaflets = _root(heart, x, y, z, aortic_opening) if heart.has_root else (99.0, 99.0)
    lumen += _roughness(bend_x, ripple, z)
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
    curtain = wall + (heart.curtain - heart.wall) * _ramp(-y / 8) - lumen
    curtain -= 2 * max(-z - 7, 0.0)  # it ends where the anterior mitral leaflet takes over
    left_heart = min(max(atrium, curtain), max(ventricle, curtain))
    reach = heart.septum_reach
    septum = wall + (heart.septum - wall) * _ramp((reach[0] - z) / reach[1]) * _ramp((x + y + reach[2]) / 16)
    right = max(right, septum - lumen, heart.septum - ventricle, heart.atrial_septum - atrium)
    inside = min(lumen, left_heart, right, max(others, wall - lumen, 2 - right))
    for n in range(len(heart.coronaries) if heart.has_root and 0 < lumen < 14 and z > 5 else 0):
        ostia = heart.coronaries
        dx, dy, dz = 18 * ostia[n, 3], 18 * ostia[n, 4], 18 * ostia[n, 5]
        inside = min(inside, _to_segment(x - ostia[n, 0], y - ostia[n, 1], z - ostia[n, 2], dx, dy, dz) - ostia[n, 6])
    fibrous = max(_ramp(1.5 - lumen / (1.5 * wall)) * _ramp(1 + z / 12), 0.6 * _ramp(1 - atrium / 4))
    outside_heart = _ramp(z / 12 + 0.3) * heart.fat + _ramp((inside - 7) / 3) * 0.3 * _ramp(bend_z + 0.5)
    echo = heart.muscle_echo + (heart.wall_echo - heart.muscle_echo) * max(fibrous, outside_heart)
    # The ventricle's free wall rises beside the left cusp, and runs back along the mitral annulus.
    free_wall = _to_segment(px - 16, py + 4, pz + 9, 6.0, -20.0, -6.0)
    muscle = min(ventricle, free_wall, lumen + 3 * max(z, 0.0)) - heart.septum
    beyond_walls = min(min(lumen, atrium) - wall, muscle)
    echo *= 1 + (heart.far_echo - 1) * _ramp(beyond_walls)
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
        if depth > inside:
            inside, echo, calcified = depth, 1.2, _ramp(depth + 0.5)
    return inside, echo * np.exp(heart.patchiness * (patch + 0.6 * grain)), calcified
