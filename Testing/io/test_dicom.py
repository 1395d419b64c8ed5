import tempfile

import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import Dataset, encaps, uid
from pydicom.pixels import apply_color_lut, convert_color_space
from samples import (
    PYDICOM_FILES,
    as_rgb,
    cut_short,
    dicom_dataset,
    region,
    save_dicom,
    texture,
    write_dicom,
    write_philips,
    write_video,
)

from echotrack import InputError, read_cine, read_volumes
from echotrack.io.formats.dicom import read_calibration

FRAMES = texture(5, 40, 48)
VOLUMES = texture(3, 10, 12, 14)


def error_of(cine):
    return np.abs(np.asarray(cine.frames).astype(int) - FRAMES).mean()


@pytest.mark.parametrize("frames", [FRAMES, as_rgb(FRAMES), FRAMES.astype(np.uint16) * 257], ids=["grey", "rgb", "16"])
@pytest.mark.parametrize(
    "syntax",
    [
        uid.ImplicitVRLittleEndian,
        uid.ExplicitVRLittleEndian,
        uid.ExplicitVRBigEndian,
        uid.DeflatedExplicitVRLittleEndian,
        uid.RLELossless,
        uid.JPEG2000Lossless,
    ],
    ids=lambda syntax: syntax.keyword,
)
def test_lossless_encodings_give_the_exact_pixels_with_no_file_extension(tmp_path, frames, syntax):
    assert error_of(read_cine(write_dicom(tmp_path / "IM0001", frames, syntax))) == 0


@pytest.mark.parametrize("header_says", ["YBR_FULL_422", "RGB"])
@pytest.mark.parametrize("saving", [{"subsampling": "4:2:2"}, {"keep_rgb": True}], ids=["holds-ybr", "holds-rgb"])
def test_jpeg_gives_the_scanners_picture_whatever_its_header_says(tmp_path, header_says, saving):
    colour = as_rgb(FRAMES)
    colour[:, :8, :8] = (255, 0, 0)
    path = write_dicom(
        tmp_path / "a", colour, uid.JPEGBaseline8Bit, saving=saving, PhotometricInterpretation=header_says
    )
    cine = read_cine(path)
    assert np.abs(cine.frames[:, 16:].astype(int) - FRAMES[:, 16:]).mean() < 2
    assert cine.colour_samples[0, 3, 3].tolist() == pytest.approx([255, 0, 0], abs=12)


def test_frames_split_over_fragments_are_found_in_any_order(tmp_path):
    cine = read_cine(write_dicom(tmp_path / "a", FRAMES, uid.JPEGBaseline8Bit, fragments=3))
    assert np.abs(cine.frames[3].astype(int) - FRAMES[3]).mean() < 2
    assert error_of(cine) < 2


def test_uncompressed_ybr_and_planar_colour_give_the_same_grey(tmp_path):
    ybr = convert_color_space(as_rgb(FRAMES), "RGB", "YBR_FULL")
    planes = np.moveaxis(as_rgb(FRAMES), 3, 1).tobytes()
    assert error_of(read_cine(write_dicom(tmp_path / "a", ybr, PhotometricInterpretation="YBR_FULL"))) == 0
    assert error_of(read_cine(write_dicom(tmp_path / "b", ybr, PlanarConfiguration=1, PixelData=planes))) == 0


def test_a_palette_and_inverted_grey_are_applied(tmp_path):
    dataset = dicom_dataset(255 - FRAMES, PhotometricInterpretation="PALETTE COLOR")
    for colour in ("Red", "Green", "Blue"):
        dataset.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        dataset.add_new(
            f"{colour}PaletteColorLookupTableData", "OW", (np.arange(256, dtype="<u2")[::-1] * 257).tobytes()
        )
    assert error_of(read_cine(save_dicom(tmp_path / "a", dataset))) == 0
    assert error_of(read_cine(write_dicom(tmp_path / "b", 255 - FRAMES, PhotometricInterpretation="MONOCHROME1"))) == 0


@pytest.mark.parametrize(
    ("compressed", "plain"),
    [("MR_small_jpeg_ls_lossless.dcm", "MR_small.dcm"), ("SC_rgb_jpeg_gdcm.dcm", "SC_rgb_rle.dcm")],
    ids=["JPEG-LS", "lossless JPEG"],
)
def test_the_rarer_encodings_equal_their_twins_and_leave_no_temporary_file(tmp_path, monkeypatch, compressed, plain):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    twin = write_dicom(tmp_path / "twin", pydicom.dcmread(PYDICOM_FILES / plain).pixel_array[None])
    assert np.array_equal(read_cine(PYDICOM_FILES / compressed).frames, read_cine(twin).frames)
    assert list(tmp_path.iterdir()) == [twin]


def test_a_file_with_no_preamble_is_read(tmp_path):
    dataset = dicom_dataset(FRAMES)
    del dataset.file_meta
    dataset.save_as(tmp_path / "old", implicit_vr=True, little_endian=True)
    assert error_of(read_cine(tmp_path / "old")) == 0


@pytest.mark.parametrize(
    ("tags", "times_s"),
    [
        ({"FrameTime": 40, "CineRate": 30}, [0, 0.04, 0.08, 0.12, 0.16]),
        ({"FrameTimeVector": [99, 20, 30, 20, 50], "FrameTime": 40}, [0, 0.02, 0.05, 0.07, 0.12]),
        ({"FrameTimeVector": [0, 0, 0, 0, 0], "FrameTime": 40}, [0, 0.04, 0.08, 0.12, 0.16]),
        ({"FrameTimeVector": [20, 30, 20, 50]}, [0, 0.02, 0.05, 0.07, 0.12]),
        ({"CineRate": 50}, [0, 0.02, 0.04, 0.06, 0.08]),
        ({"RecommendedDisplayFrameRate": 30}, None),
        ({"FrameTime": 0}, None),
        ({"FrameTime": 0.033}, None),
        ({"FrameTime": None}, None),
    ],
)
def test_time_is_read_or_unknown(tmp_path, tags, times_s):
    cine = read_cine(write_dicom(tmp_path / "a", FRAMES, **tags))
    assert cine.times_s is None if times_s is None else cine.times_s == pytest.approx(times_s)


TISSUE = region(FRAMES.shape, 0.3, 0.2)
ECG = region(FRAMES.shape, 5.0, 9.0, RegionSpatialFormat=4, RegionDataType=10, PhysicalUnitsXDirection=4)


@pytest.mark.parametrize(
    ("regions", "mm_per_pixel", "source"),
    [
        ([ECG, TISSUE], (0.3, 0.2), "ultrasound region"),
        ([TISSUE, region(FRAMES.shape, 0.3, 0.2)], (0.3, 0.2), "ultrasound region"),
        ([TISSUE, region(FRAMES.shape, 0.1, 0.1)], None, "different scales"),
        ([region((80, 96), 0.3, 0.2)], None, "resized"),
        ([region(FRAMES.shape, 30, 20)], None, "implausible"),
        ([ECG], None, "does not state"),
    ],
)
def test_spacing_is_the_tissue_regions_or_unknown(tmp_path, regions, mm_per_pixel, source):
    path = write_dicom(tmp_path / "a", FRAMES, SequenceOfUltrasoundRegions=regions)
    cine = read_cine(path)
    assert cine.mm_per_pixel == (mm_per_pixel and pytest.approx(mm_per_pixel))
    assert source in cine.spacing_source
    assert read_calibration(path)["mm_per_pixel"] == cine.mm_per_pixel


def test_pixel_spacing_is_row_then_column_and_exactly_one_is_unset(tmp_path):
    assert read_cine(write_dicom(tmp_path / "a", FRAMES, PixelSpacing=[0.2, 0.3])).mm_per_pixel == (0.3, 0.2)
    unset = read_cine(write_dicom(tmp_path / "b", FRAMES, PixelSpacing=[1, 1], PixelAspectRatio=[4, 5]))
    assert (unset.mm_per_pixel, unset.pixel_aspect) == (None, 0.8)
    assert "looks unset" in unset.spacing_source


def test_pydicoms_resized_cine_has_times_but_no_millimetres():
    cine = read_cine(PYDICOM_FILES / "examples_ybr_color.dcm")
    assert (cine.frames.shape, cine.mm_per_pixel) == ((30, 240, 320), None)
    assert cine.fps == pytest.approx(30, abs=0.01)


@pytest.mark.parametrize(
    ("name", "count", "interval_ms", "mm_per_pixel"),
    [
        ("hp_jpeg_ybr_two_regions.dcm", 34, 30, (0.2857, 0.2286)),
        ("palette_rle_no_regions", 10, 76, None),
        ("philips_palette_rle.dcm", 2, None, (0.2623, 0.2623)),
        ("medistim_jpeg_lossless_rgb.dcm", 2, 31.97, (0.0277, 0.0277)),
    ],
)
def test_real_scanners_files(real_data, name, count, interval_ms, mm_per_pixel):
    path = real_data / "dicom" / name
    cine = read_cine(path)
    assert len(cine.frames) == count
    assert (cine.fps and 1000 / cine.fps) == (interval_ms and pytest.approx(interval_ms, abs=0.01))
    assert cine.mm_per_pixel == (mm_per_pixel and pytest.approx(mm_per_pixel, abs=1e-4))
    if "lossless" in name:
        import SimpleITK

        shown = SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(path))[-1]
    else:
        shown = pydicom.pixels.pixel_array(path, index=count - 1)
        shown = shown if shown.ndim == 3 else (apply_color_lut(shown, pydicom.dcmread(path)) >> 8).astype(np.uint8)
    assert np.abs(cine.frames[-1].astype(int) - Image.fromarray(shown).convert("L")).mean() < 0.2


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_a_philips_cartesian_export_is_read_as_slicerheart_places_it(tmp_path, syntax):
    volumes = read_volumes(write_philips(tmp_path / "a", VOLUMES, (0.4, 0.5, 0.6), syntax, FrameTime=50))
    assert np.array_equal(volumes.frames, VOLUMES)
    assert volumes.ijk_to_ras == pytest.approx(np.diag([0.4, 0.5, 0.6, 1]))
    assert volumes.times_s == pytest.approx([0, 0.05, 0.1])


def test_a_volume_is_never_taken_for_a_cine(tmp_path):
    for path in (
        write_philips(tmp_path / "a", VOLUMES, (0.4, 0.5, 0.6)),
        write_dicom(tmp_path / "b", FRAMES, SpacingBetweenSlices=0.5),
        write_dicom(tmp_path / "c", FRAMES, SOPClassUID=uid.EnhancedUSVolumeStorage),
    ):
        with pytest.raises(InputError, match="as 4D TEE"):
            read_cine(path)


def test_a_vendors_own_3d_file_names_the_export_step(tmp_path):
    with pytest.raises(InputError, match="Cartesian DICOM"):
        read_volumes(write_dicom(tmp_path / "capture", FRAMES))
    kretz = dicom_dataset(FRAMES[:1])
    kretz.add_new(0x7FE10011, "LO", "KRETZ_US")
    (tmp_path / "b.vol").write_bytes(b"KRETZFILE 1.0   " + bytes(400))
    for path in (save_dicom(tmp_path / "a", kretz), tmp_path / "b.vol"):
        for read in (read_cine, read_volumes):
            with pytest.raises(InputError, match=r"Kretz.*Voluson"):
                read(path)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.RLELossless, uid.JPEGBaseline8Bit])
@pytest.mark.parametrize("share", [0.05, 0.6, 0.97])
def test_a_file_that_is_cut_short_is_refused_when_opened(tmp_path, syntax, share):
    with pytest.raises(InputError, match="cut short"):
        read_cine(cut_short(write_dicom(tmp_path / "a.dcm", FRAMES, syntax), share))


def test_a_header_that_promises_too_much_is_refused(tmp_path):
    with pytest.raises(InputError, match="limit is 100,000"):
        read_cine(write_dicom(tmp_path / "a", FRAMES, NumberOfFrames=2_000_000_000))
    with pytest.raises(InputError, match="limit is 1024 a side"):
        read_volumes(write_philips(tmp_path / "b", VOLUMES, (0.4, 0.5, 0.6), Rows=60_000))


def test_a_dicom_with_no_image_says_so(tmp_path):
    report = Dataset(dicom_dataset(FRAMES))
    report.file_meta = dicom_dataset(FRAMES).file_meta
    del report.PixelData
    with pytest.raises(InputError, match="holds no image"):
        read_cine(save_dicom(tmp_path / "a", report))


def test_a_frame_time_vector_of_the_wrong_length_is_given_as_the_reason(tmp_path):
    assert "2 values for 5 frames" in read_cine(write_dicom(tmp_path / "a", FRAMES, FrameTimeVector=[0, 9])).time_source


FILMED = texture(5, 128, 192)  # the HEVC encoder overruns its buffers on a smaller picture


def write_wrapped_video(folder, syntax, name, codec, **tags):
    quality = {"libx265": {"x265-params": "log-level=none:pools=none"}, "mpeg2video": {"qmax": "2"}}.get(codec, {})
    content = write_video(folder / name, FILMED, 25, codec, **quality).read_bytes()
    dataset = dicom_dataset(as_rgb(FILMED), syntax, PhotometricInterpretation="YBR_PARTIAL_420", **tags)
    dataset.PixelData = encaps.encapsulate([content], 2, has_bot=False)
    return save_dicom(folder / "a.dcm", dataset)


@pytest.mark.parametrize(
    ("syntax", "name", "codec"),
    [
        (uid.MPEG4HP41, "a.mp4", "libx264"),
        (uid.MPEG4HP41, "a.ts", "libx264"),
        (uid.MPEG4HP41, "a.h264", "libx264"),
        (uid.HEVCMP51, "a.mp4", "libx265"),
        (uid.MPEG2MPML, "a.m2v", "mpeg2video"),
    ],
)
def test_video_inside_dicom_keeps_the_dicoms_spacing_and_times(tmp_path, syntax, name, codec):
    cine = read_cine(
        write_wrapped_video(tmp_path, syntax, name, codec, FrameTime=20, SequenceOfUltrasoundRegions=[TISSUE])
    )
    assert np.abs(np.asarray(cine.frames).astype(int) - FILMED).mean() < 8
    assert (cine.fps, cine.times_trusted, cine.mm_per_pixel) == (pytest.approx(50), True, pytest.approx((0.3, 0.2)))


def test_video_inside_dicom_that_its_header_does_not_time_has_no_trusted_rate(tmp_path):
    video = (tmp_path, uid.MPEG4HP41, "a.mp4", "libx264")
    untimed = read_cine(write_wrapped_video(*video))
    assert (untimed.fps, untimed.times_trusted) == (pytest.approx(25), False)
    resampled = read_cine(write_wrapped_video(*video, FrameTime=20, NumberOfFrames=10))
    assert (len(resampled.frames), resampled.fps) == (5, None)


@pytest.mark.parametrize("held", ["RGB", "YBR_FULL"])
def test_pixels_that_were_decompressed_under_an_unchanged_header_are_read(tmp_path, held):
    pixels = convert_color_space(as_rgb(FRAMES), "RGB", held)
    assert error_of(read_cine(write_dicom(tmp_path / "a", pixels, PhotometricInterpretation="YBR_FULL_422"))) == 0


def test_colour_planes_are_read_whatever_the_header_says_of_their_order(tmp_path):
    planes = np.moveaxis(as_rgb(FRAMES), 3, 1).tobytes()
    assert error_of(read_cine(write_dicom(tmp_path / "a", as_rgb(FRAMES), PixelData=planes))) == 0
    assert error_of(read_cine(write_dicom(tmp_path / "b", as_rgb(FRAMES), PlanarConfiguration=1))) == 0


GREY = {"SamplesPerPixel": 1, "PhotometricInterpretation": "MONOCHROME2"}


@pytest.mark.parametrize(
    ("syntax", "header"),
    [
        *((uid.ExplicitVRLittleEndian, header) for header in ({"Columns": 47}, {"Columns": 49}, GREY)),
        *((uid.RLELossless, header) for header in ({"Columns": 47}, {"Columns": 49})),
        (uid.JPEGBaseline8Bit, {"Rows": 48, "Columns": 40}),
        (uid.JPEG2000Lossless, {"Rows": 48, "Columns": 40}),
    ],
)
def test_pixels_that_contradict_their_header_are_refused_and_never_read_as_stripes(tmp_path, syntax, header):
    dataset = pydicom.dcmread(write_dicom(tmp_path / "a", as_rgb(FRAMES), syntax))
    dataset.update(header)
    with pytest.raises(InputError, match="do not fit the size, colour or frame count in its header"):
        read_cine(save_dicom(tmp_path / "a", dataset))


def test_a_damaged_frame_is_named(tmp_path):
    dataset = pydicom.dcmread(write_dicom(tmp_path / "a", FRAMES, uid.JPEGBaseline8Bit))
    frames = list(encaps.generate_frames(dataset.PixelData, number_of_frames=5))
    dataset.PixelData = encaps.encapsulate([*frames[:3], bytes(len(frames[3])), frames[4]])
    with pytest.raises(InputError, match="at frame 3;"):
        np.asarray(read_cine(save_dicom(tmp_path / "a", dataset)).frames)


def with_ge_raw_data(frames, kind, raw_frames):
    def block(dataset):
        return dataset.private_block(0x7FE1, "GEMS_Ultrasound_MovieGroup_001", create=True)

    dataset, group, chunk = dicom_dataset(frames), Dataset(), Dataset()
    block(chunk).add_new(0x37, "UL", raw_frames)
    block(group).add_new(0x02, "LO", kind)
    block(group).add_new(0x36, "SQ", [chunk])
    block(dataset).add_new(0x01, "SQ", [group])
    return dataset


def with_philips_part(kind):
    dataset, part = dicom_dataset(FRAMES), Dataset()
    part.add_new(0x200D300D, "LO", f"UDM_USD_DATATYPE_DIN_{kind}_ECHO")
    dataset.add_new(0x200D3016, "SQ", [part])
    return dataset


@pytest.mark.parametrize(
    ("dataset", "step"),
    [
        (with_ge_raw_data(FRAMES[:1], "2D+Trace", 60), "loop in GE's raw data.*multi-frame DICOM"),
        (with_ge_raw_data(FRAMES, "Trace+3D", 20), "3D recording in GE's raw data.*SlicerHeart"),
        (with_philips_part("3D"), "3D recording in Philips's own format.*QLAB"),
    ],
)
def test_a_preview_of_raw_data_is_not_taken_for_the_recording(tmp_path, dataset, step):
    for read in (read_cine, read_volumes):
        with pytest.raises(InputError, match=step):
            read(save_dicom(tmp_path / "a", dataset))


def test_a_true_still_or_cine_is_read_though_raw_data_lies_beside_it(tmp_path):
    for dataset in (with_ge_raw_data(FRAMES[:1], "2D", 1), with_ge_raw_data(FRAMES, "2D", 5), with_philips_part("2D")):
        assert len(read_cine(save_dicom(tmp_path / "a", dataset)).frames) == dataset.NumberOfFrames
