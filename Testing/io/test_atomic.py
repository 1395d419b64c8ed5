import os

import pytest

from echotrack import atomic

SHARING_VIOLATION = 32


def refuse_renames(monkeypatch, times, winerror):
    """As Windows does while another program holds the file. Gives the attempts that were made."""
    attempts, replace = [], os.replace

    def refusing(source, target):
        attempts.append(target)
        if len(attempts) > times:
            return replace(source, target)
        error = PermissionError("in use")
        error.winerror = winerror
        raise error

    monkeypatch.setattr(os, "replace", refusing)
    monkeypatch.setattr(atomic.time, "sleep", lambda seconds: None)
    return attempts


def test_a_file_that_is_held_for_a_moment_is_replaced(tmp_path, monkeypatch):
    (tmp_path / "a").write_bytes(b"old")
    refuse_renames(monkeypatch, 2, SHARING_VIOLATION)
    atomic.write_files(tmp_path, {"a": b"new"})
    assert (tmp_path / "a").read_bytes() == b"new"


@pytest.mark.parametrize(("winerror", "is_retried"), [(SHARING_VIOLATION, True), (None, False)])
def test_a_lasting_refusal_is_raised_and_leaves_what_was_there(tmp_path, monkeypatch, winerror, is_retried):
    (tmp_path / "a").write_bytes(b"old")
    attempts = refuse_renames(monkeypatch, 100, winerror)
    with pytest.raises(PermissionError):
        atomic.write_files(tmp_path, {"a": b"new"})
    assert (len(attempts) > 1) == is_retried
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a": b"old"}
