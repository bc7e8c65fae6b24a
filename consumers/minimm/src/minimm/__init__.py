"""A device buffer in the style of rmm."""
