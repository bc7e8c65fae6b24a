"""Laying out a rule as the yamllint settings of conda-forge's repodata patches want it."""

import math
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import yaml

_COMMENT_COLUMNS = 100
_MAX_COLUMNS = 120  # their limit
_EXCUSE_LENGTH = "# yamllint disable-line rule:line-length\n"


class _Dumper(yaml.SafeDumper):
    """Indents a list under its key, and keeps each value on one line."""

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, style if value.isprintable() else '"')


def rule_text(document: Mapping[str, Any], comments: Iterable[str]) -> str:
    """The rule as YAML, below its comments."""
    body = yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=math.inf)
    lines = [comment(line) for text in comments for line in _wrapped(text)]
    return "".join(_excusing_length([*lines, *body.splitlines(keepends=True)]))


def comment(text: str) -> str:
    """One comment line, which no name from a package can end early."""
    shown = "".join(each if each.isprintable() else "?" for each in text)
    return (
        f"# {shown}".rstrip("\\ ") + "\n"
    )  # pip joins a line that ends in a backslash to the next


def _wrapped(text: str) -> list[str]:
    indent = text[: len(text) - len(text.lstrip(" "))]
    return textwrap.wrap(
        text,
        _COMMENT_COLUMNS - len("# "),
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _excusing_length(lines: Iterable[str]) -> Iterator[str]:
    """Mark each line that is too long, since a file name or a pin cannot be broken."""
    for line in lines:
        if len(line.rstrip("\n")) > _MAX_COLUMNS:
            yield line[: len(line) - len(line.lstrip(" "))] + _EXCUSE_LENGTH
        yield line
