"""Runs the code of the pages about the command line, in order, on small phantoms under the names that they use."""

import re
import shlex
from pathlib import Path

import pytest
from command_line import run, small_phantom
from samples import write_dicom, write_video

import echotrack
from echotrack.io.datasets import write_sequence
from echotrack.kinds import KINDS
from echotrack.measure.measurement import Prominence
from echotrack.results.summary import build_summary

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *(f"docs/{name}.md" for name in ("command-line", "formats", "studies", "training"))]


@pytest.fixture
def users_folder(tmp_path, monkeypatch):
    (cine, heart), (volumes, hinges) = small_phantom("fetal"), small_phantom("tee")
    monkeypatch.chdir(tmp_path)
    for number, name in enumerate(["clip.dcm", "scans/ward-a/IM0001", "scans/ward-b/IM0001"]):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        write_dicom(name, cine.frames, FrameTime=40 + number)
    write_video("clip.mp4", cine.frames, 25, "mpeg4")
    write_sequence("tee.seq.nrrd", volumes)
    heart.rows([0]).all_anchored().save("anchors.csv")
    hinges.rows(hinges.frame == 4).all_anchored().save("hinges.csv")
    for kind in ("fetal", "tee"):
        phantoms = [small_phantom(kind, seed) for seed in (1, 2)]
        monkeypatch.setattr(getattr(echotrack, kind), "phantom", lambda seed, both=phantoms, **_: both[seed % 2])


@pytest.mark.parametrize("page", PAGES)
def test_the_code_on_a_page_runs(users_folder, page):
    ran = 0
    for language, code in re.findall(
        r"^```(\w+)\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.MULTILINE | re.DOTALL
    ):
        if code.startswith("file,subject"):
            Path("subjects.csv").write_text(code)
        elif language == "python" and "slicer." not in code:
            exec(code, {})
            ran += 1
        elif language in ("bash", "sh", "console"):
            for command in re.findall(r"(?:^|&& )echotrack (.*)", code, re.MULTILINE):
                assert run(*shlex.split(command, comments=True), "--threads", 1) == 0, command
                ran += 1
    assert ran > 0


def test_every_link_between_pages_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name}: {target}"
            if heading:
                titles = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
                assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], (
                    page.name
                )


def test_every_option_is_in_the_manual(capfd):
    manual = "".join((ROOT / page).read_text("utf-8") for page in PAGES)
    for kind in ("fetal", "tee"):
        for action in ("track", "train", "evaluate", "phantom", "convert"):
            run(kind, action, "--help")
    assert {
        option for option in re.findall(r"--[a-z-]{2,}[a-z]", capfd.readouterr().out) if option not in manual
    } == set()


@pytest.mark.parametrize("kind", ["fetal", "tee"])
def test_every_measurement_that_people_see_is_explained(kind):
    recording, truth = small_phantom(kind)
    page = (ROOT / "docs/measurements.md").read_text("utf-8")
    summary = build_summary(KINDS[kind], truth, recording, None, {})
    shown = [one.name for one in KINDS[kind].measurements(summary) if one.prominence >= Prominence.REPORT]
    explained = [re.sub(r"<\w+>", ".+", name) for name in re.findall(r"`([\w<>]+)`", page)]
    assert len(shown) > 5
    assert [name for name in shown if not re.fullmatch(f"(mid_systole_|mean_)?({'|'.join(explained)})", name)] == []
