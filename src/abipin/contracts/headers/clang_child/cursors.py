"""What one of libclang's cursors says: its name, its value, its parameters."""

import ctypes
import importlib
import re
from collections.abc import Sequence
from functools import cache
from typing import Any

Json = dict[str, Any]

RECORDS = ("STRUCT_DECL", "CLASS_DECL", "UNION_DECL")
TEMPLATES = ("CLASS_TEMPLATE", "CLASS_TEMPLATE_PARTIAL_SPECIALIZATION")
POINTERS = {"POINTER": "*", "LVALUEREFERENCE": "&", "RVALUEREFERENCE": "&&"}
SIGNED = ("SCHAR", "SHORT", "INT", "LONG", "LONGLONG")
UNSIGNED = ("UCHAR", "USHORT", "UINT", "ULONG", "ULONGLONG")
UNNAMED = re.compile(r"\((unnamed|anonymous|lambda)[^()]* at [^()]*\)")
_INITIALIZERS = re.compile(rb"\)[\w\s]*(?=:[^:])")
_NORETURN = re.compile(r"\b(noreturn|_Noreturn)\b")
_INTEGER, _FLOAT, _STRING = 1, 2, 4  # CXEvalResultKind


@cache
def clang() -> Any:
    """libclang's Python bindings."""
    return importlib.import_module("clang.cindex")


@cache
def _native(name: str, result: Any, argument: Any = ctypes.c_void_p) -> Any:
    """A function of libclang that its Python bindings lack."""
    function = getattr(clang().conf.lib, name)
    function.restype, function.argtypes = result, [argument]
    return function


def value_of(variable: Any) -> str:
    """What a variable's initializer comes to, if that is a number or a string."""
    result = _native("clang_Cursor_Evaluate", ctypes.c_void_p, clang().Cursor)(variable)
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


def name_of(type_: Any) -> str:
    """A type's name, without `struct` or the like."""
    spelling = UNNAMED.sub("(unnamed)", type_.get_declaration().type.get_canonical().spelling)
    return re.sub(r"^(struct|union|enum) ", "", spelling)


def key_of(type_: Any) -> str:
    """A type's name. One that has none goes by its first member."""
    cursor = type_.get_declaration()
    if not cursor.is_anonymous():
        return name_of(type_)
    first = next((each.spelling for each in cursor.get_children()), "")
    return f"{name_of(type_)} with {UNNAMED.sub('(unnamed)', first)}"


def qualified_name(cursor: Any) -> str:
    """The name with its namespaces and classes."""
    names = [re.sub(r"(?<=\w)<.*>$", "", cursor.spelling)]
    while (cursor := cursor.semantic_parent) is not None:
        if cursor.kind.name in ("NAMESPACE", *TEMPLATES, *RECORDS):
            names.append(cursor.spelling)
    return UNNAMED.sub("(unnamed)", "::".join(reversed(names)))


def is_in_template(scope: Any) -> bool:
    """Whether a scope is a class template, or lies in one."""
    while scope is not None and not scope.kind.name.startswith("CLASS_TEMPLATE"):
        scope = scope.semantic_parent
    return scope is not None


def specialization(member: Any) -> str:
    """What tells apart the members of one name in the specializations of a class template."""
    parent = member.semantic_parent
    is_special = parent.kind.name in (*RECORDS, TEMPLATES[1]) and "<" in parent.displayname
    return f" in {parent.displayname}" if is_special else ""


def owner_of(member: Any) -> str:
    """The key of the class that something is a member of, if it is."""
    parent = member.semantic_parent
    if parent.kind.name in TEMPLATES:
        return f"{qualified_name(parent)}<>"
    return key_of(parent.type.get_canonical()) if parent.kind.name in RECORDS else ""


def gives_number(function: Any) -> bool:
    """Whether a function returns an integer or an enum, whatever its template's arguments."""
    is_template = "TEMPLATE" in function.kind.name or is_in_template(function.semantic_parent)
    result = function.result_type.get_canonical().kind.name
    return not is_template and result in (*SIGNED, *UNSIGNED, "ENUM")


def end_of_declarator(function: Any, source: bytes) -> int:
    """Where a function's body may start. That of a constexpr or `auto` function is not skipped."""
    body = next((e for e in function.get_children() if e.kind.name == "COMPOUND_STMT"), None)
    if body is None:
        return int(function.extent.end.offset)
    initializers = _INITIALIZERS.search(source, function.location.offset, body.extent.start.offset)
    return initializers.end() if initializers else int(body.extent.start.offset)


def is_const(written: Any) -> bool:
    """Whether a type is const, or an array of such."""
    type_ = written.get_canonical()
    is_array = type_.kind.name in ("CONSTANTARRAY", "INCOMPLETEARRAY")
    return type_.is_const_qualified() or (is_array and is_const(type_.get_array_element_type()))


def places_of(parameters: Sequence[str]) -> list[Json]:
    """Parameters as members, which shows two of one type that have changed places."""
    return [
        {"name": name or f"#{place}", "type": "parameter", "place": place}
        for place, name in enumerate(parameters, 1)
    ]


def parameters_of(cursor: Any) -> list[Any]:
    """The parameters of a function, or of what points to one."""
    return [each for each in cursor.get_children() if each.kind.name == "PARM_DECL"]


def callback_places(cursor: Any, name: str) -> list[Json]:
    """The parameters of what a field, a parameter or a typedef points to, if that is a function."""
    if cursor.type.get_canonical().get_pointee().kind.name != "FUNCTIONPROTO":
        return []
    while not (parameters := parameters_of(cursor)):
        aliases = (
            each.referenced for each in cursor.get_children() if each.kind.name == "TYPE_REF"
        )
        if (cursor := next((e for e in aliases if e.kind.name == "TYPEDEF_DECL"), None)) is None:
            return []
    places = places_of([each.spelling for each in parameters])
    return [each | {"name": f"{name}({each['name']})"} for each in places]


def lengths_of(parameters: Sequence[Any]) -> list[str]:
    """Array parameters' lengths, which no type keeps but a caller sizes its buffer by."""
    types = (each.type.get_canonical() for each in parameters)
    return [
        f"{each.get_array_size()} elements in parameter {place}"
        for place, each in enumerate(types, 1)
        if each.kind.name == "CONSTANTARRAY"
    ]


def promises_of(function: Any) -> list[str]:
    """What a caller's compiler counts on."""
    type_ = function.type.get_canonical()
    found = ["noexcept"] if type_.spelling.endswith((" noexcept", " throw()")) else []
    if type_.get_result().kind.name == "VOID":
        printed = function.pretty_printed(clang().PrintingPolicy.create(function))
        found += ["noreturn"] if _NORETURN.search(printed.partition("{")[0]) else []
    if type_.kind.name == "FUNCTIONPROTO":
        for place, each in enumerate(type_.argument_types(), 1):
            if each.kind.name in POINTERS and is_const(each.get_pointee()):
                found.append(f"const in parameter {place}")
    return found
