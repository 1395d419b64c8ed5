"""Model files: flat arrays and JSON metadata in one `.npz`, with no pickle."""

import hashlib
import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from echotrack.atomic import PathLike, replacing
from echotrack.errors import FileError
from echotrack.io.limits import MAX_MODEL_BYTES, decoding

FORMAT_VERSION = 1
BUNDLED = Path(__file__).parent.parent / "models"


@dataclass(frozen=True, eq=False)
class ModelFile:
    """`metadata` holds `name`, `trained_on` and `unchecked` (sentences for users) and the method's `parameters`."""

    kind: str  # "fetal" or "tee"
    metadata: Mapping[str, Any]
    arrays: Mapping[str, np.ndarray]

    @cached_property
    def sha256(self) -> str:
        digest = hashlib.sha256(json.dumps(self.metadata, sort_keys=True).encode())
        for name in sorted(self.arrays):
            digest.update(name.encode() + self.arrays[name].tobytes())
        return digest.hexdigest()

    def save(self, path: PathLike) -> None:
        header = json.dumps({**self.metadata, "kind": self.kind, "format_version": FORMAT_VERSION})
        with replacing(path) as temporary, temporary.open("wb") as file:
            arrays: dict[str, Any] = {"metadata": np.array(header), **self.arrays}
            np.savez_compressed(file, **arrays)


def read_model(kind: str, path: PathLike | None = None) -> ModelFile:
    """The model at `path`, or the bundled one."""
    return _bundled(kind) if path is None else _read(kind, path)


@cache
def _bundled(kind: str) -> ModelFile:
    return _read(kind, BUNDLED / f"{kind}.npz")


def _read(kind: str, path: PathLike) -> ModelFile:
    with decoding(Path(path), "is damaged or not a model; give a model that EchoTrack trained."):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_MODEL_BYTES:
                raise FileError(path, f"is over the limit of {MAX_MODEL_BYTES // 2**30} GiB for a model; check it.")
        with np.load(path, allow_pickle=False) as loaded:
            arrays = dict(loaded)
        arrays.pop("allow_pickle", None)  # under NumPy before 2.2, 0.1.0 stored this option as an array
        metadata = json.loads(str(arrays.pop("metadata")))
        found_kind, version = metadata.pop("kind"), int(metadata.pop("format_version"))
    if version > FORMAT_VERSION:
        raise FileError(path, f"is a model of a newer format ({version}); upgrade EchoTrack to use it.")
    if found_kind != kind:
        raise FileError(path, f"is a {found_kind} model; give a {kind} model.")
    return ModelFile(kind, metadata, arrays)
