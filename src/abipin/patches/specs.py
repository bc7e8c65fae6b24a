"""What conda makes of a dependency entry."""

import re

_NAME = re.compile(r"\s*(?:[^\s\[]*::)?([^\s=<>!~\[]*)")


def name_of(entry: str) -> str:
    """The package that an entry names, with or without a space before its version."""
    match = _NAME.match(entry)
    return match[1] if match else ""
