"""What is handed over holds no file's or folder's name."""

import re
import shutil

import pytest
from command_line import contents, rows_of, run
from released import FIRST_RELEASE, copied
from studies import type_into, with_radius

from echotrack.jobs.study import Study
from echotrack.jobs.study.sightings import name_digest

CLIPS = {"Zzyzx Müller/Quux_4471190.nrrd": 1, "Zzyzx Müller/second.nrrd": 2, "Xylo/Quux.nrrd": 3, "Plugh/Quux.nrrd": 4}
WORDS = ("zzyzx", "müller", "muller", "quux", "4471190", "xylo", "plugh", "scans/", "second.nrrd", "/home")


def leaks(folder, words=WORDS):
    """Pictures are left out of the search: their encoding spells any short word by chance."""
    everything = b"".join(name.encode() + content for name, content in contents(folder).items() if name[-4:] != ".jpg")
    text = re.sub(rb"[A-Za-z0-9+/]{200,}", b"", everything).decode(errors="replace").lower()
    return [word for word in words if word in text]


def test_a_study_with_pseudonyms_holds_no_way_back_and_is_whole_without_its_key(world, tmp_path):
    world.put(CLIPS)
    (world.scans / "Xylo/empty.mp4").touch()
    world.track(subjects="file,subject\nZzyzx Müller,S1\nXylo,S2\nPlugh,S3", report=True)
    world.accept("S1/1")
    assert leaks(world.out, [*WORDS, *map(name_digest, [*CLIPS, "Xylo/empty.mp4"])]) == []
    assert world.study.key_path.parent == world.out.parent
    handed_over = shutil.copytree(world.out, tmp_path / "theirs")
    Study(handed_over).save_reading("S1/2", "B", status="accepted")
    assert run("study", handed_over) == 0
    assert [row["review_status"] for row in rows_of(handed_over / "cohort.csv")][:2] == ["accepted"] * 2


def test_a_study_reviewed_under_real_names_is_shared_with_its_work_and_none_of_them(world, tmp_path):
    world.put(CLIPS)
    world.track()
    first, second, excluded, _ = CLIPS
    world.accept(first, track=with_radius(world.study.track(first), 7))
    world.accept(first, "B", track=with_radius(world.study.track(first), 8), blind=True)
    type_into(world.out / second / "track.csv", 2, x_px="12.5", note="ask Mrs Zzyzx")
    world.exclude(excluded, "Twin of MULLER, see Quux_4471190.nrrd.")
    (world.out / first / "Zzyzx notes.txt").touch()

    assert run("share", world.out, "--out", tmp_path / "copy") == 0
    assert leaks(tmp_path / "copy") == []
    assert sorted(path.name for path in tmp_path.iterdir()) == ["copy", "home"]
    copy, names = (
        Study(tmp_path / "copy"),
        {name: row["pseudonym"] for name, row in world.rows("pseudonyms.csv").items()},
    )
    assert copy.case(names[first]).subject == copy.case(names[second]).subject != copy.case(names[excluded]).subject
    assert [copy.track(names[first], *who).radius_px[0] for who in (["A"], ["B", True])] == [7, 8]
    assert (copy.track(names[second]).x_px[2], copy.case(names[second]).as_tracked.track().x_px[2]) == (12.5, 2)
    withdrawn = copy.case(names[excluded])
    assert (withdrawn.status, withdrawn.reason, withdrawn.result) == ("excluded", "Twin of [name], see [name].", None)
    assert (copy.case(names[first]).result.folder / "report.html").exists()
    assert (copy.folder / "agreement.html").exists()

    assert run("share", world.out, "--out", tmp_path / "copy") == 2
    world.put({"Aaron/new.nrrd": 5})
    world.track()
    assert run("share", world.out, "--out", tmp_path / "later") == 0
    assert names.items() < {name: row["pseudonym"] for name, row in world.rows("pseudonyms.csv").items()}.items()


@pytest.mark.parametrize("has_recordings", [True, False])
def test_a_copy_of_a_released_study_has_none_of_its_old_pages(tmp_path, has_recordings):
    folder = copied(tmp_path, "tee-study", *["scans"] * has_recordings)
    (tmp_path / "key.csv").write_text("file,subject,group\ntheatre-a,A,x\ntheatre-b,B,y\ntheatre-c,C,y\n")
    for page in [*folder.rglob("*.html"), *folder.rglob("*.jpg")]:
        page.write_text("an old page")
    assert run("share", folder, "--out", tmp_path / "copy", "--subjects", tmp_path / "key.csv") == 0
    assert not any(b"an old page" in content for content in contents(tmp_path / "copy").values())
    assert leaks(tmp_path / "copy", ["theatre", "root.seq", "no-spacing", "scans/"]) == []
    assert (tmp_path / "copy/B/1/report.html").exists() == has_recordings
    rows, released = rows_of(tmp_path / "copy/cohort.csv"), rows_of(FIRST_RELEASE / "tee-study/cohort.csv")
    assert [(row["review_status"], row["group"]) for row in rows] == [
        ("accepted", "x"),
        ("unreviewed", "y"),
        ("excluded", ""),
    ]
    assert rows[0]["mean_hinge_circle_diameter_mm"] == released[0]["mean_hinge_circle_diameter_mm"]
    assert Study(tmp_path / "copy").track("B/1").ras_r_mm[0] == 12.5


def test_names_of_short_words_stay_out_of_reasons_and_carried_columns(world, tmp_path):
    world.put({"Wu Li/AB12.nrrd": 1, "p/王伟.nrrd": 2})
    world.track()
    world.exclude("Wu Li/AB12.nrrd", "WU LI withdrew (ab12), as did 王伟.")
    table = "file,subject,clip,source,weeks\nWu Li,S1,,,12\np,S2,王伟,D:\\AB12.nrrd,21\n"
    (tmp_path / "key.csv").write_text(table, encoding="utf-8")
    assert run("share", world.out, "--out", tmp_path / "copy", "--subjects", tmp_path / "key.csv") == 0
    assert leaks(tmp_path / "copy", ["wu li", "(ab12", "ab12.", "王伟"]) == []
    excluded, other = rows_of(tmp_path / "copy/cohort.csv")
    assert (excluded["exclusion_reason"], other["weeks"]) == ("[name] [name] withdrew [name], as did [name].", "21")


def test_a_misfiled_recording_is_shared_under_its_true_subject_once_it_is_moved(world, tmp_path):
    world.put({"p/a.nrrd": 1, "p/b.nrrd": 2, "q/a.nrrd": 3, "r/a.nrrd": 4})
    subjects = []
    for copy, moves in (("first", {}), ("second", {"p/b.nrrd": "q/b.nrrd", "r": "renamed"})):
        for source, target in moves.items():
            (world.scans / source).rename(world.scans / target)
        world.track()
        assert run("share", world.out, "--out", tmp_path / copy) == 0
        subjects.append([row["pseudonym"].split("/")[0] for row in world.rows("pseudonyms.csv").values()])
    p, _, q, r = subjects[0]
    assert subjects[1] == [p, q, q, r]
