"""Types as they compile: their spelling, and the layout of each record and enum they name."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from .cursors import (
    POINTERS,
    SIGNED,
    UNNAMED,
    UNSIGNED,
    Json,
    callback_places,
    key_of,
    name_of,
    qualified_name,
)


class Layouts:
    """Adds to `declared` the types of the headers that `where` finds to be the package's own."""

    def __init__(self, declared: dict[str, Json], where: Callable[[Any], str | None]) -> None:
        self._declared, self._where = declared, where
        self.pending: list[Any] = []

    def read_pending(self) -> None:
        """Declare the types that have been named, and those that they name."""
        while self.pending:
            self._type(self.pending.pop())

    def spell(self, written: Any, uses: list[str]) -> str:
        """A type as it compiles, without typedefs and qualifiers. Adds what it names to `uses`."""
        type_ = written.get_canonical()
        kind = type_.kind.name
        if kind in POINTERS:
            return self.spell(type_.get_pointee(), uses) + POINTERS[kind]
        if kind in ("CONSTANTARRAY", "INCOMPLETEARRAY"):
            count = type_.get_array_size() if kind == "CONSTANTARRAY" else ""
            return f"{self.spell(type_.get_array_element_type(), uses)}[{count}]"
        if kind in ("FUNCTIONPROTO", "FUNCTIONNOPROTO"):
            return self._signature(type_, uses)
        if kind in ("RECORD", "ENUM"):
            return self._mention(type_, uses)
        if kind in (*SIGNED, *UNSIGNED):
            return f"{'u' if kind in UNSIGNED else ''}int{type_.get_size() * 8}_t"
        return re.sub(r"\b(const|volatile) ", "", UNNAMED.sub("(unnamed)", type_.spelling))

    def _signature(self, function: Any, uses: list[str]) -> str:
        def passed(type_: Any) -> str:
            return self.spell(type_, uses) + (" by address" if _is_passed_by_address(type_) else "")

        parameters = []
        if function.kind.name == "FUNCTIONPROTO":
            parameters = [passed(each) for each in function.argument_types()]
            parameters += ["..."] if function.is_function_variadic() else []
        conventions = "".join(re.findall(r" __attribute__\(\(\w+\)\)$", function.spelling))
        conventions = conventions.replace(" __attribute__((noreturn))", "")
        return f"{passed(function.get_result())} ({', '.join(parameters)}){conventions}"

    def _mention(self, type_: Any, uses: list[str]) -> str:
        """The name of a record or an enum, which is then read too."""
        key = key_of(type_)
        if key not in uses:
            uses.append(key)
            self.pending.append(type_)
            if type_.get_size() < 0 and type_.get_num_template_arguments() > 0:
                uses.append(f"{qualified_name(type_.get_declaration())}<>")
            for index in range(type_.get_num_template_arguments()):
                self.spell(type_.get_template_argument_type(index), uses)
        return name_of(type_)

    def _type(self, type_: Any) -> None:
        key, cursor = key_of(type_), type_.get_declaration()
        where = self._where(cursor)
        if key in self._declared or not where or type_.get_size() < 0:
            return
        entry: Json = {"name": name_of(type_), "where": where}
        entry["traits"] = {"size": f"{type_.get_size()} bytes"}
        if type_.kind.name == "ENUM":
            members = (c for c in cursor.get_children() if c.kind.name == "ENUM_CONSTANT_DECL")
            entry |= {"kind": "enum", "values": {c.spelling: c.enum_value for c in members}}
            self._declared[key] = entry | {"name": key}
            return
        uses: list[str] = []
        entry["traits"]["alignment"] = str(type_.get_align())
        if bases := [self._base(each, cursor, uses) for each in type_.get_bases()]:
            entry["traits"]["bases"] = ", ".join(bases)
        entry["fields"] = list(self._fields(type_, "", 0, uses))
        entry["slots"] = [
            {"name": name, "type": self.spell(method.type, uses), "place": place}
            for place, (name, method) in enumerate(_virtual_methods(type_).items())
        ]
        self._declared[key] = entry | {"kind": "record", "uses": uses}

    def _base(self, base: Any, record: Any, uses: list[str]) -> str:
        virtual = "virtual " if base.is_virtual_base() else ""
        return f"{virtual}{self.spell(base.type, uses)} at {base.get_base_offsetof(record)}"

    def _fields(self, record: Any, prefix: str, start: int, uses: list[str]) -> Iterator[Json]:
        """The fields, with those of a member whose type has no name in that member's place."""
        for field in record.get_fields():
            type_, place = field.type.get_canonical(), start + field.get_field_offsetof()
            name = field.spelling if field.spelling.isidentifier() else ""
            if type_.kind.name == "RECORD" and type_.get_declaration().is_anonymous():
                yield from self._fields(type_, f"{prefix}{name}." if name else prefix, place, uses)
            elif name:
                width = f":{field.get_bitfield_width()}" if field.is_bitfield() else ""
                yield {
                    "name": prefix + name,
                    "type": self.spell(type_, uses) + width,
                    "place": place,
                }
                yield from callback_places(field, prefix + name)


def _virtual_methods(record: Any) -> dict[str, Any]:
    """The methods in a class's vtable, in order. An override keeps its base's slot."""
    bases = (each.type.get_canonical() for each in record.get_bases() if not each.is_virtual_base())
    slots = next(filter(None, map(_virtual_methods, bases)), {})
    for method in record.get_methods():
        if method.is_virtual_method():
            name = "destructor" if method.kind.name == "DESTRUCTOR" else method.spelling
            parameters = (each.get_canonical().spelling for each in method.type.argument_types())
            const = " const" if method.is_const_method() else ""
            slots[f"{name}({', '.join(parameters)}){const}"] = method
    return slots


def _is_passed_by_address(written: Any) -> bool:
    """Whether a value is not trivial for calls, and so never travels in registers."""
    type_ = written.get_canonical()
    if type_.kind.name != "RECORD" or type_.is_pod() or type_.get_size() < 0:
        return False
    for method in type_.get_methods():
        copies = method.is_copy_constructor() or method.is_move_constructor()
        is_special = copies or method.kind.name == "DESTRUCTOR"
        is_written = not (method.is_default_method() or method.is_deleted_method())
        if method.is_virtual_method() or (is_special and is_written):
            return True
    return any(_is_passed_by_address(e.type) for e in (*type_.get_bases(), *type_.get_fields()))
