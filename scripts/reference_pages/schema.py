"""The JSON Schema of abipin.toml, generated from the model."""

import dataclasses
import json
import types
import typing
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from abipin.config.model import CONFIG_NAME, Project
from abipin.config.schema import keys_of
from reference_pages.descriptions import meaning

_PLAIN = {str: "string", int: "integer", bool: "boolean"}


def json_schema() -> str:
    """The JSON Schema of abipin.toml, for editors."""
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": CONFIG_NAME}
    return json.dumps(dialect | _schema_of(Project), indent=2) + "\n"


def _schema_of(hint: Any) -> dict[str, Any]:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:  # a string that is parsed
        choices = getattr(arguments[1], "choices", None)
        return {"enum": choices} if choices else {"type": "string"}
    if origin in (typing.Union, types.UnionType):
        return _schema_of(arguments[0])
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin is tuple:
        return {"type": "array", "items": _schema_of(arguments[0])}
    if origin is Mapping:
        names, values = map(_schema_of, arguments)
        return {"type": "object", "propertyNames": names, "additionalProperties": values}
    if not dataclasses.is_dataclass(hint):
        return {"type": _PLAIN[hint]}
    hints, keys = typing.get_type_hints(hint, include_extras=True), keys_of(hint)
    return {
        "type": "object",
        "properties": {
            name: {"description": meaning(hint, name)} | _schema_of(hints[name]) for name in keys
        },
        "required": [name for name, is_required in keys.items() if is_required],
        "additionalProperties": False,
    }
