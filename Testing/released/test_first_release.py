"""What 0.1.0 stored opens whole, and the work goes on. Its scenes are in modules/test_released_scenes.py."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from command_line import contents, rows_of, run

import echotrack
from echotrack.io.datasets import add_case, read_dataset
from echotrack.jobs.study import Study
from released import FIRST_RELEASE, assert_holds, assert_keeps, copied

SCANS = {"fetal": "scans/fetal/ward-a/IM0001.seq.nrrd", "tee": "scans/tee/theatre-a/root.seq.nrrd"}
QUICKLY = ("--no-report", "--threads", 1)
each_kind = pytest.mark.parametrize("kind", ["fetal", "tee"])


def verdicts(study):
    columns = ("subject", "review_status", "observer", "exclusion_reason")
    return {row["recording"]: tuple(row[name] for name in columns) for row in rows_of(study / "cohort.csv")}


def reading_file(study, name, label):
    (path,) = (FIRST_RELEASE / study / name).glob(f"readings/{label}-*/track.csv")
    return path


@pytest.mark.parametrize("path", ["tracks/*.csv", "*-results/*/track.csv", "*-export/track.csv", "*-dataset/*/*.csv"])
def test_tracks_and_anchors_open_with_every_cell_and_save_again(path, tmp_path):
    files = list(FIRST_RELEASE.glob(path))
    assert len(files) >= 2
    for file in files:
        echotrack.read_track(file).save(tmp_path / "again.csv")
        assert_holds(echotrack.read_track(tmp_path / "again.csv"), file)


def test_the_other_track_formats_open():
    track = echotrack.read_track(FIRST_RELEASE / "fetal-results/IM0001.seq.nrrd/track.csv")
    assert echotrack.read_track(FIRST_RELEASE / "tracks/fetal.tk").x_px == pytest.approx(track.x_px, abs=0.5)
    points = echotrack.read_track(FIRST_RELEASE / "tee-export/frame-2.mrk.json", frame=2)
    assert_keeps(points, echotrack.read_track(FIRST_RELEASE / "tracks/tee-anchors.csv"))


@each_kind
def test_a_users_model_tracks_with_the_stored_anchors(kind, tmp_path):
    scan, anchors = FIRST_RELEASE / SCANS[kind], FIRST_RELEASE / f"tracks/{kind}-anchors.csv"
    model = FIRST_RELEASE / f"{kind}-model.npz"
    assert run(kind, "track", scan, "--model", model, "--anchors", anchors, "--out", tmp_path, *QUICKLY) == 0
    assert_keeps(echotrack.read_track(tmp_path / scan.name / "track.csv"), echotrack.read_track(anchors))


@pytest.mark.parametrize("method", ["frame", "smooth"])
def test_a_users_fetal_model_still_names_its_own_view(method, tmp_path):
    clip, model = FIRST_RELEASE / "fetal-dataset/S-001/case-001.seq.nrrd", FIRST_RELEASE / "fetal-model.npz"
    # The heart is pointed out, so that only the naming of its view is left to do.
    places = [f"{row['frame']},1,{row['x_px']},{row['y_px']},24" for row in rows_of(Path(f"{clip}.track.csv"))]
    (tmp_path / "places.csv").write_text("\n".join(["frame,visible,x_px,y_px,radius_px", *places]))
    options = ("--model", model, "--method", method, "--anchors", tmp_path / "places.csv")
    assert run("fetal", "track", clip, *options, "--out", tmp_path, *QUICKLY) == 0
    assert "arch" in echotrack.read_track(tmp_path / clip.name / "track.csv").view


@pytest.mark.parametrize(("kind", "subjects"), [("fetal", ["S-001", "S-002"]), ("tee", ["S-001"])])
def test_a_dataset_opens_and_takes_another_case(kind, subjects, tmp_path):
    dataset = copied(tmp_path, f"{kind}-dataset")
    cases = read_dataset(dataset, kind)
    assert [case.subject for case in cases] == subjects
    for case in cases:
        recording, track = case.load()
        assert_holds(track, dataset / case.subject / "case-001.seq.nrrd.track.csv")
        assert len(recording.frames) == len(recording.times_s) == track.frame.max() + 1
        assert np.asarray(recording.frames).std() > 10
    area = {"scan_area": echotrack.fetal.scan_area(recording)} if kind == "fetal" else {}
    add_case(dataset, "S-001", recording, track, **area)
    assert [case.subject for case in read_dataset(dataset, kind)] == ["S-001", *subjects]


@each_kind
def test_a_result_opens_as_a_study_of_one_and_is_kept_by_another_run(kind, tmp_path):
    results = copied(tmp_path, f"{kind}-results", "scans")
    (case,) = Study(results).cases()
    before = contents(results / case.name)
    assert not case.problem
    run(kind, "track", tmp_path / SCANS[kind], "--out", results, *QUICKLY)
    assert contents(results / case.name)["track.csv"] == before["track.csv"]
    assert run("study", results) == 0
    assert (results / case.name / "report.html").exists()
    (row,), (released,) = (rows_of(folder / "cohort.csv") for folder in (results, FIRST_RELEASE / results.name))
    assert {name: row[name] for name in released} == released


def test_a_study_with_pseudonyms_keeps_its_readings_and_goes_on(tmp_path):
    folder = copied(tmp_path, "fetal-study", "scans")
    study, expected = Study(folder), verdicts(folder)
    assert expected == {
        "S-001/1": ("S-001", "accepted", "first reader", ""),
        "S-001/2": ("S-001", "in progress", "first reader", ""),
        "S-002/1": ("S-002", "excluded", "first reader", "consent withdrawn"),
    }
    assert_holds(study.track("S-001/1"), reading_file(folder.name, "S-001/1", "first-reader"))
    blind = study.track("S-001/1", "second reader", blind=True)
    assert_holds(blind, reading_file(folder.name, "S-001/1", "second-reader"))

    study.save_reading("S-001/2", "third reader", status="accepted")
    shutil.copy(FIRST_RELEASE / "fetal-dataset/S-002/case-001.seq.nrrd", tmp_path / "scans/fetal/ward-b/IM0000")
    subjects = ("--subjects", FIRST_RELEASE / "subjects.csv")
    assert run("fetal", "track", tmp_path / "scans/fetal", *subjects, "--out", folder, "--overwrite", *QUICKLY) == 0
    expected["S-001/2"] = ("S-001", "accepted", "third reader", "")
    assert verdicts(folder) == {**expected, "S-002/2": ("S-002", "unreviewed", "", "")}

    recording, track = Study(folder).accepted_cases()[0].load()
    np.testing.assert_array_equal(recording.frames, echotrack.read_cine(tmp_path / SCANS["fetal"]).frames)
    assert_holds(track, reading_file(folder.name, "S-001/1", "first-reader"))
    Study(folder).export_pairs(tmp_path / "pairs.csv")
    assert (tmp_path / "pairs.csv").exists()


def test_a_study_under_file_names_keeps_its_edit_and_its_exclusion_of_a_failed_case(tmp_path):
    folder = copied(tmp_path, "tee-study", "scans")
    released = rows_of(folder / "cohort.csv")
    assert [row["review_status"] for row in released] == ["accepted", "unreviewed", "excluded"]
    assert run("study", folder, "--pairs", tmp_path / "pairs.csv") == 0
    for row, before in zip(rows_of(folder / "cohort.csv"), released, strict=True):
        for name in ("recording", "review_status", "exclusion_reason", "anchor_count"):
            assert row[name] == before[name]
        now, then = (float(one["mean_hinge_circle_diameter_mm"] or 0) for one in (row, before))
        assert now == pytest.approx(then, abs=0.1)
    assert rows_of(folder / "cohort.csv")[0]["mid_systole_frame"] == "2"
    assert {row["second_reader"] for row in rows_of(tmp_path / "pairs.csv")} == {"first reader"}

    study = Study(folder)
    assert study.track("theatre-b/root.seq.nrrd").ras_r_mm[0] == 12.5
    study.save_reading("theatre-b/root.seq.nrrd", "second reader", status="accepted")
    assert [case.load()[1].ras_r_mm[0] == 12.5 for case in study.accepted_cases()] == [False, True]
