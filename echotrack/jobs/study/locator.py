"""Matches files with a study's cases, by content."""

from collections import defaultdict
from functools import cached_property
from pathlib import Path

from echotrack.errors import FileError, InputError, Remedy
from echotrack.io.datasets import read_calibrated
from echotrack.jobs.study.entries import Entry, absolute
from echotrack.jobs.study.inputs import Input, files_under
from echotrack.jobs.study.register import Register
from echotrack.jobs.study.sightings import FIRST_RELEASE_HASHED_BYTES, Sighting, first_release_digest, sight, stamp_of
from echotrack.measure.measurement import Summary
from echotrack.results.stored import SUMMARY
from echotrack.results.summary import describe_recording, read_json

SHOW_THE_FOLDER = Remedy("show the study the folder that holds it now", "recordings")


class Locator:
    """Good for one revision of the register. It reads no file twice, and none that is as the study last saw it."""

    def __init__(self, register: Register) -> None:
        self._register, self.revision = register, register.revision
        self._by_content = {entry.content: entry for entry in register.entries.values() if entry.content}
        self._contents = {
            place.stamp: entry.content
            for entry in register.entries.values()
            if (place := register.places.get(entry.id)) and place.stamp and not entry.inherited
        }

    def sight(self, one: Input) -> Sighting:
        stamp, size = stamp_of(one)
        if stamp not in self._contents:
            seen = sight(one)
            self._contents[seen.stamp] = seen.content
            return seen
        return Sighting(one, stamp, size, self._contents[stamp])

    def entry_of(self, seen: Sighting) -> Entry | None:
        """The case whose recording this is."""
        if seen.content in self._by_content:
            return self._by_content[seen.content]
        if seen.size <= FIRST_RELEASE_HASHED_BYTES or not self._inherited:
            return None
        entry = self._by_content.get(first_release_digest(seen.input))
        # A copy has another time, and so another hash. Its place and its size in pixels are all that is left to go by.
        name = self._inherited.get(seen.input.path)
        return entry or (self._register.entries[name] if name and self._has_size_of(name, seen.input) else None)

    def source(self, name: str) -> Input:
        """The case's recording: where it was last seen, or anywhere else in the folders that were tracked."""
        register, entry = self._register, self._register.entry(name)
        place = register.places.get(entry.id)
        if place is None:
            raise FileError(register.folder, f"has no key to the recording of {name}", SHOW_THE_FOLDER)
        last_seen = place.input(register.folder)
        here = self.sight(last_seen)
        if self.entry_of(here) is entry or (not entry.content and here.stamp and place.name):
            return last_seen
        for size in [place.size] if place.size else self._by_size:
            for one in self._by_size[size]:
                if self.entry_of(self.sight(one)) is entry:
                    return one
        what = "holds another recording in place of that" if here.content else "no longer holds the recording"
        raise FileError(last_seen.root, f"{what} of {name}", SHOW_THE_FOLDER)

    @cached_property
    def _by_size(self) -> dict[int, list[Input]]:
        found = defaultdict(list)
        for stored in sorted({place.root for place in self._register.places.values()}):
            root = absolute(stored, self._register.folder)
            for one in (Input(root, path) for path in files_under(root)):
                found[stamp_of(one)[1]].append(one)
        return found

    @cached_property
    def _inherited(self) -> dict[Path | None, str]:
        """The names of the cases that are known only by 0.1.0's hash, by their files."""
        register = self._register
        inherited = {name: one.id for name, one in register.entries.items() if one.inherited and not one.replaced}
        places = {name: register.places.get(case_id) for name, case_id in inherited.items()}
        return {place.input(register.folder).path if place else None: name for name, place in places.items()}

    def _has_size_of(self, name: str, one: Input) -> bool:
        try:
            summary = read_json(self._register.folder / name / SUMMARY)
            recording = read_calibrated(self._register.kind, one.source, summary["settings"])
            now: Summary = describe_recording(recording.excerpt(summary["settings"].get("frames")))
        except InputError:
            return False
        return all(now[fact] == summary["recording"][fact] for fact in ("frame_count", "size_px"))
