"""The particle filter, fed one frame at a time."""

import numpy as np

from echotrack.atomic import PathLike
from echotrack.errors import InputError
from echotrack.fetal.libraries import single_threaded_libraries
from echotrack.fetal.model.model import Model
from echotrack.fetal.online.lookout import Lookout
from echotrack.fetal.online.per_frame import FramePairs, OnlineSetup, observe
from echotrack.fetal.parameters import NOMINAL_FPS, FilterParameters
from echotrack.fetal.tracker import Tracker, finished
from echotrack.io.models import ModelFile
from echotrack.recordings import Cine
from echotrack.tracks import FetalTrack


class LiveFilter:
    """`preview` holds a frame or more from the same scanner, for the scan area and grey levels. It is not tracked."""

    def __init__(
        self, preview: Cine, *, radius: float, model: ModelFile | PathLike | None = None, seed: int = 0
    ) -> None:
        tracker = Tracker(preview, model=model, method="filter", radius=radius)
        tracker.check_radius(radius)
        timed = preview.with_fps(NOMINAL_FPS)  # the frames that are fed have times, whether or not these do
        self._setup = OnlineSetup(timed, tracker.reduction, Model.from_file(tracker.model), radius, threads=1)
        self._filter, self._shape = self._setup.new_filter(FilterParameters(), seed), preview.frames.shape[1:]
        self._pairs, self._lookout, self._count, self._time_s = FramePairs(), Lookout(), 0, -np.inf

    def feed(self, frame: np.ndarray, time_s: float) -> FetalTrack:
        """The one-row track of the next frame, (rows, cols) grey uint8, which was taken at `time_s` seconds."""
        if frame.shape != self._shape or frame.dtype != np.uint8 or not self._time_s < time_s < np.inf:
            raise InputError(f"Each frame must be uint8 of shape {self._shape}, and later than the one before.")
        with single_threaded_libraries():
            working = self._setup.reduction.apply(frame)
            observed = observe(self._setup.model, *self._pairs.add(working, time_s))
            estimate = self._filter.step(*observed, time_s - self._time_s if self._count else 0.0)
            estimate = self._lookout.report(working, time_s).applied(estimate)
        row = FetalTrack.from_columns(self._count, time_s=time_s)
        self._count, self._time_s = self._count + 1, time_s
        return finished(self._setup.columns([estimate]), row, {})
