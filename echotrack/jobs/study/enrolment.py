"""Brings a study's register into line with the recordings of a run. The work on a recording follows its content."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from echotrack.errors import ANOTHER_FOLDER, FileError, Remedy
from echotrack.jobs.study.entries import Entry, Place, absolute
from echotrack.jobs.study.folder import Change
from echotrack.jobs.study.inputs import Input, find_inputs
from echotrack.jobs.study.naming import free_name, is_form_of, next_number
from echotrack.jobs.study.review import EXCLUDED, READINGS, own_files
from echotrack.jobs.study.sightings import Sighting, name_digest, stamp_of
from echotrack.jobs.study.study import Study
from echotrack.jobs.study.subjects import Subject
from echotrack.progress import Progress, reporting, silent

KEEP_TO_ONE = Remedy("give the table of subjects every time or never, or make a shareable copy", "subjects")


@dataclass
class Enrolment:
    sightings: dict[str, Sighting] = field(default_factory=dict)  # by id: one for each recording, in the run's order
    copies: list[tuple[Input, str]] = field(default_factory=list)  # further files of a recording, with its id
    replaced: dict[str, str] = field(default_factory=dict)  # each replaced case's id, with its successor's
    new: set[str] = field(default_factory=set)


def enrol(
    study: Study,
    inputs: Sequence[Input],
    subjects: Sequence[Subject] | None,
    *,
    insist_on_name: bool = False,
    progress: Progress = silent,
) -> Enrolment:
    """Add the new recordings, and rename the cases of those that have moved or have another pseudonym.

    With `insist_on_name`, a new recording gets its own name even if another case has to give that up.
    """
    seen = _sighted(study, inputs, progress)
    with study.locked():
        if study.entries and bool(study.key_id) != (subjects is not None):
            raise FileError(study.folder, "was begun with pseudonyms and this run is not, or the reverse", KEEP_TO_ONE)
        if subjects is not None:
            study.pseudonymise()
        return _Enrolling(study, dict(zip(inputs, subjects or (), strict=False)), insist_on_name).run(seen)


def relink(study: Study, recordings: Path, progress: Progress = silent) -> int:
    """Note where the study's recordings are in this folder, and change nothing else. Gives the number found."""
    inputs = find_inputs([recordings])
    seen = _sighted(study, inputs, progress)
    with study.locked():
        found = {entry.id: one for one, entry in seen if entry and study.name_of(entry.id)}
        for name, entry in study.entries.items():
            if one := found.get(entry.id):
                study.entries[name] = replace(entry, content=one.content, replaced=False, inherited=False)
                study.places[entry.id] = Place.of(one, study.folder)
        study.save()
    return len(found)


def _sighted(study: Study, inputs: Sequence[Input], progress: Progress) -> list[tuple[Sighting, Entry | None]]:
    """This reads every new file, so it is done before the study is locked."""
    locator = study.locator
    sightings = map(locator.sight, reporting(inputs, len(inputs), "Identifying recordings", progress))
    return [(one, locator.entry_of(one)) for one in sightings]


class _Enrolling:
    """One enrolment, under the study's lock."""

    def __init__(self, study: Study, subjects: dict[Input, Subject], insist_on_name: bool) -> None:
        self.study, self.subjects, self.insist_on_name = study, subjects, insist_on_name
        self.entries = {entry.id: entry for entry in study.entries.values()}
        self.names = {entry.id: name for name, entry in study.entries.items()}
        self.last_seen = {key: study.places[key].input(study.folder) for key in self.entries if key in study.places}
        self.outcome, self.change = Enrolment(), Change(study.folder)
        self.elsewhere: set[str] = set()  # cases of which the run has only a copy

    def run(self, seen: list[tuple[Sighting, Entry | None]]) -> Enrolment:
        self._identify(seen)
        self._retire()
        before = dict(self.names)
        if self.subjects:
            self._name_by_pseudonym()
        else:
            self._name_by_path()
        self._follow_subjects()
        self._refuse_to_write_among_recordings()
        for case_id, one in self.outcome.sightings.items():
            if one.content or not self.entries[case_id].content:
                self._note(case_id, one)
        for case_id, old in before.items():
            if (new := self.names[case_id]) != old:
                self.study.drop_pages(old)  # they bear the old name
                for path in own_files(self.study.folder / old):
                    self.change.move(f"{old}/{path.name}", f"{new}/{path.name}")
        self._pass_on_exclusions(before)
        self.study.entries = {self.names[case_id]: entry for case_id, entry in self.entries.items()}
        self.study.save(self.change)
        return self.outcome

    def _identify(self, seen: list[tuple[Sighting, Entry | None]]) -> None:
        by_content = {entry.content: key for key, entry in self.entries.items() if entry.content}
        by_path = {one.path: key for key, one in self.last_seen.items() if not self.entries[key].replaced}
        unread = {self.study.places[key].name_digest: key for key in self.last_seen if not self.entries[key].content}
        sightings, recognised = self.outcome.sightings, {known.id for _, known in seen if known}
        for one, known in seen:
            case_id = known.id if known and known.id in self.entries else by_content.get(one.content)
            # Where there was or is nothing to read, the place has to stand for the content.
            here = by_path.get(one.input.path)
            if case_id is None and here and here not in recognised:
                case_id = None if one.content and self.entries[here].content else here
            if case_id is None and (moved := unread.get(name_digest(one.input.name))) and not self._is_there(moved):
                case_id = unread.pop(name_digest(one.input.name))
            case_id = case_id or self._add(one)
            if one.content:
                by_content[one.content] = case_id
            if case_id in sightings and case_id == here:
                one, sightings[case_id] = sightings[case_id], one
            if sightings.setdefault(case_id, one) is not one:
                self.outcome.copies.append((one.input, case_id))
        for case_id, one in sightings.items():
            last_seen = self.last_seen.get(case_id)
            if last_seen and last_seen.path != one.input.path and self._is_there(case_id):
                self.elsewhere.add(case_id)
                self.outcome.copies.append((one.input, case_id))

    def _add(self, one: Sighting) -> str:
        case_id = one.content or f"unread-{name_digest(one.input.name)}"
        if case_id in self.entries or (self.subjects and not one.content):  # a name's hash gives the name away
            case_id = f"unread-{uuid.uuid4().hex}"
        self.entries[case_id] = Entry(case_id, one.content, subject="")
        self.outcome.new.add(case_id)
        return case_id

    def _is_there(self, case_id: str) -> bool:
        """Whether its recording is still where it was last seen."""
        one, entry, place = self.last_seen[case_id], self.entries[case_id], self.study.places[case_id]
        if not place.name or not stamp_of(one)[0]:
            return False
        return self.study.locator.sight(one).content == entry.content

    def _retire(self) -> None:
        """Mark the cases whose files were replaced, and forget those that have neither a file nor any work."""
        run = self.outcome
        successors = {one.path: case_id for one, case_id in run.copies}
        successors |= {seen.input.path: case_id for case_id, seen in run.sightings.items()}
        for case_id, one in self.last_seen.items():
            if case_id in run.sightings or self.entries[case_id].replaced:
                continue
            is_gone = one.path in successors or (one.root.exists() and not one.path.exists())
            if is_gone and not own_files(self.study.folder / self.names[case_id]):
                del self.entries[case_id], self.names[case_id]
            elif one.path in successors:
                self.entries[case_id] = replace(self.entries[case_id], replaced=True)
                run.replaced[case_id] = successors[one.path]

    def _name_by_pseudonym(self) -> None:
        taken = {name.casefold() for name in self.names.values()}
        for case_id, one in self.outcome.sightings.items():
            subject, carried = self.subjects[one.input]
            if self.entries[case_id].subject != subject:
                self.names[case_id] = next_number(subject, taken)
                taken.add(self.names[case_id].casefold())
            self.entries[case_id] = replace(self.entries[case_id], subject=subject, carried=carried)

    def _name_by_path(self) -> None:
        """From the outermost folder that was ever tracked, so that tracking a part of it changes no name."""
        roots = {absolute(root, self.study.folder) for root in {place.root for place in self.study.places.values()}}
        wanted = {}
        for case_id, one in self.outcome.sightings.items():
            if case_id not in self.elsewhere:
                outermost_first = reversed(one.input.path.parents)
                root = next(path for path in outermost_first if path in roots or path == one.input.root)
                self.outcome.sightings[case_id] = one = replace(one, input=replace(one.input, root=root))
                if not is_form_of(self.names.get(case_id, ""), one.input.name):
                    wanted[case_id] = one.input.name
        claimed = {name.casefold() for key, name in wanted.items() if self.insist_on_name and key in self.outcome.new}
        yielding = {key: name for key, name in self.names.items() if name.casefold() in claimed}
        yielding |= {key: f"{self.names[key]} (replaced)" for key in self.outcome.replaced}
        taken = {name.casefold() for key, name in self.names.items() if key not in wanted and key not in yielding}
        for case_id, name in (wanted | yielding).items():
            self.names[case_id] = name = free_name(name, taken)
            taken.add(name.casefold())
            # Files in one folder are taken to be one subject's, and loose files to be one subject each.
            self.entries[case_id] = replace(self.entries[case_id], subject=name.rpartition("/")[0] or name)

    def _follow_subjects(self) -> None:
        """A subject's reference values and pseudonym follow a new name, but not a recording that was misfiled."""
        former = {entry.id: entry.subject for entry in self.study.entries.values()}
        moved = {key: entry for key, entry in self.entries.items() if entry.subject != former.get(key)}
        by_subject = self.study.reference_by == "subject"
        if not moved or not (by_subject or any(entry.pseudonym for entry in moved.values())):
            return
        staying = {
            entry.subject: entry.reference
            for key, entry in self.entries.items()
            if key not in moved and (key in self.outcome.sightings or (key in self.last_seen and self._is_there(key)))
        }
        for key, entry in moved.items():
            if entry.subject in staying or former.get(key) in staying:
                own = {} if former.get(key) in staying else entry.reference
                reference = (staying.get(entry.subject) or own) if by_subject else entry.reference
                self.entries[key] = replace(entry, pseudonym="", reference=reference)

    def _refuse_to_write_among_recordings(self) -> None:
        for case_id, one in self.outcome.sightings.items():
            home: Path = self.study.folder / self.names[case_id]
            if home.is_file() or home == one.input.path:
                raise FileError(self.study.folder, "holds the recordings themselves", ANOTHER_FOLDER)

    def _note(self, case_id: str, one: Sighting) -> None:
        self.entries[case_id] = replace(self.entries[case_id], content=one.content, replaced=False, inherited=False)
        if case_id not in self.elsewhere:
            self.study.places[case_id] = Place.of(one, self.study.folder)

    def _pass_on_exclusions(self, former_names: dict[str, str]) -> None:
        """A file that could not be tracked, and was exported again, is still the recording that was excluded."""
        for case_id, successor in self.outcome.replaced.items():
            case = self.study.case(former_names[case_id])
            if successor in self.outcome.new and case.automatic is None and case.reading and case.status == EXCLUDED:
                files = {path.name: path.read_bytes() for path in case.reading.folder.iterdir() if path.is_file()}
                self.change.write(f"{self.names[successor]}/{READINGS}/{case.reading.folder.name}", files)
