"""Small pieces of sentences that many messages share."""

import re
from collections.abc import Iterable, Sequence

_URL_SECRET = re.compile(
    r"(?P<before>(?:://|https?:/)(?=[^/\s\"]+@)|/t/(?=[\w-]{16,}/)|"
    r"[?&;](?i:[\w-]*(?:signature|token|credential|key|secret|password)|sig)=)"
    r"(?:(?:(?<=://)|(?<=:/))[^/\s\"]+(?=@)|(?<=/t/)[\w-]+|(?<==)[^&\s\"'<>\\]+)"
)
_TERM = r"[<>=!~]=?=?\w+(?:[.+!][\w*]+)*"
_TERMS = re.compile(rf"{_TERM}(?:,{_TERM})+")


def counted(number: int, noun: str) -> str:
    """The number with its noun: "1 file", "2,000 files"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def megabytes(size: int) -> str:
    """A number of bytes as "1.2 MB" or "340 MB"."""
    return f"{size / 1e6:,.{int(size < 1e7)}f} MB"


def some_of(names: Sequence[str], limit: int = 4, separator: str = ", ") -> str:
    """The first few names, and how many more there are."""
    return separator.join(names[:limit]) + "".join(f" {rest}" for rest in and_more(names, limit))


def and_more(items: Sequence[object], limit: int, noun: str = "") -> list[str]:
    """The line that ends a list cut at `limit`; no line if it is whole."""
    return [f"and {len(items) - limit:,} more {noun}".rstrip()] if len(items) > limit else []


def sentence(phrase: str) -> str:
    """The phrase with a capital and a full stop."""
    return _stopped(phrase[:1].upper() + phrase[1:])


def with_fix(cause: str, fix: str) -> str:
    """A cause and its fix as two sentences. The cause keeps its case, as a name may start it."""
    return f"{_stopped(cause)} {sentence(fix)}".strip()


def as_fix(advice: str, *otherwise: str) -> str:
    """A finding's advice, and the other ways out, as the end of an error's one line."""
    ways = (advice[:1].lower() + advice[1:].rstrip("."), *otherwise)
    return ", or ".join(filter(None, ways))


def _stopped(phrase: str) -> str:
    return f"{phrase.rstrip('.')}." if phrase and not phrase.endswith("?") else phrase


def floor_first(text: str) -> str:
    """The text with each range as people write it: `>=1,<2` where packaging gives `<2,>=1`."""

    def place(term: str) -> tuple[bool, bool]:
        return term.startswith("!"), term.startswith("<")

    return _TERMS.sub(lambda found: ",".join(sorted(found[0].split(","), key=place)), text)


def one_line(text: str) -> str:
    """The text with spaces in place of its line breaks."""
    return " ".join(text.splitlines())


def suggest(word: str, known: Iterable[str], otherwise: str = "") -> str:
    """The fix for a misspelt word: the nearest known one, or else `otherwise`, or all of them."""
    import difflib

    choices = sorted(known)
    if close := difflib.get_close_matches(word.lower(), choices, 1, 0.5 if otherwise else 0.6):
        return f"did you mean '{close[0]}'?"
    return otherwise or f"use one of {', '.join(choices)}"


def backticks(text: str, least: int = 1) -> str:
    """A run of backticks that nothing in `text` can close, for Markdown."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def fenced(lines: Iterable[str], language: str = "text") -> str:
    """The lines as a Markdown code block."""
    body = "\n".join(map(one_line, lines))
    return f"{backticks(body, 3)}{language}\n{body}\n{backticks(body, 3)}"


def without_logins(text: str) -> str:
    """The text with the login, the token and the signature of each URL replaced by stars."""
    return _URL_SECRET.sub(lambda found: f"{found['before']}***", text)


def under(emulator: str | None) -> str:
    """What follows the name of a cell that was emulated."""
    return f", under {emulator}" if emulator else ""


def readable(symbol: str) -> str:
    """A C++ or Rust name as its source spells it; any other as it is."""
    if not symbol.startswith(("_Z", "?", "_R")):
        return symbol
    import pycxxfilt

    try:
        return pycxxfilt.demangle(symbol) or symbol
    except ValueError:
        return symbol
