import json
import os
import re
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from command_line import contents, run, small_phantom, summary_in
from PIL import Image

import echotrack
from echotrack.io.datasets import add_case, read_dataset
from echotrack.report.colours import landmark_colour, view_colour

ROOT = Path(__file__).parents[2]


@pytest.fixture
def seeds_drawn(monkeypatch):
    """Makes `phantom` small, and lists the seeds that it was given."""
    seeds = []
    for kind in ("fetal", "tee"):
        small = small_phantom(kind)
        monkeypatch.setattr(getattr(echotrack, kind), "phantom", lambda seed, small=small: seeds.append(seed) or small)
    return seeds


def test_the_demo_writes_a_track_and_an_animated_overlay_of_each_kind(tmp_path, capsys):
    assert run("demo", "--out", tmp_path, "--threads=2") == 0
    said = capsys.readouterr().out
    assert re.search(r"TAPSE: \d", said)
    assert re.search(r"Annulus area, mid-systole: \d", said)
    for kind, colour in (("fetal", view_colour("4C")), ("tee", landmark_colour("left"))):
        assert summary_in(tmp_path / kind)["found"]
        with Image.open(tmp_path / kind / "overlay.gif") as overlay:
            assert overlay.n_frames == len(set(echotrack.read_track(tmp_path / kind / "track.csv").frame))
            assert (np.abs(np.array(overlay.convert("RGB")) - 255 * np.array(colour)).max(axis=2) < 40).sum() > 30


@pytest.mark.parametrize("kind", ["fetal", "tee"])
def test_phantom_writes_a_dataset_and_the_test_set_only_when_asked(tmp_path, seeds_drawn, kind):
    frozen = list(getattr(echotrack, kind).TEST_SEEDS)
    assert run(kind, "phantom", "--out", tmp_path / "a", "--count", 2, "--seed", frozen[0]) == 0
    assert run(kind, "phantom", "--out", tmp_path / "b", "--count", 1, "--test-set") == 0
    assert [seed in frozen for seed in seeds_drawn] == [False, False, True]
    recording, truth = read_dataset(tmp_path / "a", kind)[1].load()
    assert np.array_equal(recording.frames, small_phantom(kind)[0].frames)
    assert truth.to_csv() == small_phantom(kind)[1].to_csv()

    (labels,) = (tmp_path / "b").rglob("*.csv")
    assert run(kind, "phantom", "--out", tmp_path / "b", "--count", 1, "--test-set") == 0
    labels.write_text("corrected")
    assert run(kind, "phantom", "--out", tmp_path / "b", "--count", 1, "--test-set") == 2
    assert labels.read_text() == "corrected"


@pytest.mark.parametrize(
    ("kind", "column", "shift", "figure"),
    [("tee", "ras_r_mm", 2, "against first +2 "), ("fetal", "x_px", 20, "misnamed.*\n100 ")],
)
def test_two_sets_of_annotations_are_compared_without_a_second_copy_of_the_scans(
    tmp_path, capfd, kind, column, shift, figure
):
    recording, truth = small_phantom(kind)
    add_case(tmp_path / "first", "S1", recording, truth, scan_area=[])
    replace(truth, **{column: getattr(truth, column) + shift}).save(tmp_path / "second/S1/case-001.seq.nrrd.track.csv")
    assert run(kind, "evaluate", tmp_path / "first", "--compare", tmp_path / "second", "--out", tmp_path / "page") == 0
    assert re.search(figure, capfd.readouterr().out)
    assert "<table>" in (tmp_path / "page" / "evaluation.html").read_text("utf-8")


def test_a_model_carries_no_names_and_is_replaced_only_with_overwrite(tmp_path, capfd):
    add_case(tmp_path / "Zzyzx set", "Zzyzx", *small_phantom("tee"))
    command = ("tee", "train", tmp_path / "Zzyzx set", "--out", tmp_path / "models" / "Zzyzx.npz")
    assert run(*command) == 0
    with np.load(command[-1]) as model:
        assert "Zzyzx" not in str(model["metadata"])
    before = contents(tmp_path / "models")
    assert run(*command, "--seed", 1) == 2
    assert contents(tmp_path / "models") == before
    assert "--overwrite" in capfd.readouterr().err

    evaluate = ("tee", "evaluate", tmp_path / "Zzyzx set", "--model", command[-1])
    assert run(*evaluate) == 2
    assert "no test of it" in capfd.readouterr().err
    volumes, truth = small_phantom("tee", 2)
    add_case(tmp_path / "Zzyzx set", "new", volumes.excerpt((0, 0)), truth)
    assert run(*evaluate) == 0
    assert re.search("tested on 1 recording of 1 subject.*learnt from their subjects: 1", capfd.readouterr().out)


@pytest.mark.parametrize("command", ["inspect a.csv", "tee convert a.csv"])
def test_a_folder_in_place_of_a_file_to_write_is_bad_input(tmp_path, monkeypatch, capfd, command):
    monkeypatch.chdir(tmp_path)
    small_phantom("tee")[1].save("a.csv")
    assert run(*command.split(), "--out", ".") == 2
    assert ". is a folder" in capfd.readouterr().err


def test_convert_writes_the_format_that_the_name_asks_for(tmp_path):
    truth = small_phantom("tee")[1]
    truth.save(tmp_path / "a.csv")
    assert run("tee", "convert", tmp_path / "a.csv", "--out", tmp_path / "a.mrk.json") == 0
    assert json.loads((tmp_path / "a.mrk.json").read_text())["markups"]
    assert echotrack.read_track(tmp_path / "a.mrk.json").ras_mm == pytest.approx(truth.ras_mm)


def test_a_scheduler_that_is_lost_midway_is_bad_input():
    from distributed import LocalCluster

    from echotrack.jobs.runners import cluster_mapper

    def lose_it(cluster):
        with cluster_mapper(cluster.scheduler_address) as mapper:
            folds = mapper(abs, [1, 2])
            cluster.close()
            list(folds)

    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster,
        pytest.raises(echotrack.InputError, match="went away"),
    ):
        lose_it(cluster)


def test_cross_validation_on_a_cluster_equals_that_on_one_machine(tmp_path, capfd):
    from distributed import LocalCluster

    for seed in (1, 2):
        volumes, truth = small_phantom("tee", seed)
        add_case(tmp_path, f"S{seed}", volumes.excerpt((0, 0)), truth)

    def errors(*options):
        assert run("tee", "evaluate", tmp_path, "--threads", 1, *options) == 0
        return capfd.readouterr().out.split("Error of each landmark")[1]  # the first table also holds times

    with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None, threads_per_worker=1) as cluster:
        assert errors("--scheduler", cluster.scheduler_address) == errors()
        assert cluster.scheduler.n_tasks == 2


def test_the_wheel_is_typed_holds_its_models_and_runs_without_the_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    data = ["py.typed", "models/fetal.npz", "models/tee.npz", "report/templates/player.js"]
    assert all((tmp_path / "site" / "echotrack" / name).is_file() for name in data)
    requirements = next((tmp_path / "site").glob("*.dist-info/METADATA")).read_text("utf-8").split("\n\n")[0]
    assert "Requires-Dist: slicer" not in requirements
    (tmp_path / "empty.mp4").touch()
    code = "import echotrack.cli as cli; print(cli.__file__); cli.main(['inspect', 'empty.mp4'])"
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    shown = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True, check=True
    )
    assert shown.stdout.startswith(str(tmp_path / "site"))
    assert "It is empty" in shown.stdout
