"""The labelled volumes of a training set, kept on disk so that memory does not grow with the number of cases."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from echotrack.cases import Case
from echotrack.errors import InputError
from echotrack.measure.tee_landmarks import Landmarks, in_usual_order
from echotrack.progress import Progress, reporting
from echotrack.recordings import Volumes
from echotrack.tee.image.scans import STEPS_MM, Frame, prepare
from echotrack.threads import thread_map
from echotrack.tracks import LandmarkTrack

Result = TypeVar("Result")

# Of a large training set, each case gives evenly spaced frames: more of one heart teach little.
_VOLUMES_OF_ALL_FRAMES, _FEWEST_PER_CASE = 1600, 3
# What the samples of one round may fill. A tree has two rounds and copies them twice, so training stays within 4 GB.
_ROUND_BYTES = 500 * 2**20
_SAME_POINT_MM = 1.0  # a voxel


@dataclass(frozen=True, eq=False)
class LabelledVolume:
    """One volume. It has no points if its case shows none of the landmarks."""

    case: int
    path: Path
    points: dict[str, np.ndarray]
    towards_ventricle: np.ndarray | None

    def frame(self) -> Frame:
        with self.path.open("rb") as file:
            arrays = [np.load(file) for _ in range(2 * len(STEPS_MM))]
        return Frame(tuple(arrays[: len(STEPS_MM)]), tuple(arrays[len(STEPS_MM) :]))


def cache_volumes(
    cases: Sequence[Case[Volumes, LandmarkTrack]], folder: Path, threads: int | None, progress: Progress
) -> list[LabelledVolume]:
    per_case = max(_VOLUMES_OF_ALL_FRAMES // len(cases), _FEWEST_PER_CASE)

    def write(number: int) -> list[LabelledVolume]:
        volumes, track = cases[number].load()
        labels = Landmarks.of(track)
        known = np.isfinite(labels.points[..., 0])
        rows = np.flatnonzero(known.any(axis=1)) if track.is_filled("position").any() else np.arange(len(known))[:2]
        rows = rows[np.unique(np.linspace(0, len(rows), min(len(rows), per_case), endpoint=False).astype(int))]
        indices = labels.frames[rows] - volumes.first_frame
        if not np.all((indices >= 0) & (indices < len(volumes.frames))):
            raise InputError(f"A track of {cases[number].subject} labels a frame that its recording does not have.")
        if len(rows) == 0:
            return []
        scan = prepare(replace(volumes, frames=np.array([volumes.frames[int(t)] for t in indices]), times_s=None))
        towards = track.findings.get("towards_ventricle_ras")
        towards = None if towards is None else np.linalg.solve(scan.scan_to_ras[:, :3], towards)
        written = []
        for row, frame in zip(rows, scan.frames, strict=True):
            points = scan.from_ras(labels.points[row])
            if known[row].any() and not frame.in_sector(points).any():
                continue  # nothing can be learnt from labels where there is no image
            _refuse_coincident(labels.names, points, f"frame {labels.frames[row]} of {cases[number].subject}")
            named = {name: points[n] for n, name in enumerate(labels.names) if known[row, n]}
            written.append(LabelledVolume(number, folder / f"{number}-{row}", named, towards))
            with written[-1].path.open("wb") as file:
                for array in (*frame.levels, *frame.inside):
                    np.save(file, array)
        return written

    batches = reporting(thread_map(write, range(len(cases)), threads), len(cases), "Reading cases", progress)
    return [volume for batch in batches for volume in batch]


def _refuse_coincident(names: list[str], points: np.ndarray, where: str) -> None:
    together = np.argwhere(np.triu(np.linalg.norm(points[:, None] - points, axis=-1) < _SAME_POINT_MM, 1))
    if len(together):
        first, second = (names[n] for n in together[0])
        raise InputError(f"On {where}, {first} and {second} lie on the same spot; correct that track, or leave it out.")


def landmark_names(volumes: Sequence[LabelledVolume]) -> list[str]:
    names = in_usual_order(list(dict.fromkeys(name for volume in volumes for name in volume.points)))
    if not names:
        raise InputError("No case has a landmark within its sector; training needs tracks with positions.")
    if not any(len(volume.points) == len(names) for volume in volumes):
        raise InputError(f"No frame has all of the landmarks {', '.join(names)}; give every case the same names.")
    return names


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The volumes with their true points and poses, which are NaN where a volume shows no landmarks."""

    volumes: Sequence[LabelledVolume]
    points: np.ndarray
    poses: np.ndarray
    seed: int
    threads: int | None
    progress: Progress

    def rounds(self, tables: tuple[int, ...]) -> tuple[int, ...]:
        """A tree's sizes, cut down for a small training set, which a large tree would only learn by heart."""
        share = np.clip(np.sqrt(len(self.volumes) / 400), 0.2, 1)
        return tuple(max(round(share * count), min(count, 6)) for count in tables)

    def one_of_each_case(self) -> "TrainingSet":
        cases = np.array([volume.case for volume in self.volumes])
        rows = np.unique(cases, return_index=True)[1]
        return replace(self, volumes=[self.volumes[n] for n in rows], points=self.points[rows], poses=self.poses[rows])

    def each(
        self,
        stage: str,
        work: Callable[[Frame, np.ndarray, np.ndarray, np.random.Generator], Result],
        *,
        least: int = 1,
        bytes_each: int = 1,
        empty_too: bool = False,
    ) -> Iterator[Result]:
        """`work(frame, points, pose, rng)` on the volumes: repeated to make `least` calls. If results of `bytes_each`
        would not fit in memory, on a random draw of them."""
        key = [self.seed, *stage.encode()]
        usable = np.flatnonzero(np.isfinite(self.points[:, 0, 0]) | empty_too)
        chosen = np.resize(
            np.random.default_rng(key).permutation(usable),
            np.clip(len(usable), least, max(_ROUND_BYTES // bytes_each, least)),
        )

        def call(turn: int) -> Result:
            n = chosen[turn]
            return work(self.volumes[n].frame(), self.points[n], self.poses[n], np.random.default_rng([*key, turn + 1]))

        return reporting(thread_map(call, range(len(chosen)), self.threads), len(chosen), stage, self.progress)
