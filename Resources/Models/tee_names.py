"""Rebuilds echotrack/models/tee_names.npz from phantoms alone: `python Resources/Models/tee_names.py`."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax
from tee_subjects import SEEDS, exported, subject

from echotrack.io.models import ModelFile
from echotrack.tee.contours import naming
from echotrack.tee.detection.shapes import axes
from echotrack.tee.image.scans import prepare

SUBJECTS, JITTER_MM, RIDGE = SEEDS[:500], 1.5, 0.3


def examples(seed: int) -> list[np.ndarray]:
    """The surroundings of the true hinges, a little off. The first order is the right one."""
    rng = np.random.default_rng([seed, 5])
    simulation = subject(seed)
    if np.isnan(simulation.hinges).any():
        return []
    scan = prepare(exported(simulation, rng).volumes)
    hinges, aorta = scan.from_ras(simulation.hinges[0]), scan.from_ras(simulation.wall[0, -1]).mean(axis=0)
    side = np.sign(axes(hinges, 1.0)[:, 2] @ (aorta - hinges[0]))
    return [naming.surroundings(scan.frames[0], hinges + rng.normal(0, JITTER_MM, (3, 3)), side) for _ in range(2)]


def main() -> None:
    views = np.array([one for seed in SUBJECTS for one in examples(seed)], np.float32)

    def loss(template: np.ndarray) -> tuple[float, np.ndarray]:
        log_chances = log_softmax(views @ template.astype(np.float32), axis=1)
        misses = np.exp(log_chances) - np.eye(6, dtype=np.float32)[0]
        gradient = np.tensordot(misses, views, 2) / len(views) + RIDGE * template
        return RIDGE / 2 * template @ template - log_chances[:, 0].mean(), gradient

    template = minimize(loss, np.zeros(views.shape[-1]), jac=True, method="L-BFGS-B", options={"maxiter": 40}).x
    words = {"trained_on": f"{len(SUBJECTS)} simulated volumes, and no patient's scan."}
    ModelFile("tee names", words, {"template": template.astype(np.float32)}).save(naming.FILE)


if __name__ == "__main__":
    main()
