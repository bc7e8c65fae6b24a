"""Finding the pairs in an installed environment that do not fit, and how to fix them."""
