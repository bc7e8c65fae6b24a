"""The files that `init` writes for a new project."""
