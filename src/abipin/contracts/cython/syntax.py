"""Cython's syntax tree as text: types, arguments, and digests of the code that a .pxd holds."""

import hashlib
import re
from collections.abc import Iterator
from typing import Any

from Cython.CodeWriter import ExpressionWriter
from Cython.Compiler import Nodes

from abipin.contracts.cython.model import LONE_WORD, Field

Node = Any  # Cython's syntax tree has no types

_LENGTHS = {-1: "short ", 0: "", 1: "long ", 2: "long long "}
_SIGNS = {0: "unsigned ", 1: "", 2: "signed "}
# What a node says besides its children. Its other attributes vary with Cython's version.
_MEANINGFUL = frozenset((
    "name", "attribute", "value", "operator", "module_path", "module_name", "signed", "unsigned",
    "longness", "complex", "typecheck", "state", "relation1", "relation2", "conversion_char",
))  # fmt: skip
_C_TOKEN = re.compile(
    r"""(?P<comment>//[^\n]*|/\*.*?\*/)|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
    r"|\w+\(?|[-+*&|<>=!#]+|\n|\S",
    re.S,
)


def kind(node: Node) -> str:
    """The name of a node's class."""
    return type(node).__name__


def statements(node: Node) -> list[Node]:
    """The statements of a block, with nested lists flattened."""
    if kind(node) == "StatListNode":
        return [each for statement in node.stats for each in statements(statement)]
    return statements(node.body) if kind(node) == "CompilerDirectivesNode" else [node]


def expression(node: Node) -> str:
    """An expression or a base type as text."""
    if isinstance(node, Nodes.CBaseTypeNode):
        return base_type(node)
    return str(ExpressionWriter(allow_unknown_nodes=True).write(node))


def base_type(node: Node) -> str:
    """A base type as text, without `const` and `volatile`, which change no layout."""
    match kind(node):
        case "CSimpleBaseTypeNode":
            return _simple_type(node) + _detail("complex" if node.complex else "")
        case "CComplexBaseTypeNode":
            return declared(node.base_type, node.declarator).type
        case "TemplatedTypeNode":
            listed = ", ".join(map(expression, node.positional_args))
            pairs = node.keyword_args.key_value_pairs if node.keyword_args else ()
            options = sorted(f"{each.key.value}={expression(each.value)}" for each in pairs)
            return f"{base_type(node.base_type_node)}[{listed}]{_detail(', '.join(options))}"
        case "MemoryViewSliceTypeNode":
            steps = [
                f"axis {index} ::{expression(axis.step)}"
                for index, axis in enumerate(node.axes)
                if kind(axis.step) != "NoneNode"
            ]
            axes = ", ".join(":" * len(node.axes))
            return f"{base_type(node.base_type_node)}[{axes}]{_detail(', '.join(steps))}"
        case "CNestedBaseTypeNode":
            return f"{base_type(node.base_type)}.{node.name}"
        case "CTupleBaseTypeNode":
            return f"({', '.join(map(base_type, node.components))})"
    return base_type(node.base_type)


def _simple_type(node: Node) -> str:
    if node.name not in ("int", "char", "double"):
        return ".".join([*node.module_path, node.name or "object"])
    sign = "" if node.signed == 2 and node.name == "int" else _SIGNS[node.signed]
    return f"{sign}{_LENGTHS[node.longness]}{node.name}"


def _detail(text: str) -> str:
    """A part of a type that older snapshots lack, in braces so that it can be left out again."""
    return f" {{{re.sub('[{}]', '', text)}}}" if text else ""


def declared(base: Node, declarator: Node, until: Node = None) -> Field:
    """A name and its type, with `*`, `[n]` and `(arguments)` written after the base type.

    With `until`, a function's declarator, the type is that of the function's result.
    """
    text = base_type(base)
    while kind(declarator) != "CNameDeclaratorNode" and declarator is not until:
        match kind(declarator):
            case "CPtrDeclaratorNode":
                text += "*"
            case "CReferenceDeclaratorNode":
                text += "&"
            case "CArrayDeclaratorNode":
                text += f"[{expression(declarator.dimension) if declarator.dimension else ''}]"
            case "CFuncDeclaratorNode":
                listed = ", ".join(each.type for each in arguments(declarator))
                text += f"({listed}){exception_clause(declarator, text)}"
                text += _detail("nogil" if declarator.nogil else "")
        declarator = declarator.base
    return Field(str(getattr(declarator, "name", "")), text)


def arguments(function: Node) -> tuple[Field, ...]:
    """A function's arguments. The type of an optional one ends in `=*`."""
    found = []
    for argument in function.args:
        base, named = argument.base_type, declared(argument.base_type, argument.declarator)
        if "self" in (named.name, named.type) or getattr(base, "is_self_arg", False):
            found.append(Field("self", "self"))
            continue
        if not named.name and named.type.isidentifier() and _may_be_a_name(base):
            named = Field(named.type, named.type + LONE_WORD)
        found.append(Field(named.name, named.type + ("=*" if argument.default else "")))
    return (*found, Field("", "...")) if function.has_varargs else tuple(found)


def _may_be_a_name(base: Node) -> bool:
    return kind(base) == "CSimpleBaseTypeNode" and not base.is_basic_c_type


def exception_clause(function: Node, result: str) -> str:
    """How a function says that it raised, as a detail. One that returns an object returns NULL."""
    if result == "object" or not function.has_explicit_exc_clause:
        return ""
    value = "" if function.exception_value is None else expression(function.exception_value)
    if function.exception_check == "+":
        return _detail(f"except +{value}")
    if value:
        return _detail(f"except{'?' * bool(function.exception_check)} {value}")
    return _detail("except *" if function.exception_check else "noexcept")


def function_of(declarator: Node) -> Node | None:
    """The part of a declarator that makes it a function; None for a variable or a pointer."""
    while kind(getattr(declarator, "base", None)) not in ("CNameDeclaratorNode", "NoneType"):
        declarator = declarator.base
    return declarator if kind(declarator) == "CFuncDeclaratorNode" else None


def c_names(statement: Node) -> Iterator[tuple[str, str]]:
    """Each name that a statement declares with another name for C, and that name."""
    parts: list[Node] = [statement, getattr(statement, "declarator", None)]
    parts += getattr(statement, "declarators", ())
    if kind(statement) == "CEnumDefNode":
        parts += statement.items or ()
    for part in parts:
        while hasattr(part, "base"):
            part = part.base
        if getattr(part, "cname", None) and part.name:
            yield str(part.name), str(part.cname)


def body_of(function: Node) -> tuple[str, tuple[str, ...]]:
    """A digest of an inline function, and the names that it takes from outside.

    Comments, docstrings, spacing and the names of its arguments make no difference.
    """
    own = [each.name for each in arguments(function_of(function.declarator))]
    words = []
    names: set[str] = set()
    roots = [function.body, *(function.decorators or ())]
    for path, node in (each for root in roots for each in _walk(root)):
        said = {key: str(value) for key, value in vars(node).items() if _says(key, value)}
        if kind(node) == "NameNode" and node.name in own:
            said["name"] = str(own.index(node.name))
        else:
            names.update(_mentioned(node))
        words.append((path, kind(node), sorted(said.items())))
    return _digest(repr(words)), tuple(sorted(names))


def _says(attribute: str, value: object) -> bool:
    return attribute in _MEANINGFUL and bool(value) and not isinstance(value, Nodes.Node)


def _walk(node: Node, path: str = "") -> Iterator[tuple[str, Node]]:
    """Each node with the attributes that lead to it. `child_attrs` would leave out types."""
    yield path, node
    for attribute, value in sorted(vars(node).items()):
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, Nodes.Node):
                yield from _walk(child, f"{path}.{attribute}")


def _mentioned(node: Node) -> Iterator[str]:
    if kind(node) == "NameNode":
        yield str(node.name)
    elif kind(node) == "CSimpleBaseTypeNode" and not node.is_basic_c_type:
        yield _simple_type(node)
    elif kind(node) == "AttributeNode" and kind(node.obj) in ("NameNode", "AttributeNode"):
        yield from (f"{owner}.{node.attribute}" for owner in _mentioned(node.obj))


def digest_of_c(code: str) -> str:
    """A digest of C code, whatever its comments and indentation; empty if it has no code."""
    tokens = (each[0] for each in _C_TOKEN.finditer(code) if not each["comment"])
    lines = [line.strip() for line in " ".join(tokens).split("\n") if line.strip()]
    return _digest("\n".join(lines)) if lines else ""


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]
