"""Whose need it is: among one provider's releases, or among an environment's packages."""
