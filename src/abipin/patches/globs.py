"""The language's globs: fnmatch's, plus `?( *)` for "nothing, or a space and any text"."""

import fnmatch
import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from abipin.patches.rules import ClauseError

Matcher = Callable[[str], object]

OPTIONAL_TAIL = "?( *)"
MAX_OPTIONAL_TAILS = 4  # each one multiplies the time that a failing match can take

_LITERAL = re.compile(r"[^*?\[]*")
_BUCKET_WIDTH = 4


def listed(value: Any) -> list[Any]:
    """The value as a list, where a single value stands for a list of one."""
    return value if isinstance(value, list) else [value]


def globs_of(value: Any) -> list[str]:
    """A condition's value, be it one glob or a list, as a list."""
    return [str(item) for item in listed(value)]


@functools.cache
def literal_prefix(glob: str) -> str:
    """The text with which every match starts."""
    return glob[: _LITERAL.match(glob).end()]  # type: ignore[union-attr]


@functools.cache
def matcher(glob: str) -> Matcher:
    """A test for the glob. Plain shapes avoid compiling a regular expression, which is slow."""
    prefix = literal_prefix(glob)
    rest = glob[len(prefix) :]
    if not rest:
        return glob.__eq__
    if rest == "*":
        return lambda text: text.startswith(prefix)
    if rest == OPTIONAL_TAIL:
        spaced = prefix + " "
        return lambda text: text == prefix or text.startswith(spaced)
    if glob.count(OPTIONAL_TAIL) > MAX_OPTIONAL_TAILS:
        raise ClauseError(f"more than {MAX_OPTIONAL_TAILS} '{OPTIONAL_TAIL}' in a glob; use fewer")
    return lambda text: text.startswith(prefix) and _expression(rest).fullmatch(text, len(prefix))


def any_matcher(globs: list[str]) -> Matcher:
    """The function that tells whether a text matches any of the globs."""
    if len(globs) == 1:
        return matcher(globs[0])
    literals = {glob for glob in globs if literal_prefix(glob) == glob}
    others = [matcher(glob) for glob in globs if glob not in literals]
    return lambda text: text in literals or any(matches(text) for matches in others)


@functools.cache
def _expression(glob: str) -> re.Pattern[str]:
    pieces = (fnmatch.translate(piece)[:-2] for piece in glob.split(OPTIONAL_TAIL))  # less \Z
    return re.compile("(?s: .*)?".join(pieces))


class GlobIndex(dict[str, tuple[int, ...]]):
    """Numbered globs. `index[text]` gives the numbers of those that match, and is remembered."""

    def __init__(self, numbered: Iterable[tuple[str, int]]) -> None:
        self._literals: dict[str, tuple[int, ...]] = defaultdict(tuple)
        self._buckets: dict[str, list[tuple[Matcher, int]]] = defaultdict(list)
        prefixes = defaultdict(set)
        for glob, number in numbered:
            prefix = literal_prefix(glob)
            if prefix == glob:
                self._literals[glob] += (number,)
            else:
                self._buckets[prefix[:_BUCKET_WIDTH]].append((matcher(glob), number))
                prefixes[prefix[:1]].add(prefix)
        self._widths = sorted({len(key) for key in self._buckets})
        # By first character. A glob that starts with a wildcard is under "", and under all others.
        self._fallback = tuple(prefixes.get("", ()))
        self._prefixes = {first: (*each, *self._fallback) for first, each in prefixes.items()}

    def __missing__(self, text: str) -> tuple[int, ...]:
        found = self[text] = self.search(text)
        return found

    def search(self, text: str) -> tuple[int, ...]:
        """The numbers of the globs that match, without remembering a text that never repeats."""
        found = self._literals.get(text, ())
        if text.startswith(self._prefixes.get(text[:1], self._fallback)):
            for width in self._widths:
                for matches, number in self._buckets.get(text[:width], ()):
                    if matches(text):
                        found += (number,)
        return found
