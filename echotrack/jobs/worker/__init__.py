"""The process that tracks for Slicer, and Slicer's side of it."""
