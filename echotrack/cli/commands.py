"""One function for each command. Each returns the exit status."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from echotrack.atomic import write_files
from echotrack.cases import Case, Table
from echotrack.cli.arguments import option_of
from echotrack.cli.terminal import progress_bar, say, warn
from echotrack.errors import (
    OVERWRITE,
    FileError,
    InputError,
    Remedy,
    blaming,
)
from echotrack.io.models import read_model
from echotrack.jobs import learning
from echotrack.jobs.cohort import INDEX, refresh_pages, track_study
from echotrack.jobs.compiling import announce_compiling
from echotrack.jobs.runners import cluster_mapper
from echotrack.jobs.single import Outcome
from echotrack.jobs.study.study import Study
from echotrack.kinds import KINDS
from echotrack.kinds.kind import Kind
from echotrack.methods import KEY_FRAMES
from echotrack.report.words import as_text, headline
from echotrack.results.stored import SUMMARY
from echotrack.results.summary import read_json
from echotrack.tracks import csv_lines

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
        )
    if len(outcomes) > 1:
        page = "" if arguments.no_report else f" and {arguments.out / INDEX}"
        say(f"{len(outcomes) - len(problems)} of {len(outcomes)} tracked. See {arguments.out / 'cohort.csv'}{page}.")
    return 1 if any(outcome.is_our_fault for outcome in outcomes) else 2 if problems else 0


def train(arguments: Namespace) -> int:
    _refuse_before_long_work(arguments.out, arguments.overwrite)
    cases = _cases(arguments)
    announce_compiling()
    with progress_bar() as progress, blaming(arguments.dataset):
        model = (
            _kind(arguments).library().train(cases, seed=arguments.seed, threads=arguments.threads, progress=progress)
        )
    model.save(arguments.out)
    say(f"{arguments.out}: trained on {learning.describe(cases)}.")
    if len({case.subject for case in cases}) < 2:
        say("Its error is unknown: cross-validation needs at least two subjects.")
    elif not arguments.no_evaluate:
        say("The model is ready to use. Cross-validating it now; --no-evaluate skips this.")
        _show(_evaluation(arguments, cases, None))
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
        announce_compiling()
        title, tables = "Evaluation", _evaluation(arguments, cases, model)
        how = f"The model {model.metadata.get('name')!r}, tested" if model else "Cross-validated by subject"
        description = f"{how} on {learning.describe(cases)}, with seed {arguments.seed}."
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
    from echotrack.jobs.demo import run_demo

    announce_compiling()
    for kind in KINDS.values():
        with progress_bar() as progress:
            folder = arguments.out / kind.name
            summary = run_demo(
                kind,
                folder,
                seed=arguments.seed,
                overwrite=arguments.overwrite,
                threads=arguments.threads,
                progress=progress,
            )
        say(f"{folder}: {headline(kind, summary)}. Open overlay.gif or report.html there.")
    return 0


def convert(arguments: Namespace) -> int:
    from echotrack.io.readers import read_cine
    from echotrack.io.tk import write_tk

    read: Any = _kind(arguments).read_track(arguments.track, arguments.anchor_frame)
    if arguments.out.suffix.lower() == ".tk" and "recording" in arguments:
        if arguments.recording is None:
            raise InputError("A .tk file states the image's size", Remedy("give the clip", "recording"))
        write_tk(arguments.out, read, read_cine(arguments.recording).frames.shape[1:], overwrite=arguments.overwrite)
    else:
        read.save(arguments.out, overwrite=arguments.overwrite)
    return 0


def inspect(arguments: Namespace) -> int:
    from echotrack.jobs import inspection

    with progress_bar() as progress:
        table = inspection.inspect(arguments.inputs, threads=arguments.threads, progress=progress)
    if arguments.out:
        _write(arguments.out, csv_lines([table.columns, *table.rows]), overwrite=arguments.overwrite)
    say(as_text(table))
    return 0


def study(arguments: Namespace) -> int:
    if arguments.pairs:
        Study(arguments.folder).export_pairs(arguments.pairs, overwrite=arguments.overwrite)
    with progress_bar() as progress:
        refresh_pages(arguments.folder, progress=progress)
    say(f"{arguments.folder / INDEX} and the tables beside it are up to date.")
    return 0


def _kind(arguments: Namespace) -> Kind:
    return KINDS[arguments.kind]


def _cases(arguments: Namespace) -> list[Case]:
    return learning.labelled_cases(_kind(arguments), arguments.dataset, spacing=arguments.spacing, fps=arguments.fps)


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


def _refuse_before_long_work(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise FileError(path, "is a folder; give --out a file's name.")
    if path.exists() and not overwrite:
        raise FileError(path, "already exists", OVERWRITE)


def _write(path: Path, content: bytes, *, overwrite: bool) -> None:
    write_files(path.parent, {path.name: content}, overwrite=overwrite)
