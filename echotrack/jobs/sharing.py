"""A copy of a study that can be handed over whole: under pseudonyms, and with no file's or folder's name in it."""

import shutil
import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from echotrack.atomic import PathLike, rename, write_files
from echotrack.errors import ANOTHER_FOLDER, FileError, InputError
from echotrack.io.track_files import read_track
from echotrack.jobs import pages
from echotrack.jobs.study.entries import Entry
from echotrack.jobs.study.inputs import Input
from echotrack.jobs.study.naming import next_number
from echotrack.jobs.study.review import EXCLUDED, READINGS, StoredReading, StudyCase, second_copy, stored_tables
from echotrack.jobs.study.study import Study
from echotrack.jobs.study.subjects import Names, Subject, read_subjects
from echotrack.kinds import KINDS
from echotrack.progress import Progress, reporting, silent
from echotrack.results.stored import FRAMES, RECORD, SUMMARY, TRACK, Result, frames_table, result_files
from echotrack.results.summary import json_bytes
from echotrack.tracks import csv_lines

PSEUDONYMS = "pseudonyms.csv"  # in the original: who is who in its copies
Files = dict[str, bytes]


def share_study(
    folder: PathLike,
    out: PathLike,
    *,
    subjects: PathLike | None = None,
    progress: Progress = silent,
    notify: Callable[[str], None] = lambda notice: None,
) -> None:
    """Write the copy to `out`, whole or not at all. Its pages are made afresh from the recordings.

    Without a table of `subjects`, a study keeps the pseudonyms that it has or was last shared under, or is numbered.
    """
    study, target = Study(folder), Path(out).absolute()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise FileError(out, "is not an empty folder, and a shareable copy must hold nothing else", ANOTHER_FOLDER)
    cases = study.in_natural_order()
    inputs = {one.name: place.input(study.folder) for one in cases if (place := study.places.get(one.entry.id))}
    given = _given_subjects(cases, inputs, Path(subjects), notify) if subjects else {}
    pseudonyms = _pseudonyms(study, cases, given)
    private = Names(inputs.values(), but=(name.rpartition("/")[0] for name in pseudonyms.values()))

    staging = target.with_name(f".{uuid.uuid4().hex[:8]}.{target.name}")
    try:
        copy = Study(staging, create=study.kind)
        with copy.locked():
            copy.pseudonymise()
            copy.reference_by = study.reference_by
            for case in reporting(cases, len(cases), "Copying results", progress):
                own = Names([inputs[case.name]]) if case.name in inputs else private
                copy.entries[pseudonyms[case.name]] = _entry(case, pseudonyms[case.name], given.get(case.name), own)
                write_files(staging / pseudonyms[case.name], _files(study, case, private))
            copy.save()
        for case in reporting(cases, len(cases), "Writing reports", progress):
            try:
                for result in pages.outdated_reports(copy.case(pseudonyms[case.name])):
                    pages.write_report(pseudonyms[case.name], study.source(case.name), result)
            except InputError as error:
                notify(f"{pseudonyms[case.name]} has no report: {error}")
        copy.write_tables()
        pages.write_agreement(copy)
        pages.write_index(copy)
        _remember(study, cases, pseudonyms)
        if target.exists():
            target.rmdir()
        rename(staging, target)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _given_subjects(
    cases: Sequence[StudyCase], inputs: dict[str, Input], table: Path, notify: Callable[[str], None]
) -> dict[str, Subject]:
    if len(inputs) < len(cases):
        raise FileError(table, "names files, and this study has no key to its files; leave the table out.")
    return dict(zip(inputs, read_subjects(table, list(inputs.values()), notify), strict=True))


def _pseudonyms(study: Study, cases: Sequence[StudyCase], given: dict[str, Subject]) -> dict[str, str]:
    """Each case's name in the copy. Numbers follow the hashes, because the names' order says something of them."""
    earlier = {case.name: case.name if study.key_id else case.entry.pseudonym for case in cases}
    subjects = {case.subject: earlier[case.name].rpartition("/")[0] for case in cases if earlier[case.name]}
    used = set(subjects.values())
    numbered = (name for number in count(1) if (name := f"S-{number:03}") not in used)
    subjects = defaultdict(lambda: next(numbered), subjects)
    names, taken = {}, {name.casefold() for name in earlier.values()}
    for case in sorted(cases, key=lambda case: case.entry.id):
        before = earlier[case.name].rpartition("/")[0]
        subject = given[case.name].pseudonym if given else before or subjects[case.subject]
        names[case.name] = earlier[case.name] if subject == before else next_number(subject, taken)
        taken.add(names[case.name].casefold())
    return names


def _remember(study: Study, cases: Sequence[StudyCase], pseudonyms: dict[str, str]) -> None:
    """The way back stays with the original, which holds the real names anyway."""
    if study.key_id:
        return
    by_id = {case.entry.id: pseudonyms[case.name] for case in cases}
    with study.locked():
        study.entries = {name: replace(one, pseudonym=by_id.get(one.id, "")) for name, one in study.entries.items()}
        study.save()
        rows = [(case.name, pseudonyms[case.name]) for case in cases]
        study.write_beside({PSEUDONYMS: csv_lines([("recording", "pseudonym"), *rows])})


def _entry(case: StudyCase, name: str, given: Subject | None, private: Names) -> Entry:
    entry = case.entry
    if case.status == EXCLUDED:
        return Entry(entry.content or f"unread-{name}", entry.content, name.rpartition("/")[0], replaced=entry.replaced)
    return replace(
        entry,
        id=entry.content or f"unread-{name}",
        subject=name.rpartition("/")[0],
        problem=private.removed_from(case.damage or entry.problem),
        pseudonym="",
        carried=given.carried if given else entry.carried,
    )


def _files(study: Study, case: StudyCase, private: Names) -> Files:
    """Only what EchoTrack wrote and can vouch for. An exclusion may mean withdrawn consent, so only it is copied."""
    if case.reading and case.status == EXCLUDED:
        record = {name: case.reading.record[name] for name in ("observer", "blind", "status", "order")}
        nothing = KINDS[study.kind].track_type.from_columns([])
        files = result_files(nothing, None, **record, reason=private.removed_from(case.reason))
        return _within(f"{READINGS}/{case.reading.folder.name}", files)
    if case.damage:
        return {}
    files = _result_files(case.automatic, case.automatic.record) if case.automatic else {}
    if case.as_tracked:
        files |= second_copy(stored_tables(case.baseline))
    elif case.automatic:  # edited under 0.1.0, so that even the baseline may hold a person's notes
        files |= second_copy(_rewritten(case.baseline))
    for reading in case.readings:
        files |= _reading_files(reading, private)
    return files


def _reading_files(reading: StoredReading, private: Names) -> Files:
    record = {**reading.record, "reason": private.removed_from(reading.reason)}
    files = _result_files(reading.result, record) if reading.result else {RECORD: json_bytes(record)}
    return _within(f"{READINGS}/{reading.folder.name}", files)


def _result_files(result: Result, record: Any) -> Files:
    tables = (_rewritten if result.is_edited else stored_tables)(result.folder / TRACK)
    summary = {SUMMARY: (result.folder / SUMMARY).read_bytes()}
    frames = {FRAMES: frames_table(result.track(), result.summary)}
    return {**tables, **frames, **summary, RECORD: json_bytes(record)}


def _rewritten(track: Path) -> Files:
    """Edited tables, written again from their values, without the notes that a person may have added to them."""
    files = result_files(read_track(track), None)
    return {name: files[name] for name in stored_tables(track)}


def _within(folder: str, files: Files) -> Files:
    return {f"{folder}/{name}": content for name, content in files.items()}
