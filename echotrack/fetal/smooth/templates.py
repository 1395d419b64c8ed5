"""Learns how this clip's heart looks from an anchored frame, and finds that look in every other frame."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from echotrack.fetal.image.clip import Clip
from echotrack.fetal.image.series import smoothed
from echotrack.fetal.image.working_frames import resized

PIXELS_PER_RADIUS = 10
SIZE_STEP = 0.2  # in log: things this alike in size share the shrunken frames
HALF_SIZE = 11  # of a template, in those pixels
LEARNING_S = 0.25  # either side of the anchor: about one beat in all, so that the template has no phase
STRAYING_COST = 0.1  # in correlation, for a match a radius or more from where the probe's motion would put it
TURNS = (-0.2, 0.0, 0.2)
# The log odds at these shares of the correlation that the anchor's own neighbours reach.
SHARES, LOG_ODDS = (0.4, 0.69, 0.88), (-8.0, 0.0, 12.0)
LIKENESS_SMOOTHING_S = 0.1  # a heart is more like its template in some phases than in others
MOST_TEMPLATES = 12  # of one thing, evenly spread over its anchors
TEMPLATES_KEPT = 64  # so that a correction matches only its own anchor


class Template(NamedTuple):
    template: np.ndarray
    usual: float  # the correlation that the anchor's own neighbours reach
    matches: np.ndarray  # a pose and its correlation for each frame; NaN until it is asked for


class Templates:
    """For things of any size in one clip."""

    def __init__(self, clip: Clip) -> None:
        self.clip = clip
        self._matchers: dict[int, _Matcher] = {}

    def follow(self, frame: int, pose: np.ndarray, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Poses (frames, 4) and log odds (frames,), in a run of `frames`, of what lies at `pose` in `frame`."""
        size = round(np.log(pose[3]) / SIZE_STEP)
        if size not in self._matchers:
            self._matchers[size] = _Matcher(self.clip, np.exp(size * SIZE_STEP))
        return self._matchers[size].follow(frame, pose, frames)


def thinned(anchored: list[int]) -> list[int]:
    return anchored[:: max(-(-len(anchored) // MOST_TEMPLATES), 1)]


def shared_out(anchored: list[int], count: int) -> Iterator[tuple[int, np.ndarray]]:
    """Some of the anchored frames, each with the run of a clip's `count` frames that is nearest to it."""
    anchored = thinned(anchored)
    for frame in anchored:
        nearest = np.abs(np.arange(count)[:, None] - anchored).argmin(axis=1)
        yield frame, np.flatnonzero(nearest == anchored.index(frame))


class _Matcher:
    def __init__(self, clip: Clip, radius: float) -> None:
        self.clip, self.radius = clip, radius
        self.size = tuple(max(round(side * PIXELS_PER_RADIUS / radius), 1) for side in clip.reduction.size)
        self.shrink = np.divide(self.size, clip.reduction.size)
        self._details: dict[int, np.ndarray] = {}
        self._templates: dict[tuple[int, bytes], Template] = {}
        offsets = np.arange(-HALF_SIZE, HALF_SIZE + 1)
        self.window = np.clip((HALF_SIZE + 1 - np.hypot(*np.meshgrid(offsets, offsets))) / 3, 0, 1).astype(np.float32)

    def _detail(self, frame: int) -> np.ndarray:
        """Walls and chambers, without the shading that all views share. It has a margin of 2 * HALF_SIZE."""
        if frame not in self._details:
            image = resized(self.clip.frames[frame], self.size).astype(np.float32)
            detail = cv2.GaussianBlur(image, (0, 0), 0.7) - cv2.GaussianBlur(image, (0, 0), 3)
            # Limiting the contrast keeps one bright rib or valve from outvoting everything else.
            self._details[frame] = np.pad(np.tanh(detail / (2 * np.abs(detail).mean() + 1e-3)), 2 * HALF_SIZE)
        return self._details[frame]

    def follow(self, frame: int, pose: np.ndarray, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        key = frame, pose.tobytes()
        learnt = self._templates[key] = self._templates.pop(key) if key in self._templates else self._learn(frame, pose)
        if len(self._templates) > TEMPLATES_KEPT:
            del self._templates[next(iter(self._templates))]
        unmatched = frames[np.isnan(learnt.matches[frames, 0])]
        for at, expected in zip(unmatched, self.clip.probe.carried(pose, frame, unmatched), strict=True):
            learnt.matches[at] = self._match(at, learnt.template, expected)
        shares = learnt.matches[frames, 4] / learnt.usual
        shares = smoothed(shares, LIKENESS_SMOOTHING_S * self.clip.fps, cv2.BORDER_REFLECT)
        return learnt.matches[frames, :4], np.interp(shares, SHARES, LOG_ODDS)

    def _learn(self, frame: int, pose: np.ndarray) -> Template:
        reach = max(round(LEARNING_S * self.clip.fps), 3)
        neighbours = np.arange(max(frame - reach, 0), min(frame + reach + 1, len(self.clip)))
        views = np.array([self._cut(at, self.clip.probe.carried(pose, frame, at)) for at in neighbours.tolist()])
        likeness = self._correlations(views, views[frame - neighbours[0]])
        # Neighbours from across a change of view are left out.
        alike = likeness >= 0.7 * np.percentile(likeness, 70)
        template = views[alike].mean(axis=0)
        usual = max(float(np.percentile(self._correlations(views[alike], template), 25)), 0.1)
        return Template(template, usual, np.full((len(self.clip), 5), np.nan))

    def _cut(self, frame: int, pose: np.ndarray) -> np.ndarray:
        """Twice a template's size, so that it can be turned, and with the pose's orientation along +x."""
        centre = (pose[:2] + 0.5) * self.shrink - 0.5 + 2 * HALF_SIZE
        matrix = cv2.getRotationMatrix2D(tuple(centre), -np.degrees(pose[2]), 1)
        matrix[:, 2] += 2 * HALF_SIZE - centre
        return cv2.warpAffine(self._detail(frame), matrix, (4 * HALF_SIZE + 1,) * 2)

    def _correlations(self, views: np.ndarray, template: np.ndarray) -> np.ndarray:
        inner = np.s_[..., HALF_SIZE:-HALF_SIZE, HALF_SIZE:-HALF_SIZE]
        first, second = (
            np.reshape(images[inner] * np.sqrt(self.window), (-1, self.window.size)) for images in (views, template)
        )
        return first @ second[0] / (np.linalg.norm(first, axis=1) * np.linalg.norm(second) + 1e-6)

    def _match(self, frame: int, template: np.ndarray, expected: np.ndarray) -> np.ndarray:
        matrix = cv2.getRotationMatrix2D((2 * HALF_SIZE,) * 2, np.degrees(expected[2]), 1)
        matrix[:, 2] -= HALF_SIZE
        turned = cv2.warpAffine(template, matrix, self.window.shape) * self.window
        scores = cv2.matchTemplate(
            self._detail(frame)[HALF_SIZE:-HALF_SIZE, HALF_SIZE:-HALF_SIZE], turned, cv2.TM_CCORR_NORMED
        )
        x, y = (expected[:2] + 0.5) * self.shrink - 0.5
        distances = np.hypot(np.arange(scores.shape[1]) - x, np.arange(scores.shape[0])[:, None] - y)
        scores = scores - STRAYING_COST * np.minimum(distances / PIXELS_PER_RADIUS, 1)
        centre = (np.array(cv2.minMaxLoc(scores)[3]) + 0.5) / self.shrink - 0.5
        poses = np.array([[*centre, expected[2] + turn, expected[3]] for turn in TURNS])
        correlations = self._correlations(np.array([self._cut(frame, pose) for pose in poses]), template)
        return np.append(poses[correlations.argmax()], correlations.max())
