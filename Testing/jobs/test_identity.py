"""A case is its recording's content, whatever its name, folder or dates."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from command_line import contents, run
from studies import clip, type_into, with_radius

from echotrack import InputError
from echotrack.io.datasets import write_sequence
from echotrack.jobs.cohort import track_study
from echotrack.jobs.study import Study, sightings

CLIPS = {"p/a.nrrd": 1, "p/b.nrrd": 2, "q/a.nrrd": 3}
SUBJECTS = "file,subject\np,S1\nq,S2\n"


@pytest.fixture
def reviewed(world):
    world.put(CLIPS)
    world.track()
    world.accept("p/a.nrrd")
    world.exclude("p/b.nrrd")
    return world


def test_a_copy_with_new_file_times_needs_no_work_even_with_overwrite(reviewed):
    statuses = reviewed.statuses()
    reviewed.home = shutil.copytree(reviewed.home, reviewed.home.with_name("copy"), copy_function=shutil.copyfile)
    os.utime(reviewed.scans / "p/a.nrrd", (1e9, 1e9))
    outcomes = []
    assert reviewed.track(overwrite=True, on_outcome=lambda name, outcome: outcomes.append(outcome.files)) == []
    assert (outcomes, reviewed.statuses()) == ([{}] * 3, statuses)


def test_resuming_reads_no_recording_again(reviewed, monkeypatch):
    monkeypatch.setattr(sightings, "_digest", None)
    assert reviewed.track() == []


def test_the_work_follows_a_renamed_folder_and_swapped_files(reviewed):
    (reviewed.scans / "p").rename(reviewed.scans / "r")
    assert reviewed.study.source("p/a.nrrd") == reviewed.scans / "r/a.nrrd"
    reviewed.put({"r/a.nrrd": 2, "r/b.nrrd": 1})
    assert reviewed.track() == []
    assert reviewed.statuses() == {"q/a.nrrd": "unreviewed", "r/a.nrrd": "excluded", "r/b.nrrd": "accepted"}
    assert (reviewed.rows()["r/b.nrrd"]["subject"], reviewed.study.track("r/b.nrrd").x_px[0]) == ("r", 1)
    assert not (reviewed.out / "p").exists()


def test_a_sub_folder_then_its_parent_then_the_sub_folder(world):
    world.put(CLIPS)
    world.track("p")
    world.exclude("b.nrrd")
    world.track()
    world.put({"p/c.nrrd": 4})
    world.track("p")
    assert list(world.statuses().items()) == [
        ("p/a.nrrd", "unreviewed"),
        ("p/b.nrrd", "excluded"),
        ("p/c.nrrd", "unreviewed"),
        ("q/a.nrrd", "unreviewed"),
    ]


def test_a_corrected_pseudonym_takes_the_work_along_and_leaves_no_trace(world):
    world.put(CLIPS)
    world.track(subjects=SUBJECTS.replace("S2", "Zzyzx"))
    world.accept("Zzyzx/1")
    assert run("study", world.out) == 0
    world.exclude("Zzyzx/1")
    world.track(subjects=SUBJECTS.replace("S2", "S1"))
    assert world.statuses() == {"S1/1": "unreviewed", "S1/2": "unreviewed", "S1/3": "excluded"}
    assert not any(b"Zzyzx" in name.encode() + content for name, content in contents(world.out).items())


def test_two_files_of_one_recording_count_once(reviewed):
    reviewed.put({"a copy.nrrd": 2})
    for inputs in ([], ["a copy.nrrd"]):
        reviewed.track(*inputs)
        assert list(reviewed.statuses()) == list(CLIPS)
        assert "a copy.nrrd is the same recording as p/b.nrrd" in reviewed.notices.pop()


@pytest.mark.parametrize("broken", [b"", b"NRRD0005\n"])
def test_the_exclusion_of_a_file_that_failed_outlasts_its_repair(world, broken):
    world.put(CLIPS)
    (world.scans / "q/a.nrrd").write_bytes(broken)
    assert len(world.track()) == 1
    world.exclude("q/a.nrrd")
    world.put(CLIPS)
    assert world.track() == []
    assert world.statuses()["q/a.nrrd"] == "excluded"


def test_an_empty_file_left_where_a_recording_was_is_not_taken_for_it(reviewed):
    (reviewed.scans / "p/b.nrrd").rename(reviewed.scans / "q/b.nrrd")
    (reviewed.scans / "p/b.nrrd").touch()
    assert len(reviewed.track()) == 1
    assert [reviewed.statuses()[name] for name in ("p/b.nrrd", "q/b.nrrd")] == ["unreviewed", "excluded"]


def test_only_a_verdict_lifts_an_exclusion(reviewed):
    track = reviewed.study.track("p/b.nrrd")
    for observer in ("A", "B"):
        reviewed.study.save_reading("p/b.nrrd", observer, track=with_radius(track, 5))
        assert reviewed.rows()["p/b.nrrd"]["exclusion_reason"] == "consent withdrawn"
    (reviewed.out / "p/b.nrrd/track.csv").write_text("frame,x_px,y_px\n0,oops,1\n")
    reviewed.study.write_tables()
    assert reviewed.statuses()["p/b.nrrd"] == "excluded"
    reviewed.accept("p/b.nrrd", "B")
    assert reviewed.statuses()["p/b.nrrd"] == "accepted"


def test_a_replaced_recording_is_never_paired_with_the_old_track(reviewed):
    reviewed.put({"p/a.nrrd": 9})
    with pytest.raises(InputError, match="holds another recording in place of that of p/a"):
        reviewed.study.accepted_cases()
    assert reviewed.track() == []
    old = reviewed.rows()["p/a.nrrd (replaced)"]
    assert (old["review_status"], old["tracking_radius_px"], reviewed.study.accepted_cases()) == ("accepted", "", [])
    assert (reviewed.statuses()["p/a.nrrd"], reviewed.study.track("p/a.nrrd").x_px[0]) == ("unreviewed", 9)

    reviewed.put({"p/found again.nrrd": 1})
    reviewed.track()
    ((cine, track),) = (case.load() for case in reviewed.study.accepted_cases())
    assert (cine.frames[0][0, 0], track.x_px[0], len(reviewed.rows())) == (1, 1, 4)


def test_overwrite_drops_a_replaced_result_only_if_no_one_has_worked_on_it(reviewed):
    reviewed.put({"p/a.nrrd": 8, "q/a.nrrd": 9})
    reviewed.track(overwrite=True)
    assert list(reviewed.rows()) == ["p/a.nrrd", "p/a.nrrd (replaced)", "p/b.nrrd", "q/a.nrrd"]


def test_a_lone_recording_with_overwrite_gets_its_own_name_and_the_other_is_kept(world):
    world.put(CLIPS)
    world.track("p/a.nrrd")
    world.track("q/a.nrrd", overwrite=True)
    assert [world.study.track(name).x_px[0] for name in ("a.nrrd", "a.nrrd (2)")] == [3, 1]


@pytest.mark.parametrize(("subjects", "names"), [(None, ["p/IM1", "p/IM1 (2)"]), ("file,subject\np,S", ["S/1", "S/2"])])
def test_two_visits_with_the_same_names_are_two_cases(world, subjects, names):
    world.put({"first/p/IM1": 1, "second/p/IM1": 2})
    for visit in ("first", "second", "first"):
        assert world.track(visit, subjects=subjects) == []
    assert {name: world.study.track(name).x_px[0] for name in world.rows()} == dict(zip(names, (1, 2), strict=True))


def test_runs_at_once_and_an_open_review_lose_nothing(world):
    world.put({f"{visit}/p/IM{number}": 10 * visit + number for visit in range(5) for number in range(3)})
    world.track("0", subjects="file,subject\np,S")
    review, table = world.study, world.home / "subjects.csv"
    review.save_reading("S/1", "A")
    with ThreadPoolExecutor(4) as pool:
        how = {"subjects": table, "report": False}
        runs = [pool.submit(track_study, "fetal", [world.scans / str(n)], world.out, **how) for n in range(1, 5)]
        assert [one.result() for one in runs] == [[]] * 4
    review.save_reading("S/1", "A", status="accepted")
    assert len({world.study.track(name).x_px[0] for name in world.rows()}) == len(world.rows()) == 15


def test_overwrite_for_one_cases_anchors_keeps_every_hand_edit(reviewed):
    for name in ("p/a.nrrd", "q/a.nrrd"):
        type_into(reviewed.out / name / "track.csv", 2, x_px="12.5", note="mine")
    typed = contents(reviewed.out / "p/a.nrrd")["track.csv"], contents(reviewed.out / "q/a.nrrd")["track.csv"]
    (reviewed.scans / "q/a.nrrd.anchors.csv").write_text("frame,orientation_deg\n4,45\n")
    assert reviewed.track(overwrite=True) == []
    assert (reviewed.out / "p/a.nrrd/track.csv").read_bytes() == typed[0]
    assert (reviewed.out / "q/a.nrrd/track-edited-1.csv").read_bytes() == typed[1]
    track = reviewed.study.track("q/a.nrrd")
    assert (track.x_px[2], track.anchored[2], track.orientation_deg[4]) == (12.5, "centre", 45)


def test_a_hand_edit_joins_the_reading_and_a_later_correction_outranks_it(reviewed):
    name, table = "q/a.nrrd", reviewed.out / "q/a.nrrd/track.csv"
    open_in_slicer = with_radius(reviewed.study.track(name), 7)
    type_into(table, 2, x_px="12.5")
    reviewed.accept(name, track=open_in_slicer)
    type_into(table, 3, view="LVOT")
    reviewed.study.write_tables()
    row, track = reviewed.rows()[name], reviewed.study.accepted_cases()[-1].load()[1]
    assert (row["views_seen"], row["tracking_radius_px"], row["hand_edited"]) == ("4C, LVOT", "7", "1")
    assert (track.x_px[2], track.view[3]) == (12.5, "LVOT")

    track.x_px[2] = 11
    reviewed.accept(name, track=track)
    assert (reviewed.study.track(name).x_px[2], reviewed.study.track(name).view[3]) == (11, "LVOT")


def test_an_edit_that_cannot_be_read_or_carried_over_is_kept_and_said(reviewed):
    type_into(reviewed.out / "q/a.nrrd/track.csv", 2, x_px="twelve")
    (problem,) = reviewed.track(overwrite=True)
    assert "cannot be read, and is kept" in problem
    assert "line 4" in reviewed.rows()["q/a.nrrd"]["problem"]
    assert b"twelve" in (reviewed.out / "q/a.nrrd/track.csv").read_bytes()


def test_a_reading_edited_by_hand_is_followed_and_set_aside_before_it_is_saved_over(reviewed):
    (table,) = reviewed.out.glob("p/a.nrrd/readings/*/track.csv")
    earlier = reviewed.study.track("p/a.nrrd")
    type_into(table, 1, x_px="4.25")
    assert reviewed.study.track("p/a.nrrd").x_px[1] == 4.25
    reviewed.accept("p/a.nrrd", track=earlier)
    assert b"4.25" in table.with_name("track-edited-1.csv").read_bytes()


def test_results_among_the_recordings_are_not_recordings_and_links_are_followed(world, tmp_path):
    world.put(CLIPS)
    write_sequence(tmp_path / "elsewhere/a.nrrd", clip(7))
    for name, target in {"linked": tmp_path / "elsewhere", "circle": world.scans, "unmounted": "/no/such"}.items():
        (world.scans / name).symlink_to(target)
    out = world.scans / "results"
    track_study("fetal", [world.scans], out, notify=world.notices.append)
    (out / "p/a.nrrd/track.csv").unlink()
    (out / "p/a.nrrd/record.json").unlink()
    track_study("fetal", [world.scans], out, report=False)
    assert sorted(Study(out).entries) == ["linked/a.nrrd", *CLIPS]
    assert world.notices == [f"{world.scans / 'unmounted'} is a link to nothing, and is passed over."]


def test_a_study_that_was_moved_alone_is_shown_its_recordings(world, tmp_path, capfd):
    world.put(CLIPS)
    world.track(subjects=SUBJECTS)
    moved = shutil.move(world.out, tmp_path / "moved")
    with pytest.raises(InputError, match="no key"):
        Study(moved).source("S2/1")
    assert run("study", moved, "--recordings", world.scans) == 0
    assert "holds 3 of the study's 3" in capfd.readouterr().out
    assert Study(moved).source("S2/1") == world.scans / "q/a.nrrd"


@pytest.mark.parametrize("verdicts", ["A B", "B A B"])
def test_a_blind_reader_never_lifts_another_blind_readers_exclusion(reviewed, verdicts):
    name = "q/a.nrrd"
    for observer in verdicts.split():
        how = {"status": "accepted"} if observer == "A" else {"status": "excluded", "reason": "consent withdrawn"}
        reviewed.study.save_reading(name, observer, track=reviewed.study.track(name), blind=True, **how)
    assert reviewed.statuses()[name] == "excluded"
