"""Reads headers with libclang, and writes their declarations as JSON in the model of types.

The front end's own Python runs this, and has no abipin. Its argument is the folder with the job.
"""

import ctypes
import importlib
import json
import re
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain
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
_QUIET = ("-Wno-everything", "-ferror-limit=0", "-fno-spell-checking")
# Many headers count on these having been included.
_PRELUDE = ("stddef.h", "stdint.h", "stdio.h")
_RECORDS = ("STRUCT_DECL", "CLASS_DECL", "UNION_DECL")
_SCOPES = ("NAMESPACE", "LINKAGE_SPEC", "UNEXPOSED_DECL")
_METHODS = ("CXX_METHOD", "CONSTRUCTOR", "DESTRUCTOR", "CONVERSION_FUNCTION")
_POINTERS = {"POINTER": "*", "LVALUEREFERENCE": "&", "RVALUEREFERENCE": "&&"}
_SIGNED = ("SCHAR", "SHORT", "INT", "LONG", "LONGLONG")
_UNSIGNED = ("UCHAR", "USHORT", "UINT", "ULONG", "ULONGLONG")
_UNNAMED = re.compile(r"\((unnamed|anonymous|lambda)[^()]* at [^()]*\)")
_TEMPLATES = ("CLASS_TEMPLATE", "CLASS_TEMPLATE_PARTIAL_SPECIALIZATION")
_NOT_FOUND = re.compile(r"'(.+)' file not found")
_INITIALIZERS = re.compile(rb"\)[\w\s]*(?=:[^:])")
_NORETURN = re.compile(r"\b(noreturn|_Noreturn)\b")
_PROBE = "abipin_value_of_"
_INTEGER, _FLOAT, _STRING = 1, 2, 4  # CXEvalResultKind


@cache
def _clang() -> Any:
    return importlib.import_module("clang.cindex")


@cache
def _native(name: str, result: Any, argument: Any = ctypes.c_void_p) -> Any:
    """A function of libclang that its Python bindings lack."""
    function = getattr(_clang().conf.lib, name)
    function.restype, function.argtypes = result, [argument]
    return function


def _value(variable: Any) -> str:
    """What a variable's initializer comes to, if that is a number or a string."""
    result = _native("clang_Cursor_Evaluate", ctypes.c_void_p, _clang().Cursor)(variable)
    if not result:
        return ""
    getter = {
        _INTEGER: ("clang_EvalResult_getAsLongLong", ctypes.c_longlong),
        _FLOAT: ("clang_EvalResult_getAsDouble", ctypes.c_double),
        _STRING: ("clang_EvalResult_getAsStr", ctypes.c_char_p),
    }.get(_native("clang_EvalResult_getKind", ctypes.c_int)(result))
    value = repr(_native(*getter)(result)).removeprefix("b") if getter else ""
    _native("clang_EvalResult_dispose", None)(result)
    return value


class Unit:
    """One translation unit: the declarations of the package's own headers, and their errors."""

    def __init__(self, job: Json, headers: Sequence[str], language: str) -> None:
        self._root = Path(job["root"])
        self._exports = frozenset(job["exports"])
        # MSVC's symbols by their names alone, since the standard library here is another.
        self._decorated = {each.partition("@@")[0] for each in self._exports if each[:1] == "?"}
        self._source = cache(lambda where: (self._root / where).read_bytes())
        self._own = cache(self._own_path)
        self._pending: list[Any] = []
        self.declared: dict[str, Json] = {}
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
        index = _clang().Index.create()
        self._unit = index.parse(
            "all.h",
            [*_LANGUAGES[language], *job["options"], *_QUIET],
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
        while self._pending:
            self._type(self._pending.pop())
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
                    errors.setdefault(header, _UNNAMED.sub("(unnamed)", each.spelling))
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
                self._values[cursor.spelling.removeprefix(_PROBE)] = _value(cursor)

    def _declaration(self, cursor: Any, where: str) -> None:
        kind = cursor.kind.name
        if kind in _SCOPES:
            self._scope(cursor)
        elif kind in (*_RECORDS, "ENUM_DECL") and cursor.is_definition():
            self._pending.append(cursor.type.get_canonical())
            self._scope(cursor)
        elif kind in _TEMPLATES and cursor.is_definition():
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
        name, source, end = _qualified(cursor), self._source(where), cursor.extent.end.offset
        symbol = self._symbol(cursor, where)
        has_body = source[end - 1 : end] == b"}" or source[end : end + 1] != b";"
        if not (has_body or symbol in self.declared):
            return
        parameters = _parameters(cursor)
        names = [each.spelling for each in parameters]
        const = " const" * cursor.is_const_method()
        key = f"{{{name}{_specialization(cursor)}}}({cursor.displayname.partition('(')[2]}{const}"
        if symbol in self.declared:
            callbacks = (_callback_places(each, each.spelling) for each in parameters)
            self.declared[symbol] |= {
                "fields": [*_places(names), *chain.from_iterable(callbacks)],
                "promises": [*_promises(cursor), *_lengths(parameters)],
            }
        if has_body:
            uses: list[str] = []
            for each in parameters:
                self._spell(each.type, uses)
            start = _end_of_declarator(cursor, source)
            more: Json = {
                "owner": _owner(cursor),
                "symbol": symbol,
                "parameters": names,
                "uses": uses,
            }
            more["gives_number"] = _gives_number(cursor)
            self._piece("body", key, cursor, where, name=name, start=start, **more)
        if b"=" in source[cursor.location.offset : end]:
            owner = symbol if symbol in self.declared else key
            for place, each in enumerate(parameters, 1):
                label = f"the default of parameter {each.spelling or place} of {name}"
                self._piece("default", f"={owner} {place}", each, where, name=label, owner=owner)

    def _data(self, cursor: Any, where: str) -> None:
        """A variable's symbol, and the initial value of a constant or a field."""
        is_field, name = cursor.kind.name == "FIELD_DECL", _qualified(cursor)
        if is_field:
            key = f"={name}{_specialization(cursor)}"
            self._piece("default", key, cursor, where, name=name, owner=_owner(cursor))
            return
        symbol, is_const = self._symbol(cursor, where), _is_const(cursor.type)
        if symbol in self.declared and not is_const:
            self.declared[symbol]["promises"] = ["writable"]
        if is_const:
            value = "" if _is_in_template(cursor.semantic_parent) else _value(cursor)
            key = f"#{name}{_specialization(cursor)}"
            self._piece("constant", key, cursor, where, name=name, value=value)

    def _alias(self, cursor: Any, where: str) -> None:
        """A typedef of a number or a callback, which may be in no signature."""
        type_, uses = cursor.underlying_typedef_type.get_canonical(), list[str]()
        target = type_.get_pointee() if type_.kind.name == "POINTER" else type_
        if not _owner(cursor) and target.kind.name not in ("RECORD", "ENUM", "VOID"):
            name, text = _qualified(cursor), self._spell(type_, uses)
            entry = {"kind": "variable", "name": name, "where": where, "text": text, "uses": uses}
            self.declared[f"typedef {name}"] = entry | {"fields": _callback_places(cursor, name)}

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
        if template.kind.name != "CLASS_TEMPLATE":  # a partial specialization
            name = f"{_qualified(template)}<{template.displayname.partition('<')[2]}"
        entry = {"kind": "record", "name": name, "where": where, "uses": uses}
        self.declared[name] = entry | members

    def _symbol(self, cursor: Any, where: str) -> str:
        """Declare a function or a variable if the library exports it. Returns its key, if any."""
        parent, is_variable = cursor.semantic_parent, cursor.kind.name == "VAR_DECL"
        is_bodiless = cursor.get_definition() is None and not cursor.is_default_method()
        if "TEMPLATE" in cursor.kind.name or _is_in_template(parent):
            if is_bodiless:
                self.bodiless.add(_qualified(cursor))
            return _qualified(cursor)
        is_member = parent.kind.name in _RECORDS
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
        entry: Json = {"kind": kind, "name": _qualified(cursor), "where": where, "uses": uses}
        if is_member and not is_variable and not cursor.is_static_method():
            self._spell(parent.type, uses)
            entry["traits"] = {"object": "this"}
        self.declared[key] = entry | {"text": self._spell(cursor.type, uses)}
        return key

    def _is_exported(self, symbol: str) -> bool:
        return symbol in self._exports or symbol.partition("@@")[0] in self._decorated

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
                yield from _callback_places(field, prefix + name)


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
        if cursor.kind.name in ("NAMESPACE", *_TEMPLATES, *_RECORDS):
            names.append(cursor.spelling)
    return _UNNAMED.sub("(unnamed)", "::".join(reversed(names)))


def _is_in_template(scope: Any) -> bool:
    while scope is not None and not scope.kind.name.startswith("CLASS_TEMPLATE"):
        scope = scope.semantic_parent
    return scope is not None


def _specialization(member: Any) -> str:
    """What tells apart the members of one name in the specializations of a class template."""
    parent = member.semantic_parent
    is_special = parent.kind.name in (*_RECORDS, _TEMPLATES[1]) and "<" in parent.displayname
    return f" in {parent.displayname}" if is_special else ""


def _owner(member: Any) -> str:
    """The key of the class that something is a member of, if it is."""
    parent = member.semantic_parent
    if parent.kind.name in _TEMPLATES:
        return f"{_qualified(parent)}<>"
    return _key(parent.type.get_canonical()) if parent.kind.name in _RECORDS else ""


def _gives_number(function: Any) -> bool:
    is_template = "TEMPLATE" in function.kind.name or _is_in_template(function.semantic_parent)
    result = function.result_type.get_canonical().kind.name
    return not is_template and result in (*_SIGNED, *_UNSIGNED, "ENUM")


def _end_of_declarator(function: Any, source: bytes) -> int:
    """Where a function's body may start. That of a constexpr or `auto` function is not skipped."""
    body = next((e for e in function.get_children() if e.kind.name == "COMPOUND_STMT"), None)
    if body is None:
        return int(function.extent.end.offset)
    initializers = _INITIALIZERS.search(source, function.location.offset, body.extent.start.offset)
    return initializers.end() if initializers else int(body.extent.start.offset)


def _is_const(written: Any) -> bool:
    type_ = written.get_canonical()
    is_array = type_.kind.name in ("CONSTANTARRAY", "INCOMPLETEARRAY")
    return type_.is_const_qualified() or (is_array and _is_const(type_.get_array_element_type()))


def _places(parameters: Sequence[str]) -> list[Json]:
    """Parameters as members, which shows two of one type that have changed places."""
    return [
        {"name": name or f"#{place}", "type": "parameter", "place": place}
        for place, name in enumerate(parameters, 1)
    ]


def _parameters(cursor: Any) -> list[Any]:
    return [each for each in cursor.get_children() if each.kind.name == "PARM_DECL"]


def _callback_places(cursor: Any, name: str) -> list[Json]:
    """The parameters of what a field, a parameter or a typedef points to, if that is a function."""
    if cursor.type.get_canonical().get_pointee().kind.name != "FUNCTIONPROTO":
        return []
    while not (parameters := _parameters(cursor)):
        aliases = (
            each.referenced for each in cursor.get_children() if each.kind.name == "TYPE_REF"
        )
        if (cursor := next((e for e in aliases if e.kind.name == "TYPEDEF_DECL"), None)) is None:
            return []
    places = _places([each.spelling for each in parameters])
    return [each | {"name": f"{name}({each['name']})"} for each in places]


def _lengths(parameters: Sequence[Any]) -> list[str]:
    """Array parameters' lengths, which no type keeps but a caller sizes its buffer by."""
    types = (each.type.get_canonical() for each in parameters)
    return [
        f"{each.get_array_size()} elements in parameter {place}"
        for place, each in enumerate(types, 1)
        if each.kind.name == "CONSTANTARRAY"
    ]


def _promises(function: Any) -> list[str]:
    """What a caller's compiler counts on."""
    type_ = function.type.get_canonical()
    found = ["noexcept"] if type_.spelling.endswith((" noexcept", " throw()")) else []
    if type_.get_result().kind.name == "VOID":
        printed = function.pretty_printed(_clang().PrintingPolicy.create(function))
        found += ["noreturn"] if _NORETURN.search(printed.partition("{")[0]) else []
    if type_.kind.name == "FUNCTIONPROTO":
        for place, each in enumerate(type_.argument_types(), 1):
            if each.kind.name in _POINTERS and _is_const(each.get_pointee()):
                found.append(f"const in parameter {place}")
    return found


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


def _to_look_for(job: Json, unit: Unit) -> list[str]:
    return sorted(unit.missing.difference(job["looked_for"])) if job["can_look"] else []


def read(job: Json) -> Json:
    """Read the headers together, and then alone each one that only their company may have upset.

    If an include is missing that has not been looked for yet, the answer is only that.
    """
    unit = Unit(job, job["outermost"], "c++")
    units = [unit]
    left_out = [each for each in job["headers"] if each not in unit.headers]
    if left_out and not _to_look_for(job, unit):
        units.append(Unit(job, [*job["outermost"], *left_out], "c++"))
    if missing := _to_look_for(job, units[-1]):
        return {"missing": missing}
    declared, errors, pieces = unit.read(), unit.errors, unit.pieces
    for whole in units[1:]:
        declared = whole.read() | declared
        more = (each for each in whole.pieces if each["where"] not in unit.headers)
        # A body that consumers do not see without a macro is the library's own.
        pieces += (each for each in more if each.get("symbol") not in unit.bodiless)
        errors |= {name: why for name, why in whole.errors.items() if name not in unit.headers}
    hopeless = [name for name, why in errors.items() if "file not found" in why]
    for name in hopeless:  # which grows
        hopeless += [each for each in job["includers"].get(name, ()) if each not in hopeless]
    upset = [name for name in errors if name not in hopeless]
    for name in upset[:_MAX_READ_ALONE]:
        tries = (Unit(job, [name], language) for language in _LANGUAGES)
        if name in errors and (alone := next((e for e in tries if not e.errors), None)):
            mended = alone.headers & errors.keys()
            found = alone.read()
            declared = found | declared | {k: d for k, d in found.items() if d["where"] in mended}
            pieces = [each for each in pieces if each["where"] not in mended]
            pieces += (each for each in alone.pieces if each["where"] in mended)
            errors = {each: why for each, why in errors.items() if each not in mended}
    bodiless = sorted(unit.bodiless)
    return {"declared": declared, "errors": errors, "bodiless": bodiless, "pieces": pieces}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    (folder / "read.json").write_text(json.dumps(read(json.loads((folder / "job").read_bytes()))))
