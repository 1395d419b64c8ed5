"""One well-formed file for each parser that is ours, for the property tests and the fuzzer to damage."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np
from pydicom import uid
from samples import region, texture, write_dicom, write_nifti, write_nrrd, write_philips, write_with_itk

from echotrack import InputError, read_cine, read_track, read_volumes
from echotrack.io.models import ModelFile, read_model
from echotrack.jobs.study.inputs import Input
from echotrack.jobs.study.subjects import read_subjects
from echotrack.results.summary import describe_recording, json_bytes

POINT = {"label": "left", "position": [1, 2.5, 3], "positionStatus": "defined"}
TEXTS = {
    "fetal.csv": "frame,visible,view,x_px,y_px,radius_px,phase_rad,anchored\n0,1,4C,1.5,2,30,0.5,centre\n1,0,,,,,,\n",
    "tee.csv": 'Hinges\nframe;landmark;ras_r_mm;ras_a_mm;ras_s_mm\n4;"left";62,1;-26,5;1.003,5\n',
    "subjects.csv": "file,subject\na/IM1,S1\nb,S2\n",
    "a.tk": "# frame\n640 480\n1 88\n0 1 1 200 300 -30 1 4 0.0\n1 1 2 201 302 331 3 2 -1\n",
    "a.fcsv": "# Markups fiducial file version = 5.12\n# CoordinateSystem = LPS\n1,1,2,3,0,0,0,1,1,1,0,left,,,2,0\n",
    "table.csv": "label,l,p,s,defined,description\nleft 2,1,2.5,3,1,frame=2\nleft 3,1,2,3,1,frame=3\n",
    "landmarks.csv": "Filename,FrameNumber,LandmarkLabel,LandmarkR,LandmarkA,LandmarkS\na,3,left,1.5,2,3\n",
    "heart.fcsv": "# columns = x,y,z,label,desc\n-4,-5,0,centre,frame=2&pixel_mm=0.4+0.5&view=4C\n-9,-5,0,tip,\n",
    "a.mrk.json": json.dumps(
        {
            "markups": [
                {"coordinateSystem": "LPS", "controlPoints": [POINT]},
                {"type": "ClosedCurve", "controlPoints": [POINT] * 3},
            ]
        }
    ),
}
NAMES = [*TEXTS, "a.nrrd", "cine.nrrd", "a.nii", "a.mha", "zlib.mha", "plain.dcm", "jpeg.dcm", "philips.dcm", "a.npz"]


def well_formed(folder):
    volumes, matrix = texture(2, 8, 8, 8), np.diag([0.4, 0.5, 0.6, 1])
    header = {"FrameTimeVector": [0, 30], "SequenceOfUltrasoundRegions": [region((8, 8), 0.3, 0.2)]}
    for name, text in TEXTS.items():
        (folder / name).write_text(text)
    write_nrrd(folder / "a.nrrd", volumes, matrix, time_axis=0, index=[0, 0.1], encoding="raw")
    write_nrrd(folder / "cine.nrrd", volumes[:, :1].astype(np.float32), matrix, index=[0, 0.1], encoding="raw")
    write_nifti(folder / "a.nii", volumes, matrix, 0.05)
    write_with_itk(folder / "a.mha", volumes, matrix, 0.05)
    write_with_itk(folder / "zlib.mha", volumes[:, :1], matrix, 0.05, compress=True)
    write_dicom(folder / "plain.dcm", volumes[:, 0], **header)
    write_dicom(folder / "jpeg.dcm", volumes[:, 0], uid.JPEGBaseline8Bit, **header)
    write_philips(folder / "philips.dcm", volumes, (0.4, 0.5, 0.6), FrameTime=50)
    ModelFile("tee", {"name": "a"}, {"tree": np.arange(4)}).save(folder / "a.npz")
    return {name: (folder / name).read_bytes() for name in NAMES}


def read_or_refuse(path, content):
    """Whether `content` was read. What is read must be fit to use."""
    path.write_bytes(content)
    if path.suffix in (".nrrd", ".nii", ".mha", ".dcm"):
        return any([_read_recording(read_cine, path), _read_recording(read_volumes, path)])
    with suppress(InputError):
        if path.suffix == ".npz":
            return bool(read_model("tee", path).sha256)
        if path.name == "subjects.csv":
            return bool(read_subjects(path, [Input(Path("/r"), Path("/r", name)) for name in ("a/IM1", "b/IM1")]))
        return bool(read_track(path, frame=0 if path.suffix in (".fcsv", ".json") else None).anchors().to_csv())
    return False


def _read_recording(read, path):
    with suppress(InputError):
        recording = read(path)
        last = recording.frames[-1]
        assert (last.dtype, last.shape) == (np.uint8, recording.frames.shape[1:])
        assert last.ndim == (2 if read is read_cine else 3)
        assert recording.times_s is None or len(recording.times_s) == len(recording.frames)
        return bool(json_bytes(describe_recording(recording)))
    return False
