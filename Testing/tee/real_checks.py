"""Checks on the real volumes, shared by the tests and the benchmark. Each takes a `track` function."""

from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from echotrack import read_track, read_volumes
from echotrack.measure.tee_landmarks import Landmarks
from echotrack.measure.tee_root import annulus
from echotrack.tracks import LandmarkTrack

RING = 2


def positions(track):
    """(T, N, 3), in the order of `Landmarks`, lost points included."""
    return Landmarks.of(replace(track, confidence=np.ones(len(track)), companions={})).points


def anchors_at(frame, points, names=("a", "b", "c")):
    return LandmarkTrack.at([frame] * len(points), points, landmark=names[: len(points)]).all_anchored()


def joined(*tracks):
    columns = {name: np.concatenate([getattr(track, name) for track in tracks]) for name in LandmarkTrack.columns()}
    return LandmarkTrack.from_columns(**columns)


def with_noise(frames, rng, sd=10):
    return np.where(frames > 0, np.clip(frames + rng.normal(0, sd, frames.shape), 1, 255), 0).astype(np.uint8)


class RealRoot:
    def __init__(self, folder):
        import SimpleITK

        folder = folder / "tee" / "aortic_root"
        self.volumes = read_volumes(folder / "volumes.nii.gz")
        self.anchors = read_track(folder / "anchors.csv")
        self.start, self.points = int(self.anchors.frame[0]), positions(self.anchors)[0]
        labels = self.labels = SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(folder / "root_labels.nii.gz"))
        self.rings = [self.volumes.to_ras(np.argwhere(frame == RING)[:, ::-1]) for frame in labels]
        self.walls = [self.volumes.to_ras(np.argwhere(frame > 0)[:, ::-1]) for frame in labels]

    def ring_distances(self, track):
        """From each tracked point to the ring's label, on the frames that have no anchor."""
        points = positions(track(self.volumes, anchors=self.anchors))
        return np.delete(_distances(self.rings, points), self.start, axis=0)

    def round_trips(self, track):
        """How far from the anchors the points end when tracked back from each other frame."""
        there = positions(track(self.volumes, anchors=self.anchors))
        others = [frame for frame in range(len(there)) if frame != self.start]
        back = [positions(track(self.volumes, anchors=anchors_at(t, there[t])))[self.start] for t in others]
        return np.linalg.norm(back - self.points, axis=-1)

    def beat_returns(self, track, direction, seed=0):
        """How far from the anchors the points are after each of three beats under fresh noise."""
        count = len(self.volumes.frames)
        order = (self.start + direction * np.arange(3 * count + 1)) % count
        frames = with_noise(np.asarray(self.volumes.frames)[order], np.random.default_rng(seed))
        points = positions(track(replace(self.volumes, frames=frames), anchors=anchors_at(0, self.points)))
        return np.linalg.norm(points[count::count] - self.points, axis=-1)

    def found_unaided(self, track, order=(0, 1, 2), flips=()):
        """Worst distances to wall and ring, the range of hinge distances and the worst angle to the ring's plane."""
        frames = np.flip(np.asarray(self.volumes.frames), [1 + axis for axis in flips])
        frames = np.ascontiguousarray(frames.transpose(0, *(1 + axis for axis in order)))
        # A plain header, as from a reader that disagrees about the axes: nothing in it tells of the change.
        spacing = self.volumes.spacing_mm[::-1][list(order)][::-1]
        changed = replace(self.volumes, frames=frames, ijk_to_ras=np.diag([*spacing, 1]))
        kji = changed.to_ijk(positions(track(changed)))[..., ::-1][..., np.argsort(order)]
        for axis in flips:
            kji[..., axis] = self.volumes.frames.shape[1 + axis] - 1 - kji[..., axis]
        points = self.volumes.to_ras(kji[..., ::-1])
        if np.isnan(points).any():
            return dict.fromkeys(["wall_mm", "ring_mm", "nearest_mm", "farthest_mm", "angle_deg"], np.nan)
        sides = np.linalg.norm(points - np.roll(points, 1, axis=1), axis=-1)
        normals = [np.linalg.svd(ring - ring.mean(axis=0), full_matrices=False)[2][2] for ring in self.rings]
        return {
            "wall_mm": _distances(self.walls, points).max(),
            "ring_mm": _distances(self.rings, points).max(),
            "nearest_mm": sides.min(),
            "farthest_mm": sides.max(),
            "angle_deg": np.degrees(np.arccos(np.abs((annulus(points)[1] * normals).sum(axis=1)))).max(),
        }


def _distances(labels, points):
    return np.array([KDTree(label).query(on_frame)[0] for label, on_frame in zip(labels, points, strict=True)])


def deformed(volumes, frame, points, seed):
    """One real volume moved over two beats by a known smooth field, and where `points` truly go.

    The excursion is 12 mm, at up to 6 mm a frame. The sector stays still, every frame has fresh noise, a bright sheet
    flaps past the first point, and a shadow covers the second for three frames.
    """
    rng = np.random.default_rng(seed)
    source = np.asarray(volumes.frames[frame])
    ras = volumes.to_ras(np.moveaxis(np.indices(source.shape), 0, -1)[..., ::-1]).astype(np.float32)
    centre, normal, _ = annulus(points)
    direction = normal * rng.choice([-1, 1]) + rng.normal(0, 0.3, 3)
    direction *= np.sign(direction @ (ras[source > 0].mean(axis=0) - centre)) / np.linalg.norm(direction)
    strain, waves, phases = rng.normal(0, 0.04, (3, 3)), rng.normal(0, 0.05, (3, 3)), rng.uniform(0, 6, 3)

    def field(at):
        away = at - centre
        fade = np.exp(-(away**2).sum(axis=-1, keepdims=True) / (2 * 50**2))
        return fade * (12 * direction + away @ strain + 1.2 * np.sin(away @ waves + phases))

    full, beam = field(ras), volumes.ijk_to_ras[:3, 2] / volumes.spacing_mm[2]
    frames, truth = [], []
    for t, share in enumerate(np.tile([0, 0.3, 0.8, 1, 0.6, 0.35, 0.25, 0.12], 2)):
        moved = points.copy()
        for _ in range(30):
            moved = points + share * field(moved)
        origin = np.moveaxis(volumes.to_ijk(ras - share * full)[..., ::-1], -1, 0)
        image = ndimage.map_coordinates(source.astype(np.float32), origin, order=1)
        away, swing = ras - moved[0], 1.2 * np.sin(2.4 * t + 1)
        inwards = (centre - points[0]) / np.linalg.norm(centre - points[0])
        facing = np.cos(swing) * normal + np.sin(swing) * inwards
        sheet = np.exp(-(((away @ facing - 3 * np.cos(1.7 * t)) / 1.2) ** 2))
        image = np.maximum(image, 230 * sheet * (np.linalg.norm(away - 4 * inwards, axis=-1) < 10))
        if 9 <= t < 12:
            away = ras - moved[1]
            aside = np.linalg.norm(away - (away @ beam)[..., None] * beam, axis=-1)
            image *= 1 - 0.9 * np.exp(-((aside / 8) ** 4)) * (away @ beam > -8)
        frames.append(with_noise(np.where(source > 0, np.maximum(image, 1), 0), rng))
        truth.append(moved)
    return replace(volumes, frames=np.array(frames), times_s=None), np.array(truth)
