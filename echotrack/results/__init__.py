"""A result: its tables and its summary, in memory and on disk."""
