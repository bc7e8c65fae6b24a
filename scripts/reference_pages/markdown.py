"""The few pieces of Markdown that the pages are made of."""

from collections.abc import Iterable, Sequence


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A table, or nothing if there are no rows."""
    lines = [" | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in row) for row in rows]
    head = [f"| {' | '.join(header)} |", "|---" * len(header) + "|"]
    return "\n".join([*head, *(f"| {line} |" for line in lines)]) if lines else ""


def paragraphs(*texts: str) -> str:
    """The texts that are not empty, with a blank line between them."""
    return "\n\n".join(text.strip() for text in texts if text.strip())


def link(text: str, heading: str, page: str = "") -> str:
    """A link to a heading of plain words."""
    return f"[{text}]({page}#{heading.lower().replace(' ', '-')})"


def either(words: Sequence[str]) -> str:
    """As in "a, b or c"."""
    return " or ".join(filter(None, (", ".join(words[:-1]), words[-1])))
