"""What spans the stages: releasing, repairing and patching."""
