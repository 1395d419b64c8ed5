"""The probabilistic boosting tree (Tu, ICCV 2005), over features quantised to `BINS` levels.

Each node is a Gentle AdaBoost classifier. Its weak learners are decision tables: `QUESTIONS` thresholds, whose
answers index a table of votes. They read without branches, a whole row of samples at a time.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from echotrack.tee.image.kernels import kernel

BINS = 64
QUESTIONS = 4
OVERLAP = 0.1  # Tu's epsilon: samples with q within this of 0.5 go to both children
_FEATURES_TRIED, _SAMPLES_TRIED = 96, 5000  # drawn for each weak learner: more cost time and gain little
_RATE = 0.35  # shrinkage of each weak learner's votes

# Gives the features (F,) of the samples (N,) as uint8 (F, N). The tree asks only for what it needs.
FeatureReader = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Node:
    features: np.ndarray  # (tables, QUESTIONS)
    thresholds: np.ndarray  # the same
    votes: np.ndarray  # (tables, 2 ** QUESTIONS)
    bias: float
    shares: np.ndarray  # the positives' share of what training sent left and right
    children: tuple["Node | None", "Node | None"] = (None, None)

    def margin(self, read: FeatureReader, samples: np.ndarray) -> np.ndarray:
        """This node's boosted score of each sample (N,): half of the log-odds that it is positive."""
        return self.bias + _vote(read(self.features.ravel(), samples), self.thresholds, self.votes)

    def posterior(self, read: FeatureReader, samples: np.ndarray, budget: int | None = None) -> np.ndarray:
        """The probability that each sample is positive. A child that is not visited gives its training share.

        A search for the best few may set a `budget`: only that many go on to the right, and a third as many from
        there. The others count as negatives.
        """
        q = expit(2 * self.margin(read, samples))
        total = np.zeros(len(samples))
        for weight, share, child in zip((1 - q, q), self.shares, self.children, strict=True):
            below = np.full(len(samples), share)
            sent = np.flatnonzero(weight >= 0.5 - OVERLAP)
            if child is not None and len(sent):
                if budget is not None and len(sent) > budget:
                    below[:], sent = 0, np.argpartition(-weight, budget)[:budget]
                below[sent] = child.posterior(read, samples[sent], budget and budget // 3)
            total += weight * below
        return total

    def is_sound(self, feature_count: int) -> bool:
        """Whether its arrays have the shapes that training gives, and ask only for features that exist."""
        tables = len(self.votes)
        shapes = self.features.shape, self.thresholds.shape, self.votes.shape, self.shares.shape
        return (
            shapes == ((tables, QUESTIONS), (tables, QUESTIONS), (tables, 2**QUESTIONS), (2,))
            and self.features.dtype.kind == "i"
            and bool(np.all((self.features >= 0) & (self.features < feature_count)))
            and all(child.is_sound(feature_count) for child in self.children if child)
        )

    def to_arrays(self, name: str) -> dict[str, np.ndarray]:
        arrays = {f"{name}.{part}": np.asarray(getattr(self, part)) for part in _PARTS}
        for side, child in zip("lr", self.children, strict=True):
            arrays |= child.to_arrays(f"{name}.{side}") if child else {}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], name: str) -> "Node":
        features, thresholds, votes, bias, shares = (arrays[f"{name}.{part}"] for part in _PARTS)
        left, right = (cls.from_arrays(arrays, f"{name}.{s}") if f"{name}.{s}.bias" in arrays else None for s in "lr")
        return cls(features, thresholds, votes, float(bias), shares, (left, right))


_PARTS = ("features", "thresholds", "votes", "bias", "shares")


def grow(
    values: np.ndarray,
    positive: np.ndarray,
    tables: tuple[int, ...],
    rng: np.random.Generator,
    cascade: int = 1,
    weights: np.ndarray | None = None,
) -> Node:
    """A tree for `values` (F, N), with `tables[d]` weak learners in each node at depth d.

    The top `cascade` levels pass nearly every positive to the right and stop the rest, which makes search fast.
    Without sample `weights` (N,), the two classes weigh the same.
    """
    if weights is None:
        weights = np.where(positive, 0.5 / max(positive.sum(), 1), 0.5 / max((~positive).sum(), 1))
    bias = 0.5 * np.log((weights[positive].sum() + 1e-9) / (weights[~positive].sum() + 1e-9))
    margin = np.full(len(positive), bias)
    learners = _boost(values, positive, weights, margin, tables[0], rng, _RATE)
    lift = max(-np.quantile(margin[positive], 0.01), 0) if cascade > 0 and len(tables) > 1 and positive.any() else 0
    q = expit(2 * (margin + lift))
    shares, children = [], list[Node | None]()
    for side, weight in enumerate((1 - q, q)):
        sent = np.flatnonzero(weight >= 0.5 - OVERLAP)
        passed = (weights * np.where(weight > 0.5 + OVERLAP, 1, weight))[sent]
        shares.append((passed[positive[sent]].sum() + 1e-6 * side) / (passed.sum() + 1e-6))
        mixed = min(positive[sent].sum(), (~positive[sent]).sum()) >= 30
        if len(tables) > 1 and mixed and (side == 1 or cascade <= 0):
            children.append(grow(values.take(sent, axis=1), positive[sent], tables[1:], rng, cascade - 1, passed))
        else:
            children.append(None)
    return Node(*learners, bias + lift, np.array(shares), (children[0], children[1]))


def adapt(node: Node, values: np.ndarray, positive: np.ndarray, rate: float, rng: np.random.Generator) -> Node:
    """`node`'s tree, with more rounds of boosting on new samples at every node that enough of them reach."""
    if min(positive.sum(), (~positive).sum()) < 10:
        return node
    margin = node.margin(lambda features, _: values[features], np.arange(len(positive)))
    # Bounded, so that the few samples that the old tree gets badly wrong do not take all the weight.
    start = np.clip(margin, -2, 2)
    tuned = start.copy()
    weights = np.where(positive, 1 / positive.sum(), 1 / (~positive).sum())
    added = _boost(values, positive, weights, tuned, max(len(node.votes) // 4, 4), rng, rate * _RATE)
    q = expit(2 * (margin + tuned - start))
    left, right = (
        child and adapt(child, values.compress(sent, axis=1), positive[sent], rate, rng)
        for child, sent in zip(node.children, (q <= 0.5 + OVERLAP, q >= 0.5 - OVERLAP), strict=True)
    )
    features, thresholds, votes = map(
        np.concatenate, zip((node.features, node.thresholds, node.votes), added, strict=True)
    )
    return replace(node, features=features, thresholds=thresholds, votes=votes, children=(left, right))


def _boost(
    values: np.ndarray,
    positive: np.ndarray,
    weights: np.ndarray,
    margin: np.ndarray,
    rounds: int,
    rng: np.random.Generator,
    rate: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Gentle AdaBoost. It adds its votes to `margin`."""
    features, thresholds = np.empty((rounds, QUESTIONS), np.int32), np.empty((rounds, QUESTIONS), np.uint8)
    votes = np.empty((rounds, 2**QUESTIONS), np.float32)
    sign = np.where(positive, 1.0, -1.0)
    draws = min(_SAMPLES_TRIED, len(sign))
    for n in range(rounds):
        boosted = weights * np.exp(np.minimum(-sign * margin, 3))
        boosted /= boosted.sum()
        drawn = np.searchsorted(np.cumsum(boosted)[:-1], (np.arange(draws) + rng.random()) / draws)
        tried = rng.integers(len(values), size=(QUESTIONS, _FEATURES_TRIED))
        cell = _choose_questions(values, drawn, positive, tried, features[n], thresholds[n])
        votes[n] = (
            rate * np.bincount(cell, boosted * sign, 2**QUESTIONS) / (np.bincount(cell, boosted, 2**QUESTIONS) + 0.004)
        )
        margin += votes[n, cell]
    return features, thresholds, votes


@kernel
def _choose_questions(
    values: np.ndarray,
    drawn: np.ndarray,
    positive: np.ndarray,
    tried: np.ndarray,
    features: np.ndarray,
    thresholds: np.ndarray,
) -> np.ndarray:
    """Greedily picks the questions that best separate the drawn samples. Returns every sample's cell."""
    cell = np.zeros(values.shape[1], np.uint8)
    slot, rows = np.empty(len(drawn), np.uint32), np.empty(len(drawn), np.uint32)
    gain = np.empty(BINS, np.float32)
    for question in range(QUESTIONS):
        for n in range(len(drawn)):
            rows[n], slot[n] = drawn[n], (2 * cell[drawn[n]] + positive[drawn[n]]) * BINS
        counts = np.empty((2 << question) * BINS, np.int32)
        best = -1.0
        for feature in tried[question]:
            counts[:] = 0
            row = values[feature]
            for n in range(len(rows)):
                counts[slot[n] + row[rows[n]]] += 1
            for start in range(0, len(counts), BINS):
                running = 0
                for level in range(BINS):
                    running += counts[np.uint32(start + level)]
                    counts[np.uint32(start + level)] = running
            gain[:] = 0
            for start in range(0, len(counts), 2 * BINS):
                no, yes = counts[start : start + BINS], counts[start + BINS : start + 2 * BINS]
                surplus, total = np.float32(yes[-1] - no[-1]), np.float32(yes[-1] + no[-1])
                for level in range(BINS):
                    lead, count = np.float32(yes[level] - no[level]), np.float32(yes[level] + no[level])
                    gain[level] += lead * lead / (count + np.float32(8))
                    gain[level] += (surplus - lead) * (surplus - lead) / (total - count + np.float32(8))
            for level in range(BINS):
                if gain[level] > best:
                    best, features[question], thresholds[question] = gain[level], feature, level
        row, threshold = values[features[question]], thresholds[question]
        for n in range(len(cell)):
            cell[n] |= (row[n] > threshold) << question
    return cell


@kernel
def _vote(values: np.ndarray, thresholds: np.ndarray, votes: np.ndarray) -> np.ndarray:
    total = np.zeros(values.shape[1])
    for table in range(len(votes)):
        for n in range(len(total)):
            cell = 0
            for question in range(QUESTIONS):
                cell |= (values[table * QUESTIONS + question, n] > thresholds[table, question]) << question
            total[n] += votes[table, np.uint32(cell)]
    return total
