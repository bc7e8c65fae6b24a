"""The checks that a release has to pass. One file a gate; `run.gate` runs them all."""
