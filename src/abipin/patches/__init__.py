"""conda-forge's repodata patch language, and an engine for it."""
