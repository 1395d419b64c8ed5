from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest
from benchmarks import fetal_views

from echotrack import fetal
from echotrack.cases import Case
from echotrack.errors import InputError
from echotrack.fetal.parameters import PAPER, ForestParameters, TrainingParameters
from echotrack.fetal.scoring import score
from echotrack.fetal.training.training import DRAW_BYTES, fit, gather_samples
from echotrack.io.models import read_model
from echotrack.methods import FETAL_METHODS
from echotrack.progress import silent

QUICK = TrainingParameters(forests=ForestParameters(trees=6), frames=60)


@cache
def small(seed, planes=("4C", "3V"), **names):
    cine, truth = fetal.phantom(seed, size=(240, 180), frame_count=24, planes=planes)
    views = np.array([names.get(view, view) for view in truth.view], dtype=object)
    return replace(cine, frames=np.asarray(cine.frames)), replace(truth, view=views)


def renamed(seed):
    return small(seed, **{"3V": "arch"})


CASES = [Case(f"Jane Doe {seed}", partial(renamed, seed)) for seed in range(3)]


def wrong(case, **options):
    cine, truth = case
    return score(truth, fetal.track(cine, **options)).errors[0]


def test_a_view_takes_the_name_that_several_subjects_give_it_and_the_model_holds_no_names(tmp_path):
    fetal.train(CASES, parameters=QUICK).save(tmp_path / "model.npz")
    model = read_model("fetal", tmp_path / "model.npz")
    assert model.metadata["views"] == ["4C", "LVOT", "arch"]
    assert "Doe" not in str(model.metadata)
    assert wrong(renamed(fetal.TEST_SEEDS[0]), model=model) < 0.2


def test_one_clip_adds_its_view_and_the_bundled_views_stay():
    own = small(0, ("short axis",), other="SAX")
    model = fetal.train([Case("a", lambda: own)])
    assert model.metadata["views"] == ["4C", "LVOT", "3V", "SAX"]
    assert wrong(own, model=model) < 0.1
    others = [small(seed, (view,)) for seed, view in zip(fetal.TEST_SEEDS[:6], ("4C", "LVOT", "3V") * 2, strict=True)]
    for method in ("smooth", "frame"):
        bundled, trained = (
            np.mean([wrong(one, model=file, method=method) for one in others]) for file in (None, model)
        )
        assert trained <= bundled + 0.05


def test_a_real_clip_with_contrary_labels_is_learnt_and_other_patients_keep_their_views(real_data):
    cine, labels = fetal_views.doppler_case(real_data, "LVOT")
    model = fetal.train([Case("a", lambda: (cine, labels))])
    assert np.mean(fetal.track(cine, model=model, frames=(0, 29)).view == "LVOT") >= 0.9
    stills = fetal_views.chest_stills(real_data)[::2]
    assert fetal_views.share_4c(stills, model) >= fetal_views.share_4c(stills, None) - 0.05


def test_from_scratch_a_model_knows_only_its_cases_and_is_the_same_on_any_thread_count():
    options = {"parameters": replace(QUICK, frames=15), "from_bundled": False}
    models = [fetal.train(CASES, threads=threads, **options) for threads in (1, 2)]
    assert models[0].metadata["views"] == ["4C", "arch"]
    assert models[0].sha256 == models[1].sha256


def test_more_cases_give_more_samples_until_the_memory_is_full():
    def windows(count, memory_gb):
        parameters, case = (
            replace(PAPER, memory_gb=memory_gb),
            Case("a", lambda: (cine.excerpt((0, 3)), truth.rows(slice(4)))),
        )
        return [
            len(one.windows) for one in gather_samples([case] * count, parameters, np.random.default_rng(0), 1, silent)
        ]

    cine, truth = small(0, ("abdomen",))
    assert windows(2, 1) == [8, 8]
    assert windows(4, 1) == [8] * 4
    assert windows(4, 12.5 * DRAW_BYTES / 1e9) == [3] * 4


def spy_on_fit(monkeypatch, module):
    trained_on = []

    def spy(samples, *options):
        trained_on.append([case.subject for case in samples])
        return fit(samples, *options)

    monkeypatch.setattr(f"echotrack.fetal.{module}.fit", spy)
    return trained_on


def test_evaluation_never_trains_on_the_subject_that_it_tests(monkeypatch):
    trained_on = spy_on_fit(monkeypatch, "evaluation")
    errors, _, confusion, visibility = fetal.evaluate(CASES[:2], parameters=replace(PAPER, frames=24))
    assert trained_on == [["Jane Doe 1"], ["Jane Doe 0"]]
    assert [row[0] for row in errors.rows] == [FETAL_METHODS["filter"], FETAL_METHODS["frame"]]
    assert [sum(row[1:]) for row in confusion.rows] == pytest.approx([100, 100], abs=1e-2)
    true_positives = [row[2] for row in visibility.rows if row[0] == FETAL_METHODS["frame"]]
    assert true_positives == sorted(true_positives, reverse=True)


def test_cross_validation_advises_a_model_that_learnt_the_users_name_for_a_view(monkeypatch):
    trained_on = spy_on_fit(monkeypatch, "cross_validation")
    monkeypatch.setattr("echotrack.comparison.MOST_FOLDS", 2)
    cases = [Case(str(seed), partial(renamed, seed)) for seed in range(6)]
    found = fetal.cross_validate(cases, parameters=QUICK, threads=1)
    assert trained_on == [["1", "3", "5"], ["0", "2", "4"]]
    _, bundled, new, _ = found.table.rows[0]
    assert new < 20 < 35 < bundled
    assert found.use_new


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"radius_px": 0.13}, "radius of 0.13 on frame"),
        ({"radius_px": 5000.0}, "radius of 5000"),
        ({"x_px": 4000.0}, "outside its picture"),
        ({"visible": 0.0}, "shows a heart"),
    ],
)
def test_labels_that_cannot_teach_are_refused(change, words):
    cine, truth = renamed(0)
    labels = replace(truth, **{name: np.full(len(truth), value) for name, value in change.items()})
    with pytest.raises(InputError, match=words):
        fetal.train([Case("a", lambda: (cine, labels))], parameters=replace(QUICK, frames=2))


@pytest.mark.parametrize("name", ["view.nodes", "phase0.roots"])
def test_a_model_with_wild_indices_is_refused(name):
    model = read_model("fetal")
    damaged = replace(model, arrays={**model.arrays, name: model.arrays[name] + np.int32(10**6)})
    with pytest.raises(InputError, match="damaged"):
        fetal.Tracker(renamed(0)[0], model=damaged)
