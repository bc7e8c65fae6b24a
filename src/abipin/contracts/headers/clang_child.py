"""Reads headers with libclang, and writes their declarations as JSON in the model of types.

The front end's own Python runs this, and has no abipin. Its argument is the folder with the job.
"""

import importlib
import json
import re
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

Json = dict[str, Any]

_SKIP_BODIES, _KEEP_GOING, _WITH_MACROS = 0x40, 0x200, 0x01
_ERROR = 3
_MAX_READ_ALONE = 8
_LANGUAGES = {
    "c++": ("-xc++", "-std=gnu++17", "-Drestrict=__restrict"),
    "c++20": ("-xc++", "-std=gnu++20"),
    "c": ("-xc", "-std=gnu11"),
}
# Many headers count on these having been included.
_PRELUDE = ("stddef.h", "stdint.h", "stdio.h")
_RECORDS = ("STRUCT_DECL", "CLASS_DECL", "UNION_DECL")
_SCOPES = ("NAMESPACE", "LINKAGE_SPEC", "UNEXPOSED_DECL")
_METHODS = ("CXX_METHOD", "CONSTRUCTOR", "DESTRUCTOR", "CONVERSION_FUNCTION")
_POINTERS = {"POINTER": "*", "LVALUEREFERENCE": "&", "RVALUEREFERENCE": "&&"}
_SIGNED = ("SCHAR", "SHORT", "INT", "LONG", "LONGLONG")
_UNSIGNED = ("UCHAR", "USHORT", "UINT", "ULONG", "ULONGLONG")
_UNNAMED = re.compile(r"\((unnamed|anonymous|lambda)[^()]* at [^()]*\)")
_NUMBER = re.compile(r"(0x[0-9a-f]+|\d+)[ul]*", re.I)
_ARITHMETIC = re.compile(r"\.?\d.*|[-+*/|&~^()]|<<|>>")


@cache
def _clang() -> Any:
    return importlib.import_module("clang.cindex")


class Unit:
    """One translation unit: the declarations of the package's own headers, and their errors."""

    def __init__(self, job: Json, headers: Sequence[str], language: str) -> None:
        self._root = Path(job["root"])
        self._exports = frozenset(job["exports"])
        self._own = cache(self._own_path)
        self._pending: list[Any] = []
        self.declared: dict[str, Json] = {}
        self.bodiless: set[str] = set()  # the functions that only the library can supply
        lines = [f"#include <{name}>" for name in _PRELUDE]
        lines += [f'#include "{self._root / name}"' for name in headers]
        index = _clang().Index.create()
        self._unit = index.parse(
            "all.h",
            [*_LANGUAGES[language], *job["options"], "-Wno-everything", "-ferror-limit=0"],
            [("all.h", "\n".join(lines))],
            _SKIP_BODIES | _KEEP_GOING | _WITH_MACROS,
        )
        included = (self._own(each.include.name) for each in self._unit.get_includes())
        self.headers = {*headers, *filter(None, included)}
        self.errors = self._errors(headers)

    def read(self) -> dict[str, Json]:
        """The declarations, by key."""
        self._scope(self._unit.cursor)
        while self._pending:
            self._type(self._pending.pop())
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
            if each.severity >= _ERROR:
                own = next(filter(None, map(self._where, (each, *each.children))), None)
                for header in [own] if own else given:
                    errors.setdefault(header, _UNNAMED.sub("(unnamed)", each.spelling))
        return errors

    def _scope(self, scope: Any) -> None:
        for cursor in scope.get_children():
            if not (where := self._where(cursor)):
                continue
            kind = cursor.kind.name
            if kind in _SCOPES:
                self._scope(cursor)
            elif kind in (*_RECORDS, "ENUM_DECL") and cursor.is_definition():
                self._pending.append(cursor.type.get_canonical())
                self._scope(cursor)
            elif kind == "CLASS_TEMPLATE" and cursor.is_definition():
                self._template(cursor, where)
                self._scope(cursor)
            elif kind in ("FUNCTION_DECL", "FUNCTION_TEMPLATE", "VAR_DECL", *_METHODS):
                self._symbol(cursor, where)
            elif kind == "MACRO_DEFINITION":
                self._macro(cursor, where)

    def _template(self, template: Any, where: str) -> None:
        """A class template, which stands for its instances: a header may never complete one."""
        uses: list[str] = []
        members: dict[str, list[Json]] = {"fields": [], "slots": []}
        for each in template.get_children():
            is_virtual = each.kind.name in _METHODS and each.is_virtual_method()
            if is_virtual or each.kind.name in ("FIELD_DECL", "CXX_BASE_SPECIFIER"):
                group = members["slots" if is_virtual else "fields"]
                type_ = self._spell(each.type, uses)
                group.append({"name": each.displayname, "type": type_, "place": len(group)})
        name = f"{_qualified(template)}<>"
        entry = {"kind": "record", "name": name, "where": where, "uses": uses}
        self.declared[name] = entry | members

    def _symbol(self, cursor: Any, where: str) -> None:
        parent, is_variable = cursor.semantic_parent, cursor.kind.name == "VAR_DECL"
        is_bodiless = cursor.get_definition() is None and not cursor.is_default_method()
        if "TEMPLATE" in cursor.kind.name or _is_in_template(parent):
            if is_bodiless:
                self.bodiless.add(_qualified(cursor))
            return
        is_member = parent.kind.name in _RECORDS
        # A C header need not say `extern "C"`, and then only the library shows its symbols.
        keys = [cursor.mangled_name] if is_member else [cursor.mangled_name, cursor.spelling]
        key = next((each for each in keys if each in self._exports), None)
        if cursor.kind.name in ("CONSTRUCTOR", "DESTRUCTOR"):
            key = cursor.mangled_name  # it has several symbols, and any of them may be exported
        name, uses = _qualified(cursor), list[str]()
        if key is None:
            if is_variable and cursor.type.is_const_qualified():
                tokens = [each.spelling for each in cursor.get_tokens()]
                value = tokens[tokens.index("=") + 1 :] if "=" in tokens else []
                self._constant(name, value, where)
            return
        if is_bodiless:
            self.bodiless.add(key)
        if is_member and not is_variable and not cursor.is_static_method():
            self._spell(parent.type, uses)
        text = self._spell(cursor.type, uses)
        kind = "variable" if is_variable else "function"
        self.declared[key] = {"kind": kind, "name": name, "where": where, "text": text}
        self.declared[key]["uses"] = uses

    def _macro(self, cursor: Any, where: str) -> None:
        tokens = [each.spelling for each in cursor.get_tokens() if each.kind.name != "COMMENT"]
        self._constant(cursor.spelling, tokens[1:], where)

    def _constant(self, name: str, tokens: Sequence[str], where: str) -> None:
        """Keep a constant that is a number, or arithmetic on numbers."""
        if tokens and all(map(_ARITHMETIC.fullmatch, tokens)):
            text = "".join(map(_plain_number, tokens))
            text = re.sub(r"^\(([^()]*)\)$", r"\1", text)
            entry = {"kind": "constant", "name": name, "where": where, "text": text}
            self.declared[f"#{name}"] = entry

    def _spell(self, written: Any, uses: list[str]) -> str:
        """A type as it compiles, without typedefs and qualifiers. Adds what it names to `uses`."""
        type_ = written.get_canonical()
        kind = type_.kind.name
        if kind in _POINTERS:
            return self._spell(type_.get_pointee(), uses) + _POINTERS[kind]
        if kind in ("CONSTANTARRAY", "INCOMPLETEARRAY"):
            count = type_.get_array_size() if kind == "CONSTANTARRAY" else ""
            return f"{self._spell(type_.get_array_element_type(), uses)}[{count}]"
        if kind in ("FUNCTIONPROTO", "FUNCTIONNOPROTO"):
            return self._signature(type_, uses)
        if kind in ("RECORD", "ENUM"):
            return self._mention(type_, uses)
        if kind in (*_SIGNED, *_UNSIGNED):
            return f"{'u' if kind in _UNSIGNED else ''}int{type_.get_size() * 8}_t"
        return re.sub(r"\b(const|volatile) ", "", _UNNAMED.sub("(unnamed)", type_.spelling))

    def _signature(self, function: Any, uses: list[str]) -> str:
        def passed(type_: Any) -> str:
            return self._spell(type_, uses) + (
                " by address" if _is_passed_by_address(type_) else ""
            )

        parameters = []
        if function.kind.name == "FUNCTIONPROTO":
            parameters = [passed(each) for each in function.argument_types()]
            parameters += ["..."] if function.is_function_variadic() else []
        conventions = "".join(re.findall(r" __attribute__\(\(\w+\)\)$", function.spelling))
        conventions = conventions.replace(" __attribute__((noreturn))", "")
        return f"{passed(function.get_result())} ({', '.join(parameters)}){conventions}"

    def _mention(self, type_: Any, uses: list[str]) -> str:
        """The name of a record or an enum, which is then read too."""
        key = _key(type_)
        if key not in uses:
            uses.append(key)
            self._pending.append(type_)
            if type_.get_size() < 0 and type_.get_num_template_arguments() > 0:
                uses.append(f"{_qualified(type_.get_declaration())}<>")
            for index in range(type_.get_num_template_arguments()):
                self._spell(type_.get_template_argument_type(index), uses)
        return _name(type_)

    def _type(self, type_: Any) -> None:
        key, cursor = _key(type_), type_.get_declaration()
        where = self._where(cursor)
        if key in self.declared or not where or type_.get_size() < 0:
            return
        entry: Json = {"name": _name(type_), "where": where}
        entry["traits"] = {"size": f"{type_.get_size()} bytes"}
        if type_.kind.name == "ENUM":
            members = (c for c in cursor.get_children() if c.kind.name == "ENUM_CONSTANT_DECL")
            entry |= {"kind": "enum", "values": {c.spelling: c.enum_value for c in members}}
            self.declared[key] = entry | {"name": key}
            return
        uses: list[str] = []
        entry["traits"]["alignment"] = str(type_.get_align())
        if bases := [self._base(each, cursor, uses) for each in type_.get_bases()]:
            entry["traits"]["bases"] = ", ".join(bases)
        entry["fields"] = list(self._fields(type_, "", 0, uses))
        entry["slots"] = [
            {"name": name, "type": self._spell(method.type, uses), "place": place}
            for place, (name, method) in enumerate(_virtual_methods(type_).items())
        ]
        self.declared[key] = entry | {"kind": "record", "uses": uses}

    def _base(self, base: Any, record: Any, uses: list[str]) -> str:
        virtual = "virtual " if base.is_virtual_base() else ""
        return f"{virtual}{self._spell(base.type, uses)} at {base.get_base_offsetof(record)}"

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
                    "type": self._spell(type_, uses) + width,
                    "place": place,
                }


def _name(type_: Any) -> str:
    spelling = _UNNAMED.sub("(unnamed)", type_.get_declaration().type.get_canonical().spelling)
    return re.sub(r"^(struct|union|enum) ", "", spelling)


def _key(type_: Any) -> str:
    """A type's name. One that has none goes by its first member."""
    cursor = type_.get_declaration()
    if not cursor.is_anonymous():
        return _name(type_)
    first = next((each.spelling for each in cursor.get_children()), "")
    return f"{_name(type_)} with {_UNNAMED.sub('(unnamed)', first)}"


def _qualified(cursor: Any) -> str:
    names = [re.sub(r"(?<=\w)<.*>$", "", cursor.spelling)]
    while (cursor := cursor.semantic_parent) is not None:
        if cursor.kind.name in ("NAMESPACE", "CLASS_TEMPLATE", *_RECORDS):
            names.append(cursor.spelling)
    return _UNNAMED.sub("(unnamed)", "::".join(reversed(names)))


def _is_in_template(scope: Any) -> bool:
    while scope is not None and not scope.kind.name.startswith("CLASS_TEMPLATE"):
        scope = scope.semantic_parent
    return scope is not None


def _plain_number(token: str) -> str:
    found = _NUMBER.fullmatch(token)
    if not found:
        return token
    return str(int(found[1], 16)) if "x" in found[1].lower() else found[1]


def _virtual_methods(record: Any) -> dict[str, Any]:
    """The methods in a class's vtable, in order. An override keeps its base's slot."""
    bases = (each.type.get_canonical() for each in record.get_bases() if not each.is_virtual_base())
    slots = next(filter(None, map(_virtual_methods, bases)), {})
    for method in record.get_methods():
        if method.is_virtual_method():
            name = "destructor" if method.kind.name == "DESTRUCTOR" else method.spelling
            parameters = (each.get_canonical().spelling for each in method.type.argument_types())
            const = " const" if method.is_const_method() else ""
            slots.setdefault(f"{name}({', '.join(parameters)}){const}", method)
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


def read(job: Json) -> Json:
    """Read the headers together, and then alone each one that only their company may have upset."""
    unit = Unit(job, job["outermost"], "c++")
    declared, errors = unit.read(), unit.errors
    if left_out := [each for each in job["headers"] if each not in unit.headers]:
        whole = Unit(job, [*job["outermost"], *left_out], "c++")
        declared = whole.read() | declared
        errors |= {name: why for name, why in whole.errors.items() if name not in unit.headers}
    hopeless = [name for name, why in errors.items() if "file not found" in why]
    for name in hopeless:  # which grows
        hopeless += [each for each in job["includers"].get(name, ()) if each not in hopeless]
    upset = [name for name in errors if name not in hopeless]
    for name in upset[:_MAX_READ_ALONE]:
        units = (Unit(job, [name], language) for language in _LANGUAGES)
        if name in errors and (alone := next((e for e in units if not e.errors), None)):
            mended = alone.headers & errors.keys()
            found = alone.read()
            declared = found | declared | {k: d for k, d in found.items() if d["where"] in mended}
            errors = {each: why for each, why in errors.items() if each not in mended}
    return {"declared": declared, "errors": errors, "bodiless": sorted(unit.bodiless)}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    (folder / "read.json").write_text(json.dumps(read(json.loads((folder / "job").read_bytes()))))
