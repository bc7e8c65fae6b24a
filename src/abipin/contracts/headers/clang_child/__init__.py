"""Reads headers with libclang. The front end's own Python runs this package, and has no abipin."""
