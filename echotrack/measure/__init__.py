"""Measurements from a track."""
