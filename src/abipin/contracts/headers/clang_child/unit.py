"""A walk through one translation unit."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from .cursors import (
    RECORDS,
    TEMPLATES,
    UNNAMED,
    Json,
    callback_places,
    clang,
    end_of_declarator,
    gives_number,
    is_const,
    is_in_template,
    lengths_of,
    owner_of,
    parameters_of,
    places_of,
    promises_of,
    qualified_name,
    specialization,
    value_of,
)
from .layouts import Layouts

_SKIP_BODIES, _KEEP_GOING, _WITH_MACROS = 0x40, 0x200, 0x01
_ERROR = 3
LANGUAGES = {
    "c++": ("-xc++", "-std=gnu++17", "-Drestrict=__restrict"),
    "c++20": ("-xc++", "-std=gnu++20"),
    "c": ("-xc", "-std=gnu11"),
}
_QUIET = ("-Wno-everything", "-ferror-limit=0", "-fno-spell-checking")
# Many headers count on these having been included.
_PRELUDE = ("stddef.h", "stdint.h", "stdio.h")
_SCOPES = ("NAMESPACE", "LINKAGE_SPEC", "UNEXPOSED_DECL")
_METHODS = ("CXX_METHOD", "CONSTRUCTOR", "DESTRUCTOR", "CONVERSION_FUNCTION")
_NOT_FOUND = re.compile(r"'(.+)' file not found")
_PROBE = "abipin_value_of_"


class Unit:
    """One translation unit: the declarations of the package's own headers, and their errors."""

    def __init__(self, job: Json, headers: Sequence[str], language: str) -> None:
        self._root = Path(job["root"])
        self._exports = frozenset(job["exports"])
        # MSVC's symbols by their names alone, since the standard library here is another.
        self._decorated = {each.partition("@@")[0] for each in self._exports if each[:1] == "?"}
        self._source = cache(lambda where: (self._root / where).read_bytes())
        self._own = cache(self._own_path)
        self.declared: dict[str, Json] = {}
        self._layouts = Layouts(self.declared, self._where)
        self.bodiless: set[str] = set()  # the functions that only the library can supply
        self.pieces: list[Json] = []  # where the code lies that consumers compile in
        self._values: dict[str, str] = {}  # of macros
        lines = [f"#include <{name}>" for name in _PRELUDE]
        lines += [f'#include "{self._root / name}"' for name in headers]
        self._last_include = len(lines)
        lines += [
            f"#ifdef {name}\nstatic const __auto_type {_PROBE}{name} = {name};\n#endif"
            for name in job["macros"]
        ]
        index = clang().Index.create()
        self._unit = index.parse(
            "all.h",
            [*LANGUAGES[language], *job["options"], *_QUIET],
            [("all.h", "\n".join(lines))],
            _SKIP_BODIES | _KEEP_GOING | _WITH_MACROS,
        )
        included = (self._own(each.include.name) for each in self._unit.get_includes())
        self.headers = {*headers, *filter(None, included)}
        self.missing: set[str] = set()  # the includes that were not found
        self.errors = self._errors(headers)

    def read(self) -> dict[str, Json]:
        """The declarations, by key."""
        self._scope(self._unit.cursor)
        self._layouts.read_pending()
        for piece in self.pieces:
            if piece["kind"] == "macro":
                piece["value"] = self._values.get(piece["name"], "")
        return self.declared

    def _own_path(self, name: str) -> str | None:
        path = Path(name).resolve()
        return path.relative_to(self._root).as_posix() if path.is_relative_to(self._root) else None

    def _where(self, located: Any) -> str | None:
        file = located.location.file
        return self._own(file.name) if file else None

    def _errors(self, given: Sequence[str]) -> dict[str, str]:
        """The first error of each header. One in a standard header is that of whoever led to it."""
        errors: dict[str, str] = {}
        for each in self._unit.diagnostics:
            if each.severity >= _ERROR and not self._is_in_probe(each.location):
                self.missing.update(_NOT_FOUND.findall(each.spelling))
                own = next(filter(None, map(self._where, (each, *each.children))), None)
                for header in [own] if own else given:
                    errors.setdefault(header, UNNAMED.sub("(unnamed)", each.spelling))
        return errors

    def _is_in_probe(self, location: Any) -> bool:
        """Whether it is in the lines that ask for the values of macros, most of which have none."""
        is_ours = location.file is not None and location.file.name == "all.h"
        return is_ours and location.line > self._last_include

    def _scope(self, scope: Any) -> None:
        for cursor in scope.get_children():
            if where := self._where(cursor):
                self._declaration(cursor, where)
            elif cursor.kind.name == "VAR_DECL" and cursor.spelling.startswith(_PROBE):
                self._values[cursor.spelling.removeprefix(_PROBE)] = value_of(cursor)

    def _declaration(self, cursor: Any, where: str) -> None:
        kind = cursor.kind.name
        if kind in _SCOPES:
            self._scope(cursor)
        elif kind in (*RECORDS, "ENUM_DECL") and cursor.is_definition():
            self._layouts.pending.append(cursor.type.get_canonical())
            self._scope(cursor)
        elif kind in TEMPLATES and cursor.is_definition():
            self._template(cursor, where)
            self._scope(cursor)
        elif kind in ("FUNCTION_DECL", "FUNCTION_TEMPLATE", *_METHODS):
            self._function(cursor, where)
        elif kind in ("VAR_DECL", "FIELD_DECL"):
            self._data(cursor, where)
        elif kind in ("TYPEDEF_DECL", "TYPE_ALIAS_DECL"):
            self._alias(cursor, where)
        elif kind == "MACRO_DEFINITION":
            name, start = cursor.spelling, cursor.extent.start.offset
            takes = self._source(where).startswith(b"(", start + len(name))
            self._piece("macro", f"#{name}{'()' * takes}", cursor, where, name=name)

    def _piece(self, kind: str, key: str, cursor: Any, where: str, **more: Any) -> None:
        place = {"start": cursor.location.offset, "end": cursor.extent.end.offset}
        self.pieces.append({"kind": kind, "key": key, "where": where} | place | more)

    def _function(self, cursor: Any, where: str) -> None:
        """A function's symbol, its body, and the defaults of its parameters."""
        name, source, end = qualified_name(cursor), self._source(where), cursor.extent.end.offset
        symbol = self._symbol(cursor, where)
        has_body = source[end - 1 : end] == b"}" or source[end : end + 1] != b";"
        if not (has_body or symbol in self.declared):
            return
        parameters = parameters_of(cursor)
        names = [each.spelling for each in parameters]
        const = " const" * cursor.is_const_method()
        key = f"{{{name}{specialization(cursor)}}}({cursor.displayname.partition('(')[2]}{const}"
        if symbol in self.declared:
            callbacks = (callback_places(each, each.spelling) for each in parameters)
            self.declared[symbol] |= {
                "fields": [*places_of(names), *chain.from_iterable(callbacks)],
                "promises": [*promises_of(cursor), *lengths_of(parameters)],
            }
        if has_body:
            uses: list[str] = []
            for each in parameters:
                self._layouts.spell(each.type, uses)
            start = end_of_declarator(cursor, source)
            more: Json = {
                "owner": owner_of(cursor),
                "symbol": symbol,
                "parameters": names,
                "uses": uses,
            }
            more["gives_number"] = gives_number(cursor)
            self._piece("body", key, cursor, where, name=name, start=start, **more)
        if b"=" in source[cursor.location.offset : end]:
            owner = symbol if symbol in self.declared else key
            for place, each in enumerate(parameters, 1):
                label = f"the default of parameter {each.spelling or place} of {name}"
                self._piece("default", f"={owner} {place}", each, where, name=label, owner=owner)

    def _data(self, cursor: Any, where: str) -> None:
        """A variable's symbol, and the initial value of a constant or a field."""
        is_field, name = cursor.kind.name == "FIELD_DECL", qualified_name(cursor)
        if is_field:
            key = f"={name}{specialization(cursor)}"
            self._piece("default", key, cursor, where, name=name, owner=owner_of(cursor))
            return
        symbol, is_constant = self._symbol(cursor, where), is_const(cursor.type)
        if symbol in self.declared and not is_constant:
            self.declared[symbol]["promises"] = ["writable"]
        if is_constant:
            value = "" if is_in_template(cursor.semantic_parent) else value_of(cursor)
            key = f"#{name}{specialization(cursor)}"
            self._piece("constant", key, cursor, where, name=name, value=value)

    def _alias(self, cursor: Any, where: str) -> None:
        """A typedef of a number or a callback, which may be in no signature."""
        type_, uses = cursor.underlying_typedef_type.get_canonical(), list[str]()
        target = type_.get_pointee() if type_.kind.name == "POINTER" else type_
        if not owner_of(cursor) and target.kind.name not in ("RECORD", "ENUM", "VOID"):
            name, text = qualified_name(cursor), self._layouts.spell(type_, uses)
            entry = {"kind": "variable", "name": name, "where": where, "text": text, "uses": uses}
            self.declared[f"typedef {name}"] = entry | {"fields": callback_places(cursor, name)}

    def _template(self, template: Any, where: str) -> None:
        """A class template, which stands for its instances: a header may never complete one."""
        uses: list[str] = []
        members: dict[str, list[Json]] = {"fields": [], "slots": []}
        for each in template.get_children():
            is_virtual = each.kind.name in _METHODS and each.is_virtual_method()
            if is_virtual or each.kind.name in ("FIELD_DECL", "CXX_BASE_SPECIFIER"):
                group = members["slots" if is_virtual else "fields"]
                type_ = self._layouts.spell(each.type, uses)
                group.append({"name": each.displayname, "type": type_, "place": len(group)})
        name = f"{qualified_name(template)}<>"
        if template.kind.name != "CLASS_TEMPLATE":  # a partial specialization
            name = f"{qualified_name(template)}<{template.displayname.partition('<')[2]}"
        entry = {"kind": "record", "name": name, "where": where, "uses": uses}
        self.declared[name] = entry | members

    def _symbol(self, cursor: Any, where: str) -> str:
        """Declare a function or a variable if the library exports it. Returns its key, if any."""
        parent, is_variable = cursor.semantic_parent, cursor.kind.name == "VAR_DECL"
        is_bodiless = cursor.get_definition() is None and not cursor.is_default_method()
        if "TEMPLATE" in cursor.kind.name or is_in_template(parent):
            if is_bodiless:
                self.bodiless.add(qualified_name(cursor))
            return qualified_name(cursor)
        is_member = parent.kind.name in RECORDS
        # A C header need not say `extern "C"`, and then only the library shows its symbols.
        keys = [cursor.mangled_name] if is_member else [cursor.mangled_name, cursor.spelling]
        key = next(filter(self._is_exported, keys), "")
        if cursor.kind.name in ("CONSTRUCTOR", "DESTRUCTOR"):
            key = cursor.mangled_name  # it has several symbols, and any of them may be exported
        if not key:
            return key
        if is_bodiless:
            self.bodiless.add(key)
        uses: list[str] = []
        kind = "variable" if is_variable else "function"
        entry: Json = {"kind": kind, "name": qualified_name(cursor), "where": where, "uses": uses}
        if is_member and not is_variable and not cursor.is_static_method():
            self._layouts.spell(parent.type, uses)
            entry["traits"] = {"object": "this"}
        self.declared[key] = entry | {"text": self._layouts.spell(cursor.type, uses)}
        return key

    def _is_exported(self, symbol: str) -> bool:
        return symbol in self._exports or symbol.partition("@@")[0] in self._decorated
