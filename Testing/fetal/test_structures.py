"""The structures, given the heart's true track."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest
from benchmarks import fetal_scans as scans
from benchmarks import fetal_structures as checks
from scipy import ndimage

from echotrack import InputError, fetal
from echotrack.cases import Case
from echotrack.fetal import phantom, scan_area
from echotrack.fetal.model.model import Model
from echotrack.fetal.parameters import ForestParameters, TrainingParameters
from echotrack.fetal.phantoms.scan import SimulatedScan
from echotrack.fetal.structures.columns import Columns
from echotrack.fetal.structures.learning import learn_points
from echotrack.fetal.structures.phantom_truth import true_track
from echotrack.fetal.structures.shifts import FLAT_CONTRAST, ITERATIONS, ROUND_WINDOW, SETTLED_PX, shifts
from echotrack.fetal.structures.sights import sights_of
from echotrack.fetal.structures.tracker import StructureTracker
from echotrack.io.models import read_model
from echotrack.recordings import Cine
from echotrack.tracks.fetal import STRUCTURES, FetalTrack, Outlines, Structures

SIZE, RADIUS = (320, 256), 40


@cache
def scanned(seed=900_001, frame_count=48):
    """The cine, the heart's track alone, and that with the true structures."""
    cine, heart = phantom(seed, size=SIZE, frame_count=frame_count, radius=RADIUS, rate_bpm=170, planes=["4C"])
    truth = true_track(SimulatedScan(seed, SIZE, frame_count, RADIUS, "sinus", 170, ["4C"]))
    return replace(cine, frames=np.asarray(cine.frames)), heart, truth


def tracker_of(cine, learnt=None, threads=1):
    return StructureTracker(cine, scan_area(cine), learnt or {}, threads)


@cache
def warm_tracker():
    return tracker_of(scanned()[0])


def path(track, name):
    return track.companion("structures").path(name, track.frame)


def placed(frames, name, positions):
    table = Structures.from_columns(frames, landmark=name, x_px=np.real(positions), y_px=np.imag(positions))
    return replace(FetalTrack.from_columns([]), companions={"structures": table.all_anchored()})


def still_heart(row):
    centre = {"x_px": float(row["crux_x"]), "y_px": float(row["crux_y"])}
    return FetalTrack.from_columns(0, visible=1, view="4C", radius_px=float(row["radius_px"]), **centre)


def test_a_phantoms_structures_are_found_followed_and_measured():
    cine, heart, truth = scanned()
    track = warm_tracker().added_to(heart)
    for name in STRUCTURES:
        assert np.abs(path(track, name) - path(truth, name)).max() < 0.2 * RADIUS, name
    found, true = (checks.measured(one, cine.mm_per_pixel)[1] for one in (track, truth))
    for name in ("tapse_mm", "mapse_mm"):
        assert found[name] == pytest.approx(true[name], abs=0.4)
    assert found["cardiac_axis_deg"] == pytest.approx(true["cardiac_axis_deg"], abs=7)


@cache
def size_errors():
    """The mean share by which each size errs, on one frame each of some phantoms."""
    errors = []
    for seed in fetal.TEST_SEEDS[:10]:
        cine, heart, truth = scanned(seed, 1)
        found, true = (checks.measured(one, (1, 1))[1] for one in (tracker_of(cine).added_to(heart), truth))
        errors.append([abs(found[name] / true[name] - 1) for name in checks.SIZES])
    return dict(zip(checks.SIZES, np.mean(errors, axis=0), strict=True))


@pytest.mark.xfail(
    reason="the outline is an ellipse, and a phantom's heart is wider at its ventricles than at its atria"
)
def test_phantoms_sizes_are_within_5_per_cent():
    assert max(size_errors().values()) <= 0.05


def test_phantoms_sizes_are_within_10_per_cent():
    assert np.max(list(size_errors().values())) <= 0.1


def test_the_weighted_shift_is_its_plain_formula_and_leaves_the_margin_alone():
    rng = np.random.default_rng(0)
    source = ndimage.gaussian_filter(rng.uniform(0, 255, (50, 60)), 2).astype(np.float32)
    target, weights = ndimage.shift(source, (-0.8, 1.3)), rng.uniform(1, 5, source.shape).astype(np.float32)
    offsets, damping = np.indices(ROUND_WINDOW.shape).reshape(2, -1) - len(ROUND_WINDOW) // 2, 0.02

    def window(picture, shift=(0, 0)):
        return ndimage.map_coordinates(picture, offsets + np.add((24.6, 30.2), shift)[:, None], order=1)

    slopes, shares = np.array(list(map(window, np.gradient(source)))), window(weights) * ROUND_WINDOW.ravel()
    weighted = slopes * shares / shares.sum()
    hold, step = damping * np.trace(weighted @ slopes.T) + FLAT_CONTRAST, np.zeros(2)
    for _ in range(ITERATIONS):
        pull = weighted @ (window(source) - window(target, step)) - hold * step
        further = np.linalg.solve(weighted @ slopes.T + hold * np.eye(2), pull)
        step += further
        if np.abs(further).sum() < SETTLED_PX:
            break
    points = np.array([[30.2 + 24.6j, 3 + 20j, np.nan]])
    found = shifts(source[None], np.array([source, target]), np.array([[0, 1]]), points, weights, damping)[0]
    assert found == pytest.approx([complex(*step[::-1]), 0, 0], abs=1e-3)
    assert found[0] == pytest.approx(1.3 - 0.8j, abs=0.15)


def test_a_point_follows_a_known_motion_to_a_fraction_of_a_pixel_without_drift():
    still, frames = scanned()[0].frames[0], np.arange(150)
    start, phases = complex(scanned()[1].x_px[0], scanned()[1].y_px[0]), 2 * np.pi * frames / 12.3
    beat, probe = 2.5 * (1 - np.cos(phases)), 0.06 * frames * (1 + 0.5j)
    rows, cols = np.indices(still.shape)
    pictures = []
    for lift, shift in zip(beat, probe, strict=True):
        pixels = cols + 1j * rows - shift
        sources = pixels - 1j * lift * np.exp(-((np.abs(pixels - start) / RADIUS) ** 6))
        pictures.append(cv2.remap(still, np.float32(sources.real), np.float32(sources.imag), cv2.INTER_CUBIC))
    centres = {"x_px": (start + probe).real, "y_px": (start + probe).imag, "radius_px": RADIUS}
    truth = start + probe + 1j * beat
    for known_phases in (phases % (2 * np.pi), None):
        heart = FetalTrack.from_columns(frames, visible=1, view="3V", phase_rad=known_phases, **centres)
        track = tracker_of(Cine(frames=np.array(pictures))).added_to(heart, placed(40, "mine", truth[40]))
        assert np.abs(path(track, "mine") - truth).max() < 0.7


def test_a_correction_is_kept_exactly_reaches_every_beat_and_equals_a_cold_run_on_more_threads():
    cine, heart, _ = scanned()
    before = warm_tracker().added_to(heart)
    anchors = placed(9, "spine", path(before, "spine")[9] + 12)
    after = warm_tracker().added_to(heart, anchors)
    assert path(after, "spine")[9] == path(anchors.on_every_frame(heart.frame), "spine")[9]
    assert np.abs(path(after, "spine") - path(before, "spine")) == pytest.approx(12, abs=1)
    assert np.array_equal(path(after, "apex"), path(before, "apex"))
    assert after.anchor_count == 1
    cold = tracker_of(cine, threads=3).added_to(heart, anchors)
    assert [table.to_csv() for table in cold.tables] == [table.to_csv() for table in after.tables]


def test_correcting_one_beats_two_ends_corrects_the_excursion_of_all():
    _, heart, truth = scanned()
    view = checks.measured(truth)[0]
    diastole = view.good_beats[0][0]
    systole = diastole + int(np.argmax(np.diff(heart.phase_rad[diastole + 1 :] > np.pi))) + 1
    ends = view.points["tricuspid_end"][[diastole, systole]] + [0, 4 * view.direction[systole]]
    track = warm_tracker().added_to(heart, placed([diastole, systole], "tricuspid_end", ends))
    gained = checks.measured(track)[0].excursions("tricuspid_end") - view.excursions("tricuspid_end")
    assert gained == pytest.approx(4, abs=1.2)


def test_a_dragged_outline_keeps_its_other_points():
    heart = scanned()[1]
    before = warm_tracker().added_to(heart).companion("outlines").path("chest", heart.frame)
    moved = before[5, 2] + 9
    anchor = Outlines.from_columns(5, contour="chest", point=3, x_px=moved.real, y_px=moved.imag).all_anchored()
    track = warm_tracker().added_to(heart, replace(FetalTrack.from_columns([]), companions={"outlines": anchor}))
    changes = np.abs(track.companion("outlines").path("chest", heart.frame) - before)
    assert changes[:, 2] == pytest.approx(9, abs=1)
    assert np.delete(changes, 2, axis=1).max() == 0


def test_a_users_point_stays_in_its_view_and_comes_back_with_it():
    _, heart, truth = scanned()
    views = np.where((heart.frame >= 14) & (heart.frame < 22), "3V", "LVOT").astype(object)
    hinge = path(truth, "mitral_end")
    track = warm_tracker().added_to(replace(heart, view=views), placed(30, "hinge", hinge[30]))
    assert track.companion("structures").names == ["hinge"]
    assert np.array_equal(np.isfinite(path(track, "hinge")), views == "LVOT")
    assert np.nanmedian(np.abs(path(track, "hinge") - hinge)[:14]) < 0.1 * RADIUS


def test_marking_the_hearts_left_swaps_the_valves():
    heart = scanned()[1]
    before = warm_tracker().added_to(heart)
    marked = replace(heart, mirrored=1 - heart.mirrored, anchored=np.full(len(heart), "mirrored", dtype=object))
    assert np.array_equal(path(warm_tracker().added_to(marked), "mitral_end"), path(before, "tricuspid_end"))


def test_what_a_shadow_or_the_sector_hides_is_unknown():
    cine, heart, truth = scanned()
    spine, frames = path(truth, "spine"), cine.frames.copy()
    for frame in range(20, 26):
        cv2.circle(frames[frame], (round(spine[frame].real), round(spine[frame].imag)), round(0.7 * RADIUS), 0, -1)
    track = tracker_of(replace(cine, frames=frames)).added_to(heart)
    assert np.flatnonzero(np.isnan(path(track, "spine"))).tolist() == list(range(20, 26))

    middle = (path(truth, "apex")[0] + path(truth, "base")[0]) / 2
    rows, cols = np.indices(frames.shape[1:])
    zoomed = Cine(frames=cine.frames[:1] * (np.abs(cols + 1j * rows - middle) < 1.25 * RADIUS))
    view, summary = checks.measured(tracker_of(zoomed).added_to(heart.rows([0])))
    assert np.isnan([view.points["spine"][0], summary["cardiothoracic_area_ratio"]]).all()
    assert np.isfinite(summary["tricuspid_mitral_ratio"])


def test_frames_with_no_phase_leave_the_other_beats_as_they_were():
    heart = scanned()[1]
    broken = replace(heart, phase_rad=np.where(heart.frame == heart.frame[-2], np.nan, heart.phase_rad))
    assert [sight.is_beating for sight in sights_of(broken)] == [True, False, False]
    whole, kept = (checks.measured(warm_tracker().added_to(one), (1, 1))[1] for one in (heart, broken))
    assert kept["tapse_mm"] == pytest.approx(whole["tapse_mm"], rel=0.1)


@pytest.mark.parametrize(
    ("kept", "lost"), [(np.s_[175:], "apex"), (np.s_[190:], "apex"), (np.s_[:, :215], "tricuspid_end")]
)
def test_a_real_heart_that_the_picture_cuts_is_not_guessed(real_data, kept, lost):
    frames = scans.doppler_clip(real_data, 6)[0][5:, :, : scans.PANE_WIDTH]
    rows, cols = (indices[kept] for indices in np.indices(frames.shape[1:]))
    crux = {"x_px": scans.CRUX[0] - cols.min(), "y_px": scans.CRUX[1] - rows.min()}
    heart = FetalTrack.from_columns(0, visible=1, view="4C", radius_px=70, orientation_deg=scans.APEX_DEG, **crux)
    view, summary = checks.measured(tracker_of(Cine(frames=frames[:, rows, cols])).added_to(heart))
    assert np.isnan([view.points[lost][0], summary["cardiothoracic_area_ratio"], summary["sphericity_index"]]).all()
    assert np.isfinite(view.points["spine"][0])


def test_pixels_that_are_not_square_give_the_same_anatomy():
    cine, heart, _ = scanned()
    square, heart = Cine(frames=cine.frames[:1]), heart.rows([0])
    tall = Cine(frames=cv2.resize(cine.frames[0], None, fx=1, fy=2)[None], stated_aspect=0.5)
    first = Columns().positions(tracker_of(square).added_to(heart), heart.frame)
    second = Columns(pixel_aspect=0.5).positions(
        tracker_of(tall).added_to(replace(heart, y_px=2 * heart.y_px)), heart.frame
    )
    assert np.abs(first - second).max() < 0.06 * RADIUS


def test_accepted_points_are_learnt_by_training_and_kept_in_the_model(tmp_path):
    def accepted(seed):
        cine, _, truth = scanned(seed, 3)
        table = truth.companion("structures")
        table = replace(table, landmark=np.where(table.landmark == "descending_aorta", "vessel", table.landmark))
        # This user puts the base a quarter of the way to the crux.
        base, crux = path(truth, "base"), path(truth, "crux")
        own = base + (crux - base) / 4
        x_px, y_px = table.x_px.copy(), table.y_px.copy()
        x_px[table.landmark == "base"], y_px[table.landmark == "base"] = own.real, own.imag
        return cine, replace(truth, companions={"structures": replace(table, x_px=x_px, y_px=y_px)})

    cases = [Case(str(seed), lambda seed=seed: accepted(seed)) for seed in range(1, 7)]
    fetal.train(cases, parameters=TrainingParameters(forests=ForestParameters(trees=1), frames=6)).save(
        tmp_path / "model.npz"
    )
    model = read_model("fetal", tmp_path / "model.npz")
    cine, wanted = accepted(900_001)
    heart = scanned(900_001, 3)[1].all_anchored()
    plain, taught = (fetal.track(cine, anchors=heart, model=file) for file in (None, model))
    assert "vessel" not in plain.companion("structures").names
    assert np.abs(path(taught, "vessel") - path(wanted, "vessel")).max() < 0.2 * RADIUS
    misses = [np.abs(path(track, "base") - path(wanted, "base")).mean() for track in (plain, taught)]
    assert misses[1] < 0.6 * misses[0]

    learnt = Model.from_file(model).points
    added = learn_points(cases[:1], learnt)
    assert np.array_equal(added["places"][: len(learnt["places"])], learnt["places"])
    assert len(added["places"]) > len(learnt["places"])
    with pytest.raises(InputError, match="damaged"):
        tracker_of(cine, {**learnt, "places": learnt["places"][1:]})


def test_a_real_heart_that_is_shrunk_or_turned_in_its_chest_is_measured_and_not_recited(real_data):
    ratios, turns = [], []
    for cine, row in list(checks.stills(real_data))[::8]:
        factor = 0.85 * np.exp(1j * np.radians(25))
        changed = checks.with_changed_heart(cine, *checks.drawn_ellipses(row), factor)
        before, after = (checks.measured(tracker_of(one).added_to(still_heart(row)))[0] for one in (cine, changed))
        ratios.append((after.heart_area / after.chest_area) / (before.heart_area / before.chest_area))
        turns.append(np.angle(after.direction / before.direction, deg=True))
    assert np.median(ratios) == pytest.approx(0.85**2, rel=0.1)
    assert np.median(turns) == pytest.approx(25, abs=7)


def test_real_outlines_and_points(real_data):
    def track(cine, row):
        return tracker_of(cine).added_to(still_heart(row))

    overlaps, errors = [], []
    for cine, row in list(checks.stills(real_data))[::2]:
        (view, summary), (heart, chest) = checks.measured(track(cine, row)), checks.drawn_ellipses(row)
        overlaps.append([checks.overlap(view.heart[0], heart), checks.overlap(view.chest[0], chest)])
        errors.append(summary["cardiothoracic_area_ratio"] - (heart.radius / chest.radius) ** 2)
    assert (np.mean(overlaps, axis=0) >= (0.85, 0.9)).all()
    assert np.mean(np.abs(errors)) <= 0.02
    figures = {name: value for name, _, value in checks.points_table(real_data, track).rows}
    assert min(figures["crux within 0.2 r"], figures["descending aorta within 0.2 r"]) >= 0.85
    assert figures["axis, median error"] <= 8
