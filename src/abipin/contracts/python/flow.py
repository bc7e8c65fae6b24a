"""What running a module's source takes from other modules, and on which ways through it."""

import ast
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

from msgspec.structs import replace

from abipin.contracts.needs import Premise
from abipin.contracts.python.bindings import (
    imported_from,
    inner_nodes,
    names_bound_in,
    names_from_star,
)
from abipin.contracts.python.conditions import Asked, Evaluator, Imported, Installed, Known, Value
from abipin.contracts.python.model import ATTRIBUTE, CALLED, IMPORT, IMPORT_IF_THERE, Use, top_of

_MAX_CALL_DEPTH = 3
_BEFORE_LAZY_ANNOTATIONS = Premise("sys", "version_info", "< (3, 14)")
_PATHS, _LEAVES = (ast.Attribute, ast.Call), (ast.Name, ast.Constant)
_EXITS = (Imported("sys", "exit"), Imported("os", "_exit"))


@dataclass
class Way:
    """One way through some statements."""

    scope: dict[str, Value]
    uses: list[Use] = field(default_factory=list)
    # Those of the standard library. They are lost where ways join, so only sure ones are left.
    standard: list[Use] = field(default_factory=list)
    raises: bool = False  # so it is no way out of another's failure
    returns: bool = False  # whether it may, so that what follows is not sure to run

    def fork(self) -> "Way":
        """A way that starts where this one has got to."""
        return Way(dict(self.scope))

    def forget(self, statements: Iterable[ast.AST]) -> None:
        """Forget the variables that statements may set, which are not followed."""
        self.scope |= dict.fromkeys(names_bound_in(statements))

    def use(self, module: str, symbol: str = "", kind: str = IMPORT) -> None:
        """Note a use."""
        if module:
            uses = self.standard if top_of(module) in sys.stdlib_module_names else self.uses
            uses.append(Use(module, symbol.removesuffix(CALLED), kind))

    def take_in(self, inner: "Way") -> None:
        """Note the uses of a body that is always run."""
        self.uses += inner.uses
        self.standard += inner.standard

    def join(self, ways: Sequence["Way"]) -> None:
        """Go on after one of these ways was taken."""
        alive = [each for each in ways if not each.raises]
        self.raises, self.returns = not alive, any(each.returns for each in alive)
        agreed: dict[str, Value] = {}
        for way in alive:
            for name, value in way.scope.items():
                if (first := agreed.setdefault(name, value)) is not value and first != value:
                    agreed[name] = None
        self.scope |= agreed

    def either(self, ways: Sequence["Way"], taken_if: Sequence[Premise] = ()) -> None:
        """Go on after ways of which one that works is enough. `taken_if` has a test for each."""
        alive = [each for each in ways if not each.raises]
        for way, premise in zip_longest(ways, taken_if):
            if way.raises:
                continue
            for use in way.uses:
                if guarded := _unless_another_works(use, [e for e in alive if e is not way]):
                    self.uses.append(guarded)
                elif premise:
                    self.uses.append(replace(use, premises=(*use.premises, premise)))
        self.join(ways)

    def sure_of(self, package: str) -> tuple[str, ...]:
        """The dotted names that this way always takes from a top-level package."""
        taken = (use.dotted for use in self.uses if use.is_plain and top_of(use.module) == package)
        return tuple(dict.fromkeys(taken))


def _unless_another_works(use: Use, others: Sequence[Way]) -> Use | None:
    """The use with what the other ways take in its place; None if one of them may do without."""
    for way in others:
        # A third package may pass the provider's module on, or have a copy of it.
        copies = (e for e in way.uses if e.is_plain and e.dotted.endswith(f".{use.dotted}"))
        if taken := way.sure_of(top_of(use.module)):
            use = replace(use, otherwise=(*use.otherwise, taken))
        elif copy := next(copies, None):
            use = replace(use, premises=(*use.premises, Premise(copy.module, copy.symbol)))
        else:
            return None
    return use


class Flow:
    """Follows one module's statements. What it cannot follow counts as not reached."""

    def __init__(self, tree: ast.Module, package: str, evaluator: Evaluator) -> None:
        self._package, self._evaluator, self._depth = package, evaluator, 0
        self.has_called = False  # whether the body of any function was followed
        self._functions = {
            each.name: each
            for each in tree.body
            if isinstance(each, ast.FunctionDef) and not each.decorator_list
        }
        self._postpones_annotations = any(map(_postpones_annotations, tree.body))
        self._from_star = names_from_star(tree)
        self._top = self._through(tree.body, Way({"__name__": Known("")}))

    @property
    def raises(self) -> bool:
        """Whether importing the module raises on every way."""
        return self._top.raises

    def imported(self) -> dict[str, Imported]:
        """The module's variables that surely stand for something imported."""
        return {name: each for name, each in self._top.scope.items() if isinstance(each, Imported)}

    def on_import(self) -> tuple[Use, ...]:
        """What importing the module takes."""
        return () if self._top.raises else tuple(dict.fromkeys(self._top.uses))

    def standard(self) -> tuple[Use, ...]:
        """What importing the module always takes from the standard library."""
        return tuple(dict.fromkeys(self._top.standard))

    def on_call(self, function: str) -> tuple[Use, ...]:
        """What calling one of its functions always takes."""
        way = self._top.fork()
        self._call(function, way)
        return tuple(dict.fromkeys(way.uses))

    def _through(self, statements: Iterable[ast.stmt], way: Way) -> Way:
        for statement in statements:
            if way.raises or way.returns:
                break
            getattr(self, f"_on_{type(statement).__name__.lower()}_statement", self._skip)(
                statement, way
            )
        return way

    def _skip(self, node: ast.stmt, way: Way) -> None:
        way.forget([node])
        if self._depth and not isinstance(node, ast.FunctionDef):
            way.returns = any(isinstance(each, ast.Return) for each in ast.walk(node))

    def _on_import_statement(self, node: ast.Import, way: Way) -> None:
        for each in node.names:
            way.use(each.name)
            bound = each.name if each.asname else top_of(each.name)
            way.scope[each.asname or bound] = Imported(bound)

    def _on_importfrom_statement(self, node: ast.ImportFrom, way: Way) -> None:
        module = imported_from(node, self._package)
        for each in node.names:
            way.use(module, each.name.strip("*"))
            way.scope[each.asname or each.name] = Imported(module, each.name)
        if node.names[0].name == "*":
            way.scope |= {name: Imported(module, name) for name in self._from_star}

    def _on_raise_statement(self, node: ast.Raise, way: Way) -> None:
        way.raises = True

    def _on_expr_statement(self, node: ast.Expr, way: Way) -> None:
        self._read(node.value, way)
        if isinstance(call := node.value, ast.Call):
            way.raises = self._evaluator.value(call.func, way.scope) in _EXITS
            if isinstance(call.func, ast.Name) and not way.scope.get(call.func.id):
                self._call(call.func.id, way)

    def _on_assign_statement(self, node: ast.Assign, way: Way) -> None:
        self._read(node.value, way)
        value = self._evaluator.value(node.value, way.scope)
        way.forget(node.targets)
        way.scope |= {each.id: value for each in node.targets if isinstance(each, ast.Name)}

    def _on_annassign_statement(self, node: ast.AnnAssign, way: Way) -> None:
        if not self._depth:  # those of a function's variables are never evaluated
            self._read_annotations([node.annotation], way)
        if node.value:
            self._on_assign_statement(ast.Assign([node.target], node.value), way)

    def _on_functiondef_statement(self, node: ast.FunctionDef, way: Way) -> None:
        for each in (*node.decorator_list, *node.args.defaults):
            self._read(each, way)
        parameters = (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs)
        self._read_annotations([node.returns, *(each.annotation for each in parameters)], way)
        way.scope[node.name] = None

    def _on_classdef_statement(self, node: ast.ClassDef, way: Way) -> None:
        for each in (*node.decorator_list, *node.bases):
            self._read(each, way)
        way.take_in(self._through(node.body, way.fork()))
        way.scope[node.name] = None

    def _on_if_statement(self, node: ast.If, way: Way) -> None:
        self._read(node.test, way)
        test = self._evaluator.value(node.test, way.scope)
        if isinstance(test, Known):
            self._through(node.body if test.value else node.orelse, way)
            return
        ways = [self._through(each, way.fork()) for each in (node.body, node.orelse)]
        if not isinstance(test, Installed):
            way.either(ways, (test.if_true, test.if_false) if isinstance(test, Asked) else ())
            return
        for branch, versions in zip(ways, (test.if_true, test.if_false), strict=True):
            if versions is not None and not branch.raises:
                given = (test.package, versions)
                way.uses += [replace(use, given=(*use.given, given)) for use in branch.uses]
        way.join(ways)

    def _on_try_statement(self, node: ast.Try, way: Way) -> None:
        tried = self._through([*node.body, *node.orelse], way.fork())
        handlers = []
        for each in node.handlers:
            start = way.fork()
            start.forget(node.body)
            handlers.append(self._through(each.body, start))
        package = _sole_package(node.body)
        if package and all(map(_catches_only_absent_modules, node.handlers)):
            names = (use for use in self._through(node.body, way.fork()).uses if use.symbol)
            way.uses += [replace(use, kind=IMPORT_IF_THERE) for use in names]
        way.uses += self._beyond_handlers(node, tried, way)
        way.either([tried, *handlers])
        if package and len(handlers) == 1 and not handlers[0].raises:
            way.scope |= _if_installed(package, node, tried, handlers[0])
        self._through(node.finalbody, way)

    def _beyond_handlers(self, node: ast.Try, tried: Way, before: Way) -> list[Use]:
        """What no handler makes up for, after a `try` has imported one package that is there.

        That is its `else`, and an attribute where only an ImportError is caught.
        """
        package = _only_imported(node.body)
        if package is None or tried.raises:
            return []
        in_body = self._through(node.body, before.fork()).uses
        uses = tried.uses[len(in_body) :] if _sole_package(node.body) else []
        if all(map(_catches_only_import_errors, node.handlers)):
            uses += [use for use in in_body if use.kind == ATTRIBUTE]
        return [replace(use, given=(*use.given, (package, ""))) for use in uses]

    def _call(self, name: str, way: Way) -> None:
        function = self._functions.get(name)
        self.has_called |= function is not None
        if function is None or self._depth >= _MAX_CALL_DEPTH or _is_generator(function):
            return
        # A global variable may have been set again by the time of the call.
        inner = Way({k: v for k, v in way.scope.items() if isinstance(v, Imported)})
        inner.scope |= {
            each.arg: None for each in ast.walk(function.args) if isinstance(each, ast.arg)
        }
        self._depth += 1
        way.take_in(self._through(function.body, inner))
        self._depth -= 1
        way.forget(function.body)

    def _read_annotations(self, annotations: Iterable[ast.expr | None], way: Way) -> None:
        if self._postpones_annotations:
            return
        read = Way(way.scope)
        for each in filter(None, annotations):
            self._read(each, read)
        way.uses += [replace(use, premises=(_BEFORE_LAZY_ANNOTATIONS,)) for use in read.uses]

    def _read(self, expression: ast.expr, way: Way) -> None:
        """Note the attributes of modules, and the modules, that an expression always reads."""
        pending = [expression]
        while pending:
            node = pending.pop()
            is_starred = isinstance(node, ast.Name) and node.id in self._from_star
            is_path = is_starred or isinstance(node, _PATHS)
            value = self._evaluator.value(node, way.scope) if is_path else None
            if isinstance(value, Imported):
                way.use(value.module, value.symbol, ATTRIBUTE if value.symbol else IMPORT)
            elif not isinstance(node, _LEAVES):
                pending += _always_evaluated(node)


def _always_evaluated(node: ast.expr) -> Iterator[ast.expr]:
    match node:
        case ast.BoolOp(_, [first, *_]) | ast.IfExp(first):
            yield first
        case ast.Call(function, arguments, keywords):
            yield from (function, *arguments, *(each.value for each in keywords))
        case ast.Lambda() | ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
            return
        case _:
            yield from (each for each in inner_nodes(node) if isinstance(each, ast.expr))


def _sole_package(statements: Sequence[ast.stmt]) -> str | None:
    """The one top-level package that statements import from, if they can fail in no other way."""
    packages = set()
    for each in statements:
        match each:
            case ast.Import(names):
                packages |= {top_of(alias.name) for alias in names}
            case ast.ImportFrom(str(module), _, 0):
                packages.add(top_of(module))
            case ast.Assign(_, ast.Constant()):
                pass
            case _:
                return None
    return packages.pop() if len(packages) == 1 else None


def _only_imported(statements: Sequence[ast.stmt]) -> str | None:
    """The top-level package that statements start by importing, if the rest only assign."""
    match statements:
        case [ast.Import([ast.alias(name)]), *rest] if name == top_of(name):
            nodes = [node for each in rest for node in ast.walk(each)]
            is_plain = all(isinstance(each, ast.Assign) for each in rest)
            return name if is_plain and not any(isinstance(e, ast.Call) for e in nodes) else None
    return None


def _catches_only_import_errors(handler: ast.ExceptHandler) -> bool:
    is_import_error = isinstance(handler.type, ast.Name) and handler.type.id == "ImportError"
    return is_import_error or _catches_only_absent_modules(handler)


def _catches_only_absent_modules(handler: ast.ExceptHandler) -> bool:
    return isinstance(handler.type, ast.Name) and handler.type.id == "ModuleNotFoundError"


def _if_installed(package: str, node: ast.Try, tried: Way, handler: Way) -> dict[str, Value]:
    """The variables after a `try` that only finds out whether a package is installed."""
    imports = [each for each in node.body if not isinstance(each, ast.Assign)]
    if not all(isinstance(each, ast.Import) and each.names[0].name == package for each in imports):
        return {}
    found: dict[str, Value] = {}
    for name, value in tried.scope.items():
        if value == Known(True) and handler.scope.get(name) == Known(False):
            found[name] = Installed(package, "", None)
    rebound = names_bound_in(node.handlers)
    return found | {name: tried.scope.get(name) for name in names_bound_in(imports) - rebound}


def _postpones_annotations(node: ast.stmt) -> bool:
    is_future = isinstance(node, ast.ImportFrom) and node.module == "__future__"
    return is_future and "annotations" in ast.unparse(node)


def _is_generator(function: ast.FunctionDef) -> bool:
    return any(isinstance(each, ast.Yield | ast.YieldFrom) for each in ast.walk(function))
