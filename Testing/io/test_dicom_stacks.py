import numpy as np
import pytest
from pydicom import Dataset, uid
from samples import dicom_dataset, save_dicom, texture, write_dicom

from echotrack import InputError, read_cine, read_volumes

FRAMES = texture(5, 20, 24)
VOLUMES = texture(2, 8, 10, 12)
SHUFFLED = [3, 0, 4, 1, 2]
# Sagittal slices, 0.7 mm apart, whose rows run to the back and whose columns run down.
ORIENTATION, SPACING = [0, 1, 0, 0, 0, -1], [0.5, 0.4]
IJK_TO_RAS = np.array([[0, 0, 0.7, -10], [-0.4, 0, 0, -20], [0, -0.5, 0, 30], [0, 0, 0, 1]])
SLICES = np.random.default_rng(0).permutation([(time, depth) for time in range(2) for depth in range(8)]).tolist()


def position(depth):
    return [round(10 - 0.7 * depth, 4), 20, 30]


def item(**values):
    dataset = Dataset()
    dataset.update(values)
    return [dataset]


@pytest.mark.parametrize(
    ("tags", "fps", "is_trusted"),
    [
        (lambda number: {"InstanceNumber": number + 1, "TriggerTime": 40 * number}, 25, True),
        (lambda number: {"InstanceNumber": 1, "TriggerTime": 40 * number}, 25, True),
        (lambda number: {"InstanceNumber": number + 8, "FrameTime": 40}, 25, True),
        (lambda number: {"AcquisitionDateTime": f"20200101101500.{40 * number:03}+0100"}, 25, True),
        (lambda number: {"InstanceNumber": number, "ContentTime": f"101500.{40 * number:03}"}, 25, False),
        (lambda number: {"InstanceNumber": number, "AcquisitionTime": "101500"}, None, True),
    ],
)
def test_a_file_for_each_frame_is_ordered_and_timed_by_its_headers(tmp_path, tags, fps, is_trusted):
    for name, number in enumerate(SHUFFLED):
        write_dicom(tmp_path / f"IM{name}", FRAMES[[number]], **tags(number))
    cine = read_cine(tmp_path)
    assert np.array_equal(cine.frames, FRAMES)
    assert (cine.fps, cine.times_trusted) == (fps and pytest.approx(fps), is_trusted)


def test_a_cine_across_midnight_keeps_its_order_and_its_times(tmp_path):
    for name, (number, clock) in enumerate([(2, "000000.02"), (0, "235959.94"), (3, "000000.06"), (1, "235959.98")]):
        write_dicom(tmp_path / f"IM{name}", FRAMES[[number]], AcquisitionTime=clock)
    cine = read_cine(tmp_path)
    assert np.array_equal(cine.frames, FRAMES[:4])
    assert cine.fps == pytest.approx(25)


def test_two_series_are_not_shuffled_into_one(tmp_path):
    for number, frame in enumerate(FRAMES):
        write_dicom(
            tmp_path / f"IM{number}", frame[None], SeriesInstanceUID=f"1.{number % 2}", InstanceNumber=number // 2
        )
    with pytest.raises(InputError, match="2 DICOM series"):
        read_cine(tmp_path)


def write_slices(folder, slices):
    for name, (time, depth) in enumerate(slices):
        place = {"ImagePositionPatient": position(depth), "ImageOrientationPatient": ORIENTATION}
        tags = {"InstanceNumber": depth, "TriggerTime": 50 * time, "PixelSpacing": SPACING, **place}
        write_dicom(folder / f"IM{name}", VOLUMES[time, [depth]], **tags)
    return folder


def write_enhanced(folder, slices):
    """Each grey frame is followed by one of flow."""
    groups = [
        item(
            PlanePositionVolumeSequence=item(ImagePositionVolume=position(depth)),
            TemporalPositionSequence=item(TemporalPositionTimeOffset=0.05 * time),
            ImageDataTypeSequence=item(DataType=kind),
        )[0]
        for time, depth in slices
        for kind in ("TISSUE_INTENSITY", "FLOW_VELOCITY")
    ]
    shared = item(
        PlaneOrientationVolumeSequence=item(ImageOrientationVolume=ORIENTATION),
        PixelMeasuresSequence=item(PixelSpacing=SPACING),
    )
    frames = np.array([VOLUMES[time, depth] // gain for time, depth in slices for gain in (1, 9)])
    tags = {"PerFrameFunctionalGroupsSequence": groups, "SharedFunctionalGroupsSequence": shared}
    return write_dicom(folder / "a", frames, SOPClassUID=uid.EnhancedUSVolumeStorage, **tags)


@pytest.mark.parametrize("write", [write_slices, write_enhanced])
def test_slices_in_any_order_are_volumes_in_their_place(tmp_path, write):
    source = write(tmp_path, SLICES)
    volumes = read_volumes(source)
    assert np.array_equal(volumes.frames, VOLUMES)
    assert volumes.ijk_to_ras == pytest.approx(IJK_TO_RAS)
    assert volumes.times_s == pytest.approx([0, 0.05])
    with pytest.raises(InputError, match="as 4D TEE"):
        read_cine(source)


@pytest.mark.parametrize("write", [write_slices, write_enhanced])
@pytest.mark.parametrize("slices", [SLICES[1:], [place for place in SLICES if place[1] != 3]], ids=["one", "a level"])
def test_missing_slices_are_noticed(tmp_path, write, slices):
    with pytest.raises(InputError, match="some are missing"):
        read_volumes(write(tmp_path, slices))


def test_one_slice_alone_says_what_it_is(tmp_path):
    with pytest.raises(InputError, match=r"slices of a volume; give the folder"):
        read_volumes(write_slices(tmp_path, SLICES[:1]) / "IM0")


def test_an_enhanced_file_of_one_plane_is_a_cine(tmp_path):
    path = write_enhanced(tmp_path, [(0, 2), (1, 2)])
    cine = read_cine(path)
    assert np.array_equal(cine.frames, VOLUMES[:, 2])
    assert (cine.fps, cine.mm_per_pixel) == (pytest.approx(20), (0.4, 0.5))


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_an_affinitis_frames_are_one_volume(tmp_path, syntax):
    dataset = dicom_dataset(VOLUMES[0], syntax)
    dataset.private_block(0x200D, "Philips US Imaging DD 036", create=True).add_new(0x03, "DS", [0.4, 0.5, 0.7])
    volumes = read_volumes(save_dicom(tmp_path / "a", dataset))
    assert np.array_equal(volumes.frames, VOLUMES[:1])
    assert volumes.ijk_to_ras == pytest.approx(np.diag([-0.4, -0.5, 0.7, 1]))
    with pytest.raises(InputError, match="as 4D TEE"):
        read_cine(tmp_path / "a")


@pytest.mark.parametrize(
    ("tags", "spacing_mm"),
    [
        ({"SpacingBetweenSlices": 0.7}, (0.4, 0.5, 0.7)),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "TEE", "0401"]}, None),
    ],
)
def test_frames_that_are_slices_have_their_spacing_or_none(tmp_path, tags, spacing_mm):
    volumes = read_volumes(write_dicom(tmp_path / "a", VOLUMES[0], PixelSpacing=SPACING, **tags))
    assert np.array_equal(volumes.frames, VOLUMES[:1])
    assert volumes.known_spacing_mm == (spacing_mm and pytest.approx(spacing_mm))
