import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from command_line import rows_of, run, small_phantom

from echotrack import InputError
from echotrack.io.datasets import write_sequence
from echotrack.jobs.cohort import refresh_pages, track_study
from echotrack.jobs.study.study import Study


@pytest.fixture(scope="module")
def tracked(tmp_path_factory):
    folder, cine = tmp_path_factory.mktemp("tracked"), small_phantom("fetal")[0]
    write_sequence(folder / "scans" / "a.nrrd", cine)
    write_sequence(folder / "scans" / "b.nrrd", replace(cine, frames=np.zeros_like(cine.frames)))
    (folder / "scans" / "c.mp4").touch()
    assert len(track_study("fetal", [folder / "scans"], folder / "out", threads=1, report=False)) == 1
    return folder


@pytest.fixture
def study(tracked, tmp_path):
    """Moved together with its recordings."""
    return Study(shutil.copytree(tracked, tmp_path / "moved") / "out")


def table(study, name="cohort.csv"):
    return {row["recording"]: row for row in rows_of(study.folder / name)}


def with_radius(track, radius_px):
    return replace(track, radius_px=np.full(len(track), radius_px), anchored=np.full(len(track), "radius", object))


def test_the_doubtful_come_first_and_reviewing_keeps_the_order(study):
    study.save_reading("b.nrrd", "Reader A", track=small_phantom("fetal")[1], status="accepted")
    assert [case.name for case in study.cases()] == ["c.mp4", "b.nrrd", "a.nrrd"]


def test_the_table_follows_a_correction_and_the_automatic_result_is_kept(study):
    automatic = (study.folder / "a.nrrd" / "track.csv").read_bytes()
    study.save_reading("a.nrrd", "Reader A", track=with_radius(study.track("a.nrrd"), 33))
    assert table(study)["a.nrrd"]["review_status"] == "in progress"
    Study(study.folder).save_reading("a.nrrd", " reader a", status="accepted")
    row = table(study)["a.nrrd"]
    assert (row["review_status"], row["tracking_radius_px"], row["anchor_count"]) == ("accepted", "33", "36")
    assert (study.folder / "a.nrrd" / "track.csv").read_bytes() == automatic
    (case,) = study.accepted_cases()
    cine, track = case.load()
    assert (len(cine.frames), track.radius_px[0], len(study.case("a.nrrd").readings)) == (36, 33, 1)


def test_an_excluded_case_keeps_its_row_and_reason_but_no_measurement(study):
    assert "a.nrrd" in table(study, "beats.csv")
    with pytest.raises(InputError, match="reason"):
        study.save_reading("a.nrrd", "A", status="excluded")
    with pytest.raises(InputError, match="no track"):
        study.save_reading("c.mp4", "A", status="accepted")
    for name in ("a.nrrd", "c.mp4"):
        study.save_reading(name, "A", status="excluded", reason="=shadow")
        assert [table(study)[name][key] for key in ("exclusion_reason", "heart_rate_bpm")] == ["'=shadow", ""]
    assert (table(study, "beats.csv"), study.accepted_cases()) == ({}, [])


def test_a_blind_reading_sees_no_earlier_track_and_is_paired_with_the_others(study, tmp_path):
    track = study.track("a.nrrd")
    study.save_reading("a.nrrd", "A", track=with_radius(track, 30), status="accepted")
    assert study.track("a.nrrd", "B").radius_px[0] == 30
    assert study.track("a.nrrd", "A", blind=True) is None
    study.save_reading("a.nrrd", "B", track=with_radius(track, 32), status="accepted", blind=True)
    assert (table(study)["a.nrrd"]["observer"], study.track("a.nrrd", "B", blind=True).radius_px[0]) == ("A", 32)
    assert run("study", study.folder, "--pairs", tmp_path / "pairs.csv") == 0
    pairs = [
        list(row.values())[3:] for row in rows_of(tmp_path / "pairs.csv") if row["measurement"] == "tracking_radius_px"
    ]
    assert [pair[:2] for pair in pairs] == [["automatic", "A"], ["automatic", "B (blind)"], ["A", "B (blind)"]]
    assert pairs[2][2:] == ["30", "32", "2"]


def test_a_track_edited_in_a_spreadsheet_reaches_the_table_and_an_edited_table_is_set_aside(study):
    with_radius(study.track("a.nrrd"), 35).save(study.folder / "a.nrrd" / "track.csv")
    (study.folder / "cohort.csv").write_text("my own notes")
    refresh_pages(study.folder)
    study.write_tables()
    assert table(study)["a.nrrd"]["tracking_radius_px"] == "35"
    assert [path.read_text() for path in study.folder.glob("cohort-edited*")] == ["my own notes"]


def test_readings_outlive_overwrite_unless_the_recording_is_another(study):
    scans = study.folder.with_name("scans")
    study.save_reading("a.nrrd", "A", status="accepted")
    track_study("fetal", [scans / "a.nrrd"], study.folder, {"seed": 1}, overwrite=True, report=False)
    assert table(study)["a.nrrd"]["review_status"] == "accepted"
    shutil.copy(scans / "b.nrrd", scans / "a.nrrd")
    track_study("fetal", [scans / "a.nrrd"], study.folder, overwrite=True, report=False)
    assert (table(study)["a.nrrd"]["review_status"], len(table(study))) == ("unreviewed", 3)


def test_a_kept_result_stays_with_its_own_recording_when_another_has_the_same_name(study, tmp_path):
    scans = study.folder.with_name("scans")
    (tmp_path / "others").mkdir()
    shutil.copy(scans / "b.nrrd", tmp_path / "others" / "a.nrrd")
    (problem,) = track_study("fetal", [tmp_path / "others"], study.folder, report=False)
    assert "allow it to be replaced" in str(problem)
    assert Study(study.folder).source("a.nrrd") == scans / "a.nrrd"


def test_reviewing_needs_only_what_slicer_ships(study):
    code = f"""
import sys
sys.modules.update(dict.fromkeys(["numba", "cv2", "nrrd", "nibabel", "jinja2", "matplotlib", "tqdm"]))
from echotrack.jobs.study.study import Study
Study({str(study.folder)!r}).save_reading("a.nrrd", "A", status="accepted")
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    assert table(study)["a.nrrd"]["review_status"] == "accepted"


def test_a_tee_study_has_slicerhearts_landmark_table_and_follows_the_chosen_frames(tmp_path):
    volumes, truth = small_phantom("tee")
    write_sequence(tmp_path / "a.nrrd", volumes)
    truth.rows(truth.frame == 0).all_anchored().save(tmp_path / "a.nrrd.anchors.csv")
    assert run("tee", "track", tmp_path / "a.nrrd", "--out", tmp_path / "out", "--mid-systole", 3, "--no-report") == 0
    study = Study(tmp_path / "out")
    assert table(study)["a.nrrd"]["mid_systole_frame"] == "3"
    study.save_reading("a.nrrd", "A", track=truth, key_frames={"end_diastole": 0, "mid_systole": 2, "end_systole": 4})
    row = rows_of(study.folder / "landmarks.csv")[6]
    assert list(row.items())[:5] == [
        ("Filename", "a.nrrd"),
        ("Phase", "MS"),
        ("Valve", "aortic"),
        ("FrameNumber", "2"),
        ("LandmarkLabel", "left"),
    ]
    assert [float(row[f"Landmark{axis}"]) for axis in "RAS"] == pytest.approx(truth.ras_mm[6])
