"""Traces the blood's edge around the root: the annulus, and the levels below and above it."""
