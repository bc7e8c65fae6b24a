"""Wheels, conda packages and installed distributions, and what is in them."""
