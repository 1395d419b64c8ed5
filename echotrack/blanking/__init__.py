"""Decides which pixels of a cine may leave it, in a report or a dataset: the scan, less any text on it."""
