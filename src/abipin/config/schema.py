"""Turns TOML tables into frozen dataclasses, and names the key and line of what does not fit.

A field's type is its rule. `Annotated[T, parse]` takes a string through `parse`, which raises
ValueError with the fix. A dataclass's `__post_init__` may raise `BadValue` with a relative key.
"""

import dataclasses
import functools
import tomllib
import types
import typing
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

from abipin.text import suggest

KeyPath = tuple[str | int, ...]
Model = TypeVar("Model")

_TYPE_NAMES = {
    str: "a string in quotes",
    int: "a whole number",
    bool: "true or false",
    list: "a list in brackets",
    dict: "a table",
}


class BadValue(Exception):
    def __init__(self, key: KeyPath, problem: str) -> None:
        super().__init__(problem)
        self.key = key


def convert(model: type[Model], table: object) -> Model:
    """A TOML table as an instance of the dataclass `model`. Raises BadValue at the first fault."""
    return typing.cast(Model, _convert(model, table, ()))


def keys_of(model: Any) -> dict[str, bool]:
    """A dataclass's keys, each with whether it is required. Keyword-only fields are no keys."""
    return {
        field.name: field.default is field.default_factory is dataclasses.MISSING
        for field in dataclasses.fields(model)
        if not field.kw_only
    }


def key_text(key: KeyPath) -> str:
    """The path to a value as a user would write it, such as breaks[2].kind."""
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key).lstrip(".")


def line_of(text: str, key: KeyPath) -> int:
    """The line of the statement that defines `key`. tomllib keeps no positions, so bisect."""
    lines = text.split("\n")

    def parsed_before(count: int) -> tuple[int, dict[str, Any]]:
        while True:
            try:
                return count, tomllib.loads("\n".join(lines[:count]))
            except tomllib.TOMLDecodeError:
                count -= 1

    whole = tomllib.loads(text)
    while key and not _holds(whole, key):
        key = key[:-1]
    low, high = 0, len(lines)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if _holds(parsed_before(middle)[1], key) else (middle, high)
    return parsed_before(low)[0] + 1


def _holds(value: Any, key: KeyPath) -> bool:
    try:
        for part in key:
            value = value[part]
    except (LookupError, TypeError):
        return False
    return True


def _expect(kind: type, value: Any, key: KeyPath) -> Any:
    if type(value) is not kind:
        raise BadValue(key, f"is {_TYPE_NAMES.get(type(value), value)}; write {_TYPE_NAMES[kind]}")
    return value


def _convert(hint: Any, value: Any, key: KeyPath) -> Any:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        try:
            return arguments[1](_expect(str, value, key))
        except ValueError as error:
            raise BadValue(key, str(error)) from None
    if origin in (typing.Union, types.UnionType):  # only `T | None`: TOML has no null
        return _convert(arguments[0], value, key)
    if origin is Literal:
        if value not in arguments:
            raise BadValue(key, f"cannot be {value!r}; {suggest(str(value), map(str, arguments))}")
        return value
    if origin is tuple:
        if isinstance(value, dict) and dataclasses.is_dataclass(arguments[0]):
            raise BadValue(key, f"is a list of tables; write [[{key_text(key)}]] for each")
        items = enumerate(_expect(list, value, key))
        return tuple(_convert(arguments[0], item, (*key, index)) for index, item in items)
    if origin is Mapping:
        return {
            _convert(arguments[0], name, (*key, name)): _convert(arguments[1], item, (*key, name))
            for name, item in _expect(dict, value, key).items()
        }
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return _convert_table(hint, _expect(dict, value, key), key)
    return _expect(hint, value, key)


@functools.cache
def _hints_of(model: Any) -> dict[str, Any]:
    return typing.get_type_hints(model, include_extras=True)


def _convert_table(model: Any, table: dict[str, Any], key: KeyPath) -> Any:
    hints, keys = _hints_of(model), keys_of(model)
    for name in table:
        if name.isdecimal() and key:  # TOML reads the dot of an unquoted version as a further table
            raise BadValue((*key, name), f'is not a known key; write "{key[-1]}.{name}" in quotes')
        if name not in keys:
            raise BadValue((*key, name), f"is not a known key; {suggest(name, keys)}")
    for name, is_required in keys.items():
        if is_required and name not in table:
            raise BadValue((*key, name), "is missing; add it")
    values = {name: _convert(hints[name], item, (*key, name)) for name, item in table.items()}
    try:
        return model(**values)
    except BadValue as error:
        raise BadValue((*key, *error.key), str(error)) from None
