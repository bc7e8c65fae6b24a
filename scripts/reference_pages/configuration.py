"""The page of configuration, from the dataclasses of abipin.toml and from variables.toml."""

import dataclasses
import json
import re
import tomllib
import types
import typing
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

from abipin.config.building import Spec
from abipin.config.consumers import ConsumerProject
from abipin.config.model import Project
from abipin.config.schema import keys_of
from reference_pages.descriptions import SOURCE, docstring, meaning, require_none
from reference_pages.markdown import either, link, paragraphs, table

_PLAIN = {str: "string", int: "integer", bool: "boolean"}
# What stands for the name of each of these tables.
_PLACEHOLDERS = {"lines": "N", "releases": '"VERSION"', "destinations": "NAME"}
_VARIABLE = re.compile(r'\b(ABIPIN_[A-Z_]+)|(?:environ\.get\(|environ\[|getenv\()"(\w+)"')


def parts() -> dict[str, str]:
    """What the template is filled with."""
    groups = tomllib.loads((SOURCE / "config/variables.toml").read_text(encoding="utf-8"))
    require_none(undescribed_variables(groups), "describe it in src/abipin/config/variables.toml")
    return {
        "top": _keys(Project),
        "tables": paragraphs(*_sections(Project, "")),
        "consumer": _keys(ConsumerProject),
        **{
            f"{group}_variables": table(
                ("Variable", "Meaning"),
                ((", ".join(f"`{n}`" for n in names.split()), t) for names, t in entries.items()),
            )
            for group, entries in groups.items()
        },
    }


def undescribed_variables(groups: Mapping[str, Mapping[str, str]]) -> set[str]:
    """The environment variables that the source names, and `groups` does not describe."""
    texts = (file.read_text(encoding="utf-8") for file in SOURCE.rglob("*.py"))
    named = {"".join(found) for text in texts for found in _VARIABLE.findall(text)}
    keys = (names for entries in groups.values() for names, text in entries.items() if text)
    return named - {name for names in keys for name in names.split()}


def _sections(model: type, path: str) -> Iterator[str]:
    hints = typing.get_type_hints(model, include_extras=True)
    for key in keys_of(model):
        if inner := _table_in(hints[key]):
            origin = typing.get_origin(hints[key])
            own = f"{path}{key}.{_PLACEHOLDERS[key]}" if origin is Mapping else f"{path}{key}"
            header = f"`[[{own}]]`" if origin is tuple else f"`[{own}]`"
            yield f"{'###' if path else '##'} {key}"
            yield from (f"{header}: {docstring(inner) or meaning(model, key)}", _keys(inner))
            yield from _sections(inner, f"{own}.")


def _table_in(hint: Any) -> type | None:
    return next(filter(dataclasses.is_dataclass, (hint, *typing.get_args(hint))), None)


def _keys(model: type) -> str:
    hints, keys = typing.get_type_hints(model, include_extras=True), keys_of(model)
    rows = (
        (
            link(f"`{each.name}`", each.name) if _table_in(hints[each.name]) else f"`{each.name}`",
            _type(hints[each.name]),
            "required" if keys[each.name] else _default(each.default),
            meaning(model, each.name),
        )
        for each in dataclasses.fields(model)
        if each.name in keys
    )
    return table(("Key", "Type", "Default", "Meaning"), rows)


def _type(hint: Any) -> str:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        return "string"
    if origin in (typing.Union, types.UnionType):
        return _type(arguments[0])
    if origin is Literal:
        return either([f"`{each}`" for each in arguments])
    if origin in (tuple, Mapping):
        first, space, rest = _type(arguments[origin is Mapping]).partition(" ")
        return f"{'list' if origin is tuple else 'table'} of {first}s{space}{rest}"
    return _PLAIN.get(hint, "table")


def _default(value: Any) -> str:
    if value in (dataclasses.MISSING, None, (), ""):
        return ""
    if isinstance(value, tuple):
        value = [each.text if isinstance(each, Spec) else each for each in value]
    return f"`{json.dumps(value)}`"
