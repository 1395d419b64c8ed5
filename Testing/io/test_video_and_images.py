import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image
from samples import as_rgb, cut_short, texture, write_stills, write_video

from echotrack import InputError, read_cine, read_volumes
from echotrack.io import lazy
from echotrack.io.datasets import write_sequence
from echotrack.io.formats import video

FRAMES = texture(12, 48, 64)
LONG = texture(330, 32, 32)


@pytest.fixture(params=["short", "long"])
def any_length(request, monkeypatch):
    """A long clip is neither decoded at once nor cached."""
    if request.param == "long":
        monkeypatch.setattr(video, "SHORT_CLIP_BYTES", 0)
        monkeypatch.setattr(lazy, "CACHE_BYTES", 0)


def nearest(frame):
    return int(np.abs(LONG.astype(int) - frame).mean(axis=(1, 2)).argmin())


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "libx264"),
        ("a.mov", "libx264"),
        ("a.avi", "libx264"),
        ("a.mkv", "libx264"),
        ("a.avi", "mjpeg"),
        ("a.avi", "mpeg4"),
        ("a.wmv", "wmv2"),
        ("a.mpg", "mpeg2video"),
    ],
)
def test_a_video_gives_the_same_frames_in_any_order(tmp_path, any_length, name, codec):
    cine = read_cine(write_video(tmp_path / name, LONG, 30, codec))
    assert cine.frames.shape == LONG.shape
    assert cine.fps == pytest.approx(30, abs=0.01)
    order = [329, 5, 250, 251, 120, 119, 0, 328, 101]
    assert [nearest(cine.frames[number]) for number in order] == order


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_screen_captures_uneven_times_are_kept(tmp_path, any_length, name):
    stamps_ms = np.cumsum([0, *np.random.default_rng(0).choice([20, 33, 70], len(LONG) - 1)])
    cine = read_cine(write_video(tmp_path / name, LONG, 30, "libx264", stamps_ms=stamps_ms))
    assert cine.times_s == pytest.approx(stamps_ms / 1000, abs=1e-3)
    assert [nearest(cine.frames[number]) for number in (300, 150)] == [300, 150]


def test_a_clip_trimmed_without_re_encoding_starts_where_players_start_it(tmp_path, any_length):
    whole = write_video(tmp_path / "whole.mp4", LONG[:60], 25, "libx264")
    with av.open(whole) as source, av.open(tmp_path / "trimmed.mp4", "w") as trimmed:
        stream = trimmed.add_stream_from_template(source.streams.video[0])
        for packet in source.demux():
            if packet.dts is not None:
                shift = round(20 / 25 / packet.time_base)
                packet.pts, packet.dts, packet.stream = packet.pts - shift, packet.dts - shift, stream
                trimmed.mux(packet)
    assert [nearest(frame) for frame in read_cine(tmp_path / "trimmed.mp4").frames] == list(range(20, 60))


def test_colour_is_sampled_over_more_than_a_second_and_grey_has_none(tmp_path, any_length):
    colour = as_rgb(LONG[:90])
    colour[30:, :8, :8] = (255, 0, 0)
    samples = read_cine(write_video(tmp_path / "a.avi", colour, 25)).colour_samples
    assert samples.shape == (12, 32, 32, 3)
    assert samples[[0, -1], 0, 0].tolist() == [[0, 0, 0], [255, 0, 0]]
    assert read_cine(write_video(tmp_path / "b.avi", FRAMES)).colour_samples is None


def test_lazy_frames_index_like_an_array(tmp_path):
    frames = read_cine(write_video(tmp_path / "é a%03d.avi", FRAMES)).frames
    for index in np.s_[3, -1, 2:9:3, ::-1, [7, 2, 7], np.arange(12) % 2 == 0, (4, 5), (slice(1, 4), 0), (..., 20), 5:5]:
        assert np.array_equal(np.asarray(frames[index]), FRAMES[index])
    assert isinstance(frames[2:][1:], lazy.LazyFrames)
    frames[0][:] = 9
    assert np.array_equal(frames[0], FRAMES[0])
    with pytest.raises(IndexError):
        frames[12]


@pytest.mark.parametrize("name", ["a.mp4", "a.avi", "a.mkv"])
def test_a_video_that_is_cut_short_is_refused_quietly(tmp_path, capfd, name):
    path = cut_short(write_video(tmp_path / name, LONG, 30, "mpeg4"))
    with pytest.raises(InputError, match="cut short"):
        read_cine(path)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("suffix", [".png", ".bmp", ".tif"])
def test_numbered_stills_are_one_recording_in_natural_order(tmp_path, suffix):
    folder = write_stills(tmp_path / "frames", FRAMES, suffix)
    (folder / "notes.txt").write_text("not a frame")
    for source in (folder, sorted(folder.glob(f"*{suffix}"))):
        cine = read_cine(source)
        assert np.array_equal(cine.frames, FRAMES)
        assert cine.times_s is None


def test_a_still_of_another_size_in_a_sequence_is_named(tmp_path):
    folder = write_stills(tmp_path / "frames", [*FRAMES[:3], FRAMES[3, :20]])
    with pytest.raises(InputError, match=r"frame3\.png differs in size"):
        np.asarray(read_cine(folder).frames)


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA", "I;16"])
def test_a_still_in_any_mode_is_one_grey_frame(tmp_path, mode):
    image = Image.fromarray(FRAMES[0].astype(np.uint16) * 257 if mode == "I;16" else FRAMES[0])
    image.convert(mode).save(tmp_path / "a.png")
    assert np.array_equal(read_cine(tmp_path / "a.png").frames, FRAMES[:1])


def test_a_photo_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(FRAMES[0])).save(tmp_path / "a.png", exif=exif)
    assert np.array_equal(read_cine(tmp_path / "a.png").frames[0], FRAMES[0])


@pytest.mark.parametrize(("name", "fps"), [("a.gif", 25), ("a.png", 25), ("a.webp", 25), ("a.tif", None)])
def test_an_animation_has_its_frames_and_delays(tmp_path, name, fps):
    first, *rest = map(Image.fromarray, FRAMES)
    first.save(tmp_path / name, save_all=True, append_images=rest, duration=40, lossless=True)
    cine = read_cine(tmp_path / name)
    assert np.array_equal(cine.frames, FRAMES)
    assert cine.fps == (fps and pytest.approx(fps))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.mp4", b"", "is empty"),
        ("a.dcm", b"plain text", "damaged"),
        ("a.png", b"\x89PNG\r\n\x1a\n", "damaged"),
        ("a.xlsx", b"PK\x03\x04", "is not a recording"),
        ("missing.mp4", None, "does not exist"),
    ],
)
def test_a_file_that_is_no_recording_gets_its_name_a_cause_and_a_remedy(tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    for read in (read_cine, read_volumes) if name != "a.png" else (read_cine,):
        with pytest.raises(InputError, match=rf"{name} .*{cause}.*; \w+"):
            read(tmp_path / name)


@pytest.mark.parametrize("delays_ms", [[40], [30, 30, 40] * 4, [500, *[20] * 11], [*[40] * 11, 3000]])
def test_a_gif_with_a_palette_for_each_frame_and_uneven_delays_is_exact(tmp_path, any_length, delays_ms):
    frames = np.array([FRAMES[0], *FRAMES[1:] // 8 * 8])[: len(delays_ms)]
    first, *rest = map(Image.fromarray, frames)
    first.save(tmp_path / "a.gif", save_all=True, append_images=rest, duration=delays_ms)
    cine = read_cine(tmp_path / "a.gif")
    assert np.array_equal(cine.frames, frames)
    assert cine.times_s == pytest.approx(np.cumsum([0, *delays_ms[:-1]]) / 1000) if rest else cine.times_s is None


def test_a_video_given_as_volumes_names_the_other_module(tmp_path):
    with pytest.raises(InputError, match="as a 2D cine"):
        read_volumes(write_video(tmp_path / "a.avi", FRAMES))


def with_display_matrix(path, x_from_x, y_from_x, x_from_y, y_from_y):
    def packed(a, b, c, d):
        return struct.pack(">9i", a << 16, b << 16, 0, c << 16, d << 16, 0, 0, 0, 1 << 30)

    head, marker, track = path.read_bytes().rpartition(b"tkhd")
    path.write_bytes(head + marker + track.replace(packed(1, 0, 0, 1), packed(x_from_x, y_from_x, x_from_y, y_from_y)))
    return path


@pytest.mark.parametrize(
    ("matrix", "as_shown"),
    [
        ((1, 0, 0, 1), lambda frame: frame),
        ((-1, 0, 0, 1), np.fliplr),
        ((1, 0, 0, -1), np.flipud),
        ((-1, 0, 0, -1), lambda frame: np.rot90(frame, 2)),
        ((0, 1, -1, 0), lambda frame: np.rot90(frame, -1)),  # a phone held upright
        ((0, -1, 1, 0), np.rot90),
        ((0, 1, 1, 0), np.transpose),
    ],
)
def test_a_video_is_the_way_up_and_the_shape_that_a_player_shows(tmp_path, matrix, as_shown):
    def anamorphic(container, stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 4)

    colour = as_rgb(FRAMES)
    colour[:, 8:20, 20:30] = (200, 0, 0)
    path = write_video(tmp_path / "a.mp4", colour, 25, "libx264", prepare=anamorphic, crf="5")
    cine = read_cine(with_display_matrix(path, *matrix))
    grey = np.asarray(Image.fromarray(colour[3]).convert("L"))
    assert np.abs(cine.frames[3].astype(int) - as_shown(grey)).mean() < 1.5
    assert np.abs(cine.colour_frames[3][..., 0].astype(int) - as_shown(colour[3, ..., 0])).mean() < 4
    assert cine.pixel_aspect == pytest.approx(4 / 3 if matrix[0] else 3 / 4)


@pytest.mark.parametrize("name", ["a.mkv", "a.mov"])
def test_sound_that_runs_on_is_no_damage(tmp_path, name):
    def with_sound(container, stream):
        sound = container.add_stream("pcm_s16le", rate=8000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 24000), np.int16), format="s16", layout="mono")
        silence.sample_rate, silence.pts = 8000, 0
        container.mux(sound.encode(silence))

    assert len(read_cine(write_video(tmp_path / name, FRAMES, 25, "libx264", prepare=with_sound)).frames) == 12


def test_a_title_in_an_old_encoding_is_no_damage(tmp_path):
    path = write_video(tmp_path / "a.avi", FRAMES, prepare=lambda container, _: container.metadata.update(title="xYx"))
    path.write_bytes(path.read_bytes().replace(b"xYx", b"x\xe9x"))
    assert np.array_equal(read_cine(path).frames, FRAMES)


def test_interlaced_video_keeps_its_pixels_and_its_colour(tmp_path):
    colour = as_rgb(FRAMES)
    colour[:, :16, :16] = (200, 0, 0)
    cine = read_cine(write_video(tmp_path / "a.mp4", colour, 25, "libx264", crf="5", x264opts="tff=1"))
    assert np.abs(cine.frames[:, 20:].astype(int) - FRAMES[:, 20:]).mean() < 1.5
    assert cine.colour_frames[5][6, 6].tolist() == pytest.approx([200, 0, 0], abs=6)


@pytest.mark.parametrize("lost", [slice(1, 80), slice(20, 38)], ids=["held at first", "dropped"])
@pytest.mark.parametrize(("name", "codec"), [("a.mov", "libx264"), ("a.webm", "libvpx")])
def test_lost_frames_leave_a_gap_in_the_times_and_the_rate_as_it_was(tmp_path, any_length, name, codec, lost):
    stamps_ms = np.delete(25 * np.arange(100), lost)
    cine = read_cine(write_video(tmp_path / name, LONG[: len(stamps_ms)], 40, codec, stamps_ms=stamps_ms))
    assert (cine.times_s, cine.fps) == (pytest.approx(stamps_ms / 1000), pytest.approx(40))


def test_a_videos_rate_is_not_trusted_until_the_user_gives_it_even_in_a_dataset(tmp_path):
    cine = read_cine(write_video(tmp_path / "a.avi", FRAMES))
    for recording, is_trusted in ((cine.excerpt((2, 9)), False), (cine.with_fps(40), True)):
        write_sequence(tmp_path / "case.seq.nrrd", recording)
        assert recording.times_trusted == read_cine(tmp_path / "case.seq.nrrd").times_trusted == is_trusted


def test_colour_that_is_switched_on_later_can_be_shown(tmp_path, any_length):
    colour = as_rgb(LONG[:90])
    colour[60:, :8, :8] = (255, 0, 0)
    assert np.array_equal(
        read_cine(write_video(tmp_path / "a.avi", colour)).excerpt((55, 64)).colour_frames, colour[55:65]
    )
    assert read_cine(write_video(tmp_path / "b.avi", LONG[:90])).colour_frames is None
