"""Finds the root and its landmarks in one volume."""
