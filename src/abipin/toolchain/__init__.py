"""Pythons, environments, compilers and headers, from the machine or from packages."""
