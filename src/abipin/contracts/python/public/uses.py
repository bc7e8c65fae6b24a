"""Which of a few given names a package's source relies on, in its functions too."""

import ast
import contextlib
from collections.abc import Collection, Iterator

import msgspec

from abipin.cache import cache_get, cache_key, cache_put
from abipin.contracts.python.bindings import names_bound_by
from abipin.contracts.python.model import top_of
from abipin.contracts.python.public.reading import parsed_modules
from abipin.contracts.python.public.source import chain_of, imports_in, never_holds
from abipin.packages.modules import is_for_users, is_private, prefixes
from abipin.packages.package import LocalPackage, Package

_FORGIVING = ("ImportError", "ModuleNotFoundError", "AttributeError", "Exception")


class Mentions(msgspec.Struct):
    """What one module's source names."""

    taken: set[str]  # the dotted names of other packages that it relies on, with their holders
    values: set[str]  # those that it calls, subclasses or passes on, as it would a class
    attributes: set[str]  # what it reads off objects, whose types are not known
    tested: set[str]  # what it asks about with `hasattr` or `getattr`

    def uses(self, dotted: str) -> bool:
        """Whether it relies on a name. An object's attribute counts where its class is named."""
        holder, _, name = dotted.rpartition(".")
        is_member = holder in self.values and name in self.attributes
        return name not in self.tested and (dotted in self.taken or is_member)


def used_by(package: Package, names: Collection[str], version: int) -> dict[str, list[str]]:
    """Those of the dotted names that the package relies on, each with the modules that do."""
    tops = sorted(set(map(top_of, names)))
    key = cache_key(version, package.sha256, tops)
    modules = cache_get("mentions", key, dict[str, Mentions]) if package.sha256 else None
    if modules is None:
        modules = _read(package if isinstance(package, LocalPackage) else package.fetch(), tops)
        if package.sha256:
            cache_put("mentions", key, modules)
    users = {name: [user for user, each in modules.items() if each.uses(name)] for name in names}
    return {name: found for name, found in users.items() if found}


def _read(package: LocalPackage, tops: Collection[str]) -> dict[str, Mentions]:
    found = {}
    for module, parent, tree in parsed_modules(package, naming=tops):
        if tree and (is_for_users(module) or is_private(module)):
            with contextlib.suppress(RecursionError):  # generated code may nest without end
                found[module] = _mentions(tree, parent, tops)
    return {module: each for module, each in sorted(found.items()) if each.taken}


def _mentions(tree: ast.Module, package: str, tops: Collection[str]) -> Mentions:
    everything, nodes = list(ast.walk(tree)), list(_unguarded(tree))
    imports = list(imports_in(everything, package))
    # A name that is imported from two places is taken from whichever has it.
    origins = {name: origin for name, origin in imports if top_of(origin) in tops}
    for name, origin in imports:
        if origins.get(name, origin) != origin:
            del origins[name]
    stars = [origin.removesuffix("*") for name, origin in imports if name == "*"]
    bound = {name for node in everything for name in names_bound_by(node)}

    def meanings(node: ast.AST) -> list[str]:
        if not (chain := chain_of(node)):
            return []
        if chain[0] in origins:
            return [".".join([origins[chain[0]], *chain[1:]])]
        return [] if chain[0] in bound else [star + ".".join(chain) for star in stars]

    imported = {origin for _, origin in imports_in(nodes, package)}
    imported.update(e.name for node in nodes if isinstance(node, ast.Import) for e in node.names)
    taken = imported.union(*map(meanings, nodes))
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    holders = {id(node.value) for node in everything if isinstance(node, ast.Attribute)}
    return Mentions(
        {each for dotted in taken if top_of(dotted) in tops for each in prefixes(dotted)},
        {each for node in everything if id(node) not in holders for each in meanings(node)},
        {node.attr for node in attributes if not meanings(node)},
        set(filter(None, map(_tested, everything))),
    )


def _tested(node: ast.AST) -> str | None:
    match node:
        case ast.Call(ast.Name("hasattr" | "getattr"), [_, ast.Constant(str(name)), *_]):
            return name
    return None


def _unguarded(node: ast.AST) -> Iterator[ast.AST]:
    """The nodes that are neither tried, with a way out, nor behind a test of a version."""
    yield node
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Try) and any(map(_forgives, node.handlers)):
        children = [*node.finalbody]
    elif isinstance(node, ast.If) and never_holds(node.test):
        children = [*node.orelse]
    elif isinstance(node, ast.If | ast.IfExp) and "version" in ast.unparse(node.test).lower():
        children = [node.test]
    for child in children:
        yield from _unguarded(child)


def _forgives(handler: ast.ExceptHandler) -> bool:
    caught = {each.id for each in ast.walk(handler.type or handler) if isinstance(each, ast.Name)}
    catches = handler.type is None or not caught.isdisjoint(_FORGIVING)
    return catches and not isinstance(handler.body[-1], ast.Raise)
