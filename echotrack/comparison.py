"""Says whether training helped: the bundled model and the new one, on subjects that neither has seen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from echotrack.cases import Case, Table
from echotrack.errors import InputError

MOST_FOLDS = 5
FEW_SUBJECTS = 5  # with fewer, even a win on every subject is one chance in 16


@dataclass(frozen=True)
class Criterion:
    """An error, so lower is better. A difference under `margin`, in `unit`, is too small to matter."""

    title: str
    unit: str
    margin: float


@dataclass(frozen=True)
class ModelComparison:
    table: Table
    use_new: bool
    recommendation: str


def subject_folds(cases: Sequence[Case]) -> list[list[str]]:
    """The subjects, dealt into at most `MOST_FOLDS` groups, each of which is held out in turn."""
    subjects = list(dict.fromkeys(case.subject for case in cases))
    if len(subjects) < 2:
        raise InputError("A model can be tested only on a subject that it did not learn from; add a second subject.")
    return [subjects[fold::MOST_FOLDS] for fold in range(min(len(subjects), MOST_FOLDS))]


def compare_models(criteria: Sequence[Criterion], errors: Mapping[str, np.ndarray]) -> ModelComparison:
    """From each subject's errors, (2, criteria): the bundled model's, then those of one trained without that subject.

    NaN is not measured. Subjects weigh the same. The new model is advised if it is better on some criterion and worse
    on none, or if it is better on the first, and on most subjects there.
    """
    by_subject = np.array(list(errors.values()), dtype=float)
    rows: list[list[str | float | None]] = []
    gains, losses, leads = [], [], False
    for index, criterion in enumerate(criteria):
        bundled, new = _paired(by_subject[:, :, index]).T
        means = [_mean(bundled), _mean(new)]
        improvements = bundled - new
        better, worse = int(np.sum(improvements > criterion.margin)), int(np.sum(improvements < -criterion.margin))
        counts = f"{better} better, {worse} worse" if np.isfinite(improvements).any() else None
        rows.append([f"{criterion.title} ({criterion.unit})", *means, counts])
        if means[0] is None or means[1] is None:
            continue
        if means[0] - means[1] > criterion.margin and better > worse:
            gains.append(criterion.title.lower())
            leads |= index == 0
        elif means[1] - means[0] > criterion.margin:
            losses.append(criterion.title.lower())
    use_new = leads or bool(gains and not losses)
    title = f"Errors on {len(errors)} subjects, tested only by models that did not learn from them"
    columns = ["Error", "Bundled model", "New model", "Subjects with the new model"]
    table = Table(title, columns, rows, note="Means against the accepted tracks. Lower is better.")
    return ModelComparison(table, use_new, _recommendation(use_new, gains, losses, len(errors)))


def _paired(errors: np.ndarray) -> np.ndarray:
    """The subjects on which both models were measured or, if there are none, all of them."""
    both = np.isfinite(errors).all(axis=1)
    return errors[both] if both.any() else errors


def _mean(errors: np.ndarray) -> float | None:
    known = errors[np.isfinite(errors)]
    return round(float(known.mean()), 2) if len(known) else None


def _recommendation(use_new: bool, gains: list[str], losses: list[str], subjects: int) -> str:
    changes = [f"{word} in: {'; '.join(titles)}." for word, titles in (("better", gains), ("worse", losses)) if titles]
    sentences = ["Use the new model." if use_new else "Keep the bundled model."]
    sentences += [f"The new one is {change}" for change in changes] or ["The new one is no better on these subjects."]
    if subjects < FEW_SUBJECTS:
        sentences.append(f"With only {subjects} subjects, this may be chance.")
    return " ".join(sentences)
