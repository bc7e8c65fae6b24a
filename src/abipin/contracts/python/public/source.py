"""The public names in a module's source."""

import ast
import builtins
import collections.abc
import enum
import sys
from collections.abc import Iterable, Iterator

from abipin.contracts.python.bindings import imported_from, inner_nodes, names_bound_in
from abipin.contracts.python.model import top_of
from abipin.contracts.python.public.model import Scope

# What these give serves the module itself, though it is seldom named with an underscore.
_FOR_OWN_USE = ("TypeVar", "ParamSpec", "TypeVarTuple", "getLogger", "get_logger")
# Bases and decorators that add no public member.
_PLAIN = (
    *("abc.ABC", "abc.ABCMeta", "typing.Generic", "typing.Protocol", "typing.final"),
    *("dataclasses.dataclass", "functools.total_ordering", "enum.unique"),
)
_KNOWN_BASES = {module.__name__: module for module in (builtins, enum, collections.abc)}
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def is_public(name: str) -> bool:
    """Whether a name is public by its spelling."""
    return not name.startswith("_") or name == "__version__"


def statements(body: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The statements of one scope that an import may run, with `if` and `try` opened up."""
    for node in body:
        if isinstance(node, ast.If):
            yield from statements(
                node.orelse if never_holds(node.test) else node.body + node.orelse
            )
        elif isinstance(node, ast.Try):
            yield from statements([*node.body, *node.handlers, *node.orelse, *node.finalbody])
        elif isinstance(node, ast.ExceptHandler | ast.With):
            yield from statements(node.body)
        else:
            yield node


def never_holds(test: ast.expr) -> bool:
    """Whether a test is false in every imported module."""
    match test:
        case ast.Name("TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING"):
            return True
        case ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")]):
            return True
    return False


def imports_in(nodes: Iterable[ast.AST], package: str) -> Iterator[tuple[str, str]]:
    """Each name that the imports among these nodes bind, with the dotted name behind it."""
    for node in nodes:
        if isinstance(node, ast.Import):
            for each in node.names:
                yield (each.asname, each.name) if each.asname else (top_of(each.name),) * 2
        elif isinstance(node, ast.ImportFrom):
            for each in node.names:
                yield each.asname or each.name, f"{imported_from(node, package)}.{each.name}"


def chain_of(node: ast.AST | None) -> list[str]:
    """The parts of `a.b.c`; none for any other expression."""
    if isinstance(node, ast.Attribute) and (start := chain_of(node.value)):
        return [*start, node.attr]
    return [node.id] if isinstance(node, ast.Name) else []


class ModuleReader:
    """Reads one module. `package` is the one that its relative imports start from."""

    def __init__(self, tree: ast.Module, name: str, package: str) -> None:
        self._tree, self._name, self._package = tree, name, package
        self._body = list(statements(tree.body))
        self._bound = _bound(self._body)
        imports = list(imports_in(self._body, package))
        self._stars = tuple(origin.removesuffix(".*") for each, origin in imports if each == "*")
        self._origins = {each: origin for each, origin in imports if each != "*"}

    def scope(self, is_open: bool) -> Scope:
        """Its names. `is_open` says whether it may make more at run time."""
        listed, is_listed = self._listed()
        # What `__all__` lists may be a mistake, unless something can supply it.
        public = listed if is_open or self._stars else listed & self._bound
        if not is_listed:
            public |= (
                set(filter(is_public, {*_defined(self._body), *self._exported()})) & self._bound
            )
        aliases = {
            target.id: self._dotted(node.value)
            for node in self._body
            if isinstance(node, ast.Assign) and chain_of(node.value)
            for target in node.targets
            if isinstance(target, ast.Name)
        }
        return Scope(
            tuple(sorted(public)),
            tuple(sorted(filter(is_public, self._bound - public))),
            self._classes(self._body),
            aliases | self._origins,
            self._stars,
            is_listed,
            is_open,
        )

    def _listed(self) -> tuple[set[str], bool]:
        """The names that are written out in `__all__`, and whether it has only those."""
        parts: list[ast.AST | None] = []
        for node in self._body:
            match node:
                case (
                    ast.Assign([ast.Name("__all__")], value)
                    | ast.AnnAssign(ast.Name("__all__"), value=value)
                    | ast.AugAssign(ast.Name("__all__"), value=value)
                    | ast.Expr(
                        ast.Call(ast.Attribute(ast.Name("__all__"), "append" | "extend"), [value])
                    )
                ):
                    parts += value.elts if isinstance(value, ast.List | ast.Tuple) else [value]
        written = [str(each.value) for each in parts if isinstance(each, ast.Constant)]
        return set(written), "__all__" in self._bound and len(written) == len(parts)

    def _exported(self) -> Iterator[str]:
        """The names that it imports in order to offer them."""
        for node in self._body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                yield from (each.name for each in node.names if each.asname == each.name)
        if self._name != self._package:
            return
        used = {node.id for node in ast.walk(self._tree) if isinstance(node, ast.Name)}
        from_imports = (node for node in self._body if isinstance(node, ast.ImportFrom))
        for name, origin in imports_in(from_imports, self._package):
            is_own = top_of(origin) == top_of(self._name)
            if is_own or not (name in used or top_of(origin) in sys.stdlib_module_names):
                yield name

    def _classes(self, body: Iterable[ast.AST]) -> dict[str, Scope]:
        return {node.name: self._class(node) for node in body if isinstance(node, ast.ClassDef)}

    def _class(self, node: ast.ClassDef) -> Scope:
        body = list(statements(node.body))
        bound = _bound(body)
        public = set(filter(is_public, _defined(body))) & bound
        bound.update(_set_on_instances(node))
        sources = []
        for base in map(self._dotted, node.bases):
            module, _, name = base.rpartition(".")
            if module in _KNOWN_BASES:
                bound.update(dir(getattr(_KNOWN_BASES[module], name, None)))
            elif base not in _PLAIN:
                sources.append(base)
        makers = map(self._dotted, [*node.decorator_list, *(each.value for each in node.keywords)])
        is_open = any(each not in _PLAIN for each in makers)
        return Scope(
            tuple(sorted(public)),
            tuple(sorted(filter(is_public, bound - public))),
            self._classes(body),
            sources=tuple(sources),
            is_open=is_open or "__getattr__" in bound,
        )

    def _dotted(self, node: ast.expr) -> str:
        """The absolute name of what is named, called or subscripted; empty for anything else."""
        if isinstance(node, ast.Call | ast.Subscript):
            return self._dotted(node.func if isinstance(node, ast.Call) else node.value)
        if not (chain := chain_of(node)):
            return ""
        first, *rest = chain
        is_builtin = first not in self._bound and hasattr(builtins, first)
        home = "builtins" if is_builtin else self._name
        return ".".join([self._origins.get(first, f"{home}.{first}"), *rest])


def _bound(body: Iterable[ast.AST]) -> set[str]:
    """The names that are left when these statements have run."""
    names: set[str] = set()
    for node in body:
        if isinstance(node, ast.Delete):
            names -= names_bound_in([node])
        else:
            names |= names_bound_in([node])
    return names - {"*"}


def _defined(body: Iterable[ast.AST]) -> Iterator[str]:
    """The functions, classes and constants. A loop's variables are none of these."""
    for node in body:
        if isinstance(node, _DEFINITIONS):
            yield node.name
        elif isinstance(node, ast.Assign | ast.AnnAssign) and not _is_for_own_use(node.value):
            yield from names_bound_in(
                node.targets if isinstance(node, ast.Assign) else [node.target]
            )


def _is_for_own_use(value: ast.expr | None) -> bool:
    called = chain_of(value.func) if isinstance(value, ast.Call) else []
    return bool(called) and called[-1] in _FOR_OWN_USE


def _set_on_instances(node: ast.ClassDef) -> Iterator[str]:
    nodes: list[ast.AST] = [node]
    for each in nodes:
        # Most nodes lie within expressions that are only read.
        if not isinstance(each, ast.expr) or isinstance(getattr(each, "ctx", None), ast.Store):
            nodes += inner_nodes(each)
        match each:
            case ast.Attribute(ast.Name(), name, ast.Store()):
                yield name
            case ast.Assign([ast.Name("__slots__")], ast.Tuple(items) | ast.List(items)):
                yield from (str(item.value) for item in items if isinstance(item, ast.Constant))
