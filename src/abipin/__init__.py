"""Release automation for Cython providers, with pins read off the binaries."""
