from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from echotrack import fetal
from echotrack.cases import Case
from echotrack.errors import InputError
from echotrack.fetal.parameters import PAPER, ForestParameters, TrainingParameters
from echotrack.fetal.scoring import score
from echotrack.fetal.training.training import fit
from echotrack.io.models import read_model
from echotrack.methods import FETAL_METHODS

QUICK = TrainingParameters(forests=ForestParameters(trees=6), frames=60)


def renamed(seed):
    cine, truth = fetal.phantom(seed, size=(240, 180), frame_count=24, planes=["4C", "3V"])
    return cine, replace(truth, view=np.where(truth.view == "3V", "arch", truth.view))


CASES = [Case(f"Jane Doe {seed}", partial(renamed, seed)) for seed in range(3)]


def test_a_model_learns_the_views_that_the_labels_name_and_holds_no_names(tmp_path):
    fetal.train(CASES, parameters=QUICK).save(tmp_path / "model.npz")
    model = read_model("fetal", tmp_path / "model.npz")
    assert model.metadata["views"] == ["4C", "arch"]
    assert "Doe" not in str(model.metadata)
    cine, truth = renamed(fetal.TEST_SEEDS[0])
    assert score(truth, fetal.track(cine, model=model)).errors[0] < 0.2


def test_the_same_seed_gives_the_same_model_on_any_thread_count():
    models = [fetal.train(CASES, parameters=replace(QUICK, frames=15), threads=threads) for threads in (1, 2)]
    assert models[0].sha256 == models[1].sha256


def test_cross_validation_never_trains_on_the_subject_that_it_tests(monkeypatch):
    trained_on = []

    def spy(samples, *options):
        trained_on.append([case.track.x_px[0] for case in samples])
        return fit(samples, *options)

    monkeypatch.setattr("echotrack.fetal.evaluation.fit", spy)
    errors, _, confusion, visibility = fetal.evaluate(CASES[:2], parameters=replace(PAPER, frames=24))
    assert trained_on == [[CASES[other].load()[1].x_px[0]] for other in (1, 0)]
    assert [row[0] for row in errors.rows] == [FETAL_METHODS["filter"], FETAL_METHODS["frame"]]
    assert [sum(row[1:]) for row in confusion.rows] == pytest.approx([100, 100], abs=1e-2)
    true_positives = [row[2] for row in visibility.rows if row[0] == FETAL_METHODS["frame"]]
    assert true_positives == sorted(true_positives, reverse=True)


def test_tracks_without_a_heart_cannot_train():
    with pytest.raises(InputError, match="shows a heart"):
        fetal.train([Case("a", partial(fetal.phantom, 0, size=(160, 120), frame_count=2, planes=["abdomen"]))])


@pytest.mark.parametrize("name", ["view.nodes", "phase0.roots", "still.nodes"])
def test_a_model_with_wild_indices_is_refused(name):
    model = read_model("fetal")
    damaged = replace(model, arrays={**model.arrays, name: model.arrays[name] + np.int32(10**6)})
    with pytest.raises(InputError, match="damaged"):
        fetal.Tracker(renamed(0)[0], model=damaged)
