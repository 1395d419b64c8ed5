"""Tracks one recording or hundreds into a study folder, and resumes where it stopped."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from echotrack.atomic import PathLike, write_files
from echotrack.errors import ANOTHER_FOLDER, OVERWRITE, FileError, InputError, Remedy
from echotrack.io.datasets import read_calibrated
from echotrack.io.models import read_model
from echotrack.jobs import runners
from echotrack.jobs.single import Job, Outcome, report_files
from echotrack.jobs.study.inputs import Input, find_inputs, read_subjects
from echotrack.jobs.study.study import Study
from echotrack.kinds import KINDS
from echotrack.kinds.kind import Kind
from echotrack.progress import Progress, reporting, silent
from echotrack.results.stored import REPORT, THUMBNAIL, TRACK, Result
from echotrack.threads import thread_count
from echotrack.version import __version__

INDEX = "index.html"


def track_study(
    kind: str,
    inputs: Sequence[PathLike],
    out: PathLike,
    options: Mapping[str, Any] | None = None,
    *,
    anchors: PathLike | None = None,
    anchor_frame: int | None = None,
    as_sequence: bool = False,
    subjects: PathLike | None = None,
    report: bool = True,
    overwrite: bool = False,
    scheduler: str | None = None,
    threads: int | None = None,
    progress: Progress = silent,
    on_outcome: Callable[[str, Outcome], None] = lambda name, outcome: None,
) -> list[InputError]:
    """Track every recording among `inputs` that has no result in `out` yet, and write the study's tables.

    `options` are the tracker's, with `model` as a path. Returns an error for each recording that failed.
    `on_outcome` hears of each recording as it ends; one that was already done has no files and no problem.
    """
    found = find_inputs(inputs, as_sequence=as_sequence)
    if anchors is not None and len(found) > 1:
        raise InputError("One anchors file is for one recording; for several, put <file name>.anchors.csv beside each.")
    if anchors is None and anchor_frame is not None:
        raise InputError("There are no points for that frame", Remedy("give a .mrk.json or .fcsv file", "anchors"))
    thread_count(threads)
    study = Study(out, create=kind)
    names = study.enrol(found, read_subjects(Path(subjects), found) if subjects else None)
    template = _template(KINDS[kind], options or {}, anchor_frame, report)
    jobs = [_job(template, name, one, anchors) for name, one in zip(names, found, strict=True)]
    for job in jobs:
        if (study.folder / job.name).is_file():
            raise FileError(out, "holds the recordings themselves", ANOTHER_FOLDER)

    outcomes: list[Outcome] = []
    # A lone recording that cannot be tracked leaves nothing behind.
    is_cohort = len(jobs) > 1 or (Path(inputs[0]).is_dir() and not as_sequence)

    def finish(job: Job, outcome: Outcome) -> None:
        if outcome.files:
            _store(study.folder / job.name, outcome.files)
        study.settle(job.name, outcome.problem)
        outcomes.append(outcome := replace(outcome, files=dict.fromkeys(outcome.files, b"")))
        on_outcome(job.name, outcome)

    def heartbeat() -> None:
        progress("Tracking recordings", len(outcomes) / len(jobs))

    try:
        if is_cohort:
            study.save()
        waiting = []
        for job in reporting(jobs, len(jobs), "Looking for earlier results", progress if is_cohort else silent):
            earlier = _earlier_outcome(study.folder / job.name, job, overwrite) if is_cohort or not overwrite else None
            if earlier is None:
                waiting.append(job)
            else:
                finish(job, earlier)
        running: Any = (
            runners.run_on_cluster(waiting, scheduler, heartbeat)
            if scheduler
            else runners.run_locally(waiting, threads, progress, heartbeat)
        )
        with closing(running):
            for job, outcome in running:
                finish(job, outcome)
    finally:
        if is_cohort or any(not outcome.problem for outcome in outcomes):
            study.save()
            study.write_tables()
            if report and (is_cohort or len(study.cases()) > 1):
                _write_index(study)
    return [outcome.error for outcome in outcomes if outcome.error]


def refresh_pages(out: PathLike, *, progress: Progress = silent) -> None:
    """Bring the tables and the index up to date, with a report for each corrected track beside that track."""
    study = Study(out)
    study.write_tables()
    stale = [case for case in study.cases() if case.result and not _has_current_report(case.result)]
    for case in reporting(stale, len(stale), "Writing reports", progress):
        assert case.result is not None
        _write_report(case.name, study.source(case.name), case.result)
    _write_index(study)


def _template(kind: Kind, options: Mapping[str, Any], anchor_frame: int | None, report: bool) -> Job:
    settings = {name: value for name, value in options.items() if value is not None and name != "threads"}
    model = Path(settings.pop("model")).absolute() if "model" in settings else None
    sha256 = read_model(kind.name, model).sha256
    method = settings.get("method") or kind.default_method
    return Job(
        kind=kind,
        name="",
        source=Path(),
        settings={"method": method, "seed": 0, **settings},
        model=model,
        model_sha256=sha256,
        anchor_frame=anchor_frame,
        report=report,
    )


def _job(template: Job, name: str, one: Input, anchors: PathLike | None) -> Job:
    return replace(
        template, name=name, source=one.source, anchors=Path(anchors).absolute() if anchors else one.anchors_beside
    )


def _earlier_outcome(folder: Path, job: Job, overwrite: bool) -> Outcome | None:
    """None if the job has yet to be done. Even with `overwrite`, a result that would come out the same is done."""
    if not (folder / TRACK).exists():
        return None
    try:
        result = Result.read(folder)
        if result is None or result.is_edited:
            raise FileError(folder / TRACK, "was changed by hand, and is kept", OVERWRITE)
        if not job.fingerprint().items() <= result.record.items():
            raise FileError(
                folder / TRACK, "came from another recording, anchors, model or settings, and is kept", OVERWRITE
            )
        if overwrite and result.summary["software_version"] != __version__:
            return None
        if job.report and not (folder / REPORT).exists():
            _write_report(job.name, job.source, result)
    except FileError as error:
        return None if overwrite else Outcome.refused(job, error)
    return Outcome()


def _store(folder: Path, files: Mapping[str, bytes]) -> None:
    write_files(folder, files)
    for name in (REPORT, THUMBNAIL):
        if name not in files:
            (folder / name).unlink(missing_ok=True)  # it shows the track that was replaced
    for left_by_a_kill in folder.glob(".????????.*"):
        if left_by_a_kill.name[10:] in files:
            left_by_a_kill.unlink(missing_ok=True)


def _has_current_report(result: Result) -> bool:
    return (result.folder / REPORT).exists() and not result.is_edited


def _write_report(name: str, source: Path | list[Path], result: Result) -> None:
    settings = result.summary["settings"]
    recording = read_calibrated(result.summary["kind"], source, settings).excerpt(settings.get("frames"))
    write_files(result.folder, report_files(name, recording, result.track(), result.summary))


def _write_index(study: Study) -> None:
    from echotrack.report.pages import IndexEntry, index_page

    entries = []
    for case in study.cases():
        shown = case.result.folder if case.result and (case.result.folder / THUMBNAIL).exists() else None
        entries.append(
            IndexEntry(
                name=case.name,
                status=case.status,
                remark=case.reason or case.problem,
                is_doubtful=case.doubtful,
                summary=case.summary,
                link=(shown / REPORT).relative_to(study.folder).as_posix() if shown else None,
                thumbnail=(shown / THUMBNAIL).read_bytes() if shown else None,
            )
        )
    write_files(study.folder, {INDEX: index_page(KINDS[study.kind], entries)})
