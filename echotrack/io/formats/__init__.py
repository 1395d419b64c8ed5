"""One reader for each format of recording."""
