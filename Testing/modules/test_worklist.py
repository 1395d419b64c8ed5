import csv
import shutil

import pytest
from command_line import contents
from host.recordings import phantom_file
from released import copied

from echotrack import InputError
from echotrack.jobs.study import Study
from echotrack.tracks import FetalTrack


def rows_of(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def begin(user, folder, observer):
    user.click("studyButton", choosing=folder)
    user.type("observerEdit", observer)


def test_three_cases_are_reviewed_across_a_closed_scene_and_the_cohort_table_follows(tee, tmp_path):
    for seed in (1, 2, 3):
        phantom_file(tmp_path, "tee", seed)
    tee.type("threadsBox", "1")
    begin(tee, tmp_path, "AB")
    tee.click("trackAllButton")
    results, worklist = tmp_path / "echotrack-tee-results", tee.logic.worklist
    first, second, third = (case.name for case in worklist.cases)
    automatic = {row["recording"]: row for row in rows_of(results / "cohort.csv")}
    automatic_track = (results / first / "track.csv").read_bytes()

    tee.click("nextCaseButton")
    tee.click("alignButton")
    left, right = tee.reading.position("left"), tee.reading.position("right")
    tee.drag(left, left + (left - right) / 8)
    corrected = tee.reading.position("left")
    tee.close_scene()

    begin(tee, tmp_path, "AB")
    assert "(in progress" in tee["caseBox"].itemText(1)
    tee.click("nextCaseButton")
    assert tee.reading.position("left") == pytest.approx(corrected)
    diameter = tee.reading.summary["mean_hinge_circle_diameter_mm"]
    tee.click("acceptButton")
    assert (worklist.name, tee["recordingBox"].count) == (second, 1)
    assert "reason" in tee["excludeButton"].toolTip
    tee.type("reasonEdit", "stitching artefact")
    tee.click("excludeButton")
    tee.click("acceptButton")
    assert tee["tallyLabel"].text == "2 accepted, 1 excluded, 0 to review."

    table = {row["recording"]: row for row in rows_of(results / "cohort.csv")}
    assert [table[name]["review_status"] for name in (first, second, third)] == ["accepted", "excluded", "accepted"]
    assert (table[first]["anchor_count"], table[first]["observer"]) == ("1", "AB")
    assert float(table[first]["mean_hinge_circle_diameter_mm"]) == diameter
    assert diameter != float(automatic[first]["mean_hinge_circle_diameter_mm"])
    assert table[second]["exclusion_reason"] == "stitching artefact"
    assert (results / first / "track.csv").read_bytes() == automatic_track

    tee.click("trainAcceptedButton")
    assert "from 2 subjects" in tee["trainingLabel"].text
    tee.click("useModelButton")


def test_a_blind_reading_sees_no_earlier_track_and_pairs_with_it(fetal, tmp_path):
    name = phantom_file(tmp_path, "fetal").name
    (tmp_path / "broken.dcm").write_bytes(b"\0" * 128 + b"DICM")
    fetal.type("threadsBox", "1")
    begin(fetal, tmp_path, "AB")
    fetal.click("trackAllButton")
    fetal.click("nextCaseButton")
    assert (fetal.logic.worklist.name, fetal["acceptButton"].isEnabled()) == ("broken.dcm", False)
    fetal.type("reasonEdit", "unreadable")
    fetal.click("excludeButton")
    fetal.press("2")
    fetal.click("acceptButton")
    fetal.click("pagesButton")
    assert fetal.shell.opened.pop() == str(tmp_path / "echotrack-fetal-results/index.html")

    fetal.type("observerEdit", "CD")
    fetal.click("blindBox")
    assert fetal["caseBox"].itemText(2) == f"{name} (unreviewed)"
    fetal.choose("caseBox", name)
    assert (len(fetal.reading.track), fetal.reading.layers) == (0, {})
    fetal.click("trackButton")
    fetal.click("acceptButton")
    fetal.click("pairsButton", choosing=tmp_path / "pairs.csv")
    assert any({"AB", "CD (blind)"} <= set(row.values()) for row in rows_of(tmp_path / "pairs.csv"))
    fetal.click("blindBox")


def test_a_reopened_scene_goes_on_saving_to_its_study_which_is_found_again_and_shared(fetal, tmp_path):
    scans = tmp_path / "Zzyzx"
    name = phantom_file(scans, "fetal").name
    fetal.type("threadsBox", "1")
    begin(fetal, scans, "AB")
    fetal.click("trackAllButton")
    fetal.click("nextCaseButton")
    worklist, results = fetal.logic.worklist, scans / "echotrack-fetal-results"
    assert fetal.shell.scene.WriteToMRB(str(tmp_path / "scene.mrb"))
    fetal.logic.mark(frame=3, view="3V")  # after the scene was saved
    fetal.logic.wait()
    fetal.close_scene()
    worklist.choose(tmp_path)
    worklist.observe("someone else")

    assert fetal.shell.scene.ReadFromMRB(str(tmp_path / "scene.mrb"))
    fetal.settle()
    assert (worklist.name, fetal["observerEdit"].text) == (name, "AB")
    fetal.logic.mark(frame=20, view="LVOT")
    fetal.logic.wait()
    fetal.click("acceptButton")
    assert list(Study(results).track(name).view[[3, 20]]) == ["3V", "LVOT"]

    (tmp_path / "moved").mkdir()
    shutil.move(scans / name, tmp_path / "moved")
    shutil.copy(phantom_file(tmp_path, "fetal", 2), scans / name)
    with pytest.raises(InputError, match="another recording"):
        worklist.open(name)
    fetal.click("locateButton", choosing=tmp_path / "moved")
    assert "holds 1 of the study's 1" in fetal["tallyLabel"].text
    fetal.click("shareButton", choosing=tmp_path / "copy")
    assert rows_of(tmp_path / "copy/cohort.csv")[0]["review_status"] == "accepted"
    shared = contents(tmp_path / "copy")
    assert any(path.endswith("report.html") for path in shared)
    assert not any(b"Zzyzx" in content or b"scan \xc3\xa9" in content for content in shared.values())


def test_corrections_made_while_a_scenes_study_was_away_reach_it_once_it_is_chosen(fetal, tmp_path):
    folder, worklist = copied(tmp_path, "fetal-study", "scans"), fetal.logic.worklist
    worklist.choose(folder)
    worklist.observe("AB")
    worklist.open("S-001/1")
    assert fetal.shell.scene.WriteToMRB(str(tmp_path / "scene.mrb"))
    fetal.close_scene()
    worklist.choose(tmp_path)
    moved = folder.rename(tmp_path / "moved")

    assert fetal.shell.scene.ReadFromMRB(str(tmp_path / "scene.mrb"))
    fetal.settle()
    assert "no longer at" in fetal.shell.messages.pop()
    fetal.reading.anchor(FetalTrack.from_columns([3], view="3V", anchored="view"))
    fetal.click("studyButton", choosing=moved)
    assert (fetal.reading.track.view[3], Study(moved).track("S-001/1", "AB").view[3]) == ("3V", "3V")
