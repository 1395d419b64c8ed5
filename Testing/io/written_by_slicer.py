"""Run as a script with a folder: saves its .npy arrays as sequences, and a point list, with Slicer's own engine."""

import sys
from pathlib import Path

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support


def save_sequence(scene, frames, ijk_to_ras, times_s, path):
    sequence = scene.AddNewNodeByClass("vtkMRMLSequenceNode")
    for frame, time_s in zip(frames, times_s, strict=True):
        image = vtk.vtkImageData()
        image.SetDimensions(*frame.shape[2::-1])
        image.GetPointData().SetScalars(numpy_support.numpy_to_vtk(frame.reshape(-1, *frame.shape[3:]), deep=True))
        volume = slicer.vtkMRMLVectorVolumeNode() if frame.ndim == 4 else slicer.vtkMRMLScalarVolumeNode()
        matrix = vtk.vtkMatrix4x4()
        matrix.DeepCopy(ijk_to_ras.ravel().tolist())
        volume.SetIJKToRASMatrix(matrix)
        volume.SetAndObserveImageData(image)
        if frame.ndim == 4:
            volume.SetVoxelVectorType(volume.VoxelVectorTypeColorRGB)
        sequence.SetDataNodeAtValue(volume, str(time_s))
    save(scene, sequence, slicer.vtkMRMLVolumeSequenceStorageNode(), path)


def save(scene, node, storage, path):
    scene.AddNode(storage)
    storage.SetFileName(str(path))
    assert storage.WriteData(node)


def main(folder):
    scene, given = slicer.vtkMRMLScene(), np.load(folder / "given.npz")
    for name in ("volumes", "grey", "colour"):
        save_sequence(scene, given[name], given["ijk_to_ras"], given["times_s"], folder / f"{name}.seq.nrrd")
    points = scene.AddNode(slicer.vtkMRMLMarkupsFiducialNode())
    for name, point in zip(("left", "right, upper", "unplaced"), given["points"], strict=True):
        points.AddControlPoint(point.tolist(), name)
    points.UnsetNthControlPointPosition(2)
    for system in ("RAS", "LPS"):
        storages = {
            "mrk.json": slicer.vtkMRMLMarkupsJsonStorageNode(),
            "fcsv": slicer.vtkMRMLMarkupsFiducialStorageNode(),
        }
        for suffix, storage in storages.items():
            storage.SetCoordinateSystem(getattr(storage, f"CoordinateSystem{system}"))
            save(scene, points, storage, folder / f"{system}.{suffix}")
    for name in ("ours", "curves"):  # what we wrote goes through Slicer, and out again
        storage = scene.AddNode(slicer.vtkMRMLMarkupsJsonStorageNode())
        storage.SetFileName(str(folder / f"{name}.mrk.json"))
        node = scene.AddNode(
            slicer.vtkMRMLMarkupsFiducialNode() if name == "ours" else slicer.vtkMRMLMarkupsClosedCurveNode()
        )
        assert storage.ReadData(node)
        save(scene, node, slicer.vtkMRMLMarkupsJsonStorageNode(), folder / f"{name} again.mrk.json")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
