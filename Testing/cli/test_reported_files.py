"""Files of the kinds that users of other tools report: `track` gives each its right result, and `inspect` agrees."""

import numpy as np
import pytest
from command_line import rows_of, run, summary_in

CINE_HZ, VOLUME_HZ, CINE_MM, VOLUME_MM = 36.6, 17.1, [0.45, 0.45], [1.568, 1.697, 1.928]
# The kind, and what the recording must be read as: its frames, their rate and its spacing.
READ = {
    "upright.mp4": ("fetal", 60, 36, None),
    "flip_flag.mp4": ("fetal", 60, 36, None),
    "anamorphic_rotated.mp4": ("fetal", 60, 36, None),
    "sound_runs_longer.mkv": ("fetal", 60, 36, None),
    "screen_dropout.mp4": ("fetal", 42, CINE_HZ, None),
    "screen_vfr_pause.mov": ("fetal", 60, CINE_HZ, None),
    "frame_time_vector_dropout.dcm": ("fetal", 42, CINE_HZ, CINE_MM),
    "frame_time_vector_one_short.dcm": ("fetal", 20, CINE_HZ, CINE_MM),
    "h264.dcm": ("fetal", 60, CINE_HZ, CINE_MM),
    "decompressed_still_says_422.dcm": ("fetal", 3, CINE_HZ, CINE_MM),
    "file_per_frame_unordered": ("fetal", 8, 1000 / 54.62, CINE_MM),
    "plus.igs.mha": ("fetal", 16, CINE_HZ, None),
    "plus.igs.nrrd": ("fetal", 16, CINE_HZ, None),
    "qlab_cartesian.dcm": ("tee", 4, VOLUME_HZ, VOLUME_MM),
    "multivolume.nrrd": ("tee", 4, VOLUME_HZ, VOLUME_MM),
    "affiniti_volume.dcm": ("tee", 1, None, VOLUME_MM),
    "volume_as_slices": ("tee", 1, None, VOLUME_MM),
}
REFUSED = {
    "frames_with_label": ("tee", "heart_ED_truth.mha has only 2 grey levels, so it is a mask"),
    "ge_raw_cine_preview.dcm": ("fetal", "GE's raw data"),
    "one_blank_jpeg_frame.dcm": ("fetal", "at frame 37"),
    "DICOMDIR": ("fetal", "give its folder"),
    "study.zip": ("fetal", "unpack it"),
}


@pytest.fixture
def reported(real_data):
    return real_data / "reported"


def inspected(path, folder):
    assert run("inspect", path, *["--as-sequence"] * path.is_dir(), "--out", folder / "files.csv") == 0
    (row,) = rows_of(folder / "files.csv")
    return row


def track(kind, path, out, *options):
    return run(kind, "track", path, *["--as-sequence"] * path.is_dir(), "--out", out, "--no-report", *options)


def result_in(study):
    (summary,) = study.glob("*/summary.json")
    return summary.parent


@pytest.mark.parametrize("name", READ)
def test_a_readable_file_is_inspected_as_it_is_tracked(reported, tmp_path, name):
    kind, frames, rate_hz, spacing_mm = READ[name]
    row = inspected(reported / name, tmp_path)
    assert track(kind, reported / name, tmp_path / "study") == 0
    summary = summary_in(result_in(tmp_path / "study"))
    tracked = summary["recording"]

    assert (row["readable"], row["kind"]) == ("yes", "2D" if kind == "fetal" else "3D")
    assert int(row["frames"]) == tracked["frame_count"] == frames
    assert row["size_px"] == " x ".join(map(str, tracked["size_px"]))
    for found in (float(row["frame_rate_hz"]) if row["frame_rate_hz"] else None, tracked["frame_rate_hz"]):
        assert found == pytest.approx(rate_hz, abs=0.1)
    for found in ([float(mm) for mm in row["spacing_mm"].split(" x ") if mm] or None, tracked["spacing_mm"]):
        assert found == pytest.approx(spacing_mm, abs=0.002)
    if kind == "fetal":
        assert summary["found"]
    if rate_hz == CINE_HZ and frames > 40:
        assert summary["heart_rate_bpm"] == pytest.approx(140, rel=0.02)


@pytest.mark.parametrize("name", REFUSED)
def test_both_commands_give_the_same_cause_for_a_refusal(reported, tmp_path, capsys, name):
    kind, cause = REFUSED[name]
    row = inspected(reported / name, tmp_path)
    assert (row["readable"], cause in row["remark"]) == ("no", True)
    capsys.readouterr()
    assert track(kind, reported / name, tmp_path / "study") == 2
    assert cause.removeprefix("heart_ED_truth.mha ") in capsys.readouterr().err


def test_the_heart_of_a_flagged_video_lies_as_in_the_upright_one(reported, tmp_path):
    def pose(name):
        assert track("fetal", reported / name, tmp_path / name) == 0
        result = result_in(tmp_path / name)
        width, height = summary_in(result)["recording"]["size_px"]
        columns = [[row["x_px"], row["y_px"], row["orientation_deg"]] for row in rows_of(result / "track.csv")]
        x_px, y_px, degrees = np.array(columns, dtype=float).T
        return np.array([x_px.mean() / width, y_px.mean() / height]), np.exp(1j * np.radians(degrees)).mean()

    place, direction = pose("upright.mp4")
    for name in ("flip_flag.mp4", "anamorphic_rotated.mp4", "sound_runs_longer.mkv"):
        other_place, other_direction = pose(name)
        assert other_place == pytest.approx(place, abs=0.02)
        assert abs(np.angle(other_direction / direction, deg=True)) < 8


def test_slicers_table_is_three_anchors_and_unfinished_points_are_named(reported, tmp_path, capsys):
    def track_from(name):
        return track("tee", reported / "qlab_cartesian.dcm", tmp_path, "--anchors", reported / name, "--anchor-frame=0")

    assert track_from("edit_state.mrk.json") == 2
    assert "still being placed (right, noncoronary)" in capsys.readouterr().err
    assert track_from("slicer_table.csv") == 0
    assert [row["frame"] for row in rows_of(result_in(tmp_path) / "track.csv") if row["anchored"]] == ["0"] * 3


def test_both_commands_list_the_vendors_files_in_a_folder(reported, tmp_path, capsys):
    for command in (["inspect"], ["fetal", "track", "--no-report", "--out", tmp_path]):
        run(*command, reported / "vendor_folder")
        said = "".join(capsys.readouterr())
        assert all(name in said for name in ("loop.mvl", "loop.CIN", "still.FRM", "study.zip"))
