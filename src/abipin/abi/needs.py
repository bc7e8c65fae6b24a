"""What a consumer takes from providers. It is read off the binaries; their code never runs."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Literal

import msgspec
from packaging.utils import canonicalize_name

from abipin.abi.variants import families, imported_name, named_for, variant_of
from abipin.artifacts import archives
from abipin.artifacts.artifact import Artifact
from abipin.artifacts.cache import cache_key, recall, remember
from abipin.artifacts.refs import Selection, resolve
from abipin.config.load import project_of
from abipin.errors import AbipinError
from abipin.files import sha256_of

Kind = Literal["function", "variable", "type"]
Check = Literal["error", "warn", "ignore"]

# Raise it with every change to what the reader finds: it is part of the cache key.
READER_VERSION = 4

_NOT_CPYTHON = re.compile(r"([\w/]+)\.(?:pypy|graalpy|pyston)[\w-]*\.(?:so|pyd)$")
_PROTECTED = "it belongs to the configured provider, whose machine code is never decoded"


class Need(msgspec.Struct, frozen=True, omit_defaults=True):
    """One check that Cython makes when a consumer is imported."""

    module: str
    symbol: str
    kind: Kind
    signature: str | None = None  # of a function or variable
    alias: str | None = None  # a fused function's newer name, which is looked for first
    size: int | None = None  # of a type
    check: Check | None = None  # what follows if the type has grown
    alignment: int | None = None  # None where the check takes no account of the item size
    vtable: bool = False  # whether the type must have C methods
    used_by: tuple[str, ...] = ()  # the consumer's modules


class Unread(msgspec.Struct, frozen=True):
    """A module whose needs are not all known."""

    module: str
    reason: str
    # The names that its strings end in; None if not even those can be trusted.
    mentions: tuple[str, ...] | None = None

    def may_use(self, package: str) -> bool:
        """Cython imports a module by its full name, so the name is among the plain strings."""
        if self.mentions is None:
            return True
        pattern = re.compile(re.escape(package) + r"(\.|$)")
        return any(map(pattern.search, self.mentions))


class Needs(msgspec.Struct, frozen=True):
    needs: tuple[Need, ...] = ()  # from other packages; Python's own built-in types are left out
    modules: tuple[str, ...] = ()  # the extension modules that were looked at
    unread: tuple[Unread, ...] = ()
    variants: tuple[str, ...] = ()  # packages whose modules were compiled under the parent's name
    requires: tuple[str, ...] = ()  # a wheel's requirements, extras included, if it has variants

    @property
    def users(self) -> set[str]:
        """The modules that have one of the needs, or may."""
        known = {name for need in self.needs for name in need.used_by}
        return known | {each.module for each in self.unread}

    def taken_from(self, packages: Iterable[str]) -> "Needs":
        """The part that concerns these import packages, such as `sklearn` or `cuda.bindings`."""
        names = tuple(packages)
        return msgspec.structs.replace(
            self,
            needs=tuple(need for need in self.needs if is_under(need.module, names)),
            unread=tuple(each for each in self.unread if any(map(each.may_use, names))),
        )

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
        return self.without(idle)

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
        )


def is_under(module: str, packages: Iterable[str]) -> bool:
    return any(module == package or module.startswith(f"{package}.") for package in packages)


def open_consumer(ref: str, selection: Selection) -> Artifact:
    """The package behind `ref`. A universal wheel is taken as one for the chosen platform."""
    consumer = resolve(ref, selection)
    if "universal2" in consumer.path.name and selection.subdir.startswith("osx-"):
        return dataclasses.replace(consumer, platform=selection.subdir)
    return consumer


def read_needs(artifact: Artifact, progress: Callable[[str], None] = lambda text: None) -> Needs:
    """The needs of every extension module in a package, but for those on its own modules."""
    modules = artifact.extension_modules
    if _is_protected(artifact.name):
        return Needs((), tuple(modules), tuple(Unread(name, _PROTECTED) for name in modules))
    if foreign := [found[1] for path in artifact.site_files if (found := _NOT_CPYTHON.match(path))]:
        names = tuple(stem.replace("/", ".") for stem in foreign)
        return Needs(
            (), names, tuple(Unread(name, "it is not built for CPython") for name in names)
        )
    if not modules:
        return Needs()
    key = cache_key(READER_VERSION, artifact.sha256, artifact.platform)
    return recall("needs", key, Needs) or remember("needs", key, _read_package(artifact, progress))


def read_file_needs(path: Path, module: str, distribution: str) -> Needs:
    """The needs of one installed extension module, those on its own package included."""
    if _is_protected(distribution):
        return Needs((), (module,), (Unread(module, _PROTECTED),))
    try:
        if path.stat().st_size > archives.MAX_MEMBER_BYTES:
            raise AbipinError(f"{path}: over the limit of {archives.MAX_MEMBER_BYTES:,} bytes")
        key = cache_key(READER_VERSION, sha256_of(path), module)
        if known := recall("needs", key, Needs):
            return known
        data = path.read_bytes()
    except OSError as error:
        raise AbipinError(f"{path}: cannot be read ({error.strerror}); check the path") from None
    from abipin.abi.binary.reader import read_module

    return remember("needs", key, merge([read_module(data, module)]))


def merge(parts: Iterable[Needs], own_modules: Iterable[str] = ()) -> Needs:
    """Several modules' needs as one, without the needs on `own_modules`, under either name."""
    parts = list(parts)
    variants = sorted({package for part in parts for package in part.variants})
    own = {each for name in own_modules for each in (name, imported_name(name, variants))}
    users: dict[Need, set[str]] = defaultdict(set)
    for need in (need for part in parts for need in part.needs if need.module not in own):
        users[msgspec.structs.replace(need, used_by=())].update(need.used_by)
    needs = [msgspec.structs.replace(need, used_by=(*sorted(by),)) for need, by in users.items()]
    return Needs(
        tuple(sorted(needs, key=lambda need: (need.module, need.symbol, need.used_by))),
        tuple(sorted({module for part in parts for module in part.modules})),
        tuple(sorted((each for part in parts for each in part.unread), key=lambda u: u.module)),
        tuple(variants),
    )


def _is_protected(distribution: str) -> bool:
    return project_of(canonicalize_name(distribution)) is not None


def _read_package(artifact: Artifact, progress: Callable[[str], None]) -> Needs:
    from abipin.abi.binary.reader import read_module

    names = {path: name for name, path in artifact.extension_modules.items()}
    own = {*artifact.extension_modules, *artifact.python_modules}
    parts = []
    for member in archives.members(artifact.path):
        if name := names.get(member.site_path or ""):
            progress(f"reading {name}")
            parts.append(read_module(member.read(), name, artifact.platform, own))
    needs = merge(parts, own)
    return msgspec.structs.replace(needs, requires=artifact.requires) if needs.variants else needs
