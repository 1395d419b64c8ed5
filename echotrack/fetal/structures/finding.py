"""Finds the structures of the four-chamber view on its key frames."""

import math
from itertools import pairwise

import numpy as np

from echotrack.fetal.structures.columns import Paths
from echotrack.fetal.structures.following import Follower
from echotrack.fetal.structures.motion import Similarity
from echotrack.fetal.structures.network import Sighting
from echotrack.fetal.structures.tissue import NO_POINTS, SAME_SCENE

# Key frames that share one sighting. More would be quicker, but the plane drifts as the probe is held.
LONGEST_SCENE = 20
LOOKS_IN_ALL, LOOKS_LIMITS = 8, (2, 8)  # of each kind, for a recording, and for each of its scenes

Scene = tuple[tuple[int, Similarity], ...]  # key frames, each with the motion from the first


def scenes_of(follower: Follower) -> list[Scene]:
    """The key frames, in runs that show the same tissue."""
    keys = follower.keys
    longest = math.ceil(len(keys) / math.ceil(len(keys) / LONGEST_SCENE))
    scenes = [[(keys[0], Similarity())]]
    for previous, key in pairwise(keys):
        scene = scenes[-1]
        match = follower.leap(scene[0][0], previous, scene[-1][1], key, *NO_POINTS)
        if match.agreement >= SAME_SCENE and len(scene) < longest:
            scene.append((key, match.motion))
        else:
            scenes.append([(key, Similarity())])
    return list(map(tuple, scenes))


def look_count(scene_count: int) -> int:
    return int(np.clip(LOOKS_IN_ALL // scene_count, *LOOKS_LIMITS))


def on_key_frames(follower: Follower, scene: Scene, found: Sighting, with_chest: np.ndarray) -> Paths:
    """A scene's sighting on each of its key frames, where the tissue of that beat puts it."""
    first, known = scene[0][0], np.isfinite(found.positions)
    points = found.positions[known]
    matches = [follower.tissue.leap(first, key, motion, points, with_chest[known]).points for key, motion in scene[1:]]
    departures = np.array(
        [0 * points, *(motion.inverse(match) - points for (_, motion), match in zip(scene[1:], matches, strict=True))]
    )
    # The sighting is of all these beats, so no one of them is the standard.
    departures -= np.median(departures.real, axis=0) + 1j * np.median(departures.imag, axis=0)
    paths = Paths.unknown(len(scene), len(known))
    paths.positions[:, known] = [motion(points + own) for (_, motion), own in zip(scene, departures, strict=True)]
    paths.confidences[:] = found.confidences
    return paths
