"""Getting wheels, and making conda packages of them or of their source."""
