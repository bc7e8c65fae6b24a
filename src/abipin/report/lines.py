"""Text for a terminal, which the command line colours and prints."""

from typing import NamedTuple


class TextLine(NamedTuple):
    """One line, with the verdict, status or severity that gives it its colour."""

    text: str = ""
    state: str = ""
