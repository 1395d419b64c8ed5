import base64
import io
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from command_line import run, small_phantom
from PIL import Image

from echotrack.cases import Table
from echotrack.io.datasets import write_sequence
from echotrack.kinds import FETAL, KINDS, TEE
from echotrack.report.colours import landmark_colour, view_colour
from echotrack.report.pages import evaluation_page
from echotrack.report.recording_page import recording_page
from echotrack.results.summary import build_summary

HOSTILE = "<img src=x onerror=document.title=1> $\\a$ & #1"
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


@pytest.fixture
def page(browser):
    """Fails the test if a script fails, or if anything but a local page is fetched."""
    page, faults = browser.new_page(offline=True), []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on(
        "request", lambda request: re.fullmatch(r"data:.*|file:.*\.html", request.url) or faults.append(request.url)
    )
    yield page
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0 || image.id === 'picture')")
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


def test_the_index_leads_to_a_report_that_plays_and_scrubs(page, tmp_path):
    name = HOSTILE.replace("\\", "") + ".nrrd"
    write_sequence(tmp_path / "scans" / name, small_phantom("fetal")[0])
    (tmp_path / "scans" / "z.mp4").touch()
    assert run("fetal", "track", tmp_path / "scans", "--out", tmp_path / "out", "--threads", 1) == 2
    page.goto((tmp_path / "out" / "index.html").as_uri())
    assert page.locator(".card strong").all_inner_texts() == ["z.mp4", name]
    page.locator(".card .thumbnail").click()
    assert page.inner_text("h1") == name
    assert {"Timeline", "M-mode", "Ventricular rate", "Model", "Methods"} <= set(page.locator("h2").all_inner_texts())
    page.locator("#caption", has_text=re.compile("Frame [1-9]")).wait_for()
    page.fill("#scrubber", "20")
    at_twenty = page.get_attribute("#picture", "src")
    assert (page.inner_text("#play"), page.inner_text("#caption")[:12]) == ("Play", "Frame 20: 4C")
    page.locator(".chart").first.click(position={"x": 1, "y": 40})
    assert page.inner_text("#caption").startswith("Frame 0:")
    assert page.get_attribute("#picture", "src") != at_twenty


@pytest.mark.parametrize("count", [3, 2, 1, 0])
def test_a_tee_report_shows_any_number_of_landmarks_and_their_names_stay_text(page, tmp_path, count):
    volumes, truth = small_phantom("tee")
    track = truth.rows(np.isin(truth.landmark, truth.names[:count]))
    track = replace(track, landmark=np.where(track.landmark == "right", f"</script>{HOSTILE}", track.landmark))
    show(page, tmp_path, recording_page(TEE, "a", *described("tee", volumes, track))[0])
    text = page.inner_text("main")
    assert page.title() == "a · EchoTrack"
    assert ("Nothing was found" in text, HOSTILE in text) == (count == 0, count > 1)
    assert ("Hinge-circle diameter" in page.locator("h2").all_inner_texts()) == (count == 3)


def test_an_evaluation_draws_each_kind_of_chart(page, tmp_path):
    rows = [[HOSTILE, 0.25, None], ["b", 0.5, 0.75]]
    tables = [Table(str(chart), ["name", "x", "y"], rows, chart) for chart in ("bar", "line", "matrix", None)]
    show(page, tmp_path, evaluation_page(FETAL, "Evaluation", "On phantoms.", tables))
    assert (page.locator("img").count(), page.locator("td").first.inner_text()) == (3, HOSTILE)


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
    picture = re.search(rb'id="picture" src="data:image/jpeg;base64,([^"]+)', first[0])[1]
    assert np.asarray(Image.open(io.BytesIO(base64.b64decode(picture)))).std() > 20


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
