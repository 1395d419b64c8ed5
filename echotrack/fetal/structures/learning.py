"""Learns points from accepted cases."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from echotrack.cases import Case
from echotrack.fetal.image.scan_area import scan_area
from echotrack.fetal.structures.following import Follower, followers_of
from echotrack.fetal.structures.learnt import LOOK_PX, LearntPoints, heart_frame, look_at, on_side, pose_of, side_of
from echotrack.fetal.structures.motion import Similarity
from echotrack.fetal.structures.network import sighting
from echotrack.fetal.structures.tissue import Pictures
from echotrack.recordings import Cine
from echotrack.tracks.fetal import FOUR_CHAMBERS, STRUCTURES, FetalTrack

KEYS_OF_A_VIEW = 3  # that one case gives examples from, so that a long clip counts no more than a short one
LOOKS = 4
Example = tuple[str, str, complex, np.ndarray]  # a row of LearntPoints


def learn_points(cases: Iterable[Case[Cine, FetalTrack]], previous: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A model's `points`: the examples in `previous`, and those of the cases' structures."""
    examples = [example for case in cases for example in examples_of(*case.load())]
    if not examples:
        return dict(previous)
    earlier = vars(LearntPoints.from_arrays(previous))
    columns = zip(earlier.items(), zip(*examples, strict=True), strict=True)
    return {name: np.concatenate([before, np.array(added)]) for (name, before), added in columns}


def examples_of(cine: Cine, track: FetalTrack) -> Iterator[Example]:
    if not track.companion("structures").is_filled("position").any():
        return
    track = track.on_every_frame(cine.frame_numbers)
    for follower in followers_of(Pictures(cine, scan_area(cine)), track, {}):
        for name in track.companion("structures").names:
            if follower.view != FOUR_CHAMBERS or name not in STRUCTURES:
                yield from _further_examples(follower, track, name)
        if follower.view == FOUR_CHAMBERS:
            yield from _corrections(follower, track)


def _accepted(follower: Follower, track: FetalTrack, name: str) -> np.ndarray:
    return track.companion("structures").path(name, track.frame, follower.tissue.pictures.cine.pixel_aspect)


def _further_examples(follower: Follower, track: FetalTrack, name: str) -> Iterator[Example]:
    path = _accepted(follower, track, name)
    usable = np.isfinite(path) & np.isfinite(track.orientation_deg)
    # A point that was placed and never followed may lie on no key frame.
    frames = [key for key in follower.keys if usable[key]] or [frame for frame in follower.frames if usable[frame]]
    for frame in frames[:: max(len(frames) // KEYS_OF_A_VIEW, 1)][:KEYS_OF_A_VIEW]:
        pose, side = pose_of(follower, frame), side_of(track.mirrored[frame])
        place = complex(on_side(pose.inverse(path[frame]), side))
        yield name, follower.view, place, look_at(follower, frame, pose, side, place, LOOK_PX)


def _corrections(follower: Follower, track: FetalTrack) -> Iterator[Example]:
    paths = np.column_stack([_accepted(follower, track, name) for name in STRUCTURES])
    key = max(follower.keys, key=lambda key: np.isfinite(paths[key]).sum())
    if not np.isfinite(paths[key]).any():
        return
    heart = follower.poses.centres[key], follower.poses.radii[key]
    found = sighting(follower.tissue.pictures, [(key, Similarity())], *heart, LOOKS).positions[: len(STRUCTURES)]
    axis, side = heart_frame(found)
    for name, offset in zip(STRUCTURES, paths[key] - found, strict=True):
        if np.isfinite(offset * axis):
            yield name, FOUR_CHAMBERS, complex(on_side(offset / axis, side)), np.zeros((LOOK_PX, LOOK_PX), np.uint8)
