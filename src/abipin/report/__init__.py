"""Showing results to people: on a terminal, in a pull request, as a page."""
