"""Tracks one recording or hundreds into a study folder, and resumes where it stopped."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from echotrack.atomic import PathLike
from echotrack.errors import FileError, InputError, Remedy
from echotrack.io.models import read_model
from echotrack.jobs import pages, runners
from echotrack.jobs.single import Job, Outcome
from echotrack.jobs.study import automatic
from echotrack.jobs.study.enrolment import Enrolment, enrol
from echotrack.jobs.study.folder import INDEX
from echotrack.jobs.study.inputs import find_inputs
from echotrack.jobs.study.review import StudyCase, own_files
from echotrack.jobs.study.sightings import stamp_of
from echotrack.jobs.study.study import Study
from echotrack.jobs.study.subjects import Names, read_subjects
from echotrack.jobs.study.tables.agreement import AGREEMENT_PAGE
from echotrack.kinds import KINDS
from echotrack.kinds.kind import Kind
from echotrack.progress import Progress, reporting, silent
from echotrack.results.stored import TRACK
from echotrack.threads import thread_count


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
    notify: Callable[[str], None] = lambda notice: None,
) -> list[InputError]:
    """Track every recording among `inputs` that has no result in `out` yet, and write the study's tables.

    `options` are the tracker's, with `model` as a path. Returns an error for each recording that failed.
    `on_outcome` hears of each recording as it ends; one that was already done has no files and no problem.
    `notify` hears of what else the user should know, such as a file that was passed over.
    """
    found = find_inputs(inputs, as_sequence=as_sequence, notify=notify)
    if anchors is not None and len(found) > 1:
        raise InputError("One anchors file is for one recording; for several, put <file name>.anchors.csv beside each.")
    if anchors is None and anchor_frame is not None:
        raise InputError("There are no points for that frame", Remedy("give a .mrk.json or .fcsv file", "anchors"))
    thread_count(threads)
    study = Study(out, create=kind)
    template = _template(KINDS[kind], options or {}, anchor_frame, report)
    given = read_subjects(Path(subjects), found, notify) if subjects else None
    is_cohort = len(found) > 1 or (Path(inputs[0]).is_dir() and not as_sequence)
    was_there = study.folder.exists()
    enrolment = enrol(study, found, given, insist_on_name=overwrite and not is_cohort, progress=progress)
    run = _Run(study, enrolment, overwrite, on_outcome)
    run.announce(notify)
    jobs = run.jobs(template, Path(anchors).absolute() if anchors else None)

    def heartbeat() -> None:
        progress("Tracking recordings", len(run.outcomes) / len(jobs))

    try:
        looking = reporting(jobs, len(jobs), "Looking for earlier results", progress if is_cohort else silent)
        waiting = [job for job in looking if not run.ends_at_once(job)]
        running: Any = (
            runners.run_on_cluster(waiting, scheduler, heartbeat)
            if scheduler
            else runners.run_locally(waiting, threads, progress, heartbeat)
        )
        with closing(running):
            for job, outcome in running:
                run.finish(job, outcome)
    finally:
        run.close(keep_failures=is_cohort)
        if study.entries:
            study.write_tables()
            if (study.folder / AGREEMENT_PAGE).exists():  # no page may keep a name that was corrected
                pages.write_agreement(study)
            if (study.folder / INDEX).exists() or (report and (is_cohort or len(study.entries) > 1)):
                pages.write_index(study)
        else:
            study.dissolve(with_folder=not was_there)
    return [outcome.error for outcome in run.outcomes.values() if outcome.error]


def refresh_pages(
    out: PathLike, *, progress: Progress = silent, notify: Callable[[str], None] = lambda notice: None
) -> None:
    """Bring the tables, the index and the agreement up to date, with a report beside each track that they follow."""
    study = Study(out)
    study.write_tables()
    outdated = [(case, result) for case in study.cases() for result in pages.outdated_reports(case)]
    for case, result in reporting(outdated, len(outdated), "Writing reports", progress):
        try:
            pages.write_report(case.name, study.source(case.name), result)
        except InputError as error:
            notify(f"{case.name} has no up-to-date report: {error}")
    pages.write_agreement(study)
    pages.write_index(study)


class _Run:
    """Stores one run's outcomes. It holds cases by id, because another run may rename them meanwhile."""

    def __init__(
        self, study: Study, enrolment: Enrolment, overwrite: bool, on_outcome: Callable[[str, Outcome], None]
    ) -> None:
        self._study, self._enrolment, self._overwrite, self._on_outcome = study, enrolment, overwrite, on_outcome
        self._ids = {study.name_of(case_id) or "": case_id for case_id in enrolment.sightings}  # by the job's name
        self.outcomes: dict[str, Outcome] = {}  # by id

    def announce(self, notify: Callable[[str], None]) -> None:
        for one, case_id in self._enrolment.copies:
            notify(f"{one.path} is the same recording as {self._case(case_id).name}, and is counted once.")
        for case_id, successor in self._enrolment.replaced.items():
            case, path = self._case(case_id), self._enrolment.sightings[successor].input.path
            if not self._is_discarded(case):
                notify(f"{path} has replaced another recording, whose work is kept as {case.name} ({case.status}).")

    def jobs(self, template: Job, anchors: Path | None) -> list[Job]:
        jobs = []
        for name, case_id in self._ids.items():
            seen = self._enrolment.sightings[case_id]
            own = anchors or seen.input.anchors_beside
            jobs.append(replace(template, name=name, source=seen.input.source, content=seen.content, anchors=own))
        return jobs

    def ends_at_once(self, job: Job) -> bool:
        """Whether it needs no tracking, because its result is there or has to be kept."""
        case = self._case(self._ids[job.name])
        try:
            if not (job.content and self._is_done(job, case)):
                return False
            self._write_reports(job, case)
            self.finish(job, Outcome())
        except FileError as error:
            self.finish(job, Outcome.refused(job, error))
        return True

    def finish(self, job: Job, outcome: Outcome) -> None:
        case_id = self._ids[job.name]
        try:
            if outcome.files:
                self._store(job, outcome)
        except FileError as error:
            outcome = Outcome.refused(job, error)
        self.outcomes[case_id] = replace(outcome, files=dict.fromkeys(outcome.files, b""))
        self._on_outcome(self._case(case_id).name, self.outcomes[case_id])

    def close(self, *, keep_failures: bool) -> None:
        """Note how each recording's run ended. A lone recording that cannot be tracked leaves nothing behind."""
        study, enrolment = self._study, self._enrolment
        with study.locked():
            for case_id, outcome in self.outcomes.items():
                name, problem = self._case(case_id).name, outcome.problem
                if study.key_id:
                    problem = Names([enrolment.sightings[case_id].input]).removed_from(problem)
                if keep_failures or not problem:
                    study.entries[name] = replace(study.entries[name], problem=problem)
            for case in map(self._case, () if keep_failures else enrolment.new):
                if not own_files(case.folder):
                    del study.entries[case.name]
            study.save()
            for case_id, successor in enrolment.replaced.items():
                succeeded = successor in self.outcomes and not self.outcomes[successor].error
                if succeeded and self._is_discarded(case := self._case(case_id)):
                    automatic.forget(study, case.name)

    def _case(self, case_id: str) -> StudyCase:
        name = self._study.name_of(case_id)
        if name is None:
            raise InputError("Another run has taken a recording out of the study meanwhile; run this again.")
        return self._study.case(name)

    def _is_discarded(self, replaced: StudyCase) -> bool:
        return self._overwrite and automatic.holds_only_our_work(replaced)

    def _is_done(self, job: Job, case: StudyCase) -> bool:
        edit_is_anchors = _edit_is_anchors(job, case)
        return automatic.is_done(
            case, job.settings_digest(), overwrite=self._overwrite, edit_is_anchors=edit_is_anchors
        )

    def _store(self, job: Job, outcome: Outcome) -> None:
        case_id = self._ids[job.name]
        seen = self._enrolment.sightings[case_id]
        if stamp_of(seen.input)[0] != seen.stamp:
            raise FileError(job.path, "changed while it was being tracked; run this again.")
        with self._study.locked():
            case = self._case(case_id)
            if not self._is_done(job, case):  # another run, or a person, may have been at work since it was asked
                automatic.store(self._study, case, outcome.files, edit_is_anchors=_edit_is_anchors(job, case))
            if case.name != job.name:
                self._study.drop_pages(case.name)
        self._write_reports(job, self._case(case_id))

    def _write_reports(self, job: Job, case: StudyCase) -> None:
        for result in pages.outdated_reports(case) if job.report else ():
            pages.write_report(case.name, job.source, result)


def _edit_is_anchors(job: Job, case: StudyCase) -> bool:
    return job.anchors is not None and job.anchors.resolve() == (case.folder / TRACK).resolve()


def _template(kind: Kind, options: Mapping[str, Any], anchor_frame: int | None, report: bool) -> Job:
    settings = {name: value for name, value in options.items() if value is not None and name != "threads"}
    model = Path(settings.pop("model")).absolute() if "model" in settings else None
    sha256 = read_model(kind.name, model).sha256
    method = settings.get("method") or kind.default_method
    return Job(
        kind=kind,
        name="",
        source=Path(),
        content="",
        settings={"method": method, "seed": 0, **settings},
        model=model,
        model_sha256=sha256,
        anchor_frame=anchor_frame,
        report=report,
    )
