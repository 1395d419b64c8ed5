"""Deciding whether a case needs a new automatic result, and storing one without losing what was typed into the old."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from echotrack.atomic import write_files
from echotrack.errors import OVERWRITE, FileError
from echotrack.jobs.study import edits
from echotrack.jobs.study.folder import Change
from echotrack.jobs.study.review import AS_TRACKED, StudyCase, own_files, second_copy, stored_tables
from echotrack.jobs.study.study import Study, drop_pages, set_aside
from echotrack.results.stored import (
    FRAMES,
    PAGE_NOTE,
    RECORD,
    REPORT,
    SUMMARY,
    THUMBNAIL,
    TRACK,
    TRACK_TABLES,
    Result,
    result_files,
)
from echotrack.version import __version__

SETTINGS_SHA256 = "settings_sha256"
CANNOT_CARRY = (
    "was changed by hand in a way that a new result cannot take over, and is kept; give it as the anchors, or move it "
    "away to start afresh."
)


def is_done(case: StudyCase, settings_sha256: str, *, overwrite: bool, edit_is_anchors: bool) -> bool:
    """Even with `overwrite`, a result that would come out the same is done. Raises if the result must be kept."""
    table, result = case.folder / TRACK, case.automatic
    if not table.exists():
        return False
    if result and result.record.get(SETTINGS_SHA256) == settings_sha256:
        is_outdated = result.summary["software_version"] != __version__
        if not (overwrite and is_outdated):
            return True
    elif result is None and (case.folder / RECORD).exists() and not _is_untouched(case):
        raise FileError(table, f"cannot be read, and is kept; mend it, or move it away to start afresh. {case.damage}")
    elif not overwrite:
        raise FileError(table, "came from other anchors, or another model or settings, and is kept", OVERWRITE)
    if result and case.as_tracked is None and not edit_is_anchors:
        raise FileError(table, CANNOT_CARRY)
    return False


def store(study: Study, case: StudyCase, files: Mapping[str, bytes], *, edit_is_anchors: bool) -> None:
    """Make these the case's automatic result. The study's lock must be held."""
    change, tables = Change(study.folder), {name: files[name] for name in TRACK_TABLES if name in files}
    change.write(case.name, second_copy(tables))
    if (case.folder / TRACK).exists() and not _is_untouched(case):
        set_aside(change, case.name, case.folder)
        if case.typed and not edit_is_anchors:
            files = _with_edits(case, files)
    change.write(case.name, files)
    drop_pages(case.folder)
    change.commit()


def forget(study: Study, name: str) -> None:
    """Remove a case with all its files. The study's lock must be held."""
    change = Change(study.folder)
    for path in own_files(study.folder / name):
        change.remove(f"{name}/{path.name}")
    del study.entries[name]
    study.save(change)


def holds_only_our_work(case: StudyCase) -> bool:
    ours = {
        *TRACK_TABLES,
        *second_copy(dict.fromkeys(TRACK_TABLES, b"")),
        RECORD,
        SUMMARY,
        FRAMES,
        REPORT,
        THUMBNAIL,
        PAGE_NOTE,
    }
    has_anchors = case.summary and case.summary["anchor_count"]
    return _is_untouched(case) and not has_anchors and {path.name for path in own_files(case.folder)} <= ours


def _is_untouched(case: StudyCase) -> bool:
    if case.automatic:
        return not case.automatic.is_edited
    return stored_tables(case.folder / TRACK) == stored_tables(case.folder / AS_TRACKED)


def _with_edits(case: StudyCase, files: Mapping[str, bytes]) -> dict[str, bytes]:
    """The new result with the typed cells in it, and so without its pages. A new anchor outranks an older edit."""
    with TemporaryDirectory() as scratch:
        write_files(Path(scratch), {name: files[name] for name in (*TRACK_TABLES, SUMMARY, RECORD) if name in files})
        new = Result.read(Path(scratch))
        assert new is not None
        assert case.as_tracked is not None
        track = new.track()
    respaced = new.summary["recording"]["spacing_mm"] != case.as_tracked.summary["recording"]["spacing_mm"]
    frames = set(track.frame.tolist())
    if any(key[0] not in frames or (respaced and column.endswith("_mm")) for _, key, column in case.typed):
        raise FileError(case.folder / TRACK, CANNOT_CARRY)
    anchored = edits.differences(track.anchors(), case.as_tracked.track().anchors())
    typed = {cell: value for cell, value in case.typed.items() if anchored.get(cell) is None}
    amended = result_files(edits.amended(track, typed), None)
    kept = {name: content for name, content in files.items() if name not in (REPORT, THUMBNAIL, PAGE_NOTE)}
    return kept | {name: amended[name] for name in TRACK_TABLES if name in amended}
