"""A release's public names: by module, and within that by class."""

from collections.abc import Iterator

import msgspec

from abipin.packages.modules import prefixes

UNPARSED = "its source is not in the syntax of the Python that abipin runs on"


class Scope(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """The names of one module or class. Those with a leading underscore are mostly left out."""

    public: tuple[str, ...] = ()
    others: tuple[str, ...] = ()  # there, but not promised: imports, and attributes of instances
    classes: dict[str, "Scope"] = {}  # those that are defined in it
    origins: dict[str, str] = {}  # the dotted name that an import or an alias stands for
    # Where it gets more names from: a module's star imports, or a class's bases.
    sources: tuple[str, ...] = ()
    is_listed: bool = False  # whether `public` is all of its `__all__`
    is_open: bool = False  # whether it may get more names at run time
    error: str | None = None  # why nothing is known of it
    is_imported: bool = False  # whether an import showed it, with all that was set from outside


class Surface(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a release offers to Python code. It is empty unless the whole release was looked at."""

    modules: dict[str, Scope] = {}
    patched: tuple[str, ...] = ()  # names that it may set in a module or a class from outside
    patches_any: bool = False  # whether it does that with names that it computes
    has_requirements: bool = False  # which may supply a module that it does not ship
    is_read: bool = False


class Lookup:
    """Follows names through a release's imports, aliases, star imports and base classes."""

    def __init__(self, surface: Surface) -> None:
        self._surface, self._modules = surface, surface.modules
        self._packages = {each for name in surface.modules for each in prefixes(name)}
        self._module_ids = set(map(id, surface.modules.values()))
        self._scopes: dict[str, Scope | None] = dict(surface.modules)
        self._bound: dict[int, frozenset[str]] = {}

    def has(self, dotted: str) -> bool | None:
        """Whether the release has a module or a name; None if only asking it can tell."""
        if self.has_module(dotted):
            return True
        holder, _, name = dotted.rpartition(".")
        if scope := self.scope(holder):
            is_bound = self._binds(scope, name)
            return None if is_bound is False and self._may_be_shared(holder) else is_bound
        if not holder or self.has_module(holder):
            return None if self._may_be_shared(holder) or self._is_patched(name) else False
        return False if self.has(holder) is False else None

    def has_module(self, name: str) -> bool:
        """Whether the release ships a module, or modules below that name."""
        return name in self._packages

    def may_supply(self, module: str) -> bool:
        """Whether a module that is not shipped may come from a requirement, or at run time."""
        above = [self._modules[each] for each in prefixes(module) if each in self._modules]
        return any(each.is_open for each in above) or self.has(module) is None

    def _may_be_shared(self, package: str) -> bool:
        """Whether a requirement may put modules into a package, which then has no names itself."""
        scope = self._modules.get(package)
        if scope is None:
            return self._surface.has_requirements and (not package or self.has_module(package))
        is_bare = not (scope.sources or set(scope.public) - {"__version__"})
        return self._surface.has_requirements and is_bare and "." not in package

    def _binds(self, scope: Scope, name: str) -> bool | None:
        """Whether a module or a class has a name; None if only asking can tell."""
        if name in self._names(scope):
            return True
        reached = list(self._with_sources(scope))
        for each in filter(None, reached[1:]):
            if name in (each.public if each.is_listed else self._names(each)):
                return True
        is_open = any(each is None or each.is_open or each.error for each in reached)
        return None if is_open or (self._is_patched(name) and not scope.is_imported) else False

    def public(self, scope: Scope) -> list[str]:
        """The public names of a module or a class, with those from its sources in this release."""
        reached = filter(None, self._with_sources(scope, only_exported=True))
        return sorted({name for each in reached for name in each.public})

    def scope(self, dotted: str) -> Scope | None:
        """The module or class that a dotted name leads to; None if it is neither, or not known."""
        if dotted not in self._scopes:
            self._scopes[dotted] = None  # what a cycle finds
            self._scopes[dotted] = self._follow(dotted)
        return self._scopes[dotted]

    def _follow(self, dotted: str) -> Scope | None:
        holder, _, name = dotted.rpartition(".")
        if not holder or not (outer := self.scope(holder)):
            return None
        if name in outer.classes:
            return outer.classes[name]
        if name in outer.origins:
            return self.scope(outer.origins[name])
        if name in self._names(outer):
            return None
        found = (self.scope(f"{source}.{name}") for source in reversed(outer.sources))
        return next(filter(None, found), None)

    def is_module(self, scope: Scope) -> bool:
        """Whether a scope is a module's, and not a class's."""
        return id(scope) in self._module_ids

    def _with_sources(self, scope: Scope, only_exported: bool = False) -> Iterator[Scope | None]:
        """The scope, and each that it gets names from. None stands for one that is not known."""
        pending: list[Scope | None] = [scope]
        seen: set[str] = set()
        while pending:
            yield (each := pending.pop())
            if each and not (each.is_listed and (only_exported or each is not scope)):
                pending += [self.scope(name) for name in each.sources if name not in seen]
                seen.update(each.sources)

    def _names(self, scope: Scope) -> frozenset[str]:
        if id(scope) not in self._bound:
            self._bound[id(scope)] = frozenset((*scope.public, *scope.others))
        return self._bound[id(scope)]

    def _is_patched(self, name: str) -> bool:
        return self._surface.patches_any or name in self._surface.patched
