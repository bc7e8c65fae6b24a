"""The page of JSON, from the Structs that the commands print and that are stored."""

import importlib
import types
import typing
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import click
import msgspec

from abipin.cli import outputs
from abipin.findings import Finding
from abipin.manifest import Manifest
from abipin.packages.snapshot import _Saved
from reference_pages.commands import all_commands
from reference_pages.descriptions import docstring, meaning, require_none
from reference_pages.markdown import either, link, paragraphs, table

# What each command prints. The names are those of its module, or else of `outputs`.
_PRINTED = {
    "inspect": (),
    "gate": ("GateJson",),
    "patch generate": ("GenerateJson",),
    "patch lint": ("LintJson",),
    "patch diff": ("PatchDiffJson", "ExplainJson"),
    "patch verify": ("VerifyJson",),
    "patch propose": ("ProposeJson",),
    "patch derive": ("DeriveJson",),
    "bump": ("BumpJson", "StaleJson"),
    "pins": ("PinsJson", "ConsumerPinsJson"),
}
_PLAIN = {
    str: "string",
    int: "integer",
    bool: "boolean",
    type(None): "null",
    msgspec.UnsetType: "absent",
    outputs.Text: "string",
}


class Objects:
    """Describes each Struct once, where it is first used, and links to it from later uses."""

    def __init__(self) -> None:
        self.headings: dict[type, str] = {}
        self._pending: list[type] = []

    def section(self, heading: str, *shapes: type) -> str:
        """The shapes under one heading, followed by the new objects that they hold."""
        self.headings |= dict.fromkeys(shapes, heading)
        texts = [f"## {heading}", *map(self._fields, shapes)]
        while self._pending:
            shape = self._pending.pop(0)
            texts += [f"### {self.headings[shape]}", self._fields(shape)]
        return paragraphs(*texts)

    def _fields(self, shape: type) -> str:
        rows = [
            (f"`{each.encode_name}`", self._type(each.type), meaning(shape, each.name))
            for each in msgspec.structs.fields(shape)
        ]
        return paragraphs(docstring(shape), table(("Field", "Type", "Meaning"), rows))

    def _type(self, hint: Any) -> str:
        origin, arguments = typing.get_origin(hint), typing.get_args(hint)
        if origin is Annotated:
            return self._type(arguments[0])
        if origin in (typing.Union, types.UnionType):
            return either([self._type(each) for each in arguments])
        if origin is Literal:
            return either([f"`{each}`" for each in arguments])
        if origin is tuple and arguments[-1] is not Ellipsis:
            return f"[{', '.join(map(self._type, arguments))}]"
        if origin in (tuple, list, Sequence):
            return f"list of {self._type(arguments[0])}"
        if origin is dict:
            return "object" if arguments[1] is Any else f"object of {self._type(arguments[1])}"
        return _PLAIN.get(hint) or self._link(hint)

    def _link(self, shape: type) -> str:
        name = shape.__name__.removesuffix("Json")
        if shape not in self.headings:
            self.headings[shape] = f"{name} object"
            self._pending.append(shape)
        return link(name, self.headings[shape])


def parts() -> dict[str, str]:
    """What the template is filled with."""
    objects = Objects()
    objects.headings[outputs.ErrorJson] = "Errors"
    finding = objects.section("Finding", Finding)
    sections, defined = [], set()
    for name, command in all_commands():
        if isinstance(command, click.Group):
            continue
        names = vars(outputs) | vars(importlib.import_module(command.callback.__module__))
        shapes = [names[each] for each in _PRINTED.get(name, (f"{name.title()}Json",))]
        defined |= {each for key, each in names.items() if key.endswith("Json") and key[0] != "_"}
        text = objects.section(name, *shapes)
        sections += [text, "" if shapes else f"The object is the {link('snapshot', 'Snapshot')}."]
    unlisted = (each.__name__ for each in defined - objects.headings.keys())
    require_none(unlisted, f"add it to its command in {__name__}")
    return {
        "error": meaning(outputs.ErrorJson, "error"),
        "finding": finding,
        "commands": paragraphs(*sections),
        "snapshot": objects.section("Snapshot", _Saved),
        "manifest": objects.section("Manifest", Manifest),
    }
