"""Reading what a Cython module imports from its machine code, without running it."""
