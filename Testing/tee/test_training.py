from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest
from tee.real_checks import anchors_at, positions

from echotrack import tee
from echotrack.cases import Case
from echotrack.errors import InputError
from echotrack.io.models import read_model
from echotrack.methods import TEE_METHODS

phantom = cache(partial(tee.phantom, size=72, frame_count=2))


def relabelled(seed, change, names=("left", "right", "noncoronary")):
    """Labels on the first frame only and, as from a file, with no word of where the ventricle lies."""
    volumes, truth = phantom(seed)
    return volumes, anchors_at(0, change(positions(truth)[0], truth), names)


def cases(seeds, *arguments):
    return [Case(f"subject {seed}", partial(relabelled, seed, *arguments)) for seed in seeds]


def as_they_are(points, _):
    return points


def lower(points, truth):
    return points + 3 * np.array(truth.findings["towards_ventricle_ras"])


def errors(tested, model):
    """Each case's mean distance from its labels; infinite where nothing is found."""
    loaded = (case.load() for case in tested)
    misses = (positions(tee.track(volumes, model=model))[0] - positions(labels)[0] for volumes, labels in loaded)
    return np.nan_to_num([np.linalg.norm(miss, axis=-1).mean() for miss in misses], nan=np.inf)


@pytest.mark.parametrize("seed", range(2))
def test_a_few_cases_teach_the_bundled_model_a_users_own_convention(seed, tmp_path):
    tee.train(cases(range(200, 206), lower), seed=seed).save(tmp_path / "own.npz")
    own, unseen = read_model("tee", tmp_path / "own.npz"), cases(range(220, 225), lower)
    before, after = errors(unseen, read_model("tee")), errors(unseen, own)
    assert np.median(after) < 0.7 * np.median(before)
    assert np.all(after <= before + 2)
    assert "subject" not in str(own.metadata)


def test_the_new_model_is_compared_with_the_bundled_one_on_subjects_that_it_has_not_seen():
    comparison = tee.cross_validate(cases(range(200, 203), lower))
    title, bundled, new, _ = comparison.table.rows[0]
    assert title == "Distance from your landmarks (mm)"
    assert new < bundled
    assert comparison.use_new


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("landmark0.features", lambda array: array + 10**6),
        ("verifier.features", lambda array: array - 10**6),
        ("position.votes", lambda array: array[:, :3]),
        ("position_pool", lambda array: array * 50),
        ("landmark_pool", lambda array: array * 50),
        ("steerable_pool", lambda array: array * np.nan),
        ("basis", lambda array: array + 3),
        ("stage1.extent", lambda array: array * 2),
        ("orientations", lambda array: array[:0]),
    ],
)
def test_a_model_whose_parts_do_not_fit_is_refused(name, damage):
    model = read_model("tee")
    with pytest.raises(InputError, match="damaged"):
        tee.Tracker(phantom(200)[0], model=replace(model, arrays={**model.arrays, name: damage(model.arrays[name])}))


@pytest.mark.parametrize("names", [("p",), ("p", "q"), ("p", "q", "r")])
def test_other_landmarks_are_learnt_from_scratch(names):
    own = cases([200, 201], lambda points, _: points[: len(names)], names)
    volumes, labels = own[1].load()
    track = tee.track(volumes, model=tee.train(own))
    assert track.names == list(names)
    assert np.linalg.norm(positions(track)[0] - positions(labels)[0], axis=-1).mean() < 2.5


def test_training_gives_the_same_model_on_any_number_of_threads():
    one = cases([200], as_they_are)
    assert tee.train(one, threads=1).sha256 == tee.train(one, threads=3).sha256


def test_cross_validation_reports_every_method():
    table = tee.evaluate(cases([200, 202], as_they_are))[0]
    assert "2 folds" in table.title
    assert [row[0] for row in table.rows] == list(TEE_METHODS.values())
    assert all(0 < row[1] < 4 for row in table.rows)


def test_cases_that_cannot_teach_are_refused():
    with pytest.raises(InputError, match="no cases"):
        tee.train([])
    with pytest.raises(InputError, match="same names"):
        tee.train(cases([200], as_they_are) + cases([201], as_they_are, ("a", "b", "c")))
    with pytest.raises(InputError, match="left and right lie on the same spot"):
        tee.train(cases([200], lambda points, _: points[[0, 0, 2]]))
    with pytest.raises(InputError, match="second subject"):
        tee.evaluate(cases([200], as_they_are))


def test_comparing_annotations_gives_their_distance_on_the_frames_that_both_have():
    _, truth = phantom(200)
    shifted = replace(truth, ras_a_mm=truth.ras_a_mm + 2).rows(slice(None, 2, -1))
    distances, _, outcomes = tee.compare([(truth, shifted)])
    assert distances.rows[0][1:4] == pytest.approx([2, 0, 2])
    assert outcomes.rows[0][3:5] == pytest.approx([100, 0], abs=0.01)
