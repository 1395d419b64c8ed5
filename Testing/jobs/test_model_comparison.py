import numpy as np
import pytest

from echotrack.cases import Case
from echotrack.comparison import Criterion, compare_models, subject_folds
from echotrack.errors import InputError

CRITERIA = [Criterion("Wrong frames", "%", 2), Criterion("Timing error", "ms", 10)]


@pytest.mark.parametrize(("subjects", "folds"), [(2, 2), (5, 5), (13, 5)])
def test_each_subject_is_held_out_once_in_at_most_five_folds(subjects, folds):
    dealt = subject_folds([Case(str(number // 2), None) for number in range(2 * subjects)])
    assert len(dealt) == folds
    assert sorted(int(subject) for fold in dealt for subject in fold) == list(range(subjects))


def test_one_subject_cannot_be_cross_validated():
    with pytest.raises(InputError, match="second subject"):
        subject_folds([Case("a", None), Case("a", None)])


@pytest.mark.parametrize(
    ("new", "use_new", "words"),
    [
        ([[5, 30]] * 3, True, "better in: wrong frames"),
        ([[5, 60]] * 3, True, "worse in: timing error"),
        ([[20, 10]] * 3, True, "better in: timing error"),
        ([[30, 10]] * 3, False, "worse in: wrong frames"),
        ([[19, 25]] * 3, False, "no better"),
        ([[0, 30], [23, 30], [23, 30]], False, "no better"),  # one lucky subject
    ],
)
def test_the_advice_follows_the_errors(new, use_new, words):
    found = compare_models(CRITERIA, {str(n): np.array([[20, 30], errors]) for n, errors in enumerate(new)})
    assert found.use_new == use_new
    assert words in found.recommendation
    assert found.recommendation.startswith("Use the new" if use_new else "Keep the bundled")


def test_both_columns_are_of_the_same_subjects_and_what_is_not_measured_is_none():
    errors = {"a": np.array([[10, np.nan], [4, np.nan]]), "b": np.array([[90, np.nan], [np.nan, np.nan]])}
    assert compare_models(CRITERIA, errors).table.rows == [
        ["Wrong frames (%)", 10, 4, "1 better, 0 worse"],
        ["Timing error (ms)", None, None, None],
    ]
