"""What a consumer takes from providers.

Some packages hold several builds of the same modules, and choose one when they are imported. Such
a package has `a.b.v1.c` and `a.b.v2.c` on disk, each compiled as `a.b.c`. `a.b.v1` and `a.b.v2` are
its variants.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from string import digits
from typing import Literal

import msgspec
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from abipin.versions import version_or_none

SizeCheck = Literal["error", "warn", "ignore"]


class Premise(msgspec.Struct, frozen=True, omit_defaults=True):
    """Something about an installed package that has to hold for a need to be reached."""

    module: str
    symbol: str
    comparison: str = ""  # of its value with a literal, as `>= (2, 0)`; empty for "it is absent"
    requirement: str = ""  # the consumer's on that package, unless it is the provider

    @property
    def text(self) -> str:
        """The premise in words."""
        dotted = ".".join(filter(None, (self.module, self.symbol)))
        return f"{dotted} {self.comparison or 'is absent'}"


class Guard(msgspec.Struct, frozen=True, omit_defaults=True):
    """When Python source comes to an import or an attribute, and what it may do in its place."""

    is_partial: bool = False  # whether the package imports without it, and only a module does not
    is_of_command: bool = False  # whether only starting one of its commands comes to it
    versions: str = ""  # the provider's releases with which it is reached, as a PEP 440 range
    # The other ways through a `try` or a test, each by the dotted names that it takes.
    otherwise: tuple[tuple[str, ...], ...] = ()
    premises: tuple[Premise, ...] = ()


class Loading(msgspec.Struct, frozen=True, omit_defaults=True):
    """What else the dynamic loader goes by when it comes to a need."""

    beside: tuple[str, ...] = ()  # the other packages' libraries that are loaded too
    inherited: tuple[str, ...] = ()  # the RPATH that serves the library's own needs as well
    # The prefixes and namespaces of the consumer's exports, which a library may call back.
    defined: tuple[str, ...] | None = None
    is_by_path: bool = False  # whether the library is named by its path, and not searched for
    is_in_program: bool = False  # whether the process is the consumer's own, and so wholly known
    is_plug_in: bool = False  # whether the program that opens it may have the symbol
    indirect: tuple[str, ...] = ()  # the `libraries` that a plug-in does not link to itself


class Need(msgspec.Struct, frozen=True, omit_defaults=True):
    """One thing that a consumer takes from a provider."""

    module: str  # a module or a library; empty for a symbol that may come from any
    symbol: str  # what is taken from it; empty for a need of the library itself
    kind: str  # what the symbol is; for Cython, `function`, `variable` or `type`
    signature: str | None = None  # a function's or variable's, or the number that NumPy checks
    alias: str | None = None  # a fused function's newer name, which is looked for first
    size: int | None = None  # a type's, when the consumer was built
    check: SizeCheck | None = None  # what follows if the type has grown
    alignment: int | None = None  # None where the check takes no account of the item size
    vtable: bool = False  # whether the type must have C methods
    used_by: tuple[str, ...] = ()  # the consumer's modules, and the paths of its other binaries
    contract: str = ""  # the name of the contract that found it
    version: str | None = None  # of a symbol
    libraries: tuple[str, ...] = ()  # those that a symbol with no `module` may come from
    folders: tuple[str, ...] = ()  # where the loader looks for a library
    guard: Guard | None = None  # only Python source has one; without it, the need is compiled in
    loading: Loading | None = None

    @property
    def is_partial(self) -> bool:
        """Whether the package imports without it, and only one of its modules does not."""
        return bool(self.guard and self.guard.is_partial)

    @property
    def premises(self) -> tuple[Premise, ...]:
        """What has to hold of the installed packages for it to be reached."""
        return self.guard.premises if self.guard else ()

    @property
    def dotted(self) -> str:
        """Its module and symbol, joined with a dot."""
        return ".".join(filter(None, (self.module, self.symbol)))


class Unread(msgspec.Struct, frozen=True):
    """A module whose needs are not all known."""

    module: str
    reason: str
    # The names that its strings end in; None if not even those can be trusted.
    mentions: tuple[str, ...] | None = None
    contract: str | None = None  # None if no contract could read it


class Needs(msgspec.Struct, frozen=True, cache_hash=True):
    """What one package takes from others, or from one provider."""

    needs: tuple[Need, ...] = ()  # a `Need` for each; Python's own built-in types are left out
    modules: tuple[str, ...] = ()  # the extension modules that were looked at
    # The modules that could not be read, each with `module` and `reason`.
    unread: tuple[Unread, ...] = ()
    variants: tuple[str, ...] = ()  # packages whose modules were compiled under the parent's name
    requires: tuple[str, ...] = ()  # a wheel's requirements, extras included, if it has variants
    doubtful: tuple[Need, ...] = ()  # among a provider's share: those that may be someone else's
    has_plain_binaries: bool = False  # programs, or libraries that are no modules

    @property
    def is_compiled(self) -> bool:
        """Whether the package holds compiled code."""
        return bool(self.modules or self.has_plain_binaries or self.compiled.takes_any)

    @property
    def compiled(self) -> "Needs":
        """Without the needs of its Python source, which tie it to no build of a provider."""
        needs, doubtful = (
            tuple(need for need in each if not need.guard) for each in (self.needs, self.doubtful)
        )
        return msgspec.structs.replace(self, needs=needs, doubtful=doubtful)

    @property
    def takes_any(self) -> bool:
        """Whether it has a need, or may have one."""
        return bool(self.needs or self.unread or self.doubtful)

    @property
    def users(self) -> set[str]:
        """The modules that have one of the needs, or may."""
        known = {name for need in (*self.needs, *self.doubtful) for name in need.used_by}
        return known | {each.module for each in self.unread}

    @property
    def contracts(self) -> set[str]:
        """The names of the contracts that it has needs under."""
        return {need.contract for need in self.needs}

    def of(self, contract: str) -> list[Need]:
        """Its needs under one contract."""
        return [need for need in self.needs if need.contract == contract]

    def loaded_with(self, version: str) -> "Needs":
        """Of the needs on one provider, those of the variants that this release would load."""
        # A variant that takes nothing from the provider is not named after its version.
        taking = {variant_of(name, self.variants) for name in self.users}
        idle = [
            package
            for family in families(self.variants)
            if (chosen := named_for(family, version)) and chosen in taking
            for package in family
            if package != chosen
        ]
        return self.without(idle) if idle else self

    def without(self, variants: Collection[str]) -> "Needs":
        """As if the consumer did not hold these variants."""
        needs = []
        for need in self.needs:
            users = tuple(name for name in need.used_by if not is_under(name, variants))
            if users or not need.used_by:
                needs.append(msgspec.structs.replace(need, used_by=users))
        return Needs(
            tuple(needs),
            tuple(name for name in self.modules if not is_under(name, variants)),
            tuple(each for each in self.unread if not is_under(each.module, variants)),
            tuple(package for package in self.variants if package not in variants),
            self.requires,
            self.doubtful,
            self.has_plain_binaries,
        )


def is_under(module: str, packages: Iterable[str]) -> bool:
    """Whether a module is one of these packages, or lies in one."""
    return any(module == package or module.startswith(f"{package}.") for package in packages)


def merge(parts: Iterable[Needs], own_modules: Iterable[str] = ()) -> Needs:
    """Several modules' needs as one, without the needs on `own_modules`, under either name."""
    parts = list(parts)
    variants = sorted({package for part in parts for package in part.variants})
    own = {each for name in own_modules for each in (name, imported_name(name, variants))}
    users: dict[Need, set[str]] = defaultdict(set)
    for need in (need for part in parts for need in part.needs if need.module not in own):
        users[msgspec.structs.replace(need, used_by=())].update(need.used_by)
    needs = [msgspec.structs.replace(need, used_by=(*sorted(by),)) for need, by in users.items()]
    unread: dict[tuple[str, str], Unread] = {}
    for each in (each for part in parts for each in part.unread):
        # What several contracts cannot read for one reason, as a damaged file, none can.
        is_shared = unread.setdefault((each.module, each.reason), each) != each
        if is_shared:
            unread[each.module, each.reason] = Unread(each.module, each.reason)
    return Needs(
        tuple(sorted(needs, key=lambda need: (need.module, need.symbol, need.used_by, need.kind))),
        tuple(sorted({module for part in parts for module in part.modules})),
        tuple(sorted(unread.values(), key=lambda each: each.module)),
        tuple(variants),
        has_plain_binaries=any(part.has_plain_binaries for part in parts),
    )


def variant_of(module: str, variants: Iterable[str]) -> str | None:
    """The variant that a module lies in, if any."""
    return next((package for package in variants if module.startswith(f"{package}.")), None)


def imported_name(module: str, variants: Iterable[str]) -> str:
    """The name that a module is imported by, which for one in a variant lacks the variant."""
    package = variant_of(module, variants)
    return package.rpartition(".")[0] + module.removeprefix(package) if package else module


def families(variants: Iterable[str]) -> list[list[str]]:
    """The variants that are alternatives to each other. A lone one leaves nothing to choose."""
    by_parent = defaultdict(list)
    for package in variants:
        by_parent[package.rpartition(".")[0]].append(package)
    return [family for family in by_parent.values() if len(family) > 1]


def named_for(family: list[str], version: str) -> str | None:
    """The variant that ends in the major of `version`, if the names differ only in that number."""
    release = version_or_none(version)
    stems = {package.rstrip(digits) for package in family}
    if release is None or len(stems) > 1:
        return None
    name = f"{stems.pop()}{release.major}"
    return name if name in family else None


def unmet_extras(requires: Iterable[str], provider: str, version: str) -> list[str]:
    """The ranges that extras ask of the provider, if `version` is in none of them."""
    ranges = []
    for text in requires:
        try:
            each = Requirement(text)
        except InvalidRequirement:
            continue
        is_providers = canonicalize_name(each.name) == canonicalize_name(provider)
        if is_providers and each.specifier and "extra" in str(each.marker):
            ranges.append(each.specifier)
    is_met = any(each.contains(version, prereleases=True) for each in ranges)
    return [] if is_met else sorted(set(map(str, ranges)))
