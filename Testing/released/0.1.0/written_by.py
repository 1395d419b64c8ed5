"""Wrote the files beside it. It runs on EchoTrack 0.1.0 only, with that checkout and its `Testing/` on PYTHONPATH:

python written_by.py EMPTY_FOLDER
"""

import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from host.shell import Shell

import echotrack
from echotrack.cli import main
from echotrack.fetal.parameters import ForestParameters, TrainingParameters
from echotrack.io.datasets import add_case, read_dataset, write_sequence
from echotrack.jobs.study import Study

FETAL_SCANS = {"ward-a/IM0001.seq.nrrd": 1, "ward-a/IM0002.seq.nrrd": 2, "ward-b/IM0001.seq.nrrd": 3}
TEE_SCANS = {"theatre-a/root.seq.nrrd": 9004, "theatre-b/root.seq.nrrd": 9011}


def phantom(kind, seed, planes=("4C",)):
    if kind == "fetal":
        recording, truth = echotrack.fetal.phantom(seed, size=(128, 96), frame_count=16, radius=24, planes=list(planes))
    else:
        recording, truth = echotrack.tee.phantom(seed, size=40, frame_count=4)
    return replace(recording, frames=np.asarray(recording.frames)), truth


def anchored_on(truth, frame):
    rows = truth.rows(truth.frame == frame)
    return replace(rows, anchored=np.full(len(rows), " ".join(truth.ANCHORS), dtype=object))


def command(line, status=0):
    assert main([*line.split(), "--threads", "1"]) == status


def write_scans_and_anchors():
    for kind, scans in (("fetal", FETAL_SCANS), ("tee", TEE_SCANS)):
        for name, seed in scans.items():
            write_sequence(f"scans/{kind}/{name}", phantom(kind, seed)[0])
        anchored_on(phantom(kind, next(iter(scans.values())))[1], 2).save(f"tracks/{kind}-anchors.csv")
    volumes = phantom("tee", 9010)[0]
    write_sequence("scans/tee/theatre-c/no-spacing.seq.nrrd", replace(volumes, ijk_to_ras=np.eye(4)))


def write_results():
    clip, root = "scans/fetal/ward-a/IM0001.seq.nrrd", "scans/tee/theatre-a/root.seq.nrrd"
    command(f"fetal track {clip} --anchors tracks/fetal-anchors.csv --out fetal-results --no-report")
    command(f"tee track {root} --anchors tracks/tee-anchors.csv --mid-systole 1 --out tee-results --no-report")
    command(f"fetal convert fetal-results/IM0001.seq.nrrd/track.csv --recording {clip} --out tracks/fetal.tk")


def write_datasets_and_models():
    for subject, seed in (("S-001", 4), ("S-002", 5)):
        cine, truth = phantom("fetal", seed, ("4C", "3V"))
        own_view = replace(truth, view=np.where(truth.view == "3V", "arch", truth.view))
        add_case("fetal-dataset", subject, cine, own_view, scan_area=echotrack.fetal.scan_area(cine))
    add_case("tee-dataset", "S-001", *phantom("tee", 200))
    few_trees = TrainingParameters(forests=ForestParameters(trees=4), frames=32)
    fetal = echotrack.fetal.train(read_dataset("fetal-dataset", "fetal"), parameters=few_trees, threads=1)
    fetal.save("fetal-model.npz")
    echotrack.tee.train(read_dataset("tee-dataset", "tee"), threads=1).save("tee-model.npz")


def write_study_with_pseudonyms():
    Path("subjects.csv").write_text("file,subject\nward-a,S-001\nward-b,S-002\n")
    command("fetal track scans/fetal --subjects subjects.csv --out fetal-study --no-report")
    study, cine = Study("fetal-study"), echotrack.read_cine("scans/fetal/ward-a/IM0001.seq.nrrd")
    truth = phantom("fetal", 1)[1]
    first, second = (echotrack.fetal.track(cine, anchors=anchored_on(truth, frame), threads=1) for frame in (2, 9))
    study.save_reading("S-001/1", "first reader", track=first, status="accepted")
    study.save_reading("S-001/1", "second reader", track=second, status="accepted", blind=True)
    study.save_reading("S-001/2", "first reader")
    study.save_reading("S-002/1", "first reader", status="excluded", reason="consent withdrawn")


def write_study_under_file_names():
    command("tee track scans/tee --out tee-study", status=2)
    study, name = Study("tee-study"), "theatre-a/root.seq.nrrd"
    anchors = echotrack.read_track("tracks/tee-anchors.csv")
    track = echotrack.tee.track(echotrack.read_volumes(f"scans/tee/{name}"), anchors=anchors, threads=1)
    study.save_reading(name, "first reader", track=track, status="accepted", key_frames={"mid_systole": 2})
    study.save_reading("theatre-c/no-spacing.seq.nrrd", "first reader", status="excluded", reason="consent withdrawn")
    edited = study.track("theatre-b/root.seq.nrrd")
    edited.ras_r_mm[0] = 12.5
    edited.save("tee-study/theatre-b/root.seq.nrrd/track.csv")
    Study("tee-study").write_tables()


def write_scenes(home):
    shell = Shell(home)
    shell.load_modules()
    for kind, module, scan in (
        ("fetal", "FetalHeartTracker", "ward-a/IM0001"),
        ("tee", "TEEAnatomyTracker", "theatre-a/root"),
    ):
        logic = shell.select_module(module).logic
        logic.open(f"scans/{kind}/{scan}.seq.nrrd")
        logic.configure(seed=7, threads=1, **({"particles": 500} if kind == "fetal" else {"fusion_weight": 0.4}))
        logic.calibrate(fps=25.0)
        logic.track()
        logic.anchor(echotrack.read_track(f"tracks/{kind}-anchors.csv"))
        logic.wait()
        logic.mark(**({"frame": 5, "view": "LVOT"} if kind == "fetal" else {"mid_systole": 2}))
        logic.wait()
        logic.go(2)
        logic.export(f"{kind}-export")
        assert shell.scene.WriteToMRB(str(Path(f"{kind}-scene.mrb").absolute()))
        shell.scene.Clear(False)
        shell.application.processEvents()
    shell.quit()


if __name__ == "__main__":
    assert echotrack.__version__ == "0.1.0"
    os.chdir(sys.argv[1])
    write_scans_and_anchors()
    write_results()
    write_study_with_pseudonyms()
    write_study_under_file_names()
    with tempfile.TemporaryDirectory() as slicer_home:
        write_scenes(Path(slicer_home))
    write_datasets_and_models()
