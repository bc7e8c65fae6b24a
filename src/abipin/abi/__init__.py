"""The binary contract between Cython modules: what providers offer and consumers need."""
