"""The states in which 0.1.0's faults left a study are mended on opening it."""

import hashlib
import json
import os
import shutil

import pytest
from command_line import contents, rows_of, run
from studies import type_into

from echotrack import InputError
from echotrack.jobs.study import Study, locator, migration, sightings
from echotrack.jobs.study.enrolment import enrol
from echotrack.jobs.study.inputs import find_inputs
from released import copied

ACCEPTED, EDITED, FAILED = "theatre-a/root.seq.nrrd", "theatre-b/root.seq.nrrd", "theatre-c/no-spacing.seq.nrrd"


def rewrite(path, change):
    stored = json.loads(path.read_text())
    change(stored)
    path.write_text(json.dumps(stored))


def statuses(folder):
    Study(folder).write_tables()
    return {row["recording"]: row["review_status"] for row in rows_of(folder / "cohort.csv")}


def test_the_way_back_to_the_files_moves_out_of_a_study_with_pseudonyms(tmp_path):
    folder = copied(tmp_path, "fetal-study", "scans")
    assert Study(folder).source("S-002/1") == tmp_path / "scans/fetal/ward-b/IM0001.seq.nrrd"
    assert not any(b"scans" in content or b"digest" in content for content in contents(folder).values())
    assert not list(folder.glob("*-edited-*"))


def test_a_recording_that_was_counted_twice_is_one_case_and_stays_excluded(tmp_path):
    folder = copied(tmp_path, "tee-study", "scans")
    (tmp_path / "scans/tee/theatre-a").rename(tmp_path / "scans/tee/renamed")
    shutil.copytree(folder / "theatre-a", folder / "renamed")
    rewrite(folder / "study.json", lambda s: s["cases"].update({"renamed/root.seq.nrrd": s["cases"][ACCEPTED]}))
    (record,) = folder.glob(f"{ACCEPTED}/readings/*/record.json")
    rewrite(record, lambda stored: stored.update(status="excluded", reason="consent withdrawn"))
    assert statuses(folder) == {"renamed/root.seq.nrrd": "excluded", EDITED: "unreviewed", FAILED: "excluded"}
    assert [bool(one.result) for one in Study(folder).case("renamed/root.seq.nrrd").readings] == [True, True]
    assert not (folder / "theatre-a").exists()


def test_readings_that_a_later_run_hid_come_back(tmp_path):
    folder = copied(tmp_path, "tee-study", "scans")
    for name in ("track.csv", "summary.json", "record.json"):  # as after --spacing
        shutil.copy(folder / ACCEPTED / name, folder / FAILED / name)
    for name, content in ((FAILED, "1" * 64), (ACCEPTED, "2" * 64)):  # as after --overwrite with another recording
        rewrite(folder / name / "record.json", lambda stored, content=content: stored.update(recording_sha256=content))
    assert statuses(folder) == {
        ACCEPTED: "unreviewed",
        f"{ACCEPTED} (replaced)": "accepted",
        EDITED: "unreviewed",
        FAILED: "excluded",
    }


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_large_recording_is_known_in_a_copy_though_its_hash_held_its_time(tmp_path, monkeypatch, is_replaced):
    for module in (sightings, locator, migration):
        monkeypatch.setattr(module, "FIRST_RELEASE_HASHED_BYTES", 1000)
    folder = copied(tmp_path, "tee-study", "scans")
    scan = tmp_path / "scans/tee" / ACCEPTED
    old_hash = hashlib.sha256(scan.read_bytes()[:1000] + f"{scan.stat().st_size} 1000000000".encode()).hexdigest()
    for record in (folder / ACCEPTED).rglob("record.json"):
        rewrite(record, lambda stored: stored.update(recording_sha256=old_hash))
    if is_replaced:
        shutil.copy(tmp_path / "scans/fetal/ward-a/IM0001.seq.nrrd", scan)
        with pytest.raises(InputError, match="another recording"):
            Study(folder).source(ACCEPTED)
        return
    assert Study(folder).source(ACCEPTED) == scan
    os.utime(scan := scan.rename(scan.with_name("moved.nrrd")), (1e9, 1e9))
    assert run("tee", "track", scan, "--out", folder, "--overwrite", "--no-report", "--threads", 1) == 0
    assert statuses(folder) == {"theatre-a/moved.nrrd": "accepted", EDITED: "unreviewed", FAILED: "excluded"}


def test_a_hand_edit_of_which_no_original_was_kept_outlasts_overwrite(tmp_path, capfd):
    folder = copied(tmp_path, "tee-study", "scans")
    typed, scan = (folder / EDITED / "track.csv").read_bytes(), tmp_path / "scans/tee" / EDITED
    assert run("tee", "track", scan, "--out", folder, "--overwrite", "--no-report", "--seed", 1) == 2
    assert "give it as the anchors" in capfd.readouterr().err
    assert (folder / EDITED / "track.csv").read_bytes() == typed


def test_an_edit_typed_after_the_conversion_joins_a_corrected_reading_and_its_copy(tmp_path):
    folder = copied(tmp_path, "fetal-study")
    type_into(folder / "S-001/1/track.csv", 3, note="Zzyzx")
    study = Study(folder)
    for name in ("S-001/1", "S-001/2"):
        type_into(folder / name / "track.csv", 4, x_px="12.5")
    assert run("share", folder, "--out", tmp_path / "copy") == 0
    for opened in (study, Study(tmp_path / "copy")):
        assert [opened.track(name).x_px[4] for name in ("S-001/1", "S-001/2")] == [12.5, 12.5]
    assert not any(b"Zzyzx" in content for content in contents(tmp_path / "copy").values())


def test_detached_headers_that_were_hashed_without_their_pixels_keep_their_verdicts_apart(tmp_path):
    folder = copied(tmp_path, "tee-study")
    header = b"NRRD0004\ntype: uchar\ndimension: 4\nsizes: 16 16 16 2\nencoding: raw\ndata file: pixels.dat\n"
    names = {name: name.replace(".seq.nrrd", ".nhdr") for name in (ACCEPTED, EDITED)}
    for level, (old, new) in enumerate(names.items()):
        scan = tmp_path / "scans/tee" / new
        scan.parent.mkdir(parents=True)
        scan.write_bytes(header)
        scan.with_name("pixels.dat").write_bytes(bytes([level]) * 16**3 * 2)
        for record in (folder / old).rename(folder / new).rglob("record.json"):
            rewrite(record, lambda stored: stored.update(recording_sha256=hashlib.sha256(header).hexdigest()))
    rewrite(folder / "study.json", lambda s: s.update(cases={names.get(n, n): one for n, one in s["cases"].items()}))
    enrol(Study(folder), find_inputs([tmp_path / "scans/tee" / name for name in names.values()]), None)
    assert statuses(folder) == {names[ACCEPTED]: "accepted", names[EDITED]: "unreviewed", FAILED: "excluded"}
