"""Small pieces of sentences that many messages share."""

from collections.abc import Sequence


def counted(number: int, noun: str) -> str:
    """The number with its noun: "1 file", "2,000 files"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some_of(names: Sequence[str], limit: int = 4, separator: str = ", ") -> str:
    """The first few names, and how many more there are."""
    return separator.join(names[:limit]) + "".join(f" {rest}" for rest in and_more(names, limit))


def and_more(items: Sequence[object], limit: int, noun: str = "") -> list[str]:
    """The line that ends a list cut at `limit`; no line if it is whole."""
    return [f"and {len(items) - limit:,} more {noun}".rstrip()] if len(items) > limit else []


def sentence(phrase: str) -> str:
    """The phrase with a capital and a full stop."""
    return f"{phrase[:1].upper()}{phrase[1:].rstrip('.')}." if phrase else ""
