import os
import shutil
import signal
import subprocess
import time

import numpy as np
import psutil
import pytest
from command_line import contents, rows_of, run, small_phantom, start
from samples import cut_short, dicom_dataset, save_dicom, write_dicom, write_nrrd, write_stills, write_video

from echotrack.io.datasets import write_sequence
from echotrack.jobs.study.study import Study

QUICK = ("--no-report", "--threads", 2, "--radius", 28)


def write_scans(folder, patients):
    """Four recordings for each patient, of four kinds, under names that repeat."""
    cine = small_phantom("fetal")[0]
    for patient in range(patients):
        home, frames = folder / f"Zzyzx {patient}", cine.frames[patient : patient + 2]
        home.mkdir(parents=True)
        write_dicom(home / "IM0001", frames, FrameTime=40)
        write_video(home / "clip.mp4", frames, 25, "mpeg4")
        write_nrrd(home / "cine.seq.nrrd", frames[:, None], np.diag([0.4, 0.4, 1, 1]))
        write_stills(home / "stills", frames[:1])
    return folder


def finished(out):
    return {path: path.stat().st_mtime_ns for path in out.rglob("track.csv") if ".pending" not in path.parts}


def workers_of(process):
    return [child for child in psutil.Process(process.pid).children() if "spawn_main" in " ".join(child.cmdline())]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture(scope="module")
def twenty(tmp_path_factory):
    """The scans, and the result of one undisturbed run."""
    folder = tmp_path_factory.mktemp("twenty")
    scans = write_scans(folder / "scans", 5)
    cut_short(scans / "Zzyzx 3" / "IM0001")
    (scans / "Zzyzx 4" / "clip.mp4").write_bytes(b"")
    (scans / "Zzyzx 0" / "IM0001.anchors.csv").write_text("frame,x_px,y_px\n1,90,80\n")
    (scans / "Zzyzx 0" / "loop.mvl").write_bytes(b"a vendor's own")
    for passed_over in ("notes.txt", "README", "._clip.mp4", "Thumbs.db"):
        (scans / passed_over).write_text("not a recording")
    save_dicom(
        scans / "DICOMDIR", dicom_dataset(small_phantom("fetal")[0].frames[:1], SOPClassUID="1.2.840.10008.1.3.10")
    )
    assert run("fetal", "track", scans, "--out", folder / "out", *QUICK) == 2
    return scans, folder / "out"


def test_twenty_recordings_with_two_broken_give_18_results_and_20_rows(twenty):
    rows = {row["recording"]: row for row in rows_of(twenty[1] / "cohort.csv")}
    assert (len(finished(twenty[1])), len(rows)) == (18, 20)
    assert {name: row["problem"][:19] for name, row in rows.items() if row["problem"]} == {
        "Zzyzx 3/IM0001": "The file is damaged",
        "Zzyzx 4/clip.mp4": "The file is empty; ",
    }
    row = rows["Zzyzx 0/IM0001"]
    assert (row["anchor_count"], row["review_status"], row["time_source"]) == ("1", "unreviewed", "DICOM FrameTime")
    assert (row["spacing_x_mm"], row["spacing_source"]) == ("", "unknown: the file does not state it")
    assert rows["Zzyzx 1/IM0001"]["anchor_count"] == "0"


def test_killed_halfway_and_run_again_it_gives_the_same_table_without_redoing_work(twenty):
    scans, undisturbed = twenty
    out = undisturbed.with_name("killed")
    with start("fetal", "track", scans, "--out", out, *QUICK, stdout=subprocess.DEVNULL) as process:
        wait_until(lambda: len(finished(out)) >= 6)
        children = psutil.Process(process.pid).children()
        process.kill()
    wait_until(lambda: not any(child.is_running() and child.status() != "zombie" for child in children), 20)
    before = finished(out)
    assert len(before) < 18
    assert run("fetal", "track", scans, "--out", out, *QUICK) == 2
    assert before.items() < finished(out).items()
    assert contents(out) == contents(undisturbed)


@pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")
def test_a_crash_costs_one_recording_and_ctrl_c_leaves_a_true_table_and_no_frame(twenty, tmp_path):
    scans, out = twenty[0], twenty[1].with_name("stopped")
    how = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "start_new_session": True}
    how["env"] = {**os.environ, "TMPDIR": str(tmp_path)}
    how["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell's background job ignores it
    with start("fetal", "track", scans, "--out", out, *QUICK, **how) as process:
        wait_until(lambda: len(workers_of(process)) == 2)
        workers_of(process)[0].kill()  # it has its first recording by now, and cannot have finished it
        wait_until(lambda: len(finished(out)) > 3)
        (scratch,) = tmp_path.iterdir()
        (scratch / "frame.dcm").touch()  # as a decoder leaves it when its process is killed
        os.killpg(process.pid, signal.SIGINT)
        errors = process.communicate()[1]
    assert (process.returncode, "Traceback" in errors) == (130, False)
    assert not list(tmp_path.iterdir())
    rows = rows_of(out / "cohort.csv")
    assert sum("process died" in row["problem"] for row in rows) == 1
    assert sum(row["problem"] == "" for row in rows) == len(finished(out))
    assert any("not been tracked yet" in row["problem"] for row in rows)


def test_a_cluster_gives_identical_results_though_a_worker_is_killed(twenty):
    from distributed import LocalCluster

    scans, undisturbed = twenty
    out = undisturbed.with_name("cluster")
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50
    ) as cluster:
        some = [scans / f"Zzyzx {patient}" for patient in range(4)]
        command = ("fetal", "track", *some, "--out", out, "--scheduler", cluster.scheduler_address, *QUICK)
        with start(*command, stdout=subprocess.DEVNULL) as process:
            wait_until(lambda: len(finished(out)) >= 3)
            psutil.Process(cluster.workers[0].pid).kill()
            assert len(finished(out)) < 15
    assert (process.returncode, len(finished(out))) == (2, 15)
    assert rows_of(out / "cohort.csv") == rows_of(undisturbed / "cohort.csv")[:16]
    assert all(contents(out / folder.name) == contents(undisturbed / folder.name) for folder in some)


def test_overwrite_redoes_only_the_results_that_would_differ(twenty, tmp_path, capfd):
    scans, out = (shutil.copytree(folder, tmp_path / folder.name) for folder in twenty)
    (scans / "Zzyzx 1" / "IM0001.anchors.csv").write_text("frame,x_px,y_px\n0,90,80\n")
    (scans / "Zzyzx 3" / "IM0001").unlink()
    (scans / "Zzyzx 4" / "clip.mp4").unlink()
    before = finished(out)
    assert run("fetal", "track", scans, "--out", out, *QUICK) == 2
    assert finished(out) == before
    assert "loop.mvl is " in capfd.readouterr().err
    assert run("fetal", "track", scans, "--out", out, "--overwrite", *QUICK) == 0
    assert [path.parent for path, _ in finished(out).items() - before.items()] == [out / "Zzyzx 1" / "IM0001"]


def test_pseudonyms_replace_every_file_name(tmp_path):
    scans, out = write_scans(tmp_path / "scans", 2), tmp_path / "scans" / "results"
    for path in [*scans.rglob("*.nrrd"), *scans.rglob("*.png"), scans / "Zzyzx 1" / "clip.mp4"]:
        path.unlink()
    (scans / "Zzyzx 1" / "IM0001").write_bytes(b"")
    (tmp_path / "key.csv").write_text("File name;Pseudonym\nZzyzx 0;S-01\nscans\\zzyzx 1\\IM0001;=007\n")
    command = ("fetal", "track", scans, "--out", out, "--subjects", tmp_path / "key.csv", "--threads", 1)
    assert run(*command) == 2
    first = contents(out)
    assert [row["recording"] for row in rows_of(out / "cohort.csv")] == ["'=007/1", "S-01/1", "S-01/2"]
    assert not any(
        word.encode() in name.encode() + content
        for name, content in first.items()
        for word in ("Zzyzx", "IM0001", "clip.mp4")
    )
    assert Study(out).source("S-01/2") == scans / "Zzyzx 0" / "IM0001"
    assert run(*command) == 2
    assert contents(out) == first  # and its own thumbnails were not taken for recordings


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("Zzyzx 0,A", "does not list Zzyzx 1/"),
        ("IM0001,A\nscans,B", "name of 2 files"),
        ("scans,../A", "folder's name"),
    ],
)
def test_a_key_that_is_incomplete_or_ambiguous_stops_the_run_before_it_starts(tmp_path, capfd, key, message):
    (tmp_path / "key.csv").write_text(f"file,subject\n{key}\n")
    scans = write_scans(tmp_path / "scans", 2)
    assert run("fetal", "track", scans, "--out", tmp_path / "out", "--subjects", tmp_path / "key.csv") == 2
    assert message in capfd.readouterr().err
    assert not (tmp_path / "out").exists()


def test_inspect_lists_each_file_without_tracking(twenty, tmp_path, capfd):
    write_sequence(tmp_path / "tee.seq.nrrd", small_phantom("tee")[0])
    assert run("inspect", twenty[0] / "Zzyzx 3", tmp_path, "--out", tmp_path / "list.csv") == 0
    rows = {row["file"].rsplit("/")[-1]: row for row in rows_of(tmp_path / "list.csv")}
    assert [rows["clip.mp4"][name] for name in ("readable", "frames", "size_px", "frame_rate_hz")] == [
        "yes",
        "2",
        "192 x 160",
        "25",
    ]
    assert (rows["tee.seq.nrrd"]["kind"], rows["tee.seq.nrrd"]["size_px"]) == ("3D", "56 x 56 x 56")
    assert rows["IM0001"]["readable"] == "no"
    assert "cut short" in capfd.readouterr().out
