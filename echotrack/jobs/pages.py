"""A study's pages: each recording's report, the links between them, the index and the page of agreement."""

import html
import json
import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from echotrack.atomic import write_files
from echotrack.io.datasets import read_calibrated
from echotrack.io.readers import Source
from echotrack.jobs.single import report_files
from echotrack.jobs.study.folder import INDEX
from echotrack.jobs.study.review import StudyCase
from echotrack.jobs.study.study import Study
from echotrack.jobs.study.tables.agreement import AGREEMENT_PAGE, StudyAgreement
from echotrack.jobs.study.tables.dictionary import BY_SUBJECT, DICTIONARY
from echotrack.kinds import KINDS
from echotrack.results.stored import PAGE_NOTE, REPORT, THUMBNAIL, Result, sha256
from echotrack.version import __version__

NAVIGATION = re.compile(rb'(<nav class="study">).*?(</nav>)', re.DOTALL)


def outdated_reports(case: StudyCase) -> list[Result]:
    """The result that the tables follow if its report is missing, and any whose report shows something else."""
    others = [one for one in (case.automatic, *(reading.result for reading in case.readings)) if one]
    results = {one.folder: one for one in others if (one.folder / REPORT).exists()}
    results |= {case.result.folder: case.result} if case.result else {}
    return [result for result in results.values() if not _is_current(result)]


def write_report(name: str, source: Source, result: Result) -> None:
    settings = result.summary["settings"]
    recording = read_calibrated(result.summary["kind"], source, settings).excerpt(settings.get("frames"))
    write_files(result.folder, report_files(name, recording, result.track(), result.summary, edit=_edit(result)))


def write_index(study: Study) -> None:
    """The index, and in each report the links to it and to the reports before and after."""
    from echotrack.report.pages import IndexEntry, index_page

    with study.locked():
        entries = []
        for case in study.cases():
            shown = case.result.folder if case.result and (case.result.folder / THUMBNAIL).exists() else None
            entries.append(
                IndexEntry(
                    name=case.name,
                    status=case.status,
                    remark=case.reason or case.problem,
                    is_doubtful=case.doubtful,
                    summary=None if case.entry.replaced else case.summary,
                    link=(shown / REPORT).relative_to(study.folder).as_posix() if shown else None,
                    thumbnail=(shown / THUMBNAIL).read_bytes() if shown else None,
                )
            )
        beside = {BY_SUBJECT: "Table by subject", DICTIONARY: "Data dictionary", AGREEMENT_PAGE: "Agreement"}
        links = [(name, text) for name, text in beside.items() if (study.folder / name).exists()]
        write_files(study.folder, {INDEX: index_page(KINDS[study.kind], entries, links)})
        _link_reports(study.folder, [entry.link for entry in entries if entry.link])


def write_agreement(study: Study) -> None:
    """Its page and tables, once there is something to compare."""
    from echotrack.report.agreement_page import agreement_page

    kind = KINDS[study.kind]
    agreement = StudyAgreement(kind, study.in_natural_order(), study.reference_by)
    if agreement.comparisons or (study.folder / AGREEMENT_PAGE).exists():
        page = agreement_page(kind, agreement.comparisons, agreement.corrections)
        study.write_beside(agreement.tables())
        write_files(study.folder, {AGREEMENT_PAGE: page})


def _link_reports(folder: Path, reports: Sequence[str]) -> None:
    for place, report in enumerate(reports):
        targets = {"All recordings": INDEX}
        targets |= {"Previous": reports[place - 1]} if place else {}
        targets |= {"Next": reports[place + 1]} if place + 1 < len(reports) else {}
        links = " ".join(_link(text, target, report) for text, target in targets.items())
        home = (folder / report).parent
        if (note := _note(home)).get("links") != links and (home / REPORT).exists():
            page = NAVIGATION.sub(_filled_with(links), (home / REPORT).read_bytes(), count=1)
            write_files(home, {PAGE_NOTE: json.dumps({**note, "links": links}).encode(), REPORT: page}, durable=False)


def _link(text: str, target: str, page: str) -> str:
    address = quote(posixpath.relpath(f"/{target}", f"/{posixpath.dirname(page)}"), errors="surrogateescape")
    return f'<a href="./{html.escape(address)}">{text}</a>'


def _filled_with(links: str) -> Callable[[re.Match[bytes]], bytes]:
    return lambda empty: empty[1] + links.encode() + empty[2]


def _is_current(result: Result) -> bool:
    note = _note(result.folder)
    return (result.folder / REPORT).exists() and (note.get("version"), note.get("edit")) == (__version__, _edit(result))


def _edit(result: Result) -> str:
    return sha256(b"".join(table.to_csv() for table in result.track().tables)) if result.is_edited else ""


def _note(folder: Path) -> Mapping[str, Any]:
    try:
        return dict(json.loads((folder / PAGE_NOTE).read_bytes()))
    except (OSError, ValueError):
        return {}
