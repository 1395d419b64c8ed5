from dataclasses import replace

import av
import numpy as np
import pytest
from benchmarks import rhythm_clips as clips
from benchmarks.fetal_scans import DOPPLER_BPM

import echotrack
from echotrack import fetal
from echotrack.fetal.beat import landmarks
from echotrack.fetal.beat.timing import time_landmarks
from echotrack.io.track_files import read_track
from echotrack.kinds import FETAL
from echotrack.measure.fetal import m_mode, summarise
from echotrack.recordings import Cine

RHYTHM = ("heart_rate_bpm", "frames_per_beat", "beats", "irregular_beat_count", "end_diastole_frames")


@pytest.fixture(scope="module")
def pane(real_data):
    return clips.grey_pane(real_data)


def timed(pane, frames, true_times=False):
    cine, route = pane
    return clips.KnownRoute(clips.exported(cine, frames, true_times=true_times), route.rows(frames)).track()


def assert_regular(summary, bpm=DOPPLER_BPM):
    assert summary["heart_rate_bpm"] == pytest.approx(bpm, rel=0.02)
    assert not summary["irregular_beat_count"]
    assert summary["atrial_rate_bpm"] is None


def assert_same_from_file(track, folder):
    track.save(folder / "track.csv")
    first, second = summarise(track), summarise(read_track(folder / "track.csv"))
    assert [first[name] for name in RHYTHM] == [second[name] for name in RHYTHM]


@pytest.mark.parametrize(
    ("frames", "true_times", "first_after"),
    [(np.r_[0:50, 80:130], True, 50), (np.r_[0:50, [50] * 6, 50:100], False, 56), (np.r_[0:50, 80:130], False, 50)],
    ids=["lost frames", "freeze", "cut"],
)
def test_no_beat_spans_a_break(pane, frames, true_times, first_after, tmp_path):
    track = timed(pane, frames, true_times)
    summary = summarise(track)
    assert_regular(summary)
    assert summary["beat_count"] >= 5
    assert not any(0 < first_after - beat["end_diastole_frame"] < beat["length_frames"] for beat in summary["beats"])
    assert "No beat is counted across" in summary["advice"]
    assert_same_from_file(track, tmp_path)


@pytest.mark.parametrize(("length", "most_beats"), [(12, 1), (30, 2), (41, 3), (64, 5)])
def test_a_loop_is_counted_once_and_every_repeat_has_its_phase(pane, length, most_beats, tmp_path):
    track = timed(pane, np.tile(np.arange(length), 3))
    summary = summarise(track)
    assert_regular(summary)
    assert 1 <= summary["beat_count"] <= most_beats
    assert f"loop of {length} frames" in summary["advice"]
    assert np.ptp(track.phase_rad.reshape(3, length), axis=0).max() == 0
    assert_same_from_file(track, tmp_path)


@pytest.mark.parametrize("kind", ["gap", "freeze", "one-beat loop"])
def test_other_lengths_and_starts_are_right_too(pane, kind):
    rng = np.random.default_rng(0)
    for _ in range(3):
        assert_regular(summarise(timed(pane, *clips.random_export(kind, rng))))


def test_a_loop_that_falls_short_of_a_beat_or_runs_over_it_is_not_taken_for_one(real_data):
    cine = echotrack.read_cine(real_data / "fetal" / "clips" / "loop_c.mp4").excerpt((0, 49))
    cine = replace(cine, frames=np.asarray(cine.frames))
    route = fetal.track(cine)
    lengths = [
        summarise(timed((cine, route), np.tile(np.arange(count), 2)))["frames_per_beat"] for count in (30, 36, 40, 44)
    ]
    assert lengths[2] == summarise(route)["frames_per_beat"] == 40
    assert all(length is None or abs(length - 40) < 1.5 for length in lengths)


def compressed(pane, frames, fps, path):
    cine, route = pane
    with av.open(path, "w") as video:
        stream = video.add_stream("libx264", fps, {"crf": "26", "preset": "veryfast"}, width=328, height=320)
        for frame in frames:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(cine.frames[frame, :320], "gray")))
        video.mux(stream.encode())
    return summarise(clips.KnownRoute(echotrack.read_cine(path), route.rows(frames)).track())


def test_a_compressed_loop_is_still_a_loop_wherever_it_starts(pane, tmp_path):
    summary = compressed(pane, np.tile(np.arange(30, 80), 3)[17:], 30, tmp_path / "loop.mp4")
    assert summary["loop_frames"] == 50
    assert 1 <= summary["beat_count"] <= 3
    assert not any(0 < 33 - beat["end_diastole_frame"] < beat["length_frames"] for beat in summary["beats"])


def test_a_compressed_export_at_twice_the_frame_rate_has_no_freezes(pane, tmp_path):
    summary = compressed(pane, np.repeat(np.arange(70), 2), 60, tmp_path / "doubled.mp4")
    assert_regular(summary)
    assert summary["beat_count"] >= 4


def test_a_scrolling_strip_under_the_image_changes_nothing(pane):
    cine, _ = pane
    frames = cine.frames[:100]
    trace = np.repeat(cine.frames[:, 175:295, 175].T, 4, axis=1)
    strips = np.array([np.roll(trace, -4 * frame, axis=1)[:, : frames.shape[2]] for frame in range(len(frames))])
    assert_regular(summarise(fetal.track(Cine(frames=np.hstack([frames, strips]), times_s=cine.times_s[:100]))))


def replayed(pane, moments):
    """The pane at these fractional frames, with a recorder's noise."""
    cine, route = pane
    frames, parts = moments.astype(int), (moments % 1).astype(np.float32)[:, None, None]
    noise = 10 * np.random.default_rng(0).standard_normal(cine.frames[frames].shape, np.float32)
    pictures = cine.frames[frames] * (1 - parts) + cine.frames[frames + 1] * parts + noise * (cine.frames[0] > 6)
    video = replace(clips.exported(cine, frames), frames=pictures.clip(0, 255).astype(np.uint8))
    return summarise(clips.KnownRoute(video, route.rows(frames)).track())


@pytest.mark.parametrize(("speed", "count"), [(0.5, 120), (1.7, 80)], ids=["slowing", "tachycardia"])
def test_a_sudden_change_of_rate_is_no_cut_and_both_rates_are_listed(pane, speed, count):
    summary = replayed(pane, np.cumsum(np.r_[np.ones(60), np.full(count, speed)]))
    lengths = [beat["length_frames"] for beat in summary["beats"]]
    assert "break_count" not in summary
    assert lengths[:2] + lengths[-3:] == pytest.approx([12] * 2 + [12 / speed] * 3, rel=0.1)


def test_no_beat_is_made_up_once_the_heart_stands_still(pane):
    summary = replayed(pane, np.r_[0:60, np.full(70, 60.0)])
    assert max(summary["end_diastole_frames"] + summary["end_systole_frames"]) < 65
    assert summary["heart_rate_bpm"] == pytest.approx(DOPPLER_BPM, rel=0.03)
    assert not summary["irregular_beat_count"]


def test_real_beats_of_12_and_9_frames_show_as_bigeminy(pane):
    summary = summarise(timed(pane, clips.bigeminy(6, 5)))
    changes = np.diff([beat["length_frames"] for beat in summary["beats"]])
    assert np.all(changes[1:] * changes[:-1] < 0)
    assert summary["irregular_beat_count"] >= summary["beat_count"] / 2
    assert summary["atrial_rate_bpm"] is None


@pytest.mark.parametrize(("slower", "bpm", "check"), [(1, 150.4, False), (2, 75.2, True), (4, None, True)])
def test_a_videos_frame_rate_is_not_trusted_and_the_users_is(pane, slower, bpm, check, tmp_path):
    cine, route = pane
    video = Cine(frames=cine.frames[:70], times_s=slower * cine.times_s[:70], times_trusted=False)
    track = clips.KnownRoute(video, route.rows(slice(70))).track()
    summary = summarise(track)
    assert summary["heart_rate_bpm"] == (bpm and pytest.approx(bpm, rel=0.02))
    assert np.isfinite(track.heart_rate_bpm).any() == bool(bpm)
    assert summary["frames_per_beat"] == pytest.approx(11.96, rel=0.02)
    assert summary["check_frame_rate"] == check == ("frame rate" in summary.get("advice", ""))
    assert_same_from_file(track, tmp_path)
    trusted = summarise(track, times_trusted=True)
    assert (trusted["heart_rate_bpm"], trusted["check_frame_rate"]) == (pytest.approx(150.4 / slower, rel=0.02), False)


@pytest.mark.parametrize(
    "frames", [np.arange(0, 210, 5), np.arange(0, 210, 6), np.arange(100) // 5 * 5], ids=["5th", "6th", "held"]
)
def test_too_few_pictures_a_beat_give_no_rate_at_any_frame_rate(pane, frames):
    summary = summarise(timed(pane, frames))
    assert (summary["heart_rate_bpm"], summary["frames_per_beat"], summary["beats"]) == (None, None, [])
    assert "from one picture to the next" in summary["unknown"]["heart_rate_bpm"]


def test_four_pictures_a_beat_are_enough(pane):
    assert_regular(summarise(timed(pane, np.arange(0, 210, 3), true_times=True)))


@pytest.mark.parametrize("back", [np.r_[58:0:-1], np.r_[59:-1:-1]], ids=["turn shown once", "twice"])
def test_a_clip_that_plays_to_and_fro_is_timed_on_its_way_forwards(pane, back, tmp_path):
    track = timed(pane, np.r_[0:60, back, 0:20])
    summary = summarise(track)
    assert_regular(summary)
    assert "to and fro" in summary["advice"]
    assert np.isfinite(track.phase_rad[:58]).all()
    assert np.isnan(track.phase_rad[61:]).all()
    assert_same_from_file(track, tmp_path)


def test_little_more_than_one_beat_gives_no_rate(pane):
    assert summarise(timed(pane, np.arange(10, 27)))["heart_rate_bpm"] is None


@pytest.mark.parametrize("name", ["frame_time_vector_dropout.dcm", "screen_dropout.mp4", "screen_vfr_pause.mov"])
def test_reported_files_with_lost_frames_give_their_true_rate(real_data, name):
    assert_regular(summarise(fetal.track(echotrack.read_cine(real_data / "reported" / name))), 140)


def test_the_real_loops_meet_their_labels_and_two_waves_of_filling_are_no_atrial_rate(real_data):
    misses = []
    for _, labels, summary in clips.real_loops(real_data):
        assert summary["frames_per_beat"] == pytest.approx(40, abs=0.1)  # each is one beat, played again and again
        assert summary["atrial_frames_per_beat"] is None
        misses += clips.loop_misses(labels, summary)
    assert np.mean(np.less_equal(misses, 3)) >= 0.85


@pytest.mark.parametrize(
    ("rhythm", "rate", "count", "irregular"),
    [("bigeminy", 150, 90, 4), ("ectopic", 150, 110, 2), ("dropped", 150, 110, 1)],
)
def test_each_uneven_beat_is_timed_within_20_ms(rhythm, rate, count, irregular):
    cine, truth = clips.four_chambers(fetal.TEST_SEEDS[2], rhythm=rhythm, rate_bpm=rate, frame_count=count)
    route = clips.KnownRoute(cine, truth)
    track = route.track()
    assert np.abs(np.diff(clips.landmark_errors_ms(truth, track, 0))).max() < 20
    assert summarise(track)["irregular_beat_count"] == summarise(truth)["irregular_beat_count"] >= irregular
    assert summarise(track)["atrial_rate_bpm"] is None
    assert_true_marks_do_no_harm(truth, route, 6)


@pytest.mark.parametrize(
    ("rhythm", "rate", "count", "atrial"),
    [
        ("block", 62, 150, (120, 160)),
        ("flutter", 210, 60, (400, 440)),
        ("sinus", 42, 160, None),
        ("sinus", 290, 50, None),
    ],
)
def test_slow_and_fast_hearts_and_atria_that_beat_faster(rhythm, rate, count, atrial):
    cine, truth = clips.four_chambers(fetal.TEST_SEEDS[2], rhythm=rhythm, rate_bpm=rate, frame_count=count)
    route = clips.KnownRoute(cine, truth)
    track = route.track()
    summary = summarise(track)
    assert summary["heart_rate_bpm"] == pytest.approx(summarise(truth)["heart_rate_bpm"], rel=0.02)
    assert max(np.abs(clips.landmark_errors_ms(truth, track, phase)).mean() for phase in (0, np.pi)) < 40
    assert atrial[0] < summary["atrial_rate_bpm"] < atrial[1] if atrial else summary["atrial_rate_bpm"] is None
    assert not summary["check_frame_rate"]
    assert_true_marks_do_no_harm(truth, route, 6)


@pytest.fixture(scope="module")
def steady():
    cine, truth = clips.four_chambers(fetal.TEST_SEEDS[1], frame_count=110)
    return cine, truth, clips.KnownRoute(cine, truth)


@pytest.mark.parametrize("method", fetal.METHODS)
def test_a_frozen_picture_has_no_rate_and_says_why(steady, method):
    cine, truth, _ = steady
    frozen = clips.exported(cine, np.zeros(40, int))
    summary = summarise(fetal.track(frozen, method=method, radius=truth.radius_px[0]))
    assert summary["found"]
    assert [summary[name] for name in ("heart_rate_bpm", "frames_per_beat", "irregular_beat_count")] == [None] * 3
    assert "no rate" in summary["unknown"]["heart_rate_bpm"]


def test_a_still_has_no_count_of_irregular_beats(steady):
    summary = summarise(timed(steady[:2], np.zeros(1, int)))
    assert (summary["heart_rate_bpm"], summary["irregular_beat_count"]) == (None, None)
    assert "single frame" in summary["unknown"]["heart_rate_bpm"]


@pytest.mark.parametrize("count", [14, 25, 80])
def test_noise_on_a_still_heart_is_no_beat(steady, count):
    cine, truth, _ = steady
    frames = np.zeros(count, int)
    noise = np.random.default_rng(count).normal(0, 12, cine.frames[frames].shape)
    noisy = replace(clips.exported(cine, frames), frames=np.clip(cine.frames[0] + noise, 0, 255).astype(np.uint8))
    assert np.isnan(clips.KnownRoute(noisy, truth.rows(frames)).track().heart_rate_bpm).all()


def test_a_report_draws_the_m_mode_along_the_users_line(steady):
    cine, truth, _ = steady
    cine, truth, line = cine.excerpt((0, 9)), truth.rows(slice(10)), [0.4, 0.7, 0.4, -0.7]
    drawn = FETAL.overlay(cine, truth, {"settings": {"m_mode_line": line}}).m_mode()
    np.testing.assert_array_equal(drawn, m_mode(cine, truth, line))
    assert np.abs(drawn.astype(int) - m_mode(cine, truth)).mean() > 5


def phase_errors(truth, track):
    return np.abs(np.angle(np.exp(1j * (track.phase_rad - truth.phase_rad))))


def assert_true_marks_do_no_harm(truth, route, random_marks):
    true, plain = summarise(truth), route.track()
    random = np.random.default_rng(0).choice(len(truth), random_marks, replace=False)
    for frame in [*true["end_diastole_frames"], *true["end_systole_frames"], *random]:
        track = route.track({frame: truth.phase_rad[frame]})
        others = truth.frame != frame
        assert phase_errors(truth, track)[frame] < 0.002
        assert phase_errors(truth, track)[others].mean() < phase_errors(truth, plain)[others].mean() + 0.005
        assert summarise(track)["irregular_beat_count"] == true["irregular_beat_count"]


def test_a_true_phase_mark_anywhere_makes_the_other_frames_no_worse(steady):
    assert_true_marks_do_no_harm(*steady[1:], 20)


@pytest.mark.parametrize("kind", ["cut", "loop"])
def test_cuts_and_loops_of_any_length_and_start_keep_the_true_rate(steady, kind):
    cine, truth, _ = steady
    rng = np.random.default_rng(0)
    for _ in range(3):
        start, middle = rng.integers(10), rng.integers(55, 65)
        rest = (
            np.tile(np.arange(start, middle), 2)
            if kind == "loop"
            else np.arange(middle + rng.integers(6, 16), len(truth))
        )
        frames = np.r_[start:middle, rest]
        assert_regular(summarise(timed((cine, truth), frames)), truth.heart_rate_bpm[frames].mean())


@pytest.mark.parametrize("early", [-2, 2])
def test_a_mark_moves_its_own_landmark_and_makes_no_beat_irregular(pane, early):
    cine, route = pane
    known = clips.KnownRoute(cine.excerpt((0, 79)), route.rows(slice(80)))
    plain = summarise(known.track())
    systoles, diastoles = plain["end_systole_frames"], plain["end_diastole_frames"]
    marked = summarise(known.track({systoles[2] - early: np.pi}))
    assert marked["end_systole_frames"] == [*systoles[:2], systoles[2] - early, *systoles[3:]]
    np.testing.assert_allclose(*([beat["length_frames"] for beat in one["beats"]] for one in (marked, plain)), atol=0.3)
    marked = summarise(known.track({diastoles[2] - early: 0}))
    assert diastoles[2] - early in marked["end_diastole_frames"]
    np.testing.assert_allclose(marked["end_systole_frames"], systoles, atol=1)
    assert_regular(marked)


def test_chambers_that_are_neither_named_nor_oriented_still_get_their_phase(steady):
    cine, truth, _ = steady
    unnamed = replace(truth, view=np.full(len(truth), "other", object), orientation_deg=truth.orientation_deg + 125)
    assert phase_errors(truth, clips.KnownRoute(cine, unnamed).track(oriented=False)).mean() < 0.25


def test_one_mark_gives_a_phase_to_an_unknown_view_and_turns_a_wrong_one(steady, monkeypatch):
    cine, truth, route = steady
    monkeypatch.setattr(landmarks, "AGREEMENT", 0)
    frame = summarise(truth)["end_diastole_frames"][2]
    other = clips.KnownRoute(cine, replace(truth, view=np.full(len(truth), "other", object)))
    unmarked = other.track(oriented=False)
    assert np.isnan(unmarked.phase_rad).all()
    assert_regular(summarise(unmarked), summarise(truth)["heart_rate_bpm"])
    assert phase_errors(truth, other.track({frame: truth.phase_rad[frame]}, oriented=False)).mean() < 0.35
    assert phase_errors(truth, route.track({frame: np.pi})).mean() > 2.6


def test_the_timing_evens_nothing_out_and_knows_its_own_spread():
    diastoles = np.cumsum([0, 20, 20, 13, 27, 20, 40, 20])
    moments = np.sort(np.r_[diastoles, diastoles[:-1] + 9])
    ticks, rng, errors = np.arange(160.0), np.random.default_rng(0), []
    for _ in range(20):
        cycles = np.interp(ticks + rng.normal(0, 0.5, 160), moments, np.arange(len(moments)) / 2)
        timing = time_landmarks(ticks, cycles, np.zeros(160), np.full(160, 20), 0.45)
        inner = np.isin(timing.cycles, range(1, 7))
        errors.append([timing.ticks[inner] - diastoles[1:-1], timing.spread[inner]])
    misses, spreads = np.swapaxes(errors, 0, 1)
    assert np.abs(misses.mean(axis=0)).max() < 0.5
    assert 0.5 < np.std(misses / spreads) < 1.5


def test_the_cadence_of_a_screen_captures_repeats_is_no_beat(pane):
    for first in range(0, 200, 25):
        assert not np.any(timed(pane, np.arange(first, first + 10)).heart_rate_bpm > 170)
