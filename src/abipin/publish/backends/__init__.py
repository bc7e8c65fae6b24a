"""The kinds of index and channel that a release can go to."""
