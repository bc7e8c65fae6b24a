"""The network, as the user's pip and conda settings describe it."""
