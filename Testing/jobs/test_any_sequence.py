"""Whatever is done to a study, in whatever order, every verdict and edit is kept and each recording counts once."""

import os
import random
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest
from studies import FRAMES, type_into, with_radius

import echotrack

STEPS = 30
FOLDERS = ("p", "q", "r", "p/deeper")


class Killed(BaseException):
    pass


class Researcher:
    """Acts at random, and remembers by each clip's number what should be true."""

    def __init__(self, world, seed, monkeypatch):
        self.world, self.random, self.monkeypatch = world, random.Random(seed), monkeypatch
        self.numbers, self.serial = count(1), count()
        self.pseudonyms = dict.fromkeys(FOLDERS, "S0") if seed % 2 else None
        self.files, self.tracked, self.verdicts, self.radii, self.typed = {}, set(), {}, {}, {}
        for _ in range(3):
            self.add()
        self.track_all()
        self.worklist = world.study  # stays open, whatever else happens

    def add(self):
        self._put(self._free_path())

    def replace(self):
        self._put(self.random.choice(sorted(self.files)))

    def duplicate(self):
        self._put(self._free_path(), self.random.choice(sorted(self.files.values())))

    def rename(self):
        source, target = self.random.choice(sorted(self.files)), self._free_path()
        (self.world.scans / target).parent.mkdir(parents=True, exist_ok=True)
        (self.world.scans / source).rename(self.world.scans / target)
        self.files[target] = self.files.pop(source)

    def swap(self):
        first, second = self.random.sample(sorted(self.files), 2)
        for path, number in ((first, self.files[second]), (second, self.files[first])):
            self._put(path, number)

    def correct_a_pseudonym(self):
        if self.pseudonyms:
            self.pseudonyms[self.random.choice(FOLDERS)] = f"S{self.random.randrange(3)}"

    def copy(self):
        target = self.world.home.with_name(f"copy-{next(self.serial)}")
        self.world.home = shutil.copytree(self.world.home, target, copy_function=shutil.copyfile)
        self.worklist = self.world.study

    def track_all(self, **how):
        self._track("", **how)
        self.tracked |= set(self.files.values())

    def track_a_part(self):
        part = self.random.choice(sorted(self.files))
        self._track(self.random.choice([part, Path(part).parent]))

    def overwrite(self):
        anchors = self.world.scans / f"{self.random.choice(sorted(self.files))}.anchors.csv"
        anchors.write_text(f"frame,orientation_deg\n0,{self.random.randrange(360)}\n")
        self.track_all(overwrite=True, options={"seed": self.random.randrange(2)})

    def review(self):
        number, name = self._any_case()
        status, radius = self.random.choice(["accepted", "excluded"]), self.random.choice([None, 5, 6])
        track = radius and with_radius(self.worklist.track(name, "A"), radius)
        self.worklist.save_reading(name, "A", track=track, status=status, reason="why")
        self.verdicts[number] = status
        self.radii |= {number: radius} if radius else {}
        assert len(self.world.rows()) == len(self.world.study.entries)

    def edit(self):
        (number, name), frame = self._any_case(), self.random.randrange(FRAMES)
        view = self.typed.setdefault(number, {})[frame] = f"view{next(self.serial)}"
        type_into(self.world.out / name / "track.csv", frame, view=view)

    def kill(self):
        """Leave the disk exactly as it is at one of a run's renames, which are what make anything visible."""
        home, left, replace = self.world.home, iter(range(self.random.randrange(25))), os.replace
        frozen = home.with_name(f"killed-{next(self.serial)}")

        def replace_until_killed(source, target):
            if next(left, None) is None:
                if not frozen.exists():
                    shutil.copytree(home, frozen)
                raise Killed
            return replace(source, target)

        self.random.choice([self.rename, self.swap, self.correct_a_pseudonym, self.add])()
        with self.monkeypatch.context() as patch, suppress(Killed):
            patch.setattr(os, "replace", replace_until_killed)
            self._track("", overwrite=True, options={"seed": self.random.randrange(2)})
        self.world.home = frozen if frozen.exists() else home
        self.worklist = self.world.study

    def check(self):
        study, names = self.world.study, self._names()
        assert names.keys() >= self.verdicts.keys() | self.typed.keys()
        for number, name in names.items():
            case, typed = study.case(name), self.typed.get(number, {})
            track = case.track
            assert case.status == self.verdicts.get(number, "unreviewed")
            assert list(track.view) == [typed.get(frame, "4C") for frame in range(FRAMES)]
            assert track.radius_px[0] == self.radii.get(number, 3 + number / 10)
            assert bool(case.typed) == bool(typed)
            with suppress(echotrack.InputError):
                assert echotrack.read_cine(study.source(name)).frames[0][0, 0] == number

    def check_the_table(self):
        self.track_all(overwrite=True)
        self.check()
        rows, names = self.world.rows(), self._names()
        for number in set(self.files.values()):
            row = rows[names[number]]
            assert (row["problem"], row["review_status"]) == ("", self.verdicts.get(number, "unreviewed"))
            assert self.world.study.source(names[number]).exists()
        assert len(rows) == len(self.world.study.entries)
        assert not list(self.world.out.glob("*-edited-*"))

    def _names(self):
        cases = [case for case in self.world.study.cases() if case.automatic]
        names = {int(case.automatic.track().x_px[0]): case.name for case in cases}
        assert len(names) == len(cases), "a recording is counted twice"
        return names

    def _any_case(self):
        self.worklist.refresh()
        return self.random.choice(sorted(self._names().items()))

    def _track(self, part, **how):
        rows = [f"{folder},{subject}" for folder, subject in (self.pseudonyms or {}).items()]
        subjects = "\n".join(["file,subject", *rows]) if rows else None
        for problem in self.world.track(part, subjects=subjects, **how):
            assert "allow it to be replaced" in problem

    def _free_path(self):
        paths = [f"{folder}/IM{number}.nrrd" for folder in FOLDERS for number in range(6)]
        return self.random.choice([path for path in paths if path not in self.files])

    def _put(self, path, number=None):
        self.files[path] = number or next(self.numbers)
        self.world.put({path: self.files[path]})


ACTS = "add replace duplicate rename swap correct_a_pseudonym copy track_all track_a_part overwrite"
ACTS += " review review review edit edit kill kill kill"


@pytest.mark.parametrize("seed", range(6))
def test_any_sequence_of_steps(world, monkeypatch, seed):
    researcher = Researcher(world, seed, monkeypatch)
    for act in researcher.random.choices(ACTS.split(), k=STEPS):
        print(act)
        getattr(researcher, act)()
        researcher.check()
    researcher.check_the_table()
