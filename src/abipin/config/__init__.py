"""abipin.toml: what is released, and which breaks were intended."""
