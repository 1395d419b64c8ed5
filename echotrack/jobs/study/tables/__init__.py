"""The tables that a study hands to statistics software."""
