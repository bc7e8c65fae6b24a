"""One consumer against a provider's releases: `check` and `pins --for`."""
