"""Rebuilds the classifier of beating regions, after the finder: python Resources/Models/beat_model.py DATA_FOLDER"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from beat_scenes import beating_clip
from finder_scenes import SIZE, Scene, read_stills
from scipy.optimize import minimize
from scipy.special import expit

from echotrack.fetal.finder import beat_classifier
from echotrack.fetal.finder.picture import apart, close_look
from echotrack.fetal.finder.pulse import Region, beating_regions
from echotrack.fetal.image.clip import Clip
from echotrack.fetal.image.working_frames import Reduction
from echotrack.progress import silent
from echotrack.recordings import Cine

SEED, CLIPS = 2017, 500
KNOTS = (3, 25, 50, 75, 95)  # percentiles of each trait, with hearts and the rest weighed evenly
SMOOTHNESS = 0.5  # the penalty on the squared step between neighbouring knots
WHOLE_PICTURE = np.array([(0, 0), (SIZE - 1, 0), (SIZE - 1, SIZE - 1), (0, SIZE - 1)], dtype=float)

Example = tuple[Region, np.ndarray, bool]  # with its middle frame, and whether it is a heart


def examples(hearts: list[Scene], others: list[Scene], count: int, seed: int) -> Iterator[Example]:
    for index in range(count):
        frames, scene = beating_clip(np.random.default_rng([seed, index]), hearts, others)
        cine = Cine(frames=frames)
        clip = Clip.of(cine, Reduction.within(WHOLE_PICTURE, cine, frames[::16]), 1, silent)
        for region in beating_regions(clip, 1):
            distance = apart(region.place, np.array([scene.centre.real, scene.centre.imag, 0, scene.radius]))
            if not scene.has_heart or not 0.8 < distance < 2:  # a heart's rim is neither
                yield region, clip.frames[region.middle], bool(scene.has_heart and distance <= 0.8)


def fitted(known: list[Example]) -> dict[str, tuple[list[float], list[float]]]:
    """Logistic regression on each trait's linear spline."""
    values = np.array([beat_classifier.traits(region, close_look(frame, region.place)) for region, frame, _ in known])
    signs = np.array([1 if is_heart else -1 for *_, is_heart in known])
    even = np.where(signs > 0, np.mean(signs < 0), np.mean(signs > 0))
    knots = np.percentile(values, KNOTS, axis=0, weights=even, method="inverted_cdf").T.round(3)
    design = np.column_stack(
        [np.interp(column, at, one) for column, at in zip(values.T, knots, strict=True) for one in np.eye(len(KNOTS))]
    )
    steps = np.kron(np.eye(len(knots)), np.diff(np.eye(len(KNOTS)), axis=0))
    penalty = SMOOTHNESS * steps.T @ steps + 1e-3 * np.eye(design.shape[1])

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        margins = signs * (design @ weights)
        slope = penalty @ weights - design.T @ (signs * expit(-margins))
        return np.logaddexp(0, -margins).sum() + weights @ penalty @ weights / 2, slope

    terms = minimize(loss, np.zeros(design.shape[1]), jac=True, method="L-BFGS-B").x.reshape(knots.shape).round(2)
    return dict(zip(beat_classifier.TRAITS, zip(knots.tolist(), terms.tolist(), strict=True), strict=True))


def save(terms: dict[str, tuple[list[float], list[float]]]) -> None:
    lines = ",\n".join(f"  {json.dumps(name)}: {json.dumps(term)}" for name, term in terms.items())
    beat_classifier.PATH.write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")


if __name__ == "__main__":
    save(fitted(list(examples(*read_stills(Path(sys.argv[1]), "training"), CLIPS, SEED))))
