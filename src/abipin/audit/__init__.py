"""Judging the dependents of a provider, in a channel or an environment, and mending their pins."""
