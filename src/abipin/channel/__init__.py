"""Conda repodata: reading, patching, indexing and solving it."""
