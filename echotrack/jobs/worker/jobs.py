"""The jobs that Slicer's modules ask of the worker. Each is a method, called by name."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import import_module
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np

from echotrack.comparison import ModelComparison
from echotrack.errors import SLICES_AS_FRAMES, InputError
from echotrack.io.models import read_model
from echotrack.io.pixels import luminance
from echotrack.jobs.learning import labelled_cases, train_and_save
from echotrack.jobs.study import Study
from echotrack.jobs.study.enrolment import relink
from echotrack.jobs.worker import packages
from echotrack.jobs.worker.exchange import Call
from echotrack.kinds import KINDS
from echotrack.progress import Progress, reporting, silent
from echotrack.recordings import Recording
from echotrack.results.summary import build_summary
from echotrack.tracks import Track

# Each held recording costs its own size again in memory, and its tracker's evidence.
RECORDINGS_HELD = 3
LARGEST_IN_COLOUR_BYTES = 3 * 2**30  # a longer clip is shown in grey, in a third of the memory


@dataclass
class Held:
    recording: Recording
    tracker: Any = None
    tracker_key: object = None


class Jobs:
    """Libraries that Slicer may lack are imported only when a job needs them, so that `install` can always run."""

    def __init__(self, kind: str) -> None:
        self.kind = KINDS[kind]
        self.call: Call
        self.progress: Progress = silent
        self._held: dict[Hashable, Held] = {}
        self._opened: np.ndarray | None = None
        with suppress(Exception):  # warm up now; the job that needs it reports any failure
            self.kind.library()
            import_module("pydicom")

    def missing(self, requirements: Path) -> list[str]:
        return packages.missing(requirements)

    def install(self, requirements: Path, folder: Path) -> None:
        packages.install(requirements, folder, self.progress)

    def read(self, source: Path | list[Path]) -> None:
        from echotrack.io.readers import read_recording

        self.progress("Reading the file", 0.0)
        try:
            recording = read_recording(self.kind.name, source)
        except InputError as error:
            if error.remedy != SLICES_AS_FRAMES or isinstance(source, list):
                raise
            recording = read_recording(self.kind.name, [source])  # the user's choice of module says that it is a cine
        self._hand_over(recording)

    def sample(self, seed: int | None = None, **options: Any) -> None:
        self.progress("Simulating a scan", 0.0)
        number, usual = self.kind.sample
        seed = self.kind.library().TEST_SEEDS[number] if seed is None else seed
        self._hand_over(self.kind.library().phantom(seed, **{**usual, **options})[0])

    def holds(self, key: Hashable, last_opened: Recording | None) -> bool:
        """`last_opened` says that these are the frames that were handed over last, unchanged, and calibrates them."""
        if key not in self._held and last_opened is not None and self._opened is not None:
            self._make_room()
            self._held[key] = Held(replace(last_opened, frames=self._opened))
        return key in self._held

    def hold(self, key: Hashable, recording: Recording, frame_count: int) -> None:
        """Keep the frames that came with this call, of any pixel type, as `recording`'s."""
        self._make_room()
        self._held[key] = Held(self.kind.with_pixels(recording, _stacked(self.call.frames(), frame_count)))

    def track(self, key: Hashable, anchors: Track, model: Path | None, options: Mapping[str, Any]) -> tuple[Track, Any]:
        """The track and its summary. The tracker is kept, so that the next call reuses its evidence."""
        held = self._held[key] = self._held.pop(key)
        model_file = read_model(self.kind.name, model)
        tracker_key = model_file.sha256, dict(options)
        if held.tracker_key != tracker_key:
            self.progress("Preparing (the first run after installing takes a minute)", 0.0)
            held.tracker = self.kind.library().Tracker(held.recording, model=model_file, **options)
            held.tracker_key = tracker_key
        track = held.tracker.track(anchors, progress=self.progress)
        settings = {"method": self.kind.default_method, **options}
        settings.pop("threads", None)
        return track, build_summary(self.kind, track, held.tracker.recording, model_file, settings)

    def add_case(
        self, key: Hashable, dataset: Path, subject: str, track: Track, frames: tuple[int, int] | None
    ) -> Path:
        from echotrack.io.datasets import add_case

        self.progress("Adding the case", 0.0)
        recording = self._held[key].recording.excerpt(frames)
        scan_area = self.kind.library().scan_area(recording) if recording.MAY_SHOW_TEXT else None
        return add_case(dataset, subject, recording, track, scan_area=scan_area)

    def train(self, folder: Path, **options: Any) -> tuple[Path, int]:
        """The new model's path, beside any earlier ones, and the number of subjects that it learnt from."""
        cases = labelled_cases(self.kind, folder)
        path = next(path for number in count(1) if not (path := folder / f"model-{number}.npz").exists())
        train_and_save(self.kind, cases, path, progress=self.progress, **options)
        return path, len({case.subject for case in cases})

    def cross_validate(self, folder: Path, **options: Any) -> ModelComparison:
        return self.kind.library().cross_validate(labelled_cases(self.kind, folder), progress=self.progress, **options)

    def track_study(
        self, recordings: Path, out: Path, options: Mapping[str, Any]
    ) -> tuple[list[InputError], list[str]]:
        """The failures, and what else the user should know."""
        from echotrack.jobs.cohort import track_study

        notices: list[str] = []
        how: dict[str, Any] = {"threads": options.get("threads"), "progress": self.progress, "notify": notices.append}
        return track_study(self.kind.name, [recordings], out, options, **how), notices

    def refresh_pages(self, out: Path) -> list[str]:
        from echotrack.jobs.cohort import refresh_pages

        notices: list[str] = []
        refresh_pages(out, progress=self.progress, notify=notices.append)
        return notices

    def share_study(self, folder: Path, out: Path, subjects: Path | None) -> list[str]:
        from echotrack.jobs.sharing import share_study

        notices: list[str] = []
        share_study(folder, out, subjects=subjects, progress=self.progress, notify=notices.append)
        return notices

    def locate(self, folder: Path, name: str) -> Path | list[Path]:
        """Here, because it may have to read a large file to know it."""
        return Study(folder).source(name)

    def relink(self, folder: Path, recordings: Path) -> int:
        return relink(Study(folder), recordings, self.progress)

    def _make_room(self) -> None:
        while len(self._held) >= RECORDINGS_HELD:
            del self._held[next(iter(self._held))]

    def _hand_over(self, recording: Recording) -> None:
        """Pass each frame on as it is decoded. They are also kept, so that Slicer need not pass them back."""
        frames, total, self._opened = recording.frames, len(recording.frames), None
        self._make_room()
        colours = getattr(recording, "colour_frames", None)
        self.call.put("recording", (recording.without_frames(), total))
        kept = frames if isinstance(frames, np.ndarray) else np.empty(frames.shape, np.uint8)
        in_colour = colours is not None and 3 * kept.nbytes <= LARGEST_IN_COLOUR_BYTES

        def shown() -> Iterator[np.ndarray]:
            for number, grey in enumerate(frames):
                if kept is not frames:
                    kept[number] = grey
                yield with_luminance(colours[number], grey) if colours is not None and in_colour else grey

        for _ in reporting(self.call.writing_frames(shown()), total, "Reading frames", self.progress):
            pass
        self._opened = kept


def with_luminance(rgb: np.ndarray, grey: np.ndarray) -> np.ndarray:
    """`rgb`, (rows, cols, 3), lightened or darkened until its luminance is exactly `grey`.

    A video's own luma is not quite that of its RGB. The scene holds only the colours, and must track as the file does.
    """
    pixels, wanted = rgb.reshape(-1, 3).copy(), grey.ravel().astype(np.int16)
    off = np.flatnonzero(luminance(rgb) != grey)
    while len(off):  # more than once only where a channel is full or empty
        shortfall = wanted[off] - luminance(pixels[None, off])[0]
        pixels[off] = np.clip(pixels[off] + shortfall[:, None], 0, 255)
        off = off[luminance(pixels[None, off])[0] != wanted[off]]
    return pixels.reshape(rgb.shape)


def _stacked(frames: Iterator[np.ndarray], frame_count: int) -> np.ndarray:
    first = next(frames)
    stacked = np.empty((frame_count, *first.shape), first.dtype)
    for number, frame in enumerate(chain([first], frames)):
        stacked[number] = frame
    return stacked
