"""What the phase forests say along a route through a clip."""

import cv2
import numpy as np

from echotrack.fetal.beat.alignment import BINS, CYCLE
from echotrack.fetal.image.clip import Clip
from echotrack.fetal.image.flow import Flow
from echotrack.fetal.model.features import cells_of
from echotrack.fetal.model.model import Model
from echotrack.fetal.model.potentials import angle_mixtures
from echotrack.fetal.parameters import POOLING
from echotrack.threads import thread_map

FLOW_REACH = 13 * POOLING
TRAINING_BEATS_PER_S = 2.4  # motion is rescaled to this rate, so that the forests serve any other
TRAINING_PERIOD = 17  # frames


class PhaseEvidence:
    def __init__(self, model: Model, clip: Clip, threads: int | None) -> None:
        self.model, self.clip, self.threads = model, clip, threads
        self._raw: dict[tuple[int, int, int], np.ndarray] = {}
        self._distinct = np.flatnonzero(~clip.repeats)
        forests = zip(model.views, model.phase_forests, strict=True)
        self._forests = {view: forest for view, forest in forests if forest.values[:, 1].any()}
        self.views = list(self._forests)  # those whose phase was learnt

    def at(self, shown: np.ndarray, poses: np.ndarray, views: np.ndarray, periods: np.ndarray) -> np.ndarray:
        """Log densities (shown, BINS) on the frames `shown`, zero where nothing is known.

        `poses` has a row for every frame of the clip; `views` and `periods`, one for each that is shown.
        """
        evidence, features = np.zeros((len(views), BINS)), self.model.features
        for view, forest in self._forests.items():
            rows = (views == view) & np.isin(shown, self._distinct[1:])
            frames = shown[rows]
            if len(frames) == 0:
                continue
            keys = [(frame, *(POOLING * np.round(poses[frame, :2] / POOLING)).astype(int)) for frame in frames]
            raw = np.array(list(thread_map(self._raw_around, keys, self.threads, together=16)))
            speed = (periods[rows] * TRAINING_BEATS_PER_S)[:, None, None]
            raw = (raw * np.where(features.is_motion, speed, 1)).astype(np.complex64).reshape(-1, raw.shape[2])
            mixtures, cells = angle_mixtures(forest, raw, features.orders)[0], np.arange(len(raw))
            # Flow shows the moment between two frames, which lies further back when they are further apart.
            gaps = frames - self._distinct[np.searchsorted(self._distinct, frames) - 1]
            lag = np.pi * (gaps / periods[rows] - 1 / TRAINING_PERIOD)
            density = mixtures.density(
                np.repeat(cells, BINS), (2 * np.pi * CYCLE - np.repeat(lag, len(cells) // len(frames))[:, None]).ravel()
            )
            evidence[rows] = np.log(density.reshape(len(frames), -1, BINS).mean(axis=1) + 1e-3)
        return evidence

    def _raw_around(self, key: tuple[int, int, int]) -> np.ndarray:
        """Features at a few cells, with motion in pixels a frame, from flow computed only around them."""
        if key not in self._raw:
            frame, x, y = key
            earlier = self._distinct[np.searchsorted(self._distinct, frame) - 1]
            was_at = self.clip.probe.carried(np.array([x, y, 0, 0]), frame, earlier)[:2].round()
            size = (2 * FLOW_REACH + POOLING,) * 2
            previous, current = (
                cv2.getRectSubPix(self.clip.frames[at], size, tuple(map(float, centre)))
                for at, centre in ((earlier, was_at), (frame, (x, y)))
            )
            velocity = Flow.between(previous, current).own / np.float32(frame - earlier)
            planes = self.model.features.planes(current, velocity)
            points = FLOW_REACH + 1.0 + POOLING * np.array([(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1)])
            self._raw[key] = self.model.features.at(planes, *cells_of(points, current.shape))
        return self._raw[key]
