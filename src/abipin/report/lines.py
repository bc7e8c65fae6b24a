"""Text for a terminal, which the command line colours and prints."""

from typing import NamedTuple


class TextLine(NamedTuple):
    """One line, with the verdict, status or severity that gives it its colour."""

    text: str = ""
    state: str = ""


def of_contracts(are_chosen: bool) -> str:
    """What limits a verdict that `--contract` has narrowed."""
    return " under the chosen contracts" if are_chosen else ""
