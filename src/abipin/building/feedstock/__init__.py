"""A conda-forge feedstock's recipe: what it exports, and the edit that makes that the promise."""
