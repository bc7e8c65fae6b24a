"""From a ref to a wheel or conda package on disk."""
