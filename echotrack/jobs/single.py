"""Tracks one recording. A job only reads, so it can run in any process or on any machine, and be run twice."""

import json
import traceback
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from operator import call
from pathlib import Path
from typing import Any

from echotrack.anchors import usable_anchors
from echotrack.errors import Cancelled, FileError, InputError, Remedy, blaming
from echotrack.io.datasets import read_calibrated
from echotrack.io.limits import decoding
from echotrack.io.models import ModelFile, read_model
from echotrack.io.track_files import read_track
from echotrack.jobs.compiling import announce_compiling
from echotrack.kinds import KINDS
from echotrack.kinds.kind import Kind
from echotrack.measure.measurement import Summary
from echotrack.progress import Progress, silent
from echotrack.recordings import Recording
from echotrack.results.stored import PAGE_NOTE, REPORT, THUMBNAIL, result_files, sha256
from echotrack.results.summary import build_summary, json_bytes
from echotrack.threads import thread_map
from echotrack.tracks import Track
from echotrack.tracks.table import companion_path
from echotrack.version import __version__

NOT_FOR_THE_TRACKER = ("spacing", "fps", "key_frames")


@dataclass(frozen=True, kw_only=True)
class Job:
    kind: Kind
    name: str
    source: Path | list[Path]
    content: str  # the recording's SHA-256
    settings: Mapping[str, Any]  # all that decides the result, but for the files
    model: Path | None
    model_sha256: str
    anchors: Path | None = None
    anchor_frame: int | None = None
    report: bool = True
    threads: int | None = None
    announces_compiling: bool = False

    @property
    def path(self) -> Path:
        return self.source[0] if isinstance(self.source, list) else self.source

    def settings_digest(self) -> str:
        """Equal for two jobs that must give the same result of one recording."""
        settings = json_bytes({**dict(sorted(self.settings.items())), "on": [self.model_sha256, self.anchor_frame]})
        if self.anchors is None:
            return sha256(settings)
        companions = (companion_path(self.anchors, name) for name in self.kind.track_type.COMPANIONS)
        with decoding(self.anchors):
            return sha256(settings + b"".join(map(Path.read_bytes, [self.anchors, *filter(Path.exists, companions)])))


@dataclass(frozen=True)
class Outcome:
    """A job's files, or why there are none."""

    files: Mapping[str, bytes] = field(default_factory=dict)
    error: InputError | None = None  # for the user's screen
    problem: str = ""  # the same for tables, with no file's name
    is_our_fault: bool = False

    @classmethod
    def refused(cls, job: Job, error: FileError) -> "Outcome":
        what = "Its anchors file" if error.path == job.anchors else "The file"
        what = "Its result" if Path(str(error.path)).suffix in (".csv", ".json") and what == "The file" else what
        return cls(error=error, problem=str(error.about(what)))

    @classmethod
    def failed(cls, job: Job, cause: str, detail: str = "") -> "Outcome":
        problem = f"EchoTrack failed on this recording ({cause}); please report it."
        return cls(error=InputError(f"{detail}{job.path}: {problem}"), problem=problem, is_our_fault=True)


def run_job(job: Job, progress: Progress = silent) -> Outcome:
    """Raises nothing but `Cancelled`: one recording must never stop a cohort."""
    try:
        with blaming(job.path):
            return Outcome(_track(job, progress))
    except FileError as error:
        return Outcome.refused(job, error)
    except MemoryError:
        fewer = Remedy("use one thread, or track fewer frames", "frames")
        return Outcome.refused(job, FileError(job.path, "needs more memory than is free", fewer))
    except Cancelled:
        raise
    except Exception as error:
        return Outcome.failed(job, type(error).__name__, traceback.format_exc())


def report_files(
    name: str, recording: Recording, track: Track, summary: Summary, *, edit: str = "", threads: int | None = None
) -> dict[str, bytes]:
    from echotrack.report.recording_page import recording_page

    page, thumbnail = recording_page(KINDS[summary["kind"]], name, recording, track, summary, threads)
    return {PAGE_NOTE: json.dumps({"version": __version__, "edit": edit}).encode(), REPORT: page, THUMBNAIL: thumbnail}


def _track(job: Job, progress: Progress) -> dict[str, bytes]:
    settings_sha256 = job.settings_digest()
    progress("Reading", 0.0)
    # Decoding leaves Python free to load the tracker.
    steps = partial(read_calibrated, job.kind.name, job.source, job.settings), partial(_library, job)
    recording, library = thread_map(call, steps, job.threads)
    excerpt = recording.excerpt(job.settings.get("frames"))
    anchors: Any = None
    if job.anchors:
        anchors = read_track(job.anchors, frame=job.anchor_frame, recording=recording, name=job.name)
        if not anchors.anchor_count:
            raise FileError(job.anchors, "marks nothing as set by you; fill in its `anchored` column, or remove it.")
        with blaming(job.anchors):
            usable_anchors(anchors, recording, excerpt)
    for name, frame in job.settings.get("key_frames", {}).items():
        if frame not in excerpt.frame_numbers:
            raise InputError(f"It has no frame {frame}", Remedy("choose a frame that is tracked", name))

    model = _model(job.kind.name, job.model, job.model_sha256)
    options = {name: value for name, value in job.settings.items() if name not in NOT_FOR_THE_TRACKER}
    tracker = library.Tracker(recording, model=model, threads=job.threads, **options)
    track = tracker.track(anchors, progress=progress)
    summary = build_summary(job.kind, track, tracker.recording, model, job.settings)
    files = result_files(track, summary, recording_sha256=job.content, settings_sha256=settings_sha256)
    if job.report:
        progress("Writing the report", 0.0)
        files |= report_files(job.name, tracker.recording, track, summary, threads=job.threads)
    return files


def _library(job: Job) -> Any:
    if job.announces_compiling:
        announce_compiling()
    return job.kind.library()


@lru_cache(maxsize=2)
def _model(kind: str, path: Path | None, expected_sha256: str) -> ModelFile:
    model = read_model(kind, path)
    if model.sha256 != expected_sha256:
        raise InputError("The model differs from the one that the study began with; use one version everywhere.")
    return model
