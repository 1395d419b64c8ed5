import errno
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from command_line import contents, rows_of, run, small_phantom, summary_in
from PIL import Image
from pydicom import uid
from samples import (
    IDENTIFIERS,
    as_rgb,
    cut_short,
    region,
    write_dicom,
    write_nifti,
    write_nrrd,
    write_philips,
    write_stills,
    write_video,
    write_with_itk,
)

import echotrack
from echotrack.kinds import KINDS

CALIBRATION = ("--spacing", 0.4, 0.4, "--fps", 25)


@pytest.fixture
def clip(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frames = small_phantom("fetal")[0].frames
    return write_dicom(
        tmp_path / "é clip", frames, FrameTime=40, SequenceOfUltrasoundRegions=[region(frames.shape, 0.4, 0.4)]
    )


def track(*arguments, kind="fetal"):
    return run(kind, "track", *arguments, "--no-report")


def test_a_result_has_its_track_its_provenance_and_nothing_from_the_header(clip, tmp_path, capfd):
    assert run("fetal", "track", clip, "--out", "my résultats") == 0
    folder = tmp_path / "my résultats" / clip.name
    summary, truth = summary_in(folder), small_phantom("fetal")[1]
    assert (summary["found"], summary["mm_per_pixel"], summary["format_version"]) == (True, [0.4, 0.4], 1)
    assert summary["recording"]["spacing_source"] == "the DICOM ultrasound region"
    assert summary["recording"]["time_source"] == "DICOM FrameTime"
    assert summary["model"]["sha256"] == echotrack.io.models.read_model("fetal").sha256
    found = echotrack.read_track(folder / "track.csv")
    assert np.nanmedian(np.hypot(found.x_px - truth.x_px, found.y_px - truth.y_px)) < 14
    written = contents(folder.parent)
    assert f"{clip.name}/report.html" in written
    everything = b"".join(written.values()) + "".join(capfd.readouterr()).encode()
    assert [value for value in [*IDENTIFIERS.values(), str(tmp_path)] if value.encode() in everything] == []


def test_one_cine_in_every_format_gives_the_same_track(clip, tmp_path):
    frames = small_phantom("fetal")[0].frames
    first, *rest = map(Image.fromarray, frames)
    first.save("a.gif", save_all=True, append_images=rest, duration=40)
    sources = [
        [write_dicom(tmp_path / "rle", as_rgb(frames), uid.RLELossless), *CALIBRATION],
        [write_video(tmp_path / "a.avi", frames), *CALIBRATION[:3]],
        [tmp_path / "a.gif", *CALIBRATION[:3]],
        [write_stills(tmp_path / "stills", frames), "--as-sequence", *CALIBRATION],
        [
            write_nrrd(
                tmp_path / "a.nrrd", frames[:, None], np.diag([0.4, 0.4, 1, 1]), index=np.arange(len(frames)) / 25
            )
        ],
        [write_nifti(tmp_path / "a.nii", frames[:, None].astype(np.float32), np.diag([0.4, 0.4, 1, 1]), 0.04)],
    ]
    assert track(clip, "--out", "out") == 0
    for source, *options in sources:
        assert track(source, *options, "--out", "out") == 0
        assert rows_of(tmp_path / "out" / source.name / "track.csv") == rows_of(
            tmp_path / "out" / clip.name / "track.csv"
        )


def test_one_volume_sequence_in_every_format_gives_the_same_track(tmp_path):
    volumes, truth = small_phantom("tee")
    frames, spacing = volumes.frames, volumes.spacing_mm.round(3)
    matrix, index = np.diag([*spacing, 1]), np.arange(len(frames)) / 20
    names, points = truth.landmark[:3], volumes.to_ijk(truth.ras_mm[:3]) * spacing * (-1, -1, 1)
    lines = [f"1,{x},{y},{z},0,0,0,1,1,1,0,{name},," for name, (x, y, z) in zip(names, points, strict=True)]
    (tmp_path / "a.fcsv").write_text("\n".join(["# Markups fiducial file version = 5.12", *lines]))
    (tmp_path / "each").mkdir()
    for number, frame in enumerate(frames):
        write_with_itk(tmp_path / "each" / f"{number}.nii.gz", frame, matrix)
    sources = [
        [write_nrrd(tmp_path / "new.seq.nrrd", frames, matrix, index=index)],
        [write_nrrd(tmp_path / "old.seq.nrrd", frames, matrix, index=index, time_axis=0, space="RAS")],
        [write_nifti(tmp_path / "a.nii.gz", frames.astype(np.int16), matrix, 0.05)],
        [write_with_itk(tmp_path / "a.mha", frames, matrix, 0.05)],
        [write_philips(tmp_path / "IM1", frames, spacing, FrameTime=50)],
        [tmp_path / "each", "--as-sequence", "--fps", 20],
        [write_nifti(tmp_path / "unset.nii", frames, np.eye(4), 0.05), "--spacing", *spacing],
    ]
    tracks = []
    for source, *options in sources:
        anchors = ("--anchors", tmp_path / "a.fcsv", "--anchor-frame", 0)
        assert track(source, *options, *anchors, "--out", tmp_path / "out", kind="tee") == 0
        tracks.append(echotrack.read_track(tmp_path / "out" / source.name / "track.csv"))
        assert tracks[-1].ras_mm == pytest.approx(tracks[0].ras_mm, abs=0.02)
        assert tracks[-1].time_s == pytest.approx(np.repeat(index, 3))
    assert np.linalg.norm(volumes.to_ras(tracks[0].ras_mm / spacing) - truth.ras_mm, axis=1).mean() < 4


def test_unknown_calibration_leaves_its_values_empty_and_names_the_options(tmp_path, capfd):
    path = write_dicom(tmp_path / "a", small_phantom("fetal")[0].frames)
    assert track(path, "--out", tmp_path / "out", "--frames", "4:33") == 0
    summary, rows = summary_in(tmp_path / "out" / "a"), rows_of(tmp_path / "out" / "a" / "track.csv")
    assert [summary[name] for name in ("found", "heart_rate_bpm", "tracking_radius_mm")] == [True, None, None]
    assert {row["time_s"] + row["heart_rate_bpm"] for row in rows} == {""}
    assert (rows[0]["frame"], rows[-1]["frame"]) == ("4", "33")
    assert re.search("--spacing X Y.*--fps", capfd.readouterr().out, re.DOTALL)


def test_a_result_that_differs_is_replaced_only_with_overwrite(clip, tmp_path, capfd):
    table = tmp_path / "out" / clip.name / "track.csv"
    assert track(clip, "--out", "out") == 0
    first = table.read_bytes(), table.stat().st_mtime_ns
    assert track(clip, "--out", "out") == 0
    assert track(clip, "--out", "out", "--fps", 50) == 2
    assert (table.read_bytes(), table.stat().st_mtime_ns) == first
    table.write_bytes(corrected := first[0].replace(b"\n1,0.04,1,", b"\n1,0.04,2,"))
    assert corrected != first[0]
    assert track(clip, "--out", "out", "--overwrite") == 0
    assert table.read_bytes() == corrected
    assert capfd.readouterr().err.count("--overwrite") == 1
    assert track(clip, "--out", "out", "--fps", 50, "--overwrite") == 0
    assert [rows_of(table)[1][name] for name in ("time_s", "visible")] == ["0.02", "2"]


def test_a_full_disk_leaves_what_was_there(clip, tmp_path, monkeypatch, capfd):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    assert track(clip, "--out", "out") == 0
    before = contents(tmp_path / "out")
    monkeypatch.setattr(os, "fsync", full)
    assert track(clip, "--out", "out", "--fps", 50, "--overwrite") == 2
    assert "free some space" in capfd.readouterr().err
    assert contents(tmp_path / "out") == before


def test_anchors_beside_a_recording_are_kept_and_its_labels_are_never_read(clip, tmp_path):
    (tmp_path / f"{clip.name}.anchors.csv").write_text("frame;x_px;y_px\n3;90,5;80\n")
    (tmp_path / f"{clip.name}.track.csv").write_text("not a track")
    assert track(clip, "--out", "out") == 0
    row = rows_of(tmp_path / "out" / clip.name / "track.csv")[3]
    assert (row["x_px"], row["y_px"], row["anchored"]) == ("90.5", "80", "centre")


BAD_INPUT = {
    "fetal track empty.mp4": r"empty\.mp4 is empty",
    "fetal track missing.mp4": r"missing\.mp4 does not exist",
    "fetal track short.dcm": r"short\.dcm is damaged or cut short",
    "fetal track nothing": "nothing holds no recordings",
    "fetal track unset.nii": r"unset\.nii holds 3D volumes.*echotrack tee",
    "tee track a.dcm": r"a\.dcm is a 2D picture.*echotrack fetal",
    "tee track unset.nii": r"unset\.nii has no usable spacing.*--spacing",
    "tee track nan.nii": r"nan\.nii holds NaN",
    "tee track unset.nii --spacing 1 1 1 --mid-systole 9": "no frame 9; choose.*--mid-systole",
    "fetal track a.dcm --frames 30:99": r"a\.dcm cannot be used: there are no frames 30:99.*--frames",
    "fetal track a.dcm --model a.dcm": r"a\.dcm is damaged or not a model",
    "fetal track a.dcm --anchors outside.csv": r"outside\.csv .*row for frame 2 lies outside the image",
    "fetal track a.dcm --anchors late.csv": r"late\.csv .*row for frame 99 is not within",
    "fetal track a.dcm --anchors unmarked.csv": r"unmarked\.csv marks nothing",
    "fetal track a.dcm short.dcm --anchors late.csv": "anchors file is for one recording",
}


@pytest.mark.parametrize("command", BAD_INPUT)
def test_bad_input_gets_one_sentence_status_two_and_no_result(clip, tmp_path, capfd, command):
    clip.rename("a.dcm")
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "nothing").mkdir()
    cut_short(write_dicom(tmp_path / "short.dcm", small_phantom("fetal")[0].frames))
    write_nifti("unset.nii", np.ones((2, 9, 9, 9), np.uint8), np.eye(4))
    write_nifti("nan.nii", np.full((2, 9, 9, 9), np.nan), np.diag([0.5, 0.5, 0.5, 1]))
    (tmp_path / "outside.csv").write_text("frame,x_px,y_px\n1,5,5\n2,900,5\n")
    (tmp_path / "late.csv").write_text("frame,x_px,y_px\n99,5,5\n")
    (tmp_path / "unmarked.csv").write_text("frame,x_px,y_px,anchored\n1,5,5,\n")
    assert run(*command.split(), "--out", "out") == 2
    (line,) = capfd.readouterr().err.splitlines()
    assert re.search(BAD_INPUT[command], line)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "option", ["--fps 0", "--fps nan", "--spacing 0,3 0,3", "--frames 9:2", "--threads 0", "--seed -1"]
)
def test_a_senseless_option_is_a_usage_error(capfd, option):
    assert track("a", "--out", "out", *option.split()) == 2
    assert option.split()[0] in capfd.readouterr().err.splitlines()[-1]


COMMANDS = ["", "demo", "inspect", "study", "share", "fetal", "tee"]
COMMANDS += [f"{kind} {action}" for kind in KINDS for action in ("track", "train", "evaluate", "phantom", "convert")]


@pytest.mark.parametrize("command", COMMANDS)
def test_each_commands_help_has_examples_that_parse(capfd, command):
    assert run(*command.split(), "--help") == 0
    examples = re.findall(rf"^  echotrack ({command}.*)", capfd.readouterr().out, re.MULTILINE)
    assert examples
    for example in examples:
        assert echotrack.cli.arguments.build_parser().parse_args(example.split()).command in example


def test_help_loads_no_heavy_library():
    code = "import sys, echotrack.cli as cli; cli.build_parser().format_help(); sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
