import math
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from burnt_in import filmed
from command_line import run, small_phantom

from echotrack.cases import Table
from echotrack.io.datasets import write_sequence
from echotrack.io.models import read_model
from echotrack.jobs.study import Study
from echotrack.kinds import FETAL, KINDS, TEE
from echotrack.recordings import Cine
from echotrack.report.colours import landmark_colour, view_colour
from echotrack.report.pages import evaluation_page
from echotrack.report.recording_page import recording_page
from echotrack.results.summary import build_summary
from echotrack.tracks import FetalTrack

HOSTILE = "<img src=x onerror=document.title=1> $\\a$ & #1"
NAME = HOSTILE.replace("\\", "") + ".nrrd"
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or shutil.which("google-chrome")
    if path is None:
        pytest.skip("needs Chromium on the path")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE)


@pytest.fixture(params=[1280, 768])
def page(browser, request):
    """Fails the test if a script fails, or if anything but a local page is fetched."""
    page, faults = browser.new_page(offline=True, viewport={"width": request.param, "height": 800}), []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on(
        "request",
        lambda request: re.fullmatch(r"(data|blob):.*|file:.*\.html", request.url) or faults.append(request.url),
    )
    yield page
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert faults == []
    page.close()


def show(page, tmp_path, content):
    (tmp_path / "page.html").write_bytes(content)
    page.goto((tmp_path / "page.html").as_uri())


def described(kind, recording, track):
    return recording, track, build_summary(KINDS[kind], track, recording, None, {})


def centre_of(picture, colour):
    rows, columns = np.nonzero(np.abs(picture - 255 * np.array(colour)).max(axis=2) < 30)
    return np.array([columns.min() + columns.max(), rows.min() + rows.max()]) / 2


def beating(frame_count, diastoles, **changes):
    """A phantom's first picture, over and over, with a track that beats as told."""
    cine, truth = small_phantom("fetal")
    frames = np.arange(frame_count)
    track = FetalTrack.from_columns(
        frames,
        time_s=frames / 25,
        visible=1,
        view="4C",
        confidence=0.9,
        phase_rad=np.interp(frames, diastoles, math.tau * np.arange(len(diastoles)), right=np.nan) % math.tau,
        findings={"scan_area_px": [[60, 70], [140, 70], [140, 82], [60, 82]]},
        **{name: getattr(truth, name)[0] for name in ("x_px", "y_px", "radius_px", "orientation_deg")},
    )
    pictures = np.broadcast_to(cine.frames[0], (frame_count, *cine.frames.shape[1:]))
    return replace(Cine(frames=pictures, times_s=frames / 25), **changes), track


def fetal_page(cine, track, model=None):
    return recording_page(FETAL, "a", cine, track, build_summary(FETAL, track, cine, model, {"method": "smooth"}))[0]


def overflows(page):
    boxes = "[document.documentElement, ...document.querySelectorAll('.scrolls')]"
    return page.evaluate(f"{boxes}.some(box => box.scrollWidth > box.clientWidth)")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    cine = small_phantom("fetal")[0]
    write_sequence(folder / "scans" / NAME, cine)
    write_sequence(folder / "scans" / "still.nrrd", cine.excerpt((3, 3)))
    (folder / "scans" / "z.mp4").touch()
    assert run("fetal", "track", folder / "scans", "--out", folder / "out", "--threads", 1) == 2
    Study(folder / "out").save_reading(NAME, "A", status="accepted")
    Study(folder / "out").save_reading("still.nrrd", "A", status="excluded", reason=HOSTILE)
    assert run("study", folder / "out") == 0
    return folder / "out"


@pytest.fixture(scope="module")
def long_clip():
    cine, track = beating(620, [0, 11, 22, 33, 40, *range(55, 620, 11)])
    return fetal_page(cine, replace(track, anchored=np.where(track.frame == 2, "view", "").astype(object)))


def test_the_index_leads_to_a_report_that_plays_and_scrubs(page, study):
    page.goto((study / "index.html").as_uri())
    cards = {card.locator("strong").inner_text(): card for card in page.locator(".card").all()}
    assert (next(iter(cards)), set(cards)) == ("z.mp4", {"z.mp4", NAME, "still.nrrd"})
    assert re.search("Heart rate: [0-9]+ bpm.*Accepted", cards[NAME].inner_text(), re.DOTALL)
    assert cards["still.nrrd"].inner_text().split("\n")[1:] == [f"Excluded: {HOSTILE}"]
    assert not overflows(page)
    cards[NAME].click()
    assert page.inner_text("h1") == NAME
    assert {"Timeline", "M-mode", "Ventricular rate", "Model", "Methods"} <= set(page.locator("h2").all_inner_texts())
    page.locator("#caption", has_text=re.compile("Frame [1-9]")).wait_for()
    page.fill("#scrubber", "20")
    assert page.inner_text("#play") == "Play"
    assert re.match("Frame 20: .*stole, 4C", page.inner_text("#caption"))
    page.locator(".chart").first.click(position={"x": 1, "y": 40})
    assert page.inner_text("#caption").startswith("Frame 0:")


def test_the_player_stops_on_the_very_frame_that_it_names(page, tmp_path):
    cine, track = beating(40, [0, 13, 26])
    uneven = np.cumsum(np.random.default_rng(0).uniform(0.008, 0.06, 40))
    lit = cine.frames // np.where(np.arange(40) % 2, 1, 4).astype(np.uint8)[:, None, None]
    show(
        page, tmp_path, fetal_page(replace(cine, frames=lit, times_s=uneven), replace(track, x_px=track.x_px * np.nan))
    )
    brightness = """async () => {
        while (picture.seeking || picture.readyState < 2) await new Promise(requestAnimationFrame);
        await new Promise(requestAnimationFrame);
        const pen = new OffscreenCanvas(1, 1).getContext("2d");
        pen.drawImage(picture, 0, 0, 1, 1);
        return pen.getImageData(0, 0, 1, 1).data[0];
    }"""
    frames = [39, 0, 17, 30, 31, 38]
    levels = [(page.fill("#scrubber", str(frame)), page.evaluate(brightness))[1] for frame in frames]
    assert [level > np.mean(levels) for level in levels] == [frame % 2 for frame in frames], levels


def test_a_long_clip_steps_by_frame_and_beat_and_its_rows_lead_to_the_player(page, tmp_path, long_clip):
    show(page, tmp_path, long_clip)
    assert "one frame in 2" in page.inner_text("main")
    assert re.search(r"mean of 5\d beats", page.inner_text("#measurements"))
    page.fill("#scrubber", "0")
    steps = [
        (page.click(f"#{button}"), page.inner_text("#caption"))[1]
        for button in ("next-frame", "next-beat", "next-beat", "previous-beat", "previous-frame")
    ]
    assert [int(re.search(r"\d+", caption)[0]) for caption in steps] == [2, 11, 22, 11, 10]
    assert ("set by a person" in steps[0], "end-diastole" in steps[1]) == (True, True)
    page.click("summary:has-text('Beats')")
    page.locator("tr", has=page.locator("td", has_text="yes")).first.locator("td").first.click()
    assert page.inner_text("#caption").startswith("Frame 33: end-diastole")
    page.locator("tr[data-frame]").last.click()
    assert page.locator("#picture").bounding_box()["y"] >= 0
    assert not overflows(page)


def test_a_clip_without_times_never_claims_to_play_in_real_time():
    cine, track = beating(13, [0, 6, 12])
    assert b"Real time" in fetal_page(cine, track)
    assert b"Real time" not in fetal_page(replace(cine, times_s=None), replace(track, time_s=track.time_s * np.nan))


def test_the_methods_say_only_what_ran():
    def methods(cine, track):
        return re.search(rb'id="methods".*?</section>', fetal_page(cine, track, read_model("fetal")), re.DOTALL)[0]

    cine, track = beating(13, [0, 6, 12])
    assert b"2 whole beats" in methods(cine, track)
    still = methods(cine.excerpt((0, 0)), replace(track, phase_rad=track.phase_rad * np.nan).rows([0]))
    assert not re.search(rb"(?i)beat|phase|clip|each frame|\[1\]", still)
    assert b"No heart was found" in methods(cine, replace(track, visible=0 * track.visible).consistent())


@pytest.mark.parametrize("visible", [0, 1])
def test_the_finder_is_not_credited_with_the_papers_method_or_a_result_of_the_first_release(visible):
    cine, track = beating(13, [0, 6, 12])
    cine, track = cine.excerpt((0, 0)), replace(track, visible=visible * track.visible).consistent().rows([0])
    summary = build_summary(FETAL, track, cine, None, {"method": "smooth"})
    earlier = {name: value for name, value in summary["recording"].items() if name != "times_trusted"}
    summaries = summary, {**summary, "settings": {"method": "filter"}}, {**summary, "recording": earlier}
    methods = [FETAL.overlay(cine, track, one).page_parts(one).methods for one in summaries]
    assert ["convolutional" in one for one in methods] == [True, False, False]


def test_colour_doppler_is_shown_in_colour():
    cine, truth = small_phantom("fetal")
    colours = np.repeat(cine.frames[:2, ..., None], 3, axis=-1)
    colours[1, 70:90, 90:110] = (230, 20, 20)
    doppler = Cine(frames=cine.frames[:2], colour_frames=colours, colour_samples=colours)
    picture = FETAL.overlay(*described("fetal", doppler, truth.rows([0]))).picture(1)
    assert (picture == (230, 20, 20)).all(axis=2).sum() > 400


@pytest.mark.parametrize("count", [3, 2, 1, 0])
def test_a_tee_report_shows_any_number_of_landmarks_and_their_names_stay_text(page, tmp_path, count):
    volumes, truth = small_phantom("tee")
    track = truth.rows(np.isin(truth.landmark, truth.names[:count]))
    track = replace(track, landmark=np.where(track.landmark == "right", f"</script>{HOSTILE}", track.landmark))
    show(page, tmp_path, recording_page(TEE, "a", *described("tee", volumes, track))[0])
    text = page.inner_text("main")
    assert page.title() == "a · EchoTrack"
    assert ("No aortic root was found" in text, HOSTILE in text) == (count == 0, count > 1)
    assert ("Left to noncoronary" in page.locator("h2").all_inner_texts()) == (count == 3)


def test_an_evaluation_draws_each_kind_of_chart(page, tmp_path):
    rows = [[HOSTILE, 0.25, None], ["b", 0.5, 0.75]]
    tables = [Table(str(chart), ["name", "x", "y"], rows, chart) for chart in ("bar", "line", "matrix", None)]
    show(page, tmp_path, evaluation_page(FETAL, "Evaluation", "On phantoms.", tables))
    assert (page.locator("img").count(), page.locator("td").first.inner_text()) == (3, HOSTILE)
    assert page.locator("td").nth(2).inner_text() == "not measured"


@pytest.fixture(scope="module")
def comparison(tmp_path_factory):
    folder, truth = tmp_path_factory.mktemp("comparison"), small_phantom("fetal")[1]
    for name, track in (("first", truth), ("second", replace(truth, x_px=truth.x_px + 2))):
        track.save(folder / name / "S" / "a.nrrd.track.csv")
    assert run("fetal", "evaluate", folder / "first", "--compare", folder / "second", "--out", folder / "a.html") == 0
    return folder / "a.html"


def test_a_comparison_of_two_readers_fits_the_window(page, comparison):
    page.goto(comparison.as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(table => table.open = true)")
    assert page.inner_text("h1") == "Agreement"
    assert page.locator("td").count() > 3
    assert not overflows(page)


def test_text_burnt_in_outside_the_scan_area_reaches_no_picture():
    cine, truth = small_phantom("fetal")
    plain, marked = np.pad(cine.frames, ((0, 0), (30, 0), (0, 0))), np.pad(cine.frames, ((0, 0), (30, 0), (0, 0)))
    marked[:, 4:14, 10:180:3] = 255
    area = {"scan_area_px": [[96, 8], [191, 100], [191, 189], [0, 189], [0, 100]]}
    marked[:, :, 80:112] = plain[:, :, 80:112]
    track = replace(truth, y_px=truth.y_px - 30, radius_px=truth.radius_px * 2, findings=area)
    first, second = (
        recording_page(FETAL, "a", *described("fetal", replace(cine, frames=one), track)) for one in (plain, marked)
    )
    assert first == second
    assert filmed(first[0])[0].std() > 20


def test_the_circle_is_round_and_on_the_heart_when_pixels_are_not_square():
    cine, truth = small_phantom("fetal")
    track = replace(truth, findings={"scan_area_px": [[0, 0], [191, 0], [191, 159], [0, 159]]})
    picture = FETAL.overlay(*described("fetal", replace(cine, mm_per_pixel=(0.2, 0.3)), track)).picture(5)
    zoom = np.array(picture.shape[1::-1]) / (192, 160)
    assert zoom[1] / zoom[0] == pytest.approx(1.5, abs=0.01)
    assert centre_of(picture, view_colour("4C")) / zoom == pytest.approx([truth.x_px[5], truth.y_px[5]], abs=1.5)


def test_each_hinge_is_drawn_on_its_own_voxels():
    volumes, truth = small_phantom("tee")
    frames, (i, j, k) = np.zeros_like(volumes.frames), volumes.to_ijk(truth.ras_mm[7]).round().astype(int)
    frames[2, k - 3 : k + 4, j - 3 : j + 4, i - 3 : i + 4] = 100
    annular_plane = TEE.overlay(*described("tee", replace(volumes, frames=frames), truth)).picture(2)[:, :320]
    lit = np.argwhere((annular_plane == 100).all(axis=2))[:, ::-1]
    dot = np.argwhere((annular_plane == np.round(255 * np.array(landmark_colour(truth.landmark[7])))).all(axis=2))
    assert np.median(dot[:, ::-1], axis=0) == pytest.approx(lit.mean(axis=0), abs=8)
