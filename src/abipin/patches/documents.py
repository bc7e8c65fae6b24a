"""YAML as PyYAML reads it, with line numbers and limits, and without duplicate keys.

Values are built from the parser's events: its own composer is slower, lets the last duplicate key
win, and overflows the stack on deep nesting.
"""

import functools
from collections.abc import Iterator
from typing import Any

import yaml

from abipin.errors import FileError

MAX_DEPTH = 20
MAX_VALUES = 200_000  # in one file, with aliases expanded
MAX_CHARACTERS = 16 << 20  # likewise
MAX_SCALAR_CHARACTERS = 4_000

_FastLoader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAG = "tag:yaml.org,2002:"
_RESOLVER = yaml.resolver.Resolver()
_MERGE = object()


class Table(dict[Any, Any]):
    """A mapping that knows the line of each key."""

    __slots__ = ("lines",)
    lines: dict[Any, int]


def read_documents(text: str, source: str) -> list[tuple[int, Any]]:
    """Read each document that is not empty, with its first line."""
    try:
        # The C parser takes tabs in places where conda-forge's pure Python one does not.
        loader = yaml.SafeLoader(text) if "\t" in text else _FastLoader(text)
        return list(_DocumentReader(loader, source).documents())
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, source) from None
    except yaml.reader.ReaderError as error:
        found = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line = text.count("\n", 0, found.start() if found else error.position) + 1
        raise FileError(source, line, "holds a control character; remove it") from None


def _syntax_error(error: yaml.MarkedYAMLError, text: str, source: str) -> FileError:
    lines = text.rstrip("\n").split("\n")
    number = min(error.problem_mark.line + 1 if error.problem_mark else 1, len(lines))
    if "\t" in lines[number - 1]:
        return FileError(source, number, "YAML does not allow this tab; use spaces")
    return FileError(source, number, f"not valid YAML ({error.problem}); fix the line")


class _DocumentReader:
    def __init__(self, loader: Any, source: str) -> None:
        self._next = loader.get_event
        self._source = source
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._values = 0
        self._characters = 0

    def documents(self) -> Iterator[tuple[int, Any]]:
        while type(event := self._next()) is not yaml.StreamEndEvent:
            if type(event) is yaml.DocumentStartEvent:
                self._anchors.clear()
                first = self._next()
                if (document := self._value(first, 0)) is not None:
                    yield first.start_mark.line + 1, document

    def _value(self, event: Any, depth: int) -> Any:
        kind = type(event)
        values, characters = self._values, self._characters
        self._values += 1
        if kind is yaml.ScalarEvent:
            self._characters += len(event.value)
            value = self._scalar(event)
        elif kind is yaml.AliasEvent:
            return self._alias(event)
        elif depth > MAX_DEPTH:
            raise self._error(event, f"nested deeper than the limit of {MAX_DEPTH}; flatten it")
        elif event.tag not in (None, "!", _TAG + "map", _TAG + "seq"):
            raise self._error(event, f"the tag {event.tag} has no use in a rule; remove it")
        elif kind is yaml.MappingStartEvent:
            value = self._table(depth + 1)
        else:
            value = self._list(depth + 1)
        if self._values > MAX_VALUES:
            raise self._error(
                event, f"more than the limit of {MAX_VALUES:,} values; split the file"
            )
        if event.anchor:
            if event.anchor in self._anchors:
                raise self._error(event, f"the anchor &{event.anchor} is set twice; rename one")
            size = (self._values - values, self._characters - characters)
            self._anchors[event.anchor] = (value, *size)
        return value

    def _scalar(self, event: Any) -> Any:
        if len(event.value) > MAX_SCALAR_CHARACTERS:
            limit = f"{MAX_SCALAR_CHARACTERS:,} characters"
            raise self._error(event, f"a value is longer than the limit of {limit}; shorten it")
        try:
            return _typed(event.value, event.tag, event.implicit)
        except (yaml.YAMLError, ValueError, LookupError, AttributeError, OverflowError):
            raise self._error(event, f"YAML cannot read {event.value!r}; quote it") from None

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise self._error(
                event, f"YAML reads *{event.anchor} as an unknown alias; quote a glob"
            )
        value, values, characters = self._anchors[event.anchor]
        self._values += values
        self._characters += characters
        if self._values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            raise self._error(event, "aliases expand beyond the limit; write the values out")
        if _depth(value) > MAX_DEPTH:
            raise self._error(event, f"aliases nest deeper than the limit of {MAX_DEPTH}")
        return value

    def _list(self, depth: int) -> list[Any]:
        items = []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            items.append(self._value(event, depth))
        return items

    def _table(self, depth: int) -> Table:
        table = Table()
        lines = table.lines = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key = self._value(event, depth)
            if isinstance(key, list | dict):
                raise self._error(event, "a key must be plain text; quote it")
            if key in table:
                name = "<<" if key is _MERGE else key
                raise self._error(event, f"the key '{name}' repeats line {lines[key]}; keep one")
            table[key] = self._value(self._next(), depth)
            lines[key] = event.start_mark.line + 1
        return self._merged(table) if _MERGE in table else table

    def _merged(self, table: Table) -> Table:
        """The table with `<<` merged in, in PyYAML's key order, which orders the conditions."""
        bases, line = table.pop(_MERGE), table.lines.pop(_MERGE)
        merged = Table()
        merged.lines = {}
        for base in (*reversed(bases if isinstance(bases, list) else [bases]), table):
            if not isinstance(base, Table):
                raise FileError(self._source, line, "'<<' needs a mapping or a list of mappings")
            merged.update(base)
            merged.lines.update(base.lines)
        return merged

    def _error(self, event: Any, problem: str) -> FileError:
        return FileError(self._source, event.start_mark.line + 1, problem)


@functools.lru_cache(maxsize=1 << 14)
def _typed(text: str, tag: str | None, implicit: tuple[bool, bool]) -> Any:
    if tag in (None, "!"):
        tag = _RESOLVER.resolve(yaml.ScalarNode, text, implicit)
    if tag == _TAG + "str":
        return text
    if tag == _TAG + "merge":
        return _MERGE
    return yaml.constructor.SafeConstructor().construct_document(yaml.ScalarNode(str(tag), text))


def _depth(value: Any) -> int:
    if not isinstance(value, list | dict):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)
