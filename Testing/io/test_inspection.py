import os

import numpy as np
import pydicom
import pytest
from pydicom import encaps, uid
from samples import dicom_dataset, save_dicom, texture, write_dicom, write_nifti, write_video

from echotrack import InputError, read_cine
from echotrack.io.datasets import labelled_files
from echotrack.jobs.inspection import inspect
from echotrack.threads import thread_count

FRAMES = texture(70, 16, 16)
UNREAD = {
    "loop.mvl": "Samsung",
    "loop.CIN": "Mindray",
    "still.FRM": "Mindray",
    "study.zip": "unpack it",
    "capture.ts": "to MP4",
}


def remarks(*paths, **options):
    return {row[0]: (row[1], row[-1]) for row in inspect(paths, threads=1, **options).rows}


@pytest.mark.parametrize("with_a_recording", [True, False])
def test_files_that_look_like_recordings_are_listed_with_their_export_step(tmp_path, with_a_recording):
    for name in (*UNREAD, "notes.txt", "._loop.mvl"):
        (tmp_path / name).write_bytes(b"unknown bytes")
    if with_a_recording:
        write_video(tmp_path / "a.avi", FRAMES[:3])
    found = remarks(tmp_path)
    assert set(found) - {"a.avi"} == set(UNREAD)
    for name, step in UNREAD.items():
        assert (found[name][0], step in found[name][1]) == ("no", True)
        with pytest.raises(InputError, match=step):
            read_cine(tmp_path / name)


def test_a_dicomdir_asks_for_its_folder(tmp_path):
    save_dicom(tmp_path / "DICOMDIR", dicom_dataset(FRAMES, SOPClassUID=uid.MediaStorageDirectoryStorage))
    assert "give its folder" in remarks(tmp_path / "DICOMDIR")["DICOMDIR"][1]


def test_what_tracking_would_refuse_is_said_beforehand(tmp_path):
    dataset = pydicom.dcmread(write_dicom(tmp_path / "damaged", FRAMES, uid.JPEGBaseline8Bit))
    frames = list(encaps.generate_frames(dataset.PixelData, number_of_frames=len(FRAMES)))
    dataset.PixelData = encaps.encapsulate([*frames[:65], bytes(200), *frames[66:]])
    save_dicom(tmp_path / "damaged", dataset)
    write_nifti(tmp_path / "unset.nii", FRAMES[None], np.eye(4))
    found = remarks(tmp_path)
    assert found["damaged"] == ("no", "It is damaged or cut short at frame 65; copy or export it again.")
    assert "until its spacing is given" in found["unset.nii"][1]


def test_slices_are_pointed_out_and_read_as_one_sequence(tmp_path):
    for depth in range(8):
        write_dicom(
            tmp_path / f"IM{depth}", FRAMES[[depth]], ImagePositionPatient=[0, 0, depth / 2], PixelSpacing=[0.4] * 2
        )
    assert "slices of a volume" in remarks(tmp_path)["IM3"][1]
    assert inspect([tmp_path], as_sequence=True).rows[0][1:6] == ["yes", "3D", 1, "16 x 16 x 8", "0.4 x 0.4 x 0.5"]


def test_a_datasets_subject_may_be_a_link(tmp_path):
    for folder in ("elsewhere", "dataset"):
        (tmp_path / folder).mkdir()
    (tmp_path / "elsewhere" / "a.mp4.track.csv").touch()
    (tmp_path / "dataset" / "S1").symlink_to(tmp_path / "elsewhere")
    assert [path for path, _ in labelled_files(tmp_path / "dataset")] == [tmp_path / "dataset" / "S1" / "a.mp4"]


def test_only_the_cores_that_the_process_was_granted_are_counted(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 128)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: {4, 5, 6}, raising=False)
    assert thread_count(None) == 3
