"""Where packages are listed: indexes, channels and refs, and the catalogue of releases."""
