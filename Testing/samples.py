"""Writes recordings as other programs write them, with none of our own code."""

import io
from fractions import Fraction
from pathlib import Path

import av
import nibabel
import nrrd
import numpy as np
import pydicom
import SimpleITK
from PIL import Image
from pydicom import Dataset, FileMetaDataset, encaps, uid
from scipy import ndimage

PYDICOM_FILES = Path(pydicom.__file__).parent / "data" / "test_files"
IDENTIFIERS = {"PatientName": "Zzyzx^Quilla", "PatientID": "MRN-77410", "StudyDate": "20190417"}
FLIP = np.diag([-1.0, -1.0, 1.0, 1.0])


def texture(*shape, seed=0):
    """Smooth frames that all differ, over the whole grey range, with a black margin."""
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), [0] + [2] * (len(shape) - 1))
    frames = np.clip(128 + 70 * field / field.std(), 0, 255).astype(np.uint8)
    frames[..., : shape[-1] // 5] = 0
    return frames


def as_rgb(frames):
    return np.repeat(frames[..., None], 3, axis=-1)


def region(shape, x_mm, y_mm, **changes):
    item = Dataset()
    item.update(
        {
            "RegionSpatialFormat": 1,
            "RegionDataType": 1,
            "RegionLocationMinX0": 0,
            "RegionLocationMinY0": 0,
            "RegionLocationMaxX1": shape[-1] - 1,
            "RegionLocationMaxY1": shape[-2] - 1,
            "PhysicalUnitsXDirection": 3,
            "PhysicalUnitsYDirection": 3,
            "PhysicalDeltaX": x_mm / 10,
            "PhysicalDeltaY": y_mm / 10,
            **changes,
        }
    )
    return item


def dicom_dataset(frames, syntax=uid.ExplicitVRLittleEndian, **tags):
    """An ultrasound cine of (T, rows, cols) or (T, rows, cols, 3)."""
    is_colour, bits = frames.ndim == 4, 8 * frames.itemsize
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.update(
        {
            **IDENTIFIERS,
            "SOPClassUID": uid.UltrasoundMultiFrameImageStorage,
            "SOPInstanceUID": "1.2.3.4",
            "NumberOfFrames": len(frames),
            "Rows": frames.shape[1],
            "Columns": frames.shape[2],
            "SamplesPerPixel": 3 if is_colour else 1,
            "PhotometricInterpretation": "RGB" if is_colour else "MONOCHROME2",
            "BitsAllocated": bits,
            "BitsStored": bits,
            "HighBit": bits - 1,
            "PixelRepresentation": int(frames.dtype.kind == "i"),
            **({"PlanarConfiguration": 0} if is_colour else {}),
        }
    )
    order = ">" if syntax == uid.ExplicitVRBigEndian else "<"
    dataset.add_new("PixelData", "OW" if bits > 8 else "OB", frames.astype(frames.dtype.newbyteorder(order)).tobytes())
    dataset.update(tags)
    return dataset


def save_dicom(path, dataset):
    dataset.save_as(path, enforce_file_format=True)
    return path


def write_dicom(path, frames, syntax=uid.ExplicitVRLittleEndian, *, fragments=1, saving=None, **tags):
    if syntax == uid.RLELossless:
        dataset = dicom_dataset(frames, **tags)
        dataset.compress(syntax, encoding_plugin="pydicom")
        return save_dicom(path, dataset)
    dataset = dicom_dataset(frames, syntax, **tags)
    if syntax.is_encapsulated:
        how = {"format": "JPEG2000", "no_jp2": True} if syntax == uid.JPEG2000Lossless else {"format": "JPEG"}
        files = [io.BytesIO() for _ in frames]
        for frame, file in zip(frames, files, strict=True):
            Image.fromarray(frame).save(file, **{"quality": 95, **how, **(saving or {})})
        dataset.PixelData = encaps.encapsulate([file.getvalue() for file in files], fragments, has_bot=False)
    return save_dicom(path, dataset)


def write_philips(path, volumes, spacing_mm, syntax=uid.ExplicitVRLittleEndian, **tags):
    dataset = dicom_dataset(volumes[:, 0], syntax, SOPClassUID="1.2.840.113543.6.6.1.3.10002", **tags)
    dataset.PhysicalDeltaX, dataset.PhysicalDeltaY = spacing_mm[0] / 10, spacing_mm[1] / 10
    dataset.add_new(0x30010010, "LO", "Philips3D")
    dataset.add_new(0x30011001, "UL", volumes.shape[1])
    dataset.add_new(0x30011003, "FD", spacing_mm[2] / 10)
    dataset.PixelData = volumes.tobytes()
    return save_dicom(path, dataset)


def write_video(path, frames, fps=25, codec="ffv1", *, stamps_ms=None, prepare=None, **options):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=fps, options=options)
        first, encoder = frames[0], stream.codec_context
        encoder.height, encoder.width = first.shape[:2]
        encoder.pix_fmt = {"ffv1": "gray" if first.ndim == 2 else "bgr0", "mjpeg": "yuvj420p"}.get(codec, "yuv420p")
        if stamps_ms is not None:
            encoder.time_base = Fraction(1, 1000)
        if prepare:
            prepare(container, stream)
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, format="gray" if pixels.ndim == 2 else "rgb24")
            if stamps_ms is not None:
                frame.pts, frame.time_base = int(stamps_ms[number]), Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_nrrd(path, volumes, ijk_to_ras, *, time_axis=3, kind="list", space="LPS", index=None, unit="s", **fields):
    """(T, K, J, I) with time as any of the four axes. `index` is the text of each frame's index value."""
    matrix = FLIP @ ijk_to_ras if space == "LPS" else ijk_to_ras

    def with_time(spatial, timed):
        return [*spatial[:time_axis], timed, *spatial[time_axis:]]

    header = {
        "space": {"LPS": "left-posterior-superior", "RAS": "right-anterior-superior"}[space],
        "space directions": np.array(with_time(list(matrix[:3, :3].T), [np.nan] * 3)),
        "space origin": matrix[:3, 3],
        "kinds": with_time(["domain"] * 3, kind),
    }
    if index is not None:
        header |= {f"axis {time_axis} index values": " ".join(map(str, index)), "units": with_time([""] * 3, unit)}
    nrrd.write(str(path), np.moveaxis(volumes.T, 3, time_axis), header | fields, compression_level=1)
    return path


def write_nifti(path, volumes, ijk_to_ras, step=1.0, unit="sec"):
    image = nibabel.Nifti1Image(volumes.T, ijk_to_ras)
    image.header.set_xyzt_units("mm", unit)
    image.header["pixdim"][4] = step
    nibabel.save(image, path)
    return path


def write_with_itk(path, volumes, ijk_to_ras, step=1.0, *, as_vector=False, compress=False):
    """(T, K, J, I) as a 4D image or as a 3D one with time in its components; (K, J, I) as it is."""
    matrix = FLIP @ ijk_to_ras
    spacing = np.linalg.norm(matrix[:3, :3], axis=0)

    def image_of(array):
        image = SimpleITK.GetImageFromArray(array, isVector=array.ndim == 4)
        image.SetSpacing(spacing.tolist())
        image.SetDirection((matrix[:3, :3] / spacing).ravel().tolist())
        image.SetOrigin(matrix[:3, 3].tolist())
        return image

    if volumes.ndim == 3 or as_vector:
        image = image_of(np.moveaxis(volumes, 0, 3) if as_vector else volumes)
    else:
        image = SimpleITK.JoinSeries([image_of(volume) for volume in volumes], 0.0, step)
    SimpleITK.WriteImage(image, path, compress)
    return path


def write_stills(folder, frames, suffix=".png"):
    folder.mkdir()
    for number, frame in enumerate(frames):
        Image.fromarray(frame).save(folder / f"frame{number}{suffix}")
    return folder


def cut_short(path, share=0.6):
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    return path
