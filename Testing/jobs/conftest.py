import os

import pytest
from studies import StandInTracker, World, run_in_process

import echotrack
from echotrack.jobs import runners


@pytest.fixture
def world(tmp_path, monkeypatch):
    """A study of tiny clips, whose stand-in tracker takes a millisecond."""
    monkeypatch.setattr(echotrack.fetal, "Tracker", StandInTracker)
    monkeypatch.setattr(runners, "run_locally", run_in_process)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    return World(tmp_path / "home")
