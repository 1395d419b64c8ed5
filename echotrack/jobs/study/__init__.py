"""A study: its recordings, their review and its tables."""

from echotrack.jobs.study.study import Study

__all__ = ["Study"]
