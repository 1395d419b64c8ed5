"""Reviewing a study, and the tables that follow from it."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from command_line import rows_of, run, small_phantom
from studies import FRAMES, track_of, with_radius

from echotrack import InputError
from echotrack.io.datasets import write_sequence
from echotrack.jobs.study import Study


@pytest.fixture
def study(world):
    world.put({"a.nrrd": 1, "b.nrrd": 2})
    (world.scans / "c.mp4").touch()
    assert len(world.track()) == 1
    return world.study


def test_the_doubtful_come_first_and_reviewing_keeps_the_order(world, study):
    study.save_reading("a.nrrd", "A", track=replace(track_of(1), confidence=np.zeros(FRAMES)), status="accepted")
    assert [(case.name, case.doubtful) for case in study.cases()] == [
        ("c.mp4", True),
        ("a.nrrd", False),
        ("b.nrrd", False),
    ]


def test_the_table_follows_a_correction_and_the_automatic_result_is_kept(world, study):
    automatic = (study.folder / "a.nrrd" / "track.csv").read_bytes()
    study.save_reading("a.nrrd", "Reader A", track=with_radius(study.track("a.nrrd"), 33))
    assert world.statuses()["a.nrrd"] == "in progress"
    world.accept("a.nrrd", " reader a")
    row = world.rows()["a.nrrd"]
    assert (row["review_status"], row["tracking_radius_px"], row["anchor_count"]) == ("accepted", "33", "6")
    assert (study.folder / "a.nrrd" / "track.csv").read_bytes() == automatic
    (case,) = study.accepted_cases()
    cine, track = case.load()
    assert (len(cine.frames), track.radius_px[0], len(study.case("a.nrrd").readings)) == (6, 33, 1)


def test_an_excluded_case_keeps_its_row_and_reason_but_no_measurement(world, study):
    beating = replace(track_of(1), phase_rad=np.arange(FRAMES) * np.pi / 2 % (2 * np.pi))
    study.save_reading("a.nrrd", "A", track=beating)
    assert "a.nrrd" in world.rows("beats.csv")
    with pytest.raises(InputError, match="reason"):
        study.save_reading("a.nrrd", "A", status="excluded")
    with pytest.raises(InputError, match="no track"):
        study.save_reading("c.mp4", "A", status="accepted")
    for name in ("a.nrrd", "c.mp4"):
        study.save_reading(name, "A", status="excluded", reason="=shadow")
        assert [world.rows()[name][key] for key in ("exclusion_reason", "heart_rate_bpm")] == ["'=shadow", ""]
    assert (world.rows("beats.csv"), study.accepted_cases()) == ({}, [])


def test_a_blind_reading_sees_no_earlier_track_and_is_paired_with_the_others(world, study, tmp_path):
    track = study.track("a.nrrd")
    study.save_reading("a.nrrd", "A", track=with_radius(track, 30), status="accepted")
    assert study.track("a.nrrd", "B").radius_px[0] == 30
    assert study.track("a.nrrd", "A", blind=True) is None
    study.save_reading("a.nrrd", "B", track=with_radius(track, 32), status="accepted", blind=True)
    assert (world.rows()["a.nrrd"]["observer"], study.track("a.nrrd", "B", blind=True).radius_px[0]) == ("A", 32)
    study.export_pairs(tmp_path / "pairs.csv")
    pairs = [
        list(row.values())[3:] for row in rows_of(tmp_path / "pairs.csv") if row["measurement"] == "tracking_radius_px"
    ]
    assert [pair[:2] for pair in pairs] == [["automatic", "A"], ["automatic", "B (blind)"], ["A", "B (blind)"]]
    assert pairs[2][2:] == ["30", "32", "2"]


def test_an_edited_table_is_set_aside_once(world, study):
    study.save_reading("a.nrrd", "A")
    (study.folder / "cohort.csv").write_text("my own notes")
    study.save_reading("b.nrrd", "A")
    world.study.write_tables()
    assert world.statuses()["b.nrrd"] == "in progress"
    assert [path.read_text() for path in study.folder.glob("*-edited*")] == ["my own notes"]


def test_the_tables_after_each_save_are_those_of_a_fresh_start_whoever_else_saves(world, study):
    tables = ("cohort.csv", "by-subject.csv", "beats.csv", "dictionary.csv")
    study.save_reading("a.nrrd", "A")
    world.exclude("b.nrrd")
    with study.batch():
        study.save_reading("c.mp4", "A", status="excluded", reason="empty")
    for radius_px in (4, 5):
        study.save_reading("a.nrrd", "A", track=with_radius(track_of(1), radius_px), status="accepted")
    saved = [world.rows(name) for name in tables]
    world.study.write_tables()
    assert saved == [world.rows(name) for name in tables]
    assert list(world.statuses().values()) == ["accepted", "excluded", "excluded"]


def test_the_table_by_subject_averages_accepted_recordings_and_carries_the_users_columns(world):
    world.put({"Doe_Jane/1.nrrd": 10, "Doe_Jane/2.nrrd": 20, "Doe_Jane/3.nrrd": 90, "Roe/1.nrrd": 30, "Poe/1.nrrd": 40})
    table = """File;Subject;Gestational age;Group;z-score;Code;Method;Who;Date of birth;Scan
        Doe_Jane;S1;20,5;=case;-1,5;007;a;Jane D.;1990-01-01;x
        Roe;S2;31;control;0,25;012;b;R.;1991-01-01;1.nrrd
        Poe;S3;;control;;013;b;P.;1992-01-01;x"""
    world.track(subjects=table)
    assert [notice.split("`")[1] for notice in world.notices] == ["who", "date_of_birth", "scan"]
    world.accept("S1/1")
    world.accept("S1/2", track=replace(track_of(20), view=np.full(FRAMES, "3V", object)))
    world.exclude("S3/1")
    columns = ("recordings", "accepted", "excluded", "measured", "based_on", "views_seen", "tracking_radius_px")
    rows = world.rows("by-subject.csv")
    assert [[row[name] for name in columns] for row in rows.values()] == [
        ["3", "2", "0", "2", "accepted", "4C, 3V", "4.5"],
        ["1", "0", "0", "1", "not yet accepted", "4C", "6"],
        ["1", "0", "1", "0", "", "", ""],
    ]
    carried = {"gestational_age": "20.5", "group": "'=case", "z_score": "-1.5", "code": "007", "subject_method": "a"}
    for row in (rows["S1"], world.rows()["S1/3"]):
        assert dict(list(row.items())[-5:]) == carried


def test_a_carried_number_is_read_by_the_decimal_mark_of_the_whole_table(world):
    world.put({"p/1.nrrd": 1})
    world.track(subjects="file;subject;scanned;weeks;grams\np;S1;03.02.2026;28,5;1.250")
    assert list(world.rows()["S1/1"].values())[-3:] == ["03.02.2026", "28.5", "1250"]


def assert_dictionary_is_whole(study):
    defined = {(row["table"], row["column"]): row for row in rows_of(study.folder / "dictionary.csv")}
    for table in ("cohort.csv", "by-subject.csv"):
        for column in rows_of(study.folder / table)[0]:
            assert defined[table, column]["title"]
            assert defined[table, column]["definition"], column
    return defined


def test_the_dictionary_defines_every_column(study):
    assert assert_dictionary_is_whole(study)["cohort.csv", "heart_rate_bpm"]["unit"] == "bpm"


def test_reviewing_needs_only_what_slicer_ships(world, study):
    code = f"""
import sys
sys.modules.update(dict.fromkeys(["numba", "cv2", "av", "nrrd", "nibabel", "jinja2", "matplotlib", "tqdm"]))
from echotrack.jobs.study import Study
Study({str(study.folder)!r}).save_reading("a.nrrd", "A", status="accepted")
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    assert world.statuses()["a.nrrd"] == "accepted"


def test_a_tee_study_keeps_an_exclusion_for_want_of_spacing_and_has_slicerhearts_table(tmp_path):
    volumes, truth = small_phantom("tee")
    write_sequence(tmp_path / "scans/a.nrrd", replace(volumes, ijk_to_ras=np.eye(4)))
    command = ("tee", "track", tmp_path / "scans", "--out", tmp_path / "out", "--mid-systole", 3, "--no-report")
    assert run(*command) == 2
    study = Study(tmp_path / "out")
    study.save_reading("a.nrrd", "A", status="excluded", reason="consent withdrawn")
    assert run(*command, "--spacing", *volumes.spacing_mm) == 0
    assert [(case.status, case.summary["mid_systole_frame"]) for case in study.cases()] == [("excluded", 3)]

    key_frames = {"end_diastole": 0, "mid_systole": 2, "end_systole": 4}
    study.save_reading("a.nrrd", "A", track=truth, key_frames=key_frames, status="accepted")
    row = rows_of(study.folder / "landmarks.csv")[6]
    assert list(row.items())[:5] == [
        ("Filename", "a.nrrd"),
        ("Phase", "MS"),
        ("Valve", "aortic"),
        ("FrameNumber", "2"),
        ("LandmarkLabel", "left"),
    ]
    assert [float(row[f"Landmark{axis}"]) for axis in "RAS"] == pytest.approx(truth.ras_mm[6])
    assert_dictionary_is_whole(study)
