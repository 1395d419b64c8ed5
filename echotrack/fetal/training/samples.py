"""Draws training samples from one labelled recording."""

from dataclasses import dataclass, field

import numpy as np

from echotrack.errors import InputError
from echotrack.fetal.image.flow import Flow
from echotrack.fetal.image.working_frames import Reduction
from echotrack.fetal.model.features import cells_of, features_for
from echotrack.fetal.model.pose_descriptor import edge_maps
from echotrack.fetal.parameters import NOMINAL_FPS, WINDOW_PX, TrainingParameters
from echotrack.fetal.training.augmentation import CROP_PX, Variation, degraded
from echotrack.recordings import Cine
from echotrack.tracks import HIDDEN, OBSCURED, FetalTrack

MIN_DRAWS = 8
OVERSAMPLING = 1.3  # crops are cut from frames this much finer than they are, so that warping does not blur them
ZOOM_SPREAD = 0.07  # in log
WINDOWS_ON_HEART, WINDOWS_OFF_HEART, WINDOWS_NEAR_HEART = 6, 20, 6  # the last are among those off it
BACKGROUND_DISTANCE = 0.3  # radii from the centre
DEGRADED_CROPS = 2  # more of each heart for the pose network, which needs no flow
# Over the scan's size: the radii that a label may give, and those at which a frame with no heart is looked at.
LABELLED_RADII, USUAL_RADII = (0.02, 1.0), (0.06, 0.42)


@dataclass(frozen=True, eq=False)
class Crop:
    """For the pose network. `view` is "" and `pose` is NaN where the frame shows no heart."""

    maps: np.ndarray
    view: str
    pose: np.ndarray
    mirrored: float


@dataclass(frozen=True, eq=False)
class Windows:
    """For the forests: raw features, (cells, features), with each cell's labels. Background has the view ""."""

    raw: np.ndarray
    views: np.ndarray
    phases: np.ndarray  # radians, or NaN
    orientations: np.ndarray

    @classmethod
    def joined(cls, parts: "list[Windows]") -> "Windows":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def taken(self, which: np.ndarray) -> "Windows":
        return Windows(*(column[which] for column in vars(self).values()))


@dataclass(eq=False)
class Samples:
    """What one recording teaches."""

    subject: str
    track: FetalTrack
    pixel_aspect: float
    crops: list[Crop] = field(default_factory=list)
    windows: list[Windows] = field(default_factory=list)


def draw_samples(
    subject: str,
    cine: Cine,
    track: FetalTrack,
    draws: int,
    parameters: TrainingParameters,
    rng: np.random.Generator,
) -> Samples:
    """`draws` frames, with replacement if there are fewer, shared evenly between the views that the track names."""
    rows = _usable_rows(subject, cine, track)
    samples = Samples(subject, track, cine.pixel_aspect)
    if len(rows) == 0:
        return samples
    _, kinds, counts = np.unique(rows.view.astype(str), return_inverse=True, return_counts=True)
    # A short recording gives few distinct samples, however often it is drawn from.
    draws = min(draws, max(2 * len(rows), MIN_DRAWS))
    chosen = np.sort(rng.choice(len(rows), draws, replace=draws > len(rows) // 2, p=1 / counts[kinds] / len(counts)))
    indices = rows.frame[chosen] - cine.first_frame
    survey = {index: cine.frames[index] for index in indices[:: max(1, draws // 3)].tolist()}
    reduction = _reduction(cine, list(survey.values()), parameters.find_scan_area)
    _check_labels(subject, rows, cine, reduction.extent_px)
    for row, index in zip(chosen, indices.tolist(), strict=True):
        frames = [survey[at] if at in survey else cine.frames[at] for at in (max(index - 1, 0), index)]
        times_s = cine.times_s
        interval_s = 1 / NOMINAL_FPS if times_s is None or index == 0 else times_s[index] - times_s[index - 1]
        _Frame(frames, interval_s, rows.rows([row]), reduction, parameters, rng).add_to(samples)
    return samples


def _reduction(cine: Cine, frames: list[np.ndarray], find_scan_area: bool) -> Reduction:
    if find_scan_area:
        return Reduction.of(cine, frames)
    bottom, right = np.subtract(frames[0].shape, 1)
    return Reduction.within(np.array([(0, 0), (right, 0), (right, bottom), (0, bottom)], float), cine, frames)


def _usable_rows(subject: str, cine: Cine, track: FetalTrack) -> FetalTrack:
    """Rows that show a heart of known view, centre and size, or show none. Hidden ones lose their geometry."""
    if not np.isin(track.frame, cine.frame_numbers).all():
        raise InputError(
            f"A track of {subject} has rows for frames that its recording lacks; check that they belong together."
        )
    radii = track.radius_px[np.isfinite(track.radius_px)]
    radius = np.where(np.isfinite(track.radius_px), track.radius_px, np.median(radii) if len(radii) else np.nan)
    hidden = track.visible == HIDDEN
    heart = ~hidden & (track.visible != OBSCURED) & (track.view != "") & np.isfinite(track.x_px + track.y_px + radius)
    columns = {name: getattr(track, name) for name in track.columns()}
    columns |= {
        "radius_px": radius,
        "view": np.where(hidden, "", track.view),
        "x_px": np.where(hidden, np.nan, track.x_px),
    }
    return FetalTrack.from_columns(**columns).rows(heart | hidden)


def _check_labels(subject: str, rows: FetalTrack, cine: Cine, extent_px: float) -> None:
    smallest, largest = np.multiply(LABELLED_RADII, extent_px)
    for row in np.flatnonzero((rows.radius_px < smallest) | (rows.radius_px > largest)):
        raise InputError(
            f"A track of {subject} gives a radius of {rows.radius_px[row]:g} on frame {rows.frame[row]}, which does "
            f"not fit its scan; give radii in pixels, from {smallest:.0f} to {largest:.0f}."
        )
    height, width = cine.frames.shape[1:]
    beyond = np.maximum(np.abs(rows.x_px - width / 2) - width / 2, np.abs(rows.y_px - height / 2) - height / 2)
    for row in np.flatnonzero(beyond > rows.radius_px):
        raise InputError(
            f"A track of {subject} puts the heart outside its picture on frame {rows.frame[row]}; check that the "
            "track and the recording belong together."
        )


class _Frame:
    """One labelled frame and the frame before it."""

    def __init__(
        self,
        frames: list[np.ndarray],
        interval_s: float,
        label: FetalTrack,
        reduction: Reduction,
        parameters: TrainingParameters,
        rng: np.random.Generator,
    ) -> None:
        self.interval_s, self.label, self.parameters, self.rng = interval_s, label, parameters, rng
        self.view, self.radius_px = label.view[0], parameters.features.radius_px
        radius = label.radius_px[0]
        if np.isnan(radius):
            radius = reduction.extent_px * np.exp(rng.uniform(*np.log(USUAL_RADII)))
        self.reduction = reduction.scaled(OVERSAMPLING * self.radius_px / radius)
        self.frames = [self.reduction.apply(frame) for frame in frames]
        centre = self.reduction.to_working(np.array([label.x_px[0], label.y_px[0]]))
        self.pose = np.array([*centre, np.radians(label.orientation_deg[0]), OVERSAMPLING * self.radius_px])

    def add_to(self, samples: Samples) -> None:
        # A frame with a heart gives one crop around it and, half the time, one elsewhere.
        for on_heart in [True, False][: 1 + int(self.rng.integers(2))] if self.view else [False]:
            variation = self._variation(on_heart)
            previous, current = (variation.crop(frame, self.rng) for frame in self.frames)
            samples.windows.append(self._windows(previous, current, variation.pose(self.pose), on_heart))
            if self.parameters.pose_network and (on_heart or not self.view):
                samples.crops.append(self._crop(current, variation))
        if self.parameters.pose_network and self.parameters.varied and self.view:
            samples.crops += [self._degraded_crop() for _ in range(DEGRADED_CROPS)]

    def _variation(self, on_heart: bool) -> Variation:
        around = self.pose[:2] if on_heart else self._anywhere()
        if not self.parameters.varied:
            return Variation.plain(self.rng, around, 1 / OVERSAMPLING)
        return Variation.random(self.rng, around, np.exp(self.rng.normal(0, ZOOM_SPREAD)) / OVERSAMPLING)

    def _anywhere(self) -> np.ndarray:
        # The mean of two places favours the middle of the scan, where what looks like a heart usually lies.
        inside = np.argwhere(self.reduction.mask[::4, ::4])[:, ::-1] * 4
        return self.rng.choice(inside, 2).mean(axis=0) if len(inside) else np.zeros(2)

    def _degraded_crop(self) -> Crop:
        variation = self._variation(True)
        image = variation.crop(self.frames[1], self.rng)
        return self._crop(degraded(image, variation.pose(self.pose), self.rng), variation)

    def _crop(self, image: np.ndarray, variation: Variation) -> Crop:
        mirrored = abs(self.label.mirrored[0] - variation.mirrors)
        return Crop(edge_maps(image), self.view, variation.pose(self.pose), mirrored)

    def _windows(self, previous: np.ndarray, current: np.ndarray, pose: np.ndarray, on_heart: bool) -> Windows:
        rng = self.rng
        points = rng.uniform(WINDOW_PX, CROP_PX - WINDOW_PX, (WINDOWS_OFF_HEART, 2))
        if on_heart and self.parameters.forests.mining:
            points[:WINDOWS_NEAR_HEART] = pose[:2] + rng.normal(0, 0.45 * self.radius_px, (WINDOWS_NEAR_HEART, 2))
        points = points[~(np.hypot(*(points - pose[:2]).T) < BACKGROUND_DISTANCE * self.radius_px)]
        points = points[current[*np.clip(points, 0, CROP_PX - 1).astype(int).T[::-1]] > 0]
        views = np.array([""] * len(points) + [self.view] * WINDOWS_ON_HEART * on_heart, dtype=object)
        if on_heart:
            points = np.vstack([points, pose[:2] + rng.normal(0, 0.06 * self.radius_px, (WINDOWS_ON_HEART, 2))])
        velocity = Flow.between(previous, current).own / np.float32(self.interval_s)
        features = features_for(self.parameters.features)
        raw = features.at(features.planes(current, velocity), *cells_of(points, current.shape))
        return Windows(raw, views, np.full(len(raw), self.label.phase_rad[0]), np.full(len(raw), pose[2]))
