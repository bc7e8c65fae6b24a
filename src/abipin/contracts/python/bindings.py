"""The names that a module's source binds."""

import ast
import builtins
import re
from collections.abc import Iterable, Iterator

from abipin.contracts.python.model import Module

_MAKES_NAMES = (
    *("globals()", "locals()", "vars()", "exec(", "sys.modules", "sys.meta_path", "f_globals"),
    *("__path__", "global_enum", "._convert_(", "declare_namespace"),
)
_GLOBAL = re.compile(r"global +([\w, ]+)$", re.M)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
_NAMED = (*_SCOPES, ast.MatchAs, ast.MatchStar)
_NOT_ENTERED = (*_SCOPES, *_IMPORTS, ast.Lambda, ast.Dict, ast.Name)
_IDLE = (ast.Constant, ast.expr_context)


def bound_in(tree: ast.Module, text: str, package: str) -> Module:
    """What a module binds. `package` is the one that its relative imports start from."""
    names, stars = declared_global(text), []
    for node in _in_scope(tree.body):
        if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
            stars.append(imported_from(node, package))
        else:
            names.update(names_bound_by(node))
    return Module(
        tuple(sorted(names)),
        tuple(stars),
        _exports(tree) if "__all__" in names else None,
        is_open="__getattr__" in names or any(each in text for each in _MAKES_NAMES),
        makes_modules="ModuleType(" in text,
    )


def names_from_star(tree: ast.Module) -> set[str]:
    """The names that a module reads, and that only its one star import can have bound."""
    if not has_star(tree):
        return set()
    nodes: list[ast.AST] = [tree]
    for node in nodes:
        nodes += inner_nodes(node)
    read = {each.id for each in nodes if isinstance(each, ast.Name)}
    if sum(map(_is_star, nodes)) > 1 or read & {"globals", "locals", "vars", "exec", "builtins"}:
        return set()
    bound = {name for each in nodes for name in names_bound_by(each)}
    bound |= {each.arg for each in nodes if isinstance(each, ast.arg)}
    bound |= {each.name or "" for each in nodes if isinstance(each, ast.ExceptHandler)}
    return {name for name in read - bound - vars(builtins).keys() if not name.startswith("_")}


def has_star(tree: ast.Module) -> bool:
    """Whether a module has an unindented star import."""
    return any(map(_is_star, tree.body))


def _is_star(node: ast.AST) -> bool:
    return isinstance(node, ast.ImportFrom) and node.names[0].name == "*"


def declared_global(text: str) -> set[str]:
    """The variables of a module that its functions may set."""
    return {name for found in _GLOBAL.findall(text) for name in re.findall(r"\w+", found)}


def imported_from(node: ast.ImportFrom, package: str) -> str:
    """The absolute name of the module that a `from` import names."""
    start = package.rsplit(".", node.level - 1)[0] if node.level else ""
    return ".".join(filter(None, (start, node.module)))


def names_bound_in(statements: Iterable[ast.AST]) -> set[str]:
    """The names that these statements may bind or delete in their own scope."""
    return {name for node in _in_scope(statements) for name in names_bound_by(node)}


def names_bound_by(node: ast.AST) -> list[str]:
    """The names that one node binds or deletes."""
    if isinstance(node, ast.Name):
        return [] if isinstance(node.ctx, ast.Load) else [node.id]
    if isinstance(node, _IMPORTS):
        return [each.asname or each.name.partition(".")[0] for each in node.names]
    if isinstance(node, _NAMED) and node.name:
        return [node.name]
    return []


def inner_nodes(node: ast.AST) -> list[ast.AST]:
    """The nodes directly within one, but for constants, which neither bind nor read a name."""
    found: list[object] = []
    for name in node._fields:
        value = getattr(node, name, None)
        found += value if isinstance(value, list) else [value]
    return [each for each in found if isinstance(each, ast.AST) and not isinstance(each, _IDLE)]


def _in_scope(statements: Iterable[ast.AST]) -> Iterator[ast.AST]:
    pending = list(statements)
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, _NOT_ENTERED):
            pending += inner_nodes(node)


def _exports(tree: ast.Module) -> tuple[str, ...]:
    for node in tree.body:
        match node:
            case ast.Assign([ast.Name("__all__")], ast.List(items) | ast.Tuple(items)):
                return tuple(str(each.value) for each in items if isinstance(each, ast.Constant))
    return ()
