import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from parser_inputs import NAMES, read_or_refuse, well_formed

from echotrack import InputError
from echotrack.io import models
from echotrack.io.models import ModelFile, read_model

TOKENS = st.sampled_from([b"", b"-1", b"0", b"1e999", b"nan", b"99999999999", b'"', b"\n", b",", b" ", b"\xff\xff"])
EDITS = st.lists(
    st.tuples(st.integers(0, 700), st.integers(0, 4), TOKENS | st.binary(max_size=4)), min_size=1, max_size=3
)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parsers")
    return folder, well_formed(folder)


@pytest.mark.parametrize("name", NAMES)
@given(edits=EDITS)
def test_a_damaged_file_is_read_or_refused_and_never_crashes(files, name, edits):
    folder, contents = files
    assert read_or_refuse(folder / name, contents[name])
    content = bytearray(contents[name])
    for place, length, replacement in edits:
        start = place % len(contents[name])
        content[start : start + length] = replacement
    read_or_refuse(folder / name, bytes(content))


class Trap:
    def __reduce__(self):
        return pytest.fail, ("loading a model ran code",)


def test_loading_a_model_runs_no_code(tmp_path):
    np.savez(tmp_path / "a.npz", metadata=np.array([Trap()]))
    with pytest.raises(InputError, match="not a model"):
        read_model("tee", tmp_path / "a.npz")


def test_a_model_of_the_other_kind_a_newer_format_or_too_large_is_refused(tmp_path, monkeypatch):
    path = tmp_path / "a.npz"
    ModelFile("tee", {}, {"tree": np.zeros(1000)}).save(path)
    with pytest.raises(InputError, match="is a tee model; give a fetal model"):
        read_model("fetal", path)
    monkeypatch.setattr(models, "FORMAT_VERSION", 0)
    with pytest.raises(InputError, match=r"newer format.*upgrade"):
        read_model("tee", path)
    monkeypatch.setattr(models, "MAX_MODEL_BYTES", 4000)
    with pytest.raises(InputError, match="over the limit"):
        read_model("tee", path)
