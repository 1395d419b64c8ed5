"""Takes over a study of 0.1.0, which knew a case by its file's name."""

import uuid
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

from echotrack.errors import FileError, InputError
from echotrack.jobs.study.entries import Entry, Place, absolute, relative
from echotrack.jobs.study.folder import Change
from echotrack.jobs.study.inputs import Input, files_under
from echotrack.jobs.study.naming import free_name, next_number
from echotrack.jobs.study.review import COPIES, EXCLUDED, READINGS, StudyCase, own_files, second_copy, stored_tables
from echotrack.jobs.study.sightings import FIRST_RELEASE_HASHED_BYTES, name_digest, sight, stamp_of
from echotrack.results.stored import RECORD, SUMMARY, TRACK, Result, sha256
from echotrack.results.summary import json_bytes, read_json


@dataclass
class Former:
    """A case as 0.1.0 left it."""

    name: str
    stored: Mapping[str, Any]
    place: Place
    content: str  # empty if unknown
    size: int = 0  # of what lies at its place now
    readings: list[Path] = field(default_factory=list)
    is_orphan: bool = False  # readings of a recording whose result was overwritten by another's


def migrated(
    folder: Path, stored: Mapping[str, Mapping[str, Any]], change: Change
) -> tuple[dict[str, Entry], dict[str, Place]]:
    """The entries and places. `change` gathers the work that was filed under two names, or under the wrong one."""
    digests = cache(partial(_files_by_digest, folder))
    by_content: dict[str, list[Former]] = defaultdict(list)
    for name, entry in stored.items():
        for former in _split(folder, name, entry, _place(folder, name, entry, digests)):
            by_content[former.content or f"unread-{uuid.uuid4().hex}"].append(former)

    entries, places, taken = {}, {}, {name.casefold() for name in stored}
    for case_id, formers in by_content.items():
        # A hand edit stays where it is. Otherwise the name under which the file is still found does.
        kept = max(formers, key=lambda one: (not one.is_orphan, len(formers) > 1 and _is_edited(folder, one), one.size))
        name, subject, problem = kept.name, kept.stored["subject"], kept.stored["problem"]
        if kept.is_orphan:
            name = next_number(subject, taken) if "digest" in kept.stored else free_name(f"{name} (replaced)", taken)
            taken.add(name.casefold())
        if len(formers) > 1 or kept.is_orphan:
            _gather(folder, name, formers, change)
        entries[name] = Entry(case_id, kept.content, subject, problem, kept.is_orphan, inherited=bool(kept.content))
        places[case_id] = max(formers, key=lambda one: (not one.is_orphan, one.size)).place
        if (case := StudyCase.read(name, entries[name], folder / name)).automatic:
            change.write(name, second_copy(stored_tables(case.baseline)))  # so that later hand edits show
    return entries, places


def _place(folder: Path, name: str, entry: Mapping[str, Any], digests: Any) -> Place:
    if "digest" not in entry:
        return Place(entry["folder"], name, entry["frames"], name_digest=name_digest(name))
    names, frames = digests(entry["folder"])
    found = [frames[digest] for digest in entry["frames"] if digest in frames]
    return Place(entry["folder"], names.get(entry["digest"], ""), found, name_digest=entry["digest"])


def _files_by_digest(folder: Path, stored_root: str) -> tuple[dict[str, str], dict[str, str]]:
    """A pseudonymised study stored hashes: of names from the root, and of frames' paths from the study."""
    root = absolute(stored_root, folder)
    files = list(files_under(root))
    names = {path.relative_to(root).as_posix() for file in files for path in (file, file.parent)}
    frames = [relative(path, folder) for path in files]
    return {name_digest(name): name for name in names}, {name_digest(frame): frame for frame in frames}


def _split(folder: Path, name: str, entry: Mapping[str, Any], place: Place) -> list[Former]:
    """The case, and one more for each other recording that has readings in its folder."""
    home, size = folder / name, stamp_of(place.input(folder))[1] if place.name else 0
    content = _stored(home / RECORD).get("recording_sha256") or (sight(place.input(folder)).content if size else "")
    rehashed = _with_detached_pixels(place.input(folder)) if size else {}
    content = rehashed.get(content, content)
    formers = {content: Former(name, entry, place, content, size)}
    for reading in sorted(home.glob(f"{READINGS}/*")):
        of = _stored(reading / RECORD).get("recording_sha256") or content
        of = rehashed.get(of, of)
        # A large file's hash held its time, so a copy of it passed for another recording.
        if size > FIRST_RELEASE_HASHED_BYTES and _size_of_recording(reading) == _size_of_recording(home):
            of = content
        formers.setdefault(of, Former(name, {**entry, "problem": ""}, place, of, is_orphan=True))
        formers[of].readings.append(reading)
    return list(formers.values())


def _with_detached_pixels(one: Input) -> dict[str, str]:
    """The content by 0.1.0's hash, which was of a header alone unless the file of its pixels was named after it."""
    if one.frames or len(one.files) == 1:
        return {}
    return {sha256(one.path.read_bytes()): sight(one).content}


def _gather(folder: Path, name: str, formers: list[Former], change: Change) -> None:
    """Bring every reading under `name`. Readings under different names have no order, so an exclusion goes last."""
    readings = [(former, reading, _stored(reading / RECORD)) for former in formers for reading in former.readings]
    last = max((record.get("order", 0) for _, _, record in readings), default=0)
    for number, former in enumerate(formers):
        own = [(reading, record) for owner, reading, record in readings if owner is former]
        latest = max((record.get("order", 0) for _, record in own), default=0)
        for reading, record in own:
            target = f"{name}/{READINGS}/{reading.name}" + ("" if former.name == name else f"-{number}")
            if target != relative(reading, folder):
                for path in reading.iterdir():
                    if path.name != RECORD:
                        change.move(relative(path, folder), f"{target}/{path.name}")
                change.remove(relative(reading, folder))
            is_final = record.get("status") == EXCLUDED and record["order"] == latest
            change.write(target, {RECORD: json_bytes({**record, "order": last + 1} if is_final else record)})
        if former.name != name and not former.is_orphan:
            for path in own_files(folder / former.name):
                if path.name != READINGS:
                    change.move(relative(path, folder), f"{name}/{COPIES}/{number}/{path.name}")


def _is_edited(folder: Path, former: Former) -> bool:
    try:
        result = Result.read(folder / former.name)
    except InputError:
        return (folder / former.name / TRACK).exists()
    return bool(result and result.is_edited)


def _size_of_recording(result: Path) -> tuple[Any, ...]:
    recording = _stored(result / SUMMARY).get("recording", {})
    return recording.get("frame_count"), recording.get("size_px")


def _stored(path: Path) -> Mapping[str, Any]:
    try:
        return read_json(path)
    except FileError:
        return {}
