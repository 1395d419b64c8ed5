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


def mean_error(tested, model):
    return tee.evaluate(tested, model=model, methods=["joint"])[0].rows[0][1]


def test_a_few_cases_teach_the_bundled_model_a_users_own_convention(tmp_path):
    tee.train(cases(range(200, 208), lower)).save(tmp_path / "own.npz")
    own, unseen = read_model("tee", tmp_path / "own.npz"), cases(range(220, 225), lower)
    assert mean_error(unseen, own) < 0.7 * mean_error(unseen, read_model("tee"))
    assert "subject" not in str(own.metadata)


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
    table = tee.evaluate(cases([200, 201], as_they_are))[0]
    assert "2 folds" in table.title
    assert [row[0] for row in table.rows] == [
        f"{TEE_METHODS[tee.METHODS[0]]} (default)",
        *list(TEE_METHODS.values())[1:],
    ]
    assert all(0 < row[1] < 4 for row in table.rows)


def test_cases_that_cannot_teach_are_refused():
    with pytest.raises(InputError, match="no cases"):
        tee.train([])
    with pytest.raises(InputError, match="same names"):
        tee.train(cases([200], as_they_are) + cases([201], as_they_are, ("a", "b", "c")))
    with pytest.raises(InputError, match="second subject"):
        tee.evaluate(cases([200], as_they_are))


def test_comparing_annotations_gives_their_distance_on_the_frames_that_both_have():
    _, truth = phantom(200)
    shifted = replace(truth, ras_a_mm=truth.ras_a_mm + 2).rows(slice(None, 2, -1))
    distances, _, outcomes = tee.compare([(truth, shifted)])
    assert distances.rows[0][1:4] == pytest.approx([2, 0, 2])
    assert outcomes.rows[0][3:5] == pytest.approx([100, 0], abs=0.01)
