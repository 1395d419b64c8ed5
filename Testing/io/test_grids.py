import subprocess
import sys
from pathlib import Path

import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK
from hypothesis import given
from hypothesis import strategies as st
from samples import as_rgb, cut_short, texture, write_nifti, write_nrrd, write_with_itk
from scipy.spatial.transform import Rotation

from echotrack import InputError, read_cine, read_track, read_volumes
from echotrack.io.datasets import write_sequence
from echotrack.io.formats import catalogue
from echotrack.io.markups import read_curve, write_curves
from echotrack.io.track_files import write_track
from echotrack.recordings import Cine, Volumes
from echotrack.tracks import LandmarkTrack

VOLUMES = texture(5, 9, 10, 12)
FRAMES = texture(5, 20, 24)
TIMES_S = [0, 0.04, 0.09, 0.13, 0.2]
POINTS = np.array([[1.5, -2.25, 30], [-4, 5, 6], [7, 8, 9]])


def placed(angles, spacing, origin):
    matrix = np.eye(4)
    matrix[:3] = np.column_stack([Rotation.from_euler("xyz", angles).as_matrix() * spacing, origin])
    return matrix


OBLIQUE = placed([0.3, -0.5, 1.1], [0.4, 0.5, -0.7], [10, -20, 30])
WRITERS = {
    "new.seq.nrrd": write_nrrd,
    "old.seq.nrrd": lambda *given: write_nrrd(*given, time_axis=0, space="RAS"),
    "middle.nrrd": lambda *given: write_nrrd(*given, time_axis=2, kind="time", encoding="raw"),
    "text.nrrd": lambda *given: write_nrrd(*given, encoding="ascii"),
    "bzip2.nhdr": lambda *given: write_nrrd(*given, encoding="bzip2"),
    "itk.nrrd": write_with_itk,
    "vector.nrrd": lambda *given: write_with_itk(*given, as_vector=True),
    "a.nii": write_nifti,
    "é itk.nii.gz": write_with_itk,
    "vector.nii.gz": lambda *given: write_with_itk(*given, as_vector=True),
    "é a.mha": lambda *given: write_with_itk(*given, compress=True),
    "a.mhd": write_with_itk,
    "vector.mha": lambda *given: write_with_itk(*given, as_vector=True),
    "ours.seq.nrrd": lambda path, frames, matrix: write_sequence(path, Volumes(frames=frames, ijk_to_ras=matrix)),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("count", [1, 3, 5])
def test_every_layout_gives_the_same_voxels_in_the_same_place(tmp_path, name, count):
    WRITERS[name](tmp_path / name, VOLUMES[:count], OBLIQUE)
    volumes = read_volumes(tmp_path / name)
    assert np.array_equal(volumes.frames, VOLUMES[:count])
    assert volumes.ijk_to_ras == pytest.approx(OBLIQUE, abs=1e-5)
    assert volumes.spacing_known
    assert volumes.times_s is None


def triples(low, high):
    return st.tuples(*[st.floats(low, high)] * 3)


@given(st.sampled_from(list(WRITERS)), triples(-3, 3), triples(0.1, 0.9), triples(-200, 200), st.sampled_from([1, -1]))
def test_any_geometry_survives_any_format(tmp_path_factory, name, angles, spacing, origin, handedness):
    path, matrix = tmp_path_factory.mktemp("geometry") / name, placed(angles, np.multiply(spacing, handedness), origin)
    WRITERS[name](path, VOLUMES[:2], matrix)
    volumes = read_volumes(path)
    assert volumes.to_ras(POINTS) == pytest.approx(POINTS @ matrix[:3, :3].T + matrix[:3, 3], abs=0.01)
    assert volumes.to_ijk(volumes.to_ras(POINTS)) == pytest.approx(POINTS)


@pytest.fixture(scope="module")
def from_slicer(tmp_path_factory):
    folder, colour = tmp_path_factory.mktemp("slicer"), as_rgb(FRAMES)
    colour[:, 0, 0] = (200, 0, 0)
    arrays = {"volumes": VOLUMES, "grey": FRAMES[:, None], "colour": colour[:, None], "points": POINTS}
    np.savez(folder / "given.npz", ijk_to_ras=OBLIQUE, times_s=TIMES_S, **arrays)
    write_track(folder / "ours.mrk.json", LandmarkTrack.at([2, 2, 5], POINTS, landmark=["left", "é 1", "left"]))
    write_curves(folder / "curves.mrk.json", {"annulus": POINTS})
    subprocess.run([sys.executable, Path(__file__).with_name("written_by_slicer.py"), folder], check=True)
    return folder


def test_slicers_own_sequences_are_read(from_slicer):
    volumes = read_volumes(from_slicer / "volumes.seq.nrrd")
    assert np.array_equal(volumes.frames, VOLUMES)
    assert volumes.ijk_to_ras == pytest.approx(OBLIQUE)
    assert volumes.times_s == pytest.approx(TIMES_S)
    for name in ("grey", "colour"):
        cine = read_cine(from_slicer / f"{name}.seq.nrrd")
        assert np.array_equal(cine.frames[:, 1:], FRAMES[:, 1:])
        assert cine.mm_per_pixel == pytest.approx((0.4, 0.5))
        assert cine.times_s == pytest.approx(TIMES_S)
    assert cine.colour_samples[0, 0, 0].tolist() == [200, 0, 0]


@pytest.mark.parametrize("name", ["RAS.mrk.json", "LPS.mrk.json", "RAS.fcsv", "LPS.fcsv"])
def test_slicers_own_point_lists_are_read_in_ras(from_slicer, name):
    track = read_track(from_slicer / name, frame=4)
    assert (track.names, track.frame.tolist()) == (["left", "right, upper"], [4, 4])
    assert track.anchors().ras_mm == pytest.approx(POINTS[:2])


@pytest.mark.parametrize(
    ("index", "unit", "times_s"),
    [
        (TIMES_S, "s", TIMES_S),
        ([1000, 1040, 1090, 1130, 1200], "ms", TIMES_S),
        (TIMES_S, "ms", TIMES_S),
        (["0", "4e%2D2", "0%2E09", "0.13", "2e-1"], "s", TIMES_S),
        (range(5), "", None),
        (range(5), "s", None),
        (["a", "b%20c", "d", "e", "f"], "s", None),
    ],
)
def test_a_sequences_index_is_time_only_if_it_says_so_and_is_plausible(tmp_path, index, unit, times_s):
    volumes = read_volumes(write_nrrd(tmp_path / "a.seq.nrrd", VOLUMES, OBLIQUE, time_axis=0, index=index, unit=unit))
    assert volumes.times_s is None if times_s is None else volumes.times_s == pytest.approx(times_s)


@pytest.mark.parametrize(
    ("step", "unit", "fps"),
    [(0.05, "sec", 20), (50, "msec", 20), (50, "unknown", 20), (1, "msec", None), (50, "sec", None)],
)
def test_a_nifti_time_step_is_read_or_unknown(tmp_path, step, unit, fps):
    assert read_volumes(write_nifti(tmp_path / "a.nii", VOLUMES, OBLIQUE, step, unit)).fps == (
        fps and pytest.approx(fps)
    )


@pytest.mark.parametrize("name", ["a.mha", "a.nrrd", "a.nii"])
def test_itks_time_step_is_read(tmp_path, name):
    assert read_volumes(write_with_itk(tmp_path / name, VOLUMES, OBLIQUE, 0.05)).fps == pytest.approx(20)


@pytest.mark.parametrize(("qform_code", "sform_code"), [(1, 1), (1, 2), (0, 2), (1, 0), (0, 0)])
def test_a_nifti_whose_transforms_disagree_lies_where_itk_puts_it(tmp_path, qform_code, sform_code):
    image = nibabel.Nifti1Image(VOLUMES[0].T, None)
    image.set_sform(placed([0, 0, 0], [0.4, 0.5, 0.7], [1, 2, 3]), sform_code)
    image.set_qform(OBLIQUE, qform_code, update_affine=False)
    image.header.set_sform(image.get_sform(), sform_code)
    with (tmp_path / "a.nii").open("wb") as file:
        image.header["vox_offset"] = 352
        file.write(image.header.binaryblock + bytes(4) + VOLUMES[0].tobytes())
    lps = SimpleITK.ReadImage(tmp_path / "a.nii").TransformIndexToPhysicalPoint((3, 4, 5))
    assert read_volumes(tmp_path / "a.nii").to_ras(np.array([3, 4, 5])) * (-1, -1, 1) == pytest.approx(lps, abs=1e-4)


@pytest.mark.parametrize(
    "stored",
    [
        VOLUMES.astype(np.float64),
        VOLUMES / np.float32(255),
        VOLUMES.astype(">u2") * 16,
        VOLUMES.astype(np.int16) * 8 - 1024,
        (VOLUMES.astype(np.int16) - 128).astype(np.int8),
        VOLUMES * (60 / 255) - 60,
    ],
    ids=lambda stored: f"{stored.dtype}-{stored.max():.0f}",
)
def test_any_pixel_type_and_range_gives_the_same_grey_levels(tmp_path, stored):
    assert np.array_equal(read_volumes(write_nrrd(tmp_path / "a.nrrd", stored, OBLIQUE)).frames, VOLUMES)


def test_the_background_stays_black_when_resampling_has_undershot_it(tmp_path):
    stored = VOLUMES.astype(np.float32)
    stored[0, 0, 0, 0] = -20
    assert np.array_equal(read_volumes(write_nifti(tmp_path / "a.nii", stored, OBLIQUE)).frames, VOLUMES)


def test_one_file_for_each_frame_is_one_recording(tmp_path):
    volumes = texture(11, 9, 10, 12)
    for number, volume in enumerate(volumes):
        write_with_itk(tmp_path / f"t{number}.nrrd", volume, OBLIQUE)
    assert np.array_equal(read_volumes(tmp_path).frames, volumes)
    write_with_itk(tmp_path / "t11.nrrd", volumes[0], np.diag([0.5, 0.5, 0.5, 1]))
    with pytest.raises(InputError, match=r"t11\.nrrd differs in size or geometry"):
        read_volumes(tmp_path)


@pytest.mark.parametrize("name", ["new.seq.nrrd", "old.seq.nrrd", "a.nii", "a.mhd", "vector.nrrd"])
@pytest.mark.parametrize(("flat_axis", "mm_per_pixel"), [(1, (0.4, 0.5)), (2, (0.4, 0.7))])
def test_a_sequence_of_single_slices_is_a_cine_and_not_volumes(tmp_path, name, flat_axis, mm_per_pixel):
    WRITERS[name](tmp_path / name, np.expand_dims(FRAMES, flat_axis), OBLIQUE)
    cine = read_cine(tmp_path / name)
    assert np.array_equal(cine.frames, FRAMES)
    assert cine.mm_per_pixel == pytest.approx(mm_per_pixel)
    with pytest.raises(InputError, match="as a 2D cine"):
        read_volumes(tmp_path / name)


@pytest.mark.parametrize("name", ["a.nrrd", "a.nii.gz"])
def test_a_compressed_cine_reads_the_same_in_any_order(tmp_path, name):
    # Larger than a decompressor's buffer, which some fail to empty when they rewind.
    frames = np.random.default_rng(0).integers(256, size=(12, 1, 500, 500), dtype=np.uint8)
    cine = read_cine(write_with_itk(tmp_path / name, frames, OBLIQUE, compress=True))
    for number in (7, 3, 10, 2, 1):
        assert np.array_equal(cine.frames[number], frames[number, 0])


def test_frames_in_separate_files_share_one_brightness_scale(tmp_path):
    gains = np.array([16, 8, 12])
    for number, gain in enumerate(gains):
        write_with_itk(tmp_path / f"volume{number}.nii", (VOLUMES[0] * gain).astype(np.uint16), OBLIQUE)
        write_with_itk(tmp_path / f"frame{number}.nii", (FRAMES[:1] * gain).astype(np.uint16), OBLIQUE)
    for read, name, frame in ((read_volumes, "volume", VOLUMES[0]), (read_cine, "frame", FRAMES[0])):
        frames = np.asarray(read(list(tmp_path.glob(f"{name}*"))).frames)
        assert frames == pytest.approx(np.multiply.outer(gains / 16 * 255 / frame.max(), frame), abs=1)


def test_slices_are_frames_only_when_the_user_says_so(tmp_path):
    path = write_with_itk(tmp_path / "a.nii.gz", FRAMES, OBLIQUE)
    with pytest.raises(InputError, match=r"as TEE.*as a sequence"):
        read_cine(path)
    assert np.array_equal(read_cine([path]).frames, FRAMES)


def test_exactly_one_millimetre_looks_unset_and_the_user_can_give_it(tmp_path):
    volumes = read_volumes(
        write_nifti(tmp_path / "a.nii", VOLUMES, placed([0.3, -0.5, 1.1], [1, 1, -1], [10, -20, 30]))
    )
    assert not volumes.spacing_known
    assert "looks unset" in volumes.spacing_source
    assert volumes.with_spacing([0.4, 0.5, 0.7]).ijk_to_ras == pytest.approx(OBLIQUE, abs=1e-5)


@pytest.mark.parametrize("name", ["new.seq.nrrd", "a.nii", "é a.mha"])
def test_nan_voxels_are_refused(tmp_path, name):
    stored = VOLUMES.astype(np.float32)
    stored[3, 4, 5, 6] = np.nan
    with pytest.raises(InputError, match="NaN"):
        read_volumes(WRITERS[name](tmp_path / name, stored, OBLIQUE))


@pytest.mark.parametrize("name", ["new.seq.nrrd", "middle.nrrd", "a.nii", "é itk.nii.gz", "é a.mha", "vector.mha"])
def test_a_file_that_is_cut_short_is_refused_quietly(tmp_path, capfd, name):
    with pytest.raises(InputError, match="cut short"):
        read_volumes(cut_short(WRITERS[name](tmp_path / name, VOLUMES, OBLIQUE), 0.9))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", ["new.seq.nrrd", "é itk.nii.gz", "é a.mha"])
def test_damage_inside_compressed_data_is_noticed(tmp_path, name):
    path = WRITERS[name](tmp_path / name, VOLUMES, OBLIQUE)
    content = bytearray(path.read_bytes())
    content[-300] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        read_volumes(path)


@pytest.mark.parametrize(
    ("sizes", "limit"), [("90000 10 9 5", "1024 a side"), ("12 10 9 999999999", "5,000"), ("1000 1000 1000 900", "GiB")]
)
def test_a_header_that_promises_too_much_is_refused(tmp_path, sizes, limit):
    path = write_nrrd(tmp_path / "a.nrrd", VOLUMES, OBLIQUE)
    path.write_bytes(path.read_bytes().replace(b"12 10 9 5", sizes.encode()))
    with pytest.raises(InputError, match=limit):
        read_volumes(path)


@pytest.mark.parametrize("axes", [b"-1", b"11", b"99999999"])
def test_a_metaimage_header_that_would_abort_itk_is_refused(tmp_path, capfd, axes):
    path = write_with_itk(tmp_path / "a.mha", VOLUMES, OBLIQUE)
    path.write_bytes(path.read_bytes().replace(b"NDims = 4", b"NDims = " + axes))
    with pytest.raises(InputError, match="damaged"):
        read_volumes(path)
    assert capfd.readouterr().err == ""


def test_our_points_and_curves_survive_being_opened_and_saved_by_slicer(from_slicer):
    track = read_track(from_slicer / "ours again.mrk.json")
    assert track.row_keys() == [(2, "left"), (2, "é 1"), (5, "left")]
    assert track.ras_mm == pytest.approx(POINTS)
    assert read_curve(from_slicer / "curves again.mrk.json") == pytest.approx(POINTS)


def write_plus(path, frames, times_s):
    stamps = {f"Seq_Frame{number:04}_Timestamp": str(100 + time_s) for number, time_s in enumerate(times_s)}
    if path.suffix == ".nrrd":
        kinds = ["vector"] * (frames.ndim == 4) + ["domain", "domain", "list"]
        nrrd.write(str(path), frames, {"kinds": kinds, **stamps}, index_order="C")
        return path
    header = {"ObjectType": "Image", "NDims": 3, "DimSize": "{2} {1} {0}".format(*frames.shape), **stamps}
    header |= {"ElementNumberOfChannels": 3 if frames.ndim == 4 else 1, "ElementType": "MET_UCHAR"}
    lines = [f"{key} = {value}\n" for key, value in header.items()]
    path.write_bytes("".join([*lines, "ElementDataFile = LOCAL\n"]).encode() + frames.tobytes())
    return path


@pytest.mark.parametrize("name", ["a.igs.mha", "a.igs.nrrd"])
@pytest.mark.parametrize("frames", [FRAMES, as_rgb(FRAMES)], ids=["grey", "colour"])
def test_a_plus_recording_is_a_cine_with_its_own_times(tmp_path, name, frames):
    cine = read_cine(write_plus(tmp_path / name, frames, TIMES_S))
    assert np.array_equal(cine.frames, FRAMES)
    assert (cine.times_s, cine.mm_per_pixel) == (pytest.approx(TIMES_S), None)
    with pytest.raises(InputError, match="as a 2D cine"):
        read_volumes(tmp_path / name)
    assert "number 4, for 5 frames" in read_cine(write_plus(tmp_path / name, frames, TIMES_S[1:])).time_source


@pytest.mark.parametrize(("tag", "times_s"), [("TriggerTime", TIMES_S), ("EchoTime", None)])
def test_a_multivolumes_labels_are_its_times_if_they_are_moments(tmp_path, tag, times_s):
    fields = {
        "MultiVolume.FrameLabels": ",".join(str(1000 * time_s) for time_s in TIMES_S),
        "MultiVolume.FrameIdentifyingDICOMTagName": tag,
        "MultiVolume.FrameIdentifyingDICOMTagUnits": "ms",
    }
    volumes = read_volumes(write_nrrd(tmp_path / "a.nrrd", VOLUMES, OBLIQUE, time_axis=0, **fields))
    assert volumes.times_s == (times_s and pytest.approx(times_s))


@pytest.mark.parametrize("mask", ["a_truth.mha", "t1_gt.mha"])
def test_a_mask_among_the_frames_is_named(tmp_path, mask):
    for read, frames in ((read_volumes, VOLUMES), (read_cine, FRAMES[:, None])):
        for number, frame in enumerate([*frames[:3], 0 * frames[3]]):
            write_with_itk(tmp_path / f"t{number}.mha", frame, OBLIQUE)
        (tmp_path / mask).unlink(missing_ok=True)
        assert len(np.asarray(read(tmp_path).frames)) == 4, "a blank frame is no mask"
        write_with_itk(tmp_path / mask, frames[0] // 100, OBLIQUE)
        with pytest.raises(InputError, match=f"{mask} .* is a mask"):
            np.asarray(read(tmp_path).frames)


def test_a_second_download_of_a_gzipped_nifti_is_still_a_recording(tmp_path):
    path = write_nifti(tmp_path / "b.nii.gz", VOLUMES, OBLIQUE).rename(tmp_path / "b.nii (1).gz")
    assert catalogue.is_recording(path)
    assert np.array_equal(read_volumes(path).frames, VOLUMES)


@pytest.mark.parametrize(("name", "count"), [("a.mhd", 2), ("bzip2.nhdr", 2), ("é a.mha", 1)])
def test_a_detached_header_names_its_data_file(tmp_path, name, count):
    files = catalogue.files_of(WRITERS[name](tmp_path / name, VOLUMES, OBLIQUE))
    assert (sorted(files), len(files)) == (sorted(tmp_path.iterdir()), count)


@pytest.mark.parametrize("spacing", [(300, 300, 300), (0.0004, 0.0004, 0.0004), (0.4, 0.4, np.nan)])
def test_a_spacing_that_no_scanner_has_is_refused(spacing):
    with pytest.raises(InputError, match="millimetres"):
        Volumes(frames=VOLUMES, ijk_to_ras=OBLIQUE).with_spacing(spacing)
    with pytest.raises(InputError, match="millimetres"):
        Cine(frames=FRAMES).with_spacing(spacing[1:])
