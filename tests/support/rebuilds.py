"""A package that only its hash tells from another."""


def redated(package):
    """The bytes of a .conda file with another time in its first zip header, and the same size."""
    return package[:10] + b"\x01" + package[11:]
