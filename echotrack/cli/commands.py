"""One function for each command. Each returns the exit status."""

import re
from argparse import Namespace
from contextlib import closing
from pathlib import Path
from typing import Any

from echotrack.atomic import replacing
from echotrack.cases import Case, Table
from echotrack.cli.arguments import option_of
from echotrack.cli.terminal import progress_bar, say, warn
from echotrack.errors import OVERWRITE, FileError, Remedy, blaming
from echotrack.io.models import ModelFile, read_model
from echotrack.jobs import learning
from echotrack.jobs.cohort import refresh_pages, track_study
from echotrack.jobs.compiling import announce_compiling
from echotrack.jobs.held_out import held_out
from echotrack.jobs.runners import cluster_mapper
from echotrack.jobs.sharing import PSEUDONYMS, share_study
from echotrack.jobs.single import Outcome
from echotrack.jobs.study.enrolment import relink
from echotrack.jobs.study.folder import INDEX
from echotrack.jobs.study.reference import set_reference
from echotrack.jobs.study.study import Study
from echotrack.jobs.study.tables.agreement import AGREEMENT_PAGE
from echotrack.kinds import KINDS
from echotrack.kinds.kind import Kind
from echotrack.methods import KEY_FRAMES
from echotrack.report.words import as_text, headline
from echotrack.results.stored import SUMMARY
from echotrack.results.summary import read_json
from echotrack.tracks import csv_lines

MAYBE_SEEN_PHANTOMS = "This is no test: the model may have learnt from these phantoms. For one, use phantom --test-set."
TRACKER_OPTIONS = ("method", "seed", "model", "spacing", "fps", "frames")


def track(arguments: Namespace) -> int:
    given = vars(arguments)
    options = {name: given.get(name) for name in (*TRACKER_OPTIONS, *arguments.own_options)}
    options["key_frames"] = {name: given[name] for name in KEY_FRAMES if given.get(name) is not None} or None
    outcomes: list[Outcome] = []

    def tell(name: str, outcome: Outcome) -> None:
        outcomes.append(outcome)
        if outcome.error:
            warn(f"echotrack: {outcome.error.worded(option_of)}")
            return
        summary = read_json(arguments.out / name / SUMMARY)
        say(
            f"{arguments.out / name}: {headline(_kind(arguments), summary)}{'' if outcome.files else ' (done earlier)'}"
        )
        for note in filter(None, [summary.get("advice"), *summary["notes"]]):
            say(f"  {note}")

    with progress_bar() as progress:
        problems = track_study(
            arguments.kind,
            arguments.inputs,
            arguments.out,
            options,
            anchors=arguments.anchors,
            anchor_frame=arguments.anchor_frame,
            as_sequence=arguments.as_sequence,
            subjects=arguments.subjects,
            report=not arguments.no_report,
            overwrite=arguments.overwrite,
            scheduler=arguments.scheduler,
            threads=arguments.threads,
            progress=progress,
            on_outcome=tell,
            notify=_notice,
        )
    if len(outcomes) > 1:
        page = "" if arguments.no_report else f" and {arguments.out / INDEX}"
        say(f"{len(outcomes) - len(problems)} of {len(outcomes)} tracked. See {arguments.out / 'cohort.csv'}{page}.")
    if arguments.subjects and len(problems) < len(outcomes):
        say(f"{Study(arguments.out).key_path} leads back to the files. Keep it, and never share it.")
    return 1 if any(outcome.is_our_fault for outcome in outcomes) else 2 if problems else 0


def train(arguments: Namespace) -> int:
    _refuse_before_long_work(arguments.out, arguments.overwrite)
    cases = _cases(arguments)
    announce_compiling()
    with progress_bar() as progress, blaming(arguments.dataset):
        options = {"seed": arguments.seed, "threads": arguments.threads, "progress": progress}
        learning.train_and_save(_kind(arguments), cases, arguments.out, **options)
    say(f"{arguments.out}: trained on {learning.describe(cases)}.")
    if len({case.subject for case in cases}) < 2:
        say("Its error is unknown: cross-validation needs at least two subjects.")
    elif not arguments.no_evaluate:
        say("The model is ready to use. Cross-validating it now; --no-evaluate skips this.")
        _cross_validate(arguments, cases)
    return 0


def evaluate(arguments: Namespace) -> int:
    page = arguments.out
    if page is not None:
        page = page if page.suffix.lower() in (".html", ".htm") else page / "evaluation.html"
        _refuse_before_long_work(page, arguments.overwrite)
    if arguments.compare:
        pairs = learning.paired_tracks(_kind(arguments), arguments.dataset, arguments.compare)
        title, tables = "Agreement", _kind(arguments).library().compare(pairs)
        description = f"A second set of annotations against the first. Recordings that both label: {len(pairs)}."
    else:
        path = None if arguments.model == Path("bundled") else arguments.model
        model = read_model(arguments.kind, path) if arguments.model else None
        cases = _cases(arguments)
        cases, caveat = _test_cases(arguments, cases, model, is_bundled=path is None) if model else (cases, "")
        announce_compiling()
        title, tables = "Evaluation", _evaluation(arguments, cases, model)
        how = f"The model {model.metadata.get('name')!r}, tested" if model else "Cross-validated by subject"
        description = f"{how} on {learning.describe(cases)}, with seed {arguments.seed}. {caveat}".strip()
    if page is not None:
        from echotrack.report.pages import evaluation_page

        _write(page, evaluation_page(_kind(arguments), title, description, tables), overwrite=True)
    say(description)
    _show(tables)
    return 0


def phantom(arguments: Namespace) -> int:
    seeds = learning.phantom_seeds(_kind(arguments), arguments.seed, arguments.count, test_set=arguments.test_set)
    with progress_bar() as progress:
        learning.write_phantoms(
            _kind(arguments),
            arguments.out,
            seeds,
            overwrite=arguments.overwrite,
            threads=arguments.threads,
            progress=progress,
        )
    say(f"{arguments.out}: {len(seeds)} simulated subjects, each with its true track.")
    return 0


def demo(arguments: Namespace) -> int:
    from echotrack.jobs.demo import demos

    arguments.out.mkdir(parents=True, exist_ok=True)  # a folder that cannot be made fails now, not after the work
    announce_compiling()
    with progress_bar() as progress, closing(demos(arguments.seed, arguments.threads, progress)) as made:
        for one in made:
            folder = arguments.out / one.kind.name
            one.save(folder, overwrite=arguments.overwrite)
            say(f"{folder}: open overlay.gif or report.html there.")
            for title, value in one.measurements:
                say(f"  {title}: {value}")
    return 0


def convert(arguments: Namespace) -> int:
    from echotrack.io.readers import read_recording
    from echotrack.io.track_files import write_track

    _refuse_a_folder(arguments.out)
    recording = read_recording(arguments.kind, arguments.recording) if arguments.recording else None
    read = _kind(arguments).read_track(arguments.track, arguments.anchor_frame, recording=recording)
    write_track(arguments.out, read, recording=recording, overwrite=arguments.overwrite)
    return 0


def inspect(arguments: Namespace) -> int:
    from echotrack.jobs import inspection

    if arguments.out:
        _refuse_a_folder(arguments.out)
    with progress_bar() as progress:
        table = inspection.inspect(
            arguments.inputs, as_sequence=arguments.as_sequence, threads=arguments.threads, progress=progress
        )
    if arguments.out:
        _write(arguments.out, csv_lines([table.columns, *table.rows]), overwrite=arguments.overwrite)
    say(as_text(table))
    return 0


def study(arguments: Namespace) -> int:
    opened = Study(arguments.folder)
    with progress_bar() as progress:
        if arguments.recordings:
            found = relink(opened, arguments.recordings, progress)
            say(f"{arguments.recordings} holds {found} of the study's {len(opened.entries)} recordings.")
        if arguments.reference:
            set_reference(opened, arguments.reference, _notice)
        if arguments.pairs:
            opened.export_pairs(arguments.pairs, overwrite=arguments.overwrite)
        refresh_pages(arguments.folder, progress=progress, notify=_notice)
    say(f"{arguments.folder / INDEX} and the tables beside it are up to date.")
    if (arguments.folder / AGREEMENT_PAGE).exists():
        say(f"{arguments.folder / AGREEMENT_PAGE} compares the readings.")
    return 0


def share(arguments: Namespace) -> int:
    with progress_bar() as progress:
        share_study(arguments.folder, arguments.out, subjects=arguments.subjects, progress=progress, notify=_notice)
    say(f"{arguments.out} can be handed over whole.")
    if (arguments.folder / PSEUDONYMS).exists():
        say(f"{arguments.folder / PSEUDONYMS} says who is who. Never share that.")
    return 0


def _notice(text: str) -> None:
    warn(f"echotrack: {text}")


def _kind(arguments: Namespace) -> Kind:
    return KINDS[arguments.kind]


def _cases(arguments: Namespace) -> list[Case]:
    return learning.labelled_cases(_kind(arguments), arguments.dataset, spacing=arguments.spacing, fps=arguments.fps)


def _cross_validate(arguments: Namespace, cases: list[Case]) -> None:
    """The new model beside the bundled one. A cluster can afford the paper's whole experiment instead."""
    if arguments.scheduler:
        _show(_evaluation(arguments, cases, None))
        return
    with progress_bar() as progress, blaming(arguments.dataset):
        options = {"seed": arguments.seed, "threads": arguments.threads, "progress": progress}
        comparison = _kind(arguments).library().cross_validate(cases, **options)
    _show([comparison.table])
    say(f"\n{comparison.recommendation}")


def _test_cases(arguments: Namespace, cases: list[Case], model: ModelFile, is_bundled: bool) -> tuple[list[Case], str]:
    """Those on which this model's error is a test, and what a reader must know of the choice."""
    if is_bundled:
        phantoms = {case.subject for case in cases if re.fullmatch(r"subject-\d{4,}", case.subject)}
        frozen = {f"subject-{seed:04}" for seed in _kind(arguments).library().TEST_SEEDS}
        return cases, MAYBE_SEEN_PHANTOMS if phantoms - frozen else ""
    unseen = held_out(model, cases)
    if unseen is None:
        return cases, "This model does not record its training subjects. If any are among these, this is no test."
    if not unseen:
        problem = "holds only subjects that the model learnt from, so it is no test of it; give other subjects"
        raise FileError(arguments.dataset, f"{problem}, or leave --model out to cross-validate.")
    left_out = len(cases) - len(unseen)
    return unseen, f"Recordings left out, as the model learnt from their subjects: {left_out}." if left_out else ""


def _evaluation(arguments: Namespace, cases: list[Case], model: Any) -> list[Table]:
    with cluster_mapper(arguments.scheduler) as mapper, progress_bar() as progress, blaming(arguments.dataset):
        return (
            _kind(arguments)
            .library()
            .evaluate(
                cases, model=model, seed=arguments.seed, threads=arguments.threads, progress=progress, mapper=mapper
            )
        )


def _show(tables: list[Table]) -> None:
    for table in tables:
        say(f"\n{as_text(table)}")


def _refuse_a_folder(path: Path) -> None:
    if path.is_dir():
        raise FileError(path, "is a folder", Remedy("give a file's name", "out"))


def _refuse_before_long_work(path: Path, overwrite: bool) -> None:
    _refuse_a_folder(path)
    if path.exists() and not overwrite:
        raise FileError(path, "already exists", OVERWRITE)


def _write(path: Path, content: bytes, *, overwrite: bool) -> None:
    with replacing(path, overwrite=overwrite) as temporary:
        temporary.write_bytes(content)
