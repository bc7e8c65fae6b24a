"""What a consumer takes from providers. It is read off the binaries; their code never runs."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

import msgspec
from packaging.utils import canonicalize_name

from abipin.abi.variants import imported_name, variant_packages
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
READER_VERSION = 3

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

    def taken_from(self, packages: Iterable[str]) -> "Needs":
        """The part that concerns these import packages, such as `sklearn` or `cuda.bindings`."""
        names = tuple(packages)
        return Needs(
            tuple(need for need in self.needs if is_under(need.module, names)),
            self.modules,
            tuple(each for each in self.unread if any(map(each.may_use, names))),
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
    """Several modules' needs as one, without the needs on `own_modules`."""
    parts, own = list(parts), set(own_modules)
    users: dict[Need, set[str]] = defaultdict(set)
    for need in (need for part in parts for need in part.needs if need.module not in own):
        users[msgspec.structs.replace(need, used_by=())].update(need.used_by)
    needs = [msgspec.structs.replace(need, used_by=(*sorted(by),)) for need, by in users.items()]
    return Needs(
        tuple(sorted(needs, key=lambda need: (need.module, need.symbol, need.used_by))),
        tuple(sorted({module for part in parts for module in part.modules})),
        tuple(sorted((each for part in parts for each in part.unread), key=lambda u: u.module)),
    )


def _is_protected(distribution: str) -> bool:
    return project_of(canonicalize_name(distribution)) is not None


def _read_package(artifact: Artifact, progress: Callable[[str], None]) -> Needs:
    from abipin.abi.binary.reader import read_module

    names = {path: name for name, path in artifact.extension_modules.items()}
    own = _own_modules(artifact)
    parts = []
    for member in archives.members(artifact.path):
        if name := names.get(member.site_path or ""):
            progress(f"reading {name}")
            parts.append(read_module(member.read(), name, artifact.platform, own))
    return merge(parts)


def _own_modules(artifact: Artifact) -> set[str]:
    compiled = artifact.extension_modules
    variants = variant_packages(compiled)
    return {*compiled, *artifact.python_modules, *(imported_name(n, variants) for n in compiled)}
