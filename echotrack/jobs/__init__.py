"""Whole pieces of work: one recording, a cohort, a review, the worker process."""
