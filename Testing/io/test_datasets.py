import pickle
from dataclasses import replace

import numpy as np
import pytest
from samples import IDENTIFIERS, region, texture, write_dicom, write_nifti, write_video

from echotrack import InputError, read_cine
from echotrack.atomic import replacing, write_files
from echotrack.io.datasets import add_case, read_dataset
from echotrack.tracks import FetalTrack, LandmarkTrack

FRAMES = texture(6, 40, 48)
TRACK = FetalTrack.from_columns(range(6), visible=1, view="4C", x_px=np.arange(6) + 20, y_px=20, radius_px=9)
EVERYTHING = [[0, 0], [47, 0], [47, 39], [0, 39]]
SQUARE = [[15, 10], [35, 10], [35, 30], [15, 30]]


@pytest.fixture
def cine(tmp_path):
    regions = [region(FRAMES.shape, 0.3, 0.2)]
    return read_cine(write_dicom(tmp_path / "Zzyzx.dcm", FRAMES, FrameTime=40, SequenceOfUltrasoundRegions=regions))


def test_an_added_case_keeps_its_calibration_and_nothing_that_identifies_a_patient(tmp_path, cine):
    path = add_case(tmp_path / "set", "S1", cine, replace(TRACK, findings={"scan_area_px": SQUARE}))
    (case,) = pickle.loads(pickle.dumps(read_dataset(tmp_path / "set", "fetal")))
    stored, track = case.load()
    assert (case.subject, path.name) == ("S1", "case-001.seq.nrrd")
    assert (stored.mm_per_pixel, stored.fps) == (pytest.approx((0.3, 0.2)), pytest.approx(25))
    inside = np.zeros(FRAMES.shape[1:], bool)
    inside[10:31, 15:36] = True
    assert np.array_equal(stored.frames, FRAMES * inside)
    assert np.array_equal(track.x_px, TRACK.x_px)
    everything = b"".join(file.name.encode() + file.read_bytes() for file in path.parent.iterdir())
    assert not any(value[:5].encode() in everything for value in IDENTIFIERS.values())


def test_an_excerpt_is_stored_from_frame_zero_and_never_replaces_a_case(tmp_path, cine):
    add_case(tmp_path / "set", "S1", cine, TRACK, scan_area=SQUARE)
    add_case(
        tmp_path / "set",
        "S1",
        replace(cine, mm_per_pixel=None, times_s=None).excerpt((2, 4)),
        TRACK,
        scan_area=EVERYTHING,
    )
    stored, track = read_dataset(tmp_path / "set", "fetal")[1].load()
    assert np.array_equal(stored.frames, FRAMES[2:5])
    assert (track.frame.tolist(), track.x_px.tolist()) == ([0, 1, 2], [22, 23, 24])
    assert (stored.mm_per_pixel, stored.times_s) == (None, None)


def test_a_cine_is_never_stored_with_what_lies_outside_its_scan(tmp_path):
    regions = [region(FRAMES.shape, 0.3, 0.2, RegionLocationMinY0=12)]
    cine = read_cine(write_dicom(tmp_path / "a", FRAMES, SequenceOfUltrasoundRegions=regions))
    with pytest.raises(InputError, match="scan_area"):
        add_case(tmp_path / "set", "S1", cine, TRACK)
    stored = np.asarray(read_cine(add_case(tmp_path / "set", "S1", cine, TRACK, scan_area=EVERYTHING)).frames)
    assert not stored[:, :12].any()
    assert np.array_equal(stored[:, 12:], FRAMES[:, 12:])


@pytest.mark.parametrize("subject", ["", "..", "a/b", "a\\b", ".hidden"])
def test_a_subject_cannot_leave_the_dataset(tmp_path, cine, subject):
    with pytest.raises(InputError, match="folder's name"):
        add_case(tmp_path / "set", subject, cine, TRACK)


def test_the_fetal_papers_flat_folder_is_a_dataset(tmp_path):
    for name in ("ab_1", "ab_2", "cd_1"):
        write_video(tmp_path / f"{name}.avi", FRAMES)
        (tmp_path / f"{name}.tk").write_text("#\n48 40\n1 9\n0 1 1 20 21 0 1 0 -1\n")
    cases = read_dataset(tmp_path, "fetal")
    assert [case.subject for case in cases] == ["ab", "ab", "cd"]
    assert cases[0].load()[1].x_px.tolist() == [21]


def test_a_dataset_that_cannot_be_used_says_why(tmp_path):
    with pytest.raises(InputError, match="no labelled recordings"):
        read_dataset(tmp_path, "tee")
    point = LandmarkTrack.from_columns([1], landmark="left", ras_r_mm=2, ras_a_mm=2, ras_s_mm=2)
    point.save(tmp_path / "S1" / "a.nii.track.csv")
    with pytest.raises(InputError, match=r"a\.nii does not exist"):
        read_dataset(tmp_path, "tee")[0].load()
    write_nifti(tmp_path / "S1" / "a.nii", texture(1, 9, 9, 9), np.eye(4))
    with pytest.raises(InputError, match="true spacing"):
        read_dataset(tmp_path, "tee")[0].load()
    with pytest.raises(InputError, match=r"track\.csv cannot be used: it has frame 1"):
        read_dataset(tmp_path, "tee", spacing=[0.5] * 3)[0].load()


def test_a_write_that_is_interrupted_leaves_what_was_there(tmp_path):
    def interrupted():
        with replacing(tmp_path / "a") as temporary:
            temporary.write_text("half")
            raise KeyboardInterrupt

    write_files(tmp_path, {"a": b"old", "b": b"old"})
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    with pytest.raises(TypeError):
        write_files(tmp_path, {"a": b"new", "b": None})
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old", "b": "old"}
