"""Judging a provider's dependents in a channel, and tightening their pins."""
