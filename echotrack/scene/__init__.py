"""Recordings and tracks as nodes of Slicer's scene. Nothing here uses Qt."""
