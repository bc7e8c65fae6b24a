"""Staging gated files, and getting them to a destination whole and in a safe order."""
