"""A consumer's needs: what importing it always reaches, and what only some of its modules do."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property

from msgspec.structs import replace

from abipin.contracts.needs import Guard, Need, Premise
from abipin.contracts.python.cython_sources import compiled_uses
from abipin.contracts.python.model import IMPORT, Use, top_of
from abipin.contracts.python.sources import Sources, read_sources
from abipin.packages.modules import is_for_users, is_named_after, is_private, prefixes
from abipin.packages.package import LocalPackage


class Reach:
    """Follows the imports among one package's modules."""

    def __init__(self, package: LocalPackage, sources: Sources) -> None:
        sources = replace(sources, uses=sources.uses | compiled_uses(package))
        self._package, self._sources = package, sources
        self._own = {*package.python_modules, *package.extension_modules}
        self._folders = {prefix for name in self._own for prefix in prefixes(name)}
        self._imports = {name: self._imported_by(name, uses) for name, uses in sources.uses.items()}

    def needs(self) -> Iterator[Need]:
        """Each need, with the module that has it; or a public one that comes to it."""
        seen: set[str] = set()
        uses, imports = self._sources.uses, self._imports
        for name in reached(self._package.main_modules, imports, seen):
            yield from self._needs_of(uses[name], name, Guard())
        optional = self._needing_extras(seen)
        for command, called in self._sources.commands.items():
            if command not in optional and not any(map(self._is_extra, called)):
                yield from self._needs_of(called, command, Guard(is_of_command=True))
                for name in reached(self._imported_by(command, called) - optional, imports, seen):
                    yield from self._needs_of(uses[name], name, Guard(is_of_command=True))
        public = sorted(filter(is_for_users, imports.keys() - optional - seen))
        seen.update(public)
        for user in public:
            for name in (user, *reached(imports[user], imports, seen)):
                yield from self._needs_of(uses[name], user, Guard(is_partial=True))
        yield from self._on_a_sole_stranger(optional)

    def standard_needs(self) -> list[Need]:
        """What importing the package always takes from the standard library."""
        always = reached(self._package.main_modules, self._imports, set())
        uses = {use for name in always for use in self._sources.standard.get(name, ())}
        return [Need(use.module, use.symbol, use.kind) for use in uses]

    def _on_a_sole_stranger(self, optional: Collection[str]) -> Iterator[Need]:
        """The needs of public modules on their one package that no requirement is named after.

        A requirement may hold it all the same, as scikit-learn holds `sklearn`.
        """
        uses, strangers = self._sources.uses, defaultdict(set)
        for name in optional:
            for top in {top_of(use.module) for use in uses[name] if self._is_extra(use)}:
                strangers[top].add(name)
        needing = {top: set(reached(by, self._importers, set())) for top, by in strangers.items()}
        counts = Counter(name for names in needing.values() for name in names)
        unusual = [name for name in optional if not (is_for_users(name) or is_private(name))]
        counts.update(reached(unusual, self._importers, set()))
        for top, names in sorted(needing.items()):
            public = sorted(name for name in names if is_for_users(name) and counts[name] == 1)
            seen = {*public, *(uses.keys() - names)}
            for user in public:
                for name in (user, *reached(self._imports[user], self._imports, seen)):
                    on_it = (use for use in uses[name] if top_of(use.module) == top)
                    yield from self._needs_of(on_it, user, Guard(is_partial=True))

    def _imported_by(self, module: str, uses: Iterable[Use]) -> set[str]:
        """The package's own source modules that are always imported with one."""
        names = [module, *(use.dotted for use in uses if use.is_plain and use.kind == IMPORT)]
        return {each for name in names for each in prefixes(name) if each in self._sources.uses}

    def _is_own(self, use: Use) -> bool:
        return use.dotted in self._folders or not self._own.isdisjoint(prefixes(use.dotted))

    def _is_extra(self, use: Use) -> bool:
        """Whether it is of a package that no plain requirement is named after."""
        top = top_of(use.module)
        return use.is_plain and not self._is_own(use) and top not in self._expected

    @cached_property
    def _expected(self) -> set[str]:
        """The top-level packages that are there wherever this one is installed."""
        uses, required = self._sources.uses, self._package.pins().required
        always = reached(self._package.main_modules, self._imports, set())
        every = (*uses.values(), *self._sources.commands.values())
        used = {top_of(use.module) for each in every for use in each}
        sure = {top_of(use.module) for name in always for use in uses[name] if use.is_plain}
        return sure | {top for top in used if is_named_after(top, required)}

    @cached_property
    def _importers(self) -> dict[str, set[str]]:
        importers: dict[str, set[str]] = {name: set() for name in self._imports}
        for name, imported in self._imports.items():
            for each in imported:
                importers[each].add(name)
        return importers

    def _needing_extras(self, essential: Collection[str]) -> set[str]:
        """The modules that need more than the package requires, and those that import them."""
        direct = [
            name
            for name, uses in self._sources.uses.items()
            if name not in essential
            if any(map(self._is_extra, uses)) or not (is_for_users(name) or is_private(name))
        ]
        return set(reached(direct, self._importers, set()))

    def _needs_of(self, uses: Iterable[Use], user: str, reach: Guard) -> Iterator[Need]:
        for use in uses:
            # A package may put back a name that its provider has lost. A `__version__` is its own.
            names = set(use.dotted.split(".")[1:]) - {"__version__"}
            is_supplied = not self._sources.patched.isdisjoint(names)
            is_followed = all(package == top_of(use.module) for package, _ in use.given)
            premises = tuple(filter(None, (self._askable(each, use) for each in use.premises)))
            is_followed = is_followed and len(premises) == len(use.premises)
            if is_followed and not is_supplied and not self._is_own(use):
                versions = ",".join(filter(None, (versions for _, versions in use.given)))
                guard = replace(
                    reach, versions=versions, otherwise=use.otherwise, premises=premises
                )
                yield Need(use.module, use.symbol, use.kind, used_by=(user,), guard=guard)

    def _askable(self, premise: Premise, use: Use) -> Premise | None:
        """The premise, if it is about Python, the use's own provider or a required package."""
        top = top_of(premise.module)
        if top in ("sys", top_of(use.module)):
            return premise
        required = self._package.pins().on(top).depends
        if not required:
            return None
        return replace(premise, requirement=top if self._package.kind == "conda" else required[0])


def reach_of(package: LocalPackage, version: int) -> Reach:
    """The imports among a package's modules, as this `version` of the contract reads them."""
    return Reach(package, read_sources(package, version))


def reached(starts: Iterable[str], edges: Mapping[str, set[str]], seen: set[str]) -> list[str]:
    """The modules that `starts` lead to and that are not yet `seen`, which gains them."""
    found, pending = [], sorted(starts)
    while pending:
        if (name := pending.pop()) not in seen and name in edges:
            seen.add(name)
            found.append(name)
            pending += sorted(edges[name])
    return found
