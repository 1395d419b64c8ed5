"""Agreement: the statistics against published examples and another library, and a study's readings through them."""

import re
from dataclasses import replace
from urllib.parse import unquote

import numpy as np
import pytest
from command_line import rows_of, run
from studies import track_of, type_into, with_radius

from echotrack.measure.agreement import agreement, intraclass_correlation

# Shrout and Fleiss, Psychological Bulletin 1979, table 2: six targets and four judges.
JUDGED = np.array([[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]])
# Bland and Altman, Lancet 1986: peak expiratory flow in l/min, by the mini and the large Wright meter.
MINI = [512, 430, 520, 428, 500, 600, 364, 380, 658, 445, 432, 626, 260, 477, 259, 350, 451]
LARGE = [494, 395, 516, 434, 476, 557, 413, 442, 650, 433, 417, 656, 267, 478, 178, 423, 427]


def test_the_published_examples():
    assert intraclass_correlation(JUDGED)[0] == pytest.approx(0.29, abs=0.005)
    found = agreement(np.column_stack([MINI, LARGE]))
    assert (found.bias, found.sd) == pytest.approx((-2.1, 38.8), abs=0.05)
    assert (found.bias_low, found.bias_high) == pytest.approx((-22.0, 17.8), abs=0.1)
    assert (found.lower_limit, found.upper_limit) == pytest.approx((-2.1 - 1.96 * 38.8, -2.1 + 1.96 * 38.8), abs=0.1)


def test_independent_libraries_give_the_same_figures():
    import pandas
    from matplotlib.figure import Figure
    from pyrelimri.icc import sumsq_icc
    from statsmodels.graphics.agreement import mean_diff_plot

    random = np.random.default_rng(0)
    tables = [
        random.normal(24, 3, (n, 1)) + random.normal(np.arange(k), 1, (n, k)) for n, k in ((3, 2), (40, 2), (9, 3))
    ]
    for values in (JUDGED, *tables):
        long = pandas.DataFrame([(*at, value) for at, value in np.ndenumerate(values)], columns=["who", "by", "value"])
        assert intraclass_correlation(values) == pytest.approx(sumsq_icc(long, "who", "by", "value", "icc_2")[:3])

    values, axes = tables[1], Figure().subplots()
    # statsmodels divides by n, where Bland and Altman divide by n - 1.
    mean_diff_plot(values[:, 1], values[:, 0], sd_limit=1.96 * np.sqrt(40 / 39), ax=axes)
    found = agreement(values)
    assert [line.get_ydata()[0] for line in axes.lines] == pytest.approx(
        [found.bias, found.lower_limit, found.upper_limit]
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("pairs", "known"),
    [
        ([(1, 2)], {"bias"}),
        ([(5, 5)] * 4, {"bias", "bias_low", "bias_high", "sd", "lower_limit", "upper_limit"}),
        ([(1, 1), (2, 2), (4, 4)], {"icc", "bias", "bias_low", "bias_high", "sd", "lower_limit", "upper_limit"}),
    ],
)
def test_what_the_pairs_cannot_tell_is_unknown(pairs, known):
    assert {name for name, value in agreement(pairs)._asdict().items() if np.isfinite(value)} == known


def radius_rows(world):
    rows = [row for row in rows_of(world.out / "agreement.csv") if row["measurement"] == "tracking_radius_px"]
    return {(row["first_reader"], row["second_reader"], row["pairs_taken"]): row for row in rows}


@pytest.fixture
def six(world):
    """The automatic radii are 4 to 9, and subject p has the first two."""
    world.put({f"{subject}/{n}.nrrd": 10 * n for n, subject in enumerate("ppqrst", start=1)})
    world.track()
    return list(world.rows())


def test_readers_who_corrected_nothing_are_shown_as_such(world, six):
    for number, name in enumerate(six, start=1):
        track = track_of(10 * number)
        moved = replace(with_radius(track, 3 + number + number / 2), y_px=track.y_px + 2)
        world.accept(name, "<b>A", track=moved if number <= 3 else None)
        world.accept(name, "B", track=track, blind=True)
    world.exclude(six[5])
    type_into(world.out / six[4] / "track.csv", 0, orientation_deg="10")
    assert run("study", world.out) == 0

    rows = radius_rows(world)
    figures = {key: [row[name] for name in ("pairs", "subjects", "bias")] for key, row in rows.items()}
    assert figures["automatic", "<b>A", "all"] == ["5", "4", "0.6"]
    assert figures["automatic", "<b>A", "corrected"] == ["4", "3", "0.75"]
    expected = agreement([(4, 4.5), (5, 6), (6, 7.5), (7, 7), (8, 8)])
    assert [float(rows["automatic", "<b>A", "all"][name]) for name in expected._fields] == pytest.approx(
        expected, abs=1e-4
    )
    assert rows["automatic", "B (blind)", "all"]["icc"] == "1"
    corrections = {
        (row["recording"], row["reader"]): list(row.values())[3:] for row in rows_of(world.out / "corrections.csv")
    }
    assert corrections[six[0], "<b>A"] == ["1", "6", "2", "2", "px"]
    assert corrections[six[0], "B (blind)"] == corrections[six[3], "<b>A"] == ["0", "0", "0", "0", "px"]
    page = (world.out / "agreement.html").read_text("utf-8")
    assert ("none corrected" in page, "<b>A" in page, "&lt;b&gt;A" in page) == (True, False, True)
    assert 'href="agreement.html"' in (world.out / "index.html").read_text("utf-8").replace("./", "")


def test_reference_values_are_set_against_a_subjects_mean_and_follow_a_rename(world, six, tmp_path, capfd):
    (tmp_path / "ct.csv").write_text("Subject;Tracking radius (px);remark\nP;4,0;x\nq;5,5;\nr;6,5;\ns;;\nz;1;\n")
    assert run("study", world.out, "--reference", tmp_path / "ct.csv") == 0
    assert re.search("passed over: remark.*passed over: 'z'", capfd.readouterr().err, re.DOTALL)
    (world.scans / "q").rename(world.scans / "renamed")
    world.track()
    assert run("study", world.out) == 0
    row = radius_rows(world)["reference", "automatic", "all"]
    assert [row[name] for name in ("pairs", "bias", "sd")] == ["3", "0.5", "0"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("subject,radius\np,4", "such as `"),
        ("recording,tracking_radius_px\np/1.nrrd,4\np/1.nrrd,5", "line 3"),
        ("recording,tracking_radius_px\np/1.nrrd,four", "plain number"),
        ("subject,tracking_radius_px\nnobody,4", "names no subject"),
        ("who,tracking_radius_px\np,4", "no header row"),
    ],
)
def test_a_doubtful_reference_table_is_refused(world, six, tmp_path, capfd, table, message):
    (tmp_path / "ct.csv").write_text(table)
    assert run("study", world.out, "--reference", tmp_path / "ct.csv") == 2
    assert message in capfd.readouterr().err


def test_each_report_links_to_the_index_and_its_neighbours(world):
    world.put({"a #1.nrrd": 1, "p/b.nrrd": 2})
    world.track(report=True)
    world.put({"p/c.nrrd": 3})
    world.accept("p/b.nrrd")
    world.track(report=True)
    page, visited = world.out / "a #1.nrrd/report.html", []
    while page:
        links = {
            text: page.parent / unquote(to)
            for to, text in re.findall(r'href="(\./[^"]*)">(.*?)<', page.read_text("utf-8"))
        }
        assert links["All recordings"].resolve() == world.out / "index.html"
        assert (links["Previous"].resolve() == visited[-1]) if visited else ("Previous" not in links)
        visited.append(page.resolve())
        page = links.get("Next")
    assert [page.parent for page in visited] == [case.result.folder for case in world.study.cases()]


def test_a_misfiled_recording_does_not_bring_the_other_subjects_reference(world, six, tmp_path):
    (tmp_path / "ct.csv").write_text("subject,tracking_radius_px\np,4\nq,5\nr,6\n")
    assert run("study", world.out, "--reference", tmp_path / "ct.csv") == 0
    (world.scans / "p/2.nrrd").rename(world.scans / "q/9.nrrd")
    world.put({"r/again.nrrd": 51})
    world.track()
    world.exclude("r/4.nrrd")
    assert run("study", world.out) == 0
    row = radius_rows(world)["reference", "automatic", "all"]
    assert (row["pairs"], float(row["bias"])) == ("3", pytest.approx((0 + 0.5 + 2.1) / 3, abs=1e-4))


def test_the_reference_is_set_against_the_same_recordings_as_the_table_by_subject_averages(world, six, tmp_path):
    (tmp_path / "ct.csv").write_text("subject,tracking_radius_px\np,4\n")
    world.accept("p/1.nrrd", track=replace(track_of(10), visible=track_of(10).visible * 0))
    assert run("study", world.out, "--reference", tmp_path / "ct.csv") == 0
    assert world.rows("by-subject.csv")["p"]["tracking_radius_px"] == "5"
    assert radius_rows(world)["reference", "the study's tables", "all"]["bias"] == "1"
