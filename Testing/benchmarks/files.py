"""Whether time grows linearly with a recording's length, and how much memory the command needs. Takes 3 GB of disk."""

import tempfile
import time
from pathlib import Path

import numpy as np
import samples
from pydicom import uid

import echotrack
from benchmarks.inputs import drawn, write_video, write_volumes
from benchmarks.timing import track_command
from echotrack.cases import Table

COLUMNS = ["recording", "seconds", "seconds for a tenth", "ratio (at most 12)", "CPU ratio", "peak GB", "limit GB"]


def run():
    with tempfile.TemporaryDirectory() as scratch:
        rows = [long_clip(Path(scratch)), long_sequence(Path(scratch))]
        return [Table("Long recordings, default settings", COLUMNS, rows), decoding(Path(scratch))]


def decoding(folder):
    """Opening a file and reading every frame, in CPU time."""
    frames = np.asarray(echotrack.fetal.phantom(3, frame_count=60)[0].frames)
    volumes = np.asarray(echotrack.tee.phantom(3, size=(224, 176, 176), frame_count=2)[0].frames)[[0, 1] * 5]
    matrix, colour = np.diag([0.5, 0.5, 0.6, 1]), samples.as_rgb(frames)
    cines = {
        "DICOM, uncompressed RGB": samples.write_dicom(folder / "rgb", colour),
        "DICOM, JPEG": samples.write_dicom(folder / "jpeg", colour, uid.JPEGBaseline8Bit),
        "DICOM, RLE": samples.write_dicom(folder / "rle", frames[:20], uid.RLELossless),
        "MP4, H.264": samples.write_video(folder / "a.mp4", frames, 30, "libx264"),
        "PNG files": samples.write_stills(folder / "stills", frames),
    }
    sequences = {
        ".seq.nrrd, time last": samples.write_nrrd(folder / "new.nrrd", volumes, matrix),
        ".seq.nrrd, time first": samples.write_nrrd(folder / "old.nrrd", volumes, matrix, time_axis=0),
        "NIfTI, float32": samples.write_nifti(folder / "a.nii", volumes.astype(np.float32), matrix),
        "MetaImage, compressed": samples.write_with_itk(folder / "a.mha", volumes, matrix, compress=True),
        "Philips Cartesian DICOM": samples.write_philips(folder / "philips", volumes, (0.5, 0.5, 0.6)),
    }
    rows = []
    for read, size, paths in (
        (echotrack.read_cine, "640x480", cines),
        (echotrack.read_volumes, "176x176x224", sequences),
    ):
        for name, path in paths.items():
            read(path)  # imports the format's library
            began = time.process_time()
            count = sum(1 for _ in read(path).frames)
            rows.append([name, size, 1000 * (time.process_time() - began) / count])
    return Table("Decoding", ["format", "size", "ms a frame"], rows)


def long_clip(folder):
    cine, _ = drawn("fetal", 3, size=(1024, 768), frame_count=120, planes=["4C"])
    whole, tenth = (write_video(folder / f"{count}.mp4", cine, count) for count in (6000, 600))
    return ["6,000 frames of 1024x768, MP4", *_measure("fetal", whole, tenth), 1.5]


def long_sequence(folder):
    volumes, _ = drawn("tee", 3, size=(208, 176, 240))
    whole, tenth = (write_volumes(folder / f"{count}.seq.nrrd", volumes, count) for count in (200, 20))
    limit_gb = 2 * 200 * volumes.frames[0].nbytes / 1e9
    return ["200 volumes of 240x176x208, .seq.nrrd", *_measure("tee", whole, tenth), limit_gb]


def _measure(kind, whole, tenth):
    # The first run fills the caches of compiled code.
    _, short, long = (track_command(kind, path) for path in (tenth, tenth, whole))
    ratios = long.seconds / short.seconds, long.cpu_seconds / short.cpu_seconds
    return long.seconds, short.seconds, *ratios, long.peak_bytes / 1e9
